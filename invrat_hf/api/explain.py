"""Give each row its label and rationale, and write them beside its own columns."""

import logging
from collections.abc import Iterable, Iterator
from itertools import chain, tee
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Column

from ..data.columns import LINE, find_column
from ..data.layouts import layout_of
from ..data.reading import Source
from ..errors import InvRatError
from ..evaluation.answers import each_result
from ..model.inputs.cells import decimal_marks, with_marks
from ..model.modeling import InvRatModel
from ..model.pipeline import RationaleExtractionPipeline
from ..model.targets import each_answer
from ..options import GROUPS, ExplainOptions, ReadOptions
from ..reporting.highlights import Highlight, spelled, spelled_shares
from ..reporting.model_findings import Explanations
from ..training.callbacks import sharing_cores
from .keywords import command, grouped
from .saved_model import Model, columns_in, load_pipeline, open_source
from .writing import check_output, open_output, replacing, write_csv, write_json_lines

logger = logging.getLogger(__name__)


class Explained(NamedTuple):
    input: Any
    row: dict[str, Any]  # the user's columns
    result: dict[str, Any]
    has_shares: bool  # the model gives them, though this row may have no word


@command(*GROUPS["explain"])
def explain(model: Model, data: Any, **keywords: Any) -> Explanations:
    """Classify each row, and give the parts of it that the answer was made from.

    Args:
        model: The object, a folder or a Hub id.
        data: A path, a Hub id, a DataFrame, a Dataset, or a list of texts, rows or images.

    Returns:
        A list with the pipeline's result for each row, beside the row's own columns. With `output` it is also written.
    """
    options, reading = grouped(keywords, *GROUPS["explain"])
    check_output(options.output, [data], [model])
    extract = load_pipeline(model, options)
    with sharing_cores(extract.model):
        explained = list(each_explained(extract, data, options, reading))
    if options.output:
        write_explained(explained, options)
    has_columns = _has_columns(data)
    results = [_join(item.result, item.row) if has_columns else item.result for item in explained]
    return Explanations(results, (Highlight(item.input, item.result) for item in explained))


def explain_to_file(model: Model, data: Any, keywords: dict[str, Any]) -> None:
    """Write what `explain` would return, without holding a whole file in memory."""
    options, reading = grouped(keywords, *GROUPS["explain"])
    check_output(options.output, [data], [model])
    extract = load_pipeline(model, options)
    with sharing_cores(extract.model):
        write_explained(each_explained(extract, data, options, reading), options)


def each_explained(
    extract: RationaleExtractionPipeline, data: Any, options: ExplainOptions, reading: ReadOptions
) -> Iterator[Explained]:
    """Explain a batch at a time, so that a file of any size takes little memory."""
    model = extract.model
    if options.overlays and not model.config.inputs.has_pixels:
        raise InvRatError("`overlays` draws on images, and this model reads none. Leave it out.")
    if not _has_columns(data):
        rows: Iterator[Any] = ((given, {"text": given} if isinstance(given, str) else {}) for given in data)
    else:
        source = open_source(model, data, options, reading, streaming=True)
        parts = source.each_split() or {"": source}
        numbers = chain.from_iterable(_written_numbers(part, model.processor.names) for part in parts.values())
        marks = decimal_marks(model.processor.columns, numbers)
        rows = ((with_marks(marks, given), row) for given, row in _read_splits(source, model, options))
    ahead, behind = tee(rows)  # it holds only the rows that the pipeline has taken and not yet answered
    inputs = (given for given, _ in ahead)
    if options.overlays:
        results = _save_overlays(each_result(extract, inputs, overlay=True), Path(options.overlays))
    else:
        results = each_result(extract, inputs)
    return (
        Explained(given, row, result, model.config.freeze_encoder)
        for result, (given, row) in zip(results, behind, strict=True)
    )


