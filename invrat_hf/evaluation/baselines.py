"""What a user might have trained instead: TF-IDF on texts, and gradient boosting on columns."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from datasets import Dataset
from sklearn.ensemble import HistGradientBoostingClassifier

from ..auditing.evidence import without_terms
from ..cues.tfidf import linear_fit, ngram_counts, tfidf_ways, weighted
from ..data.columns import LABEL, RECORD, TABLE, TEXT
from ..data.spooling import sample_mask, subset, values
from ..targets.metrics import best_f1
from .answer_checks import MIN_ROWS
from .answers import Answers

MOST_CHARACTERS = 30_000_000  # of training text, for up to `FEW_QUESTIONS` labels
FEW_QUESTIONS = 5
BOOSTED_VALUES = 1_000_000  # rows times columns times trees per round
MAX_WIDTH = 500
MAX_CLASSES = 10
LAST_CODE = 254  # of a category, that boosting takes
THRESHOLD_FOLDS = 3


class Fold(NamedTuple):
    """Some rows' answers, by a fit that has not seen them."""

    answers: Answers
    seen: np.ndarray  # True at the training rows that it has seen


class Rival(NamedTuple):
    """A baseline's answers to the rows of some folds, one fold after another."""

    name: str
    given: np.ndarray  # encoded, as the model's are
    rows: int  # that it may learn from


class Baselines:
    """Fits the baselines on the rows that a model's fit has seen. Each training row's features are made only once."""

    def __init__(self, answers: Answers, train: Dataset) -> None:
        self._answers, self._train, self._model = answers, train, answers.extract.model

    def rivals(self, folds: Sequence[Fold], balanced: bool = False) -> list[Rival]:
        """Return each baseline's answers, if it can be fitted quickly.

        Args:
            balanced: Give every class the same weight, as suits the balanced accuracy.
        """
        settings = {"class_weight": "balanced"} if balanced else {}
        found = self._by_tfidf(folds, settings) if TEXT in self._train.column_names else []
        if self._boosted_rows.any():
            given = np.concatenate([self._by_boosting(fold, settings) for fold in folds])
            found.append(Rival("boosting", given, int(self._boosted_rows.sum())))
        return found

    @cached_property
    def _truth(self) -> np.ndarray:
        return self._answers.encoded(list(values(self._train, LABEL)))

    @cached_property
    def _read_rows(self) -> np.ndarray:
        """True at the training rows whose texts there is time for."""
        questions = self._truth[0].size
        most = MOST_CHARACTERS * FEW_QUESTIONS // max(questions, FEW_QUESTIONS)
        share = most / max(sum(map(len, values(self._train, TEXT))), 1)
        return np.random.default_rng(0).random(len(self._train)) < share

    def _texts(self, rows: Dataset) -> list[str]:
        return list(values(without_terms(rows, self._model.config.banned_terms), TEXT))

    def _by_tfidf(self, folds: Sequence[Fold], settings: dict[str, Any]) -> list[Rival]:
        read, truth = self._texts(subset(self._train, self._read_rows)), self._truth[self._read_rows]
        held = [self._texts(fold.answers.rows) for fold in folds]
        places = {text: place for place, text in enumerate(dict.fromkeys([*read, *(t for own in held for t in own)]))}
        rivals, of_read = [], np.array([places[text] for text in read], int)
        for way in tfidf_ways(read):
            counts, given = ngram_counts(way, list(places)), []
            for fold, texts in zip(folds, held, strict=True):
                seen = fold.seen[self._read_rows]
                if not seen.any():
                    return []
                features = weighted(counts[of_read[seen]], counts[[places[text] for text in texts]])
                given.append(tfidf_answers(*features, truth[seen], **settings))
            rivals.append(Rival("TF-IDF", np.concatenate(given), len(read)))
        return rivals

    @cached_property
    def _processor(self) -> Any:
        """What reads the model's columns, if it has any."""
        if self._model.table_head is not None:
            return self._model.table_head.processor
        return self._model.processor if TABLE in self._train.column_names else None

    @cached_property
    def _boosted_rows(self) -> np.ndarray:
        classes = self._model.config.num_labels
        if self._processor is None or self._processor.shape[0] > MAX_WIDTH or classes > MAX_CLASSES:
            return np.zeros(len(self._train), bool)
        return sample_mask(len(self._train), BOOSTED_VALUES // self._processor.shape[0] // (classes - 1))

    @cached_property
    def _training_matrix(self) -> np.ndarray:
        return self._matrix(list(values(as_table(subset(self._train, self._boosted_rows)), TABLE)))

    def _matrix(self, inputs: Sequence[object]) -> np.ndarray:
        found = self._processor.batch(self._processor.load(inputs))["input_values"].numpy()
        return np.where(self._processor.holds_codes, found.clip(0, LAST_CODE), found)

    def _by_boosting(self, fold: Fold, settings: dict[str, Any]) -> np.ndarray:
        chosen = fold.seen[self._boosted_rows]
        seen, labels = self._training_matrix[chosen], self._truth[self._boosted_rows][chosen]
        seen[:, np.isnan(seen).all(0)] = 0
        stops_early = len(seen) >= 10 * MIN_ROWS and np.unique(labels, return_counts=True)[1].min() > 1
        learner = HistGradientBoostingClassifier(
            categorical_features=np.array(self._processor.holds_codes),
            early_stopping=stops_early,
            random_state=0,
            **settings,
        )
        return learner.fit(seen, labels).predict(self._matrix(fold.answers.records or fold.answers.inputs))


def as_table(rows: Dataset) -> Dataset:
    """Return standard rows with the columns beside a text as their input."""
    return rows.remove_columns(TEXT).rename_column(RECORD, TABLE) if RECORD in rows.column_names else rows


def tfidf_answers(seen: Any, held: Any, truth: np.ndarray, **settings: Any) -> np.ndarray:
    """Answer the `held` rows from the features and the (rows,) classes or (rows, labels) flags of the `seen` ones."""
    if truth.ndim == 2:
        return np.stack([_has_label(seen, held, applies > 0) for applies in truth.T], 1)
    if len(set(truth)) < 2:
        return np.full(held.shape[0], truth[0])
    return linear_fit(seen, truth, **settings).predict(held)


def _has_label(seen: Any, held: Any, applies: np.ndarray) -> np.ndarray:
    """Fit one label against the rest, with the threshold that is best in cross-validation."""

    def margins(rows: np.ndarray, others: Any) -> np.ndarray:
        if len(set(applies[rows])) < 2 or not others.shape[0]:
            return np.zeros(others.shape[0])
        return linear_fit(seen[rows], applies[rows]).decision_function(others)

    folds, unseen = np.random.default_rng(0).permutation(len(applies)) % THRESHOLD_FOLDS, np.zeros(len(applies))
    for fold in range(THRESHOLD_FOLDS):
        unseen[folds == fold] = margins(folds != fold, seen[folds == fold])
    return margins(folds >= 0, held) >= best_f1(applies, unseen)[1]
