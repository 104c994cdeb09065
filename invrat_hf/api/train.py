"""Train a model on labelled rows, and save it."""

import copy
import io
import logging
import os
import random
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from transformers import set_seed
from transformers.trainer_utils import HubStrategy

from ..data.cells import categories
from ..data.columns import LABEL, TEXT, Columns, find_column
from ..data.inputs import standardise
from ..data.label_forms import label_form
from ..data.labels import problem_type_of
from ..data.layouts import layout_of
from ..data.spans import without_known_marks
from ..data.spooling import sample_of, values
from ..errors import InvRatError
from ..evaluation.answers import SCORED_COLUMNS, Answers
from ..evaluation.scoring import score
from ..evaluation.training_checks import overlap_notice, overlap_scores
from ..evaluation.verdict import log_verdict, with_test
from ..model.from_encoder import ADDITIVE, GRU, NGRAMS, kind_read_by
from ..model.modeling import InvRatModel
from ..model.pipeline import RationaleExtractionPipeline
from ..model.saving import saved_format
from ..objectives import OBJECTIVES
from ..objectives.base import REGIMES
from ..options import ModelOptions
from ..recipes.vector_cache import with_cached_vectors
from ..reporting.hub import open_repository, push_model, repository_name, require_access
from ..reporting.model_findings import Scores
from ..targets import target_for
from ..training.arguments import InvRatTrainingArguments
from ..training.callbacks import show_one_bar
from ..training.checkpoints import (
    ORIGIN,
    checkpoints_in,
    last_whole_checkpoint,
    lock_output_dir,
    require_room,
    require_same_origin,
    writing_to,
)
from ..training.imitation import answered_by_classifier
from ..training.rows import SOURCE, Rows, check_rows, judged_by
from ..training.sharing import write_results
from ..training.trainer import InvRatTrainer
from .default_encoder import OTHER_DEFAULTS, default_encoder
from .keywords import command
from .own_keywords import keywords_to_keep
from .provenance import provenance
from .saved_model import load_model
from .shortcuts import ban_for, banned_terms, report_bans, with_environments, with_offset
from .train_options import (
    TRAIN_GROUPS,
    TrainOptions,
    find_images,
    labelled_splits,
    open_splits,
    read_splits,
    settle_defaults,
    train_options,
)

logger = logging.getLogger(__name__)


READ_ALREADY = ("ignore_columns", "feature_columns")
DESCRIBED_ROWS = 100_000  # of a table, from which an additive model's bins are drawn
ASKS_FOR_CHECKPOINTS = {"save_strategy", "save_steps", "save_total_limit"}


def first_model(rows: Rows, options: ModelOptions, bans: list[str], args: InvRatTrainingArguments) -> InvRatModel:
    """Start the model that the options name, shaped to the training rows."""
    kind, layout, train = rows.columns.kind, layout_of(rows.columns), rows.train
    assert train is not None
    settings: dict[str, Any] = {
        name: value for name, value in vars(options).items() if value is not None and name not in READ_ALREADY
    }
    with judged_by(train, rows.stream):
        layout.require_inputs(train, SOURCE)
        if options.classifier is None:
            names = label_form(rows.columns).names(list(values(train, LABEL)), rows.columns)
            settings["id2label"] = dict(enumerate(names))
    if options.encoder is None:
        default = OTHER_DEFAULTS.get(kind.variant, default_encoder)
        settings |= default(values(train.shuffle(0, keep_in_memory=True), kind.name), not args.disable_tqdm)
    set_seed(args.seed)
    if options.encoder == ADDITIVE or (rows.columns.features and kind.has_other_columns):
        train = sample_of(train, DESCRIBED_ROWS)
    if args.group_column:
        settings["groups"] = categories(train, str(rows.group), SOURCE, quiet=True)
    settings |= layout.start_arguments(train)
    return InvRatModel.from_encoder(**settings, banned_terms=bans or None)


@command(*TRAIN_GROUPS)
def train(data: Any = None, output_dir: str | os.PathLike[str] | None = None, **keywords: Any) -> InvRatModel:
    """Train a model on labelled rows. It also takes any field of Transformers' `TrainingArguments`.

    Args:
        data: A path, a Hub id, a DataFrame or a Dataset; so are `validation_file` and `test_file`. Splits named
            validation and test are used as such.
        output_dir: Where the model and its card are saved. Without one, nothing is saved; a frozen encoder's vectors
            are still cached, unless `datasets.disable_caching()` was called.

    Returns:
        The model. Its `results` are the scores and the verdict, as in `all_results.json`. Where a launcher has started
        several processes, only the first returns it.
    """
    if data is not None and keywords.setdefault("dataset_name", data) is not data:
        raise InvRatError("Give the training data once: as the first argument, or as `dataset_name`.")
    if output_dir is not None:
        return _train(train_options(keywords | {"output_dir": output_dir}), keywords)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        options = train_options(keywords | {"output_dir": scratch})
        if options.args.world_size > 1 or options.args.push_to_hub:
            raise InvRatError("Pushing, and training in several processes, need an `output_dir`. Name one.")
        model = _train(options, keywords)
    model.name_or_path = model.config.name_or_path = ""
    return model


