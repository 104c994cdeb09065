"""Adapt a trained model to a new source, with a few of its rows."""

import copy
import json
import logging
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Dataset

from ..data.cells import labelled, with_column
from ..data.columns import SUSPECT, Columns
from ..data.label_forms import label_form
from ..data.spooling import sample_of, subset
from ..errors import InvRatError
from ..evaluation.answers import Answers
from ..model.modeling import InvRatModel
from ..model.pipeline import RationaleExtractionPipeline
from ..model.saving import saved_format
from ..options import GROUPS, AdaptOptions, EnvironmentOptions, ReadOptions
from ..recipes import Job, plain_recipe
from ..recipes.adapting import adapt_model
from ..recipes.base import check_threshold
from ..recipes.encoding import encode_rows
from ..recipes.vector_cache import with_cached_vectors
from ..reporting.adaptations import Adaptation, adaptation_scores
from ..reporting.hub import RESULTS
from ..training.arguments import InvRatTrainingArguments
from ..training.callbacks import sharing_cores
from ..training.checkpoints import lock_output_dir, require_room, writing_to
from ..training.rows import check_rows
from ..training.sharing import write_results
from .keywords import command, grouped
from .own_keywords import own_keywords
from .saved_model import Model, columns_in, load_pipeline, open_source, require_true_labels
from .shortcuts import suspects_of
from .to_label import check_to_label, label_columns, rows_to_label, worth_labelling, write_to_label
from .writing import as_before_writing

logger = logging.getLogger(__name__)

FEWEST_ROWS = 5  # with labels
MOST_ROWS = 20_000
MOST_CANDIDATES = 2000  # rows without labels, among which those to label are picked
KEPT_SETTINGS = ("weight_classes", "group_column", "weight_column")


@command(*GROUPS["adapt"])
def adapt(
    model: Model, data: Any, output_dir: str | os.PathLike[str] | None = None, **keywords: Any
) -> InvRatModel | None:
    """Adapt a model to a new source, with a few labelled rows of it and none of the old ones.

    Args:
        model: The object, a folder or a Hub id. It is left as it is.
        data: A path, a Hub id, a DataFrame or a Dataset. Of its rows without a label, those worth labelling are
            written to `to_label`.
        output_dir: Where the new model and its card are saved. Without one, nothing is saved.

    Returns:
        The new model, whose `results` are the scores before and after. If no row has a label, None.
    """
    options, reading = grouped(keywords | {"output_dir": output_dir}, *GROUPS["adapt"])
    if options.output_dir:
        _require_free(Path(options.output_dir))
    old = load_pipeline(model, options).model
    if old.config.frozen_predictor:
        raise InvRatError("This model explains another classifier, whose answers it cannot change. Use `train()`.")
    rows, columns, source = _read(old, data, options, reading)
    check_to_label(options.to_label, columns.label, [data], [model])
    has_label = label_form(columns).are_labelled(rows, label_columns(rows.column_names, columns))
    if not (has_label.any() or options.to_label):
        raise InvRatError(
            f"No row of {source} has a label in column {columns.label!r}. Name another with `label_column`, or get "
            "the rows that are worth labelling with `to_label='to_label.csv'`."
        )
    if has_label.all() and options.to_label:
        raise InvRatError(f"Every row of {source} has a label already. Leave out `to_label`.")

    new = None
    with sharing_cores(old):
        if has_label.any():
            new = adapted(old, subset(rows, has_label) if options.to_label else rows, columns, source, options)
            if options.output_dir:
                _save(new, old, Path(options.output_dir))
        if options.to_label:
            _write_to_label(new or old, subset(rows, ~has_label), columns, source, options.to_label)
    return new


def _require_free(folder: Path) -> None:
    if saved_format(folder):
        raise InvRatError(f"{folder} already holds a model. Choose another `output_dir`, or delete it.")
    require_room(folder)


