"""Rows with any number of labels. In standard rows a set of them is a sorted JSON list, as text."""

import json
import logging
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from datasets import ClassLabel, Dataset

from ..errors import InvRatError
from ..model.inputs.problem_types import MULTI_LABEL
from .cells import with_column
from .columns import Columns, label_column
from .labels import class_names, in_order, label_numbers
from .spelling import commonest_spellings, spell
from .spooling import values

logger = logging.getLogger(__name__)

MAX_LABELS = 200
SEPARATORS = {"|": r"\|", ";": ";", ",": ",", "+": r"(?<=\w) ?\+ ?(?=\w)"}  # the first that occurs; "C++" has none
_ITEM = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\d+(?:\.0*)?"""
_LIST = re.compile(rf"\[\s*(?:(?>{_ITEM})[\s,]*)*\]")  # as JSON, Python or NumPy writes one


def holds_lists(rows: Dataset, column: str) -> bool:
    """Whether the labels are lists, or were before they were saved as text. One-hot lists are classes."""
    if (found := label_column(rows.column_names, column)) is None:
        return False
    lists = []
    for cell in values(rows, found):
        if cell not in (None, ""):
            if (listed := _as_list(cell)) is None:
                return False
            lists.append(listed)
    return bool(lists) and not (_are_flags(lists) and all(sum(map(float, listed)) == 1 for listed in lists))


def with_label_sets(rows: Dataset, column: str, source: str) -> Dataset:
    """From lists of names, of numbers or of zeros and ones, or from cells such as `billing, urgent`."""
    found = label_column(rows.column_names, column)
    cells = [] if found is None else list(values(rows, found))
    if found is None or all(cell in (None, "") for cell in cells):
        return rows
    if blank := sum(cell in (None, "") for cell in cells):
        logger.warning(f"{blank:,} rows of {source} have nothing in column {found!r}, so no label applies to them.")
    plain = [text for cell in cells if _as_list(cell) is None and (text := spell(cell))]
    mark = next((mark for mark, pattern in SEPARATORS.items() if any(re.search(pattern, text) for text in plain)), "|")
    lists = [
        re.split(SEPARATORS[mark], spell(cell) or "") if (listed := _as_list(cell)) is None else listed
        for cell in cells
    ]
    if isinstance(feature := getattr(rows.features[found], "feature", None), ClassLabel):
        lists = [[feature.names[number] for number in listed] for listed in lists]
    elif not plain and _are_flags([cell for cell in lists if cell != [""]]):
        lists = [[place for place, flag in enumerate(listed) if flag and float(flag)] for listed in lists]
    names = [[name for item in listed if (name := (spell(item) or "").strip())] for listed in lists]
    usual = commonest_spellings(name for listed in names for name in listed)
    return with_column(rows, found, [spelled_set(map(usual.__getitem__, listed)) for listed in names])


def spelled_set(names: Iterable[str]) -> str:
    return json.dumps(sorted(set(names)), ensure_ascii=False)


def members(label_set: str) -> list[str]:
    return json.loads(label_set)


def names_in(labels: Sequence[str], columns: Columns) -> list[str]:
    """The classes or the distinct labels of a training set."""
    return _label_names(labels) if columns.has_label_sets else class_names(labels, columns.problem_type is None)


def _label_names(sets: Sequence[str]) -> list[str]:
    names = in_order({name for spelled in set(sets) for name in members(spelled)})
    if len(names) < 2:
        raise InvRatError(f"The training rows have only the labels {names}. Give each row a class, such as yes or no.")
    if len(names) > MAX_LABELS:
        raise InvRatError(
            f"There are {len(names):,} labels, and the limit is {MAX_LABELS} where a row may have several. Drop the "
            f"rarest, or check that a cell's labels are set apart by one of {' '.join(SEPARATORS)}"
        )
    return names


def label_flags(sets: Sequence[str], id2label: Mapping[int, str], by_position: bool = False) -> np.ndarray:
    """(rows, labels): whether each applies."""
    pairs = [(row, name) for row, spelled in enumerate(sets) for name in members(spelled)]
    rows, names = [row for row, _ in pairs], [name for _, name in pairs]
    flags = np.zeros((len(sets), len(id2label)), dtype=bool)
    flags[rows, label_numbers(names, id2label, by_position, rows)] = True
    return flags


def rarest_labels(sets: Sequence[str]) -> list[str]:
    """One for each row, by which rows are held out in proportion. Many a whole set occurs only once."""
    lists = list(map(members, sets))
    counts = Counter(name for listed in lists for name in listed)
    return [min(listed, key=counts.__getitem__, default="") for listed in lists]


def _as_list(cell: Any) -> list[Any] | None:
    if not (isinstance(cell, str) and _LIST.fullmatch(cell.strip())):
        return cell if isinstance(cell, list) else None
    try:
        return json.loads(cell)
    except ValueError:
        return [item[1:-1] if item[0] in "'\"" else int(float(item)) for item in re.findall(_ITEM, cell)]


def _are_flags(lists: Sequence[list[Any]]) -> bool:
    is_grid = len(set(map(len, lists))) == 1 and len(lists[0]) > 1
    return is_grid and all(item in (0, 1) for listed in lists for item in listed)


def problem_type_of(train: Any, columns: Columns) -> str | None:
    """What the user said, or else what the training rows' labels show beyond doubt."""
    if columns.problem_type is None and isinstance(train, Dataset) and holds_lists(train, columns.label):
        logger.info("The labels are lists, so a row may have any number of them.")
        return MULTI_LABEL
    return columns.problem_type
