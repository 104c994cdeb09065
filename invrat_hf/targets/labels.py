"""Any number of labels a row."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

from ..data.label_forms import LabelSets
from ..data.labels import label_flags, spelled_set
from ..fitting.calibration import fit_label_calibration, threshold_at
from ..fitting.data import RowData
from ..model.configuration import InvRatConfig
from ..model.inputs.kinds import MULTI_LABEL
from ..model.targets import SeveralLabels
from .base import Target, UnseenLogits
from .metrics import best_f1, label_metrics, label_probability_metrics

LOWEST_THRESHOLD = 0.05
CLOSEST = 1e-6  # to 0 and to 1, that a threshold may lie


class Labels(LabelSets, Target):
    """A label is a set of names, and is encoded as a flag for each. Each name is a question of no and yes."""

    problem_type = MULTI_LABEL
    has_one_rationale = False

    def encode(self, labels: Sequence[str], names: dict[int, str], by_position: bool) -> np.ndarray:
        return label_flags(labels, names, by_position).astype(np.int8)

    def decode(self, encoded: np.ndarray, names: dict[int, str]) -> list[str]:
        return [spelled_set(names[place] for place in np.flatnonzero(flags).tolist()) for flags in encoded]

    def predicted(self, result: dict[str, Any]) -> str:
        return spelled_set(result["labels"])

    def decide(self, logits: np.ndarray, config: InvRatConfig) -> np.ndarray:
        return expit(logits) > SeveralLabels(config).thresholds

    def questions(self, rows: RowData) -> list[RowData]:
        evening = replace(rows.evening, classes=False, mixes=False)
        return [replace(rows, y=flags, classes=2, evening=evening, needs_intercept=True) for flags in rows.y.T]

    def joined(self, by_question: Sequence[np.ndarray]) -> np.ndarray:
        return np.stack([own[..., 1] - own[..., 0] for own in by_question], -1)

    def split(self, logits: np.ndarray) -> list[np.ndarray]:
        return [np.c_[-own, own] / 2 for own in logits.T]

    def asked(self, output: int) -> tuple[int, int]:
        return output, 1

    def calibrate(self, config: InvRatConfig, questions: Sequence[RowData], logits_of: UnseenLogits) -> None:
        """Fit it to the whole answers: where reading stops depends on the thresholds, and those would swing.

        Each threshold is half the label's best F1, as suits true probabilities (Lipton et al. 2014). That is steadier
        than the threshold at which a few rows happen to give it.
        """
        log_odds = logits_of(False)
        config.logit_scale, biases = fit_label_calibration(log_odds, questions)
        config.logit_bias = biases.tolist()
        best = np.array([best_f1(rows.y, own)[0] for rows, own in zip(questions, log_odds.T, strict=True)])
        config.thresholds = np.where(best > 0, np.maximum(best / 2, LOWEST_THRESHOLD), 0.5).round(4).tolist()

    def set_threshold(self, config: InvRatConfig, output: int, rate: float, logits: np.ndarray, rows: RowData) -> None:
        calibrated, lacks = (logits * config.logit_scale + config.logit_bias)[:, output], rows.y == 0
        config.thresholds = list(SeveralLabels(config).thresholds)
        threshold = expit(threshold_at(rate, calibrated[lacks], rows.count[lacks]))
        config.thresholds[output] = float(np.clip(threshold, CLOSEST, 1 - CLOSEST))

    def metrics(
        self, truth: np.ndarray, given: np.ndarray, environments: Sequence[str | None] | None
    ) -> dict[str, float]:
        return label_metrics(truth > 0, given > 0, environments)

    def probability_metrics(
        self, truth: np.ndarray, given: np.ndarray, probabilities: np.ndarray, names: Sequence[str]
    ) -> dict[str, float]:
        return label_probability_metrics(truth > 0, given > 0, probabilities, names)
