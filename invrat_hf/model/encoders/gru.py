"""The BiGRU encoder.

An encoder is any model that `AutoModel.from_config` can build, that has `get_input_embeddings()`, and that
maps `inputs_embeds` and `attention_mask` to `last_hidden_state`. BERT-family models already are.
"""

import logging
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, PreTrainedConfig, PreTrainedModel
from transformers import initialization as init
from transformers.modeling_outputs import BaseModelOutput

from .fused_gru import pooled_bigru
from .kernel_calls import PLAIN, kernel_name, usable_kernels

logger = logging.getLogger(__name__)


class GRUEncoderConfig(PreTrainedConfig):
    """`hidden_size` counts both directions."""

    model_type = "invrat-gru"
    uses_special_tokens: ClassVar[bool] = False
    is_fastest_on_cpu: ClassVar[bool] = True  # of those on Apple silicon
    default_learning_rate: ClassVar[float] = 2e-3

    vocab_size: int = 2
    embedding_size: int = 100
    hidden_size: int = 96


def prefers_cpu(encoder_config: Any) -> bool:
    """On Apple silicon the default device is MPS, where the GRU would bypass its kernel."""
    return getattr(encoder_config, "is_fastest_on_cpu", False) and torch.backends.mps.is_available()


class GRUEncoder(PreTrainedModel):
    """A bidirectional GRU over word vectors, for right-padded rows."""

    config_class = GRUEncoderConfig
    base_model_prefix = "gru"
    _supports_sdpa = True  # it has no attention, so the request changes nothing

    def __init__(self, config: GRUEncoderConfig) -> None:
        super().__init__(config)
        self.embeddings = nn.Embedding(config.vocab_size, config.embedding_size)
        # Two one-way GRUs: a bidirectional one reads padding first, and packing is very slow on a CPU.
        self.forwards = nn.GRU(config.embedding_size, config.hidden_size // 2)
        self.backwards = nn.GRU(config.embedding_size, config.hidden_size // 2)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.GRU):
            bound = module.hidden_size**-0.5
            for weight in module.parameters():
                init.uniform_(weight, -bound, bound)
        elif isinstance(module, nn.Embedding):
            init.normal_(module.weight, std=0.1)

    def get_input_embeddings(self) -> nn.Embedding:
        return self.embeddings

    @property
    def reads_unpadded(self) -> bool:
        """Whether the fused kernel can stand in for `forward`."""
        weight = self.embeddings.weight
        return weight.is_cpu and weight.dtype == torch.float32 and kernel_name() != PLAIN

    def log_path(self) -> None:
        if self.reads_unpadded:
            logger.debug(f"The GRU runs on the fused CPU kernel ({kernel_name()}).")
        elif self.embeddings.weight.is_cpu and usable_kernels() == (PLAIN,):
            logger.warning("To train several times faster, install invrat_hf again where gcc or clang is present.")
        else:
            logger.debug(f"The GRU runs on PyTorch's nn.GRU ({self.device}).")

    @torch.autocast("cpu", enabled=False)  # the kernel has only full precision
    def read_unpadded(self, *inputs: Any) -> Tensor:
        """Takes what `pooled_bigru` takes after the GRUs."""
        return pooled_bigru((self.forwards, self.backwards), *inputs)

    def forward(self, inputs_embeds: Tensor, attention_mask: Tensor, **_: Any) -> BaseModelOutput:
        rows, width, _size = inputs_embeds.shape
        steps = torch.arange(width, device=inputs_embeds.device)[:, None]
        lengths = attention_mask.sum(1)
        mirrored_steps = torch.where(steps < lengths, lengths - 1 - steps, steps)  # (width, rows)
        mirrored = (mirrored_steps * rows + torch.arange(rows, device=steps.device)).flatten()

        def mirror(values: Tensor) -> Tensor:
            return values.flatten(0, 1).index_select(0, mirrored).view_as(values)

        inputs = inputs_embeds.transpose(0, 1).contiguous().to(self.dtype)  # (width, rows, embedding)
        # Under any autocast cuDNN would run in fp16, and with bf16 chosen nothing scales the loss.
        with torch.autocast(inputs.device.type, enabled=False):
            states = torch.cat([self.forwards(inputs)[0], mirror(self.backwards(mirror(inputs))[0])], dim=-1)
        return BaseModelOutput(last_hidden_state=states.transpose(0, 1))


AutoConfig.register(GRUEncoderConfig.model_type, GRUEncoderConfig, exist_ok=True)
AutoModel.register(GRUEncoderConfig, GRUEncoder, exist_ok=True)
