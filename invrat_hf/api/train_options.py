"""Check the keywords of `train`, read the rows that they name, and choose the defaults that suit those."""

import logging
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from datasets import Dataset

from ..data.cells import categories, has_labels, labelled
from ..data.columns import ENV, IMAGE, Columns, find_column
from ..data.inputs import as_pairs, is_table, with_columns_beside
from ..data.label_forms import label_form
from ..data.reading import Source
from ..data.splits import marked_splits, split_column, split_of
from ..errors import InvRatError
from ..model.configuration import TRAINED_INSTEAD
from ..model.encoders.gru import GRUEncoderConfig, prefers_cpu
from ..model.from_encoder import ADDITIVE, CNN, GRU, MLP, kind_read_by
from ..model.inputs.frames import category_columns
from ..model.inputs.kinds import PHOTOGRAPHS, check_problem_type, text_kind
from ..options import (
    BanOptions,
    DataOptions,
    EnvironmentOptions,
    ModelOptions,
    PresetOption,
    ReadOptions,
)
from ..training.arguments import InvRatTrainingArguments
from ..training.best_checkpoint import RULE
from ..training.plan import with_preset
from .default_encoder import are_photographs, needs_trained_encoder, suggests_trained_encoder
from .keywords import grouped

logger = logging.getLogger(__name__)


TABULAR = (ADDITIVE, MLP)
ASKS_FOR_INVARIANCE = ("objective", "invariance", "preset")


class TrainOptions(NamedTuple):
    data: DataOptions
    reading: ReadOptions
    building: EnvironmentOptions
    model: ModelOptions
    bans: BanOptions
    args: InvRatTrainingArguments
    needs_training: str | None  # a setting that only a trained encoder takes
    suggests_training: str | None  # that, or one that only a trained encoder gives an effect
    wants_invariance: bool  # or it is used only if the rows turn out to have environments


TRAIN_GROUPS = (PresetOption, *list(TrainOptions.__annotations__.values())[:-3])


def train_options(keywords: dict[str, Any]) -> TrainOptions:
    """Check the keywords of `train`. What depends on the rows is left to `settle_defaults`."""
    needs_training, suggests_training = needs_trained_encoder(keywords), suggests_trained_encoder(keywords)
    is_gru = keywords.get("encoder") == GRU or (keywords.get("encoder") is None and suggests_training)
    device = {"use_cpu": True} if is_gru and prefers_cpu(GRUEncoderConfig) else {}
    groups = grouped(with_preset(device | keywords, keywords.get("preset")), *TRAIN_GROUPS)[1:]
    options = TrainOptions._make(
        [*groups, needs_training, suggests_training, any(map(keywords.get, ASKS_FOR_INVARIANCE))]
    )
    model = options.model
    is_named = model.encoder is not None or model.freeze_encoder
    if is_named and model.is_solved:
        _check_frozen(options)
    if options.data.streaming and options.building.chosen:
        raise InvRatError(f"{options.building.chosen[0]} needs all rows at once. Leave out `streaming`.")
    if not (metric := options.args.metric_for_best_model or RULE).endswith((RULE, "accuracy", "macro_f1", "loss")):
        raise InvRatError(
            f"There is no metric {metric!r}. Set `metric_for_best_model` to {RULE}, loss, accuracy, macro_f1, "
            "worst_env_accuracy or worst_env_macro_f1."
        )
    return options


def _check_frozen(options: TrainOptions) -> None:
    if keyword := options.needs_training:
        raise InvRatError(f"This encoder is not trained, and does not take this `{keyword}`. {TRAINED_INSTEAD}")


def settle_defaults(options: TrainOptions, train: Any, has_images: bool) -> Columns:
    """Choose the kind of input, the encoder and the objective that suit the rows. A pretrained default stays None."""
    model, columns = options.model, options.args.columns
    if has_images and model.encoder is None:
        images = (row[str(find_column(list(row), columns.image))] for row in train)
        model.encoder = None if not options.suggests_training and are_photographs(images) else CNN
    elif has_images and model.encoder != CNN:
        model.freeze_encoder = True
        _check_frozen(options)
    elif model.encoder is None and not model.freeze_encoder:
        is_plain = not (options.data.streaming or model.feature_columns)
        if is_plain and is_table(train, columns, model.ignore_columns or ()):
            model.encoder = MLP if options.suggests_training else ADDITIVE
            logger.info(f"There is no column of texts, so this is read as a table, with `encoder={model.encoder!r}`.")
        elif keyword := options.suggests_training:
            logger.warning(
                f"Only a trained encoder takes this `{keyword}`, so a GRU is trained in place of the pretrained "
                "default, which is usually far more accurate. Leave it out, or add `encoder='gru'`."
            )
            model.encoder = GRU
    model.check_against_encoder(("patch_size",) if has_images else ("patch_size", "image_size"), (CNN,))
    of_tables = ("ignore_columns",) if model.feature_columns else ("ignore_columns", "categorical_columns")
    model.check_against_encoder(of_tables, TABULAR)
    kind = PHOTOGRAPHS if has_images and model.encoder != CNN else kind_read_by(model.encoder)
    columns, named_pair = replace(columns, kind=kind, problem_type=model.problem_type), options.args.text_pair_column
    names = train.column_names if isinstance(train, Dataset) else list(next(iter(train), ()))
    if kind.has_tokens and (named_pair or not model.feature_columns):
        columns = as_pairs(columns, names, named_pair, "the training data")
    is_frozen_text = model.is_solved and kind.has_tokens
    form = text_kind(is_frozen_text, columns.kind.has_pair, bool(model.feature_columns))
    check_problem_type(form, model.problem_type)
    if model.feature_columns:
        named, categorical = model.feature_columns, model.categorical_columns or ()
        columns = with_columns_beside(train, columns, named, categorical, "the training data")
        logger.info(f"The texts are {list(columns.texts)}, and the features beside them {list(columns.features)}.")
        if len(columns.texts) == 2:
            logger.warning(
                f"The two texts each vote alone. If the label is about how they relate, give `text_pair_column="
                f"{columns.texts[1]!r}` in place of that one of `feature_columns`."
            )
    if columns.kind.has_features or columns.features:
        for frame in (options.data.dataset_name, options.data.train_file):
            model.categorical_columns = [*(model.categorical_columns or ()), *category_columns(frame)]
    if model.categorical_columns and isinstance(train, Dataset):
        model.categorical_columns = [
            find_column(train.column_names, name) or name for name in model.categorical_columns
        ]
    if not (options.wants_invariance or _has_environments(options, train, names)):
        options.args.objective = kind.defaults.objective
        if not options.building.has_suspect:
            logger.info(
                "There are no environments, so this trains without invariance. With `env_column` (where each row came "
                "from) or `suspect_column`, it would also learn to ignore shortcuts."
            )
    return columns


