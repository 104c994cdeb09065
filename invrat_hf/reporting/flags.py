"""The library's messages name keywords. On the command line the same messages name flags."""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from .terminal import printable

# A user's text is quoted as `repr` does it, and must be passed over.
_QUOTED = r"""(?<![\w=])(?:'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*")(?!\w)"""
_MENTION = re.compile(rf"`(?P<name>[a-z][a-z0-9_]*)(?:(?P<call>\(\))|=(?P<value>[^`]+))?`|{_QUOTED}")
REPEATED = {"ban"}  # flags that are given once for each value


def as_flags(message: str) -> str:
    """`keep=5` becomes --keep 5, `drop_cues=False` becomes --no_drop_cues, and `audit()` a command."""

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
    line = ["invrat", *words]
    for name, value in keywords.items():
        given = [] if value is True else value if isinstance(value, list) else ["tab" if value == "\t" else str(value)]
        if name.endswith(("_column", "_columns")):  # a header may hold a line break, and spacing is no part of a name
            given = [" ".join(column.split()) for column in given]
        for part in [[term] for term in given] if name in REPEATED else [given]:
            line += [f"--{name}={part[0]}"] if part and part[0].startswith("-") else [f"--{name}", *part]
    return printable(shlex.join(line))
