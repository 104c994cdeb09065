"""The interface of a kind of label."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from ..data.label_forms import LabelForm
from ..fitting.data import RowData
from ..model.configuration import InvRatConfig

# Gives the uncalibrated logits of unseen rows. Its argument says whether reading stops once the answer is settled.
UnseenLogits = Callable[[bool], np.ndarray]


class Target(LabelForm):
    """Takes labels from a file's cells to the fits' questions, and the fits' answers to a config and to scores.

    A *question* has one class a row, which is all that the fits know.
    """

    problem_type: ClassVar[str]
    has_one_rationale: ClassVar[bool] = True  # for each row, or else one for each of its labels
    flags: ClassVar[frozenset[str]] = frozenset()  # of training, that only this kind of label gives an effect

    @abstractmethod
    def encode(self, labels: Sequence[str], names: dict[int, str], by_position: bool) -> np.ndarray:
        """Number the labels as a model with these `names` does. With `by_position`, 1 may mean the second name."""

    @abstractmethod
    def decode(self, encoded: np.ndarray, names: dict[int, str]) -> list[str]:
        """Spell encoded labels as the model does."""

    @abstractmethod
    def predicted(self, result: dict[str, Any]) -> str:
        """Return the label that a pipeline's result gives."""

    @abstractmethod
    def decide(self, logits: np.ndarray, config: InvRatConfig) -> np.ndarray:
        """Return the encoded labels that a model's logits give."""

    @abstractmethod
    def questions(self, rows: RowData) -> list[RowData]:
        """Split encoded labels into questions."""

    @abstractmethod
    def joined(self, by_question: Sequence[np.ndarray]) -> np.ndarray:
        """Join the questions' (..., classes) votes or logits into the model's (..., outputs)."""

    @abstractmethod
    def split(self, logits: np.ndarray) -> list[np.ndarray]:
        """Split the model's (rows, outputs) logits into each question's (rows, classes)."""

    @abstractmethod
    def asked(self, output: int) -> tuple[int, int]:
        """Return the question and the class that one of the model's outputs stands for."""

    @abstractmethod
    def calibrate(self, config: InvRatConfig, questions: Sequence[RowData], logits_of: UnseenLogits) -> None:
        """Fit the config's calibration, starting from the one that it has."""

    @abstractmethod
    def set_threshold(self, config: InvRatConfig, output: int, rate: float, logits: np.ndarray, rows: RowData) -> None:
        """Make the model give this output to a share `rate` of the rows that lack it. `logits` are uncalibrated."""

    @abstractmethod
    def metrics(
        self, truth: np.ndarray, given: np.ndarray, environments: Sequence[str | None] | None
    ) -> dict[str, float]:
        """Score encoded answers, overall and by environment."""

    @abstractmethod
    def probability_metrics(
        self, truth: np.ndarray, given: np.ndarray, probabilities: np.ndarray, names: Sequence[str]
    ) -> dict[str, float]:
        """Score the (rows, outputs) probabilities, and each output's answers."""
