"""Call a classifier that the user already has, and read what it returns. Every command asks one through this."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from tqdm.auto import tqdm
from transformers import Pipeline, TextClassificationPipeline

from ...errors import InvRatError

logger = logging.getLogger(__name__)

Answer = tuple[str, float]  # a label, and its probability
Outputs = np.ndarray | list[str] | list[dict[str, float]]  # (inputs, classes) scores; labels; or scores by label

ROUNDING = 0.02  # how far from 1 the probabilities of classes may add up
NO_LABEL = "no label"
MUST_GIVE = "It must give a row of probabilities or a label for each, as predict_proba and predict do."
NO_MULTI_LABEL = (
    "A multi-label classifier is explained one label at a time: give a function for that one's probability."
)


class GivenClassifier:
    """A function, a scikit-learn estimator or a pipeline, which takes inputs as the user wrote them."""

    def __init__(self, classifier: Any) -> None:
        self.names = class_names_of(classifier)
        self._has_warned = False
        self._function = getattr(classifier, "predict_proba", None) or getattr(classifier, "predict", classifier)
        if isinstance(classifier, TextClassificationPipeline):
            self._function = _AllScores(classifier)
        if not callable(self._function):
            raise InvRatError(
                f"A classifier is a name, a model, a pipeline or a function, not a {type(classifier).__name__}."
            )

    def probabilities(self, inputs: Any, classes: int) -> np.ndarray:
        """Return the (inputs, classes) probabilities, or refuse a classifier that has none of one class each."""
        outputs: Any = _read(self._function(inputs), len(inputs))
        if isinstance(self._function, _AllScores):
            outputs = self._function.in_order(outputs)
        shape = (len(inputs), classes)
        if not isinstance(outputs, np.ndarray) or outputs.shape != shape or not (outputs >= 0).all():
            given = f"values of shape {outputs.shape}" if isinstance(outputs, np.ndarray) else "labels"
            raise InvRatError(
                f"The classifier must give {shape} probabilities, for inputs and num_labels, as predict_proba does. "
                f"It gave {given}."
            )
        if (outputs > 0.5 + ROUNDING).sum(1).max() > 1 and outputs.max() <= 1:
            raise InvRatError(f"The classifier gives one input several labels. {NO_MULTI_LABEL}")
        if not (self._has_warned or np.allclose(outputs.sum(1), 1, atol=ROUNDING)):
            self._has_warned = True
            logger.warning(f"The classifier's scores do not add up to 1, and are rescaled to. {NO_MULTI_LABEL}")
        return outputs

    def answers(self, inputs: Any, batch_size: int | None) -> list[Answer]:
        """Return each input's answer. Only all the outputs together show what the classifier's numbers are.

        Args:
            batch_size: The inputs of one call. With None they all go at once.
        """
        size = batch_size or len(inputs)
        rows: list[Any] = []
        is_quick = len(inputs) <= size
        with tqdm(
            total=len(inputs), desc="Asking the model", unit=" texts", disable=is_quick or None, leave=False
        ) as bar:
            for start in range(0, len(inputs), size):
                batch = inputs[start : start + size]
                rows += self._by_input(_read(self._function(batch), len(batch)))
                bar.update(len(batch))
        if all(isinstance(row, str) for row in rows):
            return [(row, 1.0) for row in rows]
        if any(isinstance(row, str) or not all(0 <= score <= 1 for score in row.values()) for row in rows):
            raise InvRatError(f"The classifier gave numbers that are not between 0 and 1. {MUST_GIVE}")
        gives_best_only = all(len(row) == 1 for row in rows) and len({name for row in rows for name in row}) > 1
        if gives_best_only or all(len(row) > 1 and abs(sum(row.values()) - 1) < ROUNDING for row in rows):
            return [max(row.items(), key=lambda pair: pair[1]) for row in rows]
        return list(map(_labels_that_apply, rows))

    def _by_input(self, outputs: Outputs) -> Sequence[str | dict[str, float]]:
        if not isinstance(outputs, np.ndarray):
            return outputs
        names = self.names
        if not names or len(names) != outputs.shape[1]:
            names = list(map(str, range(outputs.shape[1])))
        return [dict(zip(names, row, strict=True)) for row in outputs.tolist()]


def class_names_of(classifier: Any) -> list[str] | None:
    """Return the names of a classifier's outputs in their order, if it has any."""
    model = classifier.model if isinstance(classifier, Pipeline) else classifier
    if names := getattr(getattr(model, "config", None), "id2label", None):
        if len(names) == 1:  # one logit, for yes
            return ["LABEL_0", "LABEL_1"] if names[0] == "LABEL_0" else [f"not {names[0]}", names[0]]
        return [names[number] for number in range(len(names))]
    estimator = getattr(classifier, "__self__", classifier)  # scikit-learn's, or one of its methods
    classes = getattr(estimator, "classes_", None)
    return None if classes is None else [str(name) for name in classes]


