"""The keywords of `train`."""

import logging
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from datasets import Dataset

from ..data.columns import Columns, find_column
from ..data.inputs import as_pairs, is_table, with_columns_beside
from ..data.reading import ReadOptions
from ..errors import InvRatError, option, require_choice
from ..model.configuration import TRAINED_INSTEAD
from ..model.encoders.gru import GRUEncoderConfig, prefers_cpu
from ..model.from_encoder import ADDITIVE, CNN, GRU, MLP, NGRAMS, check_form, kind_read_by
from ..model.inputs.frames import category_columns
from ..model.inputs.kinds import PHOTOGRAPHS
from ..model.inputs.problem_types import PROBLEM_TYPES, SINGLE_LABEL
from ..model.registry import IMPUTERS
from ..training.arguments import InvRatTrainingArguments
from ..training.best_checkpoint import RULE
from ..training.plan import PRESETS, with_preset
from .bans import BanOptions
from .default_encoder import are_photographs, needs_trained_encoder, table_encoder
from .environment_options import EnvironmentOptions
from .keywords import grouped
from .search import SearchOptions

logger = logging.getLogger(__name__)

TABULAR = (ADDITIVE, MLP)


@dataclass
class DataOptions:
    train_file: str | None = option(None, "A CSV, TSV, JSON, Parquet or xlsx file, or a dataset's folder or Hub id.")
    validation_file: str | None = option(None, "Without one, a stratified share of the training rows is held out.")
    test_file: str | None = option(None, "Scored once, after training.")
    dataset_name: str | None = option(None, "A Hub id or dataset folder, in place of train_file.")
    dataset_config_name: str | None = option(None, "Which of that dataset's configurations to load.")
    streaming: bool = option(False, "Read the training rows as they are needed. It needs `max_steps`.")

    def __post_init__(self) -> None:
        if (self.train_file is None) == (self.dataset_name is None):
            raise InvRatError("Give the training data in one way: `train_file=FILE` or `dataset_name=NAME`.")


@dataclass
class ModelOptions:
    """Keywords of `InvRatModel.from_encoder`. None leaves the default of `InvRatConfig`."""

    encoder: str | None = option(
        None,
        "Defaults to what suits the rows. For texts ngrams (no download), gru, or a BERT-family encoder's Hub id or "
        "folder; for tables additive or mlp; for images cnn, or a vision transformer's Hub id or folder.",
    )
    freeze_encoder: bool = option(
        False, "Read each unit once with the named encoder as it is, and do not fine-tune it."
    )
    embeddings: str | None = option(
        None, "The GRU's first word vectors: a GloVe-format file, owner/repository/file, or an encoder to borrow from."
    )
    freeze_embeddings: bool = option(False, "Leave the word vectors as they are.")
    hidden_size: int | None = option(
        None, "The GRU's width, both directions together (96), or the MLP's or CNN's (128)."
    )
    about: str | None = option(
        None, "What the label is about, such as 'the staff and the service'. The rationales keep to that subject."
    )
    feature_columns: list[str] | None = option(None, "Columns that vote beside the text, or are read as further texts.")
    ignore_columns: list[str] | None = option(None, "A table's columns that are not features.")
    categorical_columns: list[str] | None = option(None, "A table's columns whose numbers are codes, and not sizes.")
    problem_type: str | None = option(
        None, "multi_label_classification, where a cell holds several labels. Lists are taken so without it."
    )
    image_size: int | None = option(
        None, "The longer side to which images are scaled. Defaults to 12 patches, or for cnn to their own, up to 128."
    )
    classifier: str | None = option(None, "A trained sequence classifier to explain, by Hub id or folder.")
    unit: str | None = option(None, "What is kept whole: sentence (for gru, phrase), phrase or word; patch or pixel.")
    patch_size: int | None = option(None, "A patch's side, in pixels (4).")
    sparsity: float | None = option(
        None, "The share to keep. Defaults to what settles the answer, or to 0.2 where an encoder is trained."
    )
    keep: int | None = option(None, "Keep this many units instead, such as 5 columns.")
    chunk_length: int | None = option(None, "Keep one run of this many words instead.")
    sampler: str | None = option(
        None, "settle, budget, threshold, subset, bernoulli or penalty. The default suits the rest."
    )
    imputer: str | None = option(None, f"What stands in for dropped units: {', '.join(IMPUTERS)}.")
    fill_value: float | None = option(None, "The constant imputers' value (0), in scaled units.")
    masked_lm: str | None = option(None, "A masked language model that fills in dropped words, by Hub id or folder.")
    sample_masks: bool = option(True, "Draw masks at random in training.")
    sparsity_weight: float | None = option(None, "The penalty and bernoulli samplers' weight on the share kept.")
    continuity_weight: float | None = option(None, "The penalty sampler's weight on scattered words (0.1).")
    shared_trunk: bool = option(True, "The agnostic and the aware head share one encoder.")
    dropout: float | None = option(None, "Dropout before the prediction head (0.2 for text, else 0).")

    @property
    def casts_votes(self) -> bool:
        return self.encoder in (None, NGRAMS, ADDITIVE) or self.freeze_encoder

    def __post_init__(self) -> None:
        sizes = [f"`{name}`" for name in ("sparsity", "keep", "chunk_length") if getattr(self, name) is not None]
        if len(sizes) > 1:
            raise InvRatError(f"{sizes[0]} and {sizes[1]} both set the rationale's size. Give one of them.")
        require_choice("problem_type", self.problem_type or SINGLE_LABEL, PROBLEM_TYPES)

    def check_against_encoder(self, settings: tuple[str, ...], encoders: tuple[str, ...]) -> None:
        if self.encoder not in encoders and (given := [name for name in settings if getattr(self, name) is not None]):
            raise InvRatError(f"`{given[0]}` goes with `encoder={encoders[0]!r}`. Add that, or leave it out.")


