"""What a table's training rows have to say of a model: how boosting does, and whether a column gives the label away."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from datasets import Dataset
from sklearn.ensemble import HistGradientBoostingClassifier

from ...auditing.column_evidence import ColumnEvidence
from ...auditing.columns import leaks
from ...data.columns import LABEL, RECORD, TABLE, TEXT
from ...data.spooling import sample_of, values
from ..answers import Answers
from .base import MIN_ROWS, Check, unchecked

BOOSTED_VALUES, MAX_WIDTH, MAX_CLASSES = 1_000_000, 500, 10  # values are rows times inputs times trees per round
AUDITED_ROWS = 5000
LAST_CODE = 254  # of a category, that boosting takes


def boosting_hits(answers: Answers, train: Dataset) -> tuple[np.ndarray | None, int]:
    """Which of the answered rows gradient boosting gets right, if it can be fitted quickly; and from how many rows."""
    processor, classes = _table_of(answers).processor, answers.extract.model.config.num_labels
    train, held = _as_table(train), answers.records or answers.inputs
    if processor.shape[0] > MAX_WIDTH or classes > MAX_CLASSES:
        return None, 0
    rows = sample_of(train, BOOSTED_VALUES // processor.shape[0] // (classes - 1))
    labels, is_code = answers.spelled(list(values(rows, LABEL))), np.array(processor.holds_codes)

    def matrix(inputs: Sequence[object]) -> np.ndarray:
        found = processor.batch(processor.load(inputs))["input_values"].numpy()
        return np.where(is_code, found.clip(0, LAST_CODE), found)

    seen = matrix(list(values(rows, TABLE)))
    seen[:, np.isnan(seen).all(0)] = 0
    stops_early = len(rows) >= 10 * MIN_ROWS and np.unique(labels, return_counts=True)[1].min() > 1
    learner = HistGradientBoostingClassifier(categorical_features=is_code, early_stopping=stops_early, random_state=0)
    return learner.fit(seen, labels).predict(matrix(held)) == np.array(answers.labels), len(rows)


def leaking_columns(answers: Answers, train: Dataset) -> Check:
    model, train = _table_of(answers), _as_table(train)
    if len(train) < MIN_ROWS:
        return unchecked(f"To look for columns that give the label away takes {MIN_ROWS} training rows.")
    evidence, damped = (
        ColumnEvidence(sample_of(train, AUDITED_ROWS), model.processor),
        model.config.encoder_config.damped or {},
    )
    found = [lead for lead in leaks(evidence) if lead["stands_out"] and damped.get(lead["text"], 1)]
    opening = f"A quick audit of {len(evidence.labels):,} training rows finds"
    if not found:
        return {"passed": True, "summary": f"{opening} no column that gives the label away.", "leads": []}
    summary = (
        f"{opening} columns that each nearly give the label away: {', '.join(repr(lead['text']) for lead in found[:8])}"
        f"{', ...' * (len(found) > 8)}. Leave out any that is not known when the answer is needed."
    )
    return {"passed": False, "summary": summary, "leads": [{"text": lead["text"]} for lead in found]}


def _table_of(answers: Answers) -> Any:
    """The model, or its part for the columns beside a text."""
    return answers.extract.model.beside or answers.extract.model


def _as_table(rows: Dataset) -> Dataset:
    return rows.remove_columns(TEXT).rename_column(RECORD, TABLE) if RECORD in rows.column_names else rows
