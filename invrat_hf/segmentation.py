"""Cut token ids into words, phrases or sentences.

The model is given no offsets, so it works from flags that are saved for each entry of the vocabulary.
"""

from dataclasses import dataclass
from enum import IntFlag, auto

import torch
from torch import Tensor
from torch.nn.functional import pad

from .units import Units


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


@dataclass(frozen=True)
class TextUnit:
    stop: TokenFlag | None  # the punctuation that ends one; None for single words
    max_words: int
    read_alone: bool  # encoded without its context, which makes its effect on the loss exact


TEXT_UNITS = {
    "phrase": TextUnit(TokenFlag.ENDS_PHRASE, max_words=8, read_alone=True),
    "sentence": TextUnit(TokenFlag.ENDS_SENTENCE, max_words=64, read_alone=True),
    "word": TextUnit(None, max_words=1, read_alone=False),
}


def segment(
    input_ids: Tensor, attention_mask: Tensor, token_flags: Tensor, kind: TextUnit, within: Tensor | None = None
) -> Units:
    """Find the units of a batch. With `within`, only those tokens are cut up and no other affects the cuts."""
    flags = token_flags[input_ids]
    readable = attention_mask.bool() & ~_has(flags, TokenFlag.SPECIAL)
    member = readable if within is None else readable & within.bool()
    member = member & ((member & ~_has(flags, TokenFlag.BLANK)).cumsum(1) > 0)
    flags = flags * member

    after_gap = member & ~_previous(member)
    starts = after_gap | (member & _word_starts(flags))
    if kind.stop is not None:
        # From here on a word includes the punctuation that trails it.
        words = after_gap | (starts & ~_has(flags, TokenFlag.TRAILS))
        after_stop = _previous(_group_sum(_has(flags, kind.stop), words) > 0)
        starts = _split_evenly(after_gap | (words & after_stop), words, kind.max_words)
    return Units(input_ids, readable, torch.where(member, starts.cumsum(1) - 1, -1))


def _word_starts(flags: Tensor) -> Tensor:
    starts = _has(flags, TokenFlag.STARTS_WORD) | _previous(_has(flags, TokenFlag.ENDS_WORD))
    letters = ~_has(flags, TokenFlag.PUNCTUATION | TokenFlag.BLANK)
    inner_apostrophe = _has(flags, TokenFlag.APOSTROPHE) & _previous(letters)  # don ' t
    joined = inner_apostrophe | (_previous(inner_apostrophe) & letters)
    return starts & ~joined & ~_has(flags, TokenFlag.BLANK)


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
    """For each token, the sum of `values` over the tokens from its group's start to the next start."""
    groups = starts.cumsum(1)
    return torch.zeros_like(pad(groups, (0, 1))).scatter_add(1, groups, values.long()).gather(1, groups)


def _has(flags: Tensor, flag: TokenFlag) -> Tensor:
    return (flags & int(flag)) > 0


def _previous(values: Tensor) -> Tensor:
    return pad(values, (1, 0))[:, :-1]
