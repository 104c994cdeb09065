"""The two forms that a row's label takes in a user's rows: one class, or a set of labels."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np
from datasets import Dataset

from .cells import categories
from .columns import Columns, label_column
from .labels import (
    class_names,
    label_flags,
    label_names,
    label_set_warnings,
    label_warnings,
    members,
    rarest_labels,
    with_label_sets,
    with_single_labels,
)
from .splits import numbered
from .spooling import values


class LabelForm(ABC):
    """Reads and describes labels before there is a model. A *label* is a standard row's string."""

    @abstractmethod
    def with_read_labels(self, rows: Dataset, columns: Columns, source: str, is_scored: bool = False) -> Dataset:
        """Gather each row's labels into one cell. Rows that are only scored may have labels that the model lacks."""

    @abstractmethod
    def with_standard_labels(self, rows: Dataset, columns: Columns, source: str) -> Dataset:
        """Spell each row's label as a standard row does."""

    @abstractmethod
    def are_labelled(self, rows: Dataset, found: Sequence[str]) -> np.ndarray:
        """Return True at the rows that have a label in the `found` columns."""

    @abstractmethod
    def known_labels(self, train: Dataset, columns: Columns) -> Sequence[str]:
        """List the names by which other rows' cells are cut into labels, given training rows that have been read."""

    @abstractmethod
    def members(self, label: str) -> list[str]:
        """List the names in a label."""

    @abstractmethod
    def names(self, labels: Sequence[str], columns: Columns) -> list[str]:
        """List the distinct names in a training set's labels, or refuse labels that cannot be learned."""

    @abstractmethod
    def numbers_by_question(self, labels: Sequence[str]) -> list[np.ndarray]:
        """Number the rows' answers to each question that the labels ask."""

    @abstractmethod
    def strata(self, labels: Sequence[str]) -> Sequence[str]:
        """Name each row's stratum, by which rows are held out and sampled in proportion."""

    @abstractmethod
    def warnings(self, labels: Sequence[str], environments: Sequence[str | None], balanced: bool = False) -> list[str]:
        """Say what is doubtful about the training labels."""


class SingleLabels(LabelForm):
    """A label is a class's name."""

    def with_read_labels(self, rows: Dataset, columns: Columns, source: str, is_scored: bool = False) -> Dataset:
        return rows

    def with_standard_labels(self, rows: Dataset, columns: Columns, source: str) -> Dataset:
        return with_single_labels(rows, columns.label, source)

    def are_labelled(self, rows: Dataset, found: Sequence[str]) -> np.ndarray:
        return _are_filled(rows, found[0]) if found else np.zeros(len(rows), bool)

    def known_labels(self, train: Dataset, columns: Columns) -> Sequence[str]:
        return ()

    def members(self, label: str) -> list[str]:
        return [label]

    def names(self, labels: Sequence[str], columns: Columns) -> list[str]:
        return class_names(labels, columns.problem_type is None)

    def numbers_by_question(self, labels: Sequence[str]) -> list[np.ndarray]:
        return [numbered(labels)]

    def strata(self, labels: Sequence[str]) -> Sequence[str]:
        return labels

    def warnings(self, labels: Sequence[str], environments: Sequence[str | None], balanced: bool = False) -> list[str]:
        return label_warnings(labels, environments, balanced)


class LabelSets(LabelForm):
    """A label is a JSON list of names, which may be empty."""

    def with_read_labels(self, rows: Dataset, columns: Columns, source: str, is_scored: bool = False) -> Dataset:
        return with_label_sets(rows, columns, source, is_scored)

    def with_standard_labels(self, rows: Dataset, columns: Columns, source: str) -> Dataset:
        return with_label_sets(rows, columns, source)

    def are_labelled(self, rows: Dataset, found: Sequence[str]) -> np.ndarray:
        # An empty cell beside filled ones means that the row has none of the labels.
        return np.full(len(rows), any(_are_filled(rows, name).any() for name in found))

    def known_labels(self, train: Dataset, columns: Columns) -> Sequence[str]:
        sets = set(values(train, str(label_column(train.column_names, columns.label))))
        return sorted({name for spelled in sets for name in members(spelled)})

    def members(self, label: str) -> list[str]:
        return members(label)

    def names(self, labels: Sequence[str], columns: Columns) -> list[str]:
        return label_names(labels)

    def numbers_by_question(self, labels: Sequence[str]) -> list[np.ndarray]:
        return list(map(numbered, label_flags(labels, dict(enumerate(label_names(labels)))).T))

    def strata(self, labels: Sequence[str]) -> Sequence[str]:
        return rarest_labels(labels)

    def warnings(self, labels: Sequence[str], environments: Sequence[str | None], balanced: bool = False) -> list[str]:
        return label_set_warnings(Counter(chain.from_iterable(map(members, labels))))


def label_form(columns: Columns) -> LabelForm:
    """Return the form of the labels in these columns."""
    return LabelSets() if columns.has_label_sets else SingleLabels()


def _are_filled(rows: Dataset, column: str) -> np.ndarray:
    if rows.data.schema.field(column).type.num_fields:  # lists
        return np.array(list(map(bool, rows[column])))
    return np.array([cell is not None for cell in categories(rows, column, "the data", quiet=True)])