def _has_environments(options: TrainOptions, train: Any, names: list[str]) -> bool:
    """Say whether the rows have environments or will be given some. A suspect of fitted votes is an offset instead."""
    building = options.building.without_suspects() if options.model.is_solved else options.building
    if building.chosen or options.args.env_column != ENV:
        return True
    column = find_column(names, ENV)
    return column is not None and (
        not isinstance(train, Dataset) or any(categories(train, column, "the data", quiet=True))
    )


def open_splits(data: DataOptions, reading: ReadOptions, columns: Columns) -> dict[str, Source]:
    """Find where each split's rows are."""

    def source(given: Any) -> Source:
        settings: dict[str, Any] = {"config": data.dataset_config_name, "streaming": data.streaming}
        return Source(given, columns.expected, reading, image_columns=columns.image_columns, **settings)

    whole = source(data.dataset_name if data.train_file is None else data.train_file)
    sources = {"train": whole}
    if set(whole.splits) - {"train"} and (data.train_file is None or not whole.request.part):
        sources = {name: whole.split(name) for name in ("validation", "test") if name in whole.splits}
        sources["train"] = whole.split(whole.request.part or "train")
    files = {"validation": data.validation_file, "test": data.test_file}
    sources |= {name: source(path) for name, path in files.items() if path is not None}
    used = {opened.request.part for opened in sources.values()} | {"train"}
    if unused := [name for name in sources["train"].splits if name not in used and name not in sources]:
        logger.warning(f"The splits {unused} are not used. Name one as in `validation_file='NAME::{unused[0]}'`.")
    return sources


def find_images(sources: dict[str, Source], columns: Columns) -> bool:
    """Say whether the rows have images and no text. If so, the sources read them as images."""
    names = sources["train"].column_names()
    if has_images := bool(
        find_column(names, columns.image) and (columns.image != IMAGE or not find_column(names, columns.text))
    ):
        for source in sources.values():
            source.image_columns = [columns.image]
    return has_images


def read_splits(
    sources: dict[str, Source], streaming: bool, named: Collection[str | None]
) -> dict[str, tuple[Any, str]]:
    """Return each split's rows, and what messages call them. `named` are the columns that the user gave a role."""
    train = sources.pop("train")
    splits = {"train": (train.stream().filter(partial(_trains, named)), "")} if streaming else _split(train, named)
    for name, opened in sources.items():
        rows = opened.rows_for([name], named)
        logger.info(f"Read {len(rows):,} rows from {opened.name}.")
        splits[name] = rows, opened.name
    return splits


def _split(source: Source, named: Collection[str | None]) -> dict[str, tuple[Any, str]]:
    rows = source.dataset()
    logger.info(f"Read {len(rows):,} rows from {source.name}.")
    splits = marked_splits(rows, source.name, named) or {"train": rows}
    if "train" not in splits:
        raise InvRatError(f"The column split marks no row of {source.name} as train. To train on them, remove it.")
    if len(splits) > 1:
        sizes = ", ".join(f"{len(part):,} {name}" for name, part in splits.items())
        logger.info(f"Its column split is followed: {sizes}.")
    return {name: (splits[name], source.name) for name in sorted(splits, key=lambda name: name != "train")}


def _trains(named: Collection[str | None], row: dict[str, Any]) -> bool:
    return (column := split_column(list(row), named)) is None or split_of(row[column]) in (None, "train")


def labelled_splits(splits: dict[str, tuple[Any, str]], columns: Columns) -> dict[str, Any]:
    """Read each split's labels. Those of the training rows, which come first, tell how the others' are set apart."""
    found, form = {}, label_form(columns)
    for name, (rows, source) in splits.items():
        if not isinstance(rows, Dataset):
            found[name] = rows
            continue
        rows = form.with_read_labels(rows, columns, source, is_scored=name != "train")
        if name != "test" or has_labels(rows, columns.label):
            found[name] = labelled(rows, columns.label, source)
        else:
            logger.warning(f"The test data has no labels in column {columns.label!r}, so it will not be scored.")
        if name == "train":
            columns.known_labels = form.known_labels(found[name], columns)
    return found
