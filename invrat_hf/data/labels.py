"""Class names and numbers, cells that hold several labels, and what is doubtful about a file's labels."""

import json
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
from datasets import ClassLabel, Dataset

from ..errors import InvRatError
from ..model.inputs.kinds import MULTI_LABEL
from .cells import with_column
from .columns import Columns, commonest_spellings, flag_columns, label_column, name_key, number, spell
from .label_cells import are_one_hot, as_flag, is_object, listed_labels, single_labels
from .spooling import values

logger = logging.getLogger(__name__)


MAX_CLASSES = 1000
MAX_FRACTIONAL_CLASSES = 10  # half-star ratings are still classes
MAX_SCATTERED_INTEGER_CLASSES = 50
SAY_WHICH = (
    "If a row may have several, set `problem_type='multi_label_classification'`. If each is a class of its own, set "
    "`problem_type='single_label_classification'`."
)
MAX_LABELS = 200
# Cells are cut at the first that occurs. "C++" and "C#" have none.
SEPARATORS = {"|": r"\|", ";": ";", ",": ",", "+": r"(?<=\w) ?\+ ?(?=\w)", "#": r"(?<=\w)#(?=\w)"}
_JOINERS = "|".join([*SEPARATORS.values(), "&", "/"])  # between two classes' names, in what may be no class of its own
MAX_ENVIRONMENTS = 1000
FEW_ROWS = 100
FEW_WITH_LABEL = 10
MIX_DIFFERENCE = 0.1  # in a class's share of an environment
NAMES_SHOWN = 5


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
    """Find each label's class, by any spelling. With `by_position`, `1` finds the second of named classes."""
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
    if name.startswith(("[", "{")) and name.endswith(("]", "}")) and re.search("[,'\"]", name):
        return True
    return joins_others(name, names, _JOINERS)


def joins_others(name: str, names: Collection[str], separator: str) -> bool:
    parts = [part.strip() for part in re.split(separator, name)]
    return len(parts) > 1 and all(part in names for part in parts)


def holds_lists(rows: Dataset, column: str) -> bool:
    """Say whether the labels are lists, or were before they were saved as text. Flags with one 1 a row are classes."""
    if (found := label_column(rows.column_names, column)) is None:
        return bool(flag_columns(rows.column_names, column))
    lists, has_names, has_objects = [], False, False
    for cell in values(rows, found):
        if (listed := listed_labels(cell, f"Column {found!r}")) is not None:
            lists.append(listed)
            has_objects |= is_object(cell)
        elif cell not in (None, ""):
            has_names = True
    if has_objects:  # beside which Label Studio writes a single choice as its plain name
        return any(len(listed) != 1 for listed in lists)
    return bool(lists) and not has_names and not are_one_hot(lists)


def with_single_labels(rows: Dataset, column: str, source: str) -> Dataset:
    """Read labels that are written as a list or an object of one, such as `['spam']`."""
    found = label_column(rows.column_names, column)
    if found is None or not any(isinstance(cell, str) and cell.startswith(("[", "{")) for cell in values(rows, found)):
        return rows
    labels = single_labels(list(values(rows, found)), f"Column {found!r} of {source}")
    return with_column(rows, found, list(map(spell, labels)))


def with_label_sets(rows: Dataset, columns: Columns, source: str, is_scored: bool = False) -> Dataset:
    """Read lists of names, of numbers or of zeros and ones, cells such as `billing, urgent`, or a column for each."""
    if flagged := flag_columns(rows.column_names, columns.label):
        return with_column(rows, columns.label, _flagged_sets(rows, flagged, source)).remove_columns(flagged)
    found = label_column(rows.column_names, columns.label)
    cells = [] if found is None else list(values(rows, found))
    if found is None or all(cell in (None, "") for cell in cells):
        return rows
    if blank := sum(cell in (None, "") for cell in cells):
        logger.warning(f"{blank:,} rows of {source} have nothing in column {found!r}, so no label applies to them.")
    where = f"Column {found!r} of {source}"
    given = [listed_labels(cell, where) for cell in cells]
    plain = {spell(cell) or "" for cell, listed in zip(cells, given, strict=True) if listed is None} - {""}
    if columns.known_labels:
        parts = _by_known(plain, columns.known_labels)
    elif any(map(is_object, cells)):
        parts = {name: [name] for name in plain}
    else:
        parts = _by_separator(plain, where)
    lists = [
        parts.get(spell(cell) or "", []) if listed is None else listed
        for cell, listed in zip(cells, given, strict=True)
    ]
    filled = [listed for listed, cell in zip(lists, cells, strict=True) if cell not in (None, "")]
    if isinstance(feature := getattr(rows.features[found], "feature", None), ClassLabel):
        lists = [[feature.names[place] for place in listed] for listed in lists]
    elif _are_flags(filled):
        _check_flags(filled, where)
        lists = [[place for place, flag in enumerate(listed) if as_flag(flag) == 1] for listed in lists]
    elif odd := next((row for row in filled if any(isinstance(item, float) and item % 1 > 0 for item in row)), None):
        raise InvRatError(
            f"{where} has {str(odd)[:80]}, which lists no labels. Turn probabilities into flags of 0 or 1, or if each "
            "cell is a class, set `problem_type='single_label_classification'`."
        )
    names = [[name for item in listed if (name := (spell(item) or "").strip())] for listed in lists]
    usual = commonest_spellings(name for listed in names for name in listed)
    sets = [spelled_set(map(usual.__getitem__, listed)) for listed in names]
    return with_column(rows, found, known_only(sets, columns.known_labels, source) if is_scored else sets)


