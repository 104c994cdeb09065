"""Which encoder `train` uses when none is named."""

import logging
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from huggingface_hub import hf_hub_download, is_offline_mode, try_to_load_from_cache
from py3langid.langid import MODEL_FILE, LanguageIdentifier
from tqdm.auto import tqdm

from ..errors import InvRatError
from ..model.from_encoder import ADDITIVE, MLP, NGRAMS
from ..model.inputs.image_files import open_image, own_size
from ..model.inputs.kinds import ADDITIVE_TABLES, FROZEN_TEXTS, PAIRS, PHOTOGRAPHS
from ..objectives import OBJECTIVES
from ..options import MethodOptions

logger = logging.getLogger(__name__)


class Pinned(NamedTuple):
    name: str
    revision: str  # so that a change upstream changes no user's results
    licence: str
    megabytes: int
    files: tuple[str, ...] = ("tokenizer.json", "tokenizer_config.json", "1_Pooling/config.json")


ENGLISH = Pinned("intfloat/e5-small-v2", "ffb93f3bd4047442299a41ebb6fa998a38507c52", "mit", 133)
MULTILINGUAL = Pinned(
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    "apache-2.0",
    471,
)
OF_PAIRS = Pinned(
    "cross-encoder/nli-deberta-v3-xsmall",
    "a150876415327c80daeff35ca6f68f5ed8cf5c24",
    "apache-2.0",
    283,
    ("tokenizer.json", "tokenizer_config.json"),
)
OF_PHOTOGRAPHS = Pinned(
    "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056", "apache-2.0", 88, ("preprocessor_config.json",)
)
WEIGHTS = "model.safetensors"
LARGEST_ICON = 64  # pixels on the longer side
JUDGED_IMAGES = 50
NGRAMS_INSTEAD = "the less accurate `encoder='ngrams'` is used"

JUDGED_TEXTS = 500
JUDGED_CHARACTERS = 500
AS_LIKELY = 1 / 3  # beside the likeliest language, which a few words hardly tell
ENGLISH_SHARE = 0.8  # of the texts, in which English must be as likely
RULED_OUT = 0.01  # the same ratio, for a text that is plainly in another language
FOREIGN_SHARE = 0.05  # of the texts. The multilingual encoder gains much on those, and loses a little on the others
NO_LANGUAGE = "zxx"  # code, logs and numbers

# The values of each keyword with which a solved model can be built. So it can with None.
SOLVED_MODELS_TAKE: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(
        ("embeddings", "hidden_size", "preset", "chunk_length", "classifier", "masked_lm", "patch_size"), ()
    ),
    "streaming": (False,),
    "shared_trunk": (True,),
    "unit": (*FROZEN_TEXTS.units, *ADDITIVE_TABLES.units, *PHOTOGRAPHS.units),
    "sampler": ("settle", "budget", "threshold", "subset"),
    "imputer": (FROZEN_TEXTS.defaults.imputer,),
    "regime": ("free",),
}
# Keywords that shape a trained network. Another value than these chooses one, unless an encoder is named.
OF_TRAINED_NETWORKS: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(("fill_value", "sparsity_weight", "continuity_weight", "dropout"), ()),
    "embedding_adam_beta2": (MethodOptions.embedding_adam_beta2,),
    "freeze_embeddings": (False,),
    "freeze_layers": (0,),
    "lora_rank": (),
    "estimator": ("pathwise",),
    "imputations": (1,),
    "mask_samples": (1,),
}


def needs_trained_encoder(keywords: Mapping[str, Any]) -> str | None:
    """Return the first of the given keywords that a frozen encoder, n-grams and the additive model cannot serve."""
    objectives = tuple(name for name, cls in OBJECTIVES.items() if cls.suits_frozen_encoder)
    return _first_unusual(keywords, SOLVED_MODELS_TAKE | {"objective": objectives})


def suggests_trained_encoder(keywords: Mapping[str, Any]) -> str | None:
    """Return the first keyword that needs a trained encoder, or that would have no effect on another."""
    return needs_trained_encoder(keywords) or _first_unusual(keywords, OF_TRAINED_NETWORKS)


def _first_unusual(keywords: Mapping[str, Any], usual: Mapping[str, tuple[Any, ...]]) -> str | None:
    return next((name for name, values in usual.items() if keywords.get(name) not in (None, *values)), None)


