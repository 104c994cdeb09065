"""LEX's bound and the generator's gradient, against sums over every mask of three features."""

import itertools
import math

import pytest
import torch
from helpers import fit_imputer
from torch import nn

from invrat_hf import InvRatError, InvRatModel, InvRatTrainingArguments
from invrat_hf.objectives import OBJECTIVES

ROWS = [{"a": 2.5, "b": -1.5, "c": 0.5}, {"a": -2.0, "b": 1.0, "c": 1.5}, {"a": 0.5, "b": 2.0, "c": -2.5}]
SCORES = [0.4, -0.7, 1.1]
COPIES = 20_000


class FixedScores(nn.Module):
    def __init__(self):
        super().__init__()
        self.scores = nn.Parameter(torch.tensor(SCORES))

    def forward(self, units, *_):
        return self.scores.expand(len(units.inputs), -1)


def make(**settings):
    model = InvRatModel.from_encoder("mlp", rows=ROWS, hidden_size=8, sparsity_weight=0.0, **settings)
    nn.init.normal_(model.predictor.head.weight, std=2)
    model.generator = FixedScores()
    if model.config.imputer == "kmeans_dataset":  # each other row its own cluster, so that the fill depends on the mask
        rows = model.processor(ROWS)["input_values"][1:]
        model.imputer._store(rows=rows, centres=rows, members=torch.eye(2))
        return model.train()
    return fit_imputer(model, ROWS).train()


def play(model, copies=COPIES, **arguments):
    game = OBJECTIVES["lex"](InvRatTrainingArguments(**{"objective": "lex", "imputations": 1} | arguments))
    game.prepare(model)
    values = model.processor(ROWS[:1])["input_values"].expand(copies, -1)
    inputs = {"labels": torch.zeros(copies, dtype=torch.long), "weights": torch.ones(copies)}
    return model(input_values=values, objective=game, **inputs)


def label_chance(model, values):
    with torch.no_grad():
        return model.predictor.head(model.predictor.trunk.encoder(values)[-1]).softmax(1)[:, 0]


def masks_and_chances(model):
    scores = model.generator.scores
    if model.config.sampler == "bernoulli":
        masks = torch.tensor(list(itertools.product([0.0, 1.0], repeat=3)))
        return masks, torch.where(masks == 1, scores.sigmoid(), 1 - scores.sigmoid()).prod(1)
    odds, pairs = scores.exp(), list(itertools.permutations(range(3), 2))
    chances = [odds[first] / odds.sum() * odds[second] / (odds.sum() - odds[first]) for first, second in pairs]
    return torch.stack([torch.eye(3)[list(pair)].sum(0) for pair in pairs]), torch.stack(chances)


def exact_cost(model, draws):
    """The expected -bound, with a fill that is certain given the mask."""
    masks, chances = masks_and_chances(model)
    values, fills = model.processor(ROWS[:1])["input_values"], 0
    if model.config.imputer == "kmeans_dataset":
        fills = model.imputer.rows[((values - model.imputer.centres).square() @ masks.T).argmin(0)]
    right = label_chance(model, masks * values + (1 - masks) * fills)
    picks = torch.tensor(list(itertools.product(range(len(masks)), repeat=draws)))
    return chances[picks].prod(1) @ -right[picks].mean(1).log()


@pytest.mark.parametrize("draws", [1, 3])
@pytest.mark.parametrize("settings", [{"sampler": "bernoulli"}, {"keep": 2}], ids=str)
def test_the_bounds_mean_is_the_exact_one(settings, draws):
    model = make(imputer="constant", **settings)
    assert play(model, mask_samples=draws)["predictor_loss"] == pytest.approx(exact_cost(model, draws).item(), rel=0.02)


def test_the_bound_tightens_to_the_log_of_the_expectation_over_masks_and_imputations():
    model = make(sampler="bernoulli", imputer="marginal")
    masks, chances = masks_and_chances(model)
    values = model.processor(ROWS[:1])["input_values"]
    right = torch.stack([label_chance(model, masks * values + (1 - masks) * row) for row in model.imputer.rows]).mean(0)
    exact = -math.log(chances.detach() @ right)

    sizes = ((COPIES, 1, 1), (COPIES // 4, 1, 4), (COPIES // 8, 4, 4), (50, 200, 10))
    costs = [
        play(model, n, mask_samples=draws, imputations=fills)["predictor_loss"].item() for n, draws, fills in sizes
    ]

    assert costs == sorted(costs, reverse=True)
    assert costs[0] > 1.1 * exact
    assert costs[-1] == pytest.approx(exact, rel=0.02)


@pytest.mark.parametrize("draws", [1, 2])
@pytest.mark.parametrize(
    ("estimator", "settings"),
    [
        ("reinforce", {"sampler": "bernoulli", "imputer": "constant"}),
        ("reinforce", {"keep": 2, "imputer": "kmeans_dataset"}),
        ("rebar", {"sampler": "bernoulli", "imputer": "constant"}),
        ("rebar", {"sampler": "bernoulli", "imputer": "kmeans_dataset"}),
    ],
    ids=str,
)
def test_the_unbiased_estimators_average_to_the_exact_gradient(estimator, settings, draws):
    model = make(**settings)
    scores, estimates = model.generator.scores, []
    penalty = torch.as_tensor(model.sampler(scores[None], torch.ones(1, 3), draw=False).penalty).sum()
    (exact,) = torch.autograd.grad(exact_cost(model, draws) + penalty, scores)
    for _ in range(10):
        estimates += torch.autograd.grad(play(model, 4000, estimator=estimator, mask_samples=draws)["loss"], scores)

    estimates = torch.stack(estimates)
    error = estimates.std(0) / len(estimates) ** 0.5
    assert error.max() < 0.05 * exact.abs().max()
    assert ((estimates.mean(0) - exact).abs() < 4 * error).all()


def test_the_pathwise_gradient_is_the_costs_slope_in_the_mask_times_the_coins():
    model = make(sampler="bernoulli", imputer="constant", sample_masks=False)
    scores, mask = model.generator.scores, torch.tensor([1.0, 0.0, 1.0], requires_grad=True)
    logits = model.predictor.head(model.predictor.trunk.encoder(mask * model.processor(ROWS[:1])["input_values"])[-1])
    (slope,) = torch.autograd.grad(-logits.log_softmax(1)[0, 0], mask)

    (ours,) = torch.autograd.grad(play(model, 2, estimator="pathwise", mask_samples=1)["loss"], scores)

    torch.testing.assert_close(ours, slope * scores.sigmoid() * (1 - scores.sigmoid()))


@pytest.mark.parametrize(("settings", "distance"), [({"sparsity": 0.0}, 0), ({"keep": 3}, 1)], ids=str)
def test_the_bernoulli_regulariser_by_hand(settings, distance):
    model = make(sampler="bernoulli", imputer="constant", **settings)
    model.config.sparsity_weight = 0.3
    terms = play(model, 4)
    mean = sum(1 / (1 + math.exp(-score)) for score in SCORES) / 3
    assert terms["generator_loss"] - terms["predictor_loss"] == pytest.approx(0.3 * abs(mean - distance), abs=1e-5)


def test_rebar_is_refused_for_subsets():
    with pytest.raises(InvRatError, match="sampler='bernoulli'"):
        play(make(keep=2), 2, estimator="rebar")
