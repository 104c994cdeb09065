"""A model's answers to a file's rows, beside what the rows say they should be."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from datasets import Dataset
from tqdm.auto import tqdm

from ..data.columns import ENV, LABEL, TEXT, Columns
from ..data.corpora.spans import RATIONALE, Spans, read_spans
from ..data.labels import label_numbers
from ..data.shortcuts import FLIPPED_TEXT, SHORTCUT_END, SHORTCUT_START
from ..data.spooling import values
from ..data.standard import standardise
from ..pipeline import RationaleExtractionPipeline


def explain(
    extract: RationaleExtractionPipeline, texts: Iterable[str], count: int | None = None, **options: Any
) -> Iterator[dict[str, Any]]:
    """The pipeline's results one by one, with a progress bar on a terminal."""
    results = extract(iter(texts), **options)
    yield from tqdm(results, total=count, desc="Explaining", unit=" texts", disable=None, leave=False)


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
        kept = (SHORTCUT_START, SHORTCUT_END, FLIPPED_TEXT, RATIONALE)
        return cls(extract, standardise(dataset, columns, source, needs_labels, kept))

    def column(self, name: str) -> list[Any] | None:
        return list(values(self.rows, name)) if name in self.rows.column_names else None

    @cached_property
    def texts(self) -> list[str]:
        return list(values(self.rows, TEXT))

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
        cells = self.column(RATIONALE)
        spans = cells and [read_spans(cell, text, RATIONALE) for cell, text in zip(cells, self.texts, strict=True)]
        return spans if spans and any(spans) else None

    @cached_property
    def results(self) -> list[dict[str, Any]]:
        return list(explain(self.extract, self.texts, len(self.texts), all_units=self.gold is not None))

    @property
    def predictions(self) -> list[str]:
        return [result["label"] for result in self.results]

    @property
    def rationales(self) -> list[list[dict[str, Any]]]:
        return [result["rationale"] for result in self.results]
