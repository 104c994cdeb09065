"""Texts as inputs: tokens in, spans out."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from .dropped_cues import segment_without
from .errors import InvRatError
from .processors import Processor, Rationale
from .segmentation import TEXT_UNITS, segment
from .units import Units


@dataclass
class Tokenized:
    text: str
    ids: list[int]
    offsets: list[tuple[int, int]]


class TextProcessor(Processor):
    kind = "text"
    units = tuple(TEXT_UNITS)
    finest_unit = "word"
    default_imputer = "removal"

    def is_one(self, inputs: Any) -> bool:
        is_collection = isinstance(inputs, Iterable | torch.utils.data.Dataset)
        return not is_collection or isinstance(inputs, str | bytes | dict)

    def load(self, inputs: Sequence[Any]) -> list[Tokenized]:
        if self.tokenizer is None:
            raise InvRatError("This model has no tokenizer. Set model.tokenizer = AutoTokenizer.from_pretrained(path).")
        for text in inputs:
            if not isinstance(text, str):
                raise InvRatError(f"This model takes one string per text, not {type(text).__name__}.")
        # Nothing is cut: the model reads a long text in windows.
        encoded = self.tokenizer(list(inputs), return_offsets_mapping=True, truncation=False, verbose=False)
        return list(map(Tokenized, inputs, encoded["input_ids"], encoded["offset_mapping"]))

    def batch(self, loaded: Sequence[Tokenized]) -> dict[str, Tensor]:
        rows = [torch.tensor(own.ids, dtype=torch.long) for own in loaded]
        return {
            "input_ids": pad_sequence(rows, True, self.tokenizer.pad_token_id or 0),
            "attention_mask": pad_sequence([torch.ones_like(row) for row in rows], True),
        }

    def rationale(self, loaded: Tokenized, output: Mapping[str, Tensor], all_units: bool = False) -> Rationale:
        """One span per kept phrase or sentence, or per run of kept words. A dropped cue cuts a phrase's in two."""
        text, offsets = loaded.text, loaded.offsets
        unit_ids, scores = output["unit_ids"].tolist(), output["rationale_scores"].tolist()
        contributions = output["contributions"].tolist() if "contributions" in output else None

        runs: list[list[int]] = []
        shown = output["unit_ids"][: len(offsets)] >= 0 if all_units else output["rationale_mask"]
        for token in shown.nonzero()[:, 0].tolist():
            adjacent = bool(runs) and runs[-1][-1] == token - 1
            if adjacent and ((contributions is None and not all_units) or unit_ids[token] == unit_ids[token - 1]):
                runs[-1].append(token)
            else:
                runs.append([token])

        spans, sizes = [], Counter(unit_ids[: len(offsets)])
        for run in runs:
            start, end = offsets[run[0]][0], max(offsets[token][1] for token in run)
            following = offsets[run[-1] + 1][0] if run[-1] + 1 < len(offsets) else 0
            if start < following < end:  # SentencePiece gives a lone space the offsets of the character after it
                end = following
            words = text[start:end].strip()
            start = text.index(words, start)
            span = {"start": start, "end": start + len(words), "text": words}
            span["score"] = sum(scores[token] for token in run) / len(run)
            if contributions is not None:
                span["contribution"] = contributions[run[0]] * (len(run) / sizes[unit_ids[run[0]]])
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
        return [own.text for own in loaded]

    def plain_again(self, inputs: Tensor, read: Tensor) -> list[str]:
        return [self.tokenizer.decode(ids[own].tolist()) for ids, own in zip(inputs, read, strict=True)]

    def find_units(
        self, inputs: Tensor, attention_mask: Tensor | None, within: Tensor | None, token_flags: Any
    ) -> tuple[Units, Tensor | None]:
        chosen = within is not None
        if inputs.shape[1] == 0:  # only empty texts: stand in one column of padding
            inputs = attention_mask = within = inputs.new_zeros(len(inputs), 1, dtype=torch.long)
        if attention_mask is None:
            attention_mask = torch.ones_like(inputs)
        kind, cues = TEXT_UNITS[self.config.unit], self.config.dropped_cues
        if cues:
            units = segment_without(cues, inputs, attention_mask, token_flags, kind, within)
        else:
            units = segment(inputs, attention_mask, token_flags, kind, within)
        return units, units.present.float() if chosen else None

    def shown(self, units: Units, values: Tensor) -> Tensor:
        return units.spread(values)
