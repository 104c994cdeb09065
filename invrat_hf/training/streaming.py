"""Train on a stream of any length, a pool of rows at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import torch
from datasets import ClassLabel, Dataset, Features

from ..errors import InvRatError

POOL_ROWS = 10_000


def pools(stream: Any) -> Iterator[Dataset]:
    classes = {
        name: feature
        for name, feature in (getattr(stream, "features", None) or {}).items()
        if isinstance(feature, ClassLabel)
    }
    rows = iter(stream)
    while batch := list(islice(rows, POOL_ROWS)):
        pool = Dataset.from_list(batch)
        yield pool.cast(Features(pool.features | classes)) if classes else pool


def first_pool(stream: Any) -> Dataset:
    """The rows that stand for a whole stream."""
    return next(pools(stream), Dataset.from_list([]))


@contextmanager
def judged_by(pool: Dataset, stream: Any) -> Iterator[None]:
    """An error about a long stream's first rows says that it is about them."""
    try:
        yield
    except InvRatError as error:
        if stream is None or len(pool) < POOL_ROWS / 2:  # rows without a label are gone from it
            raise
        raise InvRatError(
            f"{error} (Judged by the stream's first {POOL_ROWS:,} rows: shuffle a sorted one.)"
        ) from error


class TrainingStream(torch.utils.data.IterableDataset[dict[str, Any]]):
    """`arrange(pool, seed)` gives a pool's encoded rows in their order. The seed is the pool's place in training."""

    def __init__(self, stream: Any, arrange: Callable[[Dataset, tuple[int, int]], Iterator[dict[str, Any]]]) -> None:
        self.stream, self.arrange, self.epoch = stream, arrange, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch
        if hasattr(self.stream, "set_epoch"):
            self.stream.set_epoch(epoch)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for number, pool in enumerate(pools(self.stream)):
            yield from self.arrange(pool, (self.epoch, number))
