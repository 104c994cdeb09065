"""Old rows and new ones, by the cues that each holds: a text's wordings, or the values of a table's columns."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from pandas import DataFrame
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import normalize

from ..auditing.columns import ColumnEvidence
from ..auditing.edits import Wording, any_of, deleted
from ..auditing.evidence import can_be_banned, excerpt, wordings_of
from ..cues.ngrams import find_cues, outside_boilerplate
from ..cues.table import CueTable

MIN_ROWS = 10  # that hold a cue
CELLS_SHOWN = 6  # of a row that serves as an example
WITHIN = 0.95  # of its rows, from which a cue is only a part of another


class Comparison(ABC):
    """The old rows come first. A *suspect* is what a finding is about: a wording, or a column."""

    table: CueTable

    def __init__(self, is_new: np.ndarray) -> None:
        self.is_new = is_new

    @cached_property
    def is_overlooked(self) -> np.ndarray:
        """(cues,): True at those that do not make a row one of a new kind."""
        return np.zeros(len(self.table.cues), bool)

    def overlook(self, cues: Sequence[int]) -> None:
        """Let these cues, and those that hardly occur without one of them, no longer tell new rows from old."""
        for cue in cues:
            self.is_overlooked |= self.table.holds.T @ self.holders(cue).astype(float) >= WITHIN * self.table.sizes
            self.is_overlooked[self.alike(cue)] = True

    @cached_property
    def unlikeness(self) -> np.ndarray:
        """(rows,): how surely each is taken for a new one, by a classifier that has not seen it."""
        if self.is_overlooked.all():
            return np.zeros(len(self.is_new))
        learner, folds = LogisticRegression(class_weight="balanced"), StratifiedKFold(shuffle=True, random_state=0)
        features = normalize(sparse.csr_matrix(self.table.holds[:, ~self.is_overlooked], dtype=float))
        return np.asarray(cross_val_predict(learner, features, self.is_new, cv=folds, method="decision_function"))

    def holders(self, cue: int) -> np.ndarray:
        """(rows,): whether each holds the cue."""
        return np.bincount(self.table.rows_with(cue), minlength=len(self.is_new)) > 0

    @abstractmethod
    def groups(self, cue: int) -> np.ndarray:
        """(rows,): each row's value of the cue's suspect, as a number; -1 where a text lacks the wording."""

    @abstractmethod
    def alike(self, cue: int) -> list[int]:
        """Return the cues that are one finding with this one, itself included."""

    @abstractmethod
    def describe(self, cue: int) -> dict[str, Any]:
        """Return a finding's `text`, the name of the rows that hold the cue, and its repairs as keywords of `train`."""

    @abstractmethod
    def example(self, row: int, cue: int | None) -> dict[str, Any]:
        """Return a row's `text`, and the `spans` of the cue in it."""

    @abstractmethod
    def inputs(self, rows: np.ndarray) -> Any:
        """Return these rows' inputs."""

    @abstractmethod
    def without(self, rows: np.ndarray, cue: int) -> Any:
        """Return these rows' inputs as they would be without the cue."""