def trial_model(rows: Any, keywords: dict[str, Any]) -> InvRatModel:
    """Train as `train` does, but sooner: on all the rows, at the depth that is given, with no verdict and no files."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch, _callers_random_state_kept():
        quickly = {"dataset_name": rows, "output_dir": scratch, "validation_share": 0.0, "save_strategy": "no"}
        options = train_options(keywords | quickly)
        trainer = _trainer(_read(options, needs_labels=True)[0], options, keywords_to_keep(keywords))
        trainer.model.open_settings.discard("encoder_layers")
        with redirect_stdout(io.StringIO()):
            trainer.train()
    trainer.model.name_or_path = trainer.model.config.name_or_path = ""
    return trainer.model.eval()


def _train(options: TrainOptions, given: dict[str, Any]) -> Any:
    args = options.args
    with lock_output_dir(args.output_dir, args.process_index == 0), _callers_random_state_kept():
        model = _train_alone(options, given)
        if args.should_save and (args.save_strategy == "no" or not ASKS_FOR_CHECKPOINTS & set(given)):
            for folder in checkpoints_in(args.output_dir):
                shutil.rmtree(folder, ignore_errors=True)
        return model


@contextmanager
def _callers_random_state_kept() -> Iterator[None]:
    """Restore the global random generators, which Transformers seeds, so that a caller's loop draws afresh."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(range(torch.cuda.device_count())):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _train_alone(options: TrainOptions, given: dict[str, Any]) -> Any:
    args = options.args
    checkpoint = _checkpoint_to_resume(args)
    require_room(args.output_dir)
    name = repository_name(args)
    if args.push_to_hub:
        require_access(name, args.hub_token)
    imitates = options.model.classifier is not None and REGIMES[OBJECTIVES[args.objective](args).regime].imitates
    rows, test = _read(options, needs_labels=not imitates)
    assert rows.train is not None
    if args.push_to_hub and args.should_save:
        name = args.hub_model_id = open_repository(name, args.hub_token, args.hub_private_repo)

    with redirect_stdout(sys.stderr):  # Trainer prints its log
        results = _fit(_trainer(rows, options, keywords_to_keep(given)), checkpoint)
    if not args.should_save:
        return None

    model = load_model(args.output_dir, options.model.classifier).to(args.device)
    if test is not None:
        extract = RationaleExtractionPipeline(model=with_cached_vectors(model), device=args.device)
        answers = Answers(extract, answered_by_classifier(model, test) if imitates else test)
        scores = score(answers) | overlap_scores(answers, rows.train)
        results |= {f"test_{metric}": value for metric, value in scores.items()}
        if "verdict" in results:
            results["verdict"] = with_test(results["verdict"], answers)
    results |= provenance(given, model.config)
    model.results = Scores(results)
    write_results(Path(args.output_dir), name, model.config, results)
    if "verdict" in results:
        log_verdict(results["verdict"], "the validation rows")
    if notice := overlap_notice(results):
        logger.warning(notice)
    if args.push_to_hub:
        push_model(args.output_dir, name, args.hub_token, revision=args.hub_revision)
        logger.info(f"Pushed {name}.")
    return model


def _read(options: TrainOptions, needs_labels: bool) -> tuple[Rows, Dataset | None]:
    """The checked rows, and the test rows: a mistake in those should show now, and not after training."""
    args, model = options.args, options.model
    options.bans.ban, options.bans.ban_file = banned_terms(options.bans), None
    columns = replace(args.columns, kind=kind_read_by(model.encoder), problem_type=model.problem_type)
    named = [
        *columns.expected,
        args.group_column,
        args.weight_column,
        args.text_pair_column,
        *options.building.suspect_columns,
        *(model.feature_columns or ()),
    ]
    sources = open_splits(options.data, options.reading, columns)
    may_be_images = columns.kind.has_tokens and model.encoder not in (GRU, NGRAMS)
    has_images = columns.kind.has_pixels or (may_be_images and find_images(sources, columns))
    read = read_splits(sources, options.data.streaming, named)
    splits = {name: rows for name, (rows, _) in read.items()}
    if needs_labels:
        columns.problem_type = model.problem_type = problem_type_of(splits["train"], columns)
        splits = labelled_splits(read, columns)
    if columns.has_label_sets and (options.building.infer_environments or options.building.env_ratings):
        raise InvRatError(
            f"{options.building.chosen[0]} needs one class a row. With several labels, name the environments with "
            "`env_column`, or the shortcut with `suspect` or `suspect_column`."
        )
    columns = settle_defaults(options, splits["train"], has_images)
    splits = _against_shortcuts(options, splits, columns)
    ignored = options.model.ignore_columns or ()
    rows = check_rows(splits["train"], splits.get("validation"), columns, args, needs_labels, ignored, named)
    if options.bans.ban and rows.train and TEXT in rows.train.column_names:
        report_bans(options.bans.ban, layout_of(columns).wordings(rows.train))
    if "test" not in splits:
        return rows, None
    test = standardise(splits["test"], rows.columns, "the test data", needs_labels, SCORED_COLUMNS)
    test = without_known_marks(test, rows.train)
    if options.model.classifier is None:
        target = target_for(columns.problem_type)
        names = {name for label in set(values(rows.train, LABEL)) for name in target.members(label)}
        target.encode(list(values(test, LABEL)), dict(enumerate(sorted(names))), False)
    return rows, test


