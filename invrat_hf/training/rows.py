"""The trainer's rows: checked once, and then split once."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from statistics import median
from typing import Any

import torch
from datasets import Dataset

from ..data.annotations import RATIONALE
from ..data.cells import texts_of, with_column, with_weights
from ..data.columns import ENV, GROUP, LABEL, TEXT, WEIGHT, Columns, find_column, require_column
from ..data.inputs import feature_columns
from ..data.label_checks import label_set_warnings, label_warnings
from ..data.label_sets import members, names_in, rarest_labels
from ..data.spans import with_checked_spans
from ..data.split_column import marked_splits
from ..data.splits import hold_out, text_keys
from ..data.spooling import spool, values
from ..data.standard import as_rows, standardise
from ..errors import InvRatError
from ..model.inputs.sentences import sentence_counts
from ..objectives import Objective
from .best_checkpoint import has_environments
from .encoding import is_encoded
from .environments import environment_names
from .streaming import first_pool, judged_by, pools

logger = logging.getLogger(__name__)

SOURCE = "the training data"


@dataclass(frozen=True)
class RowsSummary:
    """All that the settings depend on."""

    count: int = 0  # of training rows
    classes: Sequence[str] = ()
    environments: Sequence[str] = ()  # in the order of their numbers
    columns: dict[str, str] = field(default_factory=dict)
    sentences: float = 0  # in a typical text, roughly
    has_validation: bool = False
    validation_has_environments: bool = False


@dataclass(frozen=True)
class Rows:
    """Standard rows. Of a stream, `train` is the first pool, which settles the classes and gives the held-out rows."""

    columns: Columns
    train: Dataset | None = None
    validation: Any = None  # None, one set, or several by name
    stream: Any = None
    group: str | None = None  # a column of `train`, whose rows are held out together
    held_out: Dataset | None = None  # the validation rows, if they came from `train`
    summary: RowsSummary = field(default_factory=RowsSummary)

    def each_changed(self, change: Callable[[Dataset], Dataset]) -> "Rows":
        return replace(self, train=each_set(change, self.train), validation=each_set(change, self.validation))

    def environment_sizes(self) -> dict[str, int]:
        has_any = self.train is not None and ENV in self.train.column_names
        return dict(Counter(filter(None, values(self.train, ENV)))) if has_any else {}


def each_set(change: Callable[[Dataset], Dataset], sets: Any) -> Any:
    if isinstance(sets, dict):
        return {name: change(rows) for name, rows in sets.items()}
    return None if sets is None else change(sets)


def check_set(dataset: Any, columns: Columns, source: str, needs_labels: bool) -> Dataset:
    """Standard rows to evaluate on. A stream is read to its end, and rows that a trainer has encoded stay so."""
    if is_encoded(dataset):
        return dataset
    if isinstance(dataset, torch.utils.data.IterableDataset):
        return spool(standardise(pool, columns, source, needs_labels).data.table for pool in pools(dataset))
    return standardise(dataset, columns, source, needs_labels)


def check_rows(
    train_dataset: Any,
    validation: Any,
    columns: Columns,
    args: Any,
    needs_labels: bool,
    ignored: Sequence[str] = (),
    named: Sequence[str | None] = (),
) -> Rows:
    """Where `columns` name no features of a table, all but the `ignored` ones are. `named` ones have other roles."""
    stream = train_dataset if isinstance(train_dataset, torch.utils.data.IterableDataset) else None
    train = group = None
    if stream is not None:
        _check_streaming(args, needs_labels)
    if train_dataset is not None:
        given = as_rows(train_dataset if stream is None else first_pool(stream), SOURCE)
        if set(marked_splits(given, SOURCE, [*columns.names.values(), args.group_column, *named])) - {"train"}:
            raise InvRatError(f"The column split marks some of {SOURCE} for validation or test. Leave those rows out.")
        if args.weight_column:
            given, ignored = with_weights(given, args.weight_column, SOURCE), [*ignored, args.weight_column, WEIGHT]
        group = args.group_column and require_column(given.column_names, args.group_column, "group_column", SOURCE)
        if columns.kind.has_pair and not group:  # or a text would be scored on one aspect, and learned on another
            given, group = with_column(given, GROUP, list(map(str, text_keys(texts_of(given, columns.text))))), GROUP
        if columns.kind.has_features and not columns.features:
            columns = replace(columns, features=feature_columns(given, columns, ignored, group, SOURCE))
        if leaked := [
            name
            for name in (columns.label, columns.env, args.weight_column)
            if name and find_column(columns.features, name)
        ]:
            raise InvRatError(f"The model takes {leaked[0]!r} for a feature. Build it with ignore_columns={leaked}.")
        marks = (
            columns.kind.has_pair or (columns.kind.has_tokens and not columns.kind.has_other_columns)
        ) and stream is None
        train = standardise(
            given, columns, SOURCE, needs_labels, [WEIGHT, *[group] * bool(group), *[RATIONALE] * marks]
        )
        train = with_checked_spans(train)
    if isinstance(validation, dict):
        validation = {
            name: check_set(rows, columns, f"the set {name!r}", needs_labels) for name, rows in validation.items()
        }
    elif validation is not None:
        validation = check_set(validation, columns, "the validation data", needs_labels)
    return Rows(columns, train, validation, stream, group)


def split_rows(rows: Rows, args: Any, objective: Objective) -> Rows:
    """Of labelled rows: settle the classes and the environments, and hold some out if there is no validation set."""
    if rows.train is not None:
        labels, has_sets = list(values(rows.train, LABEL)), rows.columns.has_label_sets
        if has_sets and args.balance_labels:
            raise InvRatError("`balance_labels` weighs rows by their one class. Leave it out with several labels.")
        with judged_by(rows.train, rows.stream):
            classes = names_in(labels, rows.columns)
            environments = environment_names(rows.train, objective, rows.columns)
        compared = list(values(rows.train, ENV)) if objective.needs_environments else []
        if has_sets:
            warnings = label_set_warnings(Counter(chain.from_iterable(map(members, labels))))
        else:
            warnings = label_warnings(labels, compared, args.balance_labels)
        for warning in warnings:
            logger.warning(warning)
        share, strata = args.validation_share * (rows.validation is None), rarest_labels(labels) if has_sets else None
        train, held_out = hold_out(rows.train, share, args.split_seed, rows.group, strata)
        _log_sizes(train, has_sets)
        summary = RowsSummary(len(train), classes, environments, rows.columns.names, _typical_sentences(train))
        validation = rows.validation if held_out is None else held_out
        rows = replace(rows, train=train, validation=validation, held_out=held_out, summary=summary)
    facts = {
        "has_validation": rows.validation is not None,
        "validation_has_environments": has_environments(rows.validation),
    }
    return replace(rows, summary=replace(rows.summary, **facts))  # type: ignore[arg-type]


def _typical_sentences(train: Dataset) -> float:
    texts = train[:: len(train) // 200 + 1][TEXT] if TEXT in train.column_names else [""]
    return median(sentence_counts(texts))


def _check_streaming(args: Any, needs_labels: bool) -> None:
    if not needs_labels:
        raise InvRatError("The classifier answers all rows before training starts. Leave out `streaming`.")
    if args.max_steps <= 0:
        raise InvRatError("A stream has no length, so say how long to train with `max_steps`.")
    if args.dataloader_num_workers > 1 or args.group_column or args.weight_column:
        raise InvRatError(
            "A stream takes no `group_column` or `weight_column`, and `dataloader_num_workers` of at most 1."
        )


def _log_sizes(train: Dataset, has_sets: bool) -> None:
    if has_sets:
        logger.info(f"Training rows per label: {_tally(chain.from_iterable(map(members, values(train, LABEL))))}")
    else:
        logger.info(f"Training rows per class: {_tally(values(train, LABEL))}")
    if ENV in train.column_names and any(values(train, ENV)):
        logger.info(f"Training rows per environment: {_tally(values(train, ENV))}")


def _tally(names: Iterable[str], shown: int = 10) -> str:
    counts = Counter(names).most_common()
    more = f" and {len(counts) - shown} more" if len(counts) > shown else ""
    return ", ".join(f"{value!r} {count}" for value, count in counts[:shown]) + more