def _flagged_sets(rows: Dataset, names: Sequence[str], source: str) -> list[str]:
    flags = [[as_flag(cell) for cell in values(rows, name)] for name in names]
    for name, own in zip(names, flags, strict=True):
        if odd := [row for row, flag in enumerate(own) if flag not in (0, 1)]:
            raise InvRatError(
                f"Row {odd[0] + 1} of {source} has {rows[odd[0]][name]!r} in column {name!r}. Make each flag 0 or 1, "
                "or remove the rows in which one is unknown."
            )
    return [spelled_set(compress(names, row)) for row in zip(*flags, strict=True)]


def _cut(text: str, mark: str) -> list[str]:
    return [part.strip() for part in re.split(SEPARATORS[mark], text)]


def _by_separator(cells: Collection[str], where: str) -> dict[str, list[str]]:
    """Cut training cells at the first separator that occurs. Any other must be a part of the labels' names."""
    marks = list(SEPARATORS)
    if not any(joins_others(text, cells, SEPARATORS["#"]) for text in cells):
        marks.remove("#")  # doccano's separator, which names such as FOOD#QUALITY have too
    mark = next((mark for mark in marks if any(re.search(SEPARATORS[mark], text) for text in cells)), "|")
    parts = {text: _cut(text, mark) for text in cells}
    names = {name_key(name): name for listed in parts.values() for name in listed}
    for other in marks:
        if len({name_key(part) for name in names.values() for part in _cut(name, other)}) < len(names):
            examples = (min(text for text in cells if len(_cut(text, own)) > 1) for own in (mark, other))
            raise InvRatError(
                f"{where} sets labels apart by both {mark} and {other} as in {' and '.join(map(repr, examples))}. "
                "Use one separator throughout."
            )
    if all(len(listed) == 1 for listed in parts.values()) and (
        joined := sorted(text for text in cells if joins_others(text, cells, r"[\W_]+"))
    ):
        raise InvRatError(
            f"{where} has {joined[0]!r}, which looks like several labels with a separator that is not known. Set them "
            f"apart by one of {' '.join(SEPARATORS)} or write each cell as a list."
        )
    return parts


def _by_known(cells: Collection[str], known: Collection[str]) -> dict[str, list[str]]:
    """Cut each cell at whichever separators give labels that the model has, so that any file reads alike."""
    keys, anywhere = set(map(name_key, known)), re.compile(f"({'|'.join(SEPARATORS.values())})")

    def labels_in(text: str) -> list[str]:
        pieces, labels = anywhere.split(text), []  # with the separators between them
        while pieces:
            ends = (end for end in range(len(pieces), 0, -2) if name_key("".join(pieces[:end])) in keys)
            end = next(ends, 1)  # the longest name that is known
            labels.append("".join(pieces[:end]).strip())
            pieces = pieces[end + 1 :]
        return labels

    return {text: labels_in(text) for text in cells}


def spelled_set(names: Iterable[str]) -> str:
    return json.dumps(sorted(set(names)), ensure_ascii=False)


def members(label_set: str) -> list[str]:
    return json.loads(label_set)


def label_names(sets: Sequence[str]) -> list[str]:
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


def known_only(sets: Sequence[str], known: Collection[str], source: str) -> list[str]:
    """Leave out the labels that a model has not learned, so that the others can still be scored."""
    keys, lists = set(map(name_key, known)), list(map(members, sets))
    counts = Counter(name for listed in lists for name in listed)
    unknown = {name for name in counts if name_key(name) not in keys and number(name) is None}
    if not unknown or unknown == set(counts):  # then they are spelled otherwise, which is refused
        return list(sets)
    named = ", ".join(f"{name[:60]!r} ({counts[name]:,} rows)" for name in sorted(unknown)[:5])
    logger.warning(f"The model has not learned these labels of {source}, which are not scored: {named}.")
    return [spelled_set(set(listed) - unknown) for listed in lists]


