"""The columns of a table that may be shortcuts: leaks, ids, shifts and proxies."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas
from datasets import Dataset
from scipy.stats import beta, chi2_contingency

from ..cues.table import told_alone
from ..data.columns import ENV, LABEL, TABLE
from ..data.spooling import DESCRIBED_ROWS, sample_of, values
from ..fitting.additive import find_shifts
from ..fitting.shapes import Binned, binned_columns, fit_shapes
from ..model.inputs.table_columns import is_named_like_id

MAX_VALUES = 2_000_000
NO_ENVIRONMENT = "all"
RANGES = 16
FEW_ROWS = 30
Suspect = dict[str, Any]
# Shares of the way from chance to always right, from which a finding is listed and from which it stands out.
GIVES_AWAY = (0.55, 0.7)
BY_ITS_GAPS = (0.3, 0.5)
ORDERED = (0.03, 0.3)
PROXY = (0.2, 0.4)
CERTAIN = 0.88  # a value is decisive if it makes a class this certain
WITHOUT_EXCEPTION = 0.99  # the same, on the second look
NOT_BEFORE = 0.25  # of the rows that have two dates, from which one is taken to be written after the other
COMMON_CLASS = 0.6  # unless the class has a greater share of all rows
GAP_SPREAD = 0.5  # between environments, in the share of rows
VALUES_SHOWN = 8
LEVEL = 0.001
LEAK = "Leave it out if it is not known when the answer is needed."
STRONGEST = "No column tells more of the label. Is its value known when the answer is needed?"
ROW_ORDER = (
    "A model never sees it, but it may stand for a time or a source. Add that as a column and name it `env_column`, "
    "and do not split this file without shuffling it."
)


class Ranges(NamedTuple):
    groups: np.ndarray  # (rows,)
    names: dict[int, str]  # in the order of the values


class ColumnEvidence:
    """The counts that a table's audit needs, from standard rows and the processor of an additive model."""

    def __init__(self, rows: Dataset, processor: Any, most_rows: int = 0) -> None:
        most_rows = most_rows or min(DESCRIBED_ROWS, MAX_VALUES // len(processor.names))
        self.rows, self.processor = sample_of(rows, most_rows), processor
        self.names, self.total_rows = processor.names, len(rows)
        self.loaded = processor.load(list(values(self.rows, TABLE)))
        numbers = processor.batch(self.loaded)["input_values"]
        self.numbers, self.columns = (
            numbers.numpy(),
            binned_columns(processor.bins(numbers).numpy(), *processor.bin_layout),
        )
        self.labels, self.classes = _numbered(list(values(self.rows, LABEL)))
        given = values(self.rows, ENV) if ENV in self.rows.column_names else [None] * len(self.rows)
        self.environments, self.environment_names = _numbered([name or NO_ENVIRONMENT for name in given])

    def cells(self, place: int) -> list[Any]:
        return [row[self.names[place]] for row in self.loaded]

    def is_id(self, place: int) -> bool:
        """Say whether a column is an id: its values hardly recur, and it is named so, holds strings or counts up."""
        column, cells = self.processor.columns[place], self.cells(place)
        if column.get("is_date") or len(set(cells)) < max(0.9 * len(cells), FEW_ROWS):
            return False
        counts_up = column.get("whole") and column["range"][1] - column["range"][0] < 2 * self.total_rows
        return is_named_like_id(column["name"]) or "categories" in column or bool(counts_up)

    def groups(self, place: int) -> np.ndarray:
        """Return each row's group: its category, or one of a few ranges of a number."""
        column = self.columns[place]
        if not column.is_ordered or column.size <= RANGES:
            return column.bins.astype(int)
        return np.append((column.ranks * (RANGES - 1)).round().astype(int), RANGES)[column.bins]

    def ranges(self, place: int, groups: np.ndarray | None = None) -> Ranges:
        """Name each of a column's groups by its category, or by its lowest and its highest value."""
        groups, cells, names = self.groups(place) if groups is None else groups, self.cells(place), {}
        numbers = self.numbers[:, place] if self.columns[place].is_ordered else None
        for group in np.unique(groups).tolist():
            rows = np.flatnonzero(groups == group)
            ends = rows if numbers is None else rows[[numbers[rows].argmin(), numbers[rows].argmax()]]
            spelled = list(dict.fromkeys("missing" if cells[row] is None else _spelled(cells[row]) for row in ends))
            names[group] = " to ".join(spelled) if numbers is not None or len(spelled) == 1 else "other"
        return Ranges(groups, names)

    @cached_property
    def gaps(self) -> np.ndarray:
        """Whether each cell is missing, as (columns, rows)."""
        return np.array([[cell is None for cell in row.values()] for row in self.loaded]).T


def _numbered(names: list[str]) -> tuple[np.ndarray, list[str]]:
    numbers, distinct = pandas.factorize(np.array(names, dtype=object), sort=True)
    return numbers, distinct.tolist()


def _spelled(cell: Any) -> str:
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)


