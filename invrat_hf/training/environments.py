"""Check that the training rows have the environments that the objective needs."""

from collections.abc import Sequence

import numpy as np
from datasets import Dataset

from ..data.columns import ENV, Columns
from ..data.label_checks import MAX_ENVIRONMENTS, too_many_environments
from ..data.spelling import name_key
from ..data.spooling import values
from ..errors import InvRatError
from ..model.inputs.kinds import InputKind
from ..objectives import Objective


def environment_names(rows: Dataset, objective: Objective, columns: Columns) -> list[str]:
    """The distinct environments, in the order of their numbers."""
    names, column = _names(rows), columns.env
    distinct = sorted({name for name in names if name is not None})
    if objective.needs_environments:
        if len(distinct) < 2:
            found = f"column {column!r} holds only {distinct[0]!r}" if distinct else f"it has no column {column!r}"
            raise InvRatError(_no_environments(objective.name, found, columns.kind))
        if None in names:
            raise InvRatError(
                f"{names.count(None)} training rows have nothing in column {column!r}. "
                "Fill it in, or merge them with the rare values: `env_min_rows=100`."
            )
        if too_many_environments(len(distinct), len(names)):
            raise InvRatError(
                f"Column {column!r} has {len(distinct):,} values in {len(names):,} rows. Environments need several "
                f"rows each, and the limit is {MAX_ENVIRONMENTS:,}. Bin numbers or dates with `env_bins`, merge rare "
                "values with `env_min_rows`, or name another column with `env_column`."
            )
    return distinct


def environment_numbers(rows: Dataset, known: Sequence[str], objective: Objective) -> np.ndarray:
    """Each row's place among the `known` environments. Where none are needed, the other rows come after them."""
    names, places = _names(rows), {name_key(name): place for place, name in enumerate(known)}
    numbers = {name: places.get(name_key(name or ""), len(known)) for name in set(names)}
    if objective.needs_environments and (new := [name for name in numbers if numbers[name] == len(known)]):
        raise InvRatError(f"The environment {new[0]!r} is not among the stream's first rows. Shuffle the stream.")
    return np.array([numbers[name] for name in names])


def _names(rows: Dataset) -> list[str | None]:
    return list(values(rows, ENV)) if ENV in rows.column_names else [None] * len(rows)


def _no_environments(objective: str, found: str, kind: InputKind) -> str:
    ways = [
        "name a column that says where each row came from (site, author, product, year): `env_column=NAME`",
        "join files from different sources, and add a column that names the source",
        "name a column that you suspect of being a shortcut: `suspect_column=NAME`",
    ]
    if kind.has_tokens:
        ways += [
            "name a wording that you suspect: `suspect=REGEX` (`audit()` lists candidates)",
            "let a simple model's mistakes suggest them: `infer_environments`",
        ]
    return (
        f"The {objective} objective needs two or more environments in the training data, and {found}.\n"
        "Environments are groups of rows between which a shortcut's link to the label differs. To get them:\n"
        + "".join(f"  - {way}\n" for way in ways)
        + "Or train without environments, and without protection from shortcuts: "
        + f"`objective={kind.defaults.objective!r}`."
    )
