"""Fine-tuning as people do it: with LoRA, and knowing how long it will take."""

import json
import logging
import sys

import pytest
import torch
from helpers import TEXTS, close, frozen_model, make_model, make_trainer

from invrat_hf import InvRatError, InvRatModel, explain

peft = pytest.importorskip("peft")


def query_weights(model):
    return model.predictor.trunk.encoder.encoder.layer[0].attention.self.query.weight.detach().clone()


@pytest.mark.parametrize("unit", ["sentence", "word"])
@pytest.mark.parametrize("way", ["lora_rank", "add_adapter", "get_peft_model"])
def test_lora_saves_a_folder_that_loads_without_peft_and_gives_the_same_answers(way, unit, tmp_path, monkeypatch):
    model = given = make_model("bert", unit=unit)
    start, config = query_weights(model), peft.LoraConfig(r=2, target_modules=["query", "value"])
    if way == "add_adapter":
        model.add_adapter(config)
    elif way == "get_peft_model":
        given = peft.get_peft_model(model, config)
    trainer = make_trainer(
        tmp_path, given, learning_rate=0.05, max_steps=3, lora_rank=2 if way == "lora_rank" else None
    )
    trainer.train()
    trainer.save_model()
    monkeypatch.setitem(sys.modules, "peft", None)
    loaded = InvRatModel.from_pretrained(tmp_path)

    assert torch.equal(query_weights(model), start)
    assert torch.linalg.matrix_rank(query_weights(loaded) - start, atol=1e-5) == 2
    assert explain(loaded, TEXTS) == close(json.dumps(explain(model, TEXTS)), 1e-3)


def test_a_run_with_lora_resumes_exactly(tmp_path):
    def run(folder, checkpoint=None):
        model = make_model("bert", unit="sentence")
        make_trainer(folder, model, lora_rank=2, max_steps=4, save_strategy="steps", save_steps=2).train(checkpoint)
        return model.state_dict()

    whole = run(tmp_path / "whole")
    torch.testing.assert_close(run(tmp_path / "resumed", str(tmp_path / "whole" / "checkpoint-2")), whole)


@pytest.mark.parametrize("start", [make_model, frozen_model], ids=["gru", "frozen"])
def test_adapters_are_refused_where_no_transformer_is_trained(start):
    with pytest.raises(InvRatError, match="a transformer of texts that is fine-tuned"):
        start().add_adapter(peft.LoraConfig(r=2))


@pytest.mark.parametrize(
    ("encoder", "seconds_a_step", "expected", "level"),
    [
        ("bert", 3600, "about 6 hours more. With `freeze_encoder`", logging.WARNING),
        ("gru", 100, "about 10 minutes more.", logging.INFO),
        ("gru", 1, None, None),
    ],
)
def test_a_long_run_says_early_how_long_it_will_take(
    encoder, seconds_a_step, expected, level, tmp_path, monkeypatch, caplog
):
    trainer = make_trainer(tmp_path, make_model(encoder), max_steps=10)
    monkeypatch.setattr("invrat_hf.training.forecast.monotonic", lambda: trainer.state.global_step * seconds_a_step)
    with caplog.at_level("INFO", "invrat_hf"):
        trainer.train()

    said = [record for record in caplog.records if "At this pace" in record.message]
    assert [record.levelno for record in said] == ([level] if expected else [])
    for record in said:  # after the fourth step, with six to go
        assert expected in record.message
        assert ("freeze_encoder" in record.message) is (encoder == "bert")
