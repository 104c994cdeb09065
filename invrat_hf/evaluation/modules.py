"""The metrics as modules of the `evaluate` library, which need no Hub. Importing this file needs that library."""

from collections.abc import Callable
from typing import Any, ClassVar

import evaluate
from datasets import Features, List, Value

from .rationales import auprc, iou_f1, token_scores
from .scoring import aopc, comprehensiveness, sufficiency

__all__ = ["AOPC", "AUPRC", "Comprehensiveness", "IouF1", "Sufficiency", "TokenScores"]

# Masks are declared as floats too: `evaluate` would turn a 0.9 declared as an integer into 0 without a word.
_NUMBERS = List(Value("float64"))
_SPANS = List(List(Value("int64")))


class _Module(evaluate.Metric):
    function: ClassVar[Callable[..., Any]]
    predictions: ClassVar[Any] = _NUMBERS
    references: ClassVar[Any] = _NUMBERS

    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description=type(self).function.__doc__,
            citation="DeYoung et al. 2020. ERASER: A Benchmark to Evaluate Rationalized NLP Models. ACL.",
            inputs_description=type(self).__doc__,
            features=Features(predictions=self.predictions, references=self.references),
        )

    def _compute(self, predictions: list[Any], references: list[Any]) -> dict[str, float]:
        function = type(self).function
        value = function(*self._arguments(predictions, references))
        return value if isinstance(value, dict) else {function.__name__: value}

    def _arguments(self, predictions: list[Any], references: list[Any]) -> tuple[Any, Any]:
        return predictions, references


class TokenScores(_Module):
    """`predictions` and `references` hold a 0/1 mask for each text."""

    function = token_scores


class IouF1(_Module):
    """`predictions` and `references` hold a list of `[start, end)` spans for each text."""

    function = iou_f1
    predictions = _SPANS
    references = _SPANS


class AUPRC(_Module):
    """`predictions` holds each text's token scores, and `references` its 0/1 mask."""

    function = auprc


class Comprehensiveness(_Module):
    """`predictions` holds the classes' probabilities for each edited text, and `references` for the full one."""

    function: ClassVar[Callable[..., Any]] = comprehensiveness

    def _arguments(self, predictions: list[Any], references: list[Any]) -> tuple[Any, Any]:
        return references, predictions


class Sufficiency(Comprehensiveness):
    """`predictions` holds the classes' probabilities for each rationale, and `references` for the full text."""

    function = sufficiency


class AOPC(_Module):
    """`predictions` holds each text's probabilities at each size of rationale, and `references` those in full."""

    function = aopc
    predictions = List(_NUMBERS)

    def _arguments(self, predictions: list[Any], references: list[Any]) -> tuple[Any, Any]:
        return references, list(zip(*predictions, strict=True))
