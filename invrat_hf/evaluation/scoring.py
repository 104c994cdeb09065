"""Score a model on labelled rows, through its pipeline."""

from collections.abc import Iterator, Sequence
from typing import Any

from datasets import Dataset
from tqdm.auto import tqdm

from ..data.columns import ENV, LABEL, TEXT, Columns, read_texts, standardise
from ..data.labels import label_numbers
from ..data.shortcuts import FLIPPED_TEXT, SHORTCUT_END, SHORTCUT_START
from ..pipeline import RationaleExtractionPipeline
from .classification import classification_metrics
from .shortcuts import bias_highlighted, flip_rate


def explain(extract: RationaleExtractionPipeline, texts: Sequence[str]) -> Iterator[dict[str, Any]]:
    """The pipeline's results one by one, with a progress bar on a terminal."""
    yield from tqdm(extract(iter(texts)), total=len(texts), desc="Explaining", unit=" texts", disable=None, leave=False)


def score(extract: RationaleExtractionPipeline, dataset: Dataset, columns: Columns, source: str) -> dict[str, float]:
    """Classification metrics and the rationales' size; and shortcut metrics, if the rows record a planted one."""
    rows, id2label = standardise(dataset, columns, source), extract.model.config.id2label
    texts = rows[TEXT][:]
    labels = [id2label[number] for number in label_numbers(rows[LABEL][:], id2label)]
    results = list(explain(extract, texts))
    predictions, rationales = ([result["label"] for result in results], [result["rationale"] for result in results])

    metrics = classification_metrics(labels, predictions, rows[ENV][:] if ENV in rows.column_names else None)
    highlighted = sum(len(span["text"]) for rationale in rationales for span in rationale)
    metrics["share_highlighted"] = highlighted / max(sum(map(len, texts)), 1)
    if {SHORTCUT_START, SHORTCUT_END} <= set(dataset.column_names):
        bounds = zip(dataset[SHORTCUT_START][:], dataset[SHORTCUT_END][:], strict=True)
        metrics["bias_highlighted"] = bias_highlighted(rationales, [(int(start), int(end)) for start, end in bounds])
    if FLIPPED_TEXT in dataset.column_names:
        flipped = explain(extract, read_texts(dataset, FLIPPED_TEXT, source))
        metrics["flip_rate"] = flip_rate(predictions, [result["label"] for result in flipped])
    return metrics
