"""Restaurant reviews, and people's rewrites of them that change one aspect."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from datasets import Dataset

from ...errors import InvRatError
from ..columns import ENV, LABEL, TEXT
from ..planting import FLIPPED_TEXT
from .aspects import POLARITIES
from .base import SENTIMENTS, SPLITS, Corpus, read_splits, with_classes

COLUMNS = (TEXT, "food", "service", "group", "is_original", "edit_aspect")


class Cebab(Corpus):
    """The verdict on the food. Each test text comes with a version in which only the service is the opposite."""

    credit = "Reviews, rewrites and labels of the annotators of CEBaB, Abraham et al. 2022."

    def make_splits(self) -> dict[str, Dataset]:
        source = read_splits(self.config.source, COLUMNS)
        if set(source) != set(SPLITS) or not set(COLUMNS) <= set(source["train"].column_names):
            raise InvRatError(f"`source` needs the columns {', '.join(COLUMNS)}, and a split: {', '.join(SPLITS)}.")
        random = np.random.default_rng(self.config.seed)
        splits = {name: _originals(source[name], random) for name in SPLITS[:2]} | {"test": _pairs(source["test"])}
        return {name: with_classes(Dataset.from_list(list(rows)), SENTIMENTS) for name, rows in splits.items()}


def _originals(rows: Dataset, random: np.random.Generator) -> Iterator[dict[str, Any]]:
    """Rewrites would undo the link between food and service. A review silent on the service joins either side."""
    for row in rows:
        if row["is_original"] and row["food"] in POLARITIES:
            agrees = row["service"] == row["food"] if row["service"] in POLARITIES else random.random() < 0.5
            environment = "service agrees" if agrees else "service disagrees"
            yield {TEXT: row[TEXT], LABEL: POLARITIES[row["food"]], ENV: environment}


def _pairs(rows: Dataset) -> Iterator[dict[str, Any]]:
    versions: defaultdict[tuple[Any, str], dict[str, str]] = defaultdict(dict)
    for row in rows:
        if (row["is_original"] or row["edit_aspect"] == "service") and {row["food"], row["service"]} <= set(POLARITIES):
            versions[row["group"], row["food"]].setdefault(row["service"], row[TEXT])
    for (_, food), texts in versions.items():
        if len(texts) == 2:
            for service, other in (("negative", "positive"), ("positive", "negative")):
                environment = "service agrees" if service == food else "service disagrees"
                yield {TEXT: texts[service], LABEL: POLARITIES[food], ENV: environment, FLIPPED_TEXT: texts[other]}
