"""The columns beside a text. They vote as an additive model's do, into the same sum as the text's units."""

from collections.abc import Callable

from torch import Tensor, nn

from ...errors import InvRatError
from ..configuration import InvRatConfig
from ..inputs.binned_table import BinnedTableProcessor
from ..masking.settling import SettleSampler
from .column_votes import ColumnPredictor
from .readings import Reading


class ColumnsBeside(nn.Module):
    """They take no part in the game."""

    def __init__(self, config: InvRatConfig) -> None:
        super().__init__()
        self.config = config.of_the_table
        self.processor, self.sampler = BinnedTableProcessor(self.config), SettleSampler(self.config)
        self.predictor = ColumnPredictor(self.config).requires_grad_(False)

    def forward(self, input_values: Tensor | None, mask: Tensor | None = None) -> Reading:
        """Of the columns in the (batch, columns) mask, or of all."""
        if input_values is None:
            raise InvRatError("This model reads columns beside its text. Call it as model(**model.processor(rows)).")
        units, _ = self.processor.find_units(input_values, None, None, None)
        return self.predictor(units, units.sizes if mask is None else mask.float())

    def needed(self, input_values: Tensor, answer: Callable[[Tensor], Tensor]) -> Tensor:
        """The mask of the loudest, as many as settle the `answer` that their (batch, steps, classes) logits lead to."""
        whole = self(input_values)
        selection = self.sampler(whole.mask * 0, whole.mask, draw=False)
        return self.sampler.shortened(selection, lambda _: whole, answer).best
