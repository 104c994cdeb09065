"""The keywords of `train`."""

import logging
from dataclasses import replace
from typing import Any, NamedTuple

from datasets import Dataset

from ..data.cells import categories
from ..data.columns import ENV, Columns, find_column
from ..data.inputs import as_pairs, is_table, with_columns_beside
from ..errors import InvRatError
from ..model.configuration import TRAINED_INSTEAD
from ..model.encoders.gru import GRUEncoderConfig, prefers_cpu
from ..model.from_encoder import ADDITIVE, CNN, GRU, MLP, check_form, kind_read_by
from ..model.inputs.frames import category_columns
from ..model.inputs.kinds import PHOTOGRAPHS
from ..options import (
    BanOptions,
    DataOptions,
    EnvironmentOptions,
    ModelOptions,
    PresetOption,
    ReadOptions,
    SearchOptions,
)
from ..training.arguments import InvRatTrainingArguments
from ..training.best_checkpoint import RULE
from ..training.plan import with_preset
from .default_encoder import are_photographs, needs_trained_encoder
from .keywords import grouped

logger = logging.getLogger(__name__)

TABULAR = (ADDITIVE, MLP)
ASKS_FOR_INVARIANCE = ("objective", "invariance", "preset", "search_gap_weight")


class TrainOptions(NamedTuple):
    data: DataOptions
    reading: ReadOptions
    building: EnvironmentOptions
    model: ModelOptions
    bans: BanOptions
    search: SearchOptions
    args: InvRatTrainingArguments
    needs_training: str | None  # a setting that only a trained encoder takes
    wants_invariance: bool  # or it is used only if the rows turn out to have environments


TRAIN_GROUPS = (PresetOption, *list(TrainOptions.__annotations__.values())[:-2])


def train_options(keywords: dict[str, Any]) -> TrainOptions:
    """Check the keywords of `train`. What depends on the rows is left to `settle_defaults`."""
    needs_training = needs_trained_encoder(keywords)
    is_gru = keywords.get("encoder") == GRU or (keywords.get("encoder") is None and needs_training)
    device = {"use_cpu": True} if is_gru and prefers_cpu(GRUEncoderConfig) else {}
    groups = grouped(with_preset(device | keywords, keywords.get("preset")), *TRAIN_GROUPS)[1:]
    options = TrainOptions._make([*groups, needs_training, any(map(keywords.get, ASKS_FOR_INVARIANCE))])
    model = options.model
    is_named = model.encoder is not None or model.freeze_encoder
    if is_named and model.casts_votes:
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
        model.encoder = None if not options.needs_training and are_photographs(images) else CNN
    elif has_images and model.encoder != CNN:
        model.freeze_encoder = True
        _check_frozen(options)
    elif model.encoder is None and not model.freeze_encoder:
        is_plain = not (options.data.streaming or model.feature_columns)
        if is_plain and is_table(train, columns, model.ignore_columns or ()):
            model.encoder = MLP if options.needs_training else ADDITIVE
            logger.info(f"There is no column of texts, so this is read as a table, with `encoder={model.encoder!r}`.")
        elif keyword := options.needs_training:
            logger.info(f"The encoder is the GRU, since the default one does not take this `{keyword}`.")
            model.encoder = GRU
    model.check_against_encoder(("patch_size", *["image_size"] * (not has_images)), (CNN,))
    model.check_against_encoder(("ignore_columns", *["categorical_columns"] * (not model.feature_columns)), TABULAR)
    kind = PHOTOGRAPHS if has_images and model.encoder != CNN else kind_read_by(model.encoder)
    columns, named_pair = replace(columns, kind=kind, problem_type=model.problem_type), options.args.text_pair_column
    names = train.column_names if isinstance(train, Dataset) else list(next(iter(train), ()))
    if kind.has_tokens and (named_pair or not model.feature_columns):
        columns = as_pairs(columns, names, named_pair, "the training data")
    form = {
        "problem_type": model.problem_type,
        "text_columns": model.feature_columns,
        "reads_pairs": columns.kind.has_pair,
    }
    check_form(form, model.casts_votes and kind.has_tokens)
    if model.feature_columns:
        named, categorical = model.feature_columns, model.categorical_columns or ()
        columns = with_columns_beside(train, columns, named, categorical, "the training data")
        logger.info(f"The texts are {list(columns.texts)}, and the features beside them {list(columns.features)}.")
        if len(columns.texts) == 2:
            logger.warning(
                f"The two texts each vote alone. If the label is about how they relate, give `text_pair_column="
                f"{columns.texts[1]!r}` in place of that one of `feature_columns`."
            )
    for frame in (
        (options.data.dataset_name, options.data.train_file) if columns.kind.has_features or columns.features else ()
    ):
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
    building = options.building.without_suspects() if options.model.casts_votes else options.building
    if building.chosen or options.args.env_column != ENV:
        return True
    column = find_column(names, ENV)
    return column is not None and (
        not isinstance(train, Dataset) or any(categories(train, column, "the data", quiet=True))
    )
