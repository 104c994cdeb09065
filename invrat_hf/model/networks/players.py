"""The networks that play the game: the generator scores units, and a predictor reads the kept ones."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModel

from ..configuration import InvRatConfig
from ..inputs.units import Units
from ..registry import IMPUTERS
from .readings import FilledReading, Reading, TextReading, UnitReading
from .trunk import Trunk


class ArrayTrunk(nn.Module):
    """`Trunk`'s counterpart for tables and images."""

    def __init__(self, config: InvRatConfig) -> None:
        super().__init__()
        self.encoder = AutoModel.from_config(config.encoder_config)

    def encode_masked(self, units: Units, mask: Tensor, fills: Tensor | None = None) -> Tensor:
        return self.encoder(units.imputed(mask, fills)[0])[-1]


class ArrayGenerator(nn.Module):
    def __init__(self, config: InvRatConfig) -> None:
        super().__init__()
        self.trunk = None if config.folded else ArrayTrunk(config)
        self.head = config.encoder_config.unit_scorer(config)

    def forward(self, units: Units, predictor: Any, gate: Tensor | None = None) -> Tensor:
        """As `Generator.forward`."""
        *maps, features = (self.trunk or predictor.trunk).encoder(units.inputs)
        return self.head([*maps, features if gate is None else features * gate]).float()


class Generator(nn.Module):
    def __init__(self, config: InvRatConfig) -> None:
        super().__init__()
        self.trunk = None if config.folded else Trunk(config)
        self.head = nn.Linear(config.encoder_config.hidden_size, 1)

    def forward(self, units: Units, predictor: Any, gate: Tensor | None = None) -> Tensor:
        """(batch, units) scores.

        Args:
            predictor: Lends its trunk to a generator that has none.
            gate: (batch, hidden); rescales the features of each text's units.
        """
        present, trunk = units.present, self.trunk or predictor.trunk
        features = trunk.encode_alone(units, present) if trunk.reads_alone else trunk.encode_in_context(units)
        if gate is not None:
            features = features * gate[present.nonzero()[:, 0]]
        return torch.zeros_like(units.sizes).masked_scatter(present, self.head(features).float())


class Predictor(nn.Module):
    is_differentiable = True  # in the mask

    def __init__(self, config: InvRatConfig) -> None:
        super().__init__()
        self.config = config
        self.trunk: Any = Trunk(config) if config.inputs.has_tokens else ArrayTrunk(config)
        self.dropout = nn.Dropout(config.dropout)
        self.head = nn.Linear(config.encoder_config.hidden_size, config.num_labels)

    def forward(self, units: Units, mask: Tensor, rehearse: bool = False, fills: Tensor | None = None) -> Reading:
        """Read the units at which `mask`, (batch, units), is 1, and `fills` in place of the others.

        `rehearse` is for `Reading.rehearsal_loss`.
        """
        if IMPUTERS[self.config.imputer].fills_in:
            features = self.trunk.encode_masked(units, mask, fills)
            return FilledReading.of(features, self._vote(features), mask)
        if not self.trunk.reads_alone:
            features = self.trunk.encode_masked(units, mask)
            return TextReading(features, self._vote(features), torch.arange(mask.shape[0], device=mask.device), mask)

        kept = mask.bool()
        features, cells = self.trunk.encode_alone(units, kept), kept.nonzero()
        if mask.requires_grad or rehearse:
            # Both ask what each dropped unit would have said; no gradient needs to follow it.
            dropped = units.present & ~kept
            with torch.no_grad():
                dropped_features = self.trunk.encode_alone(units, dropped)
            features, cells = torch.cat([features, dropped_features]), torch.cat([cells, dropped.nonzero()])
        return UnitReading(features, self._vote(features), cells[:, 0], mask, places=cells[:, 1])

    def _vote(self, features: Tensor) -> Tensor:
        return self.head(self.dropout(features)).float()


class IntrospectionGate(nn.Module):
    """Tells the generator what a classifier thinks of the full text (Yu et al. 2019).

    It multiplies the generator's features: a sum would shift all of a text's scores alike and reorder nothing.
    """

    def __init__(self, config: InvRatConfig) -> None:
        super().__init__()
        width = config.encoder_config.hidden_size
        self.linear = nn.Linear(width + config.num_labels, width)

    def forward(self, opinion: Reading) -> Tensor:
        logits = opinion.logits
        guess = nn.functional.one_hot(logits.argmax(1), logits.shape[1])
        return 1 + self.linear(torch.cat([opinion.summary().detach(), guess], dim=1)).tanh()
