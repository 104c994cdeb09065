"""Describe a dataset's splits as training would see them."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
from datasets import Dataset

from ..errors import InvRatError
from .columns import ENV, LABEL, TEXT, Columns
from .label_forms import label_form
from .labels import too_many_environments
from .splits import row_keys
from .spooling import values

EXAMPLES = 3
EXAMPLE_CHARACTERS = 200


def describe(rows: Dataset, splits: Mapping[str, np.ndarray], columns: Columns) -> dict[str, Any]:
    """Describe standard rows. `splits` has the `text_keys` of each split, among which overlaps are counted."""
    labels, environments = (list(values(rows, name)) if name in rows.column_names else [] for name in (LABEL, ENV))
    table: defaultdict[str, Counter[str]] = defaultdict(Counter)
    form = label_form(columns)
    each = list(map(form.members, labels))
    for counted, environment in zip(each, environments, strict=False):
        if environment is not None:
            table[environment].update(counted)
    keys = row_keys(rows).tolist()
    labels_per_text = Counter(key for key, _ in set(zip(keys, labels, strict=False)))
    report: dict[str, Any] = {
        "rows": len(rows),
        "labels": dict(Counter(chain.from_iterable(each)).most_common()),
        "environments": dict(Counter(filter(None, environments)).most_common()),
        "rows_without_environment": environments.count(None),
        "labels_by_environment": {name: dict(counts) for name, counts in table.items()},
        "duplicates": len(keys) - len(set(keys)),
        "texts_with_two_labels": sum(count > 1 for count in labels_per_text.values()),
        "overlaps": [
            {"split": name, "with": other, "rows": int(np.isin(splits[name], splits[other]).sum())}
            for place, name in enumerate(splits)
            for other in list(splits)[:place]
        ],
    } | (_of_texts(rows) if TEXT in rows.column_names else {})
    return report | {"warnings": _warnings(report, labels, columns) + form.warnings(labels, environments)}


def _of_texts(rows: Dataset) -> dict[str, Any]:
    lengths = np.array([(len(text.split()), len(text)) for text in values(rows, TEXT)])
    return {
        "lengths": {"words": _spread(lengths[:, 0]), "characters": _spread(lengths[:, 1])},
        "empty_texts": int((lengths[:, 0] == 0).sum()),
        "examples": [row | {TEXT: row[TEXT][:EXAMPLE_CHARACTERS]} for row in rows.take(min(EXAMPLES, len(rows)))],
    }


def _spread(lengths: np.ndarray) -> dict[str, int]:
    return dict(zip(("min", "median", "p95", "max"), map(round, np.percentile(lengths, [0, 50, 95, 100])), strict=True))


def _warnings(report: dict[str, Any], labels: list[str], columns: Columns) -> list[str]:
    warnings = []
    try:
        if labels:
            label_form(columns).names(labels, columns)
        else:
            warnings.append(
                "There are no labels, so these rows can only be explained. Name their column with `label_column`, "
                "or if the file has no header, set `header_line=0`."
            )
    except InvRatError as error:
        warnings.append(f"Training would stop: {error}")
    count = len(report["environments"])
    if labels and count == 1:
        warnings.append("There is one environment, and invariance needs two. Name another column with `env_column`.")
    if too_many_environments(count, report["rows"]):
        warnings.append(f"{count:,} environments are too many. Use `env_bins` or `env_min_rows`.")
    if count and report["rows_without_environment"]:
        warnings.append(
            f"{report['rows_without_environment']} rows have no environment. `env_min_rows` gives them one."
        )
    if report.get("empty_texts"):
        warnings.append(f"{report['empty_texts']} texts are empty.")
    if report["texts_with_two_labels"] and "lengths" in report:  # a table's rows may well be alike
        warnings.append(f"{report['texts_with_two_labels']} texts occur with different labels.")
    warnings += [
        f"{overlap['rows']} rows of {overlap['split']!r} repeat a text of {overlap['with']!r}, and flatter its scores."
        for overlap in report["overlaps"]
        if overlap["rows"]
    ]
    return warnings
