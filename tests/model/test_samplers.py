import math

import pytest
import torch

from invrat_hf import InvRatConfig
from invrat_hf.model.masking.samplers import SAMPLERS


def sampler(**settings):
    config = InvRatConfig(**settings)
    return SAMPLERS[config.sampler](config)


def select(scores, sizes, draw=False, rows=1, **settings):
    return sampler(**settings)(torch.tensor([scores] * rows), torch.tensor([sizes] * rows).float(), draw)


@pytest.mark.parametrize(
    ("sparsity", "expected"),
    [(0.01, [0, 1, 0, 0, 0]), (0.45, [0, 1, 0, 0, 0]), (0.55, [0, 1, 0, 1, 0]), (1.0, [1, 1, 1, 1, 0])],
)
def test_the_budget_takes_the_best_units_to_the_nearest_size(sparsity, expected):
    selection = select([-1.0, 3.0, 0.0, 2.0, 9.0], [1, 3, 2, 4, 0], sparsity=sparsity)
    assert selection.mask[0].tolist() == expected


def test_the_expected_size_is_the_budget_and_draws_follow_the_probabilities():
    sizes = [1, 3, 2, 4, 0]
    selection = select([49.0, 53.0, 50.0, 52.0, 0.0], sizes, draw=True, rows=20_000, sparsity=0.5)

    assert float(selection.probabilities[0] @ torch.tensor(sizes).float()) == pytest.approx(5, abs=1e-3)
    expected = (0.9 * selection.probabilities[0] + 0.05) * torch.tensor([1, 1, 1, 1, 0])
    torch.testing.assert_close(selection.mask.float().mean(0), expected, rtol=0, atol=0.015)
    chances = torch.where(selection.mask[0], expected, 1 - expected)
    assert float(selection.log_probability[0]) == pytest.approx(float(chances.log().sum()), abs=1e-5)


def test_the_penalty_sampler_thresholds_but_keeps_one_word():
    settings = {"sampler": "penalty", "sample_masks": False}
    assert select([0.1, -0.1, 0.2, 5.0], [1, 3, 2, 0], **settings).mask[0].tolist() == [1, 0, 1, 0]
    assert select([-3.0, -1.0, -2.0, 5.0], [1, 1, 1, 0], **settings).mask[0].tolist() == [0, 1, 0, 0]


def test_the_sampled_penalty_sampler_keeps_as_many_words_as_a_draw_would():
    scores = torch.tensor([0.3, 0.45, 0.4, 0.35, 0.3]).logit().tolist()  # 1.8 words
    assert select(scores, [1] * 5, sampler="penalty").mask[0].tolist() == [0, 1, 1, 0, 0]


def test_sparsity_and_continuity_by_hand():
    penalty = sampler(sampler="penalty", sparsity=0.2, sparsity_weight=2.0, continuity_weight=3.0)

    terms = penalty.penalties(torch.tensor([[1.0, 1, 0, 0, 1, 0]]), torch.tensor([[1.0, 2, 1, 3, 1, 0]]))

    assert float(terms["sparsity_loss"]) == pytest.approx(2 * (4 / 8 - 0.2))
    assert float(terms["continuity_loss"]) == pytest.approx(3 * 3 / 5)  # changes over the padded width


def test_the_chunk_is_the_best_run_or_all_of_a_short_text():
    assert select([5.0, -9.0, 2.0, 3.0, 9.0], [1, 1, 1, 1, 0], chunk_length=2).mask[0].tolist() == [0, 0, 1, 1, 0]
    assert select([1.0, 2.0, 0.0], [1, 1, 0], chunk_length=5).mask[0].tolist() == [1, 1, 0]


def test_chunks_are_drawn_by_the_softmax_of_their_scores():
    # The two runs score sqrt(2) * log(3) / sqrt(2) and 0, so they have odds of 3 to 1.
    scores = [math.sqrt(2) * math.log(3), 0.0, 0.0]
    selection = select(scores, [1, 1, 1], draw=True, rows=20_000, chunk_length=2)

    assert selection.probabilities[0].tolist() == pytest.approx([0.75, 1, 0.25])
    assert selection.mask.float().mean(0).tolist() == pytest.approx([0.75, 1, 0.25], abs=0.015)


def test_the_threshold_settles_where_the_share_is_kept_overall_and_each_text_keeps_its_best():
    threshold = sampler(unit="sentence", sparsity=0.5)
    scores, sizes = torch.tensor([[9.0, 8.0, 7.0, 6.0], [1.0, 3.0, 2.0, 0.0]]), torch.ones(2, 4)
    for _ in range(300):
        threshold(scores, sizes, draw=False)

    assert float(threshold.bar) == pytest.approx(6, abs=1e-3)
    assert threshold.eval()(scores - 0.5, sizes, draw=False).mask.tolist() == [[1, 1, 1, 0], [0, 1, 0, 0]]
    assert float(threshold.bar) == pytest.approx(6, abs=1e-3)


def test_the_threshold_samplers_draws_are_wider_than_its_share():
    selection = select([0.5, 0.0, -0.5, 1.0], [1] * 4, draw=True, unit="sentence", sparsity=0.2)
    assert selection.probabilities.sum().item() == pytest.approx(0.4 * 4, abs=1e-3)