class _AllScores:
    """Asks a pipeline for every label's probability, of texts that are cut to what its model reads."""

    def __init__(self, classify: Any) -> None:
        self._classify, self._has_warned = classify, False
        config = classify.model.config
        if config.problem_type == "regression" and config.num_labels > 1:
            raise InvRatError("The classifier is a regression. Give a function that turns its output into a label.")
        self._limit = classify.tokenizer.model_max_length
        if 0 < (positions := getattr(config, "max_position_embeddings", -1)) < self._limit:
            self._limit = positions - 2  # RoBERTa's first two are not for tokens

    def __call__(self, texts: list[str]) -> Any:
        tokenizer, config = self._classify.tokenizer, self._classify.model.config
        if not self._has_warned and max(map(len, tokenizer(texts, verbose=False)["input_ids"])) > self._limit:
            self._has_warned = True
            logger.warning(
                f"The model reads {self._limit:,} tokens, so longer texts are cut, and edits past that do nothing."
            )
        options: dict[str, Any] = {}
        if self._limit < 2**31:
            options |= {"truncation": True, "max_length": self._limit}
        if config.num_labels == 1:
            options["function_to_apply"] = "sigmoid"
        can_pad = tokenizer.pad_token is not None and config.pad_token_id is not None
        return self._classify(texts, top_k=None, batch_size=len(texts) if can_pad else 1, **options)

    def in_order(self, rows: list[dict[str, float]]) -> Outputs:
        """Lay the scores out as the model's logits are. The pipeline lists the highest first."""
        names = self._classify.model.config.id2label
        return _read([[row[names[at]] for at in range(len(names))] for row in rows], len(rows))


def _read(given: Any, count: int) -> Outputs:
    """Bring what a function, a pipeline or an estimator gave for `count` inputs into one of three forms."""
    if hasattr(given, "detach"):
        given = given.detach().cpu().float()
    if isinstance(given, list) and len(given) == count and all(isinstance(item, dict | list | set) for item in given):
        items: list[Any] = [[item] if isinstance(item, dict) else item for item in given]
        if all(isinstance(option, str) for item in items for option in item):
            return [" + ".join(sorted(item)) or NO_LABEL for item in items]
        if all(isinstance(option, dict) and "label" in option for item in items for option in item):
            return [{str(option["label"]): float(option.get("score", 1)) for option in item} for item in items]
    try:
        values = np.asarray(given.toarray() if hasattr(given, "toarray") else given)
    except ValueError as error:
        raise InvRatError(f"The classifier gave rows that differ in length. {MUST_GIVE}") from error
    if values.ndim not in (1, 2) or len(values) != count or (values.ndim == 2 and values.dtype.kind not in "fiub"):
        raise InvRatError(
            f"For {count} inputs the classifier gave {values.dtype} values of shape {values.shape}. {MUST_GIVE}"
        )
    if values.ndim == 1 and values.dtype.kind != "f":
        if any(isinstance(label, dict | list) for label in values.tolist()):
            raise InvRatError(f"The classifier gave objects with no label. {MUST_GIVE}")
        return list(map(str, values.tolist()))
    scores = values.reshape(count, -1).astype(float)
    if scores.shape[1] == 1:  # that of the second class
        return np.hstack([1 - scores, scores])
    return scores


def _labels_that_apply(scores: Mapping[str, float]) -> Answer:
    """Read each score as the probability of its own label, as the sigmoids of one logit or of several are."""
    answer = " + ".join(sorted(name for name, score in scores.items() if score > 0.5))
    surest = min((max(score, 1 - score) for score in scores.values()), default=1.0)
    return answer or NO_LABEL, surest
