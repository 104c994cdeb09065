import math
from collections import Counter

import pytest
import torch
from datasets import Dataset
from helpers import make_model, make_trainer, reviews, snapshot
from safetensors.torch import load_file
from transformers import AutoTokenizer, EarlyStoppingCallback, TrainerCallback, pipeline

from invrat_hf import InvRatError, InvRatModel, InvRatTrainer, InvRatTrainingArguments
from invrat_hf.data.planting import toy_reviews
from invrat_hf.evaluation import flip_rate

G, P, A = {"generator"}, {"predictor"}, {"adversary"}


class WhoMoved(TrainerCallback):
    def __init__(self):
        self.steps = []

    def on_step_begin(self, args, state, control, model, **_):
        self.before = snapshot(model)

    def on_step_end(self, args, state, control, model, **_):
        self.steps.append({name for name, now in snapshot(model).items() if not now.equal(self.before[name])})


def movers(folder, model=None, **arguments):
    watcher = WhoMoved()
    make_trainer(folder, model, trainer_options={"callbacks": [watcher]}, **arguments).train()
    return watcher.steps


@pytest.mark.parametrize("accumulation", [1, 2])
@pytest.mark.parametrize(
    ("objective", "schedule", "settings", "expected"),
    [
        ("invrat", "joint", {"unit": "word"}, [G | P | A] * 2),
        ("invrat", "joint", {}, [G | P] * 2),  # the aware head of phrases is solved, at its turns
        ("invrat", "1:3:3", {}, [G, P, P, P, A, A, A, G, P]),
        ("invrat", "1:1:1", {"shared_trunk": False, "sampler": "penalty", "sample_masks": False}, [G, P, A, G, P, A]),
        ("invrat", "1:1:1", {"chunk_length": 4}, [G, P, A, G]),
        ("rnp", "1:3:3", {"unit": "sentence"}, [G, P, P, P, G]),
        ("3player", "1:1:1", {"sampler": "penalty"}, [G, P, A, G]),
        ("3player", "joint", {}, [G | P | A] * 2),
        ("mcd", "1:1:1", {}, [G, P, G]),
        ("fr", "joint", {}, [G | P] * 2),
        ("irm", "joint", {}, [P] * 2),
    ],
)
def test_exactly_the_players_whose_turn_it_is_move(objective, schedule, settings, expected, accumulation, tmp_path):
    arguments = {"max_steps": len(expected), "gradient_accumulation_steps": accumulation, "weight_decay": 0.1}
    assert movers(tmp_path, make_model(**settings), objective=objective, schedule=schedule, **arguments) == expected


def test_each_player_has_its_own_learning_rate_and_clipping(tmp_path):
    """One step of plain gradient descent is as long as the rate times the clipped norm."""
    trainer = make_trainer(
        tmp_path,
        make_model(unit="word"),
        max_steps=1,
        optim="sgd",
        learning_rate=100.0,
        generator_learning_rate=200.0,
        adversary_learning_rate=300.0,
        max_grad_norm=1e-3,
    )

    def weights():
        players = trainer.model.players().items()
        return {
            name: torch.cat([w.detach().flatten() for p in parts for w in p.parameters()]) for name, parts in players
        }

    before = weights()
    trainer.train()

    lengths = {name: float((now - before[name]).norm()) for name, now in weights().items()}
    assert lengths == pytest.approx({"predictor": 0.1, "generator": 0.2, "adversary": 0.3}, rel=1e-2)


