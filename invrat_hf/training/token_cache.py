"""Tokenize a dataset once, and keep the ids of a large one for later runs."""

import hashlib
import json
import logging
from contextlib import suppress
from functools import partial
from pathlib import Path

import datasets
import pyarrow as pa
import tokenizers
from datasets import Dataset
from transformers import PreTrainedTokenizerBase

from ..data.columns import TEXT
from ..data.spooling import as_dataset, map_table, release_pages, spool, tables

logger = logging.getLogger(__name__)

CACHED_FROM_ROWS = 2000  # fewer take about a second


def token_ids(rows: Dataset, tokenizer: PreTrainedTokenizerBase, cache: bool = True) -> Dataset:
    """One column, `input_ids`. No text is cut."""
    texts, tokenize = rows.select_columns(TEXT), partial(_tokenize, tokenizer)
    if cache and len(rows) >= CACHED_FROM_ROWS and datasets.is_caching_enabled():
        path = Path(datasets.config.HF_DATASETS_CACHE, "invrat_tokens", f"{_digest(rows, tokenizer)}.arrow")
        try:
            texts.with_format("arrow").map(
                tokenize, batched=True, cache_file_name=str(path), new_fingerprint=path.stem, desc="Tokenizing"
            )
            with path.open("rb") as file:  # mapped by us, so that its pages can be handed back
                return as_dataset(map_table(file))
        except (OSError, pa.ArrowException) as error:
            logger.info(f"The token ids are not cached in {path.parent}: {error}")
            with suppress(OSError):
                path.unlink()
    return spool(map(tokenize, tables(texts)))


def _tokenize(tokenizer: PreTrainedTokenizerBase, table: pa.Table) -> pa.Table:
    texts = table[TEXT].to_pylist()
    release_pages()
    ids = tokenizer(texts, truncation=False, verbose=False, return_attention_mask=False)["input_ids"] if texts else []
    return pa.table({"input_ids": pa.array(ids, pa.list_(pa.int32()))})


def _digest(rows: Dataset, tokenizer: PreTrainedTokenizerBase) -> str:
    """Of everything that decides the ids. Names and dates of files play no part, so nothing can go stale."""
    settings = json.loads(tokenizer.backend_tokenizer.to_str()) | {"padding": None, "truncation": None}
    recipe = json.dumps([tokenizers.__version__, tokenizer.split_special_tokens, settings], sort_keys=True)
    digest = hashlib.sha256(recipe.encode())
    for table in tables(rows, TEXT):
        for text in table[TEXT].cast(pa.binary()).to_pylist():
            digest.update(len(text).to_bytes(8) + text)
    return digest.hexdigest()[:32]
