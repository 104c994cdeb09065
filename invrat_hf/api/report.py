"""Write one HTML page of a model's rationales and scores on a file, or of two models' side by side."""

import json
import logging
from pathlib import Path
from typing import Any

import pyarrow as pa
from datasets import Dataset

from ..data.cells import has_labels, with_column
from ..data.columns import LINE, find_column, spell
from ..data.spooling import values
from ..errors import InvRatError
from ..evaluation.answers import ROW_ID, Answers
from ..options import GROUPS
from ..reporting.hub import RESULTS
from ..reporting.model_findings import Report
from ..reporting.page import Subject, page
from ..training.checkpoints import STATE
from .keywords import command, grouped
from .saved_model import Model, inputs_of, load_pipeline, read_for
from .writing import check_output, default_output, open_output

logger = logging.getLogger(__name__)

MAX_ROWS, LONGEST_ID = 100_000, 64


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
    models = [model, *filter(None, [options.against])]
    output = Path(options.output or default_output(Path("report.html"), b"<title>Rationales</title>"))
    check_output(output, [data], models)
    pipelines = [load_pipeline(given, options) for given in models]
    if len({frozenset(extract.model.config.id2label.values()) for extract in pipelines}) > 1:
        raise InvRatError("The two models have different classes. Give `against` one trained on the same labels.")
    if len({inputs_of(extract.model) for extract in pipelines}) > 1:
        raise InvRatError("The two models read different inputs. Give `against` one trained on the same columns.")
    rows, columns, source = read_for(pipelines[0].model, data, options, reading)
    if len(rows) > MAX_ROWS:
        raise InvRatError(f"{source} has {len(rows):,} rows, and a page holds {MAX_ROWS:,}. Give a sample of it.")
    if id_column := _id_column(rows, columns.expected):
        rows = with_column(rows, ROW_ID, list(map(spell, values(rows, id_column))))
    standard = Answers.to(pipelines[0], rows, columns, source, has_labels(rows, columns.label)).rows

    folders = [Path(extract.model.name_or_path or "model") for extract in pipelines]
    titles = [folder.absolute().name for folder in folders]
    titles = (
        titles if len(set(titles)) == len(titles) else [f"{title} ({place})" for place, title in enumerate(titles, 1)]
    )
    subjects = [
        Subject(
            title,
            Answers(extract, standard, explains_missed=True),
            *_history(folder) if extract.model.name_or_path else (),
        )
        for title, extract, folder in zip(titles, pipelines, folders, strict=True)
    ]
    written = Report(output, page(f"Rationales for {Path(source).name}", subjects, id_column))
    with open_output(output) as file:
        file.write(written.html)
    logger.info(f"Wrote {output}. It holds the file's rows, so share it as you would them.")
    return written


def _id_column(rows: Dataset, read: list[str]) -> str | None:
    """Return the first column that the model does not read, and in which no value repeats."""
    plain = (
        field.name
        for field in rows.data.schema
        if field.type in (pa.string(), pa.large_string()) or pa.types.is_integer(field.type)
    )
    others = (name for name in plain if name != LINE and not find_column(read, name))
    return next((name for name in others if _names_rows(list(values(rows, name)))), None)


def _names_rows(cells: list[Any]) -> bool:
    return len(set(cells)) == len(cells) and max(len(str(cell)) for cell in cells) <= LONGEST_ID


def _history(folder: Path) -> tuple[list[dict[str, Any]], int | None]:
    """The trainer's log, and the step whose weights were kept."""
    try:
        state, results = _saved(folder / STATE), _saved(folder / RESULTS)
        best = None if results.get("chosen_by", "last") == "last" else state.get("best_global_step")
        return state.get("log_history", []), best or state.get("global_step")
    except (ValueError, AttributeError):
        logger.warning(f"{folder / STATE} or {RESULTS} is damaged, so the page has no training curves.")
        return [], None


def _saved(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}
