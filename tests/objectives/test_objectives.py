import itertools
import math
from types import SimpleNamespace

import pytest
import torch
from helpers import encode, make_model
from torch.nn.functional import cross_entropy

from invrat_hf.model.inputs.segmentation import segment
from invrat_hf.model.masking.samplers import SCORE_DECAY
from invrat_hf.model.networks.outputs import UnitOutput
from invrat_hf.objectives import OBJECTIVES
from invrat_hf.objectives.base import OVERRIDES

TEXTS = ["the soup was dreadful, we adored the terrace. Superb.", "we walked there, lovely, the bus stops."]
LABELS, ENVIRONMENTS = torch.tensor([0, 1]), torch.tensor([0, 1])


def objective(name, gap_weight=10.0, **settings):
    defaults = {"gap_weight": gap_weight, "gap_function": "identity", "invariance": False}
    defaults |= dict.fromkeys(OVERRIDES)
    return OBJECTIVES[name](SimpleNamespace(**defaults | settings))


def play(model, game, weights=(1.0, 1.0)):
    inputs = encode(model, TEXTS)
    return model(**inputs, labels=LABELS, environments=ENVIRONMENTS, weights=torch.tensor(weights), objective=game)


def always_say(predictor, odds):
    """Make a predictor of words give these odds for class 1, whatever it reads."""
    predictor.head.weight.data.zero_()
    predictor.head.bias.data.copy_(torch.tensor([0, math.log(odds)]))


def test_rnp_by_hand_with_row_weights():
    model = make_model(unit="word")
    always_say(model.predictor, 3)

    terms = play(model, objective("rnp"), weights=(0.5, 1.5))

    expected = (0.5 * math.log(4) + 1.5 * math.log(4 / 3)) / 2
    assert float(terms["predictor_loss"]) == float(terms["generator_loss"]) == pytest.approx(expected)


@pytest.mark.parametrize("shared_trunk", [True, False])
@pytest.mark.parametrize(
    ("factor", "aware_loss", "gap_function", "gap_counts"),
    [
        (3, (math.log(2) + math.log(10 / 9)) / 2, "identity", True),  # odds 1 and 9
        (3, (math.log(2) + math.log(10 / 9)) / 2, "relu", True),
        (1 / 3, (math.log(10) + math.log(2)) / 2, "identity", True),  # odds 9 and 1: the aware head is worse
        (1 / 3, (math.log(10) + math.log(2)) / 2, "relu", False),
    ],
)
def test_invrat_by_hand(factor, aware_loss, gap_function, gap_counts, shared_trunk):
    model = make_model(unit="word", num_environments=2, shared_trunk=shared_trunk)
    always_say(model.predictor, 3)
    always_say(model.aware_predictor or model.predictor, 3)
    model.aware_head.weight.data[1, 1, -1] = 2 * math.log(factor)  # centred: -log in one, +log in the other

    terms = play(model, objective("invrat", gap_function=gap_function))

    agnostic_loss = (math.log(4) + math.log(4 / 3)) / 2
    gap = agnostic_loss - aware_loss
    expected = {"predictor_loss": agnostic_loss, "aware_loss": aware_loss, "gap": gap}
    expected["generator_loss"] = agnostic_loss + 10 * gap * gap_counts
    assert {name: float(terms[name]) for name in expected} == pytest.approx(expected, rel=1e-5)


def test_three_player_by_hand():
    model = make_model(unit="word", complement_predictor=True, introspective=True)
    always_say(model.predictor, 3)  # wrong on the first text, right on the second
    always_say(model.complement_predictor, 1 / 4)  # the reverse
    always_say(model.introspector, 9)

    terms = play(model, objective("3player"))

    against_labels, against_guesses = (math.log(4) + math.log(4 / 3)) / 2, math.log(4 / 3)
    expected = {
        "predictor_loss": (against_labels + against_guesses) / 2,
        "complement_loss": (math.log(5 / 4) + math.log(5)) / 2,
        "introspection_loss": (math.log(10) + math.log(10 / 9)) / 2,
        "reward": (-1.2 + 1.3) / 2,
        "generator_loss": -(-1.2 + 1.3) / 2,
    }
    assert {name: float(terms[name]) for name in expected} == pytest.approx(expected, rel=1e-4)


def test_unit_effects_average_to_the_exact_gradient_of_the_expected_loss():
    votes, label = torch.randn(4, 3), torch.tensor([2])
    probabilities = torch.rand(4, requires_grad=True)
    expected_loss, mean_effect = 0, 0
    for bits in itertools.product([0.0, 1.0], repeat=4):
        mask = torch.tensor([bits], requires_grad=True)
        chance = torch.where(mask[0] == 1, probabilities, 1 - probabilities).prod()
        logits = mask.detach() @ votes / math.sqrt(max(sum(bits), 1))
        expected_loss += chance * cross_entropy(logits, label)
        reading = UnitOutput(votes, votes, torch.zeros(4, dtype=torch.long), mask, places=torch.arange(4))
        mean_effect += chance.detach() * torch.autograd.grad(reading.loss(label), mask)[0][0]

    torch.testing.assert_close(mean_effect, torch.autograd.grad(expected_loss, probabilities)[0])


