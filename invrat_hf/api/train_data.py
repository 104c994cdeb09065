"""Read the rows to train on, to validate on and to test on."""

import logging
from typing import Any

from datasets import Dataset

from ..data.cells import has_labels, labelled
from ..data.columns import Columns
from ..data.inspection import split_column_warnings
from ..data.label_sets import with_label_sets
from ..data.reading import ReadOptions, Source
from .train_options import DataOptions

logger = logging.getLogger(__name__)


def read_splits(data: DataOptions, reading: ReadOptions, columns: Columns) -> dict[str, tuple[Any, str]]:
    """Each one's rows, and what messages call them. The training split is a stream under `streaming`."""

    def source(given: Any) -> Source:
        settings: dict[str, Any] = {"config": data.dataset_config_name, "streaming": data.streaming}
        return Source(given, columns.expected, reading, image_columns=columns.image_columns, **settings)

    sources: dict[str, Source] = {}
    if data.dataset_name is not None:
        whole = source(data.dataset_name)
        sources = {name: whole.split(name) for name in ("validation", "test") if name in whole.splits}
        sources["train"] = (
            whole.split(whole.request.part or "train") if len(whole.splits) > (not whole.is_named) else whole
        )
    files = {"train": data.train_file, "validation": data.validation_file, "test": data.test_file}
    sources |= {name: source(path) for name, path in files.items() if path is not None}
    used = {opened.request.part for opened in sources.values()} | {"train"}
    if unused := [name for name in sources["train"].splits if name not in used and name not in sources]:
        logger.warning(f"The splits {unused} are not used. Name one as in `validation_file='NAME::{unused[0]}'`.")
    splits = {"train": (sources.pop("train").stream(), "")} if data.streaming else {}
    for name, opened in sources.items():
        rows = opened.dataset()
        logger.info(f"Read {len(rows):,} rows from {opened.name}.")
        for warning in split_column_warnings(rows) if name == "train" else ():
            logger.warning(warning)
        splits[name] = rows, opened.name
    return splits


def labelled_splits(splits: dict[str, tuple[Any, str]], columns: Columns) -> dict[str, Any]:
    found = {}
    for name, (rows, source) in splits.items():
        if not isinstance(rows, Dataset):
            found[name] = rows
            continue
        rows = with_label_sets(rows, columns.label, source) if columns.has_label_sets else rows
        if name != "test" or has_labels(rows, columns.label):
            found[name] = labelled(rows, columns.label, source)
        else:
            logger.warning(f"The test data has no labels in column {columns.label!r}, so it will not be scored.")
    return found
