"""Hand token ids to a pretrained model that was not made for masks: closed up, cut to its length, and framed."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

TOKENS_PER_CALL = 2048


class Windows(NamedTuple):
    inputs: dict[str, Tensor]  # for the model
    texts: Tensor  # (windows,); the row that each comes from
    is_text: Tensor  # (windows, width); False at the frame and the padding


def window_size(config: Any, frame_size: int, longest: int) -> int:
    """Count how many of a text's tokens a model can read at once."""
    positions = getattr(config, "max_position_embeddings", longest)
    if not positions or positions < 0:  # XLNet has no limit
        return longest - frame_size
    return min(positions - 2, longest) - frame_size  # RoBERTa never uses its first two positions


def framed_windows(ids: Tensor, read: Tensor, config: Any, reader_config: Any) -> Iterator[Windows]:
    """Yield batches that hold `ids[read]` in order. A row with nothing to read still has a window."""
    prefix, suffix = (ids.new_tensor(frame) for frame in config.tokenizer_frame)
    size = window_size(reader_config, len(prefix) + len(suffix), config.longest_window)
    pieces = [
        (text, piece)
        for text, (row, is_read) in enumerate(zip(ids, read, strict=True))
        for piece in row[is_read].split(size)
    ]
    longest = max(len(piece) for _, piece in pieces) + len(prefix) + len(suffix)
    step = max(TOKENS_PER_CALL // max(longest, 1), 1)
    pad_token_id = getattr(reader_config, "pad_token_id", config.pad_token_id)
    if pad_token_id is None and getattr(reader_config, "pad_token_id", 0) is None:
        step = 1  # such a model cannot tell padding from text, as GPT-2 cannot
    padding = ids.new_tensor([pad_token_id or 0])
    for start in range(0, len(pieces), step):
        texts, parts = zip(*pieces[start : start + step], strict=True)
        rows = [torch.cat([prefix, part, suffix]) for part in parts]
        grid = pad_sequence([row if len(row) else padding for row in rows], True, int(padding))
        past_end = torch.arange(grid.shape[1], device=ids.device) - ids.new_tensor([len(row) for row in rows])[:, None]
        is_text = past_end < -len(suffix)
        is_text[:, : len(prefix)] = False
        yield Windows({"input_ids": grid, "attention_mask": (past_end < 0).long()}, ids.new_tensor(texts), is_text)
