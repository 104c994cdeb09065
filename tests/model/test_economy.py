"""Work that training must not do, and the settings that save time or memory."""

from contextlib import nullcontext

import pytest
import torch
from helpers import FAMILIES, make_model, make_trainer, snapshot, subword_tokenizer, tiny_transformer
from transformers import AutoModel, TrainerCallback

from invrat_hf import InvRatError, InvRatModel


class Passes(TrainerCallback):
    """Per step, the forward and backward passes through the generator's and the predictor's encoder."""

    def __init__(self, model):
        self.steps = []
        for player in ("generator", "predictor"):
            getattr(model, player).trunk.register_forward_hook(lambda _, __, out, name=player: self.watch(name, out))

    def watch(self, name, features):
        self.steps[-1].append(name)
        if features.requires_grad:
            features.register_hook(lambda _: self.steps[-1].append(f"back through {name}"))

    def on_step_begin(self, *_, **__):
        self.steps.append([])


@pytest.mark.parametrize(
    ("unit", "generators_turn", "adversarys_turn"),
    [
        # The second pass of the predictor reads the dropped phrases.
        ("phrase", ["predictor", "predictor", "back through generator"], ["predictor"]),
        ("word", ["predictor", "back through predictor", "back through generator"], ["predictor"]),
    ],
)
def test_a_turn_makes_only_the_passes_that_it_needs(unit, generators_turn, adversarys_turn, tmp_path):
    model = make_model(unit=unit)
    passes = Passes(model)
    make_trainer(tmp_path, model, trainer_options={"callbacks": [passes]}, schedule="1:1:1", max_steps=3).train()

    predictors_turn = ["predictor", "back through predictor"]
    assert passes.steps == [["generator", *turn] for turn in (generators_turn, predictors_turn, adversarys_turn)]
    assert all(weight.requires_grad for weight in model.parameters())


@pytest.mark.parametrize("optim", ["sgd", "adamw_torch_fused"])
def test_the_lent_table_gradient_is_the_one_that_autograd_would_make(optim, tmp_path, monkeypatch):
    def train():
        # With this epsilon Adam's steps follow the gradient's size, and so the clipping.
        settings = {"adam_epsilon": 0.1, "max_grad_norm": 0.1, "per_device_train_batch_size": 2}
        trainer = make_trainer(
            tmp_path, optim=optim, learning_rate=1.0, gradient_accumulation_steps=2, max_steps=4, **settings
        )
        trainer.train()
        return snapshot(trainer.model)

    lent = train()
    monkeypatch.setattr("invrat_hf.training.optimization.TableGradients.lent", lambda *_: nullcontext())
    torch.testing.assert_close(lent, train(), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("flag", ["gradient_checkpointing", "activation_checkpointing"])
@pytest.mark.parametrize("unit", ["phrase", "word"])
def test_checkpointed_activations_are_computed_again_and_change_nothing(unit, flag, tmp_path):
    def train(checkpointing):
        model, calls = make_model("bert", unit=unit), []
        model.generator.trunk.encoder.encoder.layer[0].attention.register_forward_hook(lambda *_: calls.append(1))
        make_trainer(tmp_path, model, **{flag: checkpointing}).train()
        return snapshot(model), len(calls)

    (plain, plain_calls), (checkpointed, calls) = train(False), train(True)
    assert calls == 2 * plain_calls
    torch.testing.assert_close(checkpointed, plain)


@pytest.mark.parametrize("family", FAMILIES)
def test_frozen_layers_stay_as_they_are_and_the_others_learn(family, tmp_path):
    config = tiny_transformer(family).config
    config.num_hidden_layers = 2
    model = InvRatModel.from_encoder(AutoModel.from_config(config), tokenizer=subword_tokenizer(family), num_labels=2)
    trainer = make_trainer(tmp_path, model, freeze_layers=1, weight_decay=0.1)
    before = {name: weight.clone() for name, weight in model.named_parameters()}
    trainer.train()

    moved = {name for name, weight in model.named_parameters() if not weight.equal(before[name])}
    assert not [name for name in moved if "embeddings" in name or "layer.0" in name]
    assert {name.split(".")[0] for name in moved if "layer.1" in name} == {"predictor"}


@pytest.mark.parametrize(
    ("encoder", "arguments", "message"),
    [
        ("gru", {"freeze_layers": 1}, "`freeze_embeddings`"),
        ("bert", {"freeze_layers": 2}, "has 1 layers"),
        ("gru", {"activation_checkpointing": True}, "`gradient_accumulation_steps`"),
    ],
)
def test_a_saving_that_the_encoder_does_not_offer_is_explained(encoder, arguments, message, tmp_path):
    with pytest.raises(InvRatError, match=message):
        make_trainer(tmp_path, make_model(encoder), **arguments).train()


@pytest.mark.parametrize(("asked", "used"), [(None, "sdpa"), ("sdpa", "sdpa"), ("eager", "eager")])
def test_transformers_attend_with_sdpa_unless_told_otherwise(asked, used, tmp_path):
    make_model("bert").save_pretrained(tmp_path)
    model = InvRatModel.from_pretrained(tmp_path, attn_implementation=asked)
    assert model.predictor.trunk.encoder.config._attn_implementation == used


@pytest.mark.parametrize(
    ("unit", "strategy", "grouped"),
    [("word", None, True), ("word", "random", False), ("phrase", None, False), ("phrase", "group_by_length", True)],
)
def test_batches_are_grouped_by_length_where_texts_are_read_whole(unit, strategy, grouped, tmp_path):
    rows = [{"text": "soup " * (1 + 30 * (row < 32)), "label": row % 2, "env": row // 2 % 2} for row in range(64)]
    trainer = make_trainer(tmp_path, make_model(unit=unit), rows, train_sampling_strategy=strategy)
    batches = list(trainer.get_train_dataloader())
    assert all(batch["attention_mask"].all() for batch in batches) == grouped
    assert all(set(batch["environments"].tolist()) == {0, 1} for batch in batches)
