"""A program written against a release keeps working: its names, parameters and flags are all still there."""

import inspect
import json
import re
from importlib import import_module

import pytest
from helpers import FIXTURES
from transformers import TrainingArguments

from invrat_hf import InvRatTrainingArguments
from invrat_hf.cli import main

SURFACE = json.loads((FIXTURES / "surface-0.1.0.json").read_text())
NAMES = [(module, name) for module, names in SURFACE["python"].items() for name in names]
# Transformers may retire one of its own arguments, and that is not ours to promise.
RETIRED = set(SURFACE["python"]["invrat_hf"]["InvRatTrainingArguments"]["parameters"]) - {
    *SURFACE["python"]["invrat_hf"]["InvRatTrainingArguments"]["members"],
    *TrainingArguments.__dataclass_fields__,
}


def lost_from(thing, released):
    """What the release had and `thing` has not."""
    lost = set()
    if released.get("parameters"):
        lost |= set(released["parameters"]) - set(inspect.signature(thing).parameters)
    if "settings" in released:
        lost |= set(released["settings"]) - set(thing.defaults())
    for name, member in released.get("members", {}).items():
        found = lost_from(getattr(thing, name), member) if hasattr(thing, name) else {""}
        lost |= {f"{name}({parameter})" for parameter in found}
    return lost


@pytest.mark.parametrize(("module", "name"), NAMES)
def test_a_released_name_keeps_its_parameters_and_members(module, name):
    thing = getattr(import_module(module), name)
    excused = RETIRED if thing is InvRatTrainingArguments else set()
    assert lost_from(thing, SURFACE["python"][module][name]) - excused == set()


def test_a_lost_parameter_or_member_is_noticed():
    released = {"parameters": ["argv"], "members": {"gone": {}}}
    assert lost_from(main, released) == {"argv", "gone()"}


@pytest.mark.parametrize("command", SURFACE["commands"])
def test_a_released_command_keeps_its_flags(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "1000")
    with pytest.raises(SystemExit, match="0"):
        main([*command.split()[1:], "--help"])

    entries = re.findall(r"^  (-\S.*?)(?:  |$)", capsys.readouterr().out, re.MULTILINE)
    offered = set(re.findall(r"(?<![\w-])--?[\w-]+", " ".join(entries)))
    lost = set(SURFACE["commands"][command]) - offered
    assert {flag for flag in lost if flag[2:].replace("-", "_").removeprefix("no_") not in RETIRED} == set()
