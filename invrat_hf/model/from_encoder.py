"""Turn `from_encoder`'s arguments into a config, a tokenizer, and the pretrained parts to start from."""

import copy
import json
import logging
import math
import os
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import regex
import torch
from tokenizers import Regex, normalizers
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForMaskedLM,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers import logging as library_logging
from transformers.models.auto.modeling_auto import MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES

from ..errors import InvRatError, require_at_least
from .adapters import adapted_layers
from .configuration import TABLE_SETTLED_WITHIN, InvRatConfig
from .encoders.arrays import AdditiveConfig, CNNEncoderConfig, MLPEncoderConfig
from .encoders.cpu import suits_int8
from .encoders.gru import GRUEncoder, GRUEncoderConfig
from .encoders.layers import cut_config, depth_of
from .encoders.ngrams import NgramEncoderConfig
from .encoders.repository import Repository, SentenceRecipe, sentence_recipe, weights_digest
from .encoders.token_windows import window_size
from .encoders.vision import PatchEncoder, VisionConfig
from .encoders.word_vectors import WordVectors, names_vector_file
from .inputs.bans import check_terms, deleting, with_normalizer
from .inputs.frames import with_frame_types
from .inputs.image import SURVEYED_FOR_DEPTH, common_shape, survey
from .inputs.kinds import (
    ADDITIVE_TABLES,
    FROZEN_TEXTS,
    IMAGES,
    PAIRS,
    PHOTOGRAPHS,
    RECORDS,
    TABLES,
    TEXT_PAIR,
    TEXTS,
    InputKind,
    check_problem_type,
    text_kind,
)
from .inputs.sentences import MARK, MOST_WORDS
from .inputs.table_columns import Reader, table_columns
from .inputs.tokenization import (
    build_piece_tokenizer,
    build_word_tokenizer,
    lacking_characters,
    require_fast,
    special_token_frame,
)
from .networks.given import class_names_of
from .networks.wrapped import check_kind

logger = logging.getLogger(__name__)

GRU = "gru"
NGRAMS = "ngrams"
ADDITIVE = "additive"
MLP = "mlp"
CNN = "cnn"
OWN_ENCODERS = {GRU: TEXTS, NGRAMS: FROZEN_TEXTS, ADDITIVE: ADDITIVE_TABLES, MLP: TABLES, CNN: IMAGES}
PATCHES_ALONG = 12
PATCH_SHARE = 1 / 3
PAIR_DEPTH = 5 / 6  # of the layers. The upper ones keep little but the answer to the encoder's own task
PAIR_REACH = 64  # tokens; greater distances count as this one
FROZEN_MAX_WORDS = {"phrase": 8, "sentence": MOST_WORDS}
SIZE_SETTINGS = ("chunk_length", "keep", "sparsity")  # the first that is given counts


def kind_read_by(encoder: Any) -> InputKind:
    """Return the kind of input of one of the package's own encoders. Any other is taken to read texts."""
    return OWN_ENCODERS.get(encoder, TEXTS)


@dataclass
class Request:
    """The arguments of `InvRatModel.from_encoder`, which describes them."""

    encoder: Any
    texts: Iterable[str] | None
    rows: Any
    images: Iterable[Any] | None
    groups: Sequence[Any] | None
    hidden_size: int | None
    embeddings: str | None
    tokenizer: Any
    ignore_columns: Collection[str]
    categorical_columns: Collection[str]
    image_size: int | None
    classifier: Any
    masked_lm: Any
    encoder_layers: int | None
    freeze_encoder: bool
    settings: dict[str, Any]

    @property
    def kind(self) -> InputKind:
        """The kind of input that the arguments call for."""
        if self.freeze_encoder and self.encoder in (GRU, ADDITIVE, MLP, CNN):
            raise InvRatError(
                f"`freeze_encoder` is for a pretrained encoder, and {self.encoder} is none. Leave out one of them."
            )
        if self.images is not None and self.encoder not in OWN_ENCODERS:
            return PHOTOGRAPHS
        is_frozen = self.freeze_encoder or self.encoder == NGRAMS
        of_texts = text_kind(is_frozen, bool(self.settings.get("reads_pairs")), bool(self.settings.get("text_columns")))
        return OWN_ENCODERS[self.encoder] if self.encoder in (ADDITIVE, MLP, CNN) else of_texts

    def refuse(self, *names: str) -> None:
        """Raise if any of these arguments is given."""
        for name in names:
            if getattr(self, name) is not None:
                raise InvRatError(f"This encoder takes no `{name}`. Leave it out, or name another `encoder`.")


