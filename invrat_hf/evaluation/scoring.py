"""Score a model on labelled rows, through its pipeline."""

from collections.abc import Iterable, Iterator
from typing import Any

from datasets import Dataset
from tqdm.auto import tqdm

from ..data.columns import ENV, LABEL, TEXT, Columns
from ..data.corpora.spans import RATIONALE, read_spans
from ..data.labels import label_numbers
from ..data.shortcuts import FLIPPED_TEXT, SHORTCUT_END, SHORTCUT_START
from ..data.spooling import values
from ..data.standard import standardise
from ..pipeline import RationaleExtractionPipeline
from .classification import classification_metrics
from .rationales import token_mask, token_scores
from .shortcuts import bias_highlighted, flip_rate


def explain(
    extract: RationaleExtractionPipeline, texts: Iterable[str], count: int | None = None
) -> Iterator[dict[str, Any]]:
    """The pipeline's results one by one, with a progress bar on a terminal."""
    yield from tqdm(extract(iter(texts)), total=count, desc="Explaining", unit=" texts", disable=None, leave=False)


def score(extract: RationaleExtractionPipeline, dataset: Dataset, columns: Columns, source: str) -> dict[str, float]:
    """Classification metrics and the rationales' size; and shortcut metrics, if the rows record a planted one."""
    rows = standardise(dataset, columns, source, keep=(SHORTCUT_START, SHORTCUT_END, FLIPPED_TEXT, RATIONALE))
    id2label, names = extract.model.config.id2label, set(rows.column_names)
    by_position = not extract.model.config.trained_on_names
    labels = [id2label[number] for number in label_numbers(list(values(rows, LABEL)), id2label, by_position)]
    results = list(explain(extract, values(rows, TEXT), len(rows)))
    predictions, rationales = ([result["label"] for result in results], [result["rationale"] for result in results])

    metrics = classification_metrics(labels, predictions, list(values(rows, ENV)) if ENV in names else None)
    highlighted = sum(len(span["text"]) for rationale in rationales for span in rationale)
    metrics["share_highlighted"] = highlighted / max(sum(map(len, values(rows, TEXT))), 1)
    lengths = [len(span["text"].split()) for rationale in rationales for span in rationale]
    metrics["words_per_span"] = sum(lengths) / max(len(lengths), 1)
    if RATIONALE in names:
        metrics |= _against_gold(rows, rationales)
    if {SHORTCUT_START, SHORTCUT_END} <= names:
        bounds = zip(values(rows, SHORTCUT_START), values(rows, SHORTCUT_END), strict=True)
        metrics["bias_highlighted"] = bias_highlighted(rationales, [(int(start), int(end)) for start, end in bounds])
    if FLIPPED_TEXT in names:
        flipped = explain(extract, (text or "" for text in values(rows, FLIPPED_TEXT)), len(rows))
        metrics["flip_rate"] = flip_rate(predictions, [result["label"] for result in flipped])
    return metrics


def _against_gold(rows: Dataset, rationales: list[list[dict[str, Any]]]) -> dict[str, float]:
    """Over the texts that have gold spans."""
    masks = [
        (token_mask(text, own), token_mask(text, gold))
        for text, cell, own in zip(values(rows, TEXT), values(rows, RATIONALE), rationales, strict=True)
        if (gold := read_spans(cell, text, RATIONALE))
    ]
    return token_scores(*zip(*masks, strict=True)) if masks else {}
