"""Load a model for a command: one of ours with its columns, or any classifier as a function."""

import logging
import os
from collections.abc import Mapping, Sequence
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Dataset
from tqdm.auto import tqdm
from transformers import AutoConfig, Pipeline, PreTrainedModel, pipeline

from ..auditing.trials import Answer, Answerer
from ..data.columns import IMAGE, LABEL, Columns, find_column, flag_columns, require_column
from ..data.labels import with_read_labels
from ..data.reading import Source
from ..errors import InvRatError
from ..evaluation.answers import columns_for
from ..model.configuration import InvRatConfig
from ..model.from_encoder import load_classifier, load_tokenizer
from ..model.inputs.kinds import TEXTS, InputKind
from ..model.modeling import InvRatModel
from ..model.networks.wrapped import class_names_of
from ..model.pipeline import RationaleExtractionPipeline
from ..options import PipelineOptions, ReadOptions, ScoringOptions
from ..reporting.vote_plots import Votes, has_votes, votes_of
from ..targets import target_for
from .keywords import without_library_bars

logger = logging.getLogger(__name__)


Model = InvRatModel | str | os.PathLike[str]  # the object, a folder or a Hub id
BATCH, ROUNDING = 16, 0.02  # texts at a time; and how far from 1 the probabilities of classes may add up
SCORED_SPLITS = ("test", "validation")
MUST_GIVE = "It must give a row of probabilities or a label for each, as predict_proba and predict do."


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
    return read_scored(model, open_source(model, data, options, reading), options)


def read_scored(model: InvRatModel, source: Source, options: ScoringOptions) -> tuple[Dataset, Columns, str]:
    """Do the same for a source that is already open."""
    rows = source.rows_for(SCORED_SPLITS, source.request.expected)
    columns = columns_in(model, rows.column_names, options, source.name)
    if options.label_column is None and {"input_label", "score"} <= set(rows.column_names):
        raise InvRatError(f"{source.name} looks like the output of `explain()`. Set `label_column='input_label'`.")
    return with_read_labels(rows, columns, source.name, True), columns, source.name


def load_pipeline(model: Model, options: PipelineOptions, classifier: Any = None) -> RationaleExtractionPipeline:
    """A model given as an object stays on its device, unless one is named."""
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
    if isinstance(model, RationaleExtractionPipeline):
        if model.model.config.kind != kind.name:
            raise InvRatError(f"This model reads a {model.model.config.kind}, and these rows are {kind.whole}s.")
        if not is_plain(model.model):
            raise InvRatError("This command takes a model of one text and one class. Give a function that acts as one.")
        return partial(_ask, model, kind, size=model.model.config.inputs.answered_at_once)
    if isinstance(model, PreTrainedModel | Pipeline) and not kind.has_tokens:
        raise InvRatError("This model reads texts, and the file has none. Name their column with `text_column`.")
    if isinstance(model, PreTrainedModel):
        if not model.name_or_path:
            raise InvRatError("This model has no name to find its tokenizer by. Give a pipeline of the two instead.")
        model = pipeline("text-classification", model, tokenizer=load_tokenizer(model.name_or_path))
    if isinstance(model, Pipeline):
        return partial(_ask, _AllScores(model), kind)
    function = getattr(model, "predict_proba", None) or getattr(model, "predict", model)
    if not callable(function):
        raise InvRatError(f"`model` is a name, a model, a pipeline or a function, not a {type(model).__name__}.")
    return partial(_ask, function, kind)


def _is_ours(name: str) -> bool:
    try:
        return isinstance(AutoConfig.from_pretrained(name, trust_remote_code=False), InvRatConfig)
    except (OSError, ValueError):
        return False  # loading it says why


