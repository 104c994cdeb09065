"""Write one HTML page of a model's rationales and scores on a file, or of two models' side by side."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..data.cells import has_labels
from ..data.reading import ReadOptions
from ..errors import InvRatError, option
from ..evaluation.answers import Answers
from ..reporting.page import Subject, page
from ..training.checkpoints import STATE
from .parsing import Parser
from .saved_model import ScoringOptions, inputs_of, load_pipeline, read_for
from .writing import open_output

logger = logging.getLogger(__name__)

MAX_ROWS = 100_000


@dataclass
class ReportOptions(ScoringOptions):
    against: str | None = option(None, "A second model, shown beside the first.")
    output: str = option("report.html", "The page to write.")


def main(arguments: list[str]) -> None:
    parser = Parser("report", ReportOptions, ReadOptions, positionals=("model", "file"), description=__doc__)
    options, reading, names = parser.parse(arguments)
    models = [names.model, *filter(None, [options.against])]
    pipelines = [load_pipeline(model, options) for model in models]
    if len({frozenset(own.model.config.id2label.values()) for own in pipelines}) > 1:
        raise InvRatError("The two models have different classes. Give --against one trained on the same labels.")
    if len({inputs_of(own.model) for own in pipelines}) > 1:
        raise InvRatError("The two models read different inputs. Give --against one trained on the same columns.")
    rows, columns = read_for(pipelines[0].model, names.file, options, reading)
    if len(rows) > MAX_ROWS:
        raise InvRatError(f"{names.file} has {len(rows):,} rows, and a page holds {MAX_ROWS:,}. Give a sample of it.")
    standard = Answers.to(pipelines[0], rows, columns, names.file, has_labels(rows, columns.label)).rows

    titles = [Path(model).absolute().name for model in models]
    titles = (
        titles if len(set(titles)) == len(titles) else [f"{title} ({place})" for place, title in enumerate(titles, 1)]
    )
    subjects = [
        Subject(title, Answers(extract, standard), _history(model))
        for title, extract, model in zip(titles, pipelines, models, strict=True)
    ]
    with open_output(options.output, inputs=[names.file.partition("::")[0]], for_spreadsheet=False) as file:
        file.write(page(f"Rationales for {Path(names.file).name}", subjects))
    logger.info(f"Wrote {options.output}. It holds the file's rows, so share it as you would them.")


def _history(model: str) -> list[dict[str, Any]]:
    path = Path(model, STATE)
    try:
        return json.loads(path.read_bytes())["log_history"] if path.exists() else []
    except (ValueError, KeyError):
        logger.warning(f"{path} is damaged, so the page has no training curves.")
        return []
