"""Which rows share a batch, what each weighs, and how they are padded."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

# A few stray rows must not take over the loss: no weight exceeds this many times that of a group of mean size.
MAX_CLASS_BOOST = 50
MAX_ENVIRONMENT_BOOST = 10


class MixedEnvironmentSampler(torch.utils.data.Sampler[int]):
    """Shuffle so that batches hold the environments in proportion, and every full batch holds them all.

    An epoch visits every row once. Only an environment with fewer rows than there are batches repeats any.
    With more environments than half a batch, they are spread evenly and nothing repeats.
    """

    def __init__(self, environments: np.ndarray, batch_size: int, seed: int) -> None:
        self.groups = [np.flatnonzero(environments == number) for number in range(environments.max() + 1)]
        self.batch_size, self.seed, self.epoch = batch_size, seed, 0
        sizes = np.bincount(environments)
        self.batches = 0  # that begin with one row of each environment
        if 2 * len(sizes) <= max(batch_size, 4) and len(sizes) <= batch_size:
            while (needed := -(-np.maximum(sizes, self.batches).sum() // batch_size)) > self.batches:
                self.batches = int(needed)
        self.draws = np.maximum(sizes, self.batches)  # per environment and epoch

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return int(self.draws.sum())

    def __iter__(self) -> Iterator[int]:
        random = np.random.default_rng([self.seed, self.epoch])
        shuffled = [random.permutation(group) for group in self.groups]
        reserved = np.stack([np.resize(group, self.batches) for group in shuffled], axis=1)
        others = [group[self.batches :] for group in shuffled]
        times = np.concatenate([(np.arange(len(group)) + random.random()) / max(len(group), 1) for group in others])
        rest = np.concatenate(others)[times.argsort()].tolist()
        room = self.batch_size - len(self.groups)
        for batch, rows in enumerate(reserved.tolist()):
            yield from rows + rest[batch * room : (batch + 1) * room]
        yield from rest[self.batches * room :]


def row_weights(
    labels: np.ndarray, environments: np.ndarray, draws: np.ndarray, *, even_classes: bool, even_environments: bool
) -> np.ndarray:
    """Each row's weight in the loss; they average 1 over an epoch that draws `draws` rows per environment.

    The gap grows with the smaller environment's weight, so evening environments out is what lets one lambda
    serve a 95:5 split and a 50:50 one.
    """
    sizes = np.bincount(environments)
    weights = np.ones(len(labels))
    if even_classes:
        counts = np.bincount(labels)
        weights *= np.minimum(counts.mean() / counts[labels], MAX_CLASS_BOOST)
    if even_environments:
        weights *= np.minimum(sizes.mean() / sizes, MAX_ENVIRONMENT_BOOST)[environments]
    return weights / weights.sum() * draws.sum() * (sizes / draws)[environments]


class Collator:
    """Pad token ids on the right, and stack the per-row numbers that training uses."""

    def __init__(self, pad_token_id: int) -> None:
        self.pad_token_id = pad_token_id

    def __call__(self, rows: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
        texts = [torch.as_tensor(row["input_ids"], dtype=torch.long) for row in rows]
        batch = {
            "input_ids": pad_sequence(texts, batch_first=True, padding_value=self.pad_token_id),
            "attention_mask": pad_sequence([torch.ones_like(text) for text in texts], batch_first=True),
        }
        names = [name for name in ("labels", "environments", "weights") if name in rows[0]]
        return batch | {name: torch.tensor([row[name] for row in rows]) for name in names}