@dataclass
class Start:
    """What a new model starts from."""

    settings: dict[str, Any]  # of the config; the user's own override them
    classifier: Any = None
    encoder: Any = None
    tokenizer: Any = None
    masked_lm: PreTrainedModel | None = None
    dense_weights: dict[str, torch.Tensor] | None = None

    def __post_init__(self) -> None:
        check_kind(self.classifier)
        self.settings["stores_rare_values"] = False
        if names := class_names_of(self.classifier):
            self.settings["id2label"] = dict(enumerate(names))

    def add_tokens(self, characters: Sequence[str] = ()) -> None:
        """Have the tokenizer mark sentences, and tell these characters apart."""
        tokenizer = self.tokenizer
        added = tokenizer.added_tokens_encoder
        if MARK in added:  # another model's tokenizer, which has them already
            tokens = [token for token in sorted(added, key=added.get) if added[token] >= added[MARK]]
        else:
            tokens = [MARK, *characters]
        first = added.get(MARK, len(tokenizer))
        self.settings |= {"added_tokens": tokens, "first_added_id": first, "unk_token_id": tokenizer.unk_token_id}


def start_of(request: Request) -> Start:
    """Load or build all that a new model needs, and settle the config's settings."""
    kind, given = request.kind, request.settings
    check_problem_type(kind, given.get("problem_type"))
    sizes = [name for name in SIZE_SETTINGS if given.get(name) is not None]
    if len(sizes) > 1:
        logger.warning(f"`{sizes[0]}` and `{sizes[1]}` both set the rationale's size, and only the first counts.")
    if kind.is_solved:
        request.refuse("embeddings", "hidden_size", "classifier", "masked_lm")

    start = STARTS[kind.variant](request)
    defaults: dict[str, Any] = {"dropout": kind.defaults.dropout}
    if kind.settles and not sizes:
        defaults["sampler"] = "settle"
    start.settings = defaults | start.settings | given
    return start


def check_unbanned(columns: Iterable[dict[str, Any]], terms: list[str] | None) -> None:
    """Refuse a column beside the text that has a banned term among its values. The gap would tell as much as it."""
    if not terms:
        return
    check_terms(terms)
    for column in columns:
        for value in filter(None, column.get("categories", ())):
            if deleting(terms).normalize_str(str(value)) != str(value):
                raise InvRatError(
                    f"Column {column['name']!r} has the value {value!r}, through which a banned term would still vote. "
                    "Take the column out of `feature_columns`, or the term out of `ban`."
                )


def _start_table(request: Request) -> Start:
    is_function = not isinstance(request.classifier, torch.nn.Module | None)
    reader = Reader(verbatim=is_function, drops_ids=request.classifier is None)
    columns = table_columns(request.rows, request.ignore_columns, request.categorical_columns, reader, request.groups)
    if is_function:
        columns = with_frame_types(columns, request.rows)
    return _start_arrays(MLPEncoderConfig(features=columns), request)


def _start_additive(request: Request) -> Start:
    request.refuse("encoder_layers")
    config = _additive_config(request, request.ignore_columns)
    return Start({"encoder_config": config, "settled_within": TABLE_SETTLED_WITHIN})


