"""Read the old and the new rows of a diagnosis, with the columns that the model's own settings name."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas
from datasets import Dataset
from pandas import DataFrame

from ..auditing.columns import ColumnEvidence
from ..data.cells import categories, has_labels, labelled
from ..data.columns import ENV, LABEL, RECORD, TABLE, TEXT, Columns, commonest_spellings, find_column, name_key
from ..data.inputs import as_pairs, feature_columns, is_table, standardise
from ..data.labels import class_names
from ..data.reading import Source
from ..data.splits import equal_by_chance, row_keys
from ..data.spooling import sample_of, subset, values
from ..diagnosis.comparison import Comparison, PairComparison, TableComparison, TextComparison
from ..errors import InvRatError
from ..model.inputs.frames import category_columns
from ..model.inputs.kinds import TABLES, TEXT_PAIR, InputKind
from ..model.modeling import InvRatModel
from ..options import ComparisonOptions, ReadOptions
from .audit import columns_read_by, read_columns
from .labelled_file import changed_fields, refuse_pictures
from .own_keywords import SAFEGUARDS, own_keywords
from .saved_model import require_true_labels

logger = logging.getLogger(__name__)

FEWEST_ROWS = 30
MOST_OLD = 200_000
MOST_NEW = 20_000
NAME_OTHER_COLUMNS = (*SAFEGUARDS, "env_column", "env_ratings", "env_target_rating")


@dataclass
class OldAndNew:
    frame: DataFrame  # the inputs, the label and the columns with a role, under the user's names; the old rows first
    standard: Dataset  # the same rows
    is_new: np.ndarray
    columns: Columns
    names: list[str]  # of the files, as a command gives them
    new_as_given: Dataset  # with all their columns
    has_new_labels: bool
    keywords: dict[str, Any]  # by which `train` reads the frame
    file_keywords: dict[str, Any]  # by which a command reads the files
    own_keywords: dict[str, Any]  # the others with which the model was trained, if it is one of ours

    @property
    def kind(self) -> InputKind:
        return self.columns.kind

    @property
    def old(self) -> np.ndarray:
        return np.flatnonzero(~self.is_new)

    @property
    def new(self) -> np.ndarray:
        return np.flatnonzero(self.is_new)

    @cached_property
    def classes(self) -> list[str]:
        return sorted(set(self.frame[self.columns.label].dropna()))

    @cached_property
    def labels(self) -> np.ndarray:
        return pandas.Index(self.classes).get_indexer(self.frame[self.columns.label])

    @cached_property
    def comparison(self) -> Comparison:
        if self.kind.has_pair:
            return PairComparison(list(values(self.standard, RECORD)), self.is_new)
        if self.kind.has_tokens:
            return TextComparison(list(values(self.standard, TEXT)), self.is_new)
        processor = read_columns(self.standard, self.keywords.get("categorical_columns", []))
        evidence = ColumnEvidence(self.standard, processor, len(self.standard))
        return TableComparison(evidence, self.frame[list(self.columns.features)], self.is_new)

    def inputs(self, places: np.ndarray, model: Any) -> Any:
        """Return these rows' texts or pairs, or a frame of the columns that the model reads."""
        if self.kind.has_tokens:
            return self.standard[places.tolist()][RECORD if self.kind.has_pair else TEXT]
        return self.for_model(self.frame.iloc[places], model)

    def for_model(self, inputs: Any, model: Any) -> Any:
        return inputs if self.kind.has_tokens else columns_read_by(model, inputs, list(self.columns.features))

    def halves(self) -> np.ndarray:
        """Deal the rows into two, each with its share of every label. Return (rows,): True in one of them."""
        order = np.lexsort((np.random.default_rng(0).random(len(self.labels)), self.labels, self.is_new))
        return np.asarray(order.argsort() % 2 > 0)


