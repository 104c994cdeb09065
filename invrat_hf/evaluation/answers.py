"""A model's answers to a file's rows, beside what the rows say they should be."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from datasets import Dataset, concatenate_datasets
from tqdm.auto import tqdm

from ..data.columns import ENV, LABEL, RECORD, SUSPECT, WRITTEN, Columns, input_column
from ..data.inputs import standardise
from ..data.labels import members
from ..data.planting import FLIPPED_TEXT, SHORTCUT_END, SHORTCUT_START
from ..data.spans import ANNOTATIONS, RATIONALE, Spans, read_spans
from ..data.spooling import values
from ..model.configuration import has_class_names
from ..model.inputs.cells import decimal_marks, with_marks
from ..model.inputs.kinds import PROBLEM_TYPES, InputKind
from ..model.inputs.plain_text import joined
from ..model.inputs.records import moved
from ..model.modeling import InvRatModel
from ..model.pipeline import RationaleExtractionPipeline
from ..model.targets import each_answer
from ..targets import Target, target_for
from .parts import PARTS

SCORED_COLUMNS = (WRITTEN, SHORTCUT_START, SHORTCUT_END, FLIPPED_TEXT, *ANNOTATIONS)  # besides the label


def columns_for(model: InvRatModel, named: Columns) -> Columns:
    """Give the columns the kind of input that this model reads, and the kind of answer that it gives."""
    config = model.config
    known = list(config.id2label.values()) if has_class_names(config) else ()
    return replace(
        named,
        kind=config.inputs,
        features=model.processor.names,
        texts=config.text_columns or (),
        problem_type=config.problem_type if config.problem_type in PROBLEM_TYPES else None,
        known_labels=known,
    )


def each_result(
    extract: RationaleExtractionPipeline, inputs: Iterable[Any], count: int | None = None, **options: Any
) -> Iterator[dict[str, Any]]:
    """Yield the pipeline's results one by one, with a progress bar on a terminal."""
    results = extract(iter(inputs), **options)
    yield from tqdm(results, total=count, desc="Explaining", unit=" rows", disable=None, leave=False)


def _with_only(result: dict[str, Any], label_set: str) -> dict[str, Any]:
    """Keep the rationales of the labels that were given, and of those in the set."""
    kept = {*result["labels"], *members(label_set)}
    return result | {"by_label": {name: own for name, own in result["by_label"].items() if name in kept}}


