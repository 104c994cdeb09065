"""A frozen vision transformer that can be shown only some of a picture's patches."""

import inspect
from contextvars import ContextVar
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from transformers import AutoConfig, AutoModel, PreTrainedConfig

from ..inputs.kinds import PHOTOGRAPHS, InputKind
from .cpu import use_onednn

PICTURES_PER_CALL = 8  # the layers' outputs then stay in a processor's cache
_KEPT: ContextVar[Tensor] = ContextVar("kept")  # of this thread's call


class VisionConfig(PreTrainedConfig):
    model_type = "invrat-vision"
    inputs: ClassVar[InputKind] = PHOTOGRAPHS
    backbone: dict[str, Any] | None = None  # the pretrained model's own config
    image_shape: list[int] | tuple[int, ...] = (3, 168, 168)  # channels, height, width
    image_mean: list[float] | tuple[float, ...] = (0.5, 0.5, 0.5)
    image_std: list[float] | tuple[float, ...] = (0.5, 0.5, 0.5)
    hidden_size: int = 384


class PatchEncoder(nn.Module):
    """Leaves the dropped patches out before the first attention, so that no state knows anything of them."""

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config, self.backbone = config, AutoModel.from_config(AutoConfig.for_model(**config.backbone))
        self.backbone.requires_grad_(False).embeddings.register_forward_hook(_drop_patches)
        use_onednn(self.backbone)
        must_ask = "interpolate_pos_encoding" in inspect.signature(self.backbone.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if must_ask else {}

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    @torch.no_grad()
    def forward(self, pixels: Tensor, kept: Tensor) -> tuple[Tensor, Tensor]:
        """Return each picture's first state, (batch, hidden), and its patches', (batch, patches, hidden).

        Args:
            pixels: (batch, positions), from 0 to 1.
            kept: (batch, patches); bool. The other patches' states are zero.
        """
        config, counts = self.config, kept.sum(1)
        mean, std = (pixels.new_tensor(values)[:, None, None] for values in (config.image_mean, config.image_std))
        first, patches = (pixels.new_zeros(*shape, config.hidden_size) for shape in (counts.shape, kept.shape))
        for count in counts[counts > 0].unique().tolist():
            for rows in (counts == count).nonzero()[:, 0].split(PICTURES_PER_CALL):
                _KEPT.set(kept[rows])
                pictures = (pixels[rows].unflatten(1, tuple(config.image_shape)) - mean) / std
                states = self.backbone(pictures.to(self.backbone.dtype), **self.options).last_hidden_state.float()
                first[rows] = states[:, 0]
                patches[rows] = patches[rows].masked_scatter(kept[rows, :, None], states[:, -count:])
        return first, patches


def _drop_patches(_: nn.Module, __: Any, tokens: Tensor) -> Tensor:
    """Keep the class token and any registers, which come before the patches."""
    kept = _KEPT.get()
    return tokens[pad(kept, (tokens.shape[1] - kept.shape[1], 0), value=True)].view(len(kept), -1, tokens.shape[2])


AutoConfig.register(VisionConfig.model_type, VisionConfig, exist_ok=True)
