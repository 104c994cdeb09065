"""Read a data file, with no cache and no cell reinterpreted, or a dataset by name."""

import csv
import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from datasets import Dataset, DatasetDict, load_dataset, load_from_disk

from ..errors import InvRatError

_DELIMITERS = ",;\t|"


def read_file(name: str | Path) -> Dataset:
    """Read CSV, TSV, JSON Lines or Parquet. In the text formats every value stays the string it was spelled as."""
    path = Path(name)
    if not path.is_file():
        raise InvRatError(f"There is no file {str(path)!r}. Check the path.")
    if path.suffix.lower() not in _READERS:
        raise InvRatError(f"Cannot tell the format of {path}. Give a file that ends in one of: {', '.join(_READERS)}.")
    try:
        return _READERS[path.suffix.lower()](path)
    except UnicodeError as error:
        raise InvRatError(f"{path} is not UTF-8 text ({error}). Save it again with the encoding UTF-8.") from error
    except (OSError, pa.ArrowException) as error:
        raise InvRatError(
            f"Could not read {path}: {error}. Check that it is whole and is what its name says."
        ) from error


def read_dataset(name: str, config: str | None = None) -> DatasetDict:
    """Load a dataset's splits by Hub id, or from a folder."""
    try:
        saved = (Path(name) / "dataset_dict.json").is_file()
        return load_from_disk(name) if saved else load_dataset(name, config)
    except (OSError, ValueError, RuntimeError) as error:
        raise InvRatError(f"Could not load the dataset {name!r}. Check the Hub id or the folder. ({error})") from error


def _open_text(path: Path) -> Any:
    with path.open("rb") as file:
        is_utf16 = file.read(2) in (b"\xff\xfe", b"\xfe\xff")
    return path.open(encoding="utf-16" if is_utf16 else "utf-8-sig", newline="")


def _read_delimited(path: Path) -> Dataset:
    csv.field_size_limit(2**31 - 1)
    with _open_text(path) as file:
        lines = list(file)
    start = next((number for number, line in enumerate(lines) if line.strip()), 0)
    start += bool(lines) and lines[start].lower().startswith("sep=")  # a spreadsheet's hint
    first = "".join(lines[start : start + 1])
    delimiter = max(_DELIMITERS, key=first.count)
    # A TSV is usually written without quoting, so that a text may begin with a quotation mark.
    quotings = [csv.QUOTE_MINIMAL, csv.QUOTE_NONE] if delimiter == "\t" else [csv.QUOTE_MINIMAL]
    for quoting in quotings[:-1]:
        try:
            return _parse_delimited(path, lines, start, delimiter, quoting)
        except InvRatError:
            continue
    return _parse_delimited(path, lines, start, delimiter, quotings[-1])


def _parse_delimited(path: Path, lines: list[str], start: int, delimiter: str, quoting: Any) -> Dataset:
    reader = csv.reader(lines[start:], delimiter=delimiter, quoting=quoting, strict=True)
    repair = "Put the header on the first line, and quote any text that holds the delimiter or a quotation mark."
    rows, line = [], start + 1
    try:
        header = [name.strip() for name in next(reader, [])]
        line = start + reader.line_num + 1
        for row in reader:
            if any(cell.strip() for cell in row) or (len(header) == 1 and row):
                if len(row) != len(header):
                    raise csv.Error(f"it has {len(row)} fields where the header has {len(header)}")
                if delimiter == "\t" and any("\t" in cell and "\n" in cell for cell in row):
                    raise csv.Error("a quotation mark swallows the rows that follow")
                rows.append(row)
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise InvRatError(f"Could not read line {line} of {path}: {error}. {repair}") from error
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise InvRatError(f"{path} has two columns named {repeated[0]!r}. Rename one.")
    return Dataset.from_dict({name: [row[place] for row in rows] for place, name in enumerate(header) if name})


def _read_json_lines(path: Path) -> Dataset:
    rows = []
    with _open_text(path) as file:
        for number, line in enumerate(file, start=1):
            if not line.strip():
                continue
            try:
                row = json.loads(line, parse_int=str, parse_float=str, parse_constant=lambda _: None)
            except json.JSONDecodeError as error:
                row = error
            if not isinstance(row, dict):
                raise InvRatError(f"Line {number} of {path} is not a JSON object. Write one whole object on each line.")
            rows.append(row)
    names = dict.fromkeys(name for row in rows for name in row)
    return Dataset.from_dict({name: _json_column([row.get(name) for row in rows]) for name in names})


def _json_column(values: list[Any]) -> list[Any]:
    """Strings, or lists of strings if any value is a list, so that a column has one type."""

    def spell(value: Any) -> str | None:
        return value if value is None or isinstance(value, str) else json.dumps(value)

    if any(isinstance(value, list) for value in values):
        return [[spell(item) for item in (value if isinstance(value, list) else [value])] for value in values]
    return [spell(value) for value in values]


def _read_parquet(path: Path) -> Dataset:
    table = pq.read_table(path)
    for place, column in enumerate(table.schema):
        if pa.types.is_dictionary(column.type):  # a pandas categorical
            table = table.set_column(place, column.name, table.column(place).cast(column.type.value_type))
    return Dataset(table)


_READERS: dict[str, Callable[[Path], Dataset]] = {
    ".csv": _read_delimited,
    ".tsv": _read_delimited,
    ".jsonl": _read_json_lines,
    ".json": _read_json_lines,
    ".parquet": _read_parquet,
}
