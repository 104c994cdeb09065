import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, f1_score

from invrat_hf.evaluation import bias_highlighted, flip_rate
from invrat_hf.targets.metrics import classification_metrics, probability_metrics


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3), st.sampled_from("ab")), min_size=1, max_size=30))
def test_classification_metrics_match_scikit_learn(rows):
    metrics = classification_metrics(*zip(*rows, strict=True))

    for name, reference in (("accuracy", accuracy_score), ("macro_f1", lambda *pair: f1_score(*pair, average="macro"))):
        expected = {}
        for env in {row[2] for row in rows}:
            pairs = [row[:2] for row in rows if row[2] == env]
            expected[f"env_{env}_{name}"] = reference(*zip(*pairs, strict=True))
        expected[f"worst_env_{name}"] = min(expected.values())
        expected[name] = reference([row[0] for row in rows], [row[1] for row in rows])
        assert {key: metrics[key] for key in expected} == pytest.approx(expected)


def test_bias_highlighted_counts_overlap_and_not_touching():
    rationales = [
        [{"start": 0, "end": 5}],
        [{"start": 0, "end": 4}, {"start": 6, "end": 9}],
        [],
        [{"start": 5, "end": 6}],
    ]
    assert bias_highlighted(rationales, [(4, 6)] * 4) == 0.5


def test_flip_rate():
    assert flip_rate(["a", "b", "a", "a"], ["a", "a", "a", "a"]) == 0.25


def test_the_metrics_of_probabilities_by_hand():
    of_b = np.array([0.95, 0.95, 0.65, 0.25])
    metrics = probability_metrics(np.array([1, 1, 0, 0]), np.array([1, 1, 1, 0]), np.c_[1 - of_b, of_b], ["a", "b"])
    expected = {
        "auc": 1,
        "calibration_error": (0.05 + 0.05 + 0.65 + 0.25) / 4,
        "accuracy_answering_50%": 1,
        "accuracy_answering_90%": 0.75,
        "class_a_recall": 0.5,
        "class_b_precision": 2 / 3,
    }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)
