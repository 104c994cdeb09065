import math

import numpy as np
import pytest
from helpers import make_trainer, reviews, snapshot

from invrat_hf.cli import main
from invrat_hf.evaluation.rationale_checks import CONFIDENCE, environment_gap
from invrat_hf.training.best_checkpoint import invariant_score, lag_cost

ROWS = 6000


def entropy(chance):
    return -chance * math.log(chance) - (1 - chance) * math.log(1 - chance)


def marked(rates, label_rates=(0.5, 0.5)):
    random, environments = np.random.default_rng(0), np.arange(ROWS) % 2
    labels = (random.random(ROWS) < np.array(label_rates)[environments]).astype(int)
    markers = np.where(random.random(ROWS) < np.array(rates)[environments], labels, 1 - labels)
    rationales = [[f"marker {marker}", *map(str, random.integers(100, size=3))] for marker in markers]
    return rationales, np.where(markers[:, None] == [0, 1], 0.8, 0.2), labels, environments.tolist()


def test_the_probe_finds_the_gap_that_arithmetic_gives():
    gap = environment_gap(*marked((0.9, 0.7)))

    assert abs(gap.mean - (entropy(0.8) - (entropy(0.9) + entropy(0.7)) / 2)) < 2 * gap.error < 0.01
    assert set(gap.cues) == {"marker 0", "marker 1", CONFIDENCE}


def test_the_probe_sees_a_shortcut_that_is_used_and_not_shown():
    rationales, *rest = marked((0.9, 0.7))
    assert environment_gap([kept[1:] for kept in rationales], *rest).mean > 0.02


@pytest.mark.parametrize("label_rates", [(0.5, 0.5), (0.3, 0.7)])
def test_the_probe_finds_nothing_in_an_invariant_cue_whatever_the_mix_of_labels(label_rates):
    gap = environment_gap(*marked((0.8, 0.8), label_rates))
    assert (gap.mean, gap.cues) == (0, [])


def test_the_rule_prefers_a_less_accurate_checkpoint_only_for_a_gap_beyond_its_error():
    honest = invariant_score({"macro_f1": 0.85, "loss": 0.3})
    better = {"macro_f1": 0.9, "loss": 0.3, "gap_error": 0.004}
    assert invariant_score(better | {"gap": 0.015}) < honest < invariant_score(better | {"gap": 0.004})


@pytest.mark.parametrize(
    ("rates", "cost"),
    [
        ((0.9, 0.8), 3 * (0.05 - 2 * math.sqrt(0.85 * 0.15 / 2000))),
        ((0.81, 0.79), 0),  # within the noise
        ((1.0, 0.6), (0.8 - 0.5) / 3),  # a harder environment must not make a model that knows nothing the best
    ],
)
def test_the_cost_of_a_lagging_environment_by_hand(rates, cost):
    right = np.concatenate([np.arange(1000) < 1000 * rate for rate in rates])
    assert lag_cost(right, ["a"] * 1000 + ["b"] * 1000, classes=2) == pytest.approx(cost)


@pytest.mark.parametrize(
    ("arguments", "columns", "chosen_by"),
    [
        ({}, ["env"], "invariant_score"),
        ({}, [], "last"),
        ({"objective": "rnp"}, ["env"], "last"),
        ({"load_best_model_at_end": False}, ["env"], "last"),
        ({"metric_for_best_model": "accuracy"}, [], "accuracy"),
    ],
)
def test_the_checkpoint_that_the_model_ends_with(arguments, columns, chosen_by, tmp_path):
    scores = iter([0.5, 0.9, 0.7])
    options = {
        "eval_dataset": reviews().select_columns(["text", "label", *columns]),
        "compute_metrics": lambda _: dict.fromkeys(["invariant_score", "accuracy"], next(scores)),
    }
    settings = {"max_steps": -1, "num_train_epochs": 3, "save_strategy": "epoch", "save_total_limit": 3}
    trainer = make_trainer(tmp_path, trainer_options=options, **settings, **arguments)

    trainer.train()

    assert trainer.chosen_by == chosen_by
    kept = type(trainer.model).from_pretrained(tmp_path / f"checkpoint-{18 if chosen_by == 'last' else 12}")
    assert snapshot(kept)["predictor"].equal(snapshot(trainer.model)["predictor"])


@pytest.mark.parametrize(
    ("flags", "repair"),
    [
        ("--objective erm --invariance", "rnp"),
        ("--sampler all", "--objective erm"),
        ("--preset novel", "paper"),
    ],
)
def test_mistakes_name_their_repair(flags, repair, tmp_path, capsys):
    reviews().to_csv(tmp_path / "reviews.csv")
    assert main(["train", f"--train_file={tmp_path}/reviews.csv", f"--output_dir={tmp_path}/m", *flags.split()]) == 2
    assert repair in capsys.readouterr().err.splitlines()[-1]
