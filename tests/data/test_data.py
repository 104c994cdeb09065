import numpy as np
import pytest
from datasets import ClassLabel, Dataset
from hypothesis import given
from hypothesis import strategies as st

from invrat_hf import InvRatError
from invrat_hf.data.columns import Columns
from invrat_hf.data.inputs import standardise
from invrat_hf.data.labels import class_names, label_numbers
from invrat_hf.data.splits import choose_held_out, hold_out


@pytest.mark.parametrize(
    ("spelled", "read"),
    [
        (["positive. ", "Positive", "ＰＯＳＩＴＩＶＥ", "Positive", "NA"], ["Positive"] * 4 + ["NA"]),
        (["1", "1.0", "1", "0.0", "1.00E+00"], ["1", "1", "1", "0.0", "1"]),
        (["007", "7", "1.1", "1.10"], ["007", "7", "1.1", "1.10"]),
    ],
)
def test_spellings_of_one_name_are_merged_and_codes_are_not(spelled, read):
    rows = standardise([{"text": "a", "label": name, "env": name} for name in spelled], Columns(), "the data")
    assert rows["label"][:] == rows["env"][:] == read


def test_too_many_classes_are_refused():
    with pytest.raises(InvRatError, match="limit is 1,000"):
        class_names([f"class {number}" for number in range(1001)] * 3)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 40), st.integers(0, 12)), min_size=1), st.booleans())
def test_held_out_rows_share_no_text_and_no_group_with_training(rows, grouped):
    strata, keys, groups = np.array(rows).T
    train, held = choose_held_out(strata, keys, list(map(str, groups)) if grouped else None, 0.3, seed=0)

    assert not set(keys[train]) & set(keys[held])
    assert set(strata[train]) == set(strata)
    if grouped:
        assert not set(groups[train]) & set(groups[held])
        assert set(keys[~train & ~held]) <= set(keys[train])
    else:
        assert (train ^ held).all()


def test_a_text_that_differs_only_in_case_and_spacing_is_the_same_text():
    texts = [spelling.format(row) for row in range(50) for spelling in ("Review {}", " review  {}")]
    _, held = hold_out(Dataset.from_dict({"text": texts, "label": ["a"] * 100}), 0.2, seed=0)
    assert len(held) == 20
    assert len({text.split()[1] for text in held["text"]}) == 10


def test_class_label_columns_give_their_names():
    rows = Dataset.from_dict({"text": ["a", "b"], "label": [1, 0]}).cast_column(
        "label", ClassLabel(names=["no", "yes"])
    )
    assert standardise(rows, Columns(), "the data")["label"][:] == ["yes", "no"]


@pytest.mark.parametrize(
    "names", [["1", "2", "10"], ["0.5", "1.0", "1.5"], [str(n) for n in range(77)], ["Arts, crafts", "Books"]]
)
def test_these_are_classes(names):
    assert class_names(names[::-1] * 3) == names


def test_labels_find_their_class_by_name_or_by_value():
    assert label_numbers(["5", "1.0"], {0: "1", 1: "5"}) == [1, 0]
    assert label_numbers(["pos", "0"], {0: "neg", 1: "pos"}) == [1, 0]
    with pytest.raises(InvRatError, match="Row 2 has the label '0'"):
        label_numbers(["5", "0"], {0: "1", 1: "5"})


def test_equal_rows_of_a_table_are_kept_together_only_if_they_are_copies():
    def held_and_shared(cells):
        rows = Dataset.from_dict({"table": [{"a": a, "b": b} for a, b in cells], "label": ["x", "y"] * 500})
        train, held = ({tuple(row.values()) for row in part["table"]} for part in hold_out(rows, 0.1, seed=0))
        return len(held), len(train & held)

    random = np.random.default_rng(0)
    assert held_and_shared(random.integers(3, size=(1000, 2)).tolist()) == (9, 9)
    assert held_and_shared(random.random((500, 2)).tolist() * 2) == (50, 0)