def _read(model: InvRatModel, data: Any, options: AdaptOptions, reading: ReadOptions) -> tuple[Dataset, Columns, str]:
    source = open_source(model, data, options, reading)
    rows = as_before_writing(source.rows_for(["train"], source.request.expected), source.name)
    columns = columns_in(model, rows.column_names, options, source.name)
    require_true_labels(rows.column_names, columns.label, options.label_column, source.name)
    return rows, columns, source.name


def adapted(old: InvRatModel, rows: Dataset, columns: Columns, source: str, options: AdaptOptions) -> InvRatModel:
    """Return a copy of the model that is adapted to the rows, with its `results`."""
    rows = labelled(label_form(columns).with_read_labels(rows, columns, source, True), columns.label, source)
    if not FEWEST_ROWS <= len(rows) <= MOST_ROWS:
        raise InvRatError(
            f"{source} has {len(rows):,} labelled rows, and adapting takes {FEWEST_ROWS} to {MOST_ROWS:,}. "
            + ("Label about 50." if len(rows) < FEWEST_ROWS else "Give a sample, or use `train()` on all.")
        )
    recipe = plain_recipe(old)
    model = copy.deepcopy(old) if recipe.takes_steps else old.sharing_encoder()
    job = _job(model, rows, columns, options)
    if len(np.unique(job.rows.y, axis=0)) < 2 and options.false_positive_rate is None:
        raise InvRatError(f"All rows of {source} have the same label. Add some with another.")
    check_threshold(job)
    answers = adapt_model(model, job, recipe)
    model.results = Adaptation(adaptation_scores(model.config, job.rows.y, answers.before, answers.after))
    model.name_or_path = model.config.name_or_path = ""
    return model


def _job(model: InvRatModel, rows: Dataset, columns: Columns, options: AdaptOptions) -> Job:
    """Make the job of adapting. The model's own safeguards hold for these rows too, where they have the columns."""
    own, config = own_keywords(model, rows.column_names), model.config
    suspects = EnvironmentOptions(suspect=own.get("suspect"), suspect_column=own.get("suspect_column"))
    if suspects.is_named:
        with suppress(InvRatError):  # these rows lack it
            rows = with_column(rows, SUSPECT, suspects_of(suspects, rows, columns))
    settings = {name: own[name] for name in KEPT_SETTINGS if name in own}
    if options.false_positive_rate is not None:
        settings |= {"detect": options.detect or own.get("detect"), "false_positive_rate": options.false_positive_rate}
    args = InvRatTrainingArguments(**settings, disable_tqdm=not sys.stderr.isatty())
    checked = check_rows(rows, None, columns, args, True)
    assert checked.train is not None
    encoded = encode_rows(checked.train, model.processor, config)
    encoded = with_column(encoded, "environments", [0] * len(encoded))
    return Job(args, config, checked.train, encoded, group=checked.group)


def _save(model: InvRatModel, old: InvRatModel, folder: Path) -> None:
    """Save the model with a card. It tells how the old one was trained, and has none of that one's scores."""
    earlier = getattr(old, "results", None) or {}
    if not earlier and old.name_or_path and (path := Path(old.name_or_path, RESULTS)).is_file():
        earlier = json.loads(path.read_text(encoding="utf-8"))
    training = {"settings": {}, "citations": [], "environment_rows": {}, "chosen_by": "last"}
    training |= {name: earlier[name] for name in (*training, "data", "command") if name in earlier}
    with lock_output_dir(folder, True):
        with writing_to(folder):
            model.save_pretrained(folder)
        write_results(folder, folder.absolute().name, model.config, training | (model.results or {}))
    model.name_or_path = model.config.name_or_path = str(folder)


def _write_to_label(model: InvRatModel, rows: Dataset, columns: Columns, source: str, path: str) -> None:
    rows = sample_of(rows, MOST_CANDIDATES)
    extract = RationaleExtractionPipeline(model=with_cached_vectors(model), device=model.device)
    inputs = rows.remove_columns(label_columns(rows.column_names, columns))
    answers = Answers.to(extract, inputs, columns, source, needs_labels=False)
    places = worth_labelling(list(zip(answers.predictions, answers.probabilities.max(1), strict=True)), answers.rows)
    write_to_label(rows_to_label(rows, places, columns), path)
