"""Flags from dataclasses, for every command alike."""

from argparse import SUPPRESS
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NoReturn

from transformers import HfArgumentParser
from transformers.hf_argparser import string_to_bool

from ..api.environment_options import EnvironmentOptions
from ..api.keywords import our_fields
from ..data.reading import ReadOptions
from ..errors import InvRatError, option
from ..reporting.flags import as_flags
from . import COMMANDS

POSITIONALS = {
    "model": "a trained model's folder or Hub id",
    "file": "a CSV, TSV, JSON, Parquet or xlsx file, or a dataset's folder or Hub id; add ::SHEET or ::SPLIT",
    "folder": "the --output_dir of `invrat train`",
    "repository": "OWNER/NAME",
}
SECTIONS = {ReadOptions: "reading files", EnvironmentOptions: "building environments"}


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
