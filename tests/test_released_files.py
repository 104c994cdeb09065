"""What users stored with a release still opens whole. `fixtures/pin.py` made these files, at that release."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from helpers import FIXTURES, close
from transformers import AutoModel, pipeline

from invrat_hf import InvRatConfig, InvRatError, explain, train
from invrat_hf.cli import main
from invrat_hf.data import read_rows

CHECKPOINTS = sorted(path.name for path in FIXTURES.glob("format-*"))


def assert_answers(model_folder, answers):
    extract = pipeline("rationale-extraction", model=str(model_folder), device="cpu")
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


@pytest.mark.parametrize("name", sorted(path.name for path in FIXTURES.glob("resumable-*")))
def test_a_run_that_a_release_began_still_answers_and_is_not_resumed(name, tmp_path, monkeypatch):
    shutil.copytree(FIXTURES / name, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    rows = read_rows("reviews.jsonl")

    model, loading = AutoModel.from_pretrained("checkpoint-3", output_loading_info=True)
    assert not any(loading.values())
    assert {result["label"] for result in explain(model, rows)} <= set(rows["label"])
    with pytest.raises(InvRatError, match="cannot be resumed"):
        train(rows, "model", resume_from_checkpoint="checkpoint-3")
    for pickled in Path().rglob("training_args.bin"):
        assert torch.load(pickled, weights_only=False).columns.label == "label"


def test_a_built_corpus_reads_as_it_did_and_is_built_alike(tmp_path):
    pinned, rebuilt = FIXTURES / "built-format-1", tmp_path / "corpus"
    assert main(["build", "planted", "--source", str(pinned / "source.jsonl"), "--output_dir", str(rebuilt)]) == 0
    for split, rows in json.loads((pinned / "rows.json").read_text()).items():
        assert read_rows(f"{pinned}/corpus::{split}").to_list() == read_rows(f"{rebuilt}::{split}").to_list() == rows
