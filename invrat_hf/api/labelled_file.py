"""What the commands that look at a labelled file, with no model, have in common."""

from dataclasses import fields, replace
from typing import Any

from datasets import Dataset

from ..data.cells import has_labels, labelled
from ..data.columns import ENV, IMAGE, LABEL, LINE, TEXT, Columns, column_key, find_column, label_column, require_column
from ..data.inputs import feature_columns, is_table, standardise
from ..data.label_forms import label_form
from ..data.labels import problem_type_of
from ..data.reading import Source
from ..errors import InvRatError
from ..model.inputs.kinds import TABLES
from ..options import EnvironmentOptions, FileOptions
from .shortcuts import with_environments


def columns_of(options: FileOptions) -> Columns:
    return Columns(options.text_column, options.label_column, options.env_column)


def refuse_pictures(names: list[str], text_column: str, source: str) -> None:
    if find_column(names, IMAGE) and not find_column(names, text_column):
        raise InvRatError(
            f"{source} holds pictures, and this command reads texts and tables. Train a model on the pictures, and "
            "look at what it shows in a report. If the rows also have a text, name it with `text_column`."
        )


def read_for_training(
    rows: Dataset,
    source: Source,
    options: FileOptions,
    building: EnvironmentOptions,
    needs_labels: bool,
    with_others: bool = False,
) -> tuple[Dataset, Dataset]:
    """The rows as `invrat train` would have them: with the user's columns, and with the standard ones.

    `with_others` leaves the columns that have no role beside those.
    """
    columns, ignored = columns_of(options), options.ignore_columns or ()
    if hasattr(options, "problem_type"):  # an audit takes one class a row
        columns.problem_type = options.problem_type = problem_type_of(
            rows, replace(columns, problem_type=options.problem_type)
        )
    rows = label_form(columns).with_read_labels(rows, columns, source.name)
    if is_table(rows, columns, ignored):
        columns = replace(columns, kind=TABLES, features=feature_columns(rows, columns, ignored, None, source.name))
        needs_labels, with_others = needs_labels or with_others, False
        if building.suspect_columns:  # a table's suspect is an offset, and builds no environments
            building = building.without_suspects()
    else:
        refuse_pictures(rows.column_names, columns.text, source.name)
    needs_labels = needs_labels or bool(building.chosen) or columns.label != LABEL or has_labels(rows, columns.label)
    if needs_labels:
        rows = labelled(rows, columns.label, source.name, source.request.skipped)
        rows = with_environments(building, {"train": rows}, columns)["train"]
    if columns.env != ENV:
        require_column(rows.column_names, columns.env, "env_column", source.name)
    names = rows.column_names
    roles = {LINE, label_column(names, columns.label), *(find_column(names, name) for name in columns.expected)}
    others = [
        name for name in names if with_others and name not in roles and column_key(name) not in (TEXT, LABEL, ENV)
    ]
    return rows, standardise(rows, columns, source.name, needs_labels, others)


def reading_keywords(options: FileOptions, *groups: Any) -> dict[str, Any]:
    """Return the keywords by which another command reads the data in the same way."""
    keywords = {f"{role}_column": name for role, name in columns_of(options).names.items() if name != role}
    keywords |= {
        name: value
        for name in ("text_pair_column", "ignore_columns", "categorical_columns")
        if (value := getattr(options, name))
    }
    return keywords | changed_fields(*groups)


def changed_fields(*groups: Any) -> dict[str, Any]:
    return {
        field.name: value
        for group in groups
        for field in fields(group)
        if (value := getattr(group, field.name)) != field.default
    }
