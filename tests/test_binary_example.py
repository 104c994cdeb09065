import runpy
from types import SimpleNamespace

import pytest
from helpers import ROOT

example = SimpleNamespace(**runpy.run_path(str(ROOT / "examples" / "binary_example.py")))


@pytest.mark.parametrize(
    ("x1_rate", "feature", "when_one", "when_zero"),
    [
        (0.5, 1, 0.9, 0.9),
        (0.5, 2, 0.9, 0.9),
        (0.5, 3, 0.9, 0.9),
        (0.6, 1, 0.9, 0.9),
        (0.6, 2, 0.926, 0.867),
        (0.6, 3, 0.912, 0.883),
    ],
)
def test_the_papers_conditional_probabilities(x1_rate, feature, when_one, when_zero):
    belief = example.predictor([example.environment(x1_rate)], (feature,))
    assert (belief[1, 1], belief[0, 0]) == pytest.approx((when_one, when_zero), abs=5e-4)


def test_of_single_features_only_the_cause_leaves_no_gap():
    assert example.gap((1,)) == pytest.approx(0, abs=1e-12)
    assert min(example.gap((2,)), example.gap((3,))) > 1e-4


def test_theorem_1_the_cause_alone_has_the_lowest_loss_in_the_worst_environment():
    best, second, *_ = sorted(example.SUBSETS, key=example.worst_loss)
    assert best == (1,)
    assert example.worst_loss(best) == pytest.approx(0.3251, abs=1e-4)  # the entropy of a coin of 0.9
    assert example.worst_loss(second) > 0.69
