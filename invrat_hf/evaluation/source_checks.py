"""The verdict's forecast for a new source, from fits that each leave some environments out."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas

from ..errors import some_of
from ..targets.metrics import balanced_hits
from .answer_checks import SMALL_GROUP, Check, Z, is_far_behind, unchecked
from .answers import Answers
from .baselines import Fold, Rival

logger = logging.getLogger(__name__)

LARGE_FALL = 0.1  # in balanced accuracy, from seen environments to new ones


def on_new_environments(left_out: Answers, folds: Sequence[Fold], rivals: Sequence[Rival], seen: Answers) -> Check:
    """Pool the left-out answers before scoring them, since an environment may hold a single label.

    Args:
        left_out: The answers of all `folds`, one after another.
        rivals: The baselines' answers to the same rows.
        seen: Answers to new rows of environments that the fit has seen.
    """
    truth, given = left_out.encoded(left_out.labels), left_out.encoded(left_out.predictions)
    env = pandas.factorize(pandas.Series(left_out.environments), use_na_sentinel=False)[0]
    hits, on_seen = (
        balanced_hits(truth, given, env),
        balanced_hits(seen.encoded(seen.labels), seen.encoded(seen.predictions)),
    )
    score, chance = float(hits.mean()), 1 / 2 if truth.ndim == 2 else 1 / len(set(truth))
    each = _by_environment(left_out, folds, truth, given)
    check: Check = {"balanced_accuracy": score, "range": [min(each), max(each)], "seen": float(on_seen.mean())}
    summary = (
        f"On an environment that the fit has not seen, the balanced accuracy is {score:.1%} (from {min(each):.0%} to "
        f"{max(each):.0%} for single ones), and on seen ones {on_seen.mean():.1%}."
    )
    trouble = None
    if on_seen.mean() - score > max(LARGE_FALL, Z * np.hypot(_error(hits), _error(on_seen))):
        trouble = f"expect about {score:.0%} on a new source, and not the {on_seen.mean():.0%} of the seen ones"
    if rivals:
        name, of_rival = max(
            ((own.name, balanced_hits(truth, own.given, env)) for own in rivals), key=lambda own: own[1].mean()
        )
        check[name.lower().replace("-", "")] = float(of_rival.mean())
        summary += f" {name} has {of_rival.mean():.1%} on the unseen ones."
        check["is_ahead"] = bool(score - of_rival.mean() > Z * _error(of_rival - hits))
        if of_rival.mean() - score > Z * _error(of_rival - hits):
            trouble = f"on a new source it has {score:.0%}, and {name} {of_rival.mean():.0%}"
            config = left_out.extract.model.config
            is_repaired = bool(config.keeps_subject or config.dropped_cues)
            check["is_grave"] = is_far_behind(score, of_rival.mean(), chance, is_repaired)
    if score - chance < Z * _error(hits):
        trouble = f"on a new source its {score:.0%} is not clearly better than guessing"
    summary += (
        " The same folds helped to choose the model, which flatters it a little. A source of another kind may do worse."
    )
    return check | {"passed": trouble is None, "summary": summary} | ({"trouble": trouble} if trouble else {})


def beside_new_environments(baseline: Check, new_environment: Check) -> Check:
    """Pass a model that trails a baseline on seen environments, if it is clearly ahead on new ones."""
    if not (baseline.get("is_behind") and new_environment.get("is_ahead")):
        return baseline
    summary = (
        f"{baseline['summary']} On an unseen environment it is clearly ahead, so the baseline's lead does not last."
    )
    return baseline | {"passed": True, "is_grave": False, "summary": summary}


def _by_environment(left_out: Answers, folds: Sequence[Fold], truth: np.ndarray, given: np.ndarray) -> list[float]:
    """Score each environment that has enough rows, or failing those each fold. Only the log names them."""
    names = pandas.Series(left_out.environments)
    groups = {name: rows for name, rows in names.groupby(names).indices.items() if len(rows) >= SMALL_GROUP}
    if len(groups) < 2:
        ends = np.cumsum([len(fold.answers.rows) for fold in folds])
        groups = {f"fold {at + 1}": rows for at, rows in enumerate(np.split(np.arange(len(names)), ends[:-1]))}
    scores = {name: float(balanced_hits(truth[rows], given[rows]).mean()) for name, rows in groups.items()}
    listed = [f"{name!r} {scores[name]:.0%}" for name in sorted(scores, key=scores.__getitem__)]
    logger.info(f"Each environment's balanced accuracy when it is left out, the worst first: {some_of(listed, 10)}.")
    return list(scores.values())


def for_rows_like_these(environments: int, column: str | None, is_solved: bool) -> Check:
    """Say why there is no forecast for a new source, and what would give one.

    Args:
        environments: How many the training rows have.
        column: Of the user's, that could serve as the environment.
        is_solved: The model is quick to fit again.
    """
    opening = "The figures are for rows like these, and a new source may be much harder."
    if environments > 2 and not is_solved:
        return unchecked(f"{opening} The default encoder would forecast that, by leaving each environment out.")
    if environments > 2:
        return unchecked(f"{opening} The environments have too few rows of their own to forecast that.")
    if column is not None:
        return unchecked(f"{opening} To forecast that, train with `env_column={column!r}`.") | {"column": column}
    return unchecked(f"{opening} To forecast that, give `env_column` a column with three or more sources.")


def _error(values: np.ndarray) -> float:
    return float(values.std() / len(values) ** 0.5)
