import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from invrat_hf.training.batching import MixedEnvironmentSampler, row_weights


@given(st.lists(st.integers(1, 300), min_size=1, max_size=4), st.integers(8, 64), st.booleans())
def test_an_epoch_has_every_row_and_its_batches_have_every_environment(sizes, batch_size, grouped):
    environments = np.repeat(np.arange(len(sizes)), sizes)
    lengths = np.random.default_rng(0).integers(500, size=sum(sizes)) if grouped else None
    sampler = MixedEnvironmentSampler(environments, batch_size, 0, lengths)
    order = list(sampler)

    assert len(order) == len(sampler)
    assert set(order) == set(range(sum(sizes)))
    assert np.bincount(environments[order]).tolist() == sampler.draws.tolist()
    for start in range(0, len(order) - batch_size + 1, batch_size):
        assert len(set(environments[order[start : start + batch_size]])) == len(sizes)


def test_grouping_by_length_saves_padding_without_ordering_the_epoch():
    lengths = np.random.default_rng(0).lognormal(5, 0.7, size=3200)
    mixed, grouped = (
        lengths[list(MixedEnvironmentSampler(np.arange(3200) % 2, 32, 0, given))].reshape(-1, 32).max(1)
        for given in (None, lengths)
    )
    assert grouped.mean() < 1.2 * lengths.mean() < mixed.mean() / 2
    assert 0.3 < (np.diff(grouped) > 0).mean() < 0.7


def test_at_95_to_5_rows_repeat_only_when_batches_are_too_small_to_hold_the_share():
    environments = np.repeat([0, 1], [950, 50])
    assert sorted(MixedEnvironmentSampler(environments, 64, seed=0)) == list(range(1000))
    assert MixedEnvironmentSampler(environments, 8, seed=0).draws.tolist() == [950, 136]


def test_more_environments_than_fit_a_batch_are_only_shuffled():
    assert sorted(MixedEnvironmentSampler(np.arange(100) % 20, 8, seed=0)) == list(range(100))


def test_the_order_depends_on_the_seed_and_the_epoch_alone():
    def order(seed, epoch):
        sampler = MixedEnvironmentSampler(np.arange(50) % 2, 8, seed)
        sampler.set_epoch(epoch)
        return list(sampler)

    assert order(0, 1) == order(0, 1)
    assert order(0, 0) != order(0, 1) != order(1, 1)


@pytest.mark.parametrize(
    ("even_classes", "even_environments", "draws", "expected"),
    [
        (False, False, [2, 2], [1, 1, 1, 1]),
        (True, False, [2, 2], [2 / 3, 2 / 3, 2 / 3, 2]),
        (False, False, [2, 6], [2, 2, 2 / 3, 2 / 3]),  # repeating an environment gives it no more say
    ],
)
def test_row_weights_by_hand(even_classes, even_environments, draws, expected):
    labels, environments = np.array([0, 0, 0, 1]), np.array([0, 0, 1, 1])
    weights = row_weights(
        labels, environments, np.array(draws), even_classes=even_classes, even_environments=even_environments
    )
    assert weights.tolist() == pytest.approx(expected)


def test_balancing_gives_every_environment_the_overall_mix_of_labels():
    labels, environments = np.array([0, 0, 0, 1, 0, 0, 1, 1]), np.repeat([0, 1], 4)
    weights = row_weights(
        labels, environments, np.array([4, 4]), even_classes=False, even_environments=False, even_mixes=True
    )
    assert np.bincount(2 * environments + labels, weights).tolist() == pytest.approx([2.5, 1.5, 2.5, 1.5])


def test_one_stray_label_does_not_take_over_the_loss():
    labels = np.repeat([0, 1, 2], [1500, 1499, 1])
    weights = row_weights(labels, labels * 0, np.array([3000]), even_classes=True, even_environments=False)
    assert weights[-1] / weights.sum() == pytest.approx(50 / 2050)


@pytest.mark.parametrize(("small", "share"), [(50, 0.5), (1, 10 / 510)])
def test_environments_weigh_the_same_unless_one_is_tiny(small, share):
    sizes = np.array([1000 - small, small])
    environments = np.repeat([0, 1], sizes)
    weights = row_weights(environments * 0, environments, sizes, even_classes=True, even_environments=True)
    assert weights[environments == 1].sum() / weights.sum() == pytest.approx(share)
