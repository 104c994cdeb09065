"""A table's rows as an audit counts them."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas
from datasets import Dataset

from ..data.columns import ENV, LABEL, TABLE
from ..data.spooling import DESCRIBED_ROWS, sample_of, values
from ..tabular.bins import binned_columns

MAX_VALUES = 2_000_000
NO_ENVIRONMENT = "all"


class ColumnEvidence:
    """Of standard rows, with the processor of an additive model."""

    def __init__(self, rows: Dataset, processor: Any) -> None:
        self.rows, self.processor = sample_of(rows, min(DESCRIBED_ROWS, MAX_VALUES // len(processor.names))), processor
        self.names, self.total_rows = processor.names, len(rows)
        self.loaded = processor.load(list(values(self.rows, TABLE)))
        bins = processor.bins(processor.batch(self.loaded)["input_values"]).numpy()
        self.columns = binned_columns(bins, processor.columns)
        self.labels, self.classes = _numbered(list(values(self.rows, LABEL)))
        given = values(self.rows, ENV) if ENV in self.rows.column_names else [None] * len(self.rows)
        self.environments, self.environment_names = _numbered([name or NO_ENVIRONMENT for name in given])

    def cells(self, place: int) -> list[Any]:
        return [row[self.names[place]] for row in self.loaded]

    @cached_property
    def gaps(self) -> np.ndarray:
        """(columns, rows)."""
        return np.array([[cell is None for cell in row.values()] for row in self.loaded]).T


def _numbered(names: list[str]) -> tuple[np.ndarray, list[str]]:
    numbers, distinct = pandas.factorize(np.array(names, dtype=object), sort=True)
    return numbers, distinct.tolist()
