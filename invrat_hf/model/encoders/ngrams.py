"""Single tokens and pairs of them, each with a vote. Alone they are the encoder that needs no download."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad
from transformers import AutoConfig, PreTrainedConfig

NO_KEY = 2**62  # ends the sorted keys, so that every search lands on one


class NgramEncoderConfig(PreTrainedConfig):
    """The settings of the encoder that has no weights. `hidden_size` is the width of `sketch`."""

    model_type = "invrat-ngrams"
    uses_special_tokens: ClassVar[bool] = False

    vocab_size: int = 2
    hidden_size: int = 128


def ngram_keys(tokens: Tensor, numbers: Tensor, vocabulary: int) -> Tensor:
    """Return (2, tokens) keys: of each token, and of the pair that it ends, or -1 where it starts a unit."""
    follows = numbers == pad(numbers, (1, 0), value=-1)[:-1]
    return torch.stack([tokens, torch.where(follows, (pad(tokens, (1, 0))[:-1] + 1) * vocabulary + tokens, -1)])


def sketch(tokens: Tensor, numbers: Tensor, count: int, width: int) -> Tensor:
    """Hash each unit's tokens into (count, width) values, by which the generator and the aware head know it."""
    signs = (1 - 2 * (tokens // width % 2)).float()
    cells = signs.new_zeros(count * width).scatter_add(0, numbers * width + tokens % width, signs)
    return normalize(cells.view(count, width))


class NgramTable(nn.Module):
    keys: Tensor  # (ngrams + 1,); sorted
    votes: Tensor  # (ngrams + 1, classes); the last row, for all unknown ones, is zero

    def __init__(self, count: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("keys", torch.full((count + 1,), NO_KEY))
        self.register_buffer("votes", torch.zeros(count + 1, classes))

    def rows(self, keys: Tensor) -> Tensor:
        places = torch.searchsorted(self.keys, keys)
        return torch.where(self.keys[places] == keys, places, len(self.keys) - 1)


AutoConfig.register(NgramEncoderConfig.model_type, NgramEncoderConfig, exist_ok=True)
