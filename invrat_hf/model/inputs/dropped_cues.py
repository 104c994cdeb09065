"""Read a text as if some words and phrases were not in it."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from .segmentation import TokenFlag, segment
from .units import Units

DroppedCues = dict[str, list[list[int]]]  # for a kind of unit, the token ids of each run of them to leave out


def segment_without(
    input_ids: Tensor,
    attention_mask: Tensor,
    token_flags: Tensor,
    unit: str,
    config: Any,
    within: Tensor | None,
) -> Units:
    """`segment`, as if the config's cues had been deleted. A text of cues alone stays whole."""
    dropped = torch.zeros_like(input_ids, dtype=torch.bool)
    for cue_unit, cues in config.dropped_cues.items():
        index = number_units(input_ids, attention_mask, token_flags, cue_unit, config.max_words)
        dropped = dropped | _spells(cues, input_ids, index)
    dropped = dropped & ((index >= 0) & ~dropped).any(1, keepdim=True)

    # Each token's place once the dropped ones have moved behind the others.
    staying = (~dropped).cumsum(1)
    places = torch.where(dropped, staying[:, -1:] + dropped.cumsum(1), staying) - 1

    def closed_up(values: Tensor) -> Tensor:
        return torch.zeros_like(places).scatter(1, places, values.long())

    chosen = None if within is None else closed_up(within)
    remaining = closed_up(input_ids), closed_up(attention_mask.bool() & ~dropped)
    units = segment(*remaining, token_flags, unit, config.max_words, chosen, *config.cutting)
    return Units(input_ids, units.readable.gather(1, places), units.index.gather(1, places))


def number_units(
    input_ids: Tensor, attention_mask: Tensor, token_flags: Tensor, unit: str, max_words: Mapping[str, int]
) -> Tensor:
    """Each token's unit, or -1. A lone space goes with what follows, or a word's spelling would depend on the next."""
    index = segment(input_ids, attention_mask, token_flags, unit, max_words).index
    is_space = ((token_flags[input_ids] & int(TokenFlag.BLANK)) > 0) & attention_mask.bool()
    return torch.where(is_space & (_shift(index, -1) >= 0), _shift(index, -1), index)


def _spells(cues: list[list[int]], input_ids: Tensor, index: Tensor) -> Tensor:
    """True at the tokens of any run of whole units that is one of the cues. `index` numbers the units."""
    starts = (index != _shift(index, 1)) & (index >= 0)
    ends = (index != _shift(index, -1)) & (index >= 0)
    found = torch.zeros_like(starts)
    for cue in cues:
        spelled = starts & _shift(ends, 1 - len(cue), False)
        for place, token in enumerate(cue):
            spelled = spelled & (_shift(input_ids, -place) == token)
        for place in range(len(cue)):
            found = found | _shift(spelled, place, False)
    return found


def _shift(values: Tensor, steps: int, fill: int = -1) -> Tensor:
    """To the right, or for negative `steps` to the left."""
    if steps > 0:
        return pad(values, (steps, 0), value=fill)[:, :-steps]
    return pad(values, (0, -steps), value=fill)[:, -steps:]
