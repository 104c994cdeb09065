"""The keywords that build environments, for `train`, `inspect` and `audit`."""

import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from datasets import Dataset

from ..data.cells import labelled
from ..data.columns import Columns, find_column
from ..data.environments import environments_from_column, environments_from_ratings
from ..data.environments.inferred import reference_leaves
from ..data.environments.suspects import hold_out_neutral, neutral_rows, set_against_labels, suspect_values, together
from ..data.inputs import with_both_sides
from ..data.splits import numbered
from ..data.spooling import subset
from ..errors import InvRatError, option

logger = logging.getLogger(__name__)


@dataclass
class EnvironmentOptions:
    env_bins: int | None = option(None, "Cut env_column's numbers or dates into this many ranges.")
    env_min_rows: int | None = option(None, "Merge env_column's values that have fewer rows, and its empty cells.")
    env_ratings: list[str] | None = option(None, "Columns that rate other aspects, from which to build environments.")
    env_target_rating: str | None = option(None, "The rating from which the label was made. Defaults to the label.")
    env_rating_method: str = option("stratified", "stratified, or regression as in the paper.")
    suspect: str | None = option(
        None, "A regular expression for a suspected shortcut, to be taken out. It may be given many times."
    )
    suspect_column: str | None = option(None, "The same for a nuisance in a column, whose wording is unknown.")
    infer_environments: bool = option(False, "With no hint, treat the easiest cues as the suspect.")

    def __post_init__(self) -> None:
        if (
            len(builders := replace(self, suspect=None, suspect_column=None).chosen if self.is_named else self.chosen)
            > 1
        ):
            raise InvRatError(f"{' and '.join(builders)} each build the environments. Give one of them.")
        if self.is_named and self.infer_environments:
            raise InvRatError("`infer_environments` is for when no suspect is named. Give one or the other.")
        if self.env_target_rating and not self.env_ratings:
            raise InvRatError("`env_target_rating` goes with `env_ratings`. Name the other aspects' columns there.")

    @property
    def chosen(self) -> list[str]:
        ways = {
            "`env_bins` or `env_min_rows`": self.env_bins is not None or self.env_min_rows is not None,
            "`env_ratings`": bool(self.env_ratings),
            "`suspect`" if self.patterns else "`suspect_column`": self.is_named,
            "`infer_environments`": self.infer_environments,
        }
        return [way for way, given in ways.items() if given]

    @property
    def patterns(self) -> list[Any]:
        return _listed(self.suspect)

    @property
    def suspect_columns(self) -> list[str]:
        return _listed(self.suspect_column)

    @property
    def is_named(self) -> bool:
        return bool(self.patterns or self.suspect_columns)

    @property
    def has_suspect(self) -> bool:
        return self.is_named or self.infer_environments

    def without_suspects(self) -> Self:
        return replace(self, suspect=None, suspect_column=None, infer_environments=False)

    def suspect_values(self, rows: Dataset, columns: Columns) -> list[str]:
        """Return each row's value of the suspect, or of all of them together."""
        if not columns.kind.has_tokens and (self.patterns or self.infer_environments):
            raise InvRatError(f"{self.chosen[-1]} reads texts. Name a column with `env_column` or `suspect_column`.")
        rows = with_both_sides(rows, columns) if self.patterns or self.infer_environments else rows
        if self.infer_environments:
            return [f"cues {leaf}" for leaf in reference_leaves(rows, columns.text, columns.label)]
        each = [suspect_values(rows, pattern, None, columns.text) for pattern in self.patterns]
        return together(each + [suspect_values(rows, None, name, columns.text) for name in self.suspect_columns])

    def apply(
        self,
        splits: dict[str, Dataset],
        columns: Columns,
        seed: int = 0,
        held_out_share: float = 0,
        group_column: str | None = None,
    ) -> dict[str, Dataset]:
        """Of labelled splits. Against a suspect, a missing validation set is held out of the neutral rows."""
        if not self.chosen:
            return splits
        if len(self.chosen) > 1:
            raise InvRatError(
                f"Here {' and '.join(self.chosen)} each build the environments. Give one of them, or train with the "
                "default encoder."
            )
        if self.env_bins is not None or self.env_min_rows is not None:
            return self._regroup(splits, columns.env)
        if find_column(splits["train"].column_names, columns.env):
            logger.warning(f"{self.chosen[0]} builds new environments, in place of those in column {columns.env!r}.")
        if not self.env_ratings:
            return self._set_against_suspect(splits, columns, seed, held_out_share, group_column)
        settings: dict[str, Any] = {"label_column": columns.label, "env_column": columns.env, "seed": seed}
        target, method = self.env_target_rating or columns.label, self.env_rating_method
        train = environments_from_ratings(splits["train"], target, self.env_ratings, method=method, **settings)
        return splits | {"train": train}

    def _regroup(self, splits: dict[str, Dataset], column: str) -> dict[str, Dataset]:
        settings: dict[str, Any] = {"bins": self.env_bins, "min_rows": self.env_min_rows or 0, "like": splits["train"]}
        return splits | {
            name: environments_from_column(rows, column, env_column=column, **settings)
            for name, rows in splits.items()
            if name == "train" or find_column(rows.column_names, column)
        }

    def _set_against_suspect(
        self, splits: dict[str, Dataset], columns: Columns, seed: int, held_out_share: float, group_column: str | None
    ) -> dict[str, Dataset]:
        train = splits["train"]
        values = numbered(self.suspect_values(train, columns))
        if "validation" in splits:
            splits = splits | {"validation": self._neutral(splits["validation"], columns, seed)}
        elif held_out_share:
            kept, held = hold_out_neutral(train, values, columns, held_out_share, group_column, seed)
            if held.any():
                validation = subset(train, held)
                splits = splits | {
                    "validation": self._neutral(validation, columns, seed) if group_column else validation
                }
            train, values = subset(train, kept), values[kept]
        return splits | {"train": set_against_labels(train, values.tolist(), columns.label, columns.env, seed)}

    def _neutral(self, rows: Dataset, columns: Columns, seed: int) -> Dataset:
        if not self.infer_environments:
            with suppress(InvRatError):  # these rows lack the suspect or its column
                rows = labelled(rows, columns.label, "the data")
                neutral = neutral_rows(rows, self.suspect_values(rows, columns), columns.label, seed)
                if len(neutral):
                    return neutral
        logger.warning("The validation rows are used as they are, so the suspect may still help or mislead in them.")
        return rows


def _listed(given: Any) -> list[Any]:
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
