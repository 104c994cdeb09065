"""What the user says or shows that the label is about, as directions among the units' vectors."""

from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from datasets import Dataset
from torch import Tensor

from ..data.annotations import RATIONALE
from ..data.columns import TEXT
from ..data.spooling import subset, values
from ..errors import InvRatError
from ..model.modeling import InvRatModel
from ..model.networks.readings import loudness
from .convex_start import batches_of_units
from .encoding import encode_rows
from .feeding import Feed
from .sampling import token_sample

SNIPPETS = 256


@dataclass
class Marks:
    """The units of the marked rows."""

    features: Tensor  # (units, hidden)
    loudness: Tensor  # (units,)
    rows: Tensor  # (units,)
    is_marked: Tensor  # (units,)


def described(model: InvRatModel, encoded: Dataset) -> Tensor:
    """(hidden,): how `config.about` differs from as many tokens taken anywhere in the texts.

    Beside whole sentences, any few words would mostly be about being short.
    """
    about = torch.tensor(model.processor.bare_ids([model.config.about])[0])
    if len(about) == 0:
        raise InvRatError(
            "`about` has no word that the model reads. Describe the subject in words that are not banned."
        )
    batches = islice(batches_of_units(model, encoded.shuffle(0, keep_in_memory=True)), 16)
    tokens = torch.cat([units.inside(units.present)[0] for units in batches])
    starts = torch.linspace(0, len(tokens) - 1, SNIPPETS).long()
    phrases = torch.cat([about[None], tokens[(starts[:, None] + torch.arange(len(about))) % len(tokens)]])
    numbers = torch.arange(len(phrases), device=model.device).repeat_interleave(len(about))
    vectors = model.predictor.vectors(phrases.flatten().to(model.device), numbers, len(phrases))[0].cpu()
    return vectors[0] - vectors[1:].mean(0)


def marked_units(model: InvRatModel, feed: Feed) -> Marks | None:
    """Read the standard rows whose spans touch some units and not others. None if there is no such row."""
    if (train := feed.rows.train) is None or RATIONALE not in train.column_names:
        return None
    rows = subset(train, np.array([spans is not None for spans in values(train, RATIONALE)]))
    if len(rows) == 0:
        return None
    encoded = encode_rows(rows, model.processor, model.config)
    affordable = token_sample(encoded, feed.plan.encoded_tokens)
    rows, encoded = subset(rows, affordable), subset(encoded, affordable)
    each_row, parts, start = zip(values(rows, TEXT), values(rows, RATIONALE), strict=True), [], 0
    for units in batches_of_units(model, encoded, model.device, feed.precomputed):
        touched = torch.zeros(units.index.shape)
        for row, (text, spans) in enumerate(islice(each_row, len(touched))):
            offsets = model.tokenizer(text, return_offsets_mapping=True, verbose=False)["offset_mapping"]
            starts, ends = torch.tensor(offsets).view(-1, 2).T
            for first, last in spans:
                touched[row, : len(starts)] += (starts < last) & (ends > first)
        index, ballots = units.index.cpu(), model.predictor.ballots(units)
        counts = torch.zeros(units.sizes.shape).scatter_add(1, index.clamp(min=0), touched * (index >= 0))
        parts.append(
            (ballots.features, loudness(ballots.votes), ballots.cells[:, 0] + start, counts[units.present.cpu()] > 0)
        )
        start += len(touched)
    features, louds, numbers, is_marked = (torch.cat(part).cpu() for part in zip(*parts, strict=True))
    marked = numbers.bincount(is_marked.float())
    is_mixed = ((marked > 0) & (marked < numbers.bincount()))[numbers]
    return Marks(*(part[is_mixed] for part in (features, louds, numbers, is_marked))) if is_mixed.any() else None
