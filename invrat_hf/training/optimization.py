"""Which weights get a gradient, how fast each player learns, and how far one step may take it."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..model.modeling import InvRatModel
from .arguments import InvRatTrainingArguments

AWARE_HEAD_LEARNING_RATE = 1e-3  # it starts at zero, and has no pretrained weights to spare


@contextmanager
def resting(model: InvRatModel, movers: Collection[str]) -> Iterator[None]:
    """Compute no gradient for the other players. It stays None: on zeros, Adam would still move them."""
    parts = [part for player, modules in model.players().items() if player not in movers for part in modules]
    weights = [weight for part in parts for weight in part.parameters() if weight.requires_grad]
    for weight in weights:
        weight.requires_grad_(False)
    try:
        yield
    finally:
        for weight in weights:
            weight.requires_grad_(True)


class TableGradients:
    """Lends each embedding table one gradient for all steps, into which `Trunk` adds a batch's few rows.

    On a CPU a pass over a whole table costs as much as the encoder's products. So only those rows are measured
    and cleared.
    """

    def __init__(self) -> None:
        self._kept: dict[Tensor, Tensor] = {}
        self._touched: dict[Tensor, Tensor] = {}  # (rows,); bool

    @contextmanager
    def lent(self, model: InvRatModel, is_alone: bool) -> Iterator[None]:
        """Lend the gradient buffers for one backward pass. `is_alone` is false if anything else may write to them."""
        is_wanted = not model.config.freeze_embeddings and model.device.type == "cpu"
        tables = [trunk.encoder.get_input_embeddings().weight for trunk in model.trunks() if is_wanted]
        self._kept, self._touched = (
            {key: old[key] for key in tables if key in old} for old in (self._kept, self._touched)
        )
        with ExitStack() as hooks:
            for table in (table for table in tables if table.requires_grad):
                if table.grad is None:
                    table.grad = self._cleared(table)
                if is_alone and table in self._touched:
                    hooks.enter_context(table.register_hook(partial(self._note, table)))
                else:
                    self._touched.pop(table, None)
            yield

    def nonzero_part(self, weight: Tensor) -> Tensor:
        """Return the part of a weight's gradient that may be nonzero."""
        assert weight.grad is not None
        return weight.grad.index_select(0, self._rows(weight)) if weight in self._touched else weight.grad

    def _cleared(self, table: Tensor) -> Tensor:
        if table in self._touched:
            self._kept[table].index_fill_(0, self._rows(table), 0)
        else:
            self._kept[table] = self._kept[table].zero_() if table in self._kept else torch.zeros_like(table)
        self._touched[table] = torch.zeros(len(table), dtype=torch.bool)
        return self._kept[table]

    def _rows(self, table: Tensor) -> Tensor:
        return self._touched[table].nonzero()[:, 0]

    def _note(self, table: Tensor, gradient: Tensor) -> None:
        if not gradient.is_sparse:
            self._touched.pop(table, None)
        elif table in self._touched:
            self._touched[table][gradient._indices()[0]] = True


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
    paced = model.config.inputs.defaults.generator_pace * (args.learning_rate or 0)
    rates = {
        "predictor": predictor_pace * (args.learning_rate or 0),
        "generator": _either(args.generator_learning_rate, getattr(model.generator, "default_learning_rate", paced)),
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


def clip_each_player(model: InvRatModel, limit: float, tables: TableGradients) -> torch.Tensor:
    """Clip each player's gradient on its own. Return the norm of all, before clipping."""
    norms = []
    for parts in model.players().values():
        weights = [weight for part in parts for weight in part.parameters() if weight.grad is not None]
        norm = torch.nn.utils.get_total_norm(list(map(tables.nonzero_part, weights)))
        if 0 < limit < norm:
            torch.nn.utils.clip_grads_with_norm_(weights, limit, norm)
        norms.append(norm.cpu())
    return torch.stack(norms).norm()


def _either(given: float | None, default: float | None) -> Any:
    return default if given is None else given
