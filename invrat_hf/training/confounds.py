"""Take a confound out of the fit: one that the user names, or one that the environments give away.

Its part in each training row's logits is supplied as an offset, so that the votes have no need to supply it. At
inference there is no offset.
"""

import numpy as np
from datasets import Dataset

from ..data.cells import with_column
from ..data.spooling import values

OFFSETS = "offsets"  # a column of encoded rows


def with_offsets(encoded: Dataset, confound: np.ndarray, classes: int) -> Dataset:
    """Where a row has several labels, each offset is in log-odds, and `confound` may have a column for each."""
    labels, environments = (np.array(list(values(encoded, name)), np.int64) for name in ("labels", "environments"))
    if labels.ndim == 1:
        return with_column(encoded, OFFSETS, list(offsets(labels, confound.flatten(), environments, classes)))
    confounds = np.broadcast_to(confound.reshape(len(labels), -1), labels.shape)
    by_label = [np.diff(offsets(*pair, environments, 2)) for pair in zip(labels.T, confounds.T, strict=True)]
    return with_column(encoded, OFFSETS, list(np.hstack(by_label)))


def offsets_of(encoded: Dataset) -> np.ndarray | None:
    return np.array(list(values(encoded, OFFSETS)), np.float32) if OFFSETS in encoded.column_names else None


def offsets(labels: np.ndarray, confound: np.ndarray, environments: np.ndarray, classes: int) -> np.ndarray:
    """(rows, classes): log P(the row's value of the confound | class, its environment), centred."""
    counts = np.zeros((environments.max() + 1, confound.max() + 1, classes))
    np.add.at(counts, (environments, confound, labels), 1)
    # One more row of each value, shared among the classes as the environment's rows are.
    counts += (counts.sum(1, keepdims=True) + 1) / (counts.sum((1, 2), keepdims=True) + classes)
    logs = np.log(counts / counts.sum(1, keepdims=True))
    return (logs - logs.mean(2, keepdims=True))[environments, confound].astype(np.float32)
