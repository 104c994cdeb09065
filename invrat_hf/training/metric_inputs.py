"""What a user's `compute_metrics` is given: the tuple of the model's outputs, which also acts as the logits."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
from transformers import EvalPrediction

from ..errors import InvRatError


class Outputs(np.lib.mixins.NDArrayOperatorsMixin, tuple[Any, ...]):  # type: ignore[misc]
    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self[0], dtype)

    def __array_ufunc__(self, function: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return getattr(function, method)(*(part[0] if part is self else part for part in inputs), **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self[0], name)

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(key) if isinstance(key, int | slice) else super().__getitem__(0)[key]


def with_outputs(compute_metrics: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(compute_metrics)
    def compute(given: EvalPrediction, **options: Any) -> Any:
        if not (isinstance(given.predictions, tuple) and isinstance(given.predictions[0], np.ndarray)):
            return compute_metrics(given, **options)
        outputs = EvalPrediction(Outputs(given.predictions), given.label_ids, given.inputs, given.losses)
        try:
            return compute_metrics(outputs, **options)
        except (TypeError, ValueError, IndexError, AttributeError, RuntimeError) as error:
            raise InvRatError(
                f"compute_metrics failed ({error}). Its predictions are a tuple of the model's outputs: if it wants "
                "the logits, begin it with logits = eval_pred.predictions[0]."
            ) from error

    return compute
