"""Any classifier, as a function from texts or a DataFrame to their labels and probabilities."""

import logging
import os
from functools import cache, partial
from typing import Any

import numpy as np
from transformers import AutoConfig, Pipeline, PreTrainedModel, pipeline

from ..auditing.trials import Answer, Answerer
from ..errors import InvRatError
from ..model.configuration import InvRatConfig
from ..model.from_encoder import load_classifier, load_tokenizer
from ..model.inputs.kinds import TEXTS, InputKind
from ..model.modeling import InvRatModel
from ..model.networks.wrapped import class_names_of
from ..model.pipeline import RationaleExtractionPipeline
from .saved_model import PipelineOptions, load_pipeline

logger = logging.getLogger(__name__)


def answerer_of(model: Any, kind: InputKind = TEXTS) -> Answerer:
    """Of a Hub id or folder, a model, a pipeline, a scikit-learn estimator or a function."""
    if isinstance(model, str | os.PathLike) and not _is_ours(os.fspath(model)):
        model = load_classifier(model)
    if isinstance(model, InvRatModel | str | os.PathLike):
        model = load_pipeline(model, PipelineOptions())
    if isinstance(model, RationaleExtractionPipeline):
        if model.model.config.kind != kind.name:
            raise InvRatError(f"This model reads a {model.model.config.kind}, and this audit edits {kind.whole}s.")
        if model.model.config.target.has_several or model.model.config.inputs.has_other_columns:
            raise InvRatError("The audit takes a model of one text and one class. Give a function that acts as one.")
        return partial(_ask, model)
    if isinstance(model, PreTrainedModel | Pipeline) and not kind.has_tokens:
        raise InvRatError("This model reads texts, and the file has none. Name their column with `text_column`.")
    if isinstance(model, PreTrainedModel):
        if not model.name_or_path:
            raise InvRatError("This model has no name to find its tokenizer by. Give a pipeline of the two instead.")
        model = pipeline("text-classification", model, tokenizer=load_tokenizer(model.name_or_path))
    if isinstance(model, Pipeline):
        return _Truncating(model)
    function = getattr(model, "predict_proba", None) or getattr(model, "predict", model)
    if not callable(function):
        raise InvRatError(f"`model` is a name, a model, a pipeline or a function, not a {type(model).__name__}.")
    return partial(_ask, function)


def _is_ours(name: str) -> bool:
    try:
        return isinstance(AutoConfig.from_pretrained(name, trust_remote_code=False), InvRatConfig)
    except (OSError, ValueError):
        return False  # loading it says why


class _Truncating:
    def __init__(self, classify: Pipeline) -> None:
        self.classify: Any = classify
        positions = getattr(classify.model.config, "max_position_embeddings", -1)
        self.limit = self.classify.tokenizer.model_max_length
        if 0 < positions < self.limit:
            self.limit = positions - 2  # RoBERTa's first two are not for tokens
        self.warn = cache(logger.warning)

    def __call__(self, texts: list[str]) -> list[Answer]:
        tokenizer = self.classify.tokenizer
        if max(map(len, tokenizer(texts, verbose=False)["input_ids"])) > self.limit:
            self.warn(
                f"The model reads {self.limit:,} tokens, so longer texts are cut, and edits past that do nothing."
            )
        cut = {"truncation": True, "max_length": self.limit} if self.limit < 2**31 else {}
        can_pad = tokenizer.pad_token is not None and self.classify.model.config.pad_token_id is not None
        return _ask(partial(self.classify, batch_size=len(texts) if can_pad else 1, **cut), texts)


def _ask(function: Any, texts: list[str]) -> list[Answer]:
    """It may give probabilities, one probability, labels, or a pipeline's results."""
    given = function(texts)
    given = given.detach().cpu() if hasattr(given, "detach") else given
    if isinstance(given, list) and len(given) == len(texts) and all(isinstance(item, dict | list) for item in given):
        items = [item if isinstance(item, list) else [item] for item in given]
        if all(isinstance(option, dict) and "label" in option for item in items for option in item):
            best = (max(item, key=lambda option: option.get("score", 1)) for item in items)
            return [(str(option["label"]), float(option.get("score", 1))) for option in best]
    answers = np.asarray(given, dtype=object if isinstance(given, dict | None) else None)
    if (
        answers.ndim not in (1, 2)
        or len(answers) != len(texts)
        or (answers.ndim == 2 and answers.dtype.kind not in "fiub")
    ):
        raise InvRatError(
            f"For {len(texts)} texts `model` gave {answers.dtype} values of shape {answers.shape}. It must give a row "
            "of probabilities or a label for each, as predict_proba and predict do."
        )
    if answers.ndim == 1 and answers.dtype.kind != "f":
        return [(str(label), 1.0) for label in answers.tolist()]
    if not np.isfinite(answers).all():
        raise InvRatError("`model` gave values that are not finite. It must give probabilities or labels.")
    answers = answers.reshape(len(texts), -1)
    if answers.shape[1] == 1:  # of the second class
        if not ((answers >= 0) & (answers <= 1)).all():
            raise InvRatError("`model` gave one number for each text, and not between 0 and 1. Give probabilities.")
        answers = np.c_[1 - answers, answers]
    names = class_names_of(function) or range(answers.shape[1])
    return [(str(names[row.argmax()]), float(row.max())) for row in answers]
