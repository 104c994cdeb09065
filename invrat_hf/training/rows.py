"""The trainer's rows, whole or as a stream: checked once, and then split once."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from statistics import median
from typing import Any

import numpy as np
import torch
from datasets import ClassLabel, Dataset, Features

from ..data.cells import with_weights
from ..data.columns import ENV, LABEL, TEXT, WEIGHT, Columns, find_column, name_key, require_column
from ..data.inputs import as_rows, feature_columns, standardise
from ..data.labels import MAX_ENVIRONMENTS, too_many_environments
from ..data.layouts import layout_of
from ..data.sources import likely_source
from ..data.spans import RATIONALE
from ..data.splits import hold_out, marked_splits
from ..data.spooling import spool, values
from ..errors import InvRatError, some_of
from ..model.inputs.kinds import InputKind
from ..model.inputs.sentences import sentence_counts
from ..objectives import Objective
from ..recipes.encoding import is_encoded
from ..targets import Target, target_for
from .best_checkpoint import has_environments

logger = logging.getLogger(__name__)


POOL_ROWS = 10_000
SOURCE = "the training data"


def pools(stream: Any) -> Iterator[Dataset]:
    classes = {
        name: feature
        for name, feature in (getattr(stream, "features", None) or {}).items()
        if isinstance(feature, ClassLabel)
    }
    rows = iter(stream)
    while batch := list(islice(rows, POOL_ROWS)):
        pool = Dataset.from_list(batch)
        yield pool.cast(Features(pool.features | classes)) if classes else pool


def first_pool(stream: Any) -> Dataset:
    """The rows that stand for a whole stream."""
    return next(pools(stream), Dataset.from_list([]))


@contextmanager
def judged_by(pool: Dataset, stream: Any) -> Iterator[None]:
    """An error about a long stream's first rows says that it is about them."""
    try:
        yield
    except InvRatError as error:
        if stream is None or len(pool) < POOL_ROWS / 2:  # rows without a label are gone from it
            raise
        raise InvRatError(
            f"{error} (Judged by the stream's first {POOL_ROWS:,} rows: shuffle a sorted one.)"
        ) from error


class TrainingStream(torch.utils.data.IterableDataset[dict[str, Any]]):
    """Streams pools of rows. `arrange(pool, seed)` gives a pool's encoded rows in their order."""

    def __init__(self, stream: Any, arrange: Callable[[Dataset, tuple[int, int]], Iterator[dict[str, Any]]]) -> None:
        self.stream, self.arrange, self.epoch = stream, arrange, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch
        if hasattr(self.stream, "set_epoch"):
            self.stream.set_epoch(epoch)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for number, pool in enumerate(pools(self.stream)):
            yield from self.arrange(pool, (self.epoch, number))


def environment_names(rows: Dataset, objective: Objective, columns: Columns) -> list[str]:
    """The distinct environments, in the order of their numbers."""
    names, column = _names(rows), columns.env
    distinct = sorted({name for name in names if name is not None})
    if objective.needs_environments:
        if len(distinct) < 2:
            found = f"column {column!r} holds only {distinct[0]!r}" if distinct else f"it has no column {column!r}"
            raise InvRatError(_no_environments(objective.name, found, columns.kind))
        if None in names:
            raise InvRatError(
                f"{names.count(None)} training rows have nothing in column {column!r}. "
                "Fill it in, or merge them with the rare values: `env_min_rows=100`."
            )
        if too_many_environments(len(distinct), len(names)):
            raise InvRatError(
                f"Column {column!r} has {len(distinct):,} values in {len(names):,} rows. Environments need several "
                f"rows each, and the limit is {MAX_ENVIRONMENTS:,}. Bin numbers or dates with `env_bins`, merge rare "
                "values with `env_min_rows`, or name another column with `env_column`."
            )
    return distinct


def environment_numbers(rows: Dataset, known: Sequence[str], objective: Objective) -> np.ndarray:
    """Number each row by the `known` environments. Where none are needed, the other rows come after them."""
    names, places = _names(rows), {name_key(name): place for place, name in enumerate(known)}
    numbers = {name: places.get(name_key(name or ""), len(known)) for name in set(names)}
    if objective.needs_environments and (new := [name for name in numbers if numbers[name] == len(known)]):
        raise InvRatError(f"The environment {new[0]!r} is not among the stream's first rows. Shuffle the stream.")
    return np.array([numbers[name] for name in names])


