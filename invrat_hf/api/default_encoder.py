"""Which encoder `train` uses when none is named."""

import logging
import re
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache
from tqdm.auto import tqdm

from ..model.from_encoder import ADDITIVE, MLP, NGRAMS
from ..model.inputs.kinds import ADDITIVE_TABLES, FROZEN_TEXTS
from ..objectives import OBJECTIVES

logger = logging.getLogger(__name__)

ENGLISH, MULTILINGUAL = "intfloat/e5-small-v2", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
WEIGHTS = "model.safetensors"
FILES = (WEIGHTS, "config.json", "tokenizer.json", "tokenizer_config.json", "1_Pooling/config.json")
SECONDS_TO_ANSWER = 5
NGRAMS_INSTEAD = "the less accurate `encoder='ngrams'` is used"

# Words that are common in English, and rare in other languages. They make up a quarter of most English texts.
FUNCTION_WORDS = re.compile(
    r"the|and|of|to|is|it|you|that|this|with|for|my|not|was|have|are|they|but|be|what|how|can|why|from|he|she|his|at"
)
ENGLISH_SHARE, JUDGED_TEXTS = 0.1, 2000

# The values of each keyword with which a model of fitted votes works. None is its default, or that it was not given.
FROZEN_PATH_TAKES: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(("embeddings", "hidden_size", "preset", "chunk_length", "classifier", "masked_lm"), ()),
    **dict.fromkeys(("fill_value", "sparsity_weight", "continuity_weight", "dropout", "embedding_adam_beta2"), ()),
    **dict.fromkeys(("streaming", "freeze_embeddings", "freeze_layers"), (False,)),
    "shared_trunk": (True,),
    "unit": (*FROZEN_TEXTS.units, *ADDITIVE_TABLES.units),
    "sampler": ("settle", "budget", "threshold", "subset"),
    "imputer": (FROZEN_TEXTS.defaults.imputer,),
    "estimator": ("pathwise",),
    "regime": ("free",),
    "imputations": (1,),
    "mask_samples": (1,),
}


def needs_trained_encoder(keywords: Mapping[str, Any]) -> str | None:
    """The first of the given keywords that a frozen encoder, n-grams and the additive model cannot serve."""
    takes = FROZEN_PATH_TAKES | {"objective": [name for name, cls in OBJECTIVES.items() if cls.suits_frozen_encoder]}
    return next((name for name, values in takes.items() if keywords.get(name) not in (None, *values)), None)


def table_encoder(keywords: Mapping[str, Any]) -> str:
    return MLP if needs_trained_encoder(keywords) else ADDITIVE


def is_english(texts: Iterable[str]) -> bool:
    """By the mean over the texts, so that a file of two languages is not."""
    shares = [
        sum(bool(FUNCTION_WORDS.fullmatch(word)) for word in words) / len(words)
        for text in islice(texts, JUDGED_TEXTS)
        if (words := re.findall(r"[^\W\d_]{1,12}", text[:2000].casefold()))
    ]
    return sum(shares) >= ENGLISH_SHARE * len(shares)


def default_encoder(texts: Iterable[str], show_progress: bool, instead: str = NGRAMS_INSTEAD) -> dict[str, Any]:
    """Keywords of `from_encoder`. Once the encoder is on disk, the network is not asked again."""
    name = ENGLISH if is_english(texts) else MULTILINGUAL
    try:
        folder = _on_disk(name) or _download(name, show_progress)
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        logger.warning(f"Could not fetch {name} ({type(error).__name__}), so {instead}.")
        return {"encoder": NGRAMS}
    logger.info(f"The encoder is {name}, frozen{', since the texts do not look English' * (name != ENGLISH)}.")
    return {"encoder": str(folder), "encoder_name": name, "freeze_encoder": True}


def _on_disk(name: str) -> Path | None:
    paths = [path for file in FILES if isinstance(path := try_to_load_from_cache(name, file), str)]
    return Path(paths[0]).parent if len(paths) == len(FILES) else None


def _download(name: str, show_progress: bool) -> Path:
    size = get_hf_file_metadata(hf_hub_url(name, WEIGHTS), timeout=SECONDS_TO_ANSWER).size or 0
    logger.warning(f"Downloading {name}, {size / 1e6:.0f} MB, once.")
    for file in FILES[1:]:
        hf_hub_download(name, file)
    return Path(hf_hub_download(name, WEIGHTS, tqdm_class=tqdm if show_progress else None)).parent
