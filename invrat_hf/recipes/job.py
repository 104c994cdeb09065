"""What a recipe is given to train a model on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from datasets import Dataset

from ..data.cells import categories
from ..data.columns import LABEL, SUSPECT, WEIGHT
from ..data.splits import equal_by_chance, input_keys, numbered
from ..data.spooling import subset, values
from ..fitting.data import Evening, RowData, UnitData, row_folds, source_folds
from ..model.configuration import InvRatConfig
from ..targets import Target, target_for
from .batching import token_sample


@dataclass
class Job:
    """The training rows, standard and encoded, and the settings of the run."""

    args: Any  # the `InvRatTrainingArguments`
    config: InvRatConfig
    train: Dataset  # standard rows; of a stream, the first pool
    encoded: Dataset  # the same rows, with `labels` and `environments`
    validation: Sequence[Dataset] = ()  # encoded
    group: str | None = None  # a column of `train`, whose rows are held out together
    is_invariant: bool = False
    is_trial: bool = False  # it only serves to score another fit
    stands_for: Any = 1.0  # (rows,); how many rows each stands for, if they are a sample

    @property
    def target(self) -> Target:
        return target_for(self.config.problem_type)

    @property
    def drops_cues(self) -> bool:
        """Whether plain shortcuts are counted out, and a confound is sought."""
        return self.is_invariant and self.args.drop_cues

    @property
    def shows_progress(self) -> bool:
        return not (self.args.disable_tqdm or self.is_trial)

    @cached_property
    def rows(self) -> RowData:
        """The rows' arrays. They have no folds, which take a pass over the inputs: see `folded_rows`."""
        args, env = self.args, column_of(self.encoded, "environments")
        has_suspect = SUSPECT in self.train.column_names
        return RowData(
            y=column_of(self.encoded, "labels"),
            classes=self.config.num_labels,
            count=given_weights(self.encoded) * self.stands_for,
            env=env,
            fold=None,
            evening=Evening(args.weight_classes, self.is_invariant, args.balance_labels),
            confound=numbered(values(self.train, SUSPECT)) if has_suspect else None,
            source=self.sources if self.is_invariant else None,
        )

    @cached_property
    def folded_rows(self) -> RowData:
        return replace(self.rows, fold=row_folds(self.keys, numbered(values(self.train, LABEL)), self.groups))

    @cached_property
    def strata(self) -> np.ndarray:
        """Each row's class, or its rarest label, as a number."""
        return numbered(self.target.strata(list(values(self.train, LABEL))))

    @cached_property
    def sources(self) -> np.ndarray | None:
        """Each row's fold among those that hold whole environments, if there are enough."""
        env = column_of(self.encoded, "environments")
        return source_folds(env, self.strata) if env.any() else None

    @cached_property
    def keys(self) -> np.ndarray:
        """A number that only a row's copies share. Where a table's columns have few values, equal rows are none."""
        return np.arange(len(self.train)) if equal_by_chance(self.train) else input_keys(self.train)

    @cached_property
    def groups(self) -> np.ndarray:
        """Each row's group, as a number. A row with none has its own."""
        names = categories(self.train, self.group, "the training data", quiet=True) if self.group else []
        if len(set(names)) < 2:
            return np.arange(len(self.train))
        return numbered(name or row for row, name in enumerate(names))

    @property
    def private_groups(self) -> np.ndarray | None:
        """The groups that the user named, by which the rule of privacy counts."""
        return self.groups if self.args.group_column else None

    def trial_on(self, chosen: np.ndarray) -> "Job":
        """Return the job of fitting only these rows, to see how that does on others."""
        return replace(self._on(chosen), validation=(), is_trial=True)

    def sample(self, tokens: int) -> np.ndarray:
        """Return True at rows that hold about so many tokens. No class, environment or group is left to starve."""
        return token_sample(self.encoded, tokens, self._cells)

    def sampled(self, chosen: np.ndarray) -> "Job":
        """Return the job of a `sample`, whose rows also stand for those that were left out."""
        job = self._on(chosen)
        return replace(job, stands_for=job.stands_for * self._stand_ins(chosen))

    def units_of(self, data: UnitData, chosen: np.ndarray) -> UnitData:
        """Return the units of a `sample` of all rows' `data`. They too stand for those that were left out."""
        own = data.take(chosen)
        return replace(own, rows=replace(own.rows, count=own.rows.count * self._stand_ins(chosen)))

    def _on(self, chosen: np.ndarray) -> "Job":
        stands_for = np.broadcast_to(self.stands_for, chosen.shape)[chosen]
        return replace(
            self, train=subset(self.train, chosen), encoded=subset(self.encoded, chosen), stands_for=stands_for
        )

    @cached_property
    def _cells(self) -> np.ndarray:
        confound = np.zeros_like(self.strata) if self.rows.confound is None else self.rows.confound
        return np.unique(np.stack([self.strata, self.rows.env, confound], 1), axis=0, return_inverse=True)[1]

    def _stand_ins(self, chosen: np.ndarray) -> np.ndarray:
        cells = self._cells[chosen]
        return np.bincount(self._cells)[cells] / np.bincount(cells)[cells]


def column_of(encoded: Dataset, name: str) -> np.ndarray:
    """Return a column of whole numbers, or of lists of them, as an array."""
    return np.array(list(values(encoded, name)), np.int64)


def given_weights(rows: Dataset) -> np.ndarray:
    """Return how much the user wants each row to count, with a mean of 1."""
    weights = np.fromiter(values(rows, WEIGHT), float) if WEIGHT in rows.column_names else np.ones(len(rows))
    return weights / weights.mean()
