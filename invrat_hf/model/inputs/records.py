"""Rows of one or more texts and some columns. The texts are read as one, and each span is put back in its own."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from torch import Tensor

from ...errors import InvRatError
from .base import Rationale
from .binned_table import BinnedTableProcessor
from .frames import is_series
from .plain_text import as_text, joined
from .table import Row
from .text import TextProcessor, Tokenized


def moved(span: dict[str, Any], by: int) -> dict[str, Any]:
    words = {"words": [moved(word, by) for word in span["words"]]} if "words" in span else {}
    return span | {"start": span["start"] + by, "end": span["end"] + by} | words


@dataclass
class Record(Tokenized):
    bounds: dict[str, tuple[int, int]]  # of each column's text in the joined one
    cells: Row


class RecordProcessor(TextProcessor):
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
        """The spans, each with its `column`; then the columns that were heard, the loudest first."""
        parts = [piece for span in super().rationale(loaded, output, all_units) for piece in _by_column(span, loaded)]
        if self.table:
            mask, votes = output["column_mask"], output["column_contributions"]
            of_columns = {"rationale_mask": mask, "rationale_scores": mask.float(), "contributions": votes}
            parts += self.table.rationale(loaded.cells, of_columns, all_units)
        return parts


def _by_column(span: dict[str, Any], record: Record) -> Iterator[dict[str, Any]]:
    """A sentence may run on into the next text, as after "Dr."."""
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
