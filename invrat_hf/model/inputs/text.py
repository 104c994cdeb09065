"""Texts as inputs: tokens in, spans out."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
import regex
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ...errors import InvRatError
from .bans import deleting
from .plain_text import INVISIBLE, WORD_PATTERN, as_text
from .segmentation import TEXT_UNITS, segment, segment_without
from .sentences import BLOCK_TAG, MARK
from .units import Kept, Processor, Rationale, Units

MOST_CELLS = 2**17  # of a padded batch, so that long texts take no more memory than short ones
_WORD = regex.compile(rf"(?:{WORD_PATTERN})(?:(?<=\p{{L}})(?:['’]|{INVISIBLE})\p{{L}}+)*")
_AFTER_TAG = regex.compile(rf"(?<={BLOCK_TAG})")


@dataclass
class Tokenized:
    text: str
    ids: list[int]
    offsets: list[tuple[int, int]]


def batch_bounds(lengths: Any) -> Iterator[slice]:
    """Split rows of these lengths into runs that, once padded, have at most `MOST_CELLS` cells or one row."""
    start = longest = 0
    for place, length in enumerate(lengths):
        longest = max(longest, length)
        if longest * (place + 1 - start) > MOST_CELLS and place > start:
            yield slice(start, place)
            start, longest = place, length
    if len(lengths):
        yield slice(start, len(lengths))


def padded(token_ids: Sequence[Sequence[int]], pad_token_id: int | None) -> dict[str, Tensor]:
    rows = [torch.from_numpy(np.array(ids, dtype=np.int64)) for ids in token_ids]  # several times as fast from lists
    input_ids = pad_sequence(rows, True, pad_token_id or 0)
    lengths = torch.tensor([len(row) for row in rows])
    return {"input_ids": input_ids, "attention_mask": (torch.arange(input_ids.shape[1]) < lengths[:, None]).long()}


def _words(span: dict[str, Any], offsets: list[tuple[int, int]], shares: list[float]) -> Rationale:
    """List a span's words and punctuation marks, each with the sum of its tokens' shares."""
    text, first = span["text"], span["start"]
    words = [
        {"start": first + found.start(), "end": first + found.end(), "text": found[0], "share": 0.0}
        for found in _WORD.finditer(text)
    ]
    place, last = 0, len(words) - 1
    for (start, end), share in zip(offsets if words else (), shares, strict=False):
        while place < last and words[place]["end"] <= start:
            place += 1
        while place < last and words[place + 1]["start"] < end:  # one token of several words, as in Chinese
            words[place]["end"] = words.pop(place + 1)["end"]
            words[place]["text"], last = text[words[place]["start"] - first : words[place]["end"] - first], last - 1
        words[place]["share"] += share
    return words


class TextProcessor(Processor):
    def is_one(self, inputs: Any) -> bool:
        is_collection = isinstance(inputs, Iterable | torch.utils.data.Dataset)
        return not is_collection or isinstance(inputs, str | bytes | dict)

    def load(self, inputs: Sequence[Any]) -> list[Tokenized]:
        if self.tokenizer is None:
            raise InvRatError("This model has no tokenizer. Set model.tokenizer to the one it was trained with.")
        texts = list(map(as_text, inputs))
        # Nothing is cut: the model reads a long text in windows.
        encoded = self.tokenizer(texts, return_offsets_mapping=True, truncation=False, verbose=False)
        given = (item if isinstance(item, str) else "" for item in inputs)
        return list(map(Tokenized, given, encoded["input_ids"], encoded["offset_mapping"]))

    def batch(self, loaded: Sequence[Tokenized]) -> dict[str, Tensor]:
        return padded([text.ids for text in loaded], self.tokenizer.pad_token_id)

    def parts(self, loaded: Sequence[Tokenized]) -> Iterator[Sequence[Tokenized]]:
        return (loaded[bounds] for bounds in batch_bounds([len(text.ids) for text in loaded]))

    def bare_ids(self, texts: Sequence[str]) -> list[list[int]]:
        """Return each text's token ids, with no frame and no marks between sentences."""
        mark = self.tokenizer.added_tokens_encoder.get(MARK)
        each = self.tokenizer(list(texts), add_special_tokens=False)["input_ids"]
        return [[token for token in ids if token != mark] for ids in each]

    def rationale(self, loaded: Tokenized, output: Mapping[str, Tensor], all_units: bool = False) -> Rationale:
        """Return a span per kept phrase or sentence, or per run of kept words. What is not read cuts one in two."""
        text, offsets = loaded.text, loaded.offsets
        unit_ids, scores = output["unit_ids"].tolist(), output["rationale_scores"].tolist()
        contributions = output["contributions"].tolist() if "contributions" in output else None
        shares = output["shares"].tolist() if "shares" in output else None

        runs: list[list[int]] = []
        shown = output["unit_ids"][: len(offsets)] >= 0 if all_units else output["rationale_mask"]
        for token in shown.nonzero()[:, 0].tolist():
            adjacent = bool(runs) and runs[-1][-1] == token - 1
            if adjacent and self.config.banned_terms:
                adjacent = not text[offsets[token - 1][1] : offsets[token][0]].strip()
            if adjacent and ((contributions is None and not all_units) or unit_ids[token] == unit_ids[token - 1]):
                runs[-1].append(token)
            else:
                runs.append([token])

        spans, sizes = [], Counter(unit_ids[: len(offsets)])
        for run in runs:
            start, end = offsets[run[0]][0], max(offsets[token][1] for token in run)
            following = offsets[run[-1] + 1][0] if run[-1] + 1 < len(offsets) and unit_ids[run[-1] + 1] >= 0 else 0
            if start < following < end:  # SentencePiece gives a lone space the offsets of the character after it
                end = following
            if text[start : start + 1] == ">" and _AFTER_TAG.match(text, start + 1):  # the space that stands for a tag
                start += 1
            words = text[start:end].strip()
            start = text.index(words, start)
            span: dict[str, Any] = {"start": start, "end": start + len(words), "text": words}
            span["score"] = sum(scores[token] for token in run) / len(run)
            if contributions is not None:
                span["contribution"] = contributions[run[0]] * (len(run) / sizes[unit_ids[run[0]]])
            if shares is not None and not all_units:
                span["words"] = _words(span, offsets[run[0] : run[-1] + 1], shares[run[0] : run[-1] + 1])
                span["contribution"] = sum(word["share"] for word in span["words"])
            spans.append(span)
        return spans

    def mask(self, loaded: Tokenized, rationale: Rationale) -> Tensor:
        starts, ends = torch.tensor(loaded.offsets, dtype=torch.long).reshape(-1, 2).T
        mask = torch.zeros(len(starts), dtype=torch.bool)
        for span in rationale:
            mask |= (starts < span["end"]) & (span["start"] < ends)
        return mask.long()

    def cues(self, inputs: Tensor, rationale_mask: Tensor) -> list[str]:
        return [str(token) for token in inputs[rationale_mask > 0].tolist()]

    def plain(self, loaded: Sequence[Tokenized]) -> list[str]:
        return [item.text for item in loaded]

    def plain_again(self, inputs: Tensor, read: Tensor, kept: Kept | None = None) -> list[str]:
        if kept is None:
            return [self.tokenizer.decode(ids[is_read].tolist()) for ids, is_read in zip(inputs, read, strict=True)]
        texts = list(map(self._as_written, kept.loaded, inputs.tolist(), read.tolist(), kept.positions.tolist()))
        return list(map(deleting(terms).normalize_str, texts)) if (terms := self.config.banned_terms) else texts

    def _as_written(self, given: Tokenized, ids: list[int], read: list[bool], kept: list[bool]) -> str:
        """Cut the runs of kept tokens from the text itself, and decode only the fills."""
        tokens = [token for token, (start, end) in enumerate(given.offsets) if start < end]
        if all(kept[token] for token in tokens):
            return given.text
        pieces = []
        for is_kept, group in groupby(tokens, kept.__getitem__):
            run = list(group)
            if is_kept:
                pieces.append(given.text[given.offsets[run[0]][0] : given.offsets[run[-1]][1]])
            else:
                pieces.append(self.tokenizer.decode([ids[token] for token in run if read[token]]))
        return " ".join(filter(None, map(str.strip, pieces)))

    def find_units(
        self, inputs: Tensor, attention_mask: Tensor | None, within: Tensor | None, token_flags: Any
    ) -> tuple[Units, Tensor | None]:
        chosen = within is not None
        if inputs.shape[1] == 0:  # only empty texts: stand in one column of padding
            inputs = attention_mask = within = inputs.new_zeros(len(inputs), 1, dtype=torch.long)
        if attention_mask is None:
            attention_mask = torch.ones_like(inputs)
        units = self.cut(inputs, attention_mask, token_flags, self.config.unit, within)
        if chosen and self.config.chunk_length and TEXT_UNITS[self.config.unit].read_alone:
            units = replace(units, index=units.index.clamp(max=0))  # a chunk is read as one, whatever it spans
        return units, units.present.float() if chosen else None

    def cut(
        self, ids: Tensor, attention_mask: Tensor, token_flags: Tensor, unit: str, within: Tensor | None = None
    ) -> Units:
        config = self.config
        if config.dropped_cues:
            return segment_without(ids, attention_mask, token_flags, unit, config, within)
        return segment(ids, attention_mask, token_flags, unit, config.max_words, within, *config.cutting)

    def shown(self, units: Units, values: Tensor) -> Tensor:
        return units.spread(values)