def _against_shortcuts(options: TrainOptions, splits: dict[str, Any], columns: Columns) -> dict[str, Any]:
    """The rows with the environments or the suspect that the keywords ask for. A suspect may become a ban."""
    building, args = options.building, options.args
    as_offset = building.has_suspect and options.model.is_solved
    had_suspect = building.has_suspect
    if columns.kind.has_tokens and building.patterns:
        worded = layout_of(columns).with_all_wording(splits["train"])
        for pattern in building.patterns:
            if terms := ban_for(pattern, worded, columns, as_offset, args.group_column):
                options.bans.ban = [*(options.bans.ban or ()), *terms]
                others: Any = [other for other in building.patterns if other is not pattern]
                building = replace(building, suspect=others)
    builds = bool(building.without_suspects().chosen if as_offset else building.chosen)
    may_be_plain = had_suspect and not builds and (as_offset or not options.wants_invariance)
    if may_be_plain and not find_column(splits["train"].column_names, columns.env):
        # Every suspect has become a ban or an offset, which leaves no environments to compare.
        args.objective, args.invariance = columns.kind.defaults.objective, False
    if as_offset and building.has_suspect:
        if columns.kind.has_features:
            options.model.ignore_columns = [*(options.model.ignore_columns or ()), *building.suspect_columns]
        return with_offset(
            building, with_environments(building.without_suspects(), splits, columns, args.seed), columns
        )
    return with_environments(building, splits, columns, args.seed, args.validation_share, args.group_column)


def _trainer(rows: Rows, options: TrainOptions, keywords: dict[str, Any]) -> InvRatTrainer:
    args = copy.copy(options.args)
    args.push_to_hub &= args.hub_strategy != HubStrategy.END  # our own push has the test scores
    model = first_model(rows, options.model, banned_terms(options.bans), args)
    model.config.training_keywords = keywords  # by which the trainer tells the user's flags from a preset's
    trainer = InvRatTrainer(model, args, train_dataset=rows)
    model.config.training_keywords = {name: value for name, value in keywords.items() if trainer.plan.has_effect(name)}
    if args.log_level not in ("info", "debug"):
        show_one_bar(trainer)
    return trainer


def _fit(trainer: InvRatTrainer, checkpoint: str | None) -> dict[str, Any]:
    if checkpoint is None and saved_format(trainer.args.output_dir):
        require_same_origin(trainer.args.output_dir, trainer.origin)
        logger.info("The run had finished and kept no checkpoint, so it is trained again.")
    metrics = trainer.train(resume_from_checkpoint=checkpoint).metrics
    trainer.save_model(_internal_call=True)  # no push yet: the test scores belong on the card
    with writing_to(trainer.args.output_dir):
        trainer.save_state()
    return metrics | trainer.results()


def _checkpoint_to_resume(args: InvRatTrainingArguments) -> str | None:
    """Return where to look for it, or None to start afresh. No other run's model or checkpoints may be replaced."""
    wanted, folder = args.resume_from_checkpoint, Path(args.output_dir)
    is_unfinished = last_whole_checkpoint(folder, quiet=True)
    is_inside = wanted is not None and Path(wanted).resolve().is_relative_to(folder.resolve())
    if not is_inside and (is_unfinished or saved_format(folder)):
        raise InvRatError(
            f"{folder} already holds a model or its checkpoints. Choose another `output_dir`, delete "
            f"it, or carry on with `resume_from_checkpoint={args.output_dir!r}`."
        )
    has_finished = not is_unfinished and (folder / ORIGIN).exists()
    return None if has_finished and Path(wanted).resolve() == folder.resolve() else wanted
