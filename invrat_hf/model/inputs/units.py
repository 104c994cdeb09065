"""Units, the pieces of an input that are kept or dropped whole, and the processor that finds them in any input."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from ...errors import InvRatError
from .frames import records

Rationale = list[dict[str, Any]]
PROCESSORS: dict[str, type["Processor"]] = {}


def count_true(values: Tensor) -> Any:
    """Count with `item`. Like `len` in place of `shape`, `int` would fix the number in an export."""
    return values.sum().item()


def on_device(inputs: Mapping[str, Any], device: torch.device) -> dict[str, Any]:
    """Move a model's inputs to its device. Values in float64 stay to be binned, since Apple's GPUs lack that type."""
    return {
        name: value if getattr(value, "dtype", None) == torch.float64 else value.to(device)
        for name, value in inputs.items()
    }


@dataclass
class Originals:
    """A batch's inputs as they were given, for a user's classifier. They travel beside the tensors."""

    loaded: Sequence[Any]

    def to(self, *_: Any, **__: Any) -> Self:
        return self

    def repeat(self, times: int) -> "Originals":
        return Originals([item for item in self.loaded for _ in range(times)])


@dataclass
class Asked:
    """The input and the label that each row asks about, where a batch has a row for each pair of them."""

    units: "Units"  # with each input once
    rows: Tensor  # (batch,); in those
    labels: Tensor  # (batch,)


@dataclass
class Units:
    """A batch of inputs, and the unit to which each position (a token, for text) belongs.

    Samplers and objectives work on `(batch, units)` grids and know nothing else of the input.
    """

    inputs: Tensor  # (batch, positions)
    readable: Tensor  # (batch, positions); False at padding and special tokens
    index: Tensor  # (batch, positions); the unit's number within its row, or -1
    memos: dict[Any, Any] = field(default_factory=dict)  # what a part of the model has worked out from them
    originals: Originals | None = None
    asked: Asked | None = None

    @cached_property
    def sizes(self) -> Tensor:
        """Count each unit's positions: (batch, units). 0 pads the rows that have fewer units."""
        width: Any = (self.index.max() + 1).clamp(min=1).item()
        sizes = torch.zeros(self.index.shape[0], width, device=self.index.device)
        return sizes.scatter_add(1, self.index.clamp(min=0), (self.index >= 0).to(sizes.dtype))

    @cached_property
    def present(self) -> Tensor:
        """Mark the (batch, units) cells that are not padding."""
        return self.sizes > 0

    def spread(self, values: Tensor) -> Tensor:
        """Give each position its unit's value, or 0 outside any: (batch, units) -> (batch, positions)."""
        return pad(values, (1, 0)).gather(1, self.index + 1)

    def number(self, chosen: Tensor) -> Tensor:
        """Number the `chosen` units through the batch from 0: (batch, positions), with -1 elsewhere."""
        return self.spread(chosen.flatten().cumsum(0).view_as(chosen) * chosen) - 1

    def inside(self, chosen: Tensor) -> tuple[Tensor, Tensor]:
        """Return the inputs within the `chosen` units, end to end, and the `number` of each."""
        inputs, cells = self._members
        numbers = (chosen.flatten().cumsum(0) * chosen.flatten()).index_select(0, cells)
        places = numbers.nonzero()[:, 0]
        return inputs.index_select(0, places), numbers.index_select(0, places) - 1

    @cached_property
    def _members(self) -> tuple[Tensor, Tensor]:
        """Return the inputs within any unit, and its cell in the flattened grid. Padding is passed over once."""
        places = (self.index >= 0).flatten().nonzero()[:, 0]
        first_cells = torch.arange(self.index.shape[0], device=places.device)[:, None] * self.sizes.shape[1]
        cells = (self.index + first_cells).flatten()
        return self.inputs.flatten().index_select(0, places), cells.index_select(0, places)

    def repeat(self, times: int) -> Self:
        """Repeat each row `times` over."""
        if times == 1:
            return self
        inputs, readable, index = (
            part.repeat_interleave(times, 0) for part in (self.inputs, self.readable, self.index)
        )
        return type(self)(inputs, readable, index, originals=self.originals and self.originals.repeat(times))

    def to(self, device: torch.device) -> Self:
        """Return the units on a device."""
        if self.inputs.device == device:
            return self
        moved = replace(self, **{name: getattr(self, name).to(device) for name in ("inputs", "readable", "index")})
        moved.sizes = self.sizes.to(device)
        return moved

    def imputed(self, mask: Tensor, fills: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the (batch * fills, positions) inputs with what `mask` drops filled in, and which of them to read."""
        kept = self.spread(mask) > 0.5
        if fills is None:
            return self.inputs, kept
        filled = torch.where(kept[:, None], self.inputs[:, None], fills).flatten(0, 1)
        return filled, self.readable.repeat_interleave(fills.shape[1], 0)


class ArrayUnits(Units):
    """The units of tables and images. All rows have the same, and each counts as one whatever its size."""

    @cached_property
    def sizes(self) -> Tensor:
        return self.inputs.new_ones(len(self.inputs), int(self.index[0].max()) + 1)

    def spread(self, values: Tensor) -> Tensor:
        return values.index_select(1, self.index[0])

    def repeat(self, times: int) -> Self:
        inputs = self.inputs.repeat_interleave(times, 0)
        readable, index = (part[0].expand_as(inputs) for part in (self.readable, self.index))
        return type(self)(inputs, readable, index, originals=self.originals and self.originals.repeat(times))

    def imputed(self, mask: Tensor, fills: Tensor | None) -> tuple[Tensor, Tensor]:
        """Fill the inputs in, differentiably in the mask."""
        keep = self.spread(mask)[:, None]
        filled = (keep * self.inputs[:, None] + (0 if fills is None else (1 - keep) * fills)).flatten(0, 1)
        return filled, self.readable[0].expand_as(filled)


class Kept(NamedTuple):
    """Which positions of a batch are the user's own, and not fills; and the inputs that they come from."""

    positions: Tensor  # (batch, positions); bool
    loaded: Sequence[Any]


class Processor(ABC):
    """Turns texts, rows or images into tensors, so that `model(**model.processor(inputs))` classifies them."""

    tokenizer: Any = None

    def __init_subclass__(cls) -> None:
        PROCESSORS.setdefault(cls.__name__, cls)

    def __init__(self, config: Any) -> None:
        self.config = config

    def __call__(self, inputs: Sequence[Any]) -> dict[str, Any]:
        inputs = self.as_inputs(inputs)
        inputs = [inputs] if not isinstance(inputs, list | tuple) and self.is_one(inputs) else inputs
        return self.model_inputs(self.load([self.pick(row, None) for row in inputs]))

    def model_inputs(self, loaded: Sequence[Any]) -> dict[str, Any]:
        return self.batch(loaded) | ({"originals": Originals(loaded)} if self.hands_on_originals(self.config) else {})

    @classmethod
    def hands_on_originals(cls, config: Any) -> bool:
        """Say whether a user's own classifier needs the spellings and digits that tokens and scaling lose."""
        return config.frozen_predictor and config.classifier_config is None

    def as_inputs(self, given: Any) -> Any:
        """Turn a DataFrame into a list of rows, and leave anything else as it is."""
        return records(given)

    @property
    def names(self) -> list[str]:
        """List the names of a table's features."""
        return []

    @property
    def columns(self) -> list[dict[str, Any]]:
        """List what training noted of each of those."""
        return []

    def reset(self) -> None:
        """Forget what was worked out from the config, which has changed."""
        self.__dict__ = {"config": self.config, "tokenizer": self.tokenizer}

    @abstractmethod
    def is_one(self, inputs: Any) -> bool:
        """Say whether this is a single input, and not a collection."""

    def pick(self, row: Any, column: str | None) -> Any:
        """Return the input in one of a dataset's rows."""
        role = self.config.kind
        column = column or (self.config.columns or {}).get(role, role)
        if isinstance(row, dict) and column not in row:
            raise InvRatError(f"The rows have no column {column!r}. Set `{role}_column` to one of {list(row)}.")
        return row[column] if isinstance(row, dict) else row

    @abstractmethod
    def load(self, inputs: Sequence[Any]) -> list[Any]:
        """Check the inputs, and give them the form that the methods below take."""

    @abstractmethod
    def batch(self, loaded: Sequence[Any]) -> dict[str, Tensor]: ...

    def parts(self, loaded: Sequence[Any]) -> Iterable[Sequence[Any]]:
        """Split a batch that would take too much memory."""
        return [loaded]

    def by_input(self, values: Tensor) -> Iterable[Any]:
        """Split one of the model's outputs into its rows."""
        return values

    @abstractmethod
    def rationale(self, loaded: Any, output: Mapping[str, Tensor], all_units: bool = False) -> Rationale:
        """Build one input's rationale from its row of the model's output."""

    @abstractmethod
    def mask(self, loaded: Any, rationale: Rationale) -> Tensor:
        """Turn a rationale back into its input's row of a `rationale_mask`."""

    @abstractmethod
    def cues(self, inputs: Tensor, rationale_mask: Tensor) -> list[str]:
        """Name what one input's rationale holds, coarsely enough to recur, for the probe of environments."""

    @abstractmethod
    def plain(self, loaded: Sequence[Any]) -> Any:
        """Return the inputs as a function such as scikit-learn's `predict_proba` takes them."""

    @abstractmethod
    def plain_again(self, inputs: Tensor, read: Tensor, kept: Kept | None = None) -> Any:
        """Rebuild what `plain` gives, from (batch, positions) inputs of which `read` count."""

    @abstractmethod
    def find_units(
        self, inputs: Tensor, attention_mask: Tensor | None, within: Tensor | None, token_flags: Any
    ) -> tuple[Units, Tensor | None]:
        """Return the units, and with `within`, a `rationale_mask`, the (batch, units) mask that it stands for."""

    @abstractmethod
    def shown(self, units: Units, values: Tensor) -> Tensor:
        """Put (batch, units) values into the shape of the model's outputs."""


class ArrayProcessor(Processor):
    """Processes inputs of one size. The outputs have a value per *cell*: a column, or a pixel with its channels."""

    dtype: ClassVar[str] = "float32"

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """Return the shape of one input's `input_values`."""

    @property
    @abstractmethod
    def unit_of_cell(self) -> Tensor: ...

    @property
    @abstractmethod
    def unit_of_position(self) -> Tensor:
        """Number the unit of each of the flattened `input_values`."""

    @abstractmethod
    def snap(self, values: Tensor) -> Tensor:
        """Return the nearest (..., positions) values that a real input could have."""

    @abstractmethod
    def natural(self, values: Tensor, kept: Kept | None = None) -> Tensor:
        """Return (batch, positions) values as a user's torch module takes them."""

    @property
    def unit_count(self) -> int:
        with torch.device("cpu"):  # also while a model is laid out for loading, with no values
            return int(self.unit_of_cell.max()) + 1

    def flatten(self, input_values: Tensor) -> Tensor:
        if tuple(input_values.shape[1:]) != self.shape:
            raise InvRatError(
                f"This model takes input_values of shape (batch, {', '.join(map(str, self.shape))}), not "
                f"{tuple(input_values.shape)}. Make them with model.processor(inputs)."
            )
        return input_values.flatten(1).to(getattr(torch, self.dtype))

    def find_units(
        self, inputs: Tensor, attention_mask: Tensor | None, within: Tensor | None, token_flags: Any
    ) -> tuple[Units, Tensor | None]:
        values = self.flatten(inputs)
        index = self.unit_of_position.to(values.device).expand_as(values)
        units = ArrayUnits(values, index >= 0, index)
        if within is None:
            return units, None
        cells = self.unit_of_cell.to(values.device).flatten().expand(values.shape[0], -1)
        return units, torch.zeros_like(units.sizes).scatter_reduce(1, cells, within.flatten(1).float(), "amax")

    def shown(self, units: Units, values: Tensor) -> Tensor:
        return values[:, self.unit_of_cell.to(values.device)]
