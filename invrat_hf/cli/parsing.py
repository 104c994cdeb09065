"""Flags from dataclasses, for every command alike."""

import re
from argparse import SUPPRESS, Action
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NoReturn

from transformers import HfArgumentParser
from transformers.hf_argparser import string_to_bool

from ..api.environment_options import EnvironmentOptions
from ..api.keywords import our_fields
from ..data.reading import ReadOptions
from ..errors import InvRatError, option
from ..reporting.flags import REPEATED, as_flags, joined_keywords
from . import COMMANDS

POSITIONALS = {
    "model": "a trained model's folder or Hub id",
    "file": "a CSV, TSV, JSON, Parquet or xlsx file, or a dataset's folder or Hub id; add ::SHEET or ::SPLIT",
    "old": "labelled rows like those that the model learned from: a file, or a dataset's folder or Hub id",
    "new": "the rows on which it does worse, with or without labels",
    "folder": "the --output_dir of `invrat train`",
    "repository": "OWNER/NAME",
}
SECTIONS = {ReadOptions: "reading files", EnvironmentOptions: "building environments"}


# Each of these names one thing, and a second is no change of mind. A later number or method overrides an earlier one.
_NAMES_ONE = re.compile(r".*_(file|column|rating|name)|model|repaired|against|judge|classifier|output|overlays|source")


class _Store(Action):
    """Adds up the values of a flag that takes several, and refuses a second value for one that names one thing."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        earlier = getattr(namespace, self.dest, self.default)
        if earlier is not self.default and isinstance(values, list):
            values = earlier + values
        elif earlier is not self.default and self.dest in REPEATED:
            values = joined_keywords({self.dest: earlier}, {self.dest: values})[self.dest]
        elif earlier is not self.default and earlier != values and _NAMES_ONE.fullmatch(self.dest):
            parser.error(f"{option_string} is given twice, as {earlier!r} and as {values!r}. It takes one")
        setattr(namespace, self.dest, values)


@dataclass
class JsonOption:
    json: bool = option(False, "Print everything as JSON.")


class Parser(HfArgumentParser):
    def __init__(self, command: str, *groups: type, positionals: tuple[str, ...] = (), **settings: Any) -> None:
        settings.setdefault("description", COMMANDS.get(command))
        super().__init__(groups, prog=f"invrat {command}", allow_abbrev=False, **settings)
        ours = {field.name for group in groups for field in our_fields(group)}
        for action in self._actions:
            if action.dest in ours:
                action.help = as_flags(action.help)
            if action.type is string_to_bool:  # upstream demands a value of those that default to None
                action.nargs, action.const = "?", True
        for name in positionals:
            self.add_argument(name, help=POSITIONALS[name])
        self._groups = groups

    def add_argument(self, *names: str, **settings: Any) -> Action:
        return super().add_argument(*names, **{"action": _Store} | settings)

    def add_section(self, title: str, names: Sequence[str]) -> None:
        """Move those of these flags that are in no section yet to a new one, in this order."""
        loose = self._optionals._group_actions
        self.add_argument_group(title)._group_actions = [
            action for name in names for action in loose if action.dest == name
        ]
        loose[:] = [action for action in loose if action.dest not in names]

    def given(self, arguments: list[str]) -> dict[str, Any]:
        """The arguments that were given, as keywords."""
        for group in (group for group in self._groups if group in SECTIONS):
            self.add_section(SECTIONS[group], [field.name for field in fields(group)])
        for action in self._actions:
            action.default = SUPPRESS
        return vars(self.parse_args(arguments))

    def error(self, message: str) -> NoReturn:
        raise InvRatError(f"{message}. See `{self.prog} --help`.")  # argparse would print pages of usage first
