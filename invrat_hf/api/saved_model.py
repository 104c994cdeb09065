"""Load a model for a command: one of ours with its columns, or any classifier as a function."""

import os
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from datasets import Dataset
from transformers import AutoConfig, Pipeline, PreTrainedModel, pipeline

from ..auditing.trials import Answerer
from ..data.columns import IMAGE, LABEL, Columns, find_column, flag_columns, label_column, require_column
from ..data.label_forms import label_form
from ..data.reading import Source
from ..errors import InvRatError
from ..evaluation.answers import columns_for
from ..model.configuration import InvRatConfig
from ..model.from_encoder import load_classifier, load_tokenizer
from ..model.inputs.kinds import TEXTS, InputKind
from ..model.modeling import InvRatModel
from ..model.networks.given import GivenClassifier
from ..model.pipeline import RationaleExtractionPipeline
from ..options import PipelineOptions, ReadOptions, ScoringOptions
from ..reporting.vote_plots import Votes, has_votes, votes_of
from ..targets import target_for
from .keywords import without_library_bars

Model = InvRatModel | str | os.PathLike[str]  # the object, a folder or a Hub id
BATCH = 16  # texts that another library's classifier is asked about at a time
SCORED_SPLITS = ("test", "validation")


def open_source(
    model: InvRatModel, data: Any, options: PipelineOptions, reading: ReadOptions, **settings: Any
) -> Source:
    names = {role: likely_names(model, role, given) for role, given in _given_columns(model, options).items()}
    expected = [*chain(*names.values()), *(model.config.text_columns or ()), *model.processor.names]
    return Source(data, expected, reading, image_columns=names.get(IMAGE, ()), **settings)


def columns_in(model: InvRatModel, names: list[str], options: PipelineOptions, source: str) -> Columns:
    """Find which of a file's columns hold what the model was trained on."""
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
    """Read the rows, and return them with their columns, and what messages call them."""
    return read_scored(model, open_source(model, data, options, reading), options)


def read_scored(model: InvRatModel, source: Source, options: ScoringOptions) -> tuple[Dataset, Columns, str]:
    """Do the same for a source that is already open."""
    rows = source.rows_for(SCORED_SPLITS, source.request.expected)
    columns = columns_in(model, rows.column_names, options, source.name)
    require_true_labels(rows.column_names, columns.label, options.label_column, source.name)
    return label_form(columns).with_read_labels(rows, columns, source.name, True), columns, source.name


def require_true_labels(names: list[str], label: str, given: str | None, source: str) -> None:
    """Refuse to take a model's own answers, as `explain` writes them, for the labels, unless that column is `given`."""
    has_answers = "rationale" in names and any(name.startswith("probabilit") for name in names)
    if given is None and label_column(names, label) in (LABEL, "labels") and (has_answers or "by_label" in names):
        own = next((name for name in (f"input_{LABEL}", "input_labels") if name in names), None)
        repair = f"Set `label_column={own!r}`." if own else f"If you have corrected them, set `label_column={label!r}`."
        raise InvRatError(f"{source} looks like the output of `explain()`, whose labels are a model's. {repair}")


def load_pipeline(model: Model, options: PipelineOptions, classifier: Any = None) -> RationaleExtractionPipeline:
    """Load a model as a pipeline. One given as an object stays on its device, unless another is named."""
    device = options.device or (model.device if isinstance(model, InvRatModel) else None)
    return RationaleExtractionPipeline(
        model=load_model(model, classifier), batch_size=options.batch_size, device=device
    )


def inputs_of(model: InvRatModel) -> tuple[str, ...]:
    """Return a key that is equal for models that read the same inputs."""
    return model.config.kind, *(model.config.text_columns or ()), *model.processor.names


def is_plain(model: InvRatModel) -> bool:
    """Say whether a model reads one text, row or image, and gives it one class."""
    return target_for(model.config.problem_type).has_one_rationale and not model.config.inputs.has_other_columns


def likely_names(model: InvRatModel, role: str, given: str | None) -> list[str]:
    """List what the text, image, label or env column may be called, likeliest first."""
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


def votes(model: Model) -> Votes:
    """Give each column's vote against its value. A notebook plots them.

    Args:
        model: An additive model: the object, a folder or a Hub id.

    Returns:
        A dict by column, with its `values` and for each class their `votes`, in log-odds.
    """
    with without_library_bars():
        model = load_model(model)
    if not has_votes(model):
        raise InvRatError("Only a model with `encoder='additive'` or `feature_columns` has a vote for each value.")
    return votes_of(model)


def ours_loaded(model: Any) -> Any:
    """Load a folder or a Hub id if it is a model of ours. Anything else stays as it is."""
    return load_model(model) if isinstance(model, str | os.PathLike) and _is_ours(os.fspath(model)) else model


def answerer_of(model: Any, kind: InputKind = TEXTS) -> Answerer:
    """Wrap a Hub id or folder, a model, a pipeline, a scikit-learn estimator or a function."""
    model = load_classifier(ours_loaded(model))
    if isinstance(model, InvRatModel):
        model = load_pipeline(model, PipelineOptions())
    batch_size = BATCH
    if isinstance(model, RationaleExtractionPipeline):
        config = model.model.config
        if config.kind != kind.name:
            raise InvRatError(f"This model reads a {config.kind}, and these rows are {kind.whole}s.")
        if kind.has_pair and not config.inputs.has_pair:
            raise InvRatError("This model reads single texts, and these rows are pairs. Remove their second texts.")
        if not (target_for(config.problem_type).has_one_rationale if kind.has_pair else is_plain(model.model)):
            raise InvRatError("This command takes a model of one text and one class. Give a function that acts as one.")
        batch_size = config.inputs.answered_at_once
    elif isinstance(model, PreTrainedModel | Pipeline) and not kind.has_tokens:
        raise InvRatError("This model reads texts, and the file has none. Name their column with `text_column`.")
    elif isinstance(model, PreTrainedModel):
        if not model.name_or_path:
            raise InvRatError("This model has no name to find its tokenizer by. Give a pipeline of the two instead.")
        model = pipeline("text-classification", model, tokenizer=load_tokenizer(model.name_or_path))
    return partial(GivenClassifier(model).answers, batch_size=batch_size if kind.has_tokens else None)


def _is_ours(name: str) -> bool:
    try:
        return isinstance(AutoConfig.from_pretrained(name, trust_remote_code=False), InvRatConfig)
    except (OSError, ValueError):
        return False  # loading it says why
