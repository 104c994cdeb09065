"""A table's rows as inputs: scaled for an MLP, or as the bins that the additive model looks up."""

import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from ...errors import InvRatError
from .cells import category_key, read_cell
from .frames import date_at, frame_of, is_series, named_rows, seconds_of
from .table_columns import Column, days_of
from .units import ArrayProcessor, Kept, Rationale, Units

logger = logging.getLogger(__name__)


Row = dict[str, Any]
_OTHER = object()


def widths(columns: Sequence[Column]) -> list[int]:
    """Count each column's values: a scaled number and any flag for a gap, or the categories and "other"."""
    return [len(column["categories"]) + 1 if "categories" in column else 1 + column["has_gaps"] for column in columns]


class TableProcessor(ArrayProcessor):
    @property
    def columns(self) -> list[Column]:
        return self.config.encoder_config.features

    @cached_property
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
        return isinstance(inputs, Mapping | str) or not isinstance(inputs, Iterable) or is_series(inputs)

    def as_inputs(self, given: Any) -> Any:
        """Turn a frame into rows, or a matrix whose columns are in the order of training."""
        if (
            isinstance(given, np.ndarray)
            and given.ndim == 1
            and not given.dtype.names
            and not isinstance(given[0], Mapping)
        ):
            return named_rows(given[None], self.names)[0]
        return named_rows(given, self.names) if getattr(given, "ndim", 2) == 2 else given

    def pick(self, row: Any, column: str | None) -> Any:
        return row

    def load(self, inputs: Sequence[Any]) -> list[Row]:
        for row in inputs:
            if not (isinstance(row, dict | Mapping) or is_series(row)):
                raise InvRatError(f"This model takes a dict per row, or a DataFrame, not {type(row).__name__}.")
        return [
            dict(zip(self.names, cells, strict=True))
            for cells in zip(*(self._load(inputs, column) for column in self.columns), strict=True)
        ]

    def _load(self, rows: Sequence[Any], column: Column) -> list[Any]:
        name = column["name"]
        read = partial(read_cell, column, warn=partial(self._warn_once, name))
        if not all(name in row for row in rows):
            raise InvRatError(f"A row lacks the column {name!r}. Add it, with None where the value is missing.")
        cells = [row[name] for row in rows]
        recur = len(cells) > 1 and set(map(type, cells)) <= {str, int, float, type(None)}
        return list(map(lru_cache(None, typed=True)(read) if recur else read, cells))

    def batch(self, loaded: Sequence[Row]) -> dict[str, Tensor]:
        parts = []
        for column in self.columns:
            cells = [row[column["name"]] for row in loaded]
            if "categories" in column:
                parts.append(one_hot(torch.tensor(self.codes(cells, column)), len(column["categories"]) + 1))
            else:
                read = seconds_of if column.get("is_date") else float
                values = torch.tensor([math.nan if cell is None else read(cell) for cell in cells], dtype=torch.float64)
                scaled = ((values - column["mean"]) / column["scale"]).nan_to_num().clamp(*self._limits(column))
                parts.append(torch.stack([scaled, values.isnan()], 1)[:, : 1 + column["has_gaps"]])
        return {"input_values": torch.cat([part.float() for part in parts], 1)}

    def _limits(self, column: Column) -> tuple[float, float]:
        """Return the limits of the scaled values. A column that never varied taught nothing, so it stays at 0."""
        limit = self.config.encoder_config.outlier_limit if column.get("has_outliers") else 1e6
        return (0, 0) if column["range"][0] == column["range"][1] else (-limit, limit)

    def codes(self, cells: Sequence[Any], column: Column) -> list[int]:
        """Give each cell its place among the column's categories, or the place after them."""
        codes, other = list(map(self._coders[column["name"]], cells)), len(column["categories"])
        if other and other in codes:
            new = str(cells[codes.index(other)])[:60]
            self._warn_once(column["name"], f"{new!r} and any other new or rare value is 'other'.")
        return codes

    @cached_property
    def _coders(self) -> dict[str, Callable[[Any], int]]:
        return {column["name"]: _coder(column) for column in self.columns if "categories" in column}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_coders"}

    @property
    def holds_codes(self) -> list[bool]:
        """Say, for each of the `input_values`, whether it numbers a category."""
        return [False] * self.shape[0]

    def _warn_once(self, name: str, message: str) -> None:
        if name not in self._told:
            self._told.add(name)
            logger.warning(f"In column {name!r}, {message}")

    @cached_property
    def _told(self) -> set[str]:
        return set()

    def rationale(self, loaded: Row, output: Mapping[str, Tensor], all_units: bool = False) -> Rationale:
        cells = zip(loaded.items(), output["rationale_mask"].tolist(), output["rationale_scores"].tolist(), strict=True)
        return [
            {"feature": name, "value": value, "score": score}
            for (name, value), kept, score in cells
            if kept | all_units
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

    def natural(self, values: Tensor, kept: Kept | None = None) -> Tensor:
        if named := [column["name"] for column in self.columns if "categories" in column]:
            raise InvRatError(f"A torch module takes numbers, and {named[0]!r} is a category. Wrap it in a function.")
        numbers = torch.stack([_unscale(part[:, 0], column) for column, part in self._split(values)], 1).float()
        if kept is None:
            return numbers
        given = numbers.new_tensor(
            [[math.nan if cell is None else cell for cell in row.values()] for row in kept.loaded]
        )
        is_own = torch.stack([part[:, 0] for _, part in self._split(kept.positions)], 1) & ~given.isnan()
        return torch.where(is_own, given + (numbers - numbers.detach()), numbers)  # exact, with the same gradient

    def plain(self, loaded: Sequence[Row]) -> Any:
        return frame_of(self.columns, [[row[name] for row in loaded] for name in self.names])

    def plain_again(self, inputs: Tensor, read: Tensor, kept: Kept | None = None) -> Any:
        positions = torch.zeros_like(inputs, dtype=torch.bool) if kept is None else kept.positions
        cells = []
        for (column, part), (_, is_own) in zip(self._split(inputs.cpu()), self._split(positions), strict=True):
            rows = zip(_decoded(part, column), is_own[:, 0].tolist(), strict=True)
            cells.append(
                [
                    kept.loaded[at][column["name"]] if kept and as_given else cell
                    for at, (cell, as_given) in enumerate(rows)
                ]
            )
            if any(cell is _OTHER for cell in cells[-1]):
                raise InvRatError(
                    f"A value of {column['name']!r} is new, or one of too many, so it cannot be handed to the "
                    "classifier. Make that column numbers, or explain with `regime='surrogate'`."
                )
        return frame_of(self.columns, cells)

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


def _coder(column: Column) -> Callable[[Any], int]:
    key, other = partial(category_key, verbatim="verbatim" in column), len(column["categories"])
    places = {key(name): place for place, name in enumerate(column["categories"])}
    # A checkpoint of format 1 may have both 2 and 2.0.
    exact = {str(name).casefold(): place for place, name in enumerate(column["categories"]) if len(places) < other}
    return lru_cache(4096, typed=True)(lambda cell: exact.get(str(cell).casefold(), places.get(key(cell), other)))


def _decoded(part: Tensor, column: Column) -> list[Any]:
    if "categories" in column:
        names = [*column["categories"], _OTHER]
        return [names[code] for code in part.argmax(1).tolist()]
    spell: Any = float
    if column.get("is_date"):
        spell = date_at
    elif column["whole"]:
        spell = round
    cells = zip(_unscale(part[:, 0], column).tolist(), (pad(part, (0, 1))[:, 1] > 0.5).tolist(), strict=True)
    return [None if is_missing else spell(value) for value, is_missing in cells]


def _unscale(values: Tensor, column: Column) -> Tensor:
    return (values if values.is_mps else values.double()) * column["scale"] + column["mean"]


def bin_counts(columns: Sequence[Column]) -> list[int]:
    """Count each column's bins. The last is for any other category, or for a missing number."""
    return [len(column["categories"]) + 1 if "categories" in column else len(column["edges"]) + 2 for column in columns]


class BinnedTableProcessor(TableProcessor):
    """The `input_values` have one for each column: a number or NaN, days since 1970, or a category's place."""

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return (len(self.columns),)

    @cached_property
    def dtype(self) -> str:  # type: ignore[override]
        """Choose float32 unless it has too few digits for some column, since Apple's GPUs have no other."""
        return "float64" if any(column.get("needs_float64") for column in self.columns) else "float32"

    @cached_property
    def unit_of_position(self) -> Tensor:
        return self.unit_of_cell

    @cached_property
    def holds_codes(self) -> list[bool]:
        return ["categories" in column for column in self.columns]

    def batch(self, loaded: Sequence[Row]) -> dict[str, Tensor]:
        values = [self._values([row[column["name"]] for row in loaded], column) for column in self.columns]
        return {"input_values": torch.from_numpy(np.array(values, np.float64).T).to(self.edges.dtype).contiguous()}

    def _values(self, cells: list[Any], column: Column) -> list[Any]:
        if "categories" in column:
            return self.codes(cells, column)
        if not column.get("is_date"):
            return cells
        days = [days_of(cell, column["layout"]) for cell in cells]
        if None in days:
            raise InvRatError(
                f"Column {column['name']!r} has {cells[days.index(None)][:60]!r}, which is not a date. Write it as "
                "2024-03-31, or empty it."
            )
        return days

    def find_units(
        self, inputs: Tensor, attention_mask: Tensor | None, within: Tensor | None, token_flags: Any
    ) -> tuple[Units, Tensor | None]:
        """Return units whose `inputs` are bins, numbered through all columns."""
        starts = list(accumulate(bin_counts(self.columns)[:-1], initial=0))
        bins = self.bins(values := self.flatten(inputs)) + torch.tensor(starts, device=inputs.device)
        units = Units(bins, bins >= 0, self.unit_of_cell.to(bins.device).expand_as(bins))
        units.sizes = torch.ones_like(values, dtype=torch.float32)
        return units, None if within is None else within.float()

    def bins(self, values: Tensor) -> Tensor:
        """Find each value's bin within its column: (batch, columns)."""
        last = values.new_tensor(bin_counts(self.columns)).long() - 1
        ranges = torch.searchsorted(self.edges.to(values.device), values.T.contiguous()).T
        found = torch.where(values.new_tensor(self.holds_codes) > 0, values.long(), ranges)
        return torch.where(values.isnan() | (found < 0), last, found.minimum(last))

    @property
    def bin_layout(self) -> tuple[list[int], list[bool]]:
        """Return each column's number of bins, and whether they have an order."""
        return bin_counts(self.columns), ["edges" in column for column in self.columns]

    @cached_property
    def edges(self) -> Tensor:
        """Return the bins' edges: (columns, the most that one has), padded with infinity."""
        edges = [column.get("edges", []) for column in self.columns]
        width = max(map(len, edges)) + 1
        return torch.tensor(
            [cuts + [math.inf] * (width - len(cuts)) for cuts in edges], dtype=getattr(torch, self.dtype)
        )

    def by_input(self, values: Tensor) -> Iterable[Any]:
        return values.numpy()  # whose rows cost a tenth as much to make

    def rationale(self, loaded: Row, output: Mapping[str, Tensor], all_units: bool = False) -> Rationale:
        """List the columns that were heard, the loudest first."""
        outputs = (output[name].tolist() for name in ("rationale_mask", "rationale_scores", "contributions"))
        items = [
            {"feature": name, "value": loaded[name], "score": score, "contribution": contribution}
            for name, kept, score, contribution in zip(loaded, *outputs, strict=True)
            if kept or all_units
        ]
        return items if all_units else sorted(items, key=lambda item: -abs(item["contribution"]))

    def cues(self, inputs: Tensor, rationale_mask: Tensor) -> list[str]:
        cells = zip(self.columns, inputs.tolist(), rationale_mask.tolist(), strict=True)
        return [f"{column['name']} {_coarse(column, value)}" for column, value, kept in cells if kept]


def _coarse(column: Column, value: float) -> str:
    if "categories" in column:
        return f"= {column['categories'][int(value)] if value < len(column['categories']) else 'other'}"
    if math.isnan(value):
        return "missing"
    return "high" if value > column["mean"] else "low"
