"""The encoders of tables and images. Each gives features for a whole input, and has a head that scores its units."""

import math
from itertools import pairwise
from typing import Any, ClassVar

from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate, silu
from transformers import AutoConfig, AutoModel, PreTrainedConfig, PreTrainedModel
from transformers import initialization as init

from ..inputs.kinds import ADDITIVE_TABLES, IMAGES, TABLES, InputKind
from ..inputs.table import widths


class ArrayEncoder(PreTrainedModel):
    """Maps (batch, positions) values to its layers' states, of which the last is (batch, hidden)."""

    _supports_sdpa = True  # it has no attention, so the request changes nothing

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.Linear | nn.Conv2d):
            init.kaiming_uniform_(module.weight, nonlinearity="linear")
            init.zeros_(module.bias)


class MLPEncoderConfig(PreTrainedConfig):
    model_type = "invrat-mlp"
    inputs: ClassVar[InputKind] = TABLES
    default_learning_rate: ClassVar[float] = 3e-3

    features: list[dict[str, Any]] | None = None  # see table_columns.py
    hidden_size: int = 128
    outlier_limit: float = 8.0  # in standard deviations; a wild cell counts as no more than this

    def unit_scorer(self, config: Any) -> nn.Module:
        return ColumnScorer(self)


class MLPEncoder(ArrayEncoder):
    config_class = MLPEncoderConfig
    base_model_prefix = "mlp"

    def __init__(self, config: MLPEncoderConfig) -> None:
        super().__init__(config)
        self.first = nn.Linear(sum(widths(config.features or ())), config.hidden_size)
        self.second = nn.Linear(config.hidden_size, config.hidden_size)
        self.post_init()

    def forward(self, values: Tensor) -> list[Tensor]:
        limit = self.config.outlier_limit
        return [silu(self.second(silu(self.first(values.clamp(-limit, limit).to(self.dtype)))))]


class ColumnScorer(nn.Module):
    def __init__(self, config: MLPEncoderConfig) -> None:
        super().__init__()
        self.linear = nn.Linear(config.hidden_size, len(config.features or ()))

    def forward(self, states: list[Tensor]) -> Tensor:
        return self.linear(states[-1])


class CNNEncoderConfig(PreTrainedConfig):
    model_type = "invrat-cnn"
    inputs: ClassVar[InputKind] = IMAGES
    default_learning_rate: ClassVar[float] = 2e-3

    image_shape: list[int] | tuple[int, ...] = (1, 28, 28)  # channels, height, width
    hidden_size: int = 128
    smallest_map: int = 8
    scorer_width: int = 8

    def map_shapes(self) -> list[tuple[int, ...]]:
        """List the shapes of the image and of each convolution's map. They halve it until it is small."""
        shapes = [tuple(self.image_shape)]
        while len(shapes) < 3 or max(shapes[-1][1:]) > self.smallest_map:
            channels = min(8 * 2 ** len(shapes), 64)
            shapes.append((channels, *(math.ceil(side / 2) for side in shapes[-1][1:])))
        return shapes

    def unit_scorer(self, config: Any) -> nn.Module:
        return PixelScorer(self, config)


class CNNEncoder(ArrayEncoder):
    config_class = CNNEncoderConfig
    base_model_prefix = "cnn"

    def __init__(self, config: CNNEncoderConfig) -> None:
        super().__init__(config)
        shapes = config.map_shapes()
        self.convolutions = nn.ModuleList(nn.Conv2d(a[0], b[0], 3, stride=2, padding=1) for a, b in pairwise(shapes))
        self.summary = nn.Linear(math.prod(shapes[-1]), config.hidden_size)
        self.post_init()

    def forward(self, values: Tensor) -> list[Tensor]:
        states = [values.unflatten(1, tuple(self.config.image_shape)).to(self.dtype)]
        for convolution in self.convolutions:
            states.append(convolution(states[-1]).relu())
        return [*states, self.summary(states[-1].flatten(1)).relu()]


class PixelScorer(nn.Module):
    """From the whole image's features back down to its pixels, adding each finer map on the way, as in a U-Net."""

    def __init__(self, encoder: CNNEncoderConfig, config: Any) -> None:
        super().__init__()
        self.config, self.shapes, self.width = config, encoder.map_shapes(), encoder.scorer_width
        self.context = nn.Linear(encoder.hidden_size, self.width * math.prod(self.shapes[-1][1:]))
        self.laterals = nn.ModuleList(nn.Conv2d(shape[0], self.width, 1) for shape in self.shapes[:0:-1])
        self.pixels = nn.ConvTranspose2d(self.width, 1, 4, stride=2, padding=1)

    def forward(self, states: list[Tensor]) -> Tensor:
        maps = self.context(states[-1]).unflatten(1, (self.width, *self.shapes[-1][1:]))
        for lateral, state in zip(self.laterals, states[-2:0:-1], strict=True):
            maps = silu(interpolate(maps, state.shape[2:]) + lateral(state))
        scores = self.pixels(maps)[..., : self.shapes[0][1], : self.shapes[0][2]]
        side = self.config.patch_size if self.config.unit == "patch" else 1
        return avg_pool2d(scores, side, ceil_mode=True).flatten(1)


for config_class, encoder_class in ((MLPEncoderConfig, MLPEncoder), (CNNEncoderConfig, CNNEncoder)):
    AutoConfig.register(config_class.model_type, config_class, exist_ok=True)
    AutoModel.register(config_class, encoder_class, exist_ok=True)


class AdditiveConfig(PreTrainedConfig):
    model_type = "invrat-additive"
    inputs: ClassVar[InputKind] = ADDITIVE_TABLES
    features: list[dict[str, Any]] | None = None  # see table_columns.py
    hidden_size: int = 1  # it has no features
    # Set by the trainer.
    pairs: list[list[int]] | None = None  # of columns that also vote together
    pair_groups: int = 8  # into which a column's bins fall, where it votes with another
    damped: dict[str, float] | None = None  # the share of its vote that is left to a column whose link shifts


AutoConfig.register(AdditiveConfig.model_type, AdditiveConfig, exist_ok=True)