@dataclass
class PresetOption:
    preset: str | None = option(None, f"Start from these settings, which any others override: {', '.join(PRESETS)}.")


class TrainOptions(NamedTuple):
    data: DataOptions
    reading: ReadOptions
    building: EnvironmentOptions
    model: ModelOptions
    bans: BanOptions
    search: SearchOptions
    args: InvRatTrainingArguments


GROUPS = (PresetOption, *TrainOptions.__annotations__.values())


def train_options(keywords: dict[str, Any]) -> TrainOptions:
    is_gru = keywords.get("encoder") == GRU or (keywords.get("encoder") is None and needs_trained_encoder(keywords))
    device = {"use_cpu": True} if is_gru and prefers_cpu(GRUEncoderConfig) else {}
    options = TrainOptions(*grouped(with_preset(device | keywords, keywords.get("preset")), *GROUPS)[1:])
    model = options.model
    is_named = model.encoder is not None or model.freeze_encoder
    if is_named and model.casts_votes:
        _check_frozen(keywords)
    if options.data.streaming and options.building.chosen:
        raise InvRatError(f"{options.building.chosen[0]} needs all rows at once. Leave out `streaming`.")
    if not (metric := options.args.metric_for_best_model or RULE).endswith((RULE, "accuracy", "macro_f1", "loss")):
        raise InvRatError(
            f"There is no metric {metric!r}. Set `metric_for_best_model` to {RULE}, loss, accuracy, macro_f1, "
            "worst_env_accuracy or worst_env_macro_f1."
        )
    return options


def _check_frozen(keywords: dict[str, Any]) -> None:
    if keyword := needs_trained_encoder(keywords):
        raise InvRatError(f"This encoder is not trained, and does not take this `{keyword}`. {TRAINED_INSTEAD}")


def settle_encoder(options: TrainOptions, keywords: dict[str, Any], train: Any, has_images: bool) -> Columns:
    """Settle the kind of input and the encoder, from the keywords and the rows. A pretrained default stays None."""
    model, columns = options.model, options.args.columns
    if has_images and model.encoder is None:
        images = (row[str(find_column(list(row), columns.image))] for row in train)
        model.encoder = None if not needs_trained_encoder(keywords) and are_photographs(images) else CNN
    elif has_images and model.encoder != CNN:
        model.freeze_encoder = True
        _check_frozen(keywords)
    elif model.encoder is None and not model.freeze_encoder:
        is_plain = not (options.data.streaming or model.feature_columns)
        if is_plain and is_table(train, columns, model.ignore_columns or ()):
            model.encoder = table_encoder(keywords)
            logger.info(f"There is no column of texts, so this is read as a table, with `encoder={model.encoder!r}`.")
        elif keyword := needs_trained_encoder(keywords):
            logger.info(f"The encoder is the GRU, since the default one does not take this `{keyword}`.")
            model.encoder = GRU
    model.check_against_encoder(("patch_size", *["image_size"] * (not has_images)), (CNN,))
    model.check_against_encoder(("ignore_columns", *["categorical_columns"] * (not model.feature_columns)), TABULAR)
    kind = PHOTOGRAPHS if has_images and model.encoder != CNN else kind_read_by(model.encoder)
    columns, named_pair = replace(columns, kind=kind, problem_type=model.problem_type), options.args.text_pair_column
    if kind.has_tokens and (named_pair or not model.feature_columns):
        names = train.column_names if isinstance(train, Dataset) else list(next(iter(train), ()))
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
    return columns
