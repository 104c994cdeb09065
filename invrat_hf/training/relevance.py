"""Give the generator over a frozen encoder a convex start too: which kinds of unit it should not hear at all.

Praise of the service votes as loudly as praise of the food. So each vote gets a factor that is linear in its unit's
vector, and fitted for each environment. A unit's relevance is its factor in the environment where that is least.
"""

import logging
from dataclasses import dataclass

import torch
from datasets import Dataset
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot, pad

from ..data.splits import numbered
from ..data.spooling import values
from ..model.modeling import InvRatModel
from .calibration import minimised
from .confounds import offsets_of
from .convex_start import batches_of_units
from .folds import FOLDS

logger = logging.getLogger(__name__)

MIN_TEXTS, MIN_UNITS_PER_TEXT, MAX_ENVIRONMENTS = 200, 1.5, 20
DOUBT, CONSTANT = 0.5, 3.0  # of each weight, before any row; and the feature that lets the mean factor be free
SHARES_UNHEARD = (0.3, 0.5, 0.7)
CLEARLY = 2.0  # standard errors, by which the loss on unseen rows of the hardest environment must fall


@dataclass
class Votes:
    features: Tensor  # (units, hidden + 1)
    votes: Tensor  # (units, classes); each from a fit that has not seen its text
    texts: Tensor  # (units,)
    # (texts,), and (texts, classes) for the last
    folds: Tensor
    labels: Tensor
    weights: Tensor
    environments: Tensor
    offsets: Tensor

    def logits(self, factors: Tensor, heard: Tensor) -> Tensor:
        sums = torch.zeros_like(self.offsets).index_add(0, self.texts, self.votes * (factors * heard)[:, None])
        return sums / torch.zeros_like(self.weights).index_add(0, self.texts, heard).clamp(min=1).sqrt()[:, None]

    def costs(self, logits: Tensor) -> Tensor:
        return cross_entropy(logits + self.offsets, self.labels, reduction="none") * self.weights


def fit_relevance(model: InvRatModel, rows: Dataset, by_environment: bool) -> None:
    """Nothing is set aside unless that clearly helps on rows that the fit has not seen."""
    model.generator.relevance.zero_()
    if model.predictor.trunk is None or len(rows) < MIN_TEXTS or model.config.target.has_several:
        return
    cast = _votes(model, rows, by_environment)
    if len(cast.texts) < MIN_UNITS_PER_TEXT * len(rows):
        return
    fits = torch.stack([_relevance(cast, cast.folds != fold) for fold in range(FOLDS + 1)])
    unseen = (cast.features * fits[cast.folds[cast.texts]]).sum(1)
    plain = _costs(cast, torch.ones_like(unseen))
    worst = (cast.environments.bincount(plain) / cast.environments.bincount(cast.weights)).argmax()
    gains = {share: plain - _costs(cast, _heard(cast, unseen, share)) for share in SHARES_UNHEARD}
    gains = {share: gain[cast.environments == worst] for share, gain in gains.items()}
    if any(gain.mean() > CLEARLY * gain.std() / len(gain) ** 0.5 for gain in gains.values()):
        share = max(gains, key=lambda share: gains[share].mean().item())
        relevance = cast.features @ fits[-1]
        constant = CONSTANT * fits[-1, -1:] - relevance.quantile(share)
        model.generator.relevance.copy_(torch.cat([fits[-1, :-1], constant]) / relevance.std())
        logger.info(f"About {share:.0%} of the units seem to be on another subject, and the model passes over them.")


def _votes(model: InvRatModel, rows: Dataset, by_environment: bool) -> Votes:
    parts, start = [], 0
    for units in batches_of_units(model, rows, model.device):
        ballots = model.predictor.ballots(units)
        parts.append((ballots.features, ballots.votes, ballots.cells[:, 0] + start, units.folds))
        start += len(units.inputs)
    features, votes, texts, folds = (torch.cat(part).cpu() for part in zip(*parts, strict=True))
    labels, weights = (torch.tensor(list(values(rows, name))) for name in ("labels", "weights"))
    environments = torch.from_numpy(numbered(values(rows, "environments")))
    environments *= by_environment and bool(environments.max() < MAX_ENVIRONMENTS)
    given = offsets_of(rows)
    offsets = torch.zeros(len(rows), votes.shape[1]) if given is None else torch.from_numpy(given)
    features = pad(features, (0, 1), value=CONSTANT)
    cast = Votes(features, votes, texts, folds, labels, weights / weights.mean(), environments, offsets)
    cast.votes /= cast.logits(*[torch.ones(len(texts))] * 2).std().clamp(min=1e-6)
    return cast


def _relevance(cast: Votes, seen: Tensor) -> Tensor:
    """(hidden + 1,): the line that is nearest to each unit's least factor."""
    count, everything = int(cast.environments.max()) + 1, torch.ones(len(cast.texts))
    member = one_hot(cast.environments[cast.texts], count)

    def by_environment(point: Tensor) -> Tensor:
        shared, *deviations = point.float().view(count + 1, -1)
        return cast.features @ (shared + torch.stack(deviations) - torch.stack(deviations).mean(0)).T

    def loss(point: Tensor) -> Tensor:
        logits = cast.logits((by_environment(point) * member).sum(1), everything)
        return cast.costs(logits)[seen].double().sum() + (point / DOUBT).square().sum() / 2

    least = by_environment(minimised(loss, torch.zeros((count + 1) * cast.features.shape[1]), steps=40)).amin(1)
    moment = cast.features.T @ cast.features
    return torch.linalg.solve(moment + torch.eye(len(moment)), cast.features.T @ least)


def _heard(cast: Votes, relevance: Tensor, share: float) -> Tensor:
    """A text's most relevant unit always is."""
    best = torch.full_like(cast.weights, -torch.inf).scatter_reduce(0, cast.texts, relevance, "amax")
    return ((relevance > relevance.quantile(share)) | (relevance == best[cast.texts])).float()


def _costs(cast: Votes, heard: Tensor) -> Tensor:
    """(texts,), at the scale that suits these logits best."""
    logits = cast.logits(torch.ones_like(heard), heard)
    scale = minimised(lambda point: cast.costs(logits * point.float()).double().mean(), torch.ones(1))
    return cast.costs(logits * scale.float())
