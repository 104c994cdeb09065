"""A classifier that the user already has, as a frozen predictor."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from .errors import InvRatError
from .processors import Processor
from .readings import FilledReading, Reading
from .token_windows import framed_windows
from .units import Units


class Classifier(nn.Module):
    """Stands for one that a checkpoint could not hold. Subclasses call the real thing."""

    is_differentiable: ClassVar[bool] = False  # in the mask
    reads_alone = False
    trunk = None

    def __init__(self, processor: Processor) -> None:
        super().__init__()
        self.processor = processor

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def forward(self, units: Units, mask: Tensor, rehearse: bool = False, fills: Tensor | None = None) -> Reading:
        with torch.set_grad_enabled(self.is_differentiable and mask.requires_grad):
            votes = self.logits(*units.imputed(mask, fills)).float().to(mask.device)
        if votes.shape[1:] != (self.processor.config.num_labels,):
            raise InvRatError(
                f"The classifier's output has the shape {tuple(votes.shape)}. It must have a row per input and a "
                f"column for each of num_labels={self.processor.config.num_labels} classes."
            )
        return FilledReading.of(votes, votes, mask)

    def logits(self, inputs: Tensor, read: Tensor) -> Tensor:
        """For (batch, positions) inputs, of which `read` count."""
        raise InvRatError(
            "This model answers with a function or torch module, which cannot be saved safely. "
            "Load it in Python, with from_pretrained(path, classifier=...)."
        )

    def answer(self, loaded: Sequence[Any], token_flags: Tensor | None, device: torch.device) -> Tensor:
        """(batch,) classes for whole inputs."""
        inputs, *attention_mask = (own.to(device) for own in self.processor.batch(loaded).values())
        units, _ = self.processor.find_units(inputs, next(iter(attention_mask), None), None, token_flags)
        return self(units, units.present.float()).logits.argmax(1)


class FunctionClassifier(Classifier):
    """Such as scikit-learn's `predict_proba`."""

    def __init__(self, processor: Processor, function: Callable[[Any], Any]) -> None:
        super().__init__(processor)
        self.function = function

    def logits(self, inputs: Tensor, read: Tensor) -> Tensor:
        return self._call(self.processor.plain_again(inputs, read))

    def answer(self, loaded: Sequence[Any], token_flags: Tensor | None, device: torch.device) -> Tensor:
        return self._call(self.processor.plain(loaded)).argmax(1)  # with no detour through tokens or scaling

    def _call(self, inputs: Any) -> Tensor:
        answers = np.asarray(self.function(inputs))
        shape = (len(inputs), self.processor.config.num_labels)
        if answers.shape != shape or answers.dtype.kind not in "fiu" or not (answers >= 0).all():
            raise InvRatError(
                f"The classifier must give {shape} probabilities, for inputs and num_labels, as predict_proba does. "
                f"It gave {answers.dtype} values of shape {answers.shape}."
            )
        return torch.tensor(answers, dtype=torch.float32).clamp(min=1e-6).log()


class ArrayModuleClassifier(Classifier):
    """A torch module from a table's numbers or an image's pixels to logits. It is not saved."""

    is_differentiable = True
    processor: Any

    def __init__(self, processor: Processor, module: nn.Module) -> None:
        super().__init__(processor)
        self._unsaved = [frozen(module)]

    def logits(self, inputs: Tensor, read: Tensor) -> Tensor:
        return _logits(self._unsaved[0].to(inputs.device)(self.processor.natural(inputs)))


class TokenModuleClassifier(Classifier):
    """A torch module from `input_ids` and `attention_mask` to logits. A Transformers model is saved too."""

    def __init__(self, processor: Processor, module: nn.Module) -> None:
        super().__init__(processor)
        self._called = [module]
        if processor.config.classifier_config is not None:
            self.model = module

    def logits(self, inputs: Tensor, read: Tensor) -> Tensor:
        """The mean over a long text's windows."""
        module, config = self._called[0].to(inputs.device), self.processor.config
        parts = [
            (windows.texts, _logits(module(**windows.inputs)).float())
            for windows in framed_windows(inputs, read, config, config.classifier_config)
        ]
        texts, logits = map(torch.cat, zip(*parts, strict=True))
        return logits.new_zeros(len(inputs), logits.shape[1]).index_add(0, texts, logits) / texts.bincount()[:, None]


def wrap_classifier(classifier: Any, processor: Processor) -> Classifier:
    if not callable(classifier):
        raise InvRatError(
            f"A classifier is a Hub id, a torch module or a function, not {type(classifier).__name__}. "
            "Of a scikit-learn model, pass its predict_proba."
        )
    if not isinstance(classifier, nn.Module):
        return FunctionClassifier(processor, classifier)
    if processor.kind == "text":
        return TokenModuleClassifier(processor, frozen(classifier))
    return ArrayModuleClassifier(processor, classifier)


def class_names_of(classifier: Any) -> list[str] | None:
    if names := getattr(getattr(classifier, "config", None), "id2label", None):
        return [names[number] for number in range(len(names))]
    classes = getattr(getattr(classifier, "__self__", None), "classes_", None)  # scikit-learn's
    return None if classes is None else [str(name) for name in classes]


def frozen(module: nn.Module) -> nn.Module:
    """A copy, so that the user's own keeps its mode, its device and its gradients."""
    return copy.deepcopy(module).requires_grad_(False).eval()


def _logits(output: Any) -> Tensor:
    return getattr(output, "logits", output)
