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
_ESCAPES = re.compile(rf"\\(?P<control>{_CONTROLS.pattern})|\\.")
# A user's text is quoted as `repr` does it, and must be passed over.
_QUOTED = r"""(?<![\w=])(?:'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*")(?!\w)"""
_MENTION = re.compile(rf"`(?P<name>[a-z][a-z0-9_]*)(?:(?P<call>\(\))|=(?P<value>[^`]+))?`|{_QUOTED}")


def printable(text: str) -> str:
    """Spell control characters out, so that they cannot steer a terminal."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def spelled_value(value: Any) -> str:
    """Spell a table's cell for a reader."""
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
    """Spell a call of `invrat` for a shell: its first words, and then the keywords as flags."""
    return " ".join(filter(None, [printable(shlex.join(["invrat", *words])), flags_of(keywords)]))


def flags_of(keywords: Mapping[str, Any]) -> str:
    """Spell keywords as the flags that give them again, quoted for a shell."""
    return printable(shlex.join(word for name, value in keywords.items() for word in _flag_words(name, value)))


def _flag_words(name: str, value: Any) -> list[str]:
    if value is True:
        return [f"--{name}"]
    if value is None:
        return []
    given = [_one_line(name, str(item)) for item in (value if isinstance(value, list | tuple) else [value])]
    if given and name not in REPEATED and not any(item.startswith("-") for item in given):
        return [f"--{name}", *given]
    # A value that begins with a minus must be joined to its flag. The values of a repeated flag add up.
    words = []
    for item in given:
        words += [f"--{name}={item}"] if item.startswith("-") else [f"--{name}", item]
    return words


def _one_line(name: str, value: str) -> str:
    """Respell a flag's value without the control characters that `printable` would change the meaning of."""
    if name == "delimiter":
        return "tab" if value == "\t" else value
    if name == "suspect":  # a regular expression reads them alike when they are spelled out
        return _ESCAPES.sub(lambda found: printable(found["control"] or found[0]), value)
    if name.endswith("_file"):
        return value
    return " ".join(_CONTROLS.sub(" ", value).split())  # neither names nor bans depend on their spacing


def training_words(file: str) -> list[str]:
    """Return the start of a command that trains on the file, into a folder that is not there yet."""
    names = chain(["model"], (f"model-{number}" for number in count(2)))
    folder = next(name for name in names if not Path(name).exists())
    return ["train", *_flag_words("train_file", file), "--output_dir", folder]
