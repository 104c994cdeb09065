"""Cut token ids into words, phrases or sentences.

The model is given no offsets, so it works from flags that are saved for each entry of the vocabulary. No unit crosses a
special token, such as the one that `sentences` writes. Where the tokenizer writes none, the flags end sentences too.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntFlag, auto
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from .units import Units

DOUBLINGS = 10  # a sentence is cut into at most 2 ** 10 pieces
DroppedCues = dict[str, list[list[int]]]  # for a kind of unit, the token ids of each run of them to leave out


class TokenFlag(IntFlag):
    """The values are stored in checkpoints: add at the end, never reorder."""

    SPECIAL = auto()  # padding, [CLS] and the like
    BLANK = auto()  # only white space
    STARTS_WORD = auto()
    ENDS_WORD = auto()
    PUNCTUATION = auto()
    APOSTROPHE = auto()
    TRAILS = auto()  # belongs with what precedes it, as a comma or a closing bracket does
    ENDS_PHRASE = auto()
    ENDS_SENTENCE = auto()
    FULL_STOP = auto()
    NUMERAL = auto()
    ABBREVIATION = auto()  # a full stop after it ends nothing
    DOMAIN = auto()  # nor does one before it


@dataclass(frozen=True)
class TextUnit:
    stop: TokenFlag | None  # the punctuation that ends one; None for single words
    read_alone: bool  # encoded without its context, which makes its effect on the loss exact
    sampler: str = ""  # that suits it, if the usual one does not


TEXT_UNITS = {
    "phrase": TextUnit(TokenFlag.ENDS_PHRASE, read_alone=True),
    "sentence": TextUnit(TokenFlag.ENDS_SENTENCE, read_alone=True, sampler="threshold"),
    "word": TextUnit(None, read_alone=False),
}


def segment(
    input_ids: Tensor,
    attention_mask: Tensor,
    token_flags: Tensor,
    unit: str,
    max_words: Mapping[str, int],
    within: Tensor | None = None,
    at_punctuation: bool = False,
    is_marked: bool = False,
) -> Units:
    """Find the units of a batch. With `within`, only those tokens are cut up and no other affects the cuts.

    A unit of more than `max_words` is cut evenly; or with `at_punctuation`, where a phrase ends, if any does.
    With `is_marked`, the tokenizer has found the sentences.
    """
    flags = token_flags[input_ids]
    readable = attention_mask.bool() & ~_has(flags, TokenFlag.SPECIAL)
    member = readable if within is None else readable & within.bool()
    # Blanks begin no unit: not at a text's start, nor after a mark.
    solid = (member & ~_has(flags, TokenFlag.BLANK)).long()
    runs = member & ~_previous(member)
    member = member & (solid.cumsum(1) > (_group_sum((solid.cumsum(1) - solid) * runs, runs) if is_marked else 0))
    if is_marked and TEXT_UNITS[unit].stop == TokenFlag.ENDS_SENTENCE:
        return Units(input_ids, readable, (member & ~_previous(member)).cumsum(1) * member - 1)

    # Most of a batch is padding. So the cuts are made in one long row, with a blank cell behind each run of tokens.
    flags, widened = pad(flags * member, (0, 1)), pad(member, (0, 1))
    cells = (widened | _previous(widened)).flatten().nonzero()[:, 0]

    def packed(values: Tensor) -> Tensor:
        return pad(values.flatten().index_select(0, cells), (0, 1))[None]  # never empty

    found = _unit_starts(packed(flags), packed(widened), TEXT_UNITS[unit].stop, max_words.get(unit, 1), at_punctuation)
    starts = torch.zeros_like(widened, dtype=torch.long).flatten().scatter(0, cells, found[0, :-1].long())
    return Units(input_ids, readable, starts.view_as(widened)[:, :-1].cumsum(1) * member - 1)


def _unit_starts(flags: Tensor, member: Tensor, stop: TokenFlag | None, max_words: int, at_punctuation: bool) -> Tensor:
    after_gap = member & ~_previous(member)
    starts = after_gap | (member & _word_starts(flags))
    if stop is None:
        return starts
    # From here on a word includes the punctuation that trails it.
    words = after_gap | (starts & ~_has(flags, TokenFlag.TRAILS))
    if at_punctuation:
        flags = flags * ~_false_stops(flags, starts)

    def after(ending: TokenFlag) -> Tensor:
        return after_gap | (words & _previous(_group_sum(_has(flags, ending), words) > 0))

    if at_punctuation:
        return _split_at(after(TokenFlag.ENDS_PHRASE), after(stop), words, max_words)
    return _split_evenly(after(stop), words, max_words)


def _word_starts(flags: Tensor) -> Tensor:
    starts = _has(flags, TokenFlag.STARTS_WORD) | _previous(_has(flags, TokenFlag.ENDS_WORD))
    letters = ~_has(flags, TokenFlag.PUNCTUATION | TokenFlag.BLANK)
    inner_apostrophe = _has(flags, TokenFlag.APOSTROPHE) & _previous(letters)  # don ' t
    joined = inner_apostrophe | (_previous(inner_apostrophe) & letters)
    return starts & ~joined & ~_has(flags, TokenFlag.BLANK)


def _false_stops(flags: Tensor, word_starts: Tensor) -> Tensor:
    """Find the stops that end no sentence, as in `Mr. Lee`, `example.com`, `3.5` and `1,000`."""
    before, behind = _previous(flags), pad(flags, (0, 1))[:, 1:]
    in_name = (_has(before, TokenFlag.ABBREVIATION) & _previous(word_starts)) | _has(behind, TokenFlag.DOMAIN)
    in_number = _has(before, TokenFlag.NUMERAL) & _has(behind, TokenFlag.NUMERAL) & _has(flags, TokenFlag.ENDS_PHRASE)
    return in_number | (in_name & _has(flags, TokenFlag.FULL_STOP))


def _split_at(allowed: Tensor, starts: Tensor, words: Tensor, max_words: int) -> Tensor:
    """Add a start at the first `allowed` place that has `max_words` since the last start.

    Only what comes after a start decides the next, so any run of neighbouring pieces splits into the same again.
    """
    width = words.shape[1]
    places, seen = torch.arange(width, device=words.device).expand_as(words), words.cumsum(1)

    def first_from(marked: Tensor, beginnings: Tensor) -> Tensor:
        """Find the first marked place at or after each beginning, or `width`."""
        return nth(marked, pad(marked.cumsum(1), (1, 0)).gather(1, beginnings) + 1)

    def nth(marked: Tensor, numbers: Tensor) -> Tensor:
        table = (torch.zeros_like(pad(places, (0, 2))) + width).scatter(1, marked.cumsum(1) * marked, places)
        return table.gather(1, numbers.minimum(places[:, -1:] + 2))

    following = first_from(allowed, nth(words, seen + max_words)).minimum(first_from(starts, places + 1))
    following = torch.cat([following, places[:, -1:] + 1], 1)  # the end leads to itself
    reached = pad(starts.long(), (0, 1))
    for _ in range(DOUBLINGS):  # each round follows the chain of starts twice as far
        reached, following = reached.scatter_reduce(1, following, reached, "amax"), following.gather(1, following)
    return reached[:, :-1] > 0


def _split_evenly(starts: Tensor, words: Tensor, max_words: int) -> Tensor:
    """Add starts so that no group exceeds `max_words`, the longer pieces first.

    Any run of neighbouring pieces splits into the same pieces again, so a rationale that is fed back to the
    model as a mask gives the same logits.
    """
    seen = words.cumsum(1)
    place = seen - _group_sum(seen * starts, starts)  # of each word in its group, from 0
    length = _group_sum(words, starts).clamp(min=1)
    pieces = (length + max_words - 1) // max_words
    short = length // pieces
    in_long_pieces = (length % pieces) * (short + 1)
    offset = torch.where(place < in_long_pieces, place % (short + 1), (place - in_long_pieces) % short)
    return words & (offset == 0)


def _group_sum(values: Tensor, starts: Tensor) -> Tensor:
    """Give each token the sum of `values` over the tokens from its group's start to the next start."""
    groups = starts.cumsum(1)
    return torch.zeros_like(pad(groups, (0, 1))).scatter_add(1, groups, values.long()).gather(1, groups)


