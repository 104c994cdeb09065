import numpy as np
import pytest
from scipy.special import expit, logit

from invrat_hf.fitting.additive import fit_additive
from invrat_hf.fitting.shapes import Binned, fit_shapes

ROWS = 6000
NONE = np.zeros((ROWS, 2))


@pytest.fixture
def random():
    return np.random.default_rng(0)


def drawn(random, log_odds):
    return (random.random(ROWS) < expit(log_odds)).astype(int)


def category(values):
    return Binned(np.asarray(values, int), int(max(values)) + 2)


def log_odds(votes):
    return votes[..., 1] - votes[..., 0]


def test_a_curve_and_a_spike_are_recovered_and_an_idle_column_is_silent(random):
    smooth, spiky, idle = random.integers(40, size=(3, ROWS))
    curve = 1.5 * np.sin(np.arange(40) / 6)
    labels = drawn(random, curve[smooth] + 3 * (spiky == 17))

    votes = fit_shapes([Binned(bins, 41, True) for bins in (smooth, spiky, idle)], labels, NONE).votes

    assert log_odds(votes[0])[:40] == pytest.approx(curve - curve.mean(), abs=0.3)
    assert log_odds(votes[1])[17] > 2
    assert abs(np.delete(log_odds(votes[1]), 17)).mean() < 0.2
    assert abs(log_odds(votes[2])).max() < 0.1
    assert not any(own[-1].any() for own in votes)  # no row had a gap


def test_one_category_gives_each_of_three_classes_its_share(random):
    values, shares = random.integers(2, size=ROWS), np.array([[0.7, 0.2, 0.1], [0.2, 0.3, 0.5]])
    labels = (random.random((ROWS, 1)) > shares.cumsum(1)[values]).sum(1)

    shapes = fit_shapes([category(values)], labels, np.zeros((ROWS, 3)))

    odds = np.exp(shapes.base + shapes.votes[0][:2])
    counted = [np.bincount(labels[values == value]) / (values == value).sum() for value in (0, 1)]
    assert odds / odds.sum(1, keepdims=True) == pytest.approx(np.array(counted), abs=0.003)


def test_an_offset_leaves_a_proxy_nothing(random):
    suspect = random.integers(2, size=ROWS)
    labels, proxy = drawn(random, 4 * suspect - 2), category(suspect ^ (random.random(ROWS) < 0.1))
    plain, offset = (fit_shapes([proxy], labels, given) for given in (NONE, np.outer(4 * suspect - 2, [-0.5, 0.5])))
    assert np.ptp(log_odds(plain.votes[0])) > 2.5 > 0.15 > np.ptp(log_odds(offset.votes[0]))


def test_only_a_pair_that_acts_together_gets_a_vote(random):
    values = random.integers(2, size=(5, ROWS))
    columns = list(map(category, values))
    assert list(fit_additive(columns, drawn(random, 2 * (values[1] ^ values[3]) - 1), NONE).pair_votes) == [(1, 3)]
    assert not fit_additive(columns, drawn(random, values.sum(0) - 2.5), NONE).pair_votes


def agreeing(random, labels, rates):
    return category(labels ^ (random.random(ROWS) > rates))


@pytest.mark.parametrize(("rates", "left"), [((0.9, 0.7), (0, 0.1)), ((0.85, 0.78), (0.3, 0.9)), ((0.8, 0.8), (1, 1))])
def test_a_column_is_damped_by_how_far_its_link_shifts(rates, left, random):
    labels, environments = random.integers(2, size=(2, ROWS))
    columns = [agreeing(random, labels, 0.8), agreeing(random, labels, np.array(rates)[environments])]

    cause, shortcut = fit_additive(columns, labels, NONE, environments).votes

    assert log_odds(cause)[1] == pytest.approx(logit(0.8), abs=0.15)
    assert left[0] - 0.08 <= log_odds(shortcut)[1] / logit(np.mean(rates)) <= left[1] + 0.08


def test_noisier_labels_in_one_environment_blame_no_column(random):
    values, environments = random.integers(2, size=(4, ROWS)), random.integers(2, size=ROWS)
    labels = drawn(random, (values.sum(0) - 2) * np.where(environments, 2.0, 0.8))
    assert not fit_additive(list(map(category, values)), labels, NONE, environments).shifts


def test_a_column_that_only_tells_the_environment_gains_nothing(random):
    environments = random.integers(2, size=ROWS)
    labels, columns = drawn(random, 3 * environments - 1.5), [category(environments ^ (random.random(ROWS) < 0.02))]
    plain, invariant = (fit_additive(columns, labels, NONE, given).votes[0] for given in (None, environments))
    assert np.ptp(log_odds(plain)) > 2.5 > 0.3 > np.ptp(log_odds(invariant))
