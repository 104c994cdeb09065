"""Deal the training rows into folds, so that each row can be answered by a fit that has seen nothing of it."""

import numpy as np
import pandas
from datasets import Dataset

from ..data.cells import categories
from ..data.columns import LABEL, input_column
from ..data.splits import numbered, text_keys
from ..data.spooling import values

FOLDS = 5


def folds_and_copies(rows: Dataset, group_column: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Return each standard row's fold, and whether it repeats an earlier row's text.

    A group's rows share a fold, and so do a text's copies. But rows of one text that differ in their labels are no
    copies: they are cases of a text that recurs, and only apart do they show how often it misleads.
    """
    keys = text_keys(values(rows, input_column(rows.column_names)))
    frame = pandas.DataFrame({"text": keys, "label": numbered(values(rows, LABEL)), "owner": np.arange(len(rows))})
    if group_column and len(set(groups := categories(rows, group_column, "the training data", quiet=True))) > 1:
        frame["owner"] = numbered(group or row for row, group in enumerate(groups))
    by_text = frame.groupby("text")
    frame["owner"] = (
        by_text["owner"].transform("first").where(by_text["label"].transform("nunique") == 1, frame["owner"])
    )
    # The texts decide the order, so that other seeds get the same folds. Each fold gets its share of each label.
    owners = frame.groupby("owner")[["label", "text"]].first().sort_values(["label", "text"], kind="stable")
    return owners.index.get_indexer(frame["owner"]) % FOLDS, frame["text"].duplicated().to_numpy()
