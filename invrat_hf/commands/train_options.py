"""The flags of `invrat train`, from the command line or from a JSON or YAML file."""

import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import NamedTuple

import yaml
from transformers import TrainingArguments

from ..data.reading import ReadOptions
from ..encoder_loading import CNN, GRU, MLP
from ..errors import InvRatError, option
from ..parts import IMPUTERS
from ..training.arguments import InvRatTrainingArguments
from ..training.choosing import RULE
from .environment_options import EnvironmentOptions
from .parsing import Parser
from .presets import PRESETS, preset_flags
from .search import SearchOptions


@dataclass
class DataOptions:
    train_file: str | None = option(None, "A CSV, TSV, JSON, Parquet or xlsx file, or a dataset's folder or Hub id.")
    validation_file: str | None = option(None, "Without one, a stratified share of the training rows is held out.")
    test_file: str | None = option(None, "Scored once, after training.")
    dataset_name: str | None = option(None, "A Hub id or dataset folder, in place of train_file.")
    dataset_config_name: str | None = option(None, "Which of that dataset's configurations to load.")
    streaming: bool = option(False, "Read the training rows as they are needed. It needs --max_steps.")

    def __post_init__(self) -> None:
        if (self.train_file is None) == (self.dataset_name is None):
            raise InvRatError("Give the training data in one way: --train_file FILE or --dataset_name NAME.")


@dataclass
class ModelOptions:
    """Keywords of `InvRatModel.from_encoder`. None leaves the default of `InvRatConfig`."""

    encoder: str = option(
        GRU, "For text gru, or a BERT-family encoder's Hub id or folder; for tables mlp; for images cnn."
    )
    embeddings: str | None = option(
        None, "The GRU's first word vectors: a GloVe-format file, owner/repository/file, or an encoder to borrow from."
    )
    freeze_embeddings: bool = option(False, "Leave the word vectors as they are.")
    hidden_size: int | None = option(
        None, "The GRU's width, both directions together (96), or the MLP's or CNN's (128)."
    )
    ignore_columns: list[str] | None = option(None, "A table's columns that are not features.")
    image_size: int | None = option(
        None, "The longer side to which images are scaled. Defaults to their own, up to 128."
    )
    classifier: str | None = option(None, "A trained sequence classifier to explain, by Hub id or folder.")
    unit: str | None = option(None, "What is kept whole: phrase (the default), sentence or word; patch or pixel.")
    patch_size: int | None = option(None, "A patch's side, in pixels (4).")
    sparsity: float | None = option(None, "The share of each input to keep (0.2).")
    keep: int | None = option(None, "Keep this many units instead, such as 5 columns.")
    chunk_length: int | None = option(None, "Keep one run of this many words instead.")
    sampler: str | None = option(None, "budget, threshold, subset, bernoulli or penalty. The default suits the rest.")
    imputer: str | None = option(None, f"What stands in for dropped units: {', '.join(IMPUTERS)}.")
    fill_value: float | None = option(None, "The constant imputers' value (0), in scaled units.")
    masked_lm: str | None = option(None, "A masked language model that fills in dropped words, by Hub id or folder.")
    sample_masks: bool = option(True, "Draw masks at random in training.")
    sparsity_weight: float | None = option(None, "The penalty and bernoulli samplers' weight on the share kept.")
    continuity_weight: float | None = option(None, "The penalty sampler's weight on scattered words (0.1).")
    shared_trunk: bool = option(True, "The agnostic and the aware head share one encoder.")
    dropout: float | None = option(None, "Dropout before the prediction head (0.2 for text, else 0).")

    def __post_init__(self) -> None:
        sizes = [f"--{name}" for name in ("sparsity", "keep", "chunk_length") if getattr(self, name) is not None]
        if len(sizes) > 1:
            raise InvRatError(f"{sizes[0]} and {sizes[1]} both set the rationale's size. Give one of them.")
        for setting, encoder in (("ignore_columns", MLP), ("image_size", CNN), ("patch_size", CNN)):
            if getattr(self, setting) is not None and self.encoder != encoder:
                raise InvRatError(f"--{setting} goes with --encoder {encoder}. Add that, or leave it out.")


@dataclass
class PresetOption:
    preset: str | None = option(None, f"Start from these settings, which other flags override: {', '.join(PRESETS)}.")


class TrainOptions(NamedTuple):
    data: DataOptions
    reading: ReadOptions
    building: EnvironmentOptions
    model: ModelOptions
    search: SearchOptions
    args: InvRatTrainingArguments


def parse(arguments: list[str]) -> TrainOptions:
    """A first argument that is not a flag names a settings file. Flags after it override the file."""
    if arguments and not arguments[0].startswith("-"):
        arguments = _flags_in(Path(arguments[0])) + arguments[1:]
    parser = Parser(
        "train",
        PresetOption,
        *TrainOptions.__annotations__.values(),
        usage="invrat train [SETTINGS.json | SETTINGS.yaml] --train_file FILE --output_dir FOLDER [options]",
    )
    upstream = {own.name for own in fields(TrainingArguments)} - {
        "output_dir",
        *InvRatTrainingArguments.__annotations__,
    }
    parser.list_last("the other options of Transformers' TrainingArguments", upstream)
    if (given := parser.parse_args(arguments)).preset:
        arguments = preset_flags(given.preset, given.chunk_length is not None) + arguments
    options = TrainOptions(*parser.parse(arguments)[1:])
    if options.data.streaming and options.building.chosen:
        raise InvRatError(f"{options.building.chosen[0]} needs all rows at once. Leave out --streaming.")
    if not (metric := options.args.metric_for_best_model or RULE).endswith((RULE, "accuracy", "macro_f1", "loss")):
        raise InvRatError(
            f"There is no metric {metric!r}. Set --metric_for_best_model to {RULE}, loss, accuracy, macro_f1, "
            "worst_env_accuracy or worst_env_macro_f1."
        )
    return options


def _flags_in(path: Path) -> list[str]:
    """A file's settings as flags, so that both are converted and checked alike."""
    if path.suffix not in (".json", ".yaml", ".yml"):
        raise InvRatError(f"{path} is not a JSON or YAML settings file. To train on it, write --train_file {path}.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        # BaseLoader keeps scalars as written; YAML proper reads 1:3:3 as the number 3783 and `no` as false.
        settings = json.loads(text) if path.suffix == ".json" else yaml.load(text, yaml.BaseLoader)
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise InvRatError(f"Could not read the settings in {path}: {error}") from error
    if not isinstance(settings, dict):
        raise InvRatError(f"{path} must map names to values, such as train_file: reviews.csv.")
    flags = []
    for name, value in settings.items():
        if value not in (None, "", "null", "~"):
            items = value if isinstance(value, list) else [value]
            flags += [f"--{name}", *(item if isinstance(item, str) else json.dumps(item) for item in items)]
    return flags
