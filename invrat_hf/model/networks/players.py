"""The players of a trained encoder: the generator, the predictor, and the head that is told the environment."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModel
from transformers import initialization as init

from ..configuration import InvRatConfig
from ..inputs.units import Units
from ..registry import IMPUTERS
from .outputs import ImputedOutput, PooledOutput, PredictorOutput, UnitOutput
from .trunk import Trunk

RATE_MOMENTUM = 0.03  # per batch


class ArrayTrunk(nn.Module):
    """Encodes tables and images, as `Trunk` does texts."""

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
        """Score each unit, as `Generator.forward` does for texts."""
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

    def forward(self, units: Units, mask: Tensor, fills: Tensor | None = None) -> PredictorOutput:
        """Read the units at which `mask`, (batch, units), is 1, and `fills` in place of the others."""
        if IMPUTERS[self.config.imputer].fills_in:
            features = self.trunk.encode_masked(units, mask, fills)
            return ImputedOutput.of(features, self._vote(features), mask)
        if not self.trunk.reads_alone:
            features = self.trunk.encode_masked(units, mask)
            return PooledOutput(features, self._vote(features), torch.arange(mask.shape[0], device=mask.device), mask)

        kept = mask.bool()
        features, cells = self.trunk.encode_alone(units, kept), kept.nonzero()
        if mask.requires_grad:
            # The gradient in the mask asks what each dropped unit would have said. None needs to follow that.
            dropped = units.present & ~kept
            with torch.no_grad():
                dropped_features = self.trunk.encode_alone(units, dropped)
            features, cells = torch.cat([features, dropped_features]), torch.cat([cells, dropped.nonzero()])
        return UnitOutput(features, self._vote(features), cells[:, 0], mask, places=cells[:, 1])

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

    def forward(self, opinion: PredictorOutput) -> Tensor:
        logits = opinion.logits
        guess = nn.functional.one_hot(logits.argmax(1), logits.shape[1])
        return 1 + self.linear(torch.cat([opinion.summary().detach(), guess], dim=1)).tanh()


class AwareHead(nn.Module):
    """Adds a linear term per environment to a predictor's votes.

    The terms start at zero and sum to zero over environments, so the head can gain only from what differs
    between them.
    """

    def __init__(self, config: InvRatConfig) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(config.num_environments, config.num_labels, config.feature_size + 1))

    def reset_parameters(self) -> None:
        init.zeros_(self.weight)

    def forward(self, reading: PredictorOutput, environments: Tensor) -> PredictorOutput:
        with torch.autocast(reading.features.device.type, enabled=False):
            present, places = environments.unique(return_inverse=True)
            weight = (self.weight - self.weight.mean(0))[present].flatten(0, 1)  # (present * classes, width + 1)
            terms = reading.features.float() @ weight[:, :-1].T + weight[:, -1]
            terms = terms.unflatten(1, (len(present), -1))  # (rows, present, classes)
            rows = torch.arange(len(terms), device=terms.device)
            return replace(reading, correction=terms[rows, places[reading.texts]])


class UnitFilter(nn.Module):
    """Hides from the generator the units that it has hardly ever kept of late. It can still take them back.

    The gap makes a generator drop a shortcut, and not stop reading it: it then passes the shortcut on through its
    choice of other units. That gains in proportion to how much is passed, and costs only in its square.
    """

    rates: Tensor

    def __init__(self, unit_count: int, rare_rate: float) -> None:
        super().__init__()
        self.rare_rate = rare_rate  # times the mean unit's rate
        self.register_buffer("rates", torch.empty(unit_count))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        init.ones_(self.rates)

    def forward(self, units: Units) -> Units:
        visible = self.rates >= self.rare_rate * self.rates.mean()
        return replace(units, inputs=units.inputs * units.spread(visible[None]))

    def observe(self, kept: Tensor) -> None:
        if self.training:
            self.rates.lerp_(kept.to(self.rates.dtype).mean(0), RATE_MOMENTUM)
