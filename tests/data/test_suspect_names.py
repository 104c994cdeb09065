import numpy as np
import pytest
from datasets import Dataset

from invrat_hf.api.shortcuts import suspects_of
from invrat_hf.data.columns import Columns
from invrat_hf.data.suspects import can_be_taken_out
from invrat_hf.options import EnvironmentOptions

ROWS = Dataset.from_dict(
    {
        "text": ["Reuters says so", "AP said it", "so", "it"] * 50,
        "label": ["real", "real", "fake", "fake"] * 50,
        "gender": ["F", "M", "M", "F"] * 50,
    }
)


@pytest.mark.parametrize(
    ("keywords", "first", "last"),
    [
        ({"suspect_column": "gender"}, "gender = F", "gender = F"),
        ({"suspect": "reuters"}, "with 'reuters'", "without 'reuters'"),
        ({"suspect": r"reuters|ap"}, "with 'reuters'", "without 'reuters' or 'ap'"),
        ({"suspect": "^(?=.{5})"}, "with a match of '^(?=.{5})'", "without a match of '^(?=.{5})'"),
        ({"suspect": "(?#five letters)^(?=.{5})"}, "with five letters", "without five letters"),
        ({"suspect": "ap", "suspect_column": "gender"}, "without 'ap' and gender = F", "without 'ap' and gender = F"),
    ],
)
def test_a_suspects_values_have_names_that_a_reader_knows(keywords, first, last):
    names = suspects_of(EnvironmentOptions(**keywords), ROWS, Columns())
    assert (names[0], names[-1]) == (first, last)


def test_inferred_suspects_are_named_by_their_cues():
    rows = Dataset.from_dict(
        {"text": [f"{at} wire {at}" if at % 2 == 0 else f"{at}" for at in range(100)], "label": ["real", "fake"] * 50}
    )
    names = suspects_of(EnvironmentOptions(infer_environments=True), rows, Columns())
    assert names[:2] == ["with 'wire'", "without 'wire'"]


def test_small_groups_that_lack_a_rare_label_by_chance_are_not_taken_for_the_label():
    labels = (np.random.default_rng(0).random(4000) < 0.01).astype(int)
    assert can_be_taken_out(np.arange(4000) // 20, labels)
