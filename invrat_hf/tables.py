"""A table's rows as inputs: named cells in, columns out."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from .errors import InvRatError
from .processors import ArrayProcessor, Rationale
from .table_columns import Column, category_key, plain_cell, read_number

try:  # only to call a user's own function; Transformers demands any import outside a `try`
    import pandas
except ImportError:
    pandas = None

logger = logging.getLogger(__name__)

Row = dict[str, Any]


def records(rows: Any) -> Any:
    """A DataFrame as a list of rows; anything else as it is."""
    return rows.rename(columns=str).to_dict("records") if pandas and isinstance(rows, pandas.DataFrame) else rows


def widths(columns: Sequence[Column]) -> list[int]:
    """A number is its scaled value and perhaps a flag for "missing". A category is one-hot, the last for "other"."""
    return [len(own["categories"]) + 1 if "categories" in own else 1 + own["has_gaps"] for own in columns]


class TableProcessor(ArrayProcessor):
    kind = "table"
    units = ("column",)
    finest_unit = "column"
    default_imputer = "mixture"

    @property
    def columns(self) -> list[Column]:
        return self.config.encoder_config.features

    @property
    def names(self) -> list[str]:
        return [column["name"] for column in self.columns]

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return (sum(widths(self.columns)),)

    @cached_property
    def unit_of_cell(self) -> Tensor:
        return torch.arange(len(self.columns))

    @cached_property
    def unit_of_position(self) -> Tensor:
        return self.unit_of_cell.repeat_interleave(torch.tensor(widths(self.columns)))

    def is_one(self, inputs: Any) -> bool:
        return isinstance(inputs, Mapping | str) or not isinstance(inputs, Iterable) or _is_series(inputs)

    def pick(self, row: Any, column: str | None) -> Any:
        return row

    def load(self, inputs: Sequence[Any]) -> list[Row]:
        return [self._load(row) for row in records(inputs)]

    def _load(self, row: Any) -> Row:
        if not (isinstance(row, Mapping) or _is_series(row)):
            raise InvRatError(f"This model takes a dict per row, or a DataFrame, not {type(row).__name__}.")
        cells = {}
        for column in self.columns:
            if (name := column["name"]) not in row:
                raise InvRatError(f"A row lacks the column {name!r}. Add it, with None where the value is missing.")
            cell = plain_cell(row[name], "verbatim" in column)
            if "categories" in column:
                cells[name] = cell if isinstance(cell, str | int | float | None) else str(cell)
            else:
                cells[name] = _number(cell, column)
        return cells

    def batch(self, loaded: Sequence[Row]) -> dict[str, Tensor]:
        parts = []
        for column in self.columns:
            cells = [row[column["name"]] for row in loaded]
            if "categories" in column:
                parts.append(one_hot(self._codes(cells, column), len(column["categories"]) + 1))
            else:
                values = torch.tensor([math.nan if cell is None else cell for cell in cells], dtype=torch.float64)
                scaled = ((values - column["mean"]) / column["scale"]).nan_to_num().clamp(-1e6, 1e6)
                parts.append(torch.stack([scaled, values.isnan()], 1)[:, : 1 + column["has_gaps"]])
        return {"input_values": torch.cat([part.float() for part in parts], 1)}

    def _codes(self, cells: Sequence[Any], column: Column) -> Tensor:
        key, other = partial(category_key, verbatim="verbatim" in column), len(column["categories"])
        places = {key(name): place for place, name in enumerate(column["categories"])}
        codes = [places.get(key(cell), other) for cell in cells]
        if other and other in codes and column["name"] not in self._told:
            self._told.add(column["name"])
            new = cells[codes.index(other)]
            logger.warning(
                f"In column {column['name']!r}, {str(new)[:60]!r} and any other new or rare value is 'other'."
            )
        return torch.tensor(codes)

    @cached_property
    def _told(self) -> set[str]:
        return set()

    def rationale(self, loaded: Row, output: Mapping[str, Tensor], all_units: bool = False) -> Rationale:
        cells = zip(loaded.items(), output["rationale_mask"].tolist(), output["rationale_scores"].tolist(), strict=True)
        return [
            {"feature": name, "value": own, "score": score} for (name, own), kept, score in cells if kept | all_units
        ]

    def mask(self, loaded: Row, rationale: Rationale) -> Tensor:
        kept = {item["feature"] for item in rationale}
        if unknown := sorted(kept - set(loaded)):
            raise InvRatError(f"This model has no feature {unknown[0]!r}. Name some of {self.names[:30]}.")
        return torch.tensor([name in kept for name in loaded]).long()

    def snap(self, values: Tensor) -> Tensor:
        parts = []
        for column, part in self._split(values):
            if "categories" in column:
                known = part[..., : max(len(column["categories"]), 1)]
                parts.append(one_hot(known.argmax(-1), part.shape[-1]))
                continue
            low, high = ((bound - column["mean"]) / column["scale"] for bound in column["range"])
            scaled = part[..., :1].clamp(low, high)
            if column["whole"]:
                scaled = (_unscale(scaled, column).round() - column["mean"]) / column["scale"]
            parts += [scaled * (part[..., 1:] < 0.5), part[..., 1:] >= 0.5] if column["has_gaps"] else [scaled]
        return torch.cat([part.to(values.dtype) for part in parts], -1)

    def natural(self, values: Tensor) -> Tensor:
        if named := [column["name"] for column in self.columns if "categories" in column]:
            raise InvRatError(f"A torch module takes numbers, and {named[0]!r} is a category. Wrap it in a function.")
        return torch.stack([_unscale(part[:, 0], column) for column, part in self._split(values)], 1).float()

    def plain(self, loaded: Sequence[Row]) -> Any:
        numeric = {column["name"]: float for column in self.columns if "categories" not in column}
        return pandas.DataFrame(loaded).astype(numeric)

    def plain_again(self, inputs: Tensor, read: Tensor) -> Any:
        cells: dict[str, Any] = {}
        for column, part in self._split(inputs.cpu()):
            if "categories" in column:
                codes = part.argmax(1).tolist()
                if len(column["categories"]) in codes:
                    raise InvRatError(
                        f"A value of {column['name']!r} is new, or one of too many, so it cannot be handed to the "
                        "classifier. Make that column numbers, or explain with --regime surrogate."
                    )
                cells[column["name"]] = [column["categories"][code] for code in codes]
            else:
                values = _unscale(part[:, 0], column)
                values = values.round() if column["whole"] else values
                cells[column["name"]] = values.masked_fill(pad(part, (0, 1))[:, 1] > 0.5, math.nan).numpy()
        return pandas.DataFrame(cells)

    def cues(self, inputs: Tensor, rationale_mask: Tensor) -> list[str]:
        cues = []
        for (column, part), kept in zip(self._split(inputs), rationale_mask.tolist(), strict=True):
            if kept and "categories" in column:
                cues.append(f"{column['name']} = {[*column['categories'], 'other'][int(part.argmax())]}")
            elif kept:
                cues.append(f"{column['name']} {'high' if part[0] > 0 else 'low'}")
        return cues

    def _split(self, values: Tensor) -> Iterable[tuple[Column, Tensor]]:
        return zip(self.columns, values.split(widths(self.columns), -1), strict=True)


def _is_series(row: Any) -> bool:
    return bool(pandas) and isinstance(row, pandas.Series)


def _unscale(values: Tensor, column: Column) -> Tensor:
    return (values if values.is_mps else values.double()) * column["scale"] + column["mean"]


def _number(cell: Any, column: Column) -> float | None:
    """Another file may use the other decimal mark."""
    for mark in (column["decimal_mark"], ".", ","):
        with suppress(OverflowError):
            if (value := read_number(cell, mark)) is not None:
                return None if math.isnan(value) else int(value) if column["whole"] and value.is_integer() else value
    raise InvRatError(f"Column {column['name']!r} has {str(cell)[:60]!r}, which is not a number. Mend or empty it.")
