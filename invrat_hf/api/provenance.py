"""Say for a model's card what it was trained on, and by which command. A card gets shared, so it holds no path."""

import os
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from ..model.configuration import InvRatConfig
from ..options import ReadOptions
from ..reporting.terminal import command_line
from .own_keywords import MAY_BE_PATHS

DATA = ("train_file", "dataset_name", "validation_file", "test_file")
OF_READING = ("dataset_config_name", "streaming", *(field.name for field in fields(ReadOptions)))
BAN_FILE = "banned_terms.txt"


def provenance(given: Mapping[str, Any], config: InvRatConfig) -> dict[str, str]:
    """Return the `data`'s name and the `command`. Capitals stand in for what was given as an object.

    Args:
        given: The keywords of `train`.
        config: The trained model's.
    """
    keywords = {name: _without_folders(given[name], name.upper()) for name in DATA if given.get(name) is not None}
    keywords |= {name: given[name] for name in OF_READING if given.get(name) is not None}
    keywords |= config.training_keywords or {}
    for name in MAY_BE_PATHS:
        if given.get(name) is not None and name not in keywords:
            keywords[name] = _without_folders(given[name], name.upper())
    if given.get("ban") or given.get("ban_file"):  # the terms may be names or slurs, so only the config has them
        keywords["ban_file"] = BAN_FILE
    data = given["dataset_name"] if given.get("train_file") is None else given["train_file"]
    return {
        "data": _without_folders(data, f"the rows of a {type(data).__name__}"),
        "command": command_line(["train"], keywords | {"output_dir": "model"}),
    }


def _without_folders(given: Any, stand_in: str) -> str:
    """Return a file's or a folder's own name, or a Hub id as it is. Any `::PART` stays."""
    if not isinstance(given, str | os.PathLike):
        return stand_in
    name = os.fspath(given)
    if Path(name).exists():
        return Path(name).absolute().name
    location, mark, part = name.rpartition("::")
    if mark and Path(location).exists():
        return Path(location).absolute().name + mark + part
    return name
