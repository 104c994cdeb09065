"""What the commands that use a saved model have in common."""

from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from datasets import Dataset
from transformers import AutoConfig, AutoTokenizer

from ..configuration import InvRatConfig
from ..data.columns import IMAGE, TEXT, Columns, find_column, require_column
from ..data.reading import ReadOptions, Source
from ..errors import InvRatError, option, require_at_least
from ..evaluation.answers import columns_for
from ..modeling import InvRatModel
from ..pipeline import DEFAULT_BATCH_SIZE, RationaleExtractionPipeline


@dataclass
class PipelineOptions:
    text_column: str | None = option(None, "Defaults to the name used in training, else to text.")
    image_column: str | None = option(None, "Defaults to the name used in training, else to image.")
    batch_size: int = option(DEFAULT_BATCH_SIZE, "Rows at a time.")
    device: str | None = option(None, "Such as cpu or cuda:0. Defaults to the best one present.")

    def __post_init__(self) -> None:
        require_at_least("batch_size", self.batch_size, 1)


@dataclass
class ScoringOptions(PipelineOptions):
    label_column: str | None = option(None, "Defaults to the name used in training, else to label.")
    env_column: str | None = option(None, "Defaults to the name used in training, else to env.")


def open_source(
    model: InvRatModel, file: str, options: PipelineOptions, reading: ReadOptions, **settings: Any
) -> Source:
    names = {role: likely_names(model, role, given) for role, given in _given_columns(model, options).items()}
    expected = [*chain(*names.values()), *model.processor.names]
    return Source(file, expected, reading, image_columns=names.get(IMAGE, ()), **settings)


def columns_in(model: InvRatModel, names: list[str], options: PipelineOptions, source: str) -> Columns:
    """Which of a file's columns hold what the model was trained on."""
    given = _given_columns(model, options)
    chosen: dict[str, Any] = {role: _choose_column(model, role, own, names, source) for role, own in given.items()}
    return columns_for(model, Columns(**chosen))


def _given_columns(model: InvRatModel, options: PipelineOptions) -> dict[str, str | None]:
    flags = {role: f"{role}_column" for role in Columns(kind=model.config.kind).names}
    return {role: getattr(options, flag) for role, flag in flags.items() if hasattr(options, flag)}


def read_for(model: InvRatModel, file: str, options: ScoringOptions, reading: ReadOptions) -> tuple[Dataset, Columns]:
    rows = open_source(model, file, options, reading).dataset()
    columns = columns_in(model, rows.column_names, options, file)
    if options.label_column is None and {"input_label", "score"} <= set(rows.column_names):
        raise InvRatError(f"{file} looks like the output of `invrat explain`. Set --label_column input_label.")
    return rows, columns


def load_pipeline(name: str, options: PipelineOptions, classifier: str | None = None) -> RationaleExtractionPipeline:
    model = load_model(name, classifier)
    return RationaleExtractionPipeline(model=model, batch_size=options.batch_size, device=options.device)


def inputs_of(model: InvRatModel) -> tuple[str, ...]:
    """Equal for models that read the same."""
    return model.config.kind, *model.processor.names


def likely_names(model: InvRatModel, role: str, given: str | None) -> list[str]:
    """What the text, image, label or env column may be called, likeliest first."""
    return [given] if given else [(model.config.columns or {}).get(role, role), role]


def _choose_column(model: InvRatModel, role: str, given: str | None, names: list[str], source: str) -> str:
    if given:
        return require_column(names, given, f"{role}_column", source)
    return next((found for name in likely_names(model, role, None) if (found := find_column(names, name))), role)


def load_model(name: str, classifier: str | None = None) -> InvRatModel:
    """With its tokenizer."""
    repair = "Give the --output_dir of `invrat train`, or the Hub id of such a model."
    if Path(name).exists() and not Path(name, "config.json").is_file():
        raise InvRatError(f"There is no saved model in {name}. {repair}")
    try:
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        if not isinstance(config, InvRatConfig):
            raise InvRatError(f"{name} is a {config.model_type} model, which gives no rationales. {repair}")
        classifier = None if config.frozen_predictor else classifier  # it is in the checkpoint
        model = InvRatModel.from_pretrained(name, config=config, use_safetensors=True, classifier=classifier)
        if config.kind == TEXT:
            model.tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        return model
    except InvRatError:
        raise
    except (OSError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise InvRatError(f"Could not load the model {name!r}. {repair} ({reason})") from error
