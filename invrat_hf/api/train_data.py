"""Read the rows to train on, to validate on and to test on."""

import logging
from collections.abc import Collection
from functools import partial
from typing import Any

from datasets import Dataset

from ..data.cells import has_labels, labelled
from ..data.columns import IMAGE, Columns, find_column, label_column
from ..data.label_sets import members, with_label_sets
from ..data.reading import Source
from ..data.split_column import marked_splits, rows_for, split_column, split_of
from ..data.spooling import values
from ..errors import InvRatError
from ..options import DataOptions, ReadOptions

logger = logging.getLogger(__name__)


def open_splits(data: DataOptions, reading: ReadOptions, columns: Columns) -> dict[str, Source]:
    """Find where each split's rows are."""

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
    return sources


def find_images(sources: dict[str, Source], columns: Columns) -> bool:
    """Say whether the rows have images and no text. If so, the sources read them as images."""
    names = sources["train"].column_names()
    if has_images := bool(
        find_column(names, columns.image) and (columns.image != IMAGE or not find_column(names, columns.text))
    ):
        for source in sources.values():
            source.image_columns = [columns.image]
    return has_images


def read_splits(
    sources: dict[str, Source], streaming: bool, named: Collection[str | None]
) -> dict[str, tuple[Any, str]]:
    """Return each split's rows, and what messages call them. `named` are the columns that the user gave a role."""
    train = sources.pop("train")
    splits = {"train": (train.stream().filter(partial(_trains, named)), "")} if streaming else _split(train, named)
    for name, opened in sources.items():
        rows = rows_for([name], opened.dataset(), opened.name, named)
        logger.info(f"Read {len(rows):,} rows from {opened.name}.")
        splits[name] = rows, opened.name
    return splits


def _split(source: Source, named: Collection[str | None]) -> dict[str, tuple[Any, str]]:
    rows = source.dataset()
    logger.info(f"Read {len(rows):,} rows from {source.name}.")
    splits = marked_splits(rows, source.name, named) or {"train": rows}
    if "train" not in splits:
        raise InvRatError(f"The column split marks no row of {source.name} as train. To train on them, remove it.")
    if len(splits) > 1:
        sizes = ", ".join(f"{len(part):,} {name}" for name, part in splits.items())
        logger.info(f"Its column split is followed: {sizes}.")
    return {name: (splits[name], source.name) for name in sorted(splits, key="train".__ne__)}


def _trains(named: Collection[str | None], row: dict[str, Any]) -> bool:
    return (column := split_column(list(row), named)) is None or split_of(row[column]) in (None, "train")


def labelled_splits(splits: dict[str, tuple[Any, str]], columns: Columns) -> dict[str, Any]:
    """The training rows come first, and their labels then tell how those of the others are set apart."""
    found = {}
    for name, (rows, source) in splits.items():
        if not isinstance(rows, Dataset):
            found[name] = rows
            continue
        if columns.has_label_sets:
            rows = with_label_sets(rows, columns, source, is_scored=name != "train")
        if name != "test" or has_labels(rows, columns.label):
            found[name] = labelled(rows, columns.label, source)
        else:
            logger.warning(f"The test data has no labels in column {columns.label!r}, so it will not be scored.")
        if name == "train" and columns.has_label_sets:
            sets = set(values(found[name], str(label_column(rows.column_names, columns.label))))
            columns.known_labels = sorted({label for spelled in sets for label in members(spelled)})
    return found
