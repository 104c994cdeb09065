"""The players over a frozen vision transformer. The generator sees the picture, and the predictor the kept patches."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, cosine_similarity, layer_norm

from ..configuration import InvRatConfig
from ..encoders.vision import PatchEncoder
from ..inputs.units import Units
from .outputs import PooledOutput, PredictorOutput, margin

NEVER = -1e3  # the score of a patch that is not read


class LinearHead(nn.Module):
    """Votes that are linear in a centred and scaled vector. A convex fit sets them."""

    centre: Tensor
    spread: Tensor
    weights: Tensor  # (hidden + 1, classes); the last row is the bias

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(()))
        self.register_buffer("weights", torch.zeros(width + 1, classes))

    def features(self, vectors: Tensor) -> Tensor:
        return (vectors - self.centre) / self.spread


class PatchPredictor(LinearHead):
    """Encodes the kept patches anew, since in the generator's pass each of them has seen the whole picture."""

    def __init__(self, config: InvRatConfig) -> None:
        super().__init__(2 * config.feature_size, config.num_labels)
        self.encoder = PatchEncoder(config.encoder_config)

    def vectors(self, pixels: Tensor, kept: Tensor) -> Tensor:
        first, patches = self.encoder(pixels, kept)
        return torch.cat([first, patches.sum(1) / kept.sum(1, keepdim=True).clamp(min=1)], 1)

    def forward(self, units: Units, mask: Tensor, fills: Tensor | None = None) -> PredictorOutput:
        features, rows = (
            self.features(self.vectors(units.inputs, mask > 0)),
            torch.arange(len(mask), device=mask.device),
        )
        return PooledOutput(features, (features @ self.weights[:-1].float() + self.weights[-1]).float(), rows, mask)


class PatchGenerator(LinearHead):
    """Scores a patch by the margin of its own vote, by its likeness to the whole picture, and by its neighbours."""

    visible: Tensor  # (patches,); neither player reads the places at which a shortcut was found
    likeness_weight: Tensor  # how well likeness goes with the margin in training; a small detail has little of it
    relevance: Tensor  # (hidden + 1,); a patch below zero on this line is passed over. Only format 3 ever set it

    def __init__(self, config: InvRatConfig) -> None:
        super().__init__(config.feature_size, config.num_labels)
        self.config, self.grid = config, [side // config.patch_size for side in config.encoder_config.image_shape[1:]]
        self.register_buffer("visible", torch.ones(self.grid[0] * self.grid[1], dtype=torch.bool))
        self.register_buffer("likeness_weight", torch.zeros(()))
        self.register_buffer("relevance", torch.zeros(config.feature_size + 1))

    def forward(self, units: Units, predictor: Any, gate: Tensor | None = None) -> Tensor:
        """Return (batch, patches) scores."""
        first, patches = predictor.encoder(units.inputs, self.visible.expand(len(units.inputs), -1))
        return self.scores(first, patches, self.weights)

    def signs(self, first: Tensor, patches: Tensor, weights: Tensor) -> Tensor:
        """Return (2, batch, visible patches): each one's margin and likeness, standardized within its picture."""
        votes = self.features(patches) @ weights[..., :-1, :].float()
        signs = torch.stack([margin(votes), cosine_similarity(patches, first[:, None], dim=2)])[..., self.visible]
        return layer_norm(signs, signs.shape[-1:], eps=1e-9)

    def scores(self, first: Tensor, patches: Tensor, weights: Tensor) -> Tensor:
        """Score the encoder's states, by the generator's own weights or by those of a fold."""
        (margins, likeness), features = self.signs(first, patches, weights), self.features(patches)
        scores = patches.new_zeros(patches.shape[:2])
        scores[:, self.visible] = (margins + self.likeness_weight * likeness) / 2
        around = avg_pool2d(scores.unflatten(1, self.grid), 3, 1, 1, count_include_pad=False).flatten(1)
        is_relevant = features @ self.relevance[:-1].float() + self.relevance[-1] >= 0
        return (scores + 2 * around + self.config.irrelevant_score * ~is_relevant).masked_fill(~self.visible, NEVER)
