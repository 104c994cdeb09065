"""Text for a terminal: a user's own, which must stay text, and keywords spelled as flags and commands."""

import re
import shlex
from collections.abc import Mapping, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any

from ..model.inputs.cells import plain_cell
from ..options import REPEATED

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# A user's text is quoted as `repr` does it, and must be passed over.
_QUOTED = r"""(?<![\w=])(?:'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*")(?!\w)"""
_MENTION = re.compile(rf"`(?P<name>[a-z][a-z0-9_]*)(?:(?P<call>\(\))|=(?P<value>[^`]+))?`|{_QUOTED}")


def printable(text: str) -> str:
    """Control characters spelled out, so that they cannot steer a terminal."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def spelled_value(value: Any) -> str:
    value = plain_cell(value)
    if not isinstance(value, float):
        return "missing" if value is None else str(value)
    return f"{value:.0f}" if 1e6 <= abs(value) < 1e19 else f"{value:.6g}"


def as_flags(message: str) -> str:
    """Respell keywords as flags: `keep=5` is --keep 5, `drop_cues=False` --no_drop_cues, `audit()` a command."""

    def respell(found: re.Match[str]) -> str:
        name, value = found["name"], found["value"]
        if name is None:
            return found[0]
        if found["call"]:
            return f"`invrat {name}`"
        if value == "False":
            return f"--no_{name}"
        return f"--{name}" if value in (None, "True") else f"--{name} " + value.strip("'")

    return _MENTION.sub(respell, message)


def command_line(words: Sequence[str], keywords: Mapping[str, Any]) -> str:
    return " ".join(filter(None, [printable(shlex.join(["invrat", *words])), flags_of(keywords)]))


def flags_of(keywords: Mapping[str, Any]) -> str:
    line: list[str] = []
    for name, value in keywords.items():
        given = [] if value is True else value if isinstance(value, list) else ["tab" if value == "\t" else str(value)]
        if name.endswith(("_column", "_columns")):  # a header may hold a line break, and spacing is no part of a name
            given = [" ".join(column.split()) for column in given]
        for part in [[term] for term in given] if name in REPEATED else [given]:
            line += [f"--{name}={part[0]}"] if part and part[0].startswith("-") else [f"--{name}", *part]
    return printable(shlex.join(line))


def training_words(file: str) -> list[str]:
    """Return the start of a command that trains on the file, into a folder that is not there yet."""
    names = chain(["model"], (f"model-{number}" for number in count(2)))
    return ["train", "--train_file", file, "--output_dir", next(name for name in names if not Path(name).exists())]
