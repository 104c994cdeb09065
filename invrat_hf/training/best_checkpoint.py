"""The rule that chooses among checkpoints, from rows as polluted as the training rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from datasets import Dataset
from scipy.special import softmax

from ..data.columns import ENV
from ..data.spooling import values
from ..evaluation.rationale_checks import environment_gap

RULE = "invariant_score"
GAP_COST = 10.0  # per nat; a shortcut's gap then costs more than the shortcut adds to the F1
LOSS_COST = 0.01  # only to break ties
PROBED_ROWS = 4000
LAG_COST = 3.0  # rates of 0.9 and 0.7 are a third of the way from their mean to chance
LAG_ERRORS = 2.0
MOST_AT_STAKE = 1 / 3  # of the lead over chance; or where one environment is just harder, knowing nothing would win


def has_environments(rows: Any) -> bool:
    return isinstance(rows, Dataset) and ENV in rows.column_names and len(set(values(rows, ENV)) - {None}) > 1


def invariant_score(metrics: Mapping[str, float]) -> float:
    """Macro-F1, less costs for the part of the gap that exceeds its standard error, and for a lagging environment."""
    gap = max(metrics.get("gap", 0.0) - metrics.get("gap_error", 0.0), 0.0)
    return metrics["macro_f1"] - GAP_COST * gap - metrics.get("lag_cost", 0.0) - LOSS_COST * metrics["loss"]


def lag_cost(right: np.ndarray, environments: Sequence[str | None], classes: int) -> float:
    """What accuracy would lose if the worst environment's lag, beyond its noise, came from a shortcut that faded."""
    names = np.array(environments, dtype=object)
    accuracy, lags = right.mean(), [0.0]
    for hits in (right[names == name] for name in set(environments) - {None}):
        error = (accuracy * (1 - accuracy) * (1 / len(hits) - 1 / len(right))) ** 0.5
        lags.append(accuracy - hits.mean() - LAG_ERRORS * error)
    return float(min(LAG_COST * max(lags), MOST_AT_STAKE * max(accuracy - 1 / classes, 0)))


class RationaleSample:
    """What was kept in some of an evaluation's rows, taken down as its batches go by."""

    def __init__(self, rows: Dataset) -> None:
        environments = list(values(rows, ENV))
        placed = np.random.default_rng(0).permutation(
            [row for row, name in enumerate(environments) if name is not None]
        )
        self._environments = {row: environments[row] for row in sorted(placed[:PROBED_ROWS].tolist())}
        self._rationales: list[list[str]] = []
        self._rows_seen = 0

    def add(self, cues: list[list[str]]) -> None:
        for row, kept in enumerate(cues, start=self._rows_seen):
            if row in self._environments:
                self._rationales.append(kept)
        self._rows_seen += len(cues)

    def metrics(self, logits: np.ndarray, labels: np.ndarray, environments: Sequence[str | None]) -> dict[str, float]:
        """Return what the rule reads beside the usual scores, given the whole evaluation's logits."""
        rows = list(self._environments)
        probabilities = softmax(np.nan_to_num(logits[rows].astype(float)), axis=1)
        gap = environment_gap(self._rationales, probabilities, labels[rows], list(self._environments.values()))
        lag = lag_cost(logits.argmax(1) == labels, environments, logits.shape[1])
        return {"gap": gap.mean, "gap_error": gap.error, "lag_cost": lag}
