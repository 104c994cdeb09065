"""Score a saved model on a labelled file, and write the metrics as JSON."""

import json
from dataclasses import dataclass

from ..data.columns import Columns
from ..data.reading import ReadOptions, Source
from ..errors import InvRatError, option
from ..evaluation.scoring import score
from .parsing import Parser
from .saved_model import PipelineOptions, choose_column, likely_names, load_pipeline


@dataclass
class EvaluateOptions(PipelineOptions):
    label_column: str | None = option(None, "Defaults to the name used in training, else to label.")
    env_column: str | None = option(None, "Defaults to the name used in training, else to env.")


def main(arguments: list[str]) -> None:
    parser = Parser("evaluate", EvaluateOptions, ReadOptions, positionals=("model", "file"), description=__doc__)
    options, reading, names = parser.parse(arguments)
    extract = load_pipeline(names.model, options)
    given = {"text": options.text_column, "label": options.label_column, "env": options.env_column}
    expected = [name for role in given for name in likely_names(extract.model, role, given[role])]
    rows = Source(names.file, expected, reading).dataset()
    columns = {role: choose_column(extract.model, role, given[role], rows.column_names, names.file) for role in given}
    if options.label_column is None and {"input_label", "score"} <= set(rows.column_names):
        raise InvRatError(f"{names.file} looks like the output of `invrat explain`. Set --label_column input_label.")
    print(json.dumps(score(extract, rows, Columns(**columns), names.file), indent=2))