def _has_columns(data: Any) -> bool:
    is_listed = isinstance(data, list | tuple | pandas.Series | np.ndarray | Column)
    return not is_listed or isinstance(next(iter(data), 0), dict)


def write_explained(explained: Iterable[Explained], options: ExplainOptions) -> None:
    """Write the explained rows to `output`, or else to standard output."""
    with open_output(options.output, for_spreadsheet=options.format == "csv") as file:
        if options.format == "csv":
            write_csv((_join(_flatten(item), item.row) for item in explained), file)
        elif options.format == "text":
            for item in explained:
                Highlight(item.input, item.result).show(file)
        else:
            write_json_lines((_join(item.result, item.row) for item in explained), file)
    for name in filter(None, (options.output, options.overlays)):
        logger.info(f"Wrote {name}.")


def _read_splits(source: Source, model: InvRatModel, options: ExplainOptions) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Yield the rows of all splits, each with its split's name and with the columns that any of them has."""
    splits = source.each_split()
    if not splits:
        yield from _read(source, model, options)
        return
    empty = {name: None for part in splits.values() for name in part.column_names() if name != LINE}
    for split, part in splits.items():
        for given, row in _read(part, model, options):
            yield given, empty | {"split": split} | row


def _read(source: Source, model: InvRatModel, options: ExplainOptions) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Yield each input with its row's own columns, without those that hold an image's pixels."""
    for table in source.tables():
        if len(table):
            columns = columns_in(model, table.column_names, options, source.name)
            inputs = layout_of(columns).read(table, source.name)[1].to_pylist()
            rows = table.drop(LINE).to_pylist()
            if columns.kind.has_pixels:
                rows = [row | {columns.image: image["path"]} for row, image in zip(rows, inputs, strict=True)]
            yield from zip(inputs, rows, strict=True)


def _written_numbers(source: Source, features: list[str]) -> Iterator[dict[str, str]]:
    """Give each feature's distinct cells that have a point or a comma, as rows of one cell."""
    for table in source.tables():
        for name in features:
            column = find_column(table.column_names, name)
            if column and table[column].type in (pa.string(), pa.large_string()):
                cells = pc.unique(table[column].filter(pc.match_substring_regex(table[column], "[.,]")))
                yield from ({name: cell} for cell in cells.to_pylist())


def _save_overlays(results: Iterator[dict[str, Any]], folder: Path) -> Iterator[dict[str, Any]]:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InvRatError(f"{folder} is not empty. Choose another folder for `overlays`.")
    for number, result in enumerate(results, start=1):
        with replacing(name := folder / f"{number}.png", make_parents=True) as path:
            result["overlay"].save(path)
        yield result | {"overlay": str(name)}


def _flatten(item: Explained) -> dict[str, Any]:
    result = item.result
    flat: dict[str, Any] = {name: result[name] for name in ("label", "labels", "score", "overlay") if name in result}
    if "by_label" in result:
        each = (f"{answer['label']}: {' | '.join(map(spelled, answer['rationale']))}" for answer in each_answer(result))
        flat["rationale"] = "\n".join(each)
    else:
        parts = result["rationale"]
        flat["rationale"] = " | ".join(map(spelled, parts))
        if isinstance(item.input, str) and not any("box" in part for part in parts):
            flat["rationale_spans"] = [[span["start"], span["end"]] for span in parts]
        if item.has_shares:
            flat["word_shares"] = spelled_shares(parts)
    flat |= {f"probability_{label}": value for label, value in result["probabilities"].items()}
    return flat | {"familiar": result["familiar"]}


def _join(result: dict[str, Any], row: dict[str, Any]) -> dict[str, Any]:
    """Add a row's columns to its result. One whose name is taken, as `label` often is, becomes `input_label`."""
    joined = dict(result)
    for name, value in row.items():
        free = name
        while free in joined or (free != name and free in row):
            free = f"input_{free}"
        joined[free] = value
    return joined