def column_suspects(evidence: ColumnEvidence, named: Sequence[int], false_discovery_rate: float) -> list[Suspect]:
    """Find the suspect columns, worst first. `named` are the places of the columns whose proxies are wanted."""
    found = [
        *(proxy for place in named for proxy in _proxies(evidence, place)),
        *(leaks(evidence) or _strongest(evidence)),
    ]
    if len(evidence.environment_names) > 1:
        found += [*_shifts(evidence, false_discovery_rate), *_telling_gaps(evidence)]
    return sorted([*found, *_orders(evidence)], key=lambda suspect: not suspect["stands_out"])


def _strongest(evidence: ColumnEvidence) -> list[Suspect]:
    """Name the column that tells most: where none gives the label away, it is still worth a question."""
    places = [place for place in range(len(evidence.names)) if not evidence.is_id(place)]
    gains = {place: _gain(evidence.groups(place), evidence.labels) for place in places}
    return [
        _suspect(evidence.names[place], "strongest", False, STRONGEST)
        | _against_label(evidence, evidence.ranges(place), gains[place])
        for place in sorted(places, key=gains.__getitem__)[-1:]
    ]


def leaks(evidence: ColumnEvidence) -> list[Suspect]:
    """Find the columns that give the label away, and then look again at those that would be left without them."""
    found = {lead["text"]: lead for lead in _first_look(evidence)}
    leaking = [evidence.names.index(name) for name, lead in found.items() if lead["stands_out"]]
    for place, name in enumerate(evidence.names):
        if leaking and place not in leaking and not evidence.is_id(place):
            gain = _gain(evidence.groups(place), evidence.labels)
            if gain >= ORDERED[0] and (reason := _second_look(evidence, place, leaking)):
                suspect = _suspect(name, "leak", True, f"{reason} {LEAK}")
                found[name] = suspect | _against_label(evidence, evidence.ranges(place), gain)
    return sorted(found.values(), key=lambda suspect: -suspect["accuracy_alone"])


def _second_look(evidence: ColumnEvidence, place: int, leaking: Sequence[int]) -> str | None:
    """Say why a column seems to record the outcome too, in a table where the `leaking` ones do.

    A record of a rare outcome, or the date of what followed one, tells little alone. But no cause settles the outcome
    without exception in hundreds of rows, and none comes after it.
    """
    outcomes = {"the label": evidence.labels}
    for leak in leaking:  # a leak may record the outcome more exactly than the label does
        groups = evidence.groups(leak)
        table = _table(groups, evidence.labels, len(evidence.classes))
        outcomes[f"what {evidence.names[leak]!r} says of the label"] = (table / table.sum(0)).argmax(1)[groups]
    ways = (_by_gaps(evidence.gaps[place].astype(int)), evidence.ranges(place))
    for (name, outcome), ranges in product(outcomes.items(), ways):
        if (group := _decisive(ranges.groups, outcome, WITHOUT_EXCEPTION)) is not None:
            rows = (ranges.groups == group).sum()
            return f"In the {rows:,} rows where it is {ranges.names[group]}, {name} hardly ever varies."
    for leak in leaking:
        if evidence.processor.columns[place].get("is_date") and evidence.processor.columns[leak].get("is_date"):
            both = ~evidence.gaps[place] & ~evidence.gaps[leak]
            is_later = evidence.numbers[both, place] >= evidence.numbers[both, leak]
            if both.sum() >= FEW_ROWS and is_later.mean() >= NOT_BEFORE:
                return (
                    f"In {is_later.mean():.0%} of the rows that have both, it is no earlier than "
                    f"{evidence.names[leak]!r}, which gives the label away."
                )
    return None


