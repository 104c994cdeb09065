"""Show what is read from a file, and what in it would trouble training."""

from typing import Any

import numpy as np
from datasets import Dataset

from ..data.cells import categories, texts_of
from ..data.columns import TABLE, Columns, find_column
from ..data.inspection import describe
from ..data.reading import Source
from ..data.skipped import LINE
from ..data.split_column import marked_splits, split_column
from ..data.splits import text_keys
from ..model.inputs.frames import category_columns
from ..options import GROUPS, InspectOptions
from ..reporting.findings import Inspection
from ..reporting.flags import as_flags
from .keywords import command, grouped
from .labelled_file import columns_of, read_for_training
from .table_inspection import describe_table

MAX_SPLITS = 10


@command(*GROUPS["inspect"])
def inspect(data: Any, **keywords: Any) -> Inspection:
    """Say what is read from a file of texts or a table, and what in it would trouble training.

    Args:
        data: A path, a Hub id, a DataFrame or a Dataset.

    Returns:
        The dict that `invrat inspect --json` prints.
    """
    options, reading, building = grouped(keywords, *GROUPS["inspect"])
    source = Source(data, columns_of(options).expected, reading)
    whole = source.dataset()
    marks = [split_column(whole.column_names, ())] * bool(
        marked_splits(whole, source.name, columns_of(options).expected)
    )
    rows, standard = read_for_training(whole.remove_columns(marks), source, options, building, needs_labels=False)
    columns = Columns(problem_type=options.problem_type)
    if TABLE in standard.column_names:
        found, categorical = (
            describe(standard, {}, columns),
            [*(options.categorical_columns or ()), *category_columns(data)],
        )
        found["features"], doubts = describe_table(standard, categorical)
        found["warnings"] += doubts
    else:
        found = describe(standard, _keys_by_split(source, whole, options), columns)
    found["columns"] = [name for name in [*rows.column_names, *marks] if name != LINE]
    found |= {"read_as": source.request.found, "skipped": source.request.skipped.summary()}
    warnings = found["warnings"]
    return Inspection(found | {"warnings": list(map(as_flags, warnings))}, [f"Warning: {text}" for text in warnings])


def _keys_by_split(source: Source, rows: Dataset, options: InspectOptions) -> dict[str, np.ndarray]:
    """Splits come from a column named `split`, from a dataset's own, and from the flags."""
    keys, this_split = text_keys(texts_of(rows, options.text_column)), str(source.request.found.get("split", "train"))
    splits = {this_split: keys}
    if column := find_column(rows.column_names, "split"):
        names = np.array([name or "" for name in categories(rows, column, source.name)])
        if len(distinct := sorted(set(names.tolist()), key=lambda name: (name != "train", name))) <= MAX_SPLITS:
            splits = {name: keys[names == name] for name in distinct}
    others = {name: source.split(name) for name in source.splits if name != this_split}
    files = {"validation": options.validation_file, "test": options.test_file}
    others |= {
        name: Source(file, source.request.expected, source.request.options)
        for name, file in files.items()
        if file is not None
    }
    return splits | {name: text_keys(texts_of(other.dataset(), options.text_column)) for name, other in others.items()}
