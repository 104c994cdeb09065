"""The rule that chooses among checkpoints and runs, from rows as polluted as the training rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from datasets import Dataset
from scipy.special import softmax

from ..data.columns import ENV
from ..data.spooling import values
from ..evaluation.probe import environment_gap

RULE = "invariant_score"
GAP_COST = 10.0  # per nat; a shortcut's gap then costs more than the shortcut adds to the F1
LOSS_COST = 0.01  # only to break ties
PROBED_ROWS = 4000


def has_environments(rows: Any) -> bool:
    return isinstance(rows, Dataset) and ENV in rows.column_names and len(set(values(rows, ENV)) - {None}) > 1


def invariant_score(metrics: Mapping[str, float]) -> float:
    """Macro-F1, less a cost for the part of the gap that exceeds its standard error."""
    gap = max(metrics.get("gap", 0.0) - metrics.get("gap_error", 0.0), 0.0)
    return metrics["macro_f1"] - GAP_COST * gap - LOSS_COST * metrics["loss"]


class RationaleSample:
    """The tokens that were kept in some of an evaluation's rows, taken down as its batches go by."""

    def __init__(self, rows: Dataset) -> None:
        environments = list(values(rows, ENV))
        placed = np.random.default_rng(0).permutation(
            [row for row, name in enumerate(environments) if name is not None]
        )
        self._environments = {row: environments[row] for row in sorted(placed[:PROBED_ROWS].tolist())}
        self._rationales: list[list[str]] = []
        self._rows_seen = 0

    def add(self, kept_ids: list[list[int]]) -> None:
        for row, ids in enumerate(kept_ids, start=self._rows_seen):
            if row in self._environments:
                self._rationales.append([str(own) for own in ids])
        self._rows_seen += len(kept_ids)

    def gap(self, logits: np.ndarray, labels: np.ndarray) -> dict[str, float]:
        rows = list(self._environments)
        probabilities = softmax(np.nan_to_num(logits[rows].astype(float)), axis=1)
        gap = environment_gap(self._rationales, probabilities, labels[rows], list(self._environments.values()))
        return {"gap": gap.mean, "gap_error": gap.error}
