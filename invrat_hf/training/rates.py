"""How fast each player learns, and how far one step may take it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import torch

from ..model.modeling import InvRatModel
from .arguments import InvRatTrainingArguments
from .gradients import TableGradients

AWARE_HEAD_LEARNING_RATE = 1e-3  # its inputs are whitened, so one rate suits every encoder


def parameter_groups(
    model: InvRatModel,
    args: InvRatTrainingArguments,
    decayed: Collection[str],
    predictor_pace: float,
    betas: Sequence[float],
) -> list[dict[str, Any]]:
    """Optimizer groups per player. The predictor's come first, since the log shows the first group's rate.

    `betas` are the optimizer's own, if it has any.
    """
    players = model.players()
    head_only = players["adversary"] == [model.aware_head]
    rates = {
        "predictor": predictor_pace * (args.learning_rate or 0),
        "generator": _either(
            args.generator_learning_rate, model.config.inputs.defaults.generator_pace * (args.learning_rate or 0)
        ),
        "adversary": _either(
            args.adversary_learning_rate, AWARE_HEAD_LEARNING_RATE if head_only else args.learning_rate
        ),
    }
    decays = {weight: name in decayed for name, weight in model.named_parameters()}
    tables = {trunk.encoder.get_input_embeddings().weight for trunk in model.trunks()}
    groups = []
    for player, rate in rates.items():
        alike = defaultdict(list)
        for weight in (weight for part in players[player] for weight in part.parameters() if weight.requires_grad):
            alike[weight in tables, args.weight_decay * decays[weight]].append(weight)
        for (is_table, decay), weights in alike.items():
            groups.append({"params": weights, "lr": rate, "weight_decay": decay})
            if is_table and len(betas) == 2:
                # Under Adam's long memory a word seen once takes some thirty full steps. Rare words then memorise
                # their rows, and leave no loss in which a gap could show.
                groups[-1]["betas"] = (betas[0], args.embedding_adam_beta2)
    return groups


def clip_each_player(model: InvRatModel, args: InvRatTrainingArguments, tables: TableGradients) -> torch.Tensor:
    """Clip each player's gradient to its own limit (0 is none). Returns the norm of all, before clipping."""
    limits = {
        "predictor": args.max_grad_norm,
        "generator": _either(args.generator_max_grad_norm, args.max_grad_norm),
        "adversary": _either(args.adversary_max_grad_norm, args.max_grad_norm),
    }
    norms = []
    for player, parts in model.players().items():
        weights = [weight for part in parts for weight in part.parameters() if weight.grad is not None]
        norm = torch.nn.utils.get_total_norm(list(map(tables.nonzero_part, weights)))
        if 0 < limits[player] < norm:
            torch.nn.utils.clip_grads_with_norm_(weights, limits[player], norm)
        norms.append(norm.cpu())
    return torch.stack(norms).norm()


def _either(given: float | None, default: float | None) -> Any:
    return default if given is None else given