def _additive_config(request: Request, ignored: Collection[str]) -> AdditiveConfig:
    features = table_columns(request.rows, ignored, request.categorical_columns, Reader(binned=True), request.groups)
    return AdditiveConfig(features=features)


def _start_images(request: Request) -> Start:
    require_at_least("image_size", request.image_size, 1)
    seen = survey(request.images)
    start = _start_arrays(CNNEncoderConfig(image_shape=common_shape(seen, request.image_size)), request)
    start.settings["pixel_range"] = seen.pixel_range
    return start


def _start_arrays(config: Any, request: Request) -> Start:
    request.refuse("embeddings", "masked_lm", "encoder_layers")
    if isinstance(request.classifier, str | os.PathLike):
        raise InvRatError("`classifier` names a text model. Pass one of tables or images in Python, as an object.")
    require_at_least("hidden_size", request.hidden_size, 1)
    config.hidden_size = request.hidden_size or config.hidden_size
    return Start({"encoder_config": config}, request.classifier)


def _start_photographs(request: Request) -> Start:
    request.refuse("encoder_layers")
    model = request.encoder
    if not isinstance(model, PreTrainedModel):
        model = _load(AutoModel, model, dtype=torch.float32)
    repository, model = Repository(model), getattr(model, "vision_model", model)
    patch = getattr(model.config, "patch_size", 0)
    scaling = repository.json("processor_config.json").get("image_processor")
    scaling = scaling or repository.json("preprocessor_config.json")
    try:
        side = patch * max(round(request.image_size / patch), 2) if request.image_size else patch * PATCHES_ALONG
        config = VisionConfig(
            backbone=json.loads(_config_of(model).to_json_string()),
            image_shape=[3, side, side],
            hidden_size=model.config.hidden_size,
            **{name: scaling[name] for name in ("image_mean", "image_std") if name in scaling},
        )
        _check_patch_encoder(PatchEncoder(config).eval(), side, patch)
    except (AttributeError, TypeError, ValueError, RuntimeError, IndexError, ZeroDivisionError) as error:
        raise InvRatError(
            f"A {model.config.model_type} model cannot be shown only some of a picture's patches. Name a plain vision "
            "transformer such as ViT or DINOv2, or use `encoder='cnn'`."
        ) from error
    settings = {"encoder_config": config, "patch_size": patch, "sparsity": PATCH_SHARE}
    settings["pixel_range"] = survey(request.images, SURVEYED_FOR_DEPTH).pixel_range
    return Start(settings | {"encoder_name": repository.hub_id, "base_models": _base_models(repository)}, encoder=model)


