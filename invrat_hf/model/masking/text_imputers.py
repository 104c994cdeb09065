"""Imputers that put other words in place of the dropped ones."""

from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import AutoModelForMaskedLM

from ...errors import InvRatError
from ..encoders.token_windows import framed_windows
from ..inputs.units import Units
from .imputers import Imputer, UniformDraws, choose


class Unigram(Imputer):
    """Tokens drawn as often as the training texts have them."""

    name = "unigram"
    kinds = ("text",)
    is_fitted_to_data = True
    counts: Tensor

    def fit(self, sample: Tensor) -> None:
        self._store(counts=torch.bincount(sample, minlength=self.config.encoder_config.vocab_size))

    def draw(self, units: Units, kept: Tensor, draws: UniformDraws) -> Tensor:
        return choose(self.counts, draws(kept.shape[1]))


class MaskedLM(Unigram):
    """A masked language model's guesses from the kept words, all at once, among the tokens seen in training."""

    name = "masked_lm"

    def __init__(self, config: Any, processor: Any) -> None:
        super().__init__(config, processor)
        if config.masked_lm_config is None:
            raise InvRatError("This imputer needs a masked language model. Name one with `masked_lm`.")
        self.model = AutoModelForMaskedLM.from_config(config.masked_lm_config).requires_grad_(False).eval()

    def adopt(self, masked_lm: nn.Module) -> None:
        self.model.load_state_dict(masked_lm.state_dict())

    def train(self, mode: bool = True) -> Self:
        self.training = mode  # the model itself stays free of dropout
        return self

    def draw(self, units: Units, kept: Tensor, draws: UniformDraws) -> Tensor:
        uniform = draws(kept.shape[1]).mT[units.readable]  # (tokens, count)
        masked = torch.where(kept, units.inputs, self.config.mask_token_id)
        guesses, done, size = [], 0, min(len(self.counts), self.model.config.vocab_size)
        for windows in framed_windows(masked, units.readable, self.config, self.model.config):
            logits = self.model(**windows.inputs).logits[windows.is_text][:, :size].float()
            chances = logits.masked_fill(self.counts[:size] == 0, -torch.inf).softmax(1)
            guesses.append(choose(chances, uniform[done : done + len(chances)]))
            done += len(chances)
        fills = units.inputs[..., None].repeat(1, 1, uniform.shape[1])
        return fills.index_put((units.readable,), torch.cat(guesses)).mT