class TextComparison(Comparison):
    def __init__(self, texts: Sequence[str], is_new: np.ndarray) -> None:
        super().__init__(is_new)
        self.texts, table = texts, find_cues(texts, MIN_ROWS)
        self.table = table.take(np.flatnonzero([not cue.is_bare for cue in table.cues]))
        # A word that mostly stands in a template is told of with that.
        self.table = self.table.take(np.flatnonzero(2 * outside_boilerplate(self.table).sizes > self.table.sizes))

    def groups(self, cue: int) -> np.ndarray:
        return self.holders(cue) - 1

    def alike(self, cue: int) -> list[int]:
        return self.table.companions(cue).tolist()

    def describe(self, cue: int) -> dict[str, Any]:
        own, wordings = self.table.cues[cue], self._wordings(cue)
        first, *related = wordings
        repairs = {"ban": {"ban": wordings}} if can_be_banned(own, wordings) else {}
        holding = f"whose {own.kind} is" if own.is_placed and first == own.text else "with"
        rows = f"texts {holding} {first[:80]!r}"
        return {
            "text": first,
            "related": related,
            "rows": rows,
            "repairs": repairs | {"suspect": {"suspect": own.pattern}},
        }

    def example(self, row: int, cue: int | None) -> dict[str, Any]:
        return excerpt(self.texts[row], None if cue is None else self.table.cues[cue].pattern)

    def inputs(self, rows: np.ndarray) -> list[Any]:
        return [self.texts[row] for row in rows]

    def without(self, rows: np.ndarray, cue: int) -> list[Any]:
        wording = self._any_wording(cue)
        return [deleted(self.texts[row], wording) for row in rows]

    def _any_wording(self, cue: int) -> Wording:
        own = self.table.cues[cue]
        whole = map(Wording.of_term, self._wordings(cue) if can_be_banned(own, self._wordings(cue)) else ())
        return any_of([Wording.of(own), *whole])

    def _wordings(self, cue: int) -> list[str]:
        return wordings_of(self.table, cue, self.texts.__getitem__)


class PairComparison(TextComparison):
    """Looks for cues in both texts of each pair."""

    def __init__(self, pairs: Sequence[dict[str, str]], is_new: np.ndarray) -> None:
        super().__init__(["\n".join(pair.values()) for pair in pairs], is_new)
        self.pairs = pairs

    def inputs(self, rows: np.ndarray) -> list[Any]:
        return [self.pairs[row] for row in rows]

    def without(self, rows: np.ndarray, cue: int) -> list[Any]:
        wording = self._any_wording(cue)
        return [{side: deleted(text, wording) for side, text in pair.items()} for pair in self.inputs(rows)]


class TableComparison(Comparison):
    """Compares the old and new rows of a table. `frame` has the same rows as the model takes them."""

    def __init__(self, evidence: ColumnEvidence, frame: DataFrame, is_new: np.ndarray) -> None:
        super().__init__(is_new)
        self.evidence, self.frame = evidence, frame
        self.ranges = {
            place: evidence.ranges(place) for place in range(len(evidence.names)) if not evidence.is_id(place)
        }
        cells = [[(place, int(group)) for group in ranges.groups] for place, ranges in self.ranges.items()]
        self.table = CueTable.of(zip(*cells, strict=True), MIN_ROWS)

    def groups(self, cue: int) -> np.ndarray:
        return self.ranges[self.table.cues[cue][0]].groups

    def alike(self, cue: int) -> list[int]:
        return [place for place, (column, _) in enumerate(self.table.cues) if column == self.table.cues[cue][0]]

    def describe(self, cue: int) -> dict[str, Any]:
        place, group = self.table.cues[cue]
        name, value = self.evidence.names[place], self.ranges[place].names[group]
        repairs = {"ignore": {"ignore_columns": [name]}, "suspect": {"suspect_column": name}}
        return {"text": name, "related": [], "rows": f"rows with {name} = {value}", "repairs": repairs}

    def example(self, row: int, cue: int | None) -> dict[str, Any]:
        first = None if cue is None else self.evidence.names[self.table.cues[cue][0]]
        cells = sorted(self.evidence.loaded[row].items(), key=lambda cell: cell[0] != first)
        spelled = [f"{name} = {'missing' if cell is None else cell}" for name, cell in cells[:CELLS_SHOWN]]
        if len(cells) > CELLS_SHOWN:
            spelled.append("...")
        return {"text": ", ".join(spelled), "spans": [[0, len(spelled[0])]] if first else []}

    def inputs(self, rows: np.ndarray) -> DataFrame:
        return self.frame.iloc[rows]

    def without(self, rows: np.ndarray, cue: int) -> DataFrame:
        """Give the cue's column an old row's value in each of the rows."""
        edited, name = self.frame.iloc[rows].copy(), self.evidence.names[self.table.cues[cue][0]]
        donors = np.random.default_rng(0).choice(np.flatnonzero(~self.is_new), len(rows))
        for column in (column for column in edited.columns if str(column) == name):
            edited[column] = self.frame[column].iloc[donors].set_axis(edited.index)
        return edited
