"""Turn `--encoder` and `--embeddings` into an encoder with its starting weights, and its tokenizer."""

from collections.abc import Iterable
from typing import Any

import torch
from transformers import AutoModel, AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase

from .encoders import GRUEncoder, GRUEncoderConfig
from .errors import InvRatError
from .tokenization import build_word_tokenizer
from .word_vectors import WordVectors, names_vector_file

GRU = "gru"
MAX_WINDOW = 512


def load_encoder(
    encoder: str | PreTrainedModel,
    embeddings: str | None,
    tokenizer: PreTrainedTokenizerBase | None,
    texts: Iterable[str] | None,
    hidden_size: int | None,
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    if encoder == GRU:
        return _build_gru(embeddings, tokenizer, texts, hidden_size or GRUEncoderConfig.hidden_size)
    if embeddings is not None or hidden_size is not None:
        raise InvRatError("--embeddings and --hidden_size shape the GRU. Leave them out, or use --encoder gru.")
    if not isinstance(encoder, PreTrainedModel):
        return _load_transformer(str(encoder)), tokenizer or _load_tokenizer(str(encoder))
    if tokenizer is None:
        raise InvRatError("An encoder given as an object needs its tokenizer: pass `tokenizer=`.")
    return encoder, tokenizer


def window_size(encoder: PreTrainedModel, frame_size: int) -> int:
    """How many of a text's tokens the encoder can read at once."""
    positions = getattr(encoder.config, "max_position_embeddings", MAX_WINDOW)
    return min(positions - 2, MAX_WINDOW) - frame_size  # RoBERTa never uses its first two positions


def _build_gru(
    embeddings: str | None, tokenizer: PreTrainedTokenizerBase | None, texts: Iterable[str] | None, width: int
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    if width < 2 or width % 2:
        raise InvRatError(f"--hidden_size counts both directions of the GRU, so make it even, not {width}.")
    table = None
    if embeddings is not None and not names_vector_file(embeddings):
        table = _load_transformer(embeddings).get_input_embeddings().weight.detach()
        table = table * (0.4 / table.std())  # a transformer's vectors are tiny; this is GloVe's scale
        tokenizer = _load_tokenizer(embeddings)
    else:
        vectors = None if embeddings is None else WordVectors(embeddings)
        if tokenizer is None:
            if texts is None:
                raise InvRatError("The GRU needs a vocabulary: pass the training `texts=`, or a `tokenizer=`.")
            tokenizer = build_word_tokenizer(texts, vectors.words() if vectors else ())
        if vectors:
            table = vectors.table(tokenizer.get_vocab())

    vocabulary, size = (len(tokenizer), GRUEncoderConfig.embedding_size) if table is None else table.shape
    encoder = GRUEncoder(GRUEncoderConfig(vocab_size=vocabulary, embedding_size=size, hidden_size=width))
    if table is not None:
        encoder.embeddings.weight.data.copy_(table)  # after construction, which would overwrite it
    return encoder, tokenizer


def _load_tokenizer(name: str) -> PreTrainedTokenizerBase:
    return _load(AutoTokenizer, name, split_special_tokens=True)  # "[SEP]" in a text stays text


def _load_transformer(name: str) -> PreTrainedModel:
    model = _load(AutoModel, name, dtype=torch.float32)
    if model.config.is_encoder_decoder or not hasattr(model.config, "vocab_size"):
        raise InvRatError(f"{name!r} is a {model.config.model_type} model. Name a BERT-family text encoder instead.")
    return model


def _load(auto_class: Any, name: str, **options: Any) -> Any:
    try:
        return auto_class.from_pretrained(name, trust_remote_code=False, **options)
    except (OSError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise InvRatError(
            f"Could not load the encoder {name!r}. Give a Hub id, or a folder with a model and its tokenizer. "
            f"({reason})"
        ) from error
