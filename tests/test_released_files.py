"""What users stored with a release still opens whole. `fixtures/pin.py` made these files, at that release."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from helpers import FIXTURES, close
from safetensors.torch import load_file
from transformers import AutoModel, pipeline

from invrat_hf import InvRatConfig, InvRatError, InvRatModel, InvRatTrainer, InvRatTrainingArguments, explain, train
from invrat_hf.cli import main
from invrat_hf.data import read_rows

CHECKPOINTS = sorted(path.name for path in FIXTURES.glob("format-*"))


def assert_answers(model_folder, answers, **settings):
    extract = pipeline("rationale-extraction", model=str(model_folder), device="cpu")
    extract.model.config.update(settings)
    pairs = answers.read_text(encoding="utf-8")
    for (given, _), (_, expected) in zip(json.loads(pairs), close(pairs), strict=True):
        (result,) = extract([given])
        assert {name: result[name] for name in expected} == expected


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_a_checkpoint_opens_whole_and_answers_as_it_did(name):
    _, loading = AutoModel.from_pretrained(FIXTURES / name, output_loading_info=True)
    assert not any(loading.values())
    assert_answers(FIXTURES / name, FIXTURES / name / "answers.json")


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_a_checkpoint_that_is_saved_again_answers_as_it_did(name, tmp_path):
    pipeline("rationale-extraction", model=str(FIXTURES / name)).model.save_pretrained(tmp_path)
    assert_answers(tmp_path, FIXTURES / name / "answers.json")


def test_every_format_has_a_checkpoint():
    versions = {json.loads((FIXTURES / name / "config.json").read_text())["format_version"] for name in CHECKPOINTS}
    assert versions == set(range(1, InvRatConfig.format_version + 1))


def test_a_newer_format_is_refused(tmp_path):
    shutil.copytree(FIXTURES / "format-1", tmp_path, dirs_exist_ok=True)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"format_version": InvRatConfig.format_version + 1}))
    with pytest.raises(InvRatError, match="Upgrade invrat_hf"):
        AutoModel.from_pretrained(tmp_path)


@pytest.mark.parametrize(("version", "uncalibrated"), [(1, {"logit_scale": 1.0, "logit_bias": None}), (2, {}), (3, {})])
def test_a_run_that_a_release_began_ends_as_it_would_have(version, uncalibrated, tmp_path, monkeypatch, caplog):
    shutil.copytree(FIXTURES / f"resumable-format-{version}", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    flags = json.loads(Path("flags.json").read_text())

    assert main(["train", *flags, "--resume_from_checkpoint", "checkpoint-3", "--output_dir", "model"]) == 0

    assert_answers("model", Path("answers.json"), **uncalibrated)
    assert ("does not know its data" in caplog.text) == (version == 1)
    if version < 3:
        arguments = torch.load("checkpoint-3/training_args.bin", weights_only=False)
        assert (arguments.objective, arguments.columns.label) == ("invrat", "label")


def test_an_old_run_keeps_its_rare_ngrams_and_a_trainer_asks_for_its_model(tmp_path, monkeypatch):
    shutil.copytree(FIXTURES / "resumable-format-2-ngrams", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    settings = {"max_steps": 6, "validation_share": 0.0, "use_cpu": True}
    rows = read_rows("reviews.jsonl")

    model = train(rows, "model", encoder="ngrams", resume_from_checkpoint="checkpoint-3", **settings)

    assert torch.equal(
        model.predictor.ngrams.keys, load_file("checkpoint-3/model.safetensors")["predictor.ngrams.keys"]
    )
    assert model.config.stores_rare_values
    assert [result["label"] for result in explain(model, rows)] == list(rows["label"])

    def resume(model):
        arguments = InvRatTrainingArguments("other", objective="rnp", **settings)
        return InvRatTrainer(model, arguments, train_dataset=rows).train("checkpoint-3")

    with pytest.raises(InvRatError, match="from_pretrained"):
        resume(InvRatModel.from_encoder("ngrams", texts=rows["text"]))
    assert resume(InvRatModel.from_pretrained("checkpoint-3")).global_step == 6


def test_a_built_corpus_reads_as_it_did_and_is_built_alike(tmp_path):
    pinned, rebuilt = FIXTURES / "built-format-1", tmp_path / "corpus"
    assert main(["build", "planted", "--source", str(pinned / "source.jsonl"), "--output_dir", str(rebuilt)]) == 0
    for split, rows in json.loads((pinned / "rows.json").read_text()).items():
        assert read_rows(f"{pinned}/corpus::{split}").to_list() == read_rows(f"{rebuilt}::{split}").to_list() == rows
