"""Write one HTML page of a model's rationales and scores on a file, or of two models' side by side."""

import json
import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas
from datasets import Dataset

from ..data.cells import has_labels, labelled
from ..data.columns import LINE, LINES_SHOWN, WRITTEN
from ..data.reading import Source
from ..data.splits import split_column
from ..errors import InvRatError
from ..evaluation.answers import Answers
from ..model.pipeline import RationaleExtractionPipeline
from ..options import GROUPS
from ..reporting.hub import RESULTS
from ..reporting.model_findings import Report
from ..reporting.page import Subject, page
from ..training.checkpoints import STATE
from .keywords import command, grouped
from .saved_model import SCORED_SPLITS, Model, inputs_of, load_pipeline, open_source, read_scored
from .writing import check_output, default_output, open_output

logger = logging.getLogger(__name__)

MAX_ROWS = 100_000


@command(*GROUPS["report"])
def report(model: Model, data: Any, **keywords: Any) -> Report:
    """Write one HTML page of a model's rationales and scores, or of two models' side by side.

    Args:
        model: The object, a folder or a Hub id. So is `against`.
        data: A path, a Hub id, a DataFrame or a Dataset.

    Returns:
        The page's `path` and `html`. It can be used as a path.
    """
    options, reading = grouped(keywords, *GROUPS["report"])
    models = [model, options.against] if options.against else [model]
    output = Path(options.output or default_output(Path("report.html"), b"<title>Rationales</title>"))
    check_output(output, [data], models)
    pipelines = [load_pipeline(given, options) for given in models]
    _check_comparable(pipelines)

    first = pipelines[0].model
    source = open_source(first, _with_index(data), options, reading, keeps_written=True).split_for(SCORED_SPLITS)
    rows, columns, name = read_scored(first, source, options)
    if len(rows) > MAX_ROWS:
        raise InvRatError(f"{name} has {len(rows):,} rows, and a page holds {MAX_ROWS:,}. Give a sample of it.")
    if is_scored := has_labels(rows, columns.label):
        rows = labelled(rows, columns.label, name, source.request.skipped)
    standard = Answers.to(pipelines[0], rows, columns, name, is_scored).rows

    title = f"Rationales for {Path(name).name}"
    written = Report(output, page(title, _subjects(pipelines, standard), columns, _left_out(source, rows)))
    with open_output(output) as file:
        file.write(written.html)
    logger.info(f"Wrote {output}. It holds every column of the file's rows, so share it as you would them.")
    return written


def _check_comparable(pipelines: Sequence[RationaleExtractionPipeline]) -> None:
    configs = [extract.model.config for extract in pipelines]
    if len({(frozenset(config.id2label.values()), config.target.problem_type) for config in configs}) > 1:
        raise InvRatError("The two models have different classes. Give `against` one trained on the same labels.")
    if len({inputs_of(extract.model) for extract in pipelines}) > 1:
        raise InvRatError("The two models read different inputs. Give `against` one trained on the same columns.")


def _with_index(data: Any) -> Any:
    """Make a DataFrame's index a column, where it says more than a row's place does."""
    if isinstance(data, pandas.DataFrame) and not data.index.equals(pandas.RangeIndex(len(data))):
        with suppress(ValueError):  # it is a column already
            return data.reset_index()
    return data


def _subjects(pipelines: Sequence[RationaleExtractionPipeline], rows: Dataset) -> list[Subject]:
    """Name each model by its folder, and add what that holds of its training."""
    folders = [Path(extract.model.name_or_path or "model") for extract in pipelines]
    names = [folder.absolute().name for folder in folders]
    if len(set(names)) < len(names):
        names = [f"{name} ({place})" for place, name in enumerate(names, start=1)]
    subjects = []
    for name, extract, folder in zip(names, pipelines, folders, strict=True):
        history, kept_step = _history(folder) if extract.model.name_or_path else ([], None)
        subjects.append(Subject(name, Answers(extract, rows, explains_missed=True), history, kept_step))
    return subjects


def _left_out(source: Source, rows: Dataset) -> list[str]:
    """Say which of the source's rows were passed over."""
    written, notes = rows[0][WRITTEN], []
    if (split := split_column(list(written), source.request.expected)) and split not in rows.column_names:
        notes.append(f"Only those whose {split} is {written[split]}.")
    for skipped in source.request.skipped.summary():
        note = f"{skipped['count']:,} skipped: {skipped['reason']}"
        if LINE in written:
            lines = ", ".join(map(str, skipped["lines"][:LINES_SHOWN]))
            if skipped["count"] > LINES_SHOWN:
                lines += ", ..."
            note += f" (line {lines})" if skipped["count"] == 1 else f" (lines {lines})"
        notes.append(f"{note}.".replace(f"{source.request.path.absolute()}{os.sep}", ""))
    return notes


def _history(folder: Path) -> tuple[list[dict[str, Any]], int | None]:
    """Read the trainer's log, and the step whose weights were kept."""
    try:
        state, results = _saved(folder / STATE), _saved(folder / RESULTS)
        best = None if results.get("chosen_by", "last") == "last" else state.get("best_global_step")
        return state.get("log_history", []), best or state.get("global_step")
    except (ValueError, AttributeError):
        logger.warning(f"{folder / STATE} or {RESULTS} is damaged, so the page has no training curves.")
        return [], None


def _saved(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}
