"""Describe a dataset's splits as training would see them."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from datasets import Dataset

from ..errors import InvRatError
from .columns import ENV, LABEL, TEXT, find_column
from .labels import class_names
from .splits import row_keys
from .spooling import values
from .survey import survey, too_many_environments

EXAMPLES, EXAMPLE_CHARACTERS = 3, 200


def describe(rows: Dataset, splits: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Of standard rows. `splits` has the `text_keys` of each split, among which overlaps are counted."""
    labels, environments = (list(values(rows, name)) if name in rows.column_names else [] for name in (LABEL, ENV))
    table: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for label, environment in zip(labels, environments, strict=False):
        if environment is not None:
            table[environment][label] += 1
    lengths = np.array([(len(text.split()), len(text)) for text in values(rows, TEXT)])
    keys = row_keys(rows).tolist()
    labels_per_text = Counter(key for key, _ in set(zip(keys, labels, strict=False)))
    report: dict[str, Any] = {
        "rows": len(rows),
        "labels": dict(Counter(labels).most_common()),
        "environments": dict(Counter(filter(None, environments)).most_common()),
        "rows_without_environment": environments.count(None),
        "labels_by_environment": {name: dict(counts) for name, counts in table.items()},
        "lengths": {"words": _spread(lengths[:, 0]), "characters": _spread(lengths[:, 1])},
        "empty_texts": int((lengths[:, 0] == 0).sum()),
        "duplicates": len(keys) - len(set(keys)),
        "texts_with_two_labels": sum(count > 1 for count in labels_per_text.values()),
        "overlaps": [
            {"split": name, "with": other, "rows": int(np.isin(splits[name], splits[other]).sum())}
            for place, name in enumerate(splits)
            for other in list(splits)[:place]
        ],
        "examples": [row | {TEXT: row[TEXT][:EXAMPLE_CHARACTERS]} for row in rows.take(min(EXAMPLES, len(rows)))],
    }
    return report | {"warnings": _warnings(report, labels) + survey(labels, environments)}


def split_column_warnings(rows: Dataset) -> list[str]:
    column = find_column(rows.column_names, "split")
    if column is None or len(set(map(str, values(rows, column)))) < 2:
        return []
    return [f"Training takes every row, whatever column {column!r} says. To keep rows out, save them as another file."]


def _spread(lengths: np.ndarray) -> dict[str, int]:
    return dict(zip(("min", "median", "p95", "max"), map(round, np.percentile(lengths, [0, 50, 95, 100])), strict=True))


def _warnings(report: dict[str, Any], labels: list[str]) -> list[str]:
    warnings = []
    try:
        if labels:
            class_names(labels)
        else:
            warnings.append("There are no labels, so these rows can only be explained. Is --label_column missing?")
    except InvRatError as error:
        warnings.append(f"Training would stop: {error}")
    count = len(report["environments"])
    if labels and count < 2:
        warnings.append("There are not two environments. Name a column with --env_column, or run `invrat audit`.")
    if too_many_environments(count, report["rows"]):
        warnings.append(f"{count:,} environments are too many. Use --env_bins or --env_min_rows.")
    if count and report["rows_without_environment"]:
        warnings.append(
            f"{report['rows_without_environment']} rows have no environment. --env_min_rows gives them one."
        )
    if report["empty_texts"]:
        warnings.append(f"{report['empty_texts']} texts are empty.")
    if report["texts_with_two_labels"]:
        warnings.append(f"{report['texts_with_two_labels']} texts occur with different labels.")
    warnings += [
        f"{overlap['rows']} rows of {overlap['split']!r} repeat a text of {overlap['with']!r}, and flatter its scores."
        for overlap in report["overlaps"]
        if overlap["rows"]
    ]
    return warnings
