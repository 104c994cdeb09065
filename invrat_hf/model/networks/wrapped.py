"""Make a classifier that the user already has into a frozen predictor."""

import copy
import logging
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from ...errors import InvRatError
from ..encoders.token_windows import framed_windows
from ..inputs.frames import is_frame
from ..inputs.units import Kept, Originals, Processor, Units
from .given import NO_MULTI_LABEL, GivenClassifier
from .outputs import ImputedOutput, PredictorOutput

logger = logging.getLogger(__name__)

CHECKED_ROWS = 64


class Classifier(nn.Module):
    """Stands for one that a checkpoint could not hold. Subclasses call the real thing."""

    is_differentiable: ClassVar[bool] = False  # in the mask
    trunk = None

    def __init__(self, processor: Processor) -> None:
        super().__init__()
        self.processor = processor

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def forward(self, units: Units, mask: Tensor, fills: Tensor | None = None) -> PredictorOutput:
        kept, times = None, 1 if fills is None else fills.shape[1]
        if units.originals is not None:
            kept = Kept((units.spread(mask) == 1).repeat_interleave(times, 0), units.originals.repeat(times).loaded)
        with torch.set_grad_enabled(self.is_differentiable and mask.requires_grad):
            votes = self.logits(*units.imputed(mask, fills), kept).float().to(mask.device)
        if votes.shape[1:] != (self.processor.config.num_labels,):
            raise InvRatError(
                f"The classifier's output has the shape {tuple(votes.shape)}. It must have a row per input and a "
                f"column for each of num_labels={self.processor.config.num_labels} classes."
            )
        return ImputedOutput.of(votes, votes, mask)

    def logits(self, inputs: Tensor, read: Tensor, kept: Kept | None) -> Tensor:
        """Classify (batch, positions) inputs, of which `read` count."""
        raise InvRatError(
            "This model answers with a function or torch module, which cannot be saved safely. "
            "Load it in Python, with from_pretrained(path, classifier=...)."
        )

    def answer(self, loaded: Sequence[Any], token_flags: Tensor | None, device: torch.device) -> Tensor:
        """Return the (batch,) classes of whole inputs."""
        inputs, *attention_mask = (tensor.to(device) for tensor in self.processor.batch(loaded).values())
        units, _ = self.processor.find_units(inputs, next(iter(attention_mask), None), None, token_flags)
        units.originals = Originals(loaded)
        return self(units, units.present.float()).logits.argmax(1)


class FunctionClassifier(Classifier):
    """A function, an estimator or a pipeline, which gets the inputs as they were written."""

    def __init__(self, processor: Processor, classifier: Any) -> None:
        super().__init__(processor)
        self.given = GivenClassifier(classifier)

    def logits(self, inputs: Tensor, read: Tensor, kept: Kept | None) -> Tensor:
        return self.call(self.processor.plain_again(inputs, read, kept))

    def answer(self, loaded: Sequence[Any], token_flags: Tensor | None, device: torch.device) -> Tensor:
        return self.call(self.processor.plain(loaded)).argmax(1)  # with no detour through tokens or scaling

    def call(self, inputs: Any) -> Tensor:
        answers = self.given.probabilities(inputs, self.processor.config.num_labels)
        return torch.tensor(answers, dtype=torch.float32).clamp(min=1e-6).log()


class ArrayModuleClassifier(Classifier):
    """A torch module from a table's numbers or an image's pixels to logits. It is not saved."""

    is_differentiable = True
    processor: Any

    def __init__(self, processor: Processor, module: nn.Module) -> None:
        super().__init__(processor)
        self._unsaved = [frozen(module)]

    def logits(self, inputs: Tensor, read: Tensor, kept: Kept | None) -> Tensor:
        return _logits(self._unsaved[0].to(inputs.device)(self.processor.natural(inputs, kept)))


class TokenModuleClassifier(Classifier):
    """A torch module from `input_ids` and `attention_mask` to logits. A Transformers model is saved too."""

    def __init__(self, processor: Processor, module: nn.Module) -> None:
        super().__init__(processor)
        self._called = [module]
        if processor.config.classifier_config is not None:
            self.model = module

    def logits(self, inputs: Tensor, read: Tensor, kept: Kept | None) -> Tensor:
        """Average the logits over a long text's windows."""
        module, config = self._called[0].to(inputs.device), self.processor.config
        parts = [
            (windows.texts, _logits(module(**windows.inputs)).float())
            for windows in framed_windows(inputs, read, config, config.classifier_config)
        ]
        texts, logits = map(torch.cat, zip(*parts, strict=True))
        return logits.new_zeros(len(inputs), logits.shape[1]).index_add(0, texts, logits) / texts.bincount()[:, None]


def wrap_classifier(classifier: Any, processor: Processor) -> Classifier:
    """Return the predictor that calls this classifier."""
    if not isinstance(classifier, nn.Module):
        return FunctionClassifier(processor, classifier)
    if processor.config.inputs.has_tokens:
        return TokenModuleClassifier(processor, frozen(classifier))
    return ArrayModuleClassifier(processor, classifier)


def check_on_own_rows(classifier: Classifier | None, rows: Any) -> None:
    """Warn if a function of a table answers the rows that we hand it otherwise than the user's own frame."""
    if isinstance(classifier, FunctionClassifier) and is_frame(rows):
        processor, first = classifier.processor, rows.head(CHECKED_ROWS)
        loaded = processor.load(processor.as_inputs(first))
        original = first.loc[:, [str(name) in loaded[0] for name in first.columns]]
        ours, theirs = (classifier.call(given).softmax(1) for given in (processor.plain(loaded), original))
        if not torch.allclose(ours, theirs, atol=1e-4):
            logger.warning(
                "With every column kept, the classifier does not answer as it does on your own rows: a probability "
                f"is off by {(ours - theirs).abs().max():.2g}. It may be random, or read the index or an unusual type."
            )


def check_kind(classifier: Any) -> None:
    """Refuse a Transformers model that does not classify."""
    problem = getattr(getattr(classifier, "config", None), "problem_type", None)
    if problem == "multi_label_classification" and classifier.config.num_labels > 1:
        raise InvRatError(f"The classifier's outputs are sigmoids of several labels. {NO_MULTI_LABEL}")
    if problem == "regression":
        raise InvRatError("The classifier is a regression. Give a function that turns its output into probabilities.")


def frozen(module: nn.Module) -> nn.Module:
    """Return a frozen copy, so that the user's own keeps its mode, its device and its gradients."""
    module = copy.deepcopy(module).requires_grad_(False).eval()
    if isinstance(module, PreTrainedModel):
        module.config.return_dict = True
    return module


def _logits(output: Any) -> Tensor:
    """Return an output's logits. A single one is that of the second class against the first."""
    logits = output["logits"] if isinstance(output, dict) and "logits" in output else getattr(output, "logits", output)
    logits = logits[0] if isinstance(logits, tuple | list) else logits
    if not isinstance(logits, Tensor):
        raise InvRatError(f"The classifier must give a tensor of logits, not a {type(logits).__name__}.")
    return nn.functional.pad(logits.reshape(-1, 1), (1, 0)) if logits.shape[1:] in ((), (1,)) else logits
