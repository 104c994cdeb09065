"""What differs between texts, tables and images: how one becomes tensors and units, and a mask becomes a rationale."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from ...errors import InvRatError
from .frames import records
from .units import ArrayUnits, Originals, Units

Rationale = list[dict[str, Any]]
PROCESSORS: dict[str, type["Processor"]] = {}


class Kept(NamedTuple):
    """Which positions of a batch are the user's own, and not fills; and the inputs that they come from."""

    positions: Tensor  # (batch, positions); bool
    loaded: Sequence[Any]


class Processor(ABC):
    """`model(**model.processor(inputs))` classifies a list of texts, rows or images."""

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
        """Tokens and scaled numbers lose spellings and digits, which a user's own function or module must get."""
        return config.frozen_predictor and config.classifier_config is None

    def as_inputs(self, given: Any) -> Any:
        """A DataFrame as a list of rows; anything else as it is."""
        return records(given)

    @property
    def names(self) -> list[str]:
        """Of a table's features."""
        return []

    @property
    def columns(self) -> list[dict[str, Any]]:
        """What training noted of each of those."""
        return []

    def reset(self) -> None:
        """Forget what was worked out from the config, which has changed."""
        self.__dict__ = {"config": self.config, "tokenizer": self.tokenizer}

    @abstractmethod
    def is_one(self, inputs: Any) -> bool:
        """Whether this is a single input, and not a collection."""

    def pick(self, row: Any, column: str | None) -> Any:
        """The input in one of a dataset's rows."""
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
        """The rows of one of the model's outputs."""
        return values

    @abstractmethod
    def rationale(self, loaded: Any, output: Mapping[str, Tensor], all_units: bool = False) -> Rationale:
        """From one input's row of the model's output."""

    @abstractmethod
    def mask(self, loaded: Any, rationale: Rationale) -> Tensor:
        """The reverse: one input's row of a `rationale_mask`."""

    @abstractmethod
    def cues(self, inputs: Tensor, rationale_mask: Tensor) -> list[str]:
        """Names for what one input's rationale holds, coarse enough to recur, for the probe of environments."""

    @abstractmethod
    def plain(self, loaded: Sequence[Any]) -> Any:
        """As a function such as scikit-learn's `predict_proba` takes them."""

    @abstractmethod
    def plain_again(self, inputs: Tensor, read: Tensor, kept: Kept | None = None) -> Any:
        """`plain`, from (batch, positions) inputs of which `read` count."""

    @abstractmethod
    def find_units(
        self, inputs: Tensor, attention_mask: Tensor | None, within: Tensor | None, token_flags: Any
    ) -> tuple[Units, Tensor | None]:
        """The units, and with `within`, a `rationale_mask`, the (batch, units) mask that it stands for."""

    @abstractmethod
    def shown(self, units: Units, values: Tensor) -> Tensor:
        """(batch, units) values in the shape of the model's outputs."""


class ArrayProcessor(Processor):
    """For inputs of one size. The outputs have a value per *cell*: a column, or a pixel with all its channels."""

    dtype: ClassVar[str] = "float32"

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """Of one input's `input_values`."""

    @property
    @abstractmethod
    def unit_of_cell(self) -> Tensor: ...

    @property
    @abstractmethod
    def unit_of_position(self) -> Tensor:
        """For flattened `input_values`."""

    @abstractmethod
    def snap(self, values: Tensor) -> Tensor:
        """The nearest (..., positions) values that a real input could have."""

    @abstractmethod
    def natural(self, values: Tensor, kept: Kept | None = None) -> Tensor:
        """(batch, positions) values as a user's torch module takes them."""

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
