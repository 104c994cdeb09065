"""What the commands that look at a labelled file, with no model, have in common."""

import shlex
import sys
from dataclasses import dataclass, fields
from typing import Any

from datasets import Dataset
from rich.console import Console

from ..data.cells import has_labels, labelled
from ..data.columns import ENV, LABEL, TEXT, Columns, require_column
from ..data.reading import ReadOptions, Source
from ..data.standard import standardise
from ..errors import option
from ..reporting.highlights import printable
from .environment_options import EnvironmentOptions


@dataclass
class FileOptions:
    text_column: str = option(TEXT, "The column that holds the texts.")
    label_column: str = option(LABEL, "The column that holds the classes.")
    env_column: str = option(ENV, "The column that holds the environments.")
    json: bool = option(False, "Print everything as JSON.")

    @property
    def columns(self) -> Columns:
        return Columns(self.text_column, self.label_column, self.env_column)


def read_for_training(
    source: Source, options: FileOptions, building: EnvironmentOptions, needs_labels: bool
) -> tuple[Dataset, Dataset]:
    """The rows as `invrat train` would have them: with the user's columns, and with the standard ones."""
    rows, columns = source.dataset(), options.columns
    needs_labels = needs_labels or bool(building.chosen) or columns.label != LABEL or has_labels(rows, columns.label)
    if needs_labels:
        rows = labelled(rows, columns.label, source.name, source.request.skipped)
        rows = building.apply({"train": rows}, columns)["train"]
    if columns.env != ENV:
        require_column(rows.column_names, columns.env, "env_column", source.name)
    return rows, standardise(rows, columns, source.name, needs_labels)


def command_line(words: list[str], options: FileOptions, *groups: ReadOptions | EnvironmentOptions) -> str:
    """`words`, and the flags by which another command reads the file in the same way."""
    settings: dict[str, Any] = {f"{role}_column": name for role, name in options.columns.names.items() if name != role}
    settings |= {
        own.name: value
        for group in groups
        for own in fields(group)
        if (value := getattr(group, own.name)) != own.default
    }
    for name, value in settings.items():
        given = [] if value is True else value if isinstance(value, list) else ["tab" if value == "\t" else str(value)]
        words = (
            [*words, f"--{name}={given[0]}"] if given and given[0].startswith("-") else [*words, f"--{name}", *given]
        )
    return printable(shlex.join(["invrat", *words]))


def plain_console() -> Console:
    """It reads no markup in what it prints, and survives a terminal that cannot show a character."""
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    return Console(highlight=False, markup=False, emoji=False)
