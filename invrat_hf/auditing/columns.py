"""The suspects in a table: columns that give the label away, ids, telling gaps, shifting links and proxies."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.stats import beta, chi2_contingency

from ..cues.association import told_alone
from ..model.inputs.table_columns import is_named_like_id
from ..tabular.additive import find_shifts
from ..tabular.bins import Binned
from ..tabular.shapes import fit_shapes
from .column_evidence import ColumnEvidence

Suspect = dict[str, Any]

# Shares of the way from chance to always right, from which a finding is listed and from which it stands out.
GIVES_AWAY, BY_ITS_GAPS, ORDERED, PROXY = (0.55, 0.7), (0.3, 0.5), (0.03, 0.3), (0.2, 0.4)
CERTAIN, COMMON_CLASS, FEW_ROWS = 0.88, 0.6, 30  # a value is decisive if it makes a class that certain from that common
GAP_SPREAD = 0.5  # between environments, in the share of rows
RANGES, VALUES_SHOWN, LEVEL = 16, 8, 0.001
LEAK = "Leave it out if it is not known when the answer is needed."
ROW_ORDER = (
    "A model never sees it, but it may stand for a time or a source. Add that as a column and name it `env_column`, "
    "and do not split this file without shuffling it."
)


def column_suspects(evidence: ColumnEvidence, named: int | None, false_discovery_rate: float) -> list[Suspect]:
    """Worst first. `named` is the place of a column whose proxies are wanted."""
    found = [*([] if named is None else _proxies(evidence, named)), *leaks(evidence)]
    if len(evidence.environment_names) > 1:
        found += [*_shifts(evidence, false_discovery_rate), *_telling_gaps(evidence)]
    return sorted([*found, *_orders(evidence)], key=lambda suspect: not suspect["stands_out"])


def leaks(evidence: ColumnEvidence) -> list[Suspect]:
    found = []
    for place, name in enumerate(evidence.names):
        if _is_id(evidence, place):
            continue
        groups, gaps = _groups(evidence.columns[place]), evidence.gaps[place].astype(int)
        gain, by_gaps = _gain(groups, evidence.labels), _gain(gaps, evidence.labels)
        decisive = _decisive(groups, evidence.labels)
        if gain >= GIVES_AWAY[0] or by_gaps >= BY_ITS_GAPS[0] or decisive is not None:
            is_of_gaps = by_gaps >= max(BY_ITS_GAPS[0], 0.9 * gain)
            names = _named_gaps(gaps) if is_of_gaps else _named_groups(evidence, place, groups)
            note = "Whether it is filled in tells the label. " * is_of_gaps
            if gain < GIVES_AWAY[0] and decisive is not None:
                note += f"With {names[(groups == decisive).argmax()]} the label is nearly certain. "
            stands_out = gain >= GIVES_AWAY[1] or by_gaps >= BY_ITS_GAPS[1]
            found.append(_suspect(name, "leak", stands_out, note + LEAK) | _against_label(evidence, names, gain))
    return sorted(found, key=lambda suspect: -suspect["accuracy_alone"])


def _orders(evidence: ColumnEvidence) -> Iterator[Suspect]:
    """The ids, and the rows' own order."""
    ranks = {"row order": np.arange(len(evidence.labels))}
    for place, name in enumerate(evidence.names):
        if _is_id(evidence, place):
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
            yield suspect | _against_label(evidence, [f"part {part + 1} of {VALUES_SHOWN}" for part in parts], gain)


def _shifts(evidence: ColumnEvidence, rate: float) -> Iterator[Suspect]:
    source = Binned(evidence.environments, len(evidence.environment_names), is_nuisance=True)
    offsets = np.zeros((len(evidence.labels), len(evidence.classes)))
    shapes = fit_shapes([*evidence.columns, source], evidence.labels, offsets)
    for shift in find_shifts(evidence.columns, evidence.labels, offsets, shapes, source, rate):
        (low, weakest), *_, (high, strongest) = sorted((gain, place) for place, gain in shift.gains.items())
        names = evidence.environment_names
        note = (
            f"Its vote is worth {high:.1f} times its mean in {names[strongest]!r}, and {low:.1f} times in "
            f"{names[weakest]!r} (q = {shift.q_value:.1g}). Training with these environments leaves "
            f"{shift.trust:.0%} of it."
        )
        yield _suspect(evidence.names[shift.column], "shift", shift.trust < 0.5, note)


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
            counts = _counts([evidence.environment_names[at] for at in environments], gaps, ["filled in", spelled])
            stands_out = _is_linked(environments, evidence.labels)
            yield _suspect(evidence.names[place], "gaps", stands_out, note) | {"counts": counts}


