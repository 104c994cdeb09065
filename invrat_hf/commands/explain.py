"""Write each row's label and rationale beside its own columns, as JSON Lines or CSV; or highlight them."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import tee
from pathlib import Path
from typing import Any

from ..data.cells import texts
from ..data.columns import text_column
from ..data.reading import ReadOptions, Source
from ..data.skipped import LINE
from ..errors import InvRatError, option, require_choice
from ..evaluation.answers import explain
from ..pipeline import RationaleExtractionPipeline
from ..reporting.highlights import Highlight
from .parsing import Parser
from .saved_model import PipelineOptions, choose_column, likely_names, load_pipeline
from .writing import open_output, write_csv, write_json_lines

FORMATS = ("jsonl", "csv", "text")


@dataclass
class ExplainOptions(PipelineOptions):
    output: str | None = option(None, "A file to write, in place of standard output.")
    format: str | None = option(
        None, "jsonl, csv or text. Defaults to text on a terminal, csv for a .csv file, else jsonl."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        suffix = Path(self.output or "").suffix.lower()
        if suffix in (".xlsx", ".xls", ".tsv", ".parquet", ".gz", ".zip"):
            raise InvRatError(f"Cannot write a {suffix} file. End --output in .csv or .jsonl.")
        on_terminal = self.output is None and sys.stdout.isatty()
        self.format = self.format or ("text" if on_terminal else "csv" if suffix == ".csv" else "jsonl")
        require_choice("format", self.format, FORMATS)


def main(arguments: list[str]) -> None:
    parser = Parser("explain", ExplainOptions, ReadOptions, positionals=("model", "file"), description=__doc__)
    options, reading, names = parser.parse(arguments)
    extract = load_pipeline(names.model, options)
    source = Source(names.file, likely_names(extract.model, "text", options.text_column), reading, streaming=True)
    # `tee` holds only the rows that the pipeline has taken and not yet answered.
    ahead, behind = tee(_read(source, extract, options.text_column))
    pairs = zip(explain(extract, (text for text, _ in ahead)), behind, strict=True)
    with open_output(options.output, inputs=[source.location], for_spreadsheet=options.format == "csv") as file:
        if options.format == "csv":
            write_csv((_join(_flatten(result), row) for result, (_, row) in pairs), file)
        elif options.format == "text":
            for result, (text, _) in pairs:
                Highlight(text, result).show(file)
        else:
            write_json_lines((_join(result, row) for result, (_, row) in pairs), file)


def _read(
    source: Source, extract: RationaleExtractionPipeline, given: str | None
) -> Iterator[tuple[str, dict[str, Any]]]:
    for table in source.tables():
        if len(table):
            names = table.column_names
            column = text_column(names, choose_column(extract.model, "text", given, names, source.name), source.name)
            yield from zip(texts(table, column, source.name).to_pylist(), table.drop(LINE).to_pylist(), strict=True)


def _flatten(result: dict[str, Any]) -> dict[str, Any]:
    spans = result["rationale"]
    flat = {"label": result["label"], "score": result["score"], "rationale": " | ".join(span["text"] for span in spans)}
    flat["rationale_spans"] = [[span["start"], span["end"]] for span in spans]
    return flat | {f"probability_{label}": value for label, value in result["probabilities"].items()}


def _join(result: dict[str, Any], row: dict[str, Any]) -> dict[str, Any]:
    """A column whose name the result uses, as `label` often is, comes through as `input_label`."""
    joined = dict(result)
    for name, value in row.items():
        own = name
        while own in joined or (own != name and own in row):
            own = f"input_{own}"
        joined[own] = value
    return joined