def _first_look(evidence: ColumnEvidence) -> list[Suspect]:
    found = []
    for place, name in enumerate(evidence.names):
        if evidence.is_id(place):
            continue
        groups, gaps = evidence.groups(place), evidence.gaps[place].astype(int)
        gain, by_gaps = _gain(groups, evidence.labels), _gain(gaps, evidence.labels)
        decisive = _decisive(groups, evidence.labels)
        if gain >= GIVES_AWAY[0] or by_gaps >= BY_ITS_GAPS[0] or decisive is not None:
            is_of_gaps = by_gaps >= max(BY_ITS_GAPS[0], 0.9 * gain)
            ranges = _by_gaps(gaps) if is_of_gaps else evidence.ranges(place)
            note = "Whether it is filled in tells the label. " if is_of_gaps else ""
            if gain < GIVES_AWAY[0] and decisive is not None:
                note += (
                    f"With {ranges.names[ranges.groups[(groups == decisive).argmax()]]} the label is nearly certain. "
                )
            stands_out = gain >= GIVES_AWAY[1] or by_gaps >= BY_ITS_GAPS[1]
            found.append(_suspect(name, "leak", stands_out, note + LEAK) | _against_label(evidence, ranges, gain))
    return found


def _orders(evidence: ColumnEvidence) -> Iterator[Suspect]:
    """Find the ids whose order tells the label, and test the rows' own order too."""
    ranks = {"row order": np.arange(len(evidence.labels))}
    for place, name in enumerate(evidence.names):
        if evidence.is_id(place):
            keys = [
                (isinstance(cell, str), len(cell) if isinstance(cell, str) else 0, cell or 0)
                for cell in evidence.cells(place)
            ]
            ranks[name] = np.argsort(sorted(range(len(keys)), key=keys.__getitem__))
    for place, (name, rank) in enumerate(ranks.items()):
        parts = rank * VALUES_SHOWN // len(rank)
        if (gain := _gain(parts, evidence.labels)) >= ORDERED[0] and _is_linked(parts, evidence.labels):
            if place:
                suspect = _suspect(
                    name, "id", gain >= ORDERED[1], "It only names the rows, yet its order tells the label."
                )
            else:
                suspect = _suspect(name, "order", gain >= ORDERED[1], ROW_ORDER) | {"repair": {}}
            names = {part: f"part {part + 1} of {VALUES_SHOWN}" for part in np.unique(parts).tolist()}
            yield suspect | _against_label(evidence, Ranges(parts, names), gain)


def _shifts(evidence: ColumnEvidence, rate: float) -> Iterator[Suspect]:
    source = Binned(evidence.environments, len(evidence.environment_names), is_nuisance=True)
    offsets = np.zeros((len(evidence.labels), len(evidence.classes)))
    shapes = fit_shapes([*evidence.columns, source], evidence.labels, offsets)
    for shift in find_shifts(evidence.columns, evidence.labels, offsets, shapes, source, rate):
        (low, weakest), *_, (high, strongest) = sorted((gain, place) for place, gain in shift.gains.items())
        names = evidence.environment_names
        note = (
            f"Training with these environments keeps {shift.trust:.0%} of its weight, since it counts {high:.1f} "
            f"times as much as usual in {names[strongest]!r}, and {low:.1f} times in {names[weakest]!r}."
        )
        yield _suspect(evidence.names[shift.column], "shift", shift.trust < 0.5, note) | {"q_value": shift.q_value}


def _telling_gaps(evidence: ColumnEvidence) -> Iterator[Suspect]:
    environments, sizes = evidence.environments, np.bincount(evidence.environments)
    for place, column in enumerate(evidence.columns):
        gaps, spelled = evidence.gaps[place], "missing"
        if column.is_ordered and column.size > 2 * RANGES and column.counts[0] > 10 * column.counts[1:-1].mean():
            lowest = evidence.cells(place)[column.bins.argmin()]
            gaps, spelled = gaps | (column.bins == 0), f"missing or {lowest}"  # as 0 or -999 often stands for
        shares = (np.bincount(environments, gaps) / sizes)[sizes >= FEW_ROWS]
        if len(shares) > 1 and np.ptp(shares) >= GAP_SPREAD:
            note = (
                f"It is {spelled} in {shares.min():.0%} of one environment's rows and {shares.max():.0%} of another's, "
                "which tells a model where a row is from. Training with these environments takes away that gain."
            )
            counts = _counts(
                Ranges(environments, dict(enumerate(evidence.environment_names))), gaps, ["filled in", spelled]
            )
            stands_out = _is_linked(environments, evidence.labels)
            yield _suspect(evidence.names[place], "gaps", stands_out, note) | {"counts": counts}


