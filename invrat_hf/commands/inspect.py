"""Show what is read from a file, and what in it would trouble training."""

import json
import logging
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from datasets import Dataset
from rich.table import Table

from ..data.cells import categories, texts_of
from ..data.columns import find_column
from ..data.inspection import describe, split_column_warnings
from ..data.reading import ReadOptions, Source
from ..data.skipped import LINE
from ..data.splits import text_keys
from ..errors import option
from ..reporting.highlights import printable
from .environment_options import EnvironmentOptions
from .labelled_file import FileOptions, command_line, plain_console, read_for_training
from .parsing import Parser

logger = logging.getLogger(__name__)

MAX_SPLITS = 10
CLASSES_SHOWN, ENVIRONMENTS_SHOWN = 8, 20


@dataclass
class InspectOptions(FileOptions):
    validation_file: str | None = option(None, "Count the texts that it shares with the file.")
    test_file: str | None = option(None, "The same.")


def main(arguments: list[str]) -> None:
    parser = Parser(
        "inspect", InspectOptions, ReadOptions, EnvironmentOptions, positionals=("file",), description=__doc__
    )
    options, reading, building, names = parser.parse(arguments)
    source = Source(names.file, options.columns.expected, reading)
    rows, standard = read_for_training(source, options, building, needs_labels=False)
    report = describe(standard, _keys_by_split(source, rows, options))
    report["columns"] = [name for name in rows.column_names if name != LINE]
    report |= {"read_as": source.request.found, "skipped": source.request.skipped.summary()}
    report["warnings"] += split_column_warnings(rows)
    if options.json:
        print(json.dumps(report, indent=2))
        for warning in report["warnings"]:
            logger.warning(warning)
    else:
        _show(report, command_line(["audit", names.file], options, reading, building))


def _keys_by_split(source: Source, rows: Dataset, options: InspectOptions) -> dict[str, np.ndarray]:
    """Splits come from a column named `split`, from a dataset's own, and from the flags."""
    keys, own = text_keys(texts_of(rows, options.text_column)), str(source.request.found.get("split", "train"))
    splits = {own: keys}
    if column := find_column(rows.column_names, "split"):
        names = np.array([name or "" for name in categories(rows, column, source.name)])
        if len(distinct := sorted(set(names.tolist()), key=lambda name: (name != "train", name))) <= MAX_SPLITS:
            splits = {name: keys[names == name] for name in distinct}
    others = {name: source.split(name) for name in source.splits if name != own}
    files = {"validation": options.validation_file, "test": options.test_file}
    others |= {
        name: Source(file, source.request.expected, source.request.options) for name, file in files.items() if file
    }
    return splits | {name: text_keys(texts_of(other.dataset(), options.text_column)) for name, other in others.items()}


def _show(report: dict[str, Any], next_command: str) -> None:
    console, words = plain_console(), report["lengths"]["words"]
    facts = [
        f"{report['rows']:,} rows, with the columns {', '.join(report['columns'])}",
        *(
            [
                "Read with "
                + ", ".join(f"{name.replace('_', ' ')} {value!r}" for name, value in report["read_as"].items())
            ]
            * bool(report["read_as"])
        ),
        *(f"Skipped {own['count']}: {own['reason']}, first on line {own['lines'][0]}" for own in report["skipped"]),
        f"Words per text: {words['min']} to {words['max']}, median {words['median']}, 95% up to {words['p95']}",
        f"Rows that repeat a text: {report['duplicates']}",
        *(f"Rows of {own['split']} whose text is in {own['with']}: {own['rows']}" for own in report["overlaps"]),
        *(f"  {row.get('label', '')}: {row['text'][:70]}" for row in report["examples"]),
    ]
    console.print("\n".join(map(printable, facts)))
    if report["labels"]:
        console.print(_label_table(report))
    for warning in report["warnings"]:
        console.print(f"Warning: {printable(warning)}", style="yellow")
    if report["labels"]:
        console.print(f"Next: {next_command}", soft_wrap=True)


def _label_table(report: dict[str, Any]) -> Table:
    classes, environments = list(report["labels"]), report["environments"]
    hidden = {"classes": len(classes) - CLASSES_SHOWN, "environments": len(environments) - ENVIRONMENTS_SHOWN}
    caption = ", ".join(f"{count} more {kind} under --json" for kind, count in hidden.items() if count > 0)
    table = Table("environment", *(printable(name[:30]) for name in classes[:CLASSES_SHOWN]), "rows", caption=caption)
    groups = [(name, report["labels_by_environment"][name]) for name in islice(environments, ENVIRONMENTS_SHOWN)]
    for name, counts in [*groups, ("(all)", report["labels"])]:
        total = sum(counts.values())
        cells = (f"{counts.get(label, 0):,} ({counts.get(label, 0) / total:.0%})" for label in classes[:CLASSES_SHOWN])
        table.add_row(printable(name[:40]), *cells, f"{total:,}")
    return table