class _AllScores:
    """Asks a pipeline for every label's probability, of texts that are cut to what its model reads."""

    def __init__(self, classify: Pipeline) -> None:
        self.classify: Any = classify
        if classify.model.config.problem_type == "regression" and classify.model.config.num_labels > 1:
            raise InvRatError("`model` is a regression. Give a function that turns its output into a label.")
        positions = getattr(classify.model.config, "max_position_embeddings", -1)
        self.limit = self.classify.tokenizer.model_max_length
        if 0 < positions < self.limit:
            self.limit = positions - 2  # RoBERTa's first two are not for tokens
        self.warn = cache(logger.warning)

    def __call__(self, texts: list[str]) -> Any:
        tokenizer, config = self.classify.tokenizer, self.classify.model.config
        if max(map(len, tokenizer(texts, verbose=False)["input_ids"])) > self.limit:
            self.warn(
                f"The model reads {self.limit:,} tokens, so longer texts are cut, and edits past that do nothing."
            )
        options: dict[str, Any] = {"truncation": True, "max_length": self.limit} if self.limit < 2**31 else {}
        options |= {"function_to_apply": "sigmoid"} if config.num_labels == 1 else {}
        can_pad = tokenizer.pad_token is not None and config.pad_token_id is not None
        return self.classify(texts, top_k=None, batch_size=len(texts) if can_pad else 1, **options)


def _ask(function: Any, kind: InputKind, inputs: Any, size: int = BATCH) -> list[Answer]:
    """Ask about all the inputs before reading any answer: only together do they show what the model's numbers are."""
    size, rows = size if kind.has_tokens else len(inputs), []
    with tqdm(
        total=len(inputs), desc="Asking the model", unit=" texts", disable=len(inputs) <= size or None, leave=False
    ) as bar:
        for start in range(0, len(inputs), size):
            batch = inputs[start : start + size]
            rows += _by_input(function(batch), len(batch), class_names_of(function))
            bar.update(len(batch))
    if all(isinstance(row, str) for row in rows):
        return [(row, 1.0) for row in rows]
    if any(isinstance(row, str) or not all(0 <= score <= 1 for score in row.values()) for row in rows):
        raise InvRatError(f"`model` gave numbers that are not between 0 and 1. {MUST_GIVE}")
    gives_best_only = all(len(row) == 1 for row in rows) and len({name for row in rows for name in row}) > 1
    if gives_best_only or all(len(row) > 1 and abs(sum(row.values()) - 1) < ROUNDING for row in rows):
        return [max(row.items(), key=lambda pair: pair[1]) for row in rows]
    return list(map(_labels_that_apply, rows))


def _labels_that_apply(scores: Mapping[str, float]) -> Answer:
    """Read each score as the probability of its own label, as the sigmoids of one logit or of several are."""
    answer = " + ".join(sorted(name for name, score in scores.items() if score > 0.5))
    surest = min((max(score, 1 - score) for score in scores.values()), default=1.0)
    return answer or "no label", surest


def _by_input(given: Any, count: int, names: Sequence[str] | None) -> list[Any]:
    """Return each input's label, or its scores by label. `given` may be what a pipeline or an estimator gives."""
    given = given.detach().cpu().float() if hasattr(given, "detach") else given
    if isinstance(given, list) and len(given) == count and all(isinstance(item, dict | list | set) for item in given):
        items: list[Any] = [[item] if isinstance(item, dict) else item for item in given]
        if all(isinstance(option, str) for item in items for option in item):
            return [" + ".join(sorted(item)) or "no label" for item in items]
        if all(isinstance(option, dict) and "label" in option for item in items for option in item):
            return [{str(option["label"]): float(option.get("score", 1)) for option in item} for item in items]
    try:
        answers = np.asarray(given.toarray() if hasattr(given, "toarray") else given)
    except ValueError as error:  # rows of several lengths
        raise InvRatError(f"`model` gave rows that differ in length. {MUST_GIVE}") from error
    is_numeric = answers.dtype.kind in "fiub"
    if answers.ndim not in (1, 2) or len(answers) != count or (answers.ndim == 2 and not is_numeric):
        raise InvRatError(
            f"For {count} inputs `model` gave {answers.dtype} values of shape {answers.shape}. {MUST_GIVE}"
        )
    if answers.ndim == 1 and answers.dtype.kind != "f":
        if any(isinstance(label, dict | list) for label in answers.tolist()):
            raise InvRatError(f"`model` gave objects with no label. {MUST_GIVE}")
        return list(map(str, answers.tolist()))
    answers = answers.reshape(count, -1).astype(float)
    answers = np.c_[1 - answers, answers] if answers.shape[1] == 1 else answers  # that of the second class
    names = names if names and len(names) == answers.shape[1] else list(map(str, range(answers.shape[1])))
    return [dict(zip(names, row, strict=True)) for row in answers.tolist()]