def _proxies(evidence: ColumnEvidence, named: int) -> Iterator[Suspect]:
    name, coarse = evidence.names[named], evidence.columns[named].coarse
    spelled, repair = evidence.ranges(named, coarse), {"repair": {"suspect_column": name}}
    values, numbers = np.unique([spelled.names[group] for group in coarse.tolist()], return_inverse=True)
    gains = {place: _gain(evidence.groups(place), numbers) for place in range(len(evidence.names)) if place != named}
    for place in sorted((place for place in gains if gains[place] >= PROXY[0]), key=lambda place: -gains[place]):
        accuracy = (gains[place] * (len(values) - 1) + 1) / len(values)
        note = (
            f"This alone tells {name!r} in {100 * accuracy:.0f} of 100 cases, where guessing gets "
            f"{100 / len(values):.0f}, so leaving that column out is not enough."
        )
        counts = _counts(evidence.ranges(place), numbers, values.tolist())
        yield _suspect(evidence.names[place], "proxy", gains[place] >= PROXY[1], note) | repair | {"counts": counts}
    suspect = _suspect(name, "column", _is_linked(coarse, evidence.labels), "It is the suspect that was named.")
    yield suspect | repair | _against_label(evidence, spelled, _gain(coarse, evidence.labels))


def _suspect(name: str, kind: str, stands_out: bool, note: str) -> Suspect:
    repair = {"ignore_columns": [name]}
    return {"text": name, "kind": kind, "stands_out": bool(stands_out), "note": note, "repair": repair}


def _against_label(evidence: ColumnEvidence, ranges: Ranges, gain: float) -> Suspect:
    classes = len(evidence.classes)
    counts = _counts(ranges, evidence.labels, evidence.classes)
    return {
        "counts": counts,
        "accuracy_alone": (gain * (classes - 1) + 1) / classes,
        "accuracy_of_guessing": 1 / classes,
    }


def _counts(ranges: Ranges, numbers: np.ndarray, classes: Sequence[str]) -> dict[str, dict[str, int]]:
    """Count the labels in the commonest groups, in the groups' own order."""
    table = pandas.DataFrame(_table(ranges.groups, numbers.astype(int), len(classes)), columns=list(classes))
    table = table.loc[list(ranges.names)].groupby(ranges.names, sort=False).sum()
    return table[table.sum(axis=1).rank(method="first", ascending=False) <= 2 * RANGES].to_dict("index")


def _by_gaps(gaps: np.ndarray) -> Ranges:
    return Ranges(gaps, {gap: "missing" if gap else "filled in" for gap in np.unique(gaps).tolist()})


def _table(groups: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    return np.bincount(groups * classes + labels, minlength=(groups.max() + 1) * classes).reshape(-1, classes)


def _gain(groups: np.ndarray, labels: np.ndarray) -> float:
    classes = int(labels.max()) + 1
    return (told_alone(groups, labels) * classes - 1) / max(classes - 1, 1)


def _is_linked(groups: np.ndarray, labels: np.ndarray) -> bool:
    table = _table(groups, labels, labels.max() + 1)
    return bool(chi2_contingency(table[table.any(1)][:, table.any(0)], correction=False).pvalue < LEVEL)


def _decisive(groups: np.ndarray, labels: np.ndarray, certainty: float = CERTAIN) -> int | None:
    """Return the largest group in which a class that is not common anyway is nearly certain."""
    table = _table(groups, labels, labels.max() + 1)
    sizes = table.sum(1, keepdims=True)
    at_least = beta.ppf(0.05, table + 0.5, sizes - table + 0.5)
    found = ((at_least >= certainty) & (table.sum(0) <= COMMON_CLASS * len(labels)) & (sizes >= FEW_ROWS)).any(1)
    return int((sizes[:, 0] * found).argmax()) if found.any() else None
