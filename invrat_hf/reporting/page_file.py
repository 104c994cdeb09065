"""Describe a file to the report's page: each row's line, its cells as they are written, and each column's role."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from ..data.columns import LINE, NUMBER, WRITTEN, Columns, find_column, flag_columns, label_column
from ..data.layouts import layout_of
from ..data.reading.as_written import FILE_NAME
from ..data.spooling import tables
from ..evaluation.answers import SCORED_COLUMNS, Answers

Packed = Sequence[Any] | dict[str, list[Any]]


def packed(cells: Sequence[Any]) -> Packed:
    """Store each distinct value once, where most cells repeat another."""
    codes = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
    if 2 * len(codes) > len(cells):
        return cells
    return {"values": list(codes), "codes": [codes[cell] for cell in cells]}


def described_file(answers: Answers, columns: Columns) -> dict[str, Any]:
    """Describe the rows of a source that keeps what is written. A role holds its columns' places among the `names`."""
    written = pa.concat_tables(pa.Table.from_struct_array(table[WRITTEN]) for table in tables(answers.rows, WRITTEN))
    names = [name for name in written.column_names if name not in (LINE, NUMBER)]
    layout = layout_of(columns)

    def places(*wanted: str | None) -> list[int]:
        found = (find_column(names, name) for name in wanted if name is not None)
        return [names.index(name) for name in found if name is not None]

    def exactly(*wanted: str) -> list[int]:
        return [names.index(name) for name in wanted if name in names]

    return _numbering(written) | {
        "names": names,
        "cells": [packed(written[name].to_pylist()) for name in names],
        "features": places(*columns.features),
        "labels": places(label_column(names, columns.label), *flag_columns(names, columns.label)),
        "environments": places(columns.env),
        "files": exactly(FILE_NAME) + places(*columns.image_columns),
        "annotations": exactly(*SCORED_COLUMNS),
        "texts": places(*layout.text_columns()),
        "questions": places(*layout.question_columns()),
    }


def _numbering(written: pa.Table) -> dict[str, Any]:
    """Number the rows by their lines, unless they have none, or share them as in a JSON array on one line."""
    numbers = written[NUMBER].to_pylist()
    lines = written[LINE].to_pylist() if LINE in written.column_names else numbers
    if lines == numbers or len(set(lines)) < len(lines):
        return {"numbering": "Row", "numbers": numbers}
    return {"numbering": "Line", "numbers": lines}
