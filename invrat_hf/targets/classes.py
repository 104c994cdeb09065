"""One class a row."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import softmax

from ..data.label_forms import SingleLabels
from ..data.labels import label_numbers
from ..fitting.calibration import fit_calibration, new_source_bias, threshold_at
from ..fitting.data import RowData
from ..model.configuration import InvRatConfig
from ..model.inputs.kinds import SINGLE_LABEL
from ..model.registry import SAMPLERS
from .base import Target, UnseenLogits
from .metrics import classification_metrics, probability_metrics


class Classes(SingleLabels, Target):
    """A label is a class's name, and is encoded as its number. There is one question."""

    problem_type = SINGLE_LABEL
    flags = frozenset({"weight_classes", "balance_labels"})

    def encode(self, labels: Sequence[str], names: dict[int, str], by_position: bool) -> np.ndarray:
        return np.array(label_numbers(labels, names, by_position), dtype=np.int64)

    def decode(self, encoded: np.ndarray, names: dict[int, str]) -> list[str]:
        return [names[number] for number in encoded.tolist()]

    def predicted(self, result: dict[str, Any]) -> str:
        return str(result["label"])

    def decide(self, logits: np.ndarray, config: InvRatConfig) -> np.ndarray:
        return logits.argmax(1) if logits.ndim > 1 else logits  # unless a user's hook did that

    def questions(self, rows: RowData) -> list[RowData]:
        return [rows]

    def joined(self, by_question: Sequence[np.ndarray]) -> np.ndarray:
        return by_question[0]

    def split(self, logits: np.ndarray) -> list[np.ndarray]:
        return [logits]

    def asked(self, output: int) -> tuple[int, int]:
        return 0, output

    def calibrate(self, config: InvRatConfig, questions: Sequence[RowData], logits_of: UnseenLogits) -> None:
        expected_bias, rows = np.array(config.logit_bias), questions[0]
        rounds = 1 if SAMPLERS[config.sampler].has_fixed_size else 2  # where reading stops depends on the calibration
        for _ in range(rounds):
            config.logit_scale, bias = fit_calibration(logits_of(True), rows, expected_bias)
            config.logit_bias = (bias + new_source_bias(rows)).tolist()

        rates = np.bincount(rows.y, rows.count / rows.count.mean(), rows.classes) + 1 / rows.classes
        config.class_rates = softmax(np.log(rates) + new_source_bias(rows)).round(6).tolist()

    def set_threshold(self, config: InvRatConfig, output: int, rate: float, logits: np.ndarray, rows: RowData) -> None:
        calibrated, lacks = logits * config.logit_scale + config.logit_bias, rows.y != output
        leads = calibrated[:, output] - np.delete(calibrated, output, 1).max(1)
        config.decision_shift = [0.0] * config.num_labels
        config.decision_shift[output] = -threshold_at(rate, leads[lacks], rows.count[lacks])

    def metrics(
        self, truth: np.ndarray, given: np.ndarray, environments: Sequence[str | None] | None
    ) -> dict[str, float]:
        return classification_metrics(truth.tolist(), given.tolist(), environments)

    def probability_metrics(
        self, truth: np.ndarray, given: np.ndarray, probabilities: np.ndarray, names: Sequence[str]
    ) -> dict[str, float]:
        return probability_metrics(truth, given, probabilities, names)