def _has(flags: Tensor, flag: TokenFlag) -> Tensor:
    return (flags & int(flag)).bool()


def _previous(values: Tensor) -> Tensor:
    return pad(values, (1, 0))[:, :-1]


def segment_without(
    input_ids: Tensor,
    attention_mask: Tensor,
    token_flags: Tensor,
    unit: str,
    config: Any,
    within: Tensor | None,
) -> Units:
    """Segment as if the config's cues had been deleted. A text of cues alone stays whole."""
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
    """Number each token's unit, or -1. A lone space goes with what follows, so that spellings stay independent."""
    index = segment(input_ids, attention_mask, token_flags, unit, max_words).index
    is_space = ((token_flags[input_ids] & int(TokenFlag.BLANK)) > 0) & attention_mask.bool()
    return torch.where(is_space & (_shift(index, -1) >= 0), _shift(index, -1), index)


def _spells(cues: list[list[int]], input_ids: Tensor, index: Tensor) -> Tensor:
    """Mark the tokens of any run of whole units that is one of the cues. `index` numbers the units."""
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
    """Shift to the right, or for negative `steps` to the left."""
    if steps > 0:
        return pad(values, (steps, 0), value=fill)[:, :-steps]
    return pad(values, (0, -steps), value=fill)[:, -steps:]