def _proxies(evidence: ColumnEvidence, named: int) -> Iterator[Suspect]:
    name, coarse = evidence.names[named], evidence.columns[named].coarse
    spelled, repair = _named_groups(evidence, named, coarse), {"repair": {"suspect_column": name}}
    values, numbers = np.unique(spelled, return_inverse=True)
    gains = {place: _gain(_groups(column), numbers) for place, column in enumerate(evidence.columns) if place != named}
    for place in sorted((place for place in gains if gains[place] >= PROXY[0]), key=lambda place: -gains[place]):
        accuracy = (gains[place] * (len(values) - 1) + 1) / len(values)
        note = f"Alone it tells {name!r} with a balanced accuracy of {accuracy:.0%}, so leaving that out is not enough."
        counts = _counts(_named_groups(evidence, place, _groups(evidence.columns[place])), numbers, values.tolist())
        yield _suspect(evidence.names[place], "proxy", gains[place] >= PROXY[1], note) | repair | {"counts": counts}
    suspect = _suspect(name, "column", _is_linked(coarse, evidence.labels), "It is the suspect that was named.")
    yield suspect | repair | _against_label(evidence, spelled, _gain(coarse, evidence.labels))


def _suspect(name: str, kind: str, stands_out: bool, note: str) -> Suspect:
    repair = {"ignore_columns": [name]}
    return {"text": name, "kind": kind, "stands_out": bool(stands_out), "note": note, "repair": repair}


def _against_label(evidence: ColumnEvidence, names: Sequence[str], gain: float) -> Suspect:
    classes = len(evidence.classes)
    counts = _counts(names, evidence.labels, evidence.classes)
    return {"counts": counts, "accuracy_alone": (gain * (classes - 1) + 1) / classes}


def _counts(names: Sequence[str], numbers: np.ndarray, classes: Sequence[str]) -> dict[str, dict[str, int]]:
    """Of the commonest names."""
    distinct, groups = np.unique(names, return_inverse=True)
    table = _table(groups, numbers.astype(int), len(classes))
    shown = np.sort(np.argsort(-table.sum(1), kind="stable")[: 2 * RANGES])
    return {str(distinct[at]): dict(zip(classes, table[at].tolist(), strict=True)) for at in shown}


def _is_id(evidence: ColumnEvidence, place: int) -> bool:
    """Its values hardly recur, and it is named so, or they are strings or count up."""
    column, cells = evidence.processor.columns[place], evidence.cells(place)
    if column.get("is_date") or len(set(cells)) < max(0.9 * len(cells), FEW_ROWS):
        return False
    counts_up = column.get("whole") and column["range"][1] - column["range"][0] < 2 * evidence.total_rows
    return is_named_like_id(column["name"]) or "categories" in column or bool(counts_up)


def _groups(column: Binned) -> np.ndarray:
    """(rows,): categories as they are, and numbers in a few ranges."""
    if not column.is_ordered or column.size <= RANGES:
        return column.bins.astype(int)
    return np.append((column.ranks * (RANGES - 1)).round().astype(int), RANGES)[column.bins]


def _named_groups(evidence: ColumnEvidence, place: int, groups: np.ndarray) -> list[str]:
    """For each row, its group's lowest and highest value."""
    cells, column, names = evidence.cells(place), evidence.columns[place], {}
    for group in np.unique(groups).tolist():
        rows = np.flatnonzero(groups == group)
        ends = dict.fromkeys(cells[rows[pick(column.bins[rows])]] for pick in (np.argmin, np.argmax))
        spelled = ["missing" if end is None else f"{end:.6g}" if isinstance(end, float) else str(end) for end in ends]
        is_one = len(spelled) == 1 and column.bins[rows[0]] < column.size - 1
        names[group] = " to ".join(spelled)[:60] if column.is_ordered or is_one else "other"
    return [names[group] for group in groups.tolist()]


def _named_gaps(gaps: np.ndarray) -> list[str]:
    return ["missing" if gap else "filled in" for gap in gaps]


def _table(groups: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    return np.bincount(groups * classes + labels, minlength=(groups.max() + 1) * classes).reshape(-1, classes)


def _gain(groups: np.ndarray, labels: np.ndarray) -> float:
    classes = int(labels.max()) + 1
    return (told_alone(groups, labels) * classes - 1) / max(classes - 1, 1)


def _is_linked(groups: np.ndarray, labels: np.ndarray) -> bool:
    table = _table(groups, labels, labels.max() + 1)
    return bool(chi2_contingency(table[table.any(1)][:, table.any(0)], correction=False).pvalue < LEVEL)


def _decisive(groups: np.ndarray, labels: np.ndarray) -> int | None:
    """The largest group in which a class that is not common anyway is nearly certain."""
    table = _table(groups, labels, labels.max() + 1)
    sizes = table.sum(1, keepdims=True)
    at_least = beta.ppf(0.05, table + 0.5, sizes - table + 0.5)
    found = ((at_least >= CERTAIN) & (table.sum(0) <= COMMON_CLASS * len(labels)) & (sizes >= FEW_ROWS)).any(1)
    return int((sizes[:, 0] * found).argmax()) if found.any() else None
