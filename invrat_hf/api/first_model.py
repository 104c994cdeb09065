"""The untrained model that `train` starts from, shaped to the training rows."""

from typing import Any

from transformers import set_seed

from ..data.columns import IMAGE, LABEL, RECORD, TABLE, TEXT
from ..data.label_sets import names_in
from ..data.spooling import sample_of, values
from ..errors import InvRatError
from ..model.modeling import InvRatModel
from ..options import ModelOptions
from ..training.rows import SOURCE, Rows
from ..training.streaming import judged_by
from .default_encoder import default_encoder, pair_encoder, photograph_encoder

KEYWORDS = {TEXT: "texts", TABLE: "rows", IMAGE: "images"}  # of `from_encoder`
READ_ALREADY = ("ignore_columns", "feature_columns")
DESCRIBED_ROWS = 100_000  # of a table, from which an additive model's bins are drawn


def first_model(rows: Rows, options: ModelOptions, bans: list[str], seed: int, show_progress: bool) -> InvRatModel:
    kind, train = rows.columns.kind, rows.train
    assert train is not None
    settings: dict[str, Any] = {
        name: value for name, value in vars(options).items() if value is not None and name not in READ_ALREADY
    }
    with judged_by(train, rows.stream):
        if kind.has_tokens and not (TEXT in train.column_names and any(map(str.strip, values(train, TEXT)))):
            raise InvRatError(f"Column {rows.columns.text!r} of {SOURCE} holds no text. Check `text_column`.")
        if options.classifier is None:
            settings["id2label"] = dict(enumerate(names_in(list(values(train, LABEL)), rows.columns)))
    if options.encoder is None:
        default: Any = photograph_encoder if kind.has_pixels else pair_encoder if kind.has_pair else default_encoder
        settings |= default(values(train.shuffle(0, keep_in_memory=True), kind.name), show_progress)
    set_seed(seed)
    if kind.is_additive:
        train = sample_of(train, DESCRIBED_ROWS)
    if kind.has_pair:
        settings["reads_pairs"] = True
    elif kind.has_other_columns:
        settings["text_columns"] = list(rows.columns.texts)
        settings["rows"] = values(sample_of(train, DESCRIBED_ROWS), RECORD) if rows.columns.features else None
    settings[KEYWORDS[kind.name]] = values(train, kind.name)
    return InvRatModel.from_encoder(**settings, banned_terms=bans or None)
