"""Choose among features and weights by a quick fit, scored on rows or on whole sources that it has not seen."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from .constants import AS_GOOD, CLEARLY_BETTER, CLEARLY_WORSE
from .data import Evening, RowData, UnitData
from .stacking import answered_by, without_each
from .voters import logistic_voter, tfidf_voter


def unseen_hits(data: UnitData, questions: Sequence[RowData]) -> np.ndarray:
    """Return each row's part in the balanced accuracy of one voter. Their mean is that accuracy.

    Sources are left out where the rows have them, and otherwise the usual folds are.
    """
    voter, features = (tfidf_voter, data.ngrams) if data.vectors is None else (logistic_voter, data.vectors)
    pooled, hits = data.summing @ features, []
    for rows in questions:
        rows = replace(rows, evening=replace(rows.evening, classes=True), needs_intercept=False)
        folds = rows.fold if rows.source is None else rows.source
        logits = answered_by(without_each(voter, pooled, rows, folds), pooled, folds) + rows.offset
        hits.append((logits.argmax(1) == rows.y) * Evening(mixes=True).weights(rows.y, rows.env, rows.count))
    return np.mean(hits, 0)


def shallowest_as_good(depths: Sequence[int], hits_at: Callable[[int], np.ndarray], env: np.ndarray) -> int:
    """Return the lowest depth whose score is within a standard error of the best, and clearly behind none.

    Args:
        hits_at: Gives `unseen_hits` at a depth.
        env: (rows,). It is sources that are drawn, so the errors are taken over those.
    """
    hits = {depth: hits_at(depth) for depth in depths}
    best = max(hits.values(), key=np.mean)
    is_near = {depth: best.mean() - own.mean() <= AS_GOOD * _error(best, env) for depth, own in hits.items()}
    is_behind = {
        depth: any(lead_of(other, own, env) > CLEARLY_WORSE for other in hits.values()) for depth, own in hits.items()
    }
    as_good = [depth for depth in depths if is_near[depth] and not is_behind[depth]]
    return min(as_good, default=max(depths))


def deepest_unless_beaten(depths: Sequence[int], hits_at: Callable[[int], np.ndarray]) -> int:
    """Return the greatest depth, unless another is clearly better. Random folds often favour the wrong one a little."""
    *others, chosen = sorted(depths)
    deepest, best_lead = hits_at(chosen), CLEARLY_BETTER
    for depth in others:
        lead = lead_of(hits_at(depth), deepest)
        if lead < 0:  # the label needs the upper layers, and trying the next depth would only take time
            break
        if lead > best_lead:
            chosen, best_lead = depth, lead
    return chosen


def lead_of(hits: np.ndarray, rival: np.ndarray, env: np.ndarray | None = None) -> float:
    """Return by how many standard errors one fit is ahead of another on the same rows."""
    return float((hits - rival).mean() / (_error(hits - rival, env) + 1e-12))


def _error(values: np.ndarray, env: np.ndarray | None) -> float:
    """Return the standard error of a mean over rows; or over their environments, if that is larger."""
    over_rows = float(values.std() / len(values) ** 0.5)
    if env is None:
        return over_rows
    count, residuals = len(np.unique(env)), np.bincount(env, values - values.mean())
    return max(over_rows, float(np.sqrt(residuals @ residuals * count / max(count - 1, 1)) / len(values)))
