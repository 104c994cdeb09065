"""Train a fitted model on further rows: its linear votes are fitted anew, and then joined with those that it had."""

import logging
from dataclasses import dataclass

import torch
from torch import Tensor

from ..model.encoders.ngrams import NgramTable
from ..model.modeling import InvRatModel

logger = logging.getLogger(__name__)


@dataclass
class EarlierVotes:
    """What a model over a frozen encoder knew before a run. The votes are calibrated."""

    keys: Tensor  # (ngrams,)
    ngram_votes: Tensor  # (ngrams, classes)
    weights: Tensor  # (hidden + 1, classes)
    bias: Tensor  # (classes,)
    relevance: Tensor | None

    @classmethod
    def of(cls, model: InvRatModel) -> "EarlierVotes":
        predictor, config = model.predictor, model.config
        gain, table = config.logit_scale * predictor.log_gain.exp().item(), predictor.ngrams
        relevance = None if model.generator is None else model.generator.relevance.cpu().clone()
        votes, weights = (gain * part.cpu() for part in (table.votes[:-1], predictor.weights))
        return cls(table.keys[:-1].cpu(), votes, weights, torch.tensor(config.logit_bias), relevance)


def earlier_votes(model: InvRatModel) -> EarlierVotes | None:
    """Return None unless the model has been fitted over a frozen encoder."""
    if model.config.logit_bias is None:
        return None
    if model.config.inputs.is_solved or model.beside is not None:
        logger.warning("The votes of columns and patches are fitted afresh. To keep them, train on the old rows too.")
    return EarlierVotes.of(model) if model.config.freeze_encoder else None


def join_votes(model: InvRatModel, earlier: EarlierVotes) -> None:
    """Take the mean of the two fits. An n-gram that only one of them knows keeps its whole vote."""
    later, predictor, config = EarlierVotes.of(model), model.predictor, model.config
    gain = config.logit_scale * predictor.log_gain.exp().item()
    keys, places, counts = torch.cat([earlier.keys, later.keys]).unique(return_inverse=True, return_counts=True)
    table = NgramTable(len(keys), config.num_labels)
    table.keys[:-1] = keys
    table.votes.index_add_(0, places, torch.cat([earlier.ngram_votes, later.ngram_votes]) / counts[places, None] / gain)
    predictor.ngrams, config.ngram_count = table.to(model.device), len(keys)
    predictor.weights = ((earlier.weights + later.weights) / 2 / gain).to(model.device)
    config.logit_bias = ((earlier.bias + later.bias) / 2).tolist()
    if earlier.relevance is not None and earlier.relevance.any() and not model.generator.relevance.any():
        model.generator.relevance = earlier.relevance.to(model.device).expand_as(model.generator.relevance).clone()
