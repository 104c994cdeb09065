"""The head that is told the environment."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor, nn
from transformers import initialization as init

from ..configuration import InvRatConfig
from .readings import Reading

MOMENTUM = 0.2  # of the feature statistics, per update
RIDGE = 0.05  # times the mean variance; keeps whitening from blowing up the idle directions


class AwareHead(nn.Module):
    """Adds a linear term per environment to a predictor's votes.

    The terms start at zero and sum to zero over environments, so the head can gain only from what differs
    between them. It reads whitened features: a shortcut is a faint direction among strongly correlated
    ones, and on raw features gradient descent fits it too slowly for the generator to feel the gap.
    """

    mean: Tensor
    moment: Tensor
    whitening: Tensor

    def __init__(self, config: InvRatConfig) -> None:
        super().__init__()
        width = config.feature_size
        self.weight = nn.Parameter(torch.empty(config.num_environments, config.num_labels, width + 1))
        self.register_buffer("mean", torch.empty(width))
        self.register_buffer("moment", torch.empty(width, width))
        self.register_buffer("whitening", torch.empty(width, width))
        self._seen: list[Tensor] = []

    def reset_parameters(self) -> None:
        for tensor in (self.weight, self.mean, self.moment, self.whitening):
            init.zeros_(tensor)

    def forward(self, reading: Reading, environments: Tensor, remember: bool = True) -> Reading:
        with torch.autocast(reading.features.device.type, enabled=False):
            features = reading.features.float()
            if remember:
                self._seen.append(features.detach())
            present, places = environments.unique(return_inverse=True)
            weight = (self.weight - self.weight.mean(0))[present].flatten(0, 1)  # (present * classes, width + 1)
            # Whitening the few weights comes to the same as whitening the many features.
            terms = (features - self.mean) @ (self.whitening @ weight[:, :-1].T) + weight[:, -1]
            rows = torch.arange(len(features), device=features.device)
            terms = terms.unflatten(1, (len(present), -1))
            return replace(reading, correction=terms[rows, places[reading.texts]])

    def end_step(self, moved: bool, sum_over_processes: Callable[[Tensor], Tensor]) -> None:
        """Update the whitening from what was seen since the last optimizer step, if this head moved.

        Doing so between steps keeps accumulated batches equal to one large batch.
        """
        seen, self._seen = self._seen, []
        if not (moved and seen):
            return
        features = nn.functional.pad(torch.cat(seen), (0, 1), value=1.0)
        sums = sum_over_processes(features.T @ features)
        averages = sums / sums[-1, -1]
        if not averages.isfinite().all():
            return
        momentum = MOMENTUM if self.moment.any() else 1.0
        self.mean.lerp_(averages[-1, :-1], momentum)
        self.moment.lerp_(averages[:-1, :-1], momentum)
        covariance = self.moment - self.mean.outer(self.mean)
        # Single precision fails on dead units, and MPS has no other.
        covariance = (covariance.cpu() if covariance.is_mps else covariance).double()
        variances, axes = torch.linalg.eigh(covariance)
        variances = variances.clamp(min=0)
        self.whitening.copy_((axes * (variances + RIDGE * variances.mean() + 1e-6).rsqrt() @ axes.T).float())