@dataclass
class Answers:
    """Each list has an entry per row. Those that the rows do not have are None."""

    extract: RationaleExtractionPipeline
    rows: Dataset  # standard ones
    explains_missed: bool = False  # of several labels, also those that a row has and was not given

    @classmethod
    def to(
        cls,
        extract: RationaleExtractionPipeline,
        dataset: Any,
        columns: Columns,
        source: str,
        needs_labels: bool = True,
    ) -> "Answers":
        return cls(
            extract, standardise(dataset, columns_for(extract.model, columns), source, needs_labels, SCORED_COLUMNS)
        )

    @classmethod
    def joined(cls, parts: Sequence["Answers"]) -> "Answers":
        """Put together answers that are already given."""
        shared = [name for name in parts[0].rows.column_names if all(name in own.rows.column_names for own in parts)]
        whole = cls(parts[0].extract, concatenate_datasets([part.rows.select_columns(shared) for part in parts]))
        whole.results = [result for part in parts for result in part.results]
        return whole

    def column(self, name: str) -> list[Any] | None:
        return list(values(self.rows, name)) if name in self.rows.column_names else None

    @cached_property
    def inputs(self) -> list[Any]:
        return self._beyond_doubt(list(values(self.rows, input_column(self.rows.column_names))))

    def _beyond_doubt(self, inputs: list[Any]) -> list[Any]:
        marks = decimal_marks(self.extract.model.processor.columns, inputs)
        return [with_marks(marks, row) for row in inputs]

    @property
    def kind(self) -> InputKind:
        return self.extract.model.config.inputs

    @cached_property
    def labels(self) -> list[str]:
        """Return the rows' labels as the model spells them. Empty if they have none."""
        return self.spelled(self.column(LABEL) or [])

    @property
    def target(self) -> Target:
        return target_for(self.extract.model.config.problem_type)

    def spelled(self, labels: list[str]) -> list[str]:
        return self.target.decode(self.encoded(labels), self.extract.model.config.id2label)

    def encoded(self, labels: list[str]) -> np.ndarray:
        """Number labels as the model does: (rows,) classes, or (rows, labels) flags."""
        config = self.extract.model.config
        return self.target.encode(labels, config.id2label, not config.trained_on_names)

    @cached_property
    def probabilities(self) -> np.ndarray:
        return np.array([list(result["probabilities"].values()) for result in self.results])

    @cached_property
    def environments(self) -> list[str | None] | None:
        return self.column(ENV)

    @cached_property
    def groups(self) -> list[str | None] | None:
        """Return the values of a suspect, or else the environments."""
        return self.column(SUSPECT) or self.environments

    @cached_property
    def gold(self) -> list[Spans] | None:
        """Return the texts' gold spans, if any has some."""
        cells = self.column(RATIONALE) if self.kind.has_tokens and self.target.has_one_rationale else None
        spans = cells and [read_spans(cell, text, RATIONALE) for cell, text in zip(cells, self.inputs, strict=True)]
        return spans if spans and any(spans) else None

    @cached_property
    def results(self) -> list[dict[str, Any]]:
        """Return each row's result. In records, offsets are in the joined text, and the columns used are apart."""
        given = self.records or self.inputs
        if self.explains_missed and self.labels and not self.target.has_one_rationale:
            return list(map(_with_only, each_result(self.extract, given, len(given), all_labels=True), self.labels))
        results = each_result(self.extract, given, len(given), all_units=self.gold is not None)
        return list(map(self._as_of_one_text, results, self.records) if self.records else results)

    @cached_property
    def records(self) -> list[dict[str, Any]] | None:
        return self._beyond_doubt(self.column(RECORD) or []) or None

    def with_text(self, row: int, text: str) -> Any:
        """Return the row's input, with this in place of its text or texts."""
        if not self.records:
            return text
        return self.extract.model.processor.with_text(self.records[row], text)

    def _as_of_one_text(self, result: dict[str, Any], record: dict[str, Any]) -> dict[str, Any]:
        names = self.extract.model.config.text_columns
        starts = dict(zip(names, joined([record[name] for name in names])[1], strict=True))
        spans = {
            key: [moved(part, starts[part["column"]]) for part in result[key] if "column" in part]
            for key in {"rationale", "units"} & set(result)
        }
        return result | spans | {"columns": [part for part in result["rationale"] if "feature" in part]}

    @cached_property
    def predictions(self) -> list[str]:
        return list(map(self.target.predicted, self.results))

    @cached_property
    def right(self) -> np.ndarray:
        return np.array(self.labels, dtype=object) == np.array(self.predictions, dtype=object)

    @property
    def rationales(self) -> list[list[dict[str, Any]]]:
        return [[part for answer in each_answer(result) for part in answer["rationale"]] for result in self.results]

    def mask(self, row: int, rationale: list[dict[str, Any]] | None = None) -> np.ndarray:
        """Return 0 or 1 for each word, column or pixel, by the row's own rationale or another."""
        rationale = self.results[row]["rationale"] if rationale is None else rationale
        return PARTS[self.kind.name].mask(self.extract.model.processor, self.inputs[row], rationale)

    def cues(self, row: int) -> list[str]:
        """List the rationale's words, or what stands for them in a table or an image."""
        rationale = self.results[row]["rationale"]
        return PARTS[self.kind.name].cues(self.extract.model.processor, self.inputs[row], rationale)
