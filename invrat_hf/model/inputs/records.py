"""Inputs that are dicts: a text with further texts and columns beside it, or a text and its pair."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from torch import Tensor

from ...errors import InvRatError
from .frames import is_series
from .kinds import TEXT_PAIR
from .plain_text import as_text, joined
from .table import BinnedTableProcessor, Row
from .text import TextProcessor, Tokenized
from .units import Rationale, Units

LONGEST_PAIR = 256  # tokens; it is read again with every unit


def moved(span: dict[str, Any], by: int) -> dict[str, Any]:
    words = {"words": [moved(word, by) for word in span["words"]]} if "words" in span else {}
    return span | {"start": span["start"] + by, "end": span["end"] + by} | words


@dataclass
class Record(Tokenized):
    bounds: dict[str, tuple[int, int]]  # of each column's text in the joined one
    cells: Row


class RecordProcessor(TextProcessor):
    """Reads the texts as one, and puts each span back in its own."""

    @cached_property
    def table(self) -> BinnedTableProcessor | None:
        return self.config.table_config and BinnedTableProcessor(self.config.of_the_table)

    @property
    def names(self) -> list[str]:
        return self.table.names if self.table else []

    @property
    def columns(self) -> list[dict[str, Any]]:
        return self.table.columns if self.table else []

    def is_one(self, inputs: Any) -> bool:
        return super().is_one(inputs) or is_series(inputs)

    def pick(self, row: Any, column: str | None) -> Any:
        has_other_name = column and isinstance(row, Mapping) and column in row
        return {**row, self.config.text_columns[0]: row[column]} if has_other_name else row

    def with_text(self, row: dict[str, Any], text: str) -> dict[str, Any]:
        """Return the row with this in place of all that its rationale is picked from."""
        main, *others = self.config.text_columns
        return row | {main: text} | dict.fromkeys(others, "")

    def load(self, inputs: Sequence[Any]) -> list[Any]:
        names = self.config.text_columns
        if not all((isinstance(row, Mapping) or is_series(row)) and all(n in row for n in names) for row in inputs):
            raise InvRatError(
                f"This model reads the columns {[*names, *self.names]}. Give a dict of them for each row."
            )
        texts = [[as_text(row[name]) for name in names] for row in inputs]
        wholes, starts = zip(*map(joined, texts), strict=True) if inputs else ((), ())
        cells = self.table.load(inputs) if self.table else [{}] * len(inputs)
        return [
            Record(
                **vars(tokenized),
                bounds={
                    name: (at, at + len(text)) for name, at, text in zip(names, starts[row], texts[row], strict=True)
                },
                cells=cells[row],
            )
            for row, tokenized in enumerate(super().load(wholes))
        ]

    def batch(self, loaded: Sequence[Any]) -> dict[str, Tensor]:
        return super().batch(loaded) | (self.table.batch([record.cells for record in loaded]) if self.table else {})

    def rationale(self, loaded: Any, output: Mapping[str, Tensor], all_units: bool = False) -> Rationale:
        """List the spans, each with its `column`; then the columns that were heard, the loudest first."""
        parts = [piece for span in super().rationale(loaded, output, all_units) for piece in _by_column(span, loaded)]
        if self.table:
            mask, votes = output["column_mask"], output["column_contributions"]
            of_columns = {"rationale_mask": mask, "rationale_scores": mask.float(), "contributions": votes}
            parts += self.table.rationale(loaded.cells, of_columns, all_units)
        return parts


class PairProcessor(RecordProcessor):
    """Tokenizes as `tokenizer(text, text_pair)` does. Only the text has units."""

    def pick(self, row: Any, column: str | None) -> Any:
        if not (isinstance(row, Mapping) or is_series(row)):
            return row
        trained = (self.config.columns or {}) | ({"text": column} if column else {})
        names = {role: role if trained.get(role) not in row else trained[role] for role in self.config.text_columns}
        return {role: row[name] for role, name in names.items() if name in row}

    def with_text(self, row: dict[str, Any], text: str) -> dict[str, Any]:
        return row | {"text": text}

    def load(self, inputs: Sequence[Any]) -> list[Any]:
        if not all(isinstance(row, Mapping) and {"text", TEXT_PAIR} <= set(row) for row in inputs):
            raise InvRatError('This model reads pairs. Give {"text": ..., "text_pair": ...} for each row.')
        # An empty string is no pair to the tokenizer.
        texts, pairs = [as_text(row["text"]) for row in inputs], [as_text(row[TEXT_PAIR]) or " " for row in inputs]
        encoded = self.tokenizer(texts, pairs, return_offsets_mapping=True, truncation=False, verbose=False)
        loaded = []
        for row, (text, ids) in enumerate(zip(texts, encoded["input_ids"], strict=True)):
            sides = encoded.sequence_ids(row)
            if sides.count(1) > LONGEST_PAIR:
                raise InvRatError(
                    f"The pair {pairs[row][:40]!r} has {sides.count(1):,} tokens, and the limit is {LONGEST_PAIR}. "
                    "The longer side, from which the rationale is picked, goes in `text_column`."
                )
            offsets = [
                span if side == 0 else (0, 0) for span, side in zip(encoded["offset_mapping"][row], sides, strict=True)
            ]
            loaded.append(Record(text, ids, offsets, {"text": (0, len(text))}, {}))
        return loaded

    def cut(
        self, ids: Tensor, attention_mask: Tensor, token_flags: Tensor, unit: str, within: Tensor | None = None
    ) -> Units:
        is_text = ~behind_separator(ids, self.config)
        return super().cut(
            ids, attention_mask, token_flags, unit, is_text if within is None else is_text & within.bool()
        )


def behind_separator(ids: Tensor, config: Any) -> Tensor:
    """Return True from the token that ends a pair's first text."""
    return (ids == config.pair_separator[0]).cumsum(1) > 0


def _by_column(span: dict[str, Any], record: Record) -> Iterator[dict[str, Any]]:
    """Cut a span into its columns' pieces. A sentence may run on into the next text, as after "Dr."."""
    filled = [(name, start, end) for name, (start, end) in record.bounds.items() if record.text[start:end].strip()]
    followers = [start for _, start, _ in filled[1:]] + [len(record.text)]
    for (name, start, end), follower in zip(filled, followers, strict=False):
        if span["start"] >= follower or span["end"] <= start:
            continue
        first = min(max(span["start"], start), end)
        last = max(min(span["end"], end), first)
        piece: dict[str, Any] = {"column": name} | span | {"start": first, "end": last, "text": record.text[first:last]}
        if "words" in span:
            words = [word for word in span["words"] if start <= word["start"] < follower]
            piece["contribution"] = sum(word["share"] for word in words)
            piece["words"] = inside = [dict(word) for word in words if word["end"] <= end]
            if inside:  # with the share of the full stop that was added
                inside[-1]["share"] += piece["contribution"] - sum(word["share"] for word in inside)
        yield moved(piece, -start)