def table_encoder(keywords: Mapping[str, Any]) -> str:
    return MLP if suggests_trained_encoder(keywords) else ADDITIVE


@cache
def _language_identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def is_english(texts: Iterable[str]) -> bool:
    """Say whether most of the texts could be English, and hardly any is plainly in another language."""
    rank = _language_identifier().rank
    judged = english = foreign = 0
    for text in islice(filter(str.strip, texts), JUDGED_TEXTS):
        chances = dict(rank(text[:JUDGED_CHARACTERS].lower()))
        likeliest = max(chances, key=chances.__getitem__)
        judged += 1
        if chances["en"] >= AS_LIKELY * chances[likeliest]:
            english += 1
        elif chances["en"] < RULED_OUT * chances[likeliest] and likeliest != NO_LANGUAGE:
            foreign += 1
    return english >= ENGLISH_SHARE * judged and foreign <= FOREIGN_SHARE * judged


def are_photographs(images: Iterable[Any]) -> bool:
    return median(max(own_size(open_image(image, 1))) for image in islice(images, JUDGED_IMAGES)) > LARGEST_ICON


def default_encoder(texts: Iterable[str], show_progress: bool, instead: str = NGRAMS_INSTEAD) -> dict[str, Any]:
    """Return the keywords of `from_encoder` for these texts."""
    if not (english := is_english(texts)):
        logger.info("Some or all of the texts are not English.")
    return _fetched(ENGLISH if english else MULTILINGUAL, show_progress, instead) or {"encoder": NGRAMS}


def pair_encoder(texts: Iterable[str], show_progress: bool) -> dict[str, Any]:
    if not is_english(texts):
        logger.warning("The default encoder of pairs knows English. Name another as `encoder`, with `freeze_encoder`.")
    if found := _fetched(OF_PAIRS, show_progress, "pairs cannot be read"):
        return found
    raise InvRatError(
        "Pairs need a pretrained encoder. Go online, or give a folder as `encoder`, with `freeze_encoder`."
    )


def photograph_encoder(_: Iterable[Any], show_progress: bool) -> dict[str, Any]:
    if found := _fetched(OF_PHOTOGRAPHS, show_progress, "photographs cannot be read well"):
        return found
    raise InvRatError("Go online, give a vision transformer's folder as `encoder`, or use the weaker `encoder='cnn'`.")


# The variants that `default_encoder` does not serve.
OTHER_DEFAULTS: dict[str, Callable[[Iterable[Any], bool], dict[str, Any]]] = {
    PAIRS.variant: pair_encoder,
    PHOTOGRAPHS.variant: photograph_encoder,
}


def _fetched(encoder: Pinned, show_progress: bool, instead: str) -> dict[str, Any] | None:
    """Return keywords of `from_encoder`. Once the encoder is on disk, the network is not asked again."""
    if (folder := _on_disk(encoder)) is None and is_offline_mode():
        logger.warning(f"HF_HUB_OFFLINE is set and {encoder.name} is not on disk, so {instead}.")
        return None
    folder = folder or _download(encoder, show_progress, instead)
    logger.info(f"The encoder is {encoder.name}, frozen.")
    base_models = {encoder.name: {"revision": encoder.revision, "license": encoder.licence}}
    return {"encoder": str(folder), "freeze_encoder": True, "base_models": base_models}


def _on_disk(encoder: Pinned) -> Path | None:
    paths = [
        try_to_load_from_cache(encoder.name, file, revision=encoder.revision)
        for file in ("config.json", *encoder.files, WEIGHTS)
    ]
    return Path(str(paths[0])).parent if all(isinstance(path, str) for path in paths) else None


def _download(encoder: Pinned, show_progress: bool, instead: str) -> Path:
    """The Hub's client tries again after a busy answer or a lost connection."""
    logger.warning(f"Downloading {encoder.name}, {encoder.megabytes} MB, once.")
    try:
        for file in ("config.json", *encoder.files, WEIGHTS):
            bar = tqdm if show_progress and file == WEIGHTS else None
            path = hf_hub_download(encoder.name, file, revision=encoder.revision, tqdm_class=bar)
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        reason = str(error.__cause__ or error).partition("\n")[0]
        raise InvRatError(
            f"Could not fetch {encoder.name} ({reason}). Check the connection and try again. Or set HF_HUB_OFFLINE=1, "
            f"and {instead}."
        ) from error
    return Path(path).parent