def rarest_labels(sets: Sequence[str]) -> list[str]:
    """Return each row's rarest label, by which rows are held out in proportion. Many a whole set occurs once."""
    lists = list(map(members, sets))
    counts = Counter(name for listed in lists for name in listed)
    return [min(listed, key=counts.__getitem__, default="") for listed in lists]


def _are_flags(lists: Sequence[list[Any]]) -> bool:
    """Say whether the lists have a place for each label. Lists of the labels' own numbers repeat none, and differ."""
    if not lists:
        return False
    width = Counter(map(len, lists)).most_common(1)[0][0]
    rows = Counter(tuple(map(str, listed)) for listed in lists)
    flags = {row: list(map(as_flag, row)) for row in rows}
    regular = [row for row in rows if len(row) == width > 1 and set(flags[row]) <= {-1, 0, 1}]
    if len(regular) == len(rows) and not any(isinstance(item, str) for listed in lists for item in listed):
        return True
    cannot_be_numbers = any(len(set(flags[row])) < width or -1 in flags[row] for row in regular)
    return cannot_be_numbers and sum(rows[row] for row in regular) > len(lists) / 2


def _check_flags(lists: Sequence[list[Any]], where: str) -> None:
    """Allow 0 for no, or -1 where there is no 0."""
    width = Counter(map(len, lists)).most_common(1)[0][0]
    allowed = {1, 0 if any(as_flag(item) == 0 for listed in lists for item in listed) else -1}
    if odd := next((listed for listed in lists if len(listed) != width or set(map(as_flag, listed)) - allowed), None):
        raise InvRatError(
            f"{where} has {width} flags of 0 or 1 in most rows, and {str(odd)[:80]} in another. Make each flag 0 or 1, "
            "or remove the rows in which one is unknown."
        )


def problem_type_of(train: Any, columns: Columns) -> str | None:
    """What the user said, or else what the training rows' labels show beyond doubt."""
    if columns.problem_type is None and isinstance(train, Dataset) and holds_lists(train, columns.label):
        logger.info("The labels are lists, so a row may have any number of them.")
        return MULTI_LABEL
    return columns.problem_type


def too_many_environments(count: int, rows: int) -> bool:
    return count > min(MAX_ENVIRONMENTS, max(rows / 2, 2))


def label_warnings(labels: Sequence[str], environments: Sequence[str | None], balanced: bool = False) -> list[str]:
    """Warn about the labels. `environments` is empty if there are none. `balanced` is `balance_labels`."""
    warnings, classes = [], Counter(labels)
    if rare := [name for name, size in classes.items() if size < 3 and size < max(classes.values()) / 2.5]:
        warnings.append(f"The labels {_listed(rare)} have under 3 rows each. Are they typing errors, or totals?")
    pairs = Counter(pair for pair in zip(environments, labels, strict=False) if pair[0] is not None)
    sizes = Counter(name for name in environments if name is not None)
    if not 1 < len(sizes) <= MAX_ENVIRONMENTS or not 1 < len(classes) <= MAX_CLASSES or not pairs:
        return warnings

    table = np.array([[pairs[name, label] for label in classes] for name in sizes])
    table = table[:, table.any(0)]
    if tiny := [name for name, size in sizes.items() if size < min(FEW_ROWS, max(sizes.values()) / 10)]:
        warnings.append(
            f"The environments {_listed(tiny)} are tiny, under {FEW_ROWS} rows each, and will mostly add noise. "
            f"Merge them with `env_min_rows={FEW_ROWS}`."
        )
    shares, overall = table / table.sum(1, keepdims=True), table.sum(0) / table.sum()
    if 1 - table.max(1).sum() / table.sum() < 0.1 * (1 - overall.max()):
        warnings.append(
            "The environment is the label, or nearly: knowing it leaves nothing for the words to explain. "
            "Choose an `env_column` in each of whose values every class occurs."
        )
    elif not balanced and np.ptp(shares, axis=0).max() > MIX_DIFFERENCE and _is_beyond_chance(table):
        warnings.append(
            "The mix of labels differs between environments, which rewards words that reveal the environment. If "
            "that comes from how the rows were collected, train with `balance_labels`; if it comes from the cause "
            "itself, do not."
        )
    return warnings


def _is_beyond_chance(table: np.ndarray) -> bool:
    from scipy.stats import chi2_contingency  # slow to import, and seldom needed

    return bool(chi2_contingency(table, correction=False).pvalue < 0.001)


def label_set_warnings(counts: Mapping[str, int]) -> list[str]:
    """Warn about rare labels, given the number of rows with each."""
    rare = [name for name, count in counts.items() if count < FEW_WITH_LABEL]
    if not rare:
        return []
    return [f"The labels {_listed(rare)} have under {FEW_WITH_LABEL} rows each, too few to learn from."]


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(repr(name[:60]) for name in names[:NAMES_SHOWN]) + more