@pytest.mark.parametrize("unit", ["phrase", "word"])
def test_accumulated_batches_equal_one_large_batch(unit, tmp_path):
    def train(batch_size):
        trainer = make_trainer(
            tmp_path,
            make_model(unit=unit, dropout=0.0, sample_masks=False),
            per_device_train_batch_size=batch_size,
            gradient_accumulation_steps=16 // batch_size,
            train_sampling_strategy="sequential",
            optim="sgd",
            learning_rate=0.1,
            max_grad_norm=0,
            max_steps=3,
        )
        trainer.train()
        return snapshot(trainer.model)

    torch.testing.assert_close(train(4), train(16), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("objective", "schedule"), [("invrat", "joint"), ("invrat", "1:3:3"), ("3player", "joint"), ("groupdro", "joint")]
)
@pytest.mark.parametrize("step", [4, 6, 8], ids=["first epoch", "between epochs", "second epoch"])
def test_a_resumed_run_equals_an_unbroken_one(objective, schedule, step, tmp_path):
    arguments = {"objective": objective, "schedule": schedule, "max_steps": 14}
    unbroken = make_trainer(tmp_path, save_strategy="steps", save_steps=step, save_total_limit=None, **arguments)
    unbroken.train()

    resumed = make_trainer(tmp_path / "again", **arguments)
    resumed.train(resume_from_checkpoint=str(tmp_path / f"checkpoint-{step}"))

    torch.testing.assert_close(resumed.model.state_dict(), unbroken.model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("encoder", ["gru", "bert"])
@pytest.mark.parametrize("objective", ["invrat", "3player"])
@pytest.mark.parametrize("unit", ["phrase", "word"])
def test_mixed_precision_gives_nearly_the_same_loss(encoder, objective, unit, tmp_path):
    def train(bf16):
        model = make_model(encoder, unit=unit)
        kinds = set()

        def note(module, inputs, output):
            if module.training:  # the turns between the steps are in full precision
                kinds.add(output.dtype)

        model.predictor.head.register_forward_hook(note)
        return make_trainer(tmp_path, model, objective=objective, gap_weight=1, bf16=bf16).train().training_loss, kinds

    (half_loss, half_kinds), (full_loss, full_kinds) = train(True), train(False)

    assert (half_kinds, full_kinds) == ({torch.bfloat16}, {torch.float32})
    assert half_loss == pytest.approx(full_loss, rel=0.15)


def test_the_best_checkpoint_is_loaded_and_early_stopping_works(tmp_path):
    scores = iter([0.1, 0.9, 0.2, 0.3])
    options = {
        "eval_dataset": reviews(8),
        "compute_metrics": lambda _: {"invariant_score": next(scores)},
        "callbacks": [EarlyStoppingCallback(2)],
    }
    steps = {"eval_strategy": "steps", "save_strategy": "steps", "eval_steps": 1, "save_steps": 1, "max_steps": 9}
    trainer = make_trainer(tmp_path, make_model(unit="word"), None, options, load_best_model_at_end=True, **steps)

    trainer.train()

    assert trainer.state.global_step == 4
    torch.testing.assert_close(trainer.model.state_dict(), load_file(tmp_path / "checkpoint-2" / "model.safetensors"))


def test_terms_and_metrics_are_logged_by_name(tmp_path):
    trainer = make_trainer(
        tmp_path, make_model(sampler="penalty"), logging_steps=2, validation_share=0.25, gap_weight=20
    )
    trainer.train()
    step, evaluation = trainer.state.log_history[:2]

    assert step["gap"] == pytest.approx(step["predictor_loss"] - step["aware_loss"], abs=1e-5)
    parts = step["predictor_loss"] + 20 * step["gap"] + step["sparsity_loss"] + step["continuity_loss"]
    assert step["generator_loss"] == pytest.approx(parts, abs=1e-4)
    assert 0 < step["share_kept"] <= 1
    for metric in ("accuracy", "macro_f1"):
        per_environment = [evaluation[f"eval_env_agrees {rate}_{metric}"] for rate in ("90%", "60%")]
        assert evaluation[f"eval_worst_env_{metric}"] == min(per_environment)
        assert 0 <= evaluation[f"eval_{metric}"] <= 1


def test_validation_sets_may_have_no_environments_or_new_ones(tmp_path):
    bare = reviews(8).remove_columns("env")
    sets = {"bare": bare, "new": bare.add_column("env", ["elsewhere"] * 8)}
    metrics = make_trainer(tmp_path, trainer_options={"eval_dataset": sets}).evaluate()

    assert (
        metrics["eval_bare_worst_env_accuracy"]
        == metrics["eval_bare_accuracy"]
        == metrics["eval_new_env_elsewhere_accuracy"]
    )


def test_a_stratified_validation_set_is_held_out_and_the_rare_class_is_weighted(tmp_path):
    cells = {("common", "a"): 60, ("common", "b"): 30, ("rare", "a"): 10}
    rows = [
        {"text": f"soup {label} {env} {row}", "label": label, "env": env}
        for (label, env), count in cells.items()
        for row in range(count)
    ]
    trainer = make_trainer(tmp_path, train_dataset=rows, validation_share=0.1, objective="rnp")

    assert Counter((row["labels"], row["env"]) for row in trainer.eval_dataset) == {
        (0, "a"): 6,
        (0, "b"): 3,
        (1, "a"): 1,
    }
    totals = [sum(row["weights"] for row in trainer.train_dataset if row["labels"] == label) for label in (0, 1)]
    assert totals == pytest.approx([45, 45])


def test_the_trainers_batches_mix_environments_at_95_to_5(tmp_path):
    rows = reviews(200).remove_columns("env").add_column("env", ["big"] * 190 + ["small"] * 10)
    batches = [
        batch["environments"].tolist() for batch in make_trainer(tmp_path, train_dataset=rows).get_train_dataloader()
    ]
    assert all(set(batch) == {0, 1} for batch in batches if len(batch) == 8)


def test_three_classes_in_three_environments_under_the_users_names(tmp_path):
    rows = Dataset.from_dict({"body": reviews()["text"][:], "stars": [10, 2, 1] * 16, "year": [7, 7, 8, 9] * 12})
    columns = {"text_column": "body", "label_column": "stars", "env_column": "year"}
    trainer = make_trainer(tmp_path, make_model(num_labels=3, unit="word"), rows, **columns)
    trainer.train()

    assert trainer.model.config.id2label == {0: "1", 1: "2", 2: "10"}
    assert trainer.model.aware_head.weight.flatten(1).any(1).tolist() == [True] * 3


def test_tokenized_and_padded_rows_train_like_raw_ones(tmp_path):
    raw = make_trainer(tmp_path)
    raw.train()
    tokenize = raw.processing_class
    rows = reviews().map(lambda batch: tokenize(batch["text"], padding=True), batched=True, remove_columns="text")
    tokenized = make_trainer(tmp_path, train_dataset=rows.rename_column("label", "labels"))
    tokenized.train()

    torch.testing.assert_close(snapshot(tokenized.model), snapshot(raw.model))


def test_model_init_and_training_on_from_a_saved_model(tmp_path):
    args = InvRatTrainingArguments(str(tmp_path), max_steps=1, use_cpu=True, objective="3player")
    first = InvRatTrainer(model_init=lambda: make_model(), args=args, train_dataset=reviews())
    first.train()
    first.save_model()

    options = {"processing_class": AutoTokenizer.from_pretrained(tmp_path)}
    second = make_trainer(tmp_path, InvRatModel.from_pretrained(tmp_path), trainer_options=options, objective="3player")

    torch.testing.assert_close(snapshot(second.model), snapshot(first.model))
    assert math.isfinite(second.train().training_loss)


@pytest.mark.parametrize("unit", ["phrase", "word"])
@pytest.mark.parametrize("objective", ["invrat", "3player"])
def test_a_batch_of_only_empty_texts_does_no_harm(unit, objective, tmp_path):
    rows = [{"text": "", "label": row % 2, "env": row // 4} for row in range(8)]
    trainer = make_trainer(tmp_path, make_model(unit=unit), rows, objective=objective)
    trainer.train()
    assert all(weights.isfinite().all() for weights in snapshot(trainer.model).values())


@pytest.mark.parametrize(("bias", "warning"), [(50, "it keeps 100%"), (-50, "wants nothing")])
def test_a_collapsed_mask_is_reported(bias, warning, tmp_path, caplog):
    model = make_model(sampler="penalty")
    model.generator.head.bias.data.fill_(bias)
    make_trainer(tmp_path, model).train()
    assert warning in caplog.text
    assert "`sparsity_weight`" in caplog.text


@pytest.mark.parametrize("settings", [{}, {"chunk_length": 3}], ids=str)
@pytest.mark.parametrize("steps", [3, 10_000])
def test_a_loss_that_is_not_finite_stops_the_run_and_nothing_is_saved(settings, steps, tmp_path):
    model = make_model(**settings)
    model.predictor.head.bias.data.fill_(math.nan)
    trainer = make_trainer(tmp_path, model, max_steps=steps, save_strategy="epoch")
    with pytest.raises(InvRatError, match=r"not finite.*`learning_rate`"):
        trainer.train()
    assert trainer.state.global_step < 20
    assert not list(tmp_path.rglob("*.safetensors"))


def test_a_healthy_run_gets_no_warning(tmp_path, caplog):
    make_trainer(tmp_path).train()
    assert not [record for record in caplog.records if record.name.startswith("invrat_hf")]


def test_the_number_of_classes_must_fit_the_data(tmp_path):
    with pytest.raises(InvRatError, match="num_labels=2"):
        make_trainer(tmp_path, make_model(num_labels=3))


@pytest.mark.parametrize(("objective", "low", "high"), [("rnp", 0.15, 1), ("invrat", 0, 0.02)])
def test_the_game_alone_drops_a_shortcut_that_rnp_falls_for(objective, low, high, tmp_path):
    train, test = toy_reviews(3200, (0.98, 0.7), seed=0), toy_reviews(200, (0.5,), seed=1)
    model = InvRatModel.from_encoder(texts=train["text"][:], hidden_size=32, num_labels=2, sparsity=0.27)
    settings = {"max_steps": 250, "per_device_train_batch_size": 32, "drop_cues": False}
    make_trainer(tmp_path, model, train, objective=objective, **settings).train()

    extract = pipeline("rationale-extraction", model=model.eval(), tokenizer=model.tokenizer)
    labels, flipped = ([result["label"] for result in extract(test[column][:])] for column in ("text", "flipped_text"))
    assert low <= flip_rate(labels, flipped) <= high
    assert flip_rate(labels, test["label"][:]) < 0.3  # the error rate


def test_numbers_stand_for_the_classes_that_the_user_listed(tmp_path):
    rows = [{"text": f"soup {row}", "label": row % 2, "env": row // 4} for row in range(8)]
    trainer = make_trainer(tmp_path, make_model(id2label={0: "good", 1: "bad"}), rows)
    assert trainer.predict(rows).label_ids.tolist() == [0, 1] * 4


def test_dr_slows_the_predictor_to_the_share_kept_and_only_word_vectors_get_a_short_memory(tmp_path):
    trainer = make_trainer(tmp_path, make_model(sparsity=0.25), objective="dr", learning_rate=0.4)
    groups = {weight: group for group in trainer.create_optimizer().param_groups for weight in group["params"]}
    generator, predictor = trainer.model.generator, trainer.model.predictor

    assert [groups[player.head.weight]["lr"] for player in (generator, predictor)] == [0.4, 0.1]
    assert groups[predictor.head.weight]["betas"] == (0.9, 0.999)
    assert groups[predictor.trunk.encoder.embeddings.weight]["betas"] == (0.9, 0.9)


def test_grouping_by_length_leaves_the_evaluated_rows_in_order(tmp_path):
    predicted = make_trainer(tmp_path, train_sampling_strategy="group_by_length").predict(reviews())
    assert predicted.label_ids.tolist() == [label == "positive" for label in reviews()["label"]]


@pytest.mark.parametrize("size", [{"keep": 2}, {"chunk_length": 3}, {"sampler": "bernoulli", "sparsity": 0}])
def test_dr_trains_the_predictor_at_a_tenth_where_no_share_is_set(size, tmp_path):
    trainer = make_trainer(tmp_path, make_model(**size), objective="dr", learning_rate=0.4)
    assert trainer.create_optimizer().param_groups[0]["lr"] == pytest.approx(0.04)


@pytest.mark.parametrize("size", [{"sparsity": 0.25}, {"keep": 2}, {"chunk_length": 3}])
def test_the_results_list_only_the_size_that_applies(size, tmp_path):
    settings = make_trainer(tmp_path, make_model(**size)).results()["settings"]
    assert {name: settings[name] for name in ("sparsity", "keep", "chunk_length") if name in settings} == size
