"""Tell whether an input is like the training rows, by a few signs that each have a limit. No row is stored."""

from typing import Any

import torch
from torch import Tensor, nn

from ..configuration import InvRatConfig
from .voting import UnitVotes

RARE_WORDS = "rare_words"  # the share of a text's tokens that the training texts do not share
DISTANCE = "distance"  # of its units' vectors, or a picture's, from those in training
RARE_VALUES = "rare_values"  # the sum of -log of how common each of a row's values is
NEW_VALUES = "new_values"  # how many of them no training row came near


class Familiarity(nn.Module):
    """Holds what the signs are measured against. `config.familiarity` has the buffers' shapes and the signs' limits."""

    is_common: Tensor  # (vocabulary,); 1 or 0
    axes: Tensor  # (hidden, axes); the vectors' main ones
    precisions: Tensor  # (axes + 1,); along each of those, and along any other
    surprises: Tensor  # (bins of all columns,); -log of the share of the rows in each, or 0 where none is
    bounds: Tensor  # (2, columns); a number outside them is new

    def __init__(self, config: InvRatConfig) -> None:
        super().__init__()
        assert config.familiarity is not None
        self.config = config
        for name, shape in config.familiarity["shapes"].items():
            self.register_buffer(name, torch.zeros(shape))

    @property
    def limits(self) -> dict[str, float]:
        assert self.config.familiarity is not None
        return self.config.familiarity["limits"]

    def forward(self, signs: dict[str, Tensor]) -> Tensor:
        """Return (batch,): whether every sign is within its limit."""
        return torch.stack([(signs[name] > limit).long() for name, limit in self.limits.items()]).sum(0) == 0

    def of_texts(self, cast: UnitVotes, present: Tensor) -> dict[str, Tensor]:
        """Measure the texts of a batch, whose (batch, units) are `present`."""
        texts, zeros = cast.cells[:, 0], torch.zeros_like(present[:, 0], dtype=torch.float)
        common = zeros.scatter_add(0, texts[cast.numbers], self.is_common[cast.tokens].float())
        signs = {RARE_WORDS: 1 - common / zeros.scatter_add(0, texts, cast.sizes.float()).clamp(min=1)}
        if DISTANCE in self.limits:
            distances = zeros.scatter_add(0, texts, self.distances(cast.features))
            signs[DISTANCE] = distances / present.float().sum(1).clamp(min=1)
        return signs

    def distances(self, features: Tensor) -> Tensor:
        """Return the squared Mahalanobis distance of (count, hidden) centred vectors."""
        along, precisions = (features @ self.axes.float()).square(), self.precisions.float()
        return (along * precisions[:-1]).sum(1) + (features.square().sum(1) - along.sum(1)) * precisions[-1]

    def of_columns(self, processor: Any, input_values: Tensor) -> dict[str, Tensor]:
        """Measure the rows of a table."""
        bins = processor.find_units(input_values, None, None, None)[0].inputs.to(self.surprises.device)
        surprises, values = self.surprises[bins].float(), input_values.float().to(self.bounds.device)
        is_new = (surprises == 0) | (values < self.bounds[0]) | (values > self.bounds[1])
        return {RARE_VALUES: surprises.sum(1), NEW_VALUES: is_new.float().sum(1)}
