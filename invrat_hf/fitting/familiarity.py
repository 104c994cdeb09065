"""Describe the training rows, and measure how unlike them each one is when it is left out."""

import numpy as np
from scipy import sparse

from .constants import FAMILIAR_AXES, FOLDS, UNFAMILIAR_SHARE, UNITS_PER_AXIS


def limits_for(signs: dict[str, np.ndarray]) -> dict[str, float]:
    """Return the value of each sign that only a few new rows like these will exceed."""
    share = 1 - UNFAMILIAR_SHARE / len(signs)
    return {name: float(np.quantile(own, share, method="higher")) + 1e-4 for name, own in signs.items()}


def main_axes(scatter: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the (hidden, axes) main axes of `count` vectors, and the precision along each and along all others.

    There are far fewer axes than vectors, so that they do not spell any vector out.
    """
    variances, axes = (part[..., ::-1] for part in np.linalg.eigh(scatter / max(count, 1)))
    kept = min(FAMILIAR_AXES, count // UNITS_PER_AXIS, len(variances) // 2)
    return axes[:, :kept].copy(), 1 / (np.append(variances[:kept], variances[kept:].mean()).clip(0) + 1e-6)


def unseen_distances(vectors: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Return each of the (count, hidden) centred vectors' squared distance, by the axes of the other folds."""
    distances, scatter = np.zeros(len(vectors)), vectors.T @ vectors
    for fold in range(FOLDS):
        own = vectors[folds == fold]
        axes, precisions = main_axes(scatter - own.T @ own, len(vectors) - len(own))
        along = np.square(own @ axes)
        distances[folds == fold] = along @ precisions[:-1] + (np.square(own).sum(1) - along.sum(1)) * precisions[-1]
    return distances


def unseen_rare_shares(counts: sparse.csr_array, sizes: np.ndarray, folds: np.ndarray, least: int) -> np.ndarray:
    """Return the share of each text's tokens that fewer than `least` texts of the other folds have.

    Args:
        counts: (texts, common tokens).
        sizes: (texts,); all their tokens.
    """
    common = np.zeros(len(sizes))
    for fold in range(FOLDS):
        holders = np.bincount(counts[folds != fold].indices, minlength=counts.shape[1])
        common[folds == fold] = counts[folds == fold] @ (holders >= least)
    return 1 - common / sizes.clip(1)
