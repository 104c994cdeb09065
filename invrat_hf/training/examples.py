"""Turn a user's dataset into the token ids and numbers that the collator stacks."""

import numpy as np
from datasets import Dataset
from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from ..data.columns import ENV, LABEL, TEXT
from ..data.labels import class_names, label_numbers
from ..errors import InvRatError
from ..objectives import OBJECTIVES, Objective

ENCODED = "invrat_encoded"  # a column that marks rows whose labels are already the model's class numbers


def encode(rows: Dataset, tokenizer: PreTrainedTokenizerBase, config: PreTrainedConfig) -> Dataset:
    """Give standard rows `input_ids` and `labels`. No text is cut."""
    if TEXT in rows.column_names:
        rows = rows.map(
            lambda texts: {"input_ids": tokenizer(texts, truncation=False, verbose=False)["input_ids"]},
            input_columns=TEXT,
            remove_columns=TEXT,
            batched=True,
            new_fingerprint="encoded",  # hashing a tokenizer is slow, and nothing is cached
            load_from_cache_file=False,
            keep_in_memory=True,
            desc="Tokenizing",
        )
    if LABEL in rows.column_names:
        rows = rows.add_column("labels", label_numbers(rows[LABEL][:], config.id2label)).remove_columns(LABEL)
    return rows.add_column(ENCODED, np.ones(len(rows), dtype=bool))


def name_classes(config: PreTrainedConfig, rows: Dataset) -> None:
    """Give a model that has only placeholder classes those of its training rows."""
    names = class_names(rows[LABEL][:])
    if any(name != f"LABEL_{number}" for number, name in config.id2label.items()):
        return
    if len(names) != config.num_labels:
        raise InvRatError(
            f"The model has {config.num_labels} classes and the training data has {len(names)}. "
            f"Build the model with num_labels={len(names)}."
        )
    config.id2label = dict(enumerate(names))
    config.label2id = {name: number for number, name in enumerate(names)}


def environment_numbers(rows: Dataset, objective: Objective, column: str) -> np.ndarray:
    """Each training row's environment, from 0. `column` is the user's name for them."""
    names = rows[ENV][:] if ENV in rows.column_names else [None] * len(rows)
    distinct = list({name for name in names if name is not None})
    if objective.needs_environments:
        if len(distinct) < 2:
            found = f"column {column!r} holds only {distinct[0]!r}" if distinct else f"it has no column {column!r}"
            raise InvRatError(_no_environments(objective.name, found))
        if None in names:
            raise InvRatError(
                f"{names.count(None)} training rows have nothing in column {column!r}. "
                "Fill it in, with a name such as 'unknown' if need be."
            )
        if len(distinct) > max(len(names) / 2, 2):
            raise InvRatError(
                f"Column {column!r} has {len(distinct)} values in {len(names)} rows, too few rows each to be "
                "environments. Merge them into a few groups, or name another column with --env_column."
            )
    return np.unique([name or "" for name in names], return_inverse=True)[1]


def _no_environments(objective: str, found: str) -> str:
    others = " or ".join(f"--objective {name}" for name, kind in OBJECTIVES.items() if not kind.needs_environments)
    return (
        f"The {objective} objective needs two or more environments in the training data, and {found}.\n"
        "Environments are groups of rows between which a shortcut's link to the label differs. To get them:\n"
        "  - name a column that says where each row came from (site, author, product, year): --env_column NAME;\n"
        "  - join files from different sources, and add a column that names the source;\n"
        "  - if you suspect a word, add a column that puts most rows where it agrees with the label in one group,\n"
        "    and the remaining rows in another.\n"
        f"Or train without environments, and without protection from shortcuts: {others}."
    )
