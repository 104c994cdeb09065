"""Write each row's label and rationale beside its own columns, as JSON Lines or CSV; or highlight them."""

import logging
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import tee
from pathlib import Path
from typing import Any

from ..data.columns import IMAGE, TEXT
from ..data.inputs import read_inputs
from ..data.reading import ReadOptions, Source
from ..data.skipped import LINE
from ..errors import InvRatError, option, require_choice
from ..evaluation.answers import explain
from ..modeling import InvRatModel
from ..reporting.highlights import Highlight, spelled
from .parsing import Parser
from .saved_model import PipelineOptions, columns_in, load_pipeline, open_source
from .writing import open_output, replacing, write_csv, write_json_lines

logger = logging.getLogger(__name__)

FORMATS = ("jsonl", "csv", "text")


@dataclass
class ExplainOptions(PipelineOptions):
    output: str | None = option(None, "A file to write, in place of standard output.")
    overlays: str | None = option(None, "For images: a new folder for a picture of each rationale, named by row.")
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
    if options.overlays and extract.model.config.kind != IMAGE:
        raise InvRatError("--overlays draws on images, and this model reads none. Leave it out.")
    source = open_source(extract.model, names.file, options, reading, streaming=True)
    # `tee` holds only the rows that the pipeline has taken and not yet answered.
    ahead, behind = tee(_read(source, extract.model, options))
    results = explain(extract, (given for given, _ in ahead), **{"overlay": True} if options.overlays else {})
    pairs = zip(_save_overlays(results, Path(options.overlays)) if options.overlays else results, behind, strict=True)
    with open_output(options.output, inputs=[source.location], for_spreadsheet=options.format == "csv") as file:
        if options.format == "csv":
            write_csv((_join(_flatten(result, extract.model.config.kind), row) for result, (_, row) in pairs), file)
        elif options.format == "text":
            for result, (given, _) in pairs:
                Highlight(given, result).show(file)
        else:
            write_json_lines((_join(result, row) for result, (_, row) in pairs), file)
    for name in filter(None, (options.output, options.overlays)):
        logger.info(f"Wrote {name}.")


def _read(source: Source, model: InvRatModel, options: ExplainOptions) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Each input, with the row's own columns. Those that hold an image's pixels are not written again."""
    for table in source.tables():
        if len(table):
            columns = columns_in(model, table.column_names, options, source.name)
            inputs = read_inputs(table, columns, source.name)[1].to_pylist()
            rows = table.drop(LINE).to_pylist()
            if columns.kind == IMAGE:
                rows = [row | {columns.image: image["path"]} for row, image in zip(rows, inputs, strict=True)]
            yield from zip(inputs, rows, strict=True)


def _save_overlays(results: Iterator[dict[str, Any]], folder: Path) -> Iterator[dict[str, Any]]:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InvRatError(f"{folder} is not empty. Choose another folder for --overlays.")
    for number, result in enumerate(results, start=1):
        with replacing(name := folder / f"{number}.png", make_parents=True) as path:
            result["overlay"].save(path)
        yield result | {"overlay": str(name)}


def _flatten(result: dict[str, Any], kind: str) -> dict[str, Any]:
    parts = result["rationale"]
    flat: dict[str, Any] = {name: result[name] for name in ("label", "score", "overlay") if name in result}
    flat["rationale"] = " | ".join(map(spelled, parts))
    if kind == TEXT:
        flat["rationale_spans"] = [[span["start"], span["end"]] for span in parts]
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
