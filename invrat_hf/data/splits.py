"""Hold out validation rows."""

import logging
from collections import defaultdict

import numpy as np
from datasets import Dataset

from .columns import ENV, LABEL

logger = logging.getLogger(__name__)


def hold_out(rows: Dataset, share: float, seed: int) -> tuple[Dataset, Dataset | None]:
    """Split standard rows into training and validation, taking `share` of each label in each environment.

    Every such group keeps a row for training. Validation is None if that leaves nothing to hold out.
    """
    environments = rows[ENV][:] if ENV in rows.column_names else [None] * len(rows)
    groups = defaultdict(list)
    for row, group in enumerate(zip(rows[LABEL][:], environments, strict=True)):
        groups[group].append(row)

    random = np.random.default_rng(seed)
    held = np.zeros(len(rows), dtype=bool)
    for members in groups.values():
        held[random.permutation(members)[: min(round(share * len(members)), len(members) - 1)]] = True
    if not held.any():
        if share:
            logger.warning("There are too few rows to hold any out, so training runs without validation.")
        return rows, None
    logger.info(f"No validation set was given: holding out {held.sum()} of the {len(rows)} training rows.")
    return rows.select(np.flatnonzero(~held)), rows.select(np.flatnonzero(held))