def gradient(parts):
    return torch.cat(
        [(torch.zeros_like(w) if w.grad is None else w.grad).flatten() for p in parts for w in p.parameters()]
    )


def game_with_a_live_aware_head(**settings):
    model = make_model(num_environments=2, dropout=0.0, sample_masks=False, sparsity=0.4, **settings).train()
    model.aware_head.weight.data.normal_()
    return model


@pytest.mark.parametrize("settings", [{}, {"unit": "word"}, {"sampler": "penalty"}, {"shared_trunk": False}], ids=str)
def test_lambda_reaches_the_generator_and_no_predictor(settings):
    model, gradients = game_with_a_live_aware_head(**settings), []
    for gap_weight in (1.0, 50.0):
        model.zero_grad()
        play(model, objective("invrat", gap_weight))["loss"].backward()
        gradients.append({player: gradient(parts) for player, parts in model.players().items()})

    assert not torch.allclose(gradients[0]["generator"], gradients[1]["generator"])
    for player in ("predictor", "adversary"):
        assert gradients[0][player].any()
        torch.testing.assert_close(gradients[0][player], gradients[1][player])


def test_the_generators_gradient_is_that_of_its_own_loss_through_the_mask():
    """Against plain straight-through backpropagation of L_i + lambda * gap, and nothing else."""
    model = game_with_a_live_aware_head(unit="word")
    play(model, objective("invrat"))["loss"].backward()
    ours = gradient([model.generator])

    model.zero_grad()
    inputs = encode(model, TEXTS)
    units = segment(inputs["input_ids"], inputs["attention_mask"], model.token_flags, "word", model.config.max_words)
    scores = model.generator(units, model.predictor.trunk)
    hard = model.sampler(scores, units.sizes, draw=False).mask
    reading = model.predictor(units, hard + (scores - scores.detach()))
    agnostic, aware = (
        cross_entropy(output.logits, LABELS) for output in (reading, model.aware_head(reading, ENVIRONMENTS))
    )
    (agnostic + 10 * (agnostic - aware) + SCORE_DECAY / 2 * scores.square().sum(1).mean()).backward()

    torch.testing.assert_close(ours, gradient([model.generator]), rtol=1e-4, atol=1e-5)


def test_mcd_by_hand():
    model = make_model(sample_masks=False, dropout=0.0)
    inputs = encode(model, TEXTS)
    kept = model(**inputs).logits
    full = model(**inputs, rationale_mask=inputs["attention_mask"]).logits

    terms = play(model, objective("mcd"))

    divergence = torch.nn.functional.kl_div(kept.log_softmax(1), full.softmax(1), reduction="batchmean")
    assert float(terms["generator_loss"]) == pytest.approx(divergence.item(), rel=1e-3)
    assert float(terms["full_text_loss"]) == pytest.approx(cross_entropy(full, LABELS).item())


def full_text_game(name, **settings):
    """Odds of 3 for class 1: the first environment's loss is log 4, and the second's log 4/3."""
    model, game = make_model(num_environments=2), objective(name, **settings)
    game.equip(model)
    always_say(model.predictor, 3)
    return model, game


@pytest.mark.parametrize(
    ("name", "penalty"),
    [
        ("erm", 0),
        ("vrex", (math.log(3) / 2) ** 2),
        # In a scale s the losses are log(1 + 3^s) and log(1 + 3^-s).
        ("irm", ((3 / 4 * math.log(3)) ** 2 + (1 / 4 * math.log(3)) ** 2) / 2),
    ],
)
def test_full_text_risks_by_hand(name, penalty):
    terms = play(*full_text_game(name, penalty_weight=7))
    assert terms["loss"].item() == pytest.approx((math.log(4) + math.log(4 / 3)) / 2 + 7 * penalty, rel=1e-5)
    assert terms["share_kept"] == 1


def test_groupdro_multiplies_the_odds_of_the_worse_environment_at_every_step():
    model, game = full_text_game("groupdro", penalty_weight=1)
    for odds in (3, 9):
        expected = (odds * math.log(4) + math.log(4 / 3)) / (odds + 1)
        assert play(model, game)["loss"].item() == pytest.approx(expected, rel=1e-5)


def test_in_fr_the_generators_loss_trains_the_predictors_encoder():
    model, game, gradients = game_with_a_live_aware_head(), objective("fr"), []
    game.equip(model)
    for _ in range(2):
        model.zero_grad()
        play(model, game)["loss"].backward()
        gradients.append([gradient([part]) for part in (model.predictor.trunk, model.predictor.head)])
        model.generator.head.weight.data *= 2  # the same mask

    assert len(model.trunks()) == 1
    assert not torch.allclose(gradients[0][0], gradients[1][0])
    torch.testing.assert_close(gradients[0][1], gradients[1][1])


@pytest.mark.parametrize("name", ["rnp", "fr", "dr", "mcd"])
def test_invariance_adds_lambda_times_the_gap_to_any_selector(name):
    model = game_with_a_live_aware_head(unit="word")
    plain, invariant = (play(model, objective(name, invariance=invariant)) for invariant in (False, True))
    assert abs(invariant["gap"]) > 0.01
    torch.testing.assert_close(invariant["generator_loss"], plain["generator_loss"] + 10 * invariant["gap"])