def _names(rows: Dataset) -> list[str | None]:
    return list(values(rows, ENV)) if ENV in rows.column_names else [None] * len(rows)


def _no_environments(objective: str, found: str, kind: InputKind) -> str:
    ways = [
        "name a column that says where each row came from (site, author, product, year): `env_column=NAME`",
        "join files from different sources, and add a column that names the source",
        "name a column that you suspect of being a shortcut: `suspect_column=NAME`",
    ]
    if kind.has_tokens:
        ways += [
            "name a wording that you suspect: `suspect=REGEX` (`audit()` lists candidates)",
            "let a simple model's mistakes suggest them: `infer_environments`",
        ]
    return (
        f"The {objective} objective needs two or more environments in the training data, and {found}.\n"
        "Environments are groups of rows between which a shortcut's link to the label differs. To get them:\n"
        + "".join(f"  - {way}\n" for way in ways)
        + "Or train without environments, and without protection from shortcuts: "
        + f"`objective={kind.defaults.objective!r}`."
    )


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
    source_column: str | None = None  # of the user's, that could serve as the environment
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
    """Check and standardise the rows. A table's features default to all columns not `ignored` or `named`."""
    stream = train_dataset if isinstance(train_dataset, torch.utils.data.IterableDataset) else None
    train = group = source_column = None
    if stream is not None:
        _check_streaming(args, needs_labels)
    if train_dataset is not None:
        given = as_rows(train_dataset if stream is None else first_pool(stream), SOURCE)
        if set(marked_splits(given, SOURCE, [*columns.names.values(), args.group_column, *named])) - {"train"}:
            raise InvRatError(f"The column split marks some of {SOURCE} for validation or test. Leave those rows out.")
        if args.weight_column:
            given, ignored = with_weights(given, args.weight_column, SOURCE), [*ignored, args.weight_column, WEIGHT]
        group = args.group_column and require_column(given.column_names, args.group_column, "group_column", SOURCE)
        if not group:
            given, group = layout_of(columns).with_own_groups(given)
        if columns.kind.has_features and not columns.features:
            columns = replace(columns, features=feature_columns(given, columns, ignored, group, SOURCE))
        if leaked := [
            name
            for name in (columns.label, columns.env, args.weight_column)
            if name and find_column(columns.features, name)
        ]:
            raise InvRatError(f"The model takes {leaked[0]!r} for a feature. Build it with ignore_columns={leaked}.")
        kept = [WEIGHT, group] if group else [WEIGHT]
        if columns.kind.takes_marks and stream is None:
            kept.append(RATIONALE)
        train = standardise(given, columns, SOURCE, needs_labels, kept)
        if LABEL in train.column_names and len(train) == len(given):
            roles = [find_column(given.column_names, name) for name in (*columns.names.values(), "split")]
            source_column = likely_source(given, list(values(train, LABEL)), [*roles, *columns.texts], columns.features)
    if isinstance(validation, dict):
        validation = {
            name: check_set(rows, columns, f"the set {name!r}", needs_labels) for name, rows in validation.items()
        }
    elif validation is not None:
        validation = check_set(validation, columns, "the validation data", needs_labels)
    return Rows(columns, train, validation, stream, group, source_column)


def split_rows(rows: Rows, args: Any, objective: Objective) -> Rows:
    """Settle the classes and the environments, and hold some rows out if there is no validation set."""
    if rows.train is not None:
        labels, target = list(values(rows.train, LABEL)), target_for(rows.columns.problem_type)
        with judged_by(rows.train, rows.stream):
            classes = target.names(labels, rows.columns)
            environments = environment_names(rows.train, objective, rows.columns)
        compared = list(values(rows.train, ENV)) if objective.needs_environments else []
        for warning in target.warnings(labels, compared, args.balance_labels):
            logger.warning(warning)
        share = args.validation_share if rows.validation is None else 0
        train, held_out = hold_out(rows.train, share, args.split_seed, rows.group, target.strata(labels))
        _log_sizes(train, target)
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


def _log_sizes(train: Dataset, target: Target) -> None:
    logger.info(f"Training rows per label: {_tally(chain.from_iterable(map(target.members, values(train, LABEL))))}")
    if ENV in train.column_names and any(values(train, ENV)):
        logger.info(f"Training rows per environment: {_tally(values(train, ENV))}")


def _tally(names: Iterable[str]) -> str:
    return some_of([f"{value!r} {count}" for value, count in Counter(names).most_common()], 10)
