"""No run costs the user a model that they had."""

import errno
import os
import stat
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from helpers import reviews
from safetensors.torch import load_file

from invrat_hf import InvRatTrainer
from invrat_hf.cli import main
from invrat_hf.training.checkpoints import LOCK

TRAIN = ["train", "--train_file=rows.csv", "--output_dir=model", "--max_steps=4", "--eval_strategy=no"]
TRAIN += [
    "--encoder=gru",
    "--hidden_size=4",
    "--save_strategy=steps",
    "--save_steps=2",
    "--per_device_train_batch_size=8",
]
RESUME = [*TRAIN, "--resume_from_checkpoint=model"]


@pytest.fixture(autouse=True)
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reviews().to_pandas().to_csv("rows.csv", index=False)
    return reviews().to_pandas()


@pytest.mark.parametrize(
    ("change", "flags", "named"),
    [
        (lambda rows: rows[:-10], [], "training rows, and now"),
        (lambda rows: rows.assign(text=rows.text.str.replace("the", "a")), [], "inputs"),
        (lambda rows: rows.assign(label=rows.label.map({"positive": "a", "negative": "b"})), [], "labels"),
        (lambda rows: rows, ["--ban", "soup"], "banned_terms"),
        (lambda rows: rows, ["--learning_rate", "0.5"], "learning_rate"),
    ],
)
def test_a_checkpoint_refuses_other_data_and_settings_and_the_model_stays(change, flags, named, rows, capsys):
    assert main(TRAIN) == 0
    before = Path("model/model.safetensors").read_bytes()
    change(rows).to_csv("rows.csv", index=False)

    assert main([*RESUME, *flags]) == 2

    assert named in capsys.readouterr().err.splitlines()[-1]
    assert Path("model/model.safetensors").read_bytes() == before


def test_the_same_rows_saved_otherwise_resume_and_may_train_for_longer(rows):
    assert main(TRAIN) == 0
    rows[["env", "label", "text"]].to_csv("rows.csv", index=False, sep=";")
    assert main([*RESUME, "--max_steps=6"]) == 0
    assert Path("model/checkpoint-6").exists()


def test_a_folder_that_is_in_use_or_cannot_be_written_is_refused_before_the_rows_are_read(capsys):
    Path("model").mkdir()
    with FileLock(f"model/{LOCK}"):
        assert main(["train", "--train_file=absent.csv", "--output_dir=model"]) == 2
    assert "Another run is using model" in capsys.readouterr().err
    assert main(["train", "--train_file=absent.csv", "--output_dir=rows.csv/model"]) == 2
    assert "rows.csv/model" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("trouble", "status"), [(KeyboardInterrupt(), 130), (OSError(errno.ENOSPC, "No space left on device"), 2)]
)
def test_ctrl_c_and_a_full_disk_say_how_to_go_on_and_that_ends_as_an_unbroken_run(trouble, status, capsys):
    save = InvRatTrainer._save_optimizer_and_scheduler

    def fail_the_second_time(trainer, folder):
        if trainer.state.global_step == 4:
            raise trouble
        save(trainer, folder)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(InvRatTrainer, "_save_optimizer_and_scheduler", fail_the_second_time)
        assert main(TRAIN) == status

    assert "checkpoint-2 is whole: to go on" in capsys.readouterr().err
    assert main(RESUME) == main([*TRAIN, "--output_dir=unbroken"]) == 0
    torch.testing.assert_close(*(load_file(f"{name}/model.safetensors") for name in ("model", "unbroken")))


def test_a_solved_model_has_no_checkpoint_and_resuming_starts_it_again():
    solved = ["train", "--train_file=rows.csv", "--output_dir=model", "--encoder=ngrams", "--save_strategy=epoch"]
    assert main([*solved, "--resume_from_checkpoint=model"]) == 0
    assert Path("model/model.safetensors").exists()
    assert not list(Path("model").glob("checkpoint-*"))


def test_the_weights_follow_the_umask():
    before = os.umask(0o027)
    try:
        assert main(TRAIN) == 0
    finally:
        os.umask(before)
    assert {stat.S_IMODE(path.stat().st_mode) for path in Path("model").rglob("*.safetensors")} == {0o640}
