"""No command replaces a file that it did not write, or leaves one that nobody asked for."""

import json
import shutil
import signal
import stat
from importlib import import_module
from pathlib import Path

import pytest
from helpers import frozen_model, make_trainer, reviews

from invrat_hf import InvRatError, InvRatModel, explain, export, report, train
from invrat_hf.cli import main

TRAIN = ["train", "--train_file=rows.csv", "--encoder=gru", "--hidden_size=4", "--max_steps=2", "--output_dir"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    train(reviews(), folder := tmp_path_factory.mktemp("saved"), encoder="gru", hidden_size=4, max_steps=2)
    return folder


@pytest.fixture(autouse=True)
def _in_a_users_folder(tmp_path, monkeypatch, saved):
    monkeypatch.chdir(tmp_path)
    reviews().to_pandas().to_csv("rows.csv", index=False)
    shutil.copytree(saved, "model")


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "name", ["README.md", "pipeline.py", "errors.py", "config.json", "all_results.json", "checkpoint-5/weights.bin"]
)
def test_training_refuses_a_folder_in_which_it_would_replace_a_file(name, capsys):
    (own := Path("project", name)).parent.mkdir(parents=True)
    own.write_text("{}")
    assert main([*TRAIN, "project"]) == 2
    assert Path(name).parts[0] in capsys.readouterr().err
    assert contents("project") == {own: b"{}"}


def test_training_leaves_a_model_beside_other_files_and_checkpoints_only_if_asked():
    shutil.rmtree("model")
    assert main([*TRAIN, "."]) == main([*TRAIN, "kept", "--save_strategy", "epoch"]) == 0
    assert [path.name for path in Path().iterdir() if path.is_dir()] == ["kept"]
    assert all(Path(name).exists() for name in ("rows.csv", "model.safetensors"))
    assert not list(Path().rglob("*.bin"))
    assert list(Path("kept").glob("checkpoint-*"))


def test_a_finished_run_trains_for_longer_on_its_own_rows_and_replaces_no_other_model():
    assert main([*TRAIN, "first", "--save_strategy", "epoch"]) == 0
    before = contents("model")
    assert main([*TRAIN, "model", "--resume_from_checkpoint", "first"]) == 2
    assert main([*TRAIN, "model", "--resume_from_checkpoint", "model", "--ban", "soup"]) == 2
    assert contents("model") == before
    assert main([*TRAIN, "model", "--resume_from_checkpoint", "model", "--max_steps", "4"]) == 0
    assert json.loads(Path("model/trainer_state.json").read_text())["global_step"] == 4


def test_saving_from_python_replaces_neither_a_users_code_nor_an_edited_card():
    Path("pipeline.py").write_text("mine")
    trainer = make_trainer("out", frozen_model("ngrams"))
    for save in (trainer.model.save_pretrained, trainer.save_model):
        with pytest.raises(InvRatError, match=r"holds pipeline\.py"):
            save(".")
    trainer.create_model_card()
    trainer.create_model_card(license="mit")
    card = Path("out/README.md")
    card.write_text(edited := card.read_text().replace("## Use", "## My notes"))
    with pytest.raises(InvRatError, match="your own words"):
        trainer.create_model_card()
    assert (Path("pipeline.py").read_text(), card.read_text()) == ("mine", edited)


@pytest.mark.parametrize(
    "command",
    [
        "explain model rows.csv --output alias.csv",
        "explain model data --output data/train.csv",
        "explain model rows.csv --output model/config.json",
        "report model rows.csv --output model/tokenizer.json",
        "export model --output model/model.safetensors",
        "audit rows.csv --ban_file terms.txt --output terms.txt",
    ],
)
def test_an_output_is_never_a_file_that_is_read(command, capsys):
    Path("data").mkdir()
    shutil.copy("rows.csv", "data/train.csv")
    Path("alias.csv").symlink_to("rows.csv")
    Path("terms.txt").write_text("soup")
    before = contents()
    assert main(command.split()) == 2
    assert "input" in capsys.readouterr().err
    assert contents() == before


def test_an_output_that_was_not_named_replaces_only_an_earlier_one():
    report("model", "rows.csv")
    assert "Rationales for rows.csv" in report("model", "rows.csv").html
    for name, command in (
        ("report.html", lambda: report("model", "rows.csv")),
        ("model/model.onnx", lambda: export("model")),
    ):
        Path(name).write_text("mine")
        with pytest.raises(InvRatError, match="did not write it"):
            command()
        assert Path(name).read_text() == "mine"


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_an_output_keeps_its_mode_and_its_links(link):
    (private := Path("private.csv")).touch(0o600)
    link(Path("out.csv"), private)
    explain("model", ["The soup was superb."], output="out.csv")
    assert "superb" in private.read_text()
    assert private.samefile("out.csv")
    assert stat.S_IMODE(private.stat().st_mode) == 0o600


def test_a_terminated_command_leaves_nothing(monkeypatch):
    def terminated_midway(_, file):
        file.write("half")
        assert set(Path().iterdir()) == before  # so not even a kill could leave a part
        signal.raise_signal(signal.SIGTERM)

    before = set(Path().iterdir())
    monkeypatch.setattr(import_module("invrat_hf.api.explain"), "write_csv", terminated_midway)
    assert main(["explain", "model", "rows.csv", "--output", "out.csv"]) == 143
    assert set(Path().iterdir()) == before
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_weights_with_one_changed_byte_are_refused():
    whole = (file := Path("model/model.safetensors")).read_bytes()
    file.write_bytes(whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:])
    with pytest.raises(InvRatError, match="damaged"):
        InvRatModel.from_pretrained("model")
