"""Check that labels are classes, and number them."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from ..errors import InvRatError
from .spelling import name_key, number

logger = logging.getLogger(__name__)

MAX_CLASSES = 1000
MAX_FRACTIONAL_CLASSES = 10  # half-star ratings are still classes
MAX_SCATTERED_INTEGER_CLASSES = 50
SAY_WHICH = (
    "If a row may have several, set `problem_type='multi_label_classification'`. If each is a class of its own, set "
    "`problem_type='single_label_classification'`."
)


def in_order(names: Collection[str]) -> list[str]:
    numbers = {name: value for name in names if (value := number(name)) is not None}
    return sorted(names, key=numbers.__getitem__) if len(numbers) == len(names) else sorted(names)


def class_names(labels: Sequence[str], may_be_lists: bool = True) -> list[str]:
    """The distinct labels of a training set, in numeric or alphabetical order."""
    counts = Counter(labels)
    numbers = {name: value for name in counts if (value := number(name)) is not None}
    numeric, names = len(numbers) == len(counts), in_order(counts)
    if len(names) < 2:
        raise InvRatError(
            f"Every training row has the label {names[0]!r}, and a classifier needs two classes or more. "
            "Add rows of another class, or name another column with `label_column`."
        )
    if may_be_lists and (combined := next((name for name in names if _combines_labels(name, counts)), None)):
        raise InvRatError(f"The label {combined!r} looks like several labels, as in multi-label data. {SAY_WHICH}")
    mostly_unique = len(names) > max(len(labels) / 2, 3)
    if numeric and (mostly_unique or _are_measurements(sorted(numbers.values()))):
        raise InvRatError(
            f"The labels are {len(names)} different numbers from {names[0]} to {names[-1]}, which looks like "
            "regression. Bin them into classes, such as low and high."
        )
    if mostly_unique:
        raise InvRatError(
            f"There are {len(names)} different labels in {len(labels)} rows, too few rows each to be classes. "
            "Check `label_column`, or merge the labels into fewer classes."
        )
    if len(names) > MAX_CLASSES:
        raise InvRatError(f"There are {len(names):,} classes, and the limit is {MAX_CLASSES:,}. Merge some.")
    return names


def label_numbers(
    labels: Sequence[str], id2label: Mapping[int, str], by_position: bool = True, rows: Sequence[int] | None = None
) -> list[int]:
    """Each label's class, by any spelling of its name. With `by_position`, `1` finds the second of named classes."""
    by_name = {name: place for place, name in id2label.items()}
    by_key = {name_key(name): place for name, place in by_name.items()}
    by_value = {value: place for name, place in by_name.items() if (value := number(name)) is not None}
    found = {}
    for label in dict.fromkeys(labels):
        value = number(label)
        if name_key(label) in by_key:
            found[label] = by_name.get(label, by_key[name_key(label)])
        elif value is not None and value in by_value:
            found[label] = by_value[value]
        elif by_position and not by_value and value is not None and value in id2label:
            found[label] = int(value)
            logger.info(f"Taking the label {label} to mean class number {int(value)}, {id2label[int(value)]!r}.")
        else:
            row = (rows or range(len(labels)))[labels.index(label)]
            raise InvRatError(
                f"Row {row + 1} has the label {label!r}, which is not one of the model's classes, "
                f"{list(by_name)}. Spell the labels as the training data does, or remove those rows."
            )
    return [found[label] for label in labels]


def _are_measurements(values: list[float]) -> bool:
    if not all(value.is_integer() for value in values):
        return len(values) > MAX_FRACTIONAL_CLASSES
    return len(values) > MAX_SCATTERED_INTEGER_CLASSES and values[-1] - values[0] >= 1.1 * len(values)


def _combines_labels(name: str, names: Mapping[str, int]) -> bool:
    if name.startswith("[") and name.endswith("]") and ("," in name or "'" in name or '"' in name):
        return True
    return joins_others(name, names, "[,;|]")


def joins_others(name: str, names: Collection[str], separator: str) -> bool:
    parts = [part.strip() for part in re.split(separator, name)]
    return len(parts) > 1 and all(part in names for part in parts)
