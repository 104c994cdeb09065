"""A model's answers to a file's rows, beside what the rows say they should be."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from datasets import Dataset
from tqdm.auto import tqdm

from ..data.columns import ENV, LABEL, TEXT, Columns, input_column
from ..data.corpora.spans import Spans, read_spans
from ..data.labels import label_numbers
from ..data.shortcuts import FLIPPED_TEXT, SHORTCUT_END, SHORTCUT_START
from ..data.spooling import values
from ..data.standard import standardise
from ..data.truths import RATIONALE, TRUTHS
from ..modeling import InvRatModel
from ..pipeline import RationaleExtractionPipeline
from .rationales import TOKEN, token_mask


def columns_for(model: InvRatModel, named: Columns) -> Columns:
    """With the kind of input that this model reads."""
    return replace(named, kind=model.config.kind, features=model.processor.names)


def explain(
    extract: RationaleExtractionPipeline, inputs: Iterable[Any], count: int | None = None, **options: Any
) -> Iterator[dict[str, Any]]:
    """The pipeline's results one by one, with a progress bar on a terminal."""
    results = extract(iter(inputs), **options)
    yield from tqdm(results, total=count, desc="Explaining", unit=" rows", disable=None, leave=False)


@dataclass
class Answers:
    """Each list has an entry per row. Those that the rows do not have are None."""

    extract: RationaleExtractionPipeline
    rows: Dataset  # standard ones

    @classmethod
    def to(
        cls,
        extract: RationaleExtractionPipeline,
        dataset: Any,
        columns: Columns,
        source: str,
        needs_labels: bool = True,
    ) -> "Answers":
        kept = (SHORTCUT_START, SHORTCUT_END, FLIPPED_TEXT, *TRUTHS)
        return cls(extract, standardise(dataset, columns_for(extract.model, columns), source, needs_labels, kept))

    def column(self, name: str) -> list[Any] | None:
        return list(values(self.rows, name)) if name in self.rows.column_names else None

    @cached_property
    def inputs(self) -> list[Any]:
        return list(values(self.rows, input_column(self.rows.column_names)))

    @property
    def are_texts(self) -> bool:
        return TEXT in self.rows.column_names

    @cached_property
    def labels(self) -> list[str]:
        """As the model spells them. Empty if the rows have none."""
        config = self.extract.model.config
        numbers = label_numbers(self.column(LABEL) or [], config.id2label, not config.trained_on_names)
        return [config.id2label[number] for number in numbers]

    @cached_property
    def environments(self) -> list[str | None] | None:
        return self.column(ENV)

    @cached_property
    def gold(self) -> list[Spans] | None:
        """Of texts."""
        cells = self.column(RATIONALE) if self.are_texts else None
        spans = cells and [read_spans(cell, text, RATIONALE) for cell, text in zip(cells, self.inputs, strict=True)]
        return spans if spans and any(spans) else None

    @cached_property
    def results(self) -> list[dict[str, Any]]:
        return list(explain(self.extract, self.inputs, len(self.inputs), all_units=self.gold is not None))

    @property
    def predictions(self) -> list[str]:
        return [result["label"] for result in self.results]

    @property
    def rationales(self) -> list[list[dict[str, Any]]]:
        return [result["rationale"] for result in self.results]

    def mask(self, row: int, rationale: list[dict[str, Any]] | None = None) -> np.ndarray:
        """0 or 1 for each word, column or pixel, by the row's own rationale or another."""
        rationale = self.results[row]["rationale"] if rationale is None else rationale
        if self.are_texts:
            return np.array(token_mask(self.inputs[row], rationale), dtype=np.int8)
        processor = self.extract.model.processor
        return processor.mask(*processor.load([self.inputs[row]]), rationale).numpy().astype(np.int8)

    def cues(self, row: int) -> list[str]:
        """The rationale's words, or what stands for them in a table or an image."""
        rationale = self.results[row]["rationale"]
        if self.are_texts:
            return [word.casefold() for span in rationale for word in TOKEN.findall(span["text"])]
        processor = self.extract.model.processor
        loaded = processor.load([self.inputs[row]])
        return processor.cues(processor.batch(loaded)["input_values"][0], processor.mask(*loaded, rationale))