def _check_patch_encoder(encoder: PatchEncoder, side: int, patch: int) -> None:
    """Raise unless the encoder reads all patches, and two alone. One that numbers them in every layer cannot."""
    places = torch.arange((side // patch) ** 2)[None]
    for kept in (places >= 0, places < 2):
        encoder(torch.zeros(1, 3 * side**2), kept)


def _start_records(request: Request) -> Start:
    start = _start_frozen(request)
    if request.rows is not None:
        table = _additive_config(request, [*request.ignore_columns, *request.settings["text_columns"]])
        check_unbanned(table.features or (), request.settings.get("banned_terms"))
        start.settings["table_config"] = table
    return start


def _start_pairs(request: Request) -> Start:
    if request.encoder == NGRAMS:
        raise InvRatError("N-grams cannot read a text together with its pair. Leave out `encoder`.")
    start = _start_frozen(request)
    (opening, closing), config = start.settings["tokenizer_frame"], start.settings["encoder_config"]
    encoded = start.tokenizer("a", "b")
    sides = encoded.sequence_ids()
    separator = encoded["input_ids"][len(sides) - sides[::-1].index(0) : sides.index(1)]
    if not (opening and separator and separator[:1] == closing[:1]):
        raise InvRatError("This encoder's tokenizer has no separator between two texts. Name a BERT-family `encoder`.")
    if request.encoder_layers is None:
        cut_config(config, math.ceil(PAIR_DEPTH * depth_of(config)))
    if (middle := getattr(config, "position_buckets", 0)) >= 2 * PAIR_REACH:  # DeBERTa scores each one in every row
        start.encoder = copy.deepcopy(start.encoder)
        distances = start.encoder.encoder.rel_embeddings.weight
        distances.data = distances.data[middle - PAIR_REACH : middle + PAIR_REACH]
        config.position_buckets, config.max_relative_positions = -1, PAIR_REACH
    start.dense_weights = None
    start.settings |= {"pair_separator": separator, "text_columns": ["text", TEXT_PAIR], "prefix_token_ids": opening}
    start.settings |= {"pooling": "mean+mean", "unpooled_tokens": 0, "dense_layers": None, "int8": False}
    return start


def _start_trained_text(request: Request) -> Start:
    start = _start_text(request)
    # A chunk runs across sentences, and another model that reads the ids must get only its own.
    has_other_reader = request.classifier is not None or request.masked_lm is not None
    if request.settings.get("unit") == "sentence" and not (request.settings.get("chunk_length") or has_other_reader):
        start.add_tokens()
    return start


def _start_text(request: Request) -> Start:
    """Load or build a text encoder. A classifier or a masked language model reads the same ids, so it has the say."""
    encoder, embeddings, tokenizer = request.encoder, request.embeddings, request.tokenizer
    settings: dict[str, Any] = {}
    classifier = load_classifier(request.classifier)
    masked_lm = _load_if_named(AutoModelForMaskedLM, request.masked_lm)
    readers = {"classifier_config": classifier, "masked_lm_config": masked_lm}
    readers = {name: model for name, model in readers.items() if isinstance(model, PreTrainedModel)}
    settings |= {name: _config_of(model) for name, model in readers.items()}
    theirs = [load_tokenizer(model.name_or_path) for model in readers.values() if model.name_or_path]
    lender = next(iter(readers.values()), None)
    if lender is not None and encoder == GRU:
        if not (tokenizer := tokenizer or next(iter(theirs), None)):
            raise InvRatError("A model given as an object needs its tokenizer: pass `tokenizer=`.")
        settings["freeze_embeddings"] = embeddings is None
    vectors: Any = embeddings or (lender if encoder == GRU else None)
    if encoder == GRU and isinstance(vectors, str) and not names_vector_file(vectors):
        vectors, tokenizer = _load_transformer(vectors), load_tokenizer(vectors)
    start, tokenizer = _load_encoder(request, vectors, tokenizer)
    pretrained = [model for model in (start, vectors, masked_lm) if isinstance(model, PreTrainedModel)]
    settings["base_models"] = _base_models(*map(Repository, pretrained))
    require_fast(tokenizer)
    if any(other.get_vocab() != tokenizer.get_vocab() for other in theirs):
        raise InvRatError(
            "The encoder, `classifier` and `masked_lm` must share a vocabulary. Try `encoder='gru'` alone."
        )

    frame = special_token_frame(tokenizer)
    prefix, suffix = frame if getattr(start.config, "uses_special_tokens", True) else ([], [])
    settings |= {
        "encoder_config": _config_of(start),
        "window": window_size(start.config, len(prefix) + len(suffix), InvRatConfig.longest_window),
        "prefix_token_ids": prefix,
        "suffix_token_ids": suffix,
        "tokenizer_frame": list(frame),
    }
    settings |= {f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in ("pad", "bos", "eos", "mask")}
    if request.encoder_layers is not None:
        if not depth_of(start.config):
            request.refuse("encoder_layers")
        cut_config(settings["encoder_config"], request.encoder_layers)
    if masked_lm is not None:
        settings["imputer"] = "masked_lm"
        settings["masked_lm_config"].tie_word_embeddings = False  # loading does not tie the weights of a part
    return Start(settings, classifier, start, tokenizer, masked_lm)


def _start_frozen(request: Request) -> Start:
    start = _start_ngrams(request) if request.encoder == NGRAMS else _start_sentence_encoder(request)
    start.settings |= {"freeze_encoder": True, "cut_at_punctuation": True, "max_words": dict(FROZEN_MAX_WORDS)}
    return start


def _start_ngrams(request: Request) -> Start:
    request.refuse("encoder_layers")
    tokenizer = request.tokenizer
    if tokenizer is None:
        if request.texts is None:
            raise InvRatError("N-grams need a vocabulary: pass the training `texts=`, or a `tokenizer=`.")
        tokenizer = build_piece_tokenizer(request.texts, request.groups)
    require_fast(tokenizer)
    config = NgramEncoderConfig(vocab_size=len(tokenizer))
    start = Start({"encoder_config": config, "pad_token_id": tokenizer.pad_token_id}, tokenizer=tokenizer)
    start.add_tokens()
    return start


def _start_sentence_encoder(request: Request) -> Start:
    start = _start_text(request)
    repository = Repository(start.encoder)
    recipe, (opening, _) = sentence_recipe(repository), start.settings["tokenizer_frame"]
    start.tokenizer, start.dense_weights = _following(recipe, start.tokenizer), recipe.dense_weights
    prompt = _prompt_ids(recipe.prompt, start.tokenizer)
    start.settings |= {
        "prefix_token_ids": [*opening, *prompt],
        "window": start.settings["window"] - len(prompt),
        "pooling": "+".join(recipe.poolings),
        "unpooled_tokens": len(opening) + len(prompt) if prompt and not recipe.pools_prompt else 0,
        "dense_layers": recipe.dense_layers or None,
        "encoder_name": repository.hub_id,
        "encoder_digest": weights_digest(start.encoder),
        "int8": suits_int8(start.encoder.config),
    }
    start.add_tokens(
        lacking_characters(start.tokenizer, () if request.texts is None else request.texts, request.groups)
    )
    return start


STARTS: dict[str, Callable[[Request], Start]] = {
    TEXTS.variant: _start_trained_text,
    FROZEN_TEXTS.variant: _start_frozen,
    RECORDS.variant: _start_records,
    PAIRS.variant: _start_pairs,
    TABLES.variant: _start_table,
    ADDITIVE_TABLES.variant: _start_additive,
    IMAGES.variant: _start_images,
    PHOTOGRAPHS.variant: _start_photographs,
}


def _following(recipe: SentenceRecipe, tokenizer: Any) -> Any:
    """Return a tokenizer that gives a text the tokens that it has behind the prompt, and in lower case if need be."""
    steps: list[Any] = [normalizers.Lowercase()] if recipe.is_lower_case else []
    is_spaced = recipe.prompt.endswith(" ") and tokenizer.tokenize(" a") != tokenizer.tokenize("a")
    if is_spaced:  # the prompt's last space belongs to the first word; the prompt itself gets none
        at_prompt = Regex(rf"\A (?={regex.escape(recipe.prompt)})")
        steps = [normalizers.Strip(), normalizers.Prepend(" "), normalizers.Replace(at_prompt, ""), *steps]
    if not steps:
        return tokenizer
    own = tokenizer.backend_tokenizer.normalizer
    return with_normalizer(tokenizer, steps + ([] if own is None else [own]), space_starts_word=is_spaced)


def _prompt_ids(prompt: str, tokenizer: Any) -> list[int]:
    """Return the prompt's tokens as they are before a text, to which its last space belongs."""
    encoded = tokenizer(f"{prompt}a", add_special_tokens=False, return_offsets_mapping=True)
    pairs = zip(encoded["input_ids"], encoded["offset_mapping"], strict=True)
    return [token for token, (start, _) in pairs if start < len(prompt.removesuffix(" "))]


def _base_models(*repositories: Repository) -> dict[str, dict[str, str | None]] | None:
    on_the_hub = [own for own in repositories if own.hub_id]
    return {str(own.hub_id): {"revision": own.revision, "license": own.licence()} for own in on_the_hub} or None


def _config_of(model: PreTrainedModel) -> Any:
    config = copy.deepcopy(model.config)
    config.name_or_path = ""  # it may be a folder of the user's, and the config gets shared
    config.return_dict, config.dtype = True, torch.float32  # whatever it was loaded with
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
    request: Request, embeddings: str | PreTrainedModel | None, tokenizer: PreTrainedTokenizerBase | None
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    encoder = request.encoder
    if encoder == GRU:
        return _build_gru(request, embeddings, tokenizer)
    if embeddings is not None or request.hidden_size is not None:
        raise InvRatError("`embeddings` and `hidden_size` shape the GRU. Leave them out, or use `encoder='gru'`.")
    if isinstance(encoder, torch.nn.Module) and adapted_layers(encoder):
        raise InvRatError(
            "This encoder has PEFT's adapters. To train some, give the plain encoder and call "
            "`model.add_adapter(config)`. To start from these, give `encoder.merge_and_unload()`."
        )
    if not isinstance(encoder, PreTrainedModel):
        return _load_transformer(str(encoder)), tokenizer or load_tokenizer(str(encoder))
    if tokenizer is None:
        raise InvRatError("An encoder given as an object needs its tokenizer: pass `tokenizer=`.")
    return encoder, tokenizer


def _build_gru(
    request: Request, embeddings: Any, tokenizer: PreTrainedTokenizerBase | None
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    texts, width = request.texts, request.hidden_size or GRUEncoderConfig.hidden_size
    if width < 2 or width % 2:
        raise InvRatError(f"`hidden_size` counts both directions of the GRU, so make it even, not {width}.")
    table = None
    if isinstance(embeddings, PreTrainedModel):
        table = embeddings.get_input_embeddings().weight.detach()
        table = table * (0.4 / table.std())  # a transformer's vectors are tiny; this is GloVe's scale
    else:
        vectors = None if embeddings is None else WordVectors(embeddings)
        if tokenizer is None:
            if texts is None:
                raise InvRatError("The GRU needs a vocabulary: pass the training `texts=`, or a `tokenizer=`.")
            tokenizer = build_word_tokenizer(texts, vectors.words() if vectors else (), request.groups)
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
    config = _load(AutoConfig, name)  # first, or a T5 with no decoder would be refused for its missing weights
    if config.is_encoder_decoder or config.model_type in MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES:
        raise InvRatError(
            f"{name!r} is a {config.model_type} model, which has an encoder and a decoder. Name a BERT-family text "
            "encoder instead."
        )
    if not hasattr(config, "vocab_size"):
        raise InvRatError(f"{name!r} is a {config.model_type} model. Name a BERT-family text encoder instead.")
    return _load(AutoModel, name, dtype=torch.float32)


def _load(auto_class: Any, name: str, **options: Any) -> Any:
    verbosity = library_logging.get_verbosity()
    try:
        library_logging.set_verbosity_error()  # or it lists the unused head as if that were a fault
        if auto_class is AutoModel:
            model, info = auto_class.from_pretrained(name, trust_remote_code=False, output_loading_info=True, **options)
            if missing := sorted(key for key in info["missing_keys"] if "pooler" not in key):
                raise OSError(f"it has no weights for {missing[0]}")
            return model
        return auto_class.from_pretrained(name, trust_remote_code=False, **options)
    except (OSError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        if "model type" in reason:  # the folder is there, and holds something else
            raise InvRatError(
                f"{name!r} is not a model that Transformers runs, as static embeddings are not. Name a BERT-family "
                f"encoder, or for speed `encoder='ngrams'`. ({reason.partition(' but ')[0]})"
            ) from error
        raise InvRatError(
            f"Could not load the model {name!r}. Give a Hub id, or a folder with a model and its tokenizer. ({reason})"
        ) from error
    finally:
        library_logging.set_verbosity(verbosity)