def read_old_and_new(old: Any, new: Any, options: ComparisonOptions, reading: ReadOptions, model: Any) -> OldAndNew:
    """Read both sets of rows. In a file with a column `split`, the old are for training and the new for testing."""
    is_ours = isinstance(model, InvRatModel)
    trained = (model.config.columns or {}) if is_ours else {}
    typed = {role: getattr(options, f"{role}_column") for role in (TEXT, TEXT_PAIR, LABEL)}
    expected = [name for name in (*typed.values(), *trained.values(), TEXT, LABEL) if name]
    sources = [Source(given, expected, reading) for given in (old, new)]
    old_name, new_name = (source.name for source in sources)
    then = sample_of(sources[0].rows_for(["train"], expected), MOST_OLD)
    now = sample_of(sources[1].rows_for(["test", "validation"], expected), MOST_NEW)

    own = own_keywords(model, then.column_names) if is_ours else {}
    names = {role: given or find_column(then.column_names, trained.get(role, role)) for role, given in typed.items()}
    others = columns_with_a_role(own, then.column_names)
    ignored = [*(options.ignore_columns or ()), *own.pop("ignore_columns", ()), *others]
    columns = _columns_of(then, names, ignored, old_name)
    for rows, name in ((then, old_name), (now, new_name)):
        require_true_labels(rows.column_names, columns.label, options.label_column, name)

    has_new_labels = has_labels(now, columns.label)
    then = labelled(then, columns.label, old_name)
    now = labelled(now, columns.label, new_name) if has_new_labels else now
    standard = [standardise(then, columns, old_name, False), standardise(now, columns, new_name, False)]
    class_names(list(values(standard[0], LABEL)))
    frames = []
    for rows, read, kept, source in zip((then, now), standard, _first_copies(*standard), sources, strict=True):
        if kept.sum() < FEWEST_ROWS:
            raise InvRatError(
                f"{source.name} has {kept.sum()} rows of its own. To compare, give {FEWEST_ROWS} or more."
            )
        if repeats := (~kept).sum():
            logger.info(f"{repeats:,} rows of {source.name} repeat an earlier row, and are left out.")
        frames.append(_as_frame(read, rows, columns, others)[kept])
    frame = pandas.concat(frames, ignore_index=True)
    frame[columns.label] = frame[columns.label].map(commonest_spellings(frame[columns.label].dropna()))

    keywords: dict[str, Any] = {f"{role}_column": name for role, name in columns.names.items() if name != role}
    file_keywords = keywords | changed_fields(reading)
    file_keywords |= {
        name: given for name in ("ignore_columns", "categorical_columns") if (given := getattr(options, name))
    }
    categorical = [*own.pop("categorical_columns", ()), *(options.categorical_columns or ()), *category_columns(old)]
    if categorical := [name for name in dict.fromkeys(categorical) if find_column(columns.features, name)]:
        keywords["categorical_columns"] = categorical
    return OldAndNew(
        frame=frame,
        standard=standardise(frame.drop(columns=others).fillna({columns.label: "?"}), columns, "the rows", False),
        is_new=np.arange(len(frame)) >= len(frames[0]),
        columns=columns,
        names=[own.name if own.is_named else name for own, name in zip(sources, ("OLD", "NEW"), strict=True)],
        new_as_given=subset(now, kept),
        has_new_labels=has_new_labels,
        keywords=keywords,
        file_keywords=file_keywords,
        own_keywords={name: value for name, value in own.items() if name.removesuffix("_column") not in typed},
    )


def columns_with_a_role(own: dict[str, Any], names: Sequence[str]) -> list[str]:
    """List the columns that training needs besides the inputs and the label."""
    given = [] if "env_column" in own else [ENV]
    for keyword in own.keys() & set(NAME_OTHER_COLUMNS):
        given += own[keyword] if isinstance(own[keyword], list) else [own[keyword]]
    return sorted({found for name in given if (found := find_column(names, name))})


def _columns_of(rows: Dataset, names: dict[str, Any], ignored: Sequence[str], source: str) -> Columns:
    columns = Columns(names[TEXT] or TEXT, names[LABEL] or LABEL)
    if is_table(rows, columns, ignored):
        return replace(columns, kind=TABLES, features=feature_columns(rows, columns, ignored, None, source))
    refuse_pictures(rows.column_names, columns.text, source)
    return as_pairs(columns, rows.column_names, names[TEXT_PAIR], source)


def _first_copies(then: Dataset, now: Dataset) -> list[np.ndarray]:
    """Return True at the rows that no earlier one equals in its input and its label.

    A copy is no new evidence, and a copy of an old row would flatter the model.
    """
    keys = DataFrame({"input": np.concatenate([row_keys(then), row_keys(now)])})
    if LABEL in now.column_names:
        keys[LABEL] = [name_key(label) for rows in (then, now) for label in values(rows, LABEL)]
    return np.split(~keys.duplicated().to_numpy() | equal_by_chance(then), [len(then)])


def _as_frame(standard: Dataset, given: Dataset, columns: Columns, others: Sequence[str]) -> DataFrame:
    if columns.kind.has_features:
        frame = DataFrame(list(values(standard, TABLE)))
    elif columns.kind.has_pair:
        frame = DataFrame(list(values(standard, RECORD))).rename(columns=columns.names)
    else:
        frame = DataFrame({columns.text: list(values(standard, TEXT))})
    frame[columns.label] = list(values(standard, LABEL)) if LABEL in standard.column_names else None
    for name in others:
        if name not in frame and (found := find_column(given.column_names, name)):
            frame[name] = categories(given, found, "the rows", quiet=True)
    return frame
