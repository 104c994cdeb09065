"""Answer `--help` and a mistyped flag from saved pages: the real parsers take seconds to import.

`scripts/help-pages` writes the pages from those parsers, and a test keeps the two alike.
"""

import argparse
import ast
import re
from collections.abc import Iterator
from difflib import get_close_matches
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from typing import Any

from ..errors import InvRatError

PAGES = Path(__file__).with_name("help")
UPSTREAM_SECTION = "the rest of Transformers' TrainingArguments"
TAKES_ABBREVIATIONS = ("demo",)
_FLAG = re.compile(r"--?[A-Za-z][\w-]*")


def answer_from_page(command: str, arguments: list[str]) -> bool:
    """Print the help if it is asked for, and say whether it was. Refuse a flag that the page lacks."""
    names = {path.stem for path in PAGES.iterdir()}
    name = longer if (longer := "-".join([command, *arguments[:1]])) in names else command
    words = (argument.partition("=")[0] for argument in takewhile("--".__ne__, arguments) if " " not in argument)
    given, text = list(filter(_FLAG.fullmatch, words)), page(name)
    if {"-h", "--help"} & set(given):
        print(text, end="")
        return True
    known = flags_on(text)
    for flag in given:
        if not any(other.startswith(flag) if command in TAKES_ABBREVIATIONS else other == flag for other in known):
            likely = "".join(f" Did you mean {other}?" for other in get_close_matches(flag, known, 1, 0.75))
            raise InvRatError(f"unrecognized arguments: {flag}.{likely} See `invrat {name.replace('-', ' ')} --help`.")
    return False


def page(name: str) -> str:
    text = (PAGES / f"{name}.txt").read_text(encoding="utf-8")
    if not text.endswith(f"{UPSTREAM_SECTION}:\n"):
        return text
    parser = argparse.ArgumentParser(usage=argparse.SUPPRESS, add_help=False)
    ours = flags_on(text)
    for setting, description in _upstream_settings():
        if f"--{setting.removeprefix('no_')}" not in ours:
            spellings = dict.fromkeys([f"--{setting}", f"--{setting.replace('_', '-')}"])
            parser.add_argument(*spellings, action="store_true", help=description.replace("%%", "%").replace("%", "%%"))
    return text + parser.format_help().partition("\n")[2]


def flags_on(text: str) -> set[str]:
    entries = re.findall(r"^  (-\S.*?)(?:  |$)", text, re.MULTILINE)
    return {word for entry in entries for word in entry.replace(",", " ").split() if _FLAG.fullmatch(word)}


def _upstream_settings() -> Iterator[tuple[str, str]]:
    """They vary with the release of Transformers, so they are read from the source of the one that is installed."""
    package: Any = find_spec("transformers")
    source = Path(package.origin).with_name("training_args.py").read_bytes()
    classes = {node.name: node for node in ast.parse(source).body if isinstance(node, ast.ClassDef)}
    for node in classes["TrainingArguments"].body:
        if isinstance(node, ast.AnnAssign) and isinstance(node.value, ast.Call):
            name, given = ast.unparse(node.target), {word.arg: word.value for word in node.value.keywords}
            metadata = given.get("metadata")
            entries = zip(metadata.keys, metadata.values, strict=True) if isinstance(metadata, ast.Dict) else ()
            plain = {
                getattr(key, "value", None): value.value for key, value in entries if isinstance(value, ast.Constant)
            }
            yield name, str(plain.get("help", ""))
            if getattr(given.get("default"), "value", None) is True:
                yield f"no_{name}", f"Turn {name} off."
