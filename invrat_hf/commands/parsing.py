"""Flags from dataclasses, for every command alike."""

from collections.abc import Collection
from typing import Any, NoReturn

from transformers import HfArgumentParser
from transformers.hf_argparser import string_to_bool

from ..errors import InvRatError

POSITIONALS = {
    "model": "a trained model's folder or Hub id",
    "file": "a CSV, TSV, JSON, Parquet or xlsx file, or a dataset's folder or Hub id; add ::SHEET or ::SPLIT",
}


class Parser(HfArgumentParser):
    def __init__(self, command: str, *groups: type, positionals: tuple[str, ...] = (), **settings: Any) -> None:
        super().__init__(groups, prog=f"invrat {command}", allow_abbrev=False, **settings)
        for action in self._actions:
            if action.type is string_to_bool:  # upstream demands a value of those that default to None
                action.nargs, action.const = "?", True
        for name in positionals:
            self.add_argument(name, help=POSITIONALS[name])

    def list_last(self, title: str, names: Collection[str]) -> None:
        """Move these flags to a section of their own, at the end of the help."""
        own = self._optionals._group_actions
        self.add_argument_group(title)._group_actions = [action for action in own if action.dest in names]
        own[:] = [action for action in own if action.dest not in names]

    def parse(self, arguments: list[str]) -> tuple[Any, ...]:
        """One object per group of flags, and then the positional arguments in a namespace, if there are any."""
        self.parse_args(arguments)  # names a misspelt flag before its absence causes another error
        try:
            return self.parse_args_into_dataclasses(arguments, look_for_args_file=False)
        except ValueError as error:  # also those of TrainingArguments' own checks
            raise InvRatError(str(error)) from error

    def error(self, message: str) -> NoReturn:
        raise InvRatError(f"{message}. See `{self.prog} --help`.")  # argparse would print pages of usage first
