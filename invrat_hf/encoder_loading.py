"""Turn `from_encoder`'s arguments into a config, a tokenizer, and the pretrained parts to start from."""

import copy
import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from transformers import (
    AutoModel,
    AutoModelForMaskedLM,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from .array_encoders import CNNEncoderConfig, MLPEncoderConfig
from .classifiers import class_names_of
from .encoders import GRUEncoder, GRUEncoderConfig
from .errors import InvRatError, require_at_least
from .images import common_shape
from .table_columns import describe_columns
from .tables import records
from .token_windows import window_size
from .tokenization import build_word_tokenizer, special_token_frame
from .word_vectors import WordVectors, names_vector_file

GRU, MLP, CNN = "gru", "mlp", "cnn"
KINDS = {MLP: MLPEncoderConfig.input_kind, CNN: CNNEncoderConfig.input_kind}  # any other encoder reads text
NOT_FEATURES = ("label", "env")


@dataclass
class Start:
    settings: dict[str, Any]  # of the config; the user's own override them
    classifier: Any = None
    encoder: PreTrainedModel | None = None
    tokenizer: PreTrainedTokenizerBase | None = None
    masked_lm: PreTrainedModel | None = None

    def __post_init__(self) -> None:
        if names := class_names_of(self.classifier):
            self.settings["id2label"] = dict(enumerate(names))


def start_table(rows: Any, ignored: Collection[str], hidden_size: int | None, classifier: Any) -> Start:
    if rows is None:
        raise InvRatError("The MLP is shaped to a table's columns: pass the training `rows=`.")
    is_function = callable(classifier) and not isinstance(classifier, torch.nn.Module)
    config = MLPEncoderConfig(features=describe_columns(records(rows), {*NOT_FEATURES, *ignored}, is_function))
    return _start_arrays(config, hidden_size, classifier)


def start_images(images: Iterable[Any] | None, size: int | None, hidden_size: int | None, classifier: Any) -> Start:
    require_at_least("image_size", size, 1)
    config = CNNEncoderConfig(image_shape=common_shape(() if images is None else images, size))
    return _start_arrays(config, hidden_size, classifier)


def _start_arrays(config: Any, hidden_size: int | None, classifier: Any) -> Start:
    if isinstance(classifier, str | os.PathLike):
        raise InvRatError("--classifier names a text model. Pass one of tables or images in Python, as an object.")
    require_at_least("hidden_size", hidden_size, 1)
    config.hidden_size = hidden_size or config.hidden_size
    return Start({"encoder_config": config, "dropout": 0.0}, classifier)


def start_text(
    encoder: str | PreTrainedModel,
    embeddings: str | None,
    tokenizer: PreTrainedTokenizerBase | None,
    texts: Iterable[str] | None,
    hidden_size: int | None,
    classifier: Any,
    masked_lm: Any,
) -> Start:
    """A classifier or a masked language model reads the same token ids, and so brings the tokenizer."""
    settings: dict[str, Any] = {}
    classifier, masked_lm = load_classifier(classifier), _load_if_named(AutoModelForMaskedLM, masked_lm)
    readers = {"classifier_config": classifier, "masked_lm_config": masked_lm}
    readers = {name: model for name, model in readers.items() if isinstance(model, PreTrainedModel)}
    settings |= {name: _config_of(model) for name, model in readers.items()}
    theirs = [load_tokenizer(model.name_or_path) for model in readers.values() if model.name_or_path]
    lender = next(iter(readers.values()), None)
    if lender is not None and encoder == GRU:
        if not (tokenizer := tokenizer or next(iter(theirs), None)):
            raise InvRatError("A model given as an object needs its tokenizer: pass `tokenizer=`.")
        settings["freeze_embeddings"] = embeddings is None
    start, tokenizer = _load_encoder(
        encoder, embeddings or (lender if encoder == GRU else None), tokenizer, texts, hidden_size
    )
    if any(own.get_vocab() != tokenizer.get_vocab() for own in theirs):
        raise InvRatError("The encoder, --classifier and --masked_lm must share a vocabulary. Try --encoder gru alone.")

    frame = special_token_frame(tokenizer)
    prefix, suffix = frame if getattr(start.config, "uses_special_tokens", True) else ([], [])
    settings |= {
        "encoder_config": _config_of(start),
        "window": window_size(start.config, len(prefix) + len(suffix)),
        "prefix_token_ids": prefix,
        "suffix_token_ids": suffix,
        "tokenizer_frame": list(frame),
    }
    settings |= {f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in ("pad", "bos", "eos", "mask")}
    if masked_lm is not None:
        settings["imputer"] = "masked_lm"
        settings["masked_lm_config"].tie_word_embeddings = False  # loading does not tie the weights of a part
    return Start(settings, classifier, start, tokenizer, masked_lm)


def _config_of(model: PreTrainedModel) -> Any:
    config = copy.deepcopy(model.config)
    config.name_or_path = ""  # it may be a folder of the user's, and the config gets shared
    return config


def load_classifier(classifier: Any) -> Any:
    return _load_if_named(AutoModelForSequenceClassification, classifier)


def _load_if_named(auto_class: Any, given: Any) -> Any:
    if not isinstance(given, str | os.PathLike):
        return given
    model, info = _load(auto_class, os.fspath(given), dtype=torch.float32, output_loading_info=True)
    if info["missing_keys"]:  # upstream would make up the head
        raise InvRatError(f"{os.fspath(given)!r} has no trained head for {auto_class.__name__}. Name a model that has.")
    return model


def _load_encoder(
    encoder: str | PreTrainedModel,
    embeddings: str | PreTrainedModel | None,
    tokenizer: PreTrainedTokenizerBase | None,
    texts: Iterable[str] | None,
    hidden_size: int | None,
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    if encoder == GRU:
        return _build_gru(embeddings, tokenizer, texts, hidden_size or GRUEncoderConfig.hidden_size)
    if embeddings is not None or hidden_size is not None:
        raise InvRatError("--embeddings and --hidden_size shape the GRU. Leave them out, or use --encoder gru.")
    if not isinstance(encoder, PreTrainedModel):
        return _load_transformer(str(encoder)), tokenizer or load_tokenizer(str(encoder))
    if tokenizer is None:
        raise InvRatError("An encoder given as an object needs its tokenizer: pass `tokenizer=`.")
    return encoder, tokenizer


def _build_gru(
    embeddings: Any, tokenizer: PreTrainedTokenizerBase | None, texts: Iterable[str] | None, width: int
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    if width < 2 or width % 2:
        raise InvRatError(f"--hidden_size counts both directions of the GRU, so make it even, not {width}.")
    table = None
    if isinstance(embeddings, str) and not names_vector_file(embeddings):
        embeddings, tokenizer = _load_transformer(embeddings), load_tokenizer(embeddings)
    if isinstance(embeddings, PreTrainedModel):
        table = embeddings.get_input_embeddings().weight.detach()
        table = table * (0.4 / table.std())  # a transformer's vectors are tiny; this is GloVe's scale
    else:
        vectors = None if embeddings is None else WordVectors(embeddings)
        if tokenizer is None:
            if texts is None:
                raise InvRatError("The GRU needs a vocabulary: pass the training `texts=`, or a `tokenizer=`.")
            tokenizer = build_word_tokenizer(texts, vectors.words() if vectors else ())
        if vectors:
            table = vectors.table(tokenizer.get_vocab())

    assert tokenizer is not None
    vocabulary, size = (len(tokenizer), GRUEncoderConfig.embedding_size) if table is None else table.shape
    encoder = GRUEncoder(GRUEncoderConfig(vocab_size=vocabulary, embedding_size=size, hidden_size=width))
    if table is not None:
        encoder.embeddings.weight.data.copy_(table)  # after construction, which would overwrite it
    return encoder, tokenizer


def load_tokenizer(name: str) -> PreTrainedTokenizerBase:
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
            f"Could not load the model {name!r}. Give a Hub id, or a folder with a model and its tokenizer. ({reason})"
        ) from error
