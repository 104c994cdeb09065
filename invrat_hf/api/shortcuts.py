"""Apply the keywords against shortcuts: read the bans, build environments, and take a suspect out."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import regex
from datasets import Dataset
from tokenizers import Regex, pre_tokenizers

from ..data.cells import categories, labelled, labels_of, texts_of, with_column
from ..data.columns import SUSPECT, Columns, find_column
from ..data.environments import environments_from_column, environments_from_ratings
from ..data.label_forms import label_form
from ..data.layouts import layout_of
from ..data.reading.request import read_text
from ..data.splits import numbered
from ..data.spooling import subset
from ..data.suspects import (
    MIN_NEUTRAL_ROWS,
    NOTHING_TO_LEARN,
    RARELY,
    WITHOUT,
    can_be_taken_out,
    hold_out_neutral,
    neutral_counts,
    neutral_rows,
    reference_leaves,
    set_against_labels,
    suspect_values,
    together,
    wordings,
)
from ..errors import InvRatError, some_of
from ..model.inputs.bans import ban_pattern, check_terms, deleting, folded
from ..options import BanOptions, EnvironmentOptions

logger = logging.getLogger(__name__)


SHOWN = 10
MANY_EMPTIED = 0.01
MAX_WORDINGS = 200


def banned_terms(bans: BanOptions) -> list[str]:
    """Return the terms of `ban` and of `ban_file`, each once."""
    listed = [] if bans.ban_file is None else read_text(Path(bans.ban_file)).splitlines()
    if bans.ban_file is not None and not any(map(str.strip, listed)):
        logger.warning(f"{bans.ban_file} lists no term, so it bans nothing.")
    terms = list(dict.fromkeys(term.strip() for term in [*(bans.ban or ()), *filter(str.strip, listed)]))
    check_terms(terms)
    return terms


def report_bans(terms: Sequence[str], texts: Iterable[str]) -> None:
    """Log how many texts the bans touch, and warn of terms that match none and of texts that are left empty."""
    find = pre_tokenizers.Split(Regex(ban_pattern(terms)), "removed", invert=True).pre_tokenize_str
    delete = deleting(terms).normalize_str
    spellings: set[str] = set()
    count = touched = emptied = 0
    for text in texts:
        count += 1
        if found := find(text):
            spellings.update(spelling for spelling, _ in found)
            touched += 1
            emptied += not regex.search(r"\w", delete(text))
    logger.info(f"Banned terms are deleted from {touched:,} of the {count:,} training texts.")
    seen = "\n".join(map(_letters, spellings))
    if unseen := [term for term in terms if _letters(term) not in seen]:
        named = some_of(list(map(repr, unseen)), SHOWN)
        logger.warning(f"The ban on {named} matches no training text. Check the spelling; a ban matches whole words.")
    if emptied:
        level = logging.WARNING if emptied > MANY_EMPTIED * count else logging.INFO
        logger.log(level, f"The bans leave {emptied:,} of the {count:,} training texts empty, with no word to read.")


def _letters(wording: str) -> str:
    return regex.sub(r"[\s\p{Pd}_'’]", "", folded(wording.casefold()))


def suspects_of(building: EnvironmentOptions, rows: Dataset, columns: Columns) -> list[str]:
    """Name each row's value of the suspect, or of all of them together, in words that the verdict can print."""
    if not columns.kind.has_tokens and (building.patterns or building.infer_environments):
        raise InvRatError(f"{building.chosen[-1]} reads texts. Name a column with `env_column` or `suspect_column`.")
    if building.patterns or building.infer_environments:
        rows = layout_of(columns).with_all_wording(rows)
    if building.infer_environments:
        return reference_leaves(rows, columns.text, columns.label)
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
    target = building.env_target_rating or columns.label
    train = environments_from_ratings(splits["train"], target, building.env_ratings, **settings)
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


def ban_for(pattern: str, train: Dataset, columns: Columns, as_offset: bool, group_column: str | None) -> list[str]:
    """Return the wordings of a pattern that almost never disagrees with the label, and else none."""
    values = suspect_values(train, pattern, None, columns.text)
    suspects, most = numbered(values), 1.0 if as_offset else 0.5
    questions = label_form(columns).numbers_by_question(labels_of(train, columns.label))
    counts = min((neutral_counts(suspects, labels, most) for labels in questions), key=np.sum)
    matching = sum(not value.startswith(WITHOUT) for value in values)
    if counts.sum() - counts.sum(1).max() >= max(MIN_NEUTRAL_ROWS, RARELY * matching if as_offset else 0):
        return []
    group = group_column and find_column(train.column_names, group_column)
    groups = categories(train, group, "the training data", quiet=True) if group else None
    terms = wordings(pattern, texts_of(train, columns.text), groups)
    if not 0 < len(terms) <= MAX_WORDINGS or not all(regex.search(r"\w", term) for term in terms):
        return []
    logger.warning(
        "Hardly a row sets the suspect against the label, so training could not tell the two apart. Its wording is "
        f"banned instead, and no text is read with it: {some_of(list(map(repr, terms)), SHOWN)}."
    )
    return terms


def with_offset(building: EnvironmentOptions, splits: dict[str, Dataset], columns: Columns) -> dict[str, Dataset]:
    """Give the rows a column of the suspect's values. All of them are kept."""
    train = splits["train"]
    values = suspects_of(building, train, columns)
    questions = label_form(columns).numbers_by_question(labels_of(train, columns.label))
    if not all(can_be_taken_out(values, labels) for labels in questions):
        raise InvRatError(NOTHING_TO_LEARN)
    logger.info("The suspect is taken out: it explains what it can of each training label, and the votes the rest.")
    splits = splits | {"train": with_column(train, SUSPECT, values)}
    if "validation" in splits:
        with suppress(InvRatError):  # these rows lack the suspect or its column
            held = suspects_of(replace(building, infer_environments=False), splits["validation"], columns)
            splits["validation"] = with_column(splits["validation"], SUSPECT, held)
    return splits
