import re
import subprocess
import sys
from dataclasses import fields

import pytest
from helpers import ROOT

from invrat_hf import InvRatError
from invrat_hf.cli import main
from invrat_hf.cli.parsing import parse
from invrat_hf.options import GROUPS


def started(*arguments):
    """The finished process, and the libraries that it imported."""
    entry = "import sys; from invrat_command import main; sys.exit(main())"
    command = [sys.executable, "-X", "importtime", "-c", entry, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    return done, set(re.findall(r"^import time:.*\| +([\w.]+)$", done.stderr, re.MULTILINE))


@pytest.mark.parametrize(
    ("line", "status", "said"),
    [
        ("--help", 0, "usage: invrat COMMAND"),
        ("--version", 0, "0.1.0"),
        *((f"{name} --help", 0, f"usage: invrat {name}") for name in GROUPS),
        ("audit x.csv --tpo 3", 2, "Did you mean --top?"),
    ],
)
def test_help_and_mistakes_wait_for_no_library(line, status, said):
    done, imported = started(*line.split())
    assert (done.returncode, said in done.stdout + done.stderr) == (status, True)
    assert "argparse" in imported
    assert not imported & {"torch", "transformers", "datasets", "numpy"}


def test_the_help_of_train_is_short_and_says_how_to_see_the_rest(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    pages = []
    for flag in ("--help", "--help_all"):
        with pytest.raises(SystemExit, match="0"):
            main(["train", flag])
        pages.append(capsys.readouterr().out)
    assert (pages[0].count("\n") <= 100, "--help_all" in pages[0], "--gap_function" in pages[0]) == (True, True, False)
    assert all(f"--{field.name} " in pages[1] for group in GROUPS["train"] for field in fields(group))


def test_flags_of_ours_and_of_transformers_are_read_alike_and_a_mistake_gets_a_hint():
    line = "--fill_value -1 --ban=--x --max-steps 3 --no_weight_classes --use_cpu --drop-cues false --seed 3"
    expected = {"fill_value": -1.0, "ban": ["--x"], "max_steps": 3, "weight_classes": False, "use_cpu": True}
    assert parse("train", line.split()) == expected | {"drop_cues": False, "seed": 3}
    for typed, meant in (("--tran_file", "--train_file"), ("--max_step", "--max_steps")):
        with pytest.raises(InvRatError, match=f"Did you mean {meant}"):
            parse("train", [typed, "1"])


@pytest.mark.parametrize("content", ["text,label\ngood,a\nbad,b\n", "age,town,label\n31,Ely,a\n,Rye,b\n"])
def test_inspect_waits_for_no_library_of_models(content, tmp_path):
    (tmp_path / "rows.csv").write_text(content)
    done, imported = started("inspect", tmp_path / "rows.csv")
    assert done.stdout.startswith("2 rows")
    assert "datasets" in imported
    assert not imported & {"torch", "sklearn", "scipy.stats"}


def test_the_installed_command_also_takes_its_arguments_from_a_caller(tmp_path):
    code = "import sys, invrat_command; sys.exit(invrat_command.main(['inspect', 'absent.csv']))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, "absent.csv" in done.stderr) == (2, True)
