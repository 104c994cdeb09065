"""What the commands that use a saved model have in common."""

import os
from itertools import chain
from pathlib import Path
from typing import Any

from datasets import Dataset
from transformers import AutoConfig

from ..data.columns import IMAGE, LABEL, Columns, find_column, flag_columns, require_column
from ..data.label_sets import with_label_sets
from ..data.reading import Source
from ..data.split_column import rows_for
from ..errors import InvRatError
from ..evaluation.answers import columns_for
from ..model.configuration import InvRatConfig
from ..model.modeling import InvRatModel
from ..model.pipeline import RationaleExtractionPipeline
from ..options import PipelineOptions, ReadOptions, ScoringOptions

Model = InvRatModel | str | os.PathLike[str]  # the object, a folder or a Hub id


def open_source(
    model: InvRatModel, data: Any, options: PipelineOptions, reading: ReadOptions, **settings: Any
) -> Source:
    names = {role: likely_names(model, role, given) for role, given in _given_columns(model, options).items()}
    expected = [*chain(*names.values()), *(model.config.text_columns or ()), *model.processor.names]
    return Source(data, expected, reading, image_columns=names.get(IMAGE, ()), **settings)


def columns_in(model: InvRatModel, names: list[str], options: PipelineOptions, source: str) -> Columns:
    """Which of a file's columns hold what the model was trained on."""
    given = _given_columns(model, options)
    chosen: dict[str, Any] = {
        role: _choose_column(model, role, column, names, source) for role, column in given.items()
    }
    return columns_for(model, Columns(**chosen))


def _given_columns(model: InvRatModel, options: PipelineOptions) -> dict[str, str | None]:
    keywords = {role: f"{role}_column" for role in Columns(kind=model.config.inputs).names}
    return {role: getattr(options, name) for role, name in keywords.items() if hasattr(options, name)}


def read_for(
    model: InvRatModel, data: Any, options: ScoringOptions, reading: ReadOptions
) -> tuple[Dataset, Columns, str]:
    """The rows, their columns, and what messages call them."""
    source = open_source(model, data, options, reading)
    rows = source.dataset()
    columns = columns_in(model, rows.column_names, options, source.name)
    rows = rows_for(["test", "validation"], rows, source.name, columns.expected)
    if options.label_column is None and {"input_label", "score"} <= set(rows.column_names):
        raise InvRatError(f"{source.name} looks like the output of `explain()`. Set `label_column='input_label'`.")
    return with_label_sets(rows, columns, source.name, True) if columns.has_label_sets else rows, columns, source.name


def load_pipeline(model: Model, options: PipelineOptions, classifier: Any = None) -> RationaleExtractionPipeline:
    """A model given as an object stays on its device, unless one is named."""
    device = options.device or (model.device if isinstance(model, InvRatModel) else None)
    return RationaleExtractionPipeline(
        model=load_model(model, classifier), batch_size=options.batch_size, device=device
    )


def inputs_of(model: InvRatModel) -> tuple[str, ...]:
    """Equal for models that read the same."""
    return model.config.kind, *(model.config.text_columns or ()), *model.processor.names


def likely_names(model: InvRatModel, role: str, given: str | None) -> list[str]:
    """What the text, image, label or env column may be called, likeliest first."""
    return [given] if given else [(model.config.columns or {}).get(role, role), role]


def _choose_column(model: InvRatModel, role: str, given: str | None, names: list[str], source: str) -> str:
    if role == LABEL and flag_columns(names, listed := likely_names(model, role, given)[0]):
        return listed
    if given:
        return require_column(names, given, f"{role}_column", source)
    return next((found for name in likely_names(model, role, None) if (found := find_column(names, name))), role)


def load_model(model: Model, classifier: Any = None) -> InvRatModel:
    if isinstance(model, InvRatModel):
        if classifier is not None:
            raise InvRatError("`classifier` goes with a saved model. Give it to InvRatModel.from_pretrained instead.")
        return model.eval()
    repair = "Give the `output_dir` of `train()`, or the Hub id of such a model."
    if not isinstance(model, str | os.PathLike):
        raise InvRatError(f"The model is an InvRatModel or its name, not a {type(model).__name__}. {repair}")
    name = os.fspath(model)
    if Path(name).exists() and not Path(name, "config.json").is_file():
        raise InvRatError(f"There is no saved model in {name}. {repair}")
    try:
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        if not isinstance(config, InvRatConfig):
            raise InvRatError(f"{name} is a {config.model_type} model, which gives no rationales. {repair}")
        is_saved = config.frozen_predictor and config.classifier_config is not None
        return InvRatModel.from_pretrained(
            name, config=config, use_safetensors=True, classifier=None if is_saved else classifier
        )
    except InvRatError:
        raise
    except (OSError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise InvRatError(f"Could not load the model {name!r}. {repair} ({reason})") from error
