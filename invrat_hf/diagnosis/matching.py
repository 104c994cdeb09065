"""Match a classifier's names for its answers to a file's classes."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas
from scipy.optimize import linear_sum_assignment

from ..data.columns import name_key

logger = logging.getLogger(__name__)


def as_classes(answers: Sequence[str], classes: Sequence[str], truth: np.ndarray) -> np.ndarray:
    """Number the answers as the classes, or -1. Where the names are others, the answers to old rows show which.

    Args:
        truth: (answers,); the old rows' classes, and -1 at the new rows.
    """
    said, names = pandas.factorize(np.array(answers, dtype=object))
    known = {name_key(name): place for place, name in enumerate(classes)}
    numbers = np.array([known.get(name_key(name), -1) for name in names])
    # A function's probabilities are named by their places, and its "1" need not be the class of that name.
    may_be_places = all(name.isdecimal() and int(name) < len(classes) for name in names)
    may_be_places &= set(known) != {str(place) for place in range(len(classes))}
    if not ((numbers < 0).all() or may_be_places):
        return np.asarray(numbers[said])

    counts = np.zeros((len(names), len(classes)))
    np.add.at(counts, (said, truth), truth >= 0)
    theirs, ours = linear_sum_assignment(counts, maximize=True)
    if counts[theirs, ours].sum() > (numbers[said] == truth)[truth >= 0].sum():
        numbers[:] = -1
        numbers[theirs] = ours
        pairs = ", ".join(f"{names[one]!r} as {classes[other]!r}" for one, other in zip(theirs, ours, strict=True))
        logger.warning(f"The model's labels are not the files'. By its answers to the old rows, reading {pairs}.")
    return np.asarray(numbers[said])
