"""A table's rows as an audit counts them."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas
from datasets import Dataset

from ..data.columns import ENV, LABEL, TABLE
from ..data.spooling import DESCRIBED_ROWS, sample_of, values
from ..model.inputs.table_columns import is_named_like_id
from ..tabular.bins import binned_columns

MAX_VALUES = 2_000_000
NO_ENVIRONMENT = "all"
RANGES, FEW_ROWS = 16, 30


class Ranges(NamedTuple):
    groups: np.ndarray  # (rows,)
    names: dict[int, str]  # in the order of the values


class ColumnEvidence:
    """Of standard rows, with the processor of an additive model."""

    def __init__(self, rows: Dataset, processor: Any, most_rows: int = 0) -> None:
        most_rows = most_rows or min(DESCRIBED_ROWS, MAX_VALUES // len(processor.names))
        self.rows, self.processor = sample_of(rows, most_rows), processor
        self.names, self.total_rows = processor.names, len(rows)
        self.loaded = processor.load(list(values(self.rows, TABLE)))
        numbers = processor.batch(self.loaded)["input_values"]
        self.numbers, self.columns = numbers.numpy(), binned_columns(processor.bins(numbers).numpy(), processor.columns)
        self.labels, self.classes = _numbered(list(values(self.rows, LABEL)))
        given = values(self.rows, ENV) if ENV in self.rows.column_names else [None] * len(self.rows)
        self.environments, self.environment_names = _numbered([name or NO_ENVIRONMENT for name in given])

    def cells(self, place: int) -> list[Any]:
        return [row[self.names[place]] for row in self.loaded]

    def is_id(self, place: int) -> bool:
        """Its values hardly recur, and it is named so, or they are strings or count up."""
        column, cells = self.processor.columns[place], self.cells(place)
        if column.get("is_date") or len(set(cells)) < max(0.9 * len(cells), FEW_ROWS):
            return False
        counts_up = column.get("whole") and column["range"][1] - column["range"][0] < 2 * self.total_rows
        return is_named_like_id(column["name"]) or "categories" in column or bool(counts_up)

    def groups(self, place: int) -> np.ndarray:
        """(rows,): categories as they are, and numbers in a few ranges."""
        column = self.columns[place]
        if not column.is_ordered or column.size <= RANGES:
            return column.bins.astype(int)
        return np.append((column.ranks * (RANGES - 1)).round().astype(int), RANGES)[column.bins]

    def ranges(self, place: int, groups: np.ndarray | None = None) -> Ranges:
        """Name each of a column's groups by its category, or by its lowest and its highest value."""
        groups, cells, names = self.groups(place) if groups is None else groups, self.cells(place), {}
        numbers = self.numbers[:, place] if self.columns[place].is_ordered else None
        for group in np.unique(groups).tolist():
            rows = np.flatnonzero(groups == group)
            ends = rows if numbers is None else rows[[numbers[rows].argmin(), numbers[rows].argmax()]]
            spelled = list(dict.fromkeys("missing" if cells[row] is None else _spelled(cells[row]) for row in ends))
            names[group] = " to ".join(spelled) if numbers is not None or len(spelled) == 1 else "other"
        return Ranges(groups, names)

    @cached_property
    def gaps(self) -> np.ndarray:
        """(columns, rows)."""
        return np.array([[cell is None for cell in row.values()] for row in self.loaded]).T


def _numbered(names: list[str]) -> tuple[np.ndarray, list[str]]:
    numbers, distinct = pandas.factorize(np.array(names, dtype=object), sort=True)
    return numbers, distinct.tolist()


def _spelled(cell: Any) -> str:
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)
