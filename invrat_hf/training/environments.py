"""Check that the training rows have the environments that the objective needs."""

import numpy as np
from datasets import Dataset

from ..data.columns import ENV
from ..errors import InvRatError
from ..objectives import OBJECTIVES, Objective


def environment_numbers(rows: Dataset, objective: Objective, column: str) -> np.ndarray:
    """Each training row's environment, from 0. `column` is the user's name for them."""
    names = rows[ENV][:] if ENV in rows.column_names else [None] * len(rows)
    distinct = list({name for name in names if name is not None})
    if objective.needs_environments:
        if len(distinct) < 2:
            found = f"column {column!r} holds only {distinct[0]!r}" if distinct else f"it has no column {column!r}"
            raise InvRatError(_no_environments(objective.name, found))
        if None in names:
            raise InvRatError(
                f"{names.count(None)} training rows have nothing in column {column!r}. "
                "Fill it in, with a name such as 'unknown' if need be."
            )
        if len(distinct) > max(len(names) / 2, 2):
            raise InvRatError(
                f"Column {column!r} has {len(distinct)} values in {len(names)} rows, too few rows each to be "
                "environments. Merge them into a few groups, or name another column with --env_column."
            )
    return np.unique([name or "" for name in names], return_inverse=True)[1]


def _no_environments(objective: str, found: str) -> str:
    others = " or ".join(f"--objective {name}" for name, kind in OBJECTIVES.items() if not kind.needs_environments)
    return (
        f"The {objective} objective needs two or more environments in the training data, and {found}.\n"
        "Environments are groups of rows between which a shortcut's link to the label differs. To get them:\n"
        "  - name a column that says where each row came from (site, author, product, year): --env_column NAME;\n"
        "  - join files from different sources, and add a column that names the source;\n"
        "  - if you suspect a word, add a column that puts most rows where it agrees with the label in one group,\n"
        "    and the remaining rows in another.\n"
        f"Or train without environments, and without protection from shortcuts: {others}."
    )
