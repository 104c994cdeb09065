"""Find a column that may say where each row came from."""

import re
from collections.abc import Collection, Sequence

import pandas
import pyarrow as pa
from datasets import Dataset

from .cells import categories
from .spooling import sample_mask, sample_of

LOOKED_AT = 5000  # rows
MIN_SOURCE_ROWS = 30
MIN_SOURCES = 3
COVERED = 0.8  # the share of the rows that must be in sources of that size
MAX_TRIED = 20  # columns
_NAMES_A_SOURCE = re.compile(
    r"(?i)source|origin|site|domain|dataset|corpus|hospital|clinic|cent(er|re)|region|country|store|event|project|repo|"
    r"channel|platform|publisher|batch|year"
)


def likely_source(
    rows: Dataset, labels: Sequence[str], taken: Collection[str | None], features: Collection[str]
) -> str | None:
    """Return the likeliest column whose values could each be left out in turn, or None.

    Args:
        rows: With the user's own columns.
        labels: One for each row.
        taken: The columns that have another role.
        features: A table's. Like columns of numbers, they count only if their name suggests a source.
    """
    schema = rows.data.schema
    plain = [
        name for name in rows.column_names if name not in taken and not pa.types.is_nested(schema.field(name).type)
    ]
    named = [name for name in plain if _NAMES_A_SOURCE.search(name)]
    others = [name for name in plain if name not in features and pa.types.is_string(schema.field(name).type)]
    sample = sample_of(rows, LOOKED_AT)
    sampled_labels = pandas.Series(labels)[sample_mask(len(rows), LOOKED_AT)].to_numpy()
    for name in list(dict.fromkeys([*named, *others]))[:MAX_TRIED]:
        table = pandas.crosstab(pandas.Series(categories(sample, name, "the data", quiet=True)), sampled_labels)
        large = table[table.sum(axis=1) >= MIN_SOURCE_ROWS]
        # A label that only one source has could not be learned without it.
        is_spread = len(large) >= MIN_SOURCES and (large > 0).sum().iloc[table.sum().argsort()[-2:]].min() > 1
        if is_spread and large.sum().sum() >= COVERED * len(sample):
            return name
    return None
