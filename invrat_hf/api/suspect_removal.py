"""How `train` takes out a named suspect: by a ban, as an offset, or with environments built against it."""

import logging
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import numpy as np
import regex
from datasets import Dataset

from ..data.cells import labels_of, texts_of, with_column
from ..data.columns import SUSPECT, Columns
from ..data.environments.suspects import (
    MIN_NEUTRAL_ROWS,
    NO_MATCH,
    NOTHING_TO_LEARN,
    RARELY,
    neutral_counts,
    suspect_values,
    wordings,
)
from ..data.label_sets import label_flags, names_in
from ..data.splits import numbered
from ..errors import InvRatError
from ..options import EnvironmentOptions
from .environment_options import suspects_of

logger = logging.getLogger(__name__)

MAX_WORDINGS = 200


def ban_for(pattern: str, train: Dataset, columns: Columns, as_offset: bool) -> list[str]:
    """The wordings of a pattern that almost never disagrees with the label. None, if it can be taken out otherwise."""
    values = suspect_values(train, pattern, None, columns.text)
    counts = _neutral(values, train, columns, 1.0 if as_offset else 0.5)
    matching = len(values) - Counter(values)[NO_MATCH]
    if counts.sum() - counts.sum(1).max() >= max(MIN_NEUTRAL_ROWS, RARELY * matching * as_offset):
        return []
    terms = wordings(pattern, texts_of(train, columns.text))
    if not 0 < len(terms) <= MAX_WORDINGS or not all(regex.search(r"\w", term) for term in terms):
        return []
    logger.warning(
        "Hardly a row sets the suspect against the label, so training could not tell the two apart. Its wording is "
        f"banned instead, and no text is read with it: {', '.join(map(repr, terms[:10]))}{', ...' * (len(terms) > 10)}."
    )
    return terms


def _neutral(values: list[str], train: Dataset, columns: Columns, most: float) -> np.ndarray:
    """Return `neutral_counts`; where a row has several labels, for the label that the suspect tells best."""
    labels = labels_of(train, columns.label)
    questions = (
        label_flags(labels, dict(enumerate(names_in(labels, columns)))).T if columns.has_label_sets else [labels]
    )
    return min((neutral_counts(numbered(values), numbered(own), most) for own in questions), key=np.sum)


def with_offset(building: EnvironmentOptions, splits: dict[str, Dataset], columns: Columns) -> dict[str, Dataset]:
    """The rows with the suspect's value in a column of its own. All of them are kept."""
    train = splits["train"]
    values = suspects_of(building, train, columns)
    neutral = _neutral(values, train, columns, 1.0).sum()
    if neutral < max(MIN_NEUTRAL_ROWS, RARELY * len(train)):
        raise InvRatError(NOTHING_TO_LEARN)
    logger.info("The suspect is taken out: it explains what it can of each training label, and the votes the rest.")
    splits = splits | {"train": with_column(train, SUSPECT, values)}
    if "validation" in splits:
        with suppress(InvRatError):  # these rows lack the suspect or its column
            held = suspects_of(replace(building, infer_environments=False), splits["validation"], columns)
            splits["validation"] = with_column(splits["validation"], SUSPECT, held)
    return splits
