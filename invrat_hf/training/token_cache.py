"""Tokenize a dataset once, and keep the ids of a large one for later runs."""

import hashlib
import json
import logging
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import datasets
import pyarrow as pa
import tokenizers
from datasets import Dataset
from tqdm.auto import tqdm
from transformers import PreTrainedTokenizerBase

from ..data.columns import TEXT
from ..data.spooling import as_dataset, map_table, spool, tables, write_tables
from ..errors import InvRatError

logger = logging.getLogger(__name__)

CACHED_FROM_ROWS = 2000  # fewer take about a second


def token_ids(rows: Dataset, tokenizer: PreTrainedTokenizerBase, cache: bool = True) -> Dataset:
    """One column, `input_ids`. No text is cut."""
    if not (cache and len(rows) >= CACHED_FROM_ROWS and datasets.is_caching_enabled()):
        return spool(_tokenize(rows, tokenizer, quiet=not cache))
    path = Path(datasets.config.HF_DATASETS_CACHE, "invrat_tokens", f"{_digest(rows, tokenizer)}.arrow")
    if (cached := _load(path, len(rows))) is None:
        _save(path, _tokenize(rows, tokenizer))
        cached = _load(path, len(rows))
    return spool(_tokenize(rows, tokenizer)) if cached is None else cached


def _tokenize(rows: Dataset, tokenizer: PreTrainedTokenizerBase, quiet: bool = False) -> Iterator[pa.Table]:
    with tqdm(total=len(rows), desc="Tokenizing", unit=" texts", disable=quiet or None, leave=False) as bar:
        for table in tables(rows, TEXT):
            texts = table[TEXT].to_pylist()
            ids = (
                tokenizer(texts, truncation=False, verbose=False, return_attention_mask=False)["input_ids"]
                if texts
                else []
            )
            yield pa.table({"input_ids": pa.array(ids, pa.list_(pa.int32()))})
            bar.update(len(table))


def _digest(rows: Dataset, tokenizer: PreTrainedTokenizerBase) -> str:
    """Of everything that decides the ids. Names and dates of files play no part, so nothing can go stale."""
    settings = json.loads(tokenizer.backend_tokenizer.to_str()) | {"padding": None, "truncation": None}
    recipe = json.dumps([tokenizers.__version__, tokenizer.split_special_tokens, settings], sort_keys=True)
    digest = hashlib.sha256(recipe.encode())
    for table in tables(rows, TEXT):
        for text in table[TEXT].cast(pa.binary()).to_pylist():
            digest.update(len(text).to_bytes(8) + text)
    return digest.hexdigest()[:32]


def _load(path: Path, count: int) -> Dataset | None:
    with suppress(OSError, ValueError, pa.ArrowException), path.open("rb") as file:
        table = map_table(file)
        return as_dataset(table) if len(table) == count else None
    return None


def _save(path: Path, ids: Iterator[pa.Table]) -> None:
    """Under another name first, so that no other process finds half a file."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            with Path(folder, path.name).open("wb", buffering=0) as file:
                write_tables(ids, file)
            Path(folder, path.name).replace(path)
    except (OSError, InvRatError) as error:
        logger.info(f"The token ids are not cached in {path.parent}: {error.__cause__ or error}")
