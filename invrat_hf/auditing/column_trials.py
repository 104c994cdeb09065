"""Test a table's suspects on a model: give rows another row's value, and count the answers that change."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pandas import DataFrame

from ..errors import InvRatError
from .trials import FEWEST_PAIRS, PAIRS_SHOWN, Answer

MOST_ROWS, CONTROLS = 1000, 3


def try_columns(
    frame: DataFrame, suspects: Sequence[str], answerer: Callable[[Any], list[Answer]], max_calls: int
) -> dict[str, Any]:
    """An outcome for each suspect that the frame has, and for a control: the median of a few other columns."""
    names, random = {str(name): name for name in frame.columns}, np.random.default_rng(0)
    others = [name for name in names if name not in suspects]
    controls = [others[at] for at in random.permutation(len(others))[:CONTROLS]]
    tried = [name for name in dict.fromkeys([*suspects, *controls]) if name in names]
    if (count := min(max_calls // (len(tried) + 1), MOST_ROWS)) < FEWEST_PAIRS:
        raise InvRatError(f"These tests need `max_calls={FEWEST_PAIRS * (len(tried) + 1)}` or more. Raise it.")
    rows = frame.iloc[random.permutation(len(frame))[:count]].reset_index(drop=True)
    before, donors = answerer(rows), rows.iloc[np.roll(rows.index, 1)].reset_index(drop=True)
    outcomes: dict[str, dict[str, Any]] = {}
    for name in tried:
        edited = rows.copy()
        edited[names[name]] = donors[names[name]]
        sides = {"before": (rows[names[name]], before), "after": (edited[names[name]], after := answerer(edited))}
        turned = [row for row in range(len(rows)) if before[row][0] != after[row][0]]
        pairs = [
            {"edit": "swap"}
            | {
                side: {"text": f"{name} = {cells[row]}", "label": answers[row][0], "score": answers[row][1]}
                for side, (cells, answers) in sides.items()
            }
            for row in turned[:PAIRS_SHOWN]
        ]
        tests = {"swap": {"rows": len(rows), "changed": len(turned)}}
        outcomes[name] = {"changed": len(turned) / len(rows), "tests": tests, "pairs": pairs}
    ranked = sorted(controls, key=lambda name: outcomes[name]["changed"])
    control = outcomes[ranked[(len(ranked) - 1) // 2]] if ranked else {"changed": 0.0, "tests": {}}
    return {"outcomes": outcomes, "control": control | {"words": controls}, "calls": len(rows) * (len(tried) + 1)}
