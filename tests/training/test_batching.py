import numpy as np
import pytest
from helpers import make_trainer, reviews
from hypothesis import given
from hypothesis import strategies as st

from invrat_hf.training.feeding import MixedEnvironmentSampler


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


def test_repeating_a_tiny_environment_gives_it_no_more_say(tmp_path):
    rows = reviews(48).to_pandas().assign(env=["small"] * 2 + ["large"] * 46)
    trainer = make_trainer(tmp_path, train_dataset=rows, objective="rnp", weight_classes=False)
    epoch = trainer.train_dataset.select(list(trainer._get_train_sampler())).to_pandas()
    totals = epoch.groupby("env").weights.sum()
    assert (epoch.env == "small").sum() > 2
    assert (totals["small"] / totals.sum(), epoch.weights.mean()) == pytest.approx((2 / 48, 1))
