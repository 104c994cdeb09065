"""The untrained model that `invrat train` starts from, shaped to the training rows."""

from contextlib import nullcontext
from dataclasses import asdict, replace
from typing import Any

from datasets import Dataset, IterableDataset
from transformers import set_seed

from ..data.columns import IMAGE, LABEL, TABLE, TEXT, Columns, find_column, label_column, require_column
from ..data.labels import class_names, label_numbers
from ..data.skipped import LINE
from ..data.spooling import values
from ..data.standard import standardise
from ..data.truths import TRUTHS, is_listing
from ..errors import InvRatError
from ..modeling import InvRatModel
from ..training.arguments import InvRatTrainingArguments
from ..training.streaming import first_pool
from .train_options import ModelOptions

SOURCE = "the training data"
KEYWORDS = {TEXT: "texts", TABLE: "rows", IMAGE: "images"}  # of `from_encoder`


def first_model(
    splits: dict[str, Any], columns: Columns, options: ModelOptions, args: InvRatTrainingArguments, needs_labels: bool
) -> InvRatModel:
    settings: dict[str, Any] = {name: value for name, value in asdict(options).items() if value is not None}
    is_stream = isinstance(splits["train"], IterableDataset)
    with first_pool(splits["train"]) if is_stream else nullcontext(splits["train"]) as train:
        if columns.kind == TABLE:
            columns = replace(columns, features=_features(train, columns, settings.pop("ignore_columns", ()), args))
        rows = standardise(train, columns, SOURCE, needs_labels)
        if columns.kind == TEXT and not (TEXT in rows.column_names and any(map(str.strip, values(rows, TEXT)))):
            raise InvRatError(f"Column {columns.text!r} of {SOURCE} holds no text. Check --text_column.")
        if options.classifier is None:
            settings["id2label"] = dict(enumerate(class_names(list(values(rows, LABEL)))))
    set_seed(args.seed)
    settings[KEYWORDS[columns.kind]] = values(rows, columns.kind)
    model = InvRatModel.from_encoder(**settings)
    if "test" in splits:  # a mistake in it should show now, not after training
        test = standardise(splits["test"], columns, "the test data", needs_labels)
        if needs_labels and options.classifier is None:
            label_numbers(list(values(test, LABEL)), model.config.id2label, False)
    return model


def _features(rows: Dataset, columns: Columns, ignored: list[str], args: InvRatTrainingArguments) -> list[str]:
    names = rows.column_names
    others = {LINE, label_column(names, columns.label), find_column(names, columns.env)}
    listed = (own for name in ignored for own in ([name] if find_column(names, name) else name.split(",")))
    others |= {require_column(names, name, "ignore_columns", SOURCE) for name in listed}
    others |= {find_column(names, args.group_column)} if args.group_column else set()
    others |= {name for name in TRUTHS if name in names and any(map(is_listing, values(rows, name)))}
    if not (features := [name for name in names if name not in others]):
        raise InvRatError("The table has no column besides its label and environment. Add the features.")
    return features
