"""The kinds of answer: one class, or any number of labels. The players know only classes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from ..errors import InvRatError
from .inputs.kinds import MULTI_LABEL, SINGLE_LABEL
from .inputs.units import Asked, Units
from .networks.outputs import lead_direction, no_and_yes
from .networks.pooling import SUMMED

Explain = Callable[[Mapping[str, Any]], dict[str, Any]]  # from an input's outputs to its rationale


class OneClass:
    """Each input is one *question* to the players, and their answer is the model's."""

    problem_type: ClassVar[str] = SINGLE_LABEL
    options: ClassVar[tuple[str, ...]] = ()  # of the pipeline

    def __init__(self, config: Any) -> None:
        self.config = config

    def questions(self, units: Units, mask: Tensor | None) -> tuple[Units, Tensor | None]:
        """Return the units and the mask with a row for each question."""
        return units, mask

    def detected(self, like: Tensor) -> Tensor | None:
        """Return the (questions,) class that is pooled by a maximum, or None if every question's votes are summed."""
        if not self.config.detected:
            return None
        return torch.full_like(like[:, 0], self.config.detected[0], dtype=torch.long)

    def calibrated(self, logits: Tensor) -> Tensor:
        """Calibrate (questions, ..., classes) logits."""
        bias = self.config.logit_bias
        return logits if bias is None else logits * self.config.logit_scale + logits.new_tensor(bias)

    def deciding(self, logits: Tensor) -> Tensor:
        """Calibrate the logits, and shift them by the thresholds so that the largest is the answer."""
        return self.logits_by_input(self.calibrated(logits))

    def direction(self, logits: Tensor) -> Tensor:
        """Return the (questions, classes) direction along which contributions are measured."""
        return lead_direction(self.logits_by_input(logits))

    def logits_by_input(self, logits: Tensor) -> Tensor:
        """Turn the questions' calibrated logits into the model's. Their largest is the answer, under any threshold."""
        shift = self.config.decision_shift
        return logits if shift is None else logits + logits.new_tensor(shift)

    def by_input(self, values: Tensor) -> Tensor:
        """Group (questions, ...) values by their input."""
        return values

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Return the cross-entropy of the model's logits."""
        if labels.shape == logits.shape and bool(((labels.sum(1) - 1).abs() < 1e-3).all()):
            labels = labels.to(logits.dtype)  # one-hot, or probabilities
        elif labels.shape != logits.shape[:1] or labels.is_floating_point():
            raise InvRatError(
                f"Give one class number for each input as labels, not {labels.dtype} of shape {tuple(labels.shape)}."
            )
        return cross_entropy(self._unshifted(logits), labels)

    def probabilities(self, logits: Tensor) -> Tensor:
        """Turn the model's logits into calibrated probabilities."""
        return self._unshifted(logits).softmax(1)

    def _unshifted(self, logits: Tensor) -> Tensor:
        shift = self.config.decision_shift
        return logits if shift is None else logits - logits.new_tensor(shift)

    def result(self, probabilities: dict[str, float], output: Mapping[str, Any], explain: Explain) -> dict[str, Any]:
        """Build the pipeline's result from one input's outputs."""
        label = list(probabilities)[int(output["logits"].argmax())]
        result = {"label": label, "score": probabilities[label], "rationale": None, "probabilities": probabilities}
        return result | explain(output)


class SeveralLabels(OneClass):
    """Each input is asked about each label, with the classes no and yes. Its units are encoded only once."""

    problem_type = MULTI_LABEL
    options = ("all_labels",)

    @property
    def thresholds(self) -> list[float]:
        return self.config.thresholds or [0.5] * self.config.num_labels

    def questions(self, units: Units, mask: Tensor | None) -> tuple[Units, Tensor | None]:
        places = torch.arange(units.inputs.shape[0] * self.config.num_labels, device=units.inputs.device)
        rows = places // self.config.num_labels
        asked = Asked(units, rows, places % self.config.num_labels)
        each = Units(units.inputs[rows], units.readable[rows], units.index[rows], asked=asked)
        each.sizes = units.sizes[rows]
        return each, None if mask is None else mask[rows]

    def detected(self, like: Tensor) -> Tensor | None:
        if not self.config.detected:
            return None
        by_label = [1 if label in self.config.detected else SUMMED for label in range(self.config.num_labels)]
        return _by_question(like, torch.tensor(by_label, device=like.device))

    def calibrated(self, logits: Tensor) -> Tensor:
        bias = self.config.logit_bias
        return logits if bias is None else _shifted(logits * self.config.logit_scale, logits.new_tensor(bias))

    def deciding(self, logits: Tensor) -> Tensor:
        thresholds = logits.new_tensor(self.thresholds)
        return _shifted(self.calibrated(logits), (1 / thresholds - 1).log())

    def direction(self, logits: Tensor) -> Tensor:
        return logits.new_tensor([-1.0, 1.0]).expand_as(logits)

    def logits_by_input(self, logits: Tensor) -> Tensor:
        """Return each label's log-odds."""
        return self.by_input(logits[:, 1] - logits[:, 0])

    def by_input(self, values: Tensor) -> Tensor:
        """Put the labels last, since `Trainer` pads the axis after the batch."""
        return values.unflatten(0, (-1, self.config.num_labels)).movedim(1, -1)

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        if labels.shape != logits.shape:
            raise InvRatError(f"Give a 0 or a 1 for each input and label, {tuple(logits.shape)}, as labels.")
        return binary_cross_entropy_with_logits(logits, labels.to(logits.dtype))

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def result(
        self, probabilities: dict[str, float], output: Mapping[str, Any], explain: Explain, all_labels: bool = False
    ) -> dict[str, Any]:
        places, thresholds = {name: at for at, name in enumerate(probabilities)}, self.thresholds
        ranked = sorted(probabilities, key=lambda name: -probabilities[name])
        labels = [name for name in ranked if probabilities[name] > thresholds[places[name]]]
        by_label = {
            name: {"score": probabilities[name], "threshold": thresholds[places[name]]}
            | explain({field: values[..., places[name]] for field, values in output.items()})
            for name in (ranked if all_labels else labels)
        }
        return {"labels": labels, "by_label": by_label, "probabilities": probabilities}


def each_answer(result: Mapping[str, Any]) -> Sequence[Mapping[str, Any]]:
    """List a pipeline result's answers, each with a `label`, a `score` and a `rationale`."""
    if "by_label" not in result:
        return [result]
    return [{"label": name} | result["by_label"][name] for name in result["labels"]]


def _by_question(like: Tensor, by_label: Tensor) -> Tensor:
    return by_label[torch.arange(like.shape[0], device=like.device) % len(by_label)]


def _shifted(logits: Tensor, by_label: Tensor) -> Tensor:
    shifts = no_and_yes(_by_question(logits, by_label))
    return logits + (shifts if logits.ndim == 2 else shifts[:, None])
