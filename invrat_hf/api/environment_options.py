"""Build the environments that the keywords ask for, for `train`, `inspect` and `audit`."""

import logging
from contextlib import suppress
from typing import Any

from datasets import Dataset

from ..data.cells import labelled
from ..data.columns import Columns, find_column
from ..data.environments import environments_from_column, environments_from_ratings
from ..data.environments.inferred import reference_leaves
from ..data.environments.suspects import hold_out_neutral, neutral_rows, set_against_labels, suspect_values, together
from ..data.inputs import with_both_sides
from ..data.splits import numbered
from ..data.spooling import subset
from ..errors import InvRatError
from ..options import EnvironmentOptions

logger = logging.getLogger(__name__)


def suspects_of(building: EnvironmentOptions, rows: Dataset, columns: Columns) -> list[str]:
    """Return each row's value of the suspect, or of all of them together."""
    if not columns.kind.has_tokens and (building.patterns or building.infer_environments):
        raise InvRatError(f"{building.chosen[-1]} reads texts. Name a column with `env_column` or `suspect_column`.")
    rows = with_both_sides(rows, columns) if building.patterns or building.infer_environments else rows
    if building.infer_environments:
        return [f"cues {leaf}" for leaf in reference_leaves(rows, columns.text, columns.label)]
    each = [suspect_values(rows, pattern, None, columns.text) for pattern in building.patterns]
    return together(each + [suspect_values(rows, None, name, columns.text) for name in building.suspect_columns])


def with_environments(
    building: EnvironmentOptions,
    splits: dict[str, Dataset],
    columns: Columns,
    seed: int = 0,
    held_out_share: float = 0,
    group_column: str | None = None,
) -> dict[str, Dataset]:
    """Build the splits' environments. Against a suspect, a missing validation set is held out of the neutral rows."""
    if not building.chosen:
        return splits
    if len(building.chosen) > 1:
        raise InvRatError(
            f"Here {' and '.join(building.chosen)} each build the environments. Give one of them, or train with the "
            "default encoder."
        )
    if building.env_bins is not None or building.env_min_rows is not None:
        return _regroup(building, splits, columns.env)
    if find_column(splits["train"].column_names, columns.env):
        logger.warning(f"{building.chosen[0]} builds new environments, in place of those in column {columns.env!r}.")
    if not building.env_ratings:
        return _set_against_suspect(building, splits, columns, seed, held_out_share, group_column)
    settings: dict[str, Any] = {"label_column": columns.label, "env_column": columns.env, "seed": seed}
    target, method = building.env_target_rating or columns.label, building.env_rating_method
    train = environments_from_ratings(splits["train"], target, building.env_ratings, method=method, **settings)
    return splits | {"train": train}


def _regroup(building: EnvironmentOptions, splits: dict[str, Dataset], column: str) -> dict[str, Dataset]:
    settings: dict[str, Any] = {
        "bins": building.env_bins,
        "min_rows": building.env_min_rows or 0,
        "like": splits["train"],
    }
    return splits | {
        name: environments_from_column(rows, column, env_column=column, **settings)
        for name, rows in splits.items()
        if name == "train" or find_column(rows.column_names, column)
    }


def _set_against_suspect(
    building: EnvironmentOptions,
    splits: dict[str, Dataset],
    columns: Columns,
    seed: int,
    held_out_share: float,
    group_column: str | None,
) -> dict[str, Dataset]:
    train = splits["train"]
    values = numbered(suspects_of(building, train, columns))
    if "validation" in splits:
        splits = splits | {"validation": _neutral(building, splits["validation"], columns, seed)}
    elif held_out_share:
        kept, held = hold_out_neutral(train, values, columns, held_out_share, group_column, seed)
        if held.any():
            validation = subset(train, held)
            splits = splits | {
                "validation": _neutral(building, validation, columns, seed) if group_column else validation
            }
        train, values = subset(train, kept), values[kept]
    return splits | {"train": set_against_labels(train, values.tolist(), columns.label, columns.env, seed)}


def _neutral(building: EnvironmentOptions, rows: Dataset, columns: Columns, seed: int) -> Dataset:
    if not building.infer_environments:
        with suppress(InvRatError):  # these rows lack the suspect or its column
            rows = labelled(rows, columns.label, "the data")
            neutral = neutral_rows(rows, suspects_of(building, rows, columns), columns.label, seed)
            if len(neutral):
                return neutral
    logger.warning("The validation rows are used as they are, so the suspect may still help or mislead in them.")
    return rows
