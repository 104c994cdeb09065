"""Read the two files that `diagnose` compares."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas
from datasets import Dataset
from pandas import DataFrame

from ..auditing.column_evidence import ColumnEvidence
from ..data.cells import has_labels, labelled, line_numbers
from ..data.columns import LABEL, TABLE, TEXT, Columns, find_column
from ..data.inputs import feature_columns, is_table
from ..data.labels import class_names
from ..data.reading import Source
from ..data.spelling import commonest_spellings
from ..data.split_column import rows_for
from ..data.splits import equal_by_chance, row_keys
from ..data.spooling import sample_of, subset, values
from ..data.standard import standardise
from ..diagnosis.comparison import Comparison, TableComparison, TextComparison
from ..errors import InvRatError
from ..model.inputs.frames import category_columns
from ..model.inputs.kinds import TABLES, TEXT_PAIR, InputKind
from ..model.modeling import InvRatModel
from ..options import ComparisonOptions, ReadOptions
from .labelled_file import changed_fields
from .table_audit import columns_read_by, read_columns

logger = logging.getLogger(__name__)

MIN_ROWS, MOST_OLD, MOST_NEW = 30, 200_000, 20_000


@dataclass
class OldAndNew:
    frame: DataFrame  # the inputs and the label under the user's names, the old rows first
    standard: Dataset  # the same rows
    is_new: np.ndarray
    columns: Columns
    names: list[str]  # of the files, as a command gives them
    new_lines: list[int]
    has_new_labels: bool
    keywords: dict[str, Any]  # by which `train` reads the frame
    file_keywords: dict[str, Any]  # by which a command reads the files

    @property
    def kind(self) -> InputKind:
        return self.columns.kind

    @property
    def text_column(self) -> str:
        return self.columns.text

    @cached_property
    def classes(self) -> list[str]:
        return sorted(set(self.frame[self.columns.label].dropna()))

    @cached_property
    def labels(self) -> np.ndarray:
        return pandas.Index(self.classes).get_indexer(self.frame[self.columns.label])

    @cached_property
    def comparison(self) -> Comparison:
        if self.kind.has_tokens:
            return TextComparison(list(self.frame[self.text_column]), self.is_new)
        processor = read_columns(self.standard, self.keywords.get("categorical_columns", []))
        evidence = ColumnEvidence(self.standard, processor, len(self.standard))
        return TableComparison(evidence, self.frame[list(self.columns.features)], self.is_new)

    def inputs(self, places: np.ndarray, model: Any) -> Any:
        """Return these rows' texts, or a frame of the columns that the model reads."""
        rows = self.frame.iloc[places]
        return list(rows[self.text_column]) if self.kind.has_tokens else self.for_model(rows, model)

    def for_model(self, inputs: Any, model: Any) -> Any:
        return inputs if self.kind.has_tokens else columns_read_by(model, inputs, list(self.columns.features))

    def halves(self) -> np.ndarray:
        """(rows,): deal the new rows into two, each with its share of every label."""
        order = np.lexsort((np.random.default_rng(0).random(len(self.labels)), self.labels, self.is_new))
        return np.asarray(order.argsort() % 2 > 0)


def read_old_and_new(old: Any, new: Any, options: ComparisonOptions, reading: ReadOptions, model: Any) -> OldAndNew:
    """Of a file with a column `split`, the old rows are those for training, and the new ones those for testing."""
    trained = (model.config.columns or {}) if isinstance(model, InvRatModel) else {}
    named = Columns(options.text_column or trained.get(TEXT, TEXT), options.label_column or trained.get(LABEL, LABEL))
    sources = [Source(given, named.expected, reading) for given in (old, new)]
    then, now = (
        sample_of(rows_for(splits, source.dataset(), source.name, named.expected), most)
        for source, splits, most in zip(sources, (["train"], ["test", "validation"]), (MOST_OLD, MOST_NEW), strict=True)
    )
    if find_column(then.column_names, TEXT_PAIR):
        raise InvRatError("Pairs cannot be compared yet. Join each pair in one text, or remove the column text_pair.")
    ignored, columns = options.ignore_columns or (), named
    if is_table(then, named, ignored):
        columns = replace(named, kind=TABLES, features=feature_columns(then, named, ignored, None, sources[0].name))
    has_new_labels = has_labels(now, named.label)
    then = labelled(then, named.label, sources[0].name)
    now = labelled(now, named.label, sources[1].name) if has_new_labels else now
    lines = np.array(list(line_numbers(now)))
    then, now = (
        standardise(rows, columns, source.name, False) for rows, source in zip((then, now), sources, strict=True)
    )
    class_names(list(values(then, LABEL)))

    # A copy is no new evidence, and a copy of an old row would flatter the model.
    keys = np.concatenate([row_keys(then), row_keys(now)])
    is_first = ~pandas.Index(keys).duplicated() | equal_by_chance(then)
    if repeats := (~is_first[len(then) :]).sum():
        logger.info(f"{repeats:,} new rows repeat another row, and are left out.")
    then, now, lines = subset(then, is_first[: len(then)]), subset(now, kept := is_first[len(then) :]), lines[kept]
    for rows, source in zip((then, now), sources, strict=True):
        if len(rows) < MIN_ROWS:
            raise InvRatError(f"{source.name} has {len(rows)} rows of its own. To compare, give {MIN_ROWS} or more.")

    frame = pandas.concat([_as_frame(rows, columns) for rows in (then, now)], ignore_index=True)
    frame[columns.label] = frame[columns.label].map(commonest_spellings(frame[columns.label].dropna()))
    categorical = [*(options.categorical_columns or ()), *category_columns(old)] if columns.kind.has_features else []
    keywords: dict[str, Any] = {f"{role}_column": name for role, name in columns.names.items() if name != role}
    return OldAndNew(
        frame,
        standardise(frame.assign(**{columns.label: frame[columns.label].fillna("")}), columns, "the rows", False),
        np.arange(len(frame)) >= len(then),
        columns,
        [source.name if source.is_named else name for source, name in zip(sources, ("OLD", "NEW"), strict=True)],
        lines.tolist(),
        has_new_labels,
        keywords | ({"categorical_columns": categorical} if categorical else {}),
        keywords
        | changed_fields(reading)
        | {name: own for name in ("ignore_columns", "categorical_columns") if (own := getattr(options, name))},
    )


def _as_frame(rows: Dataset, columns: Columns) -> DataFrame:
    table = rows.with_format("arrow")[:]
    frame = (
        DataFrame(table[TABLE].to_pylist())
        if columns.kind.has_features
        else DataFrame({columns.text: table[TEXT].to_pylist()})
    )
    return frame.assign(**{columns.label: table[LABEL].to_pylist() if LABEL in table.column_names else None})
