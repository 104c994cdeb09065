"""Train a model on a labelled file, and save it."""

import copy
import json
import logging
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from transformers.trainer_utils import HubStrategy

from ..data.cells import has_labels, labelled
from ..data.columns import IMAGE, TEXT, Columns
from ..data.inspection import split_column_warnings
from ..data.reading import ReadOptions, Source
from ..encoder_loading import KINDS
from ..errors import InvRatError
from ..evaluation.answers import Answers, columns_for
from ..evaluation.scoring import score
from ..hub import open_repository, push_model, repository_name, require_access
from ..objectives import OBJECTIVES
from ..objectives.regimes import REGIMES
from ..pipeline import RationaleExtractionPipeline
from ..training.arguments import InvRatTrainingArguments
from ..training.checkpoints import checkpoint_in, last_whole_checkpoint
from ..training.choosing import has_environments
from ..training.imitation import answered_by_classifier
from ..training.sharing import write_results
from ..training.trainer import InvRatTrainer
from .evaluate import log_verdict
from .first_model import first_model
from .saved_model import load_model
from .search import CANDIDATES, search
from .train_options import DataOptions, ModelOptions, parse

logger = logging.getLogger(__name__)


@dataclass
class Task:
    splits: dict[str, Any]
    columns: Columns
    options: ModelOptions
    imitates: bool  # the labels come from the classifier, and not from the rows

    def trainer(self, args: InvRatTrainingArguments) -> InvRatTrainer:
        model = first_model(self.splits, self.columns, self.options, args, needs_labels=not self.imitates)
        args = copy.copy(args)
        args.push_to_hub &= args.hub_strategy != HubStrategy.END  # the command's own push has the test scores
        return InvRatTrainer(
            model, args, train_dataset=self.splits["train"], eval_dataset=self.splits.get("validation")
        )


def main(arguments: list[str]) -> None:
    options = parse(arguments)
    args = options.args
    candidates = options.search.candidates(args)
    checkpoint = _checkpoint_to_resume(args, searching=len(candidates) > 1)
    name = repository_name(args)
    if args.push_to_hub:
        require_access(name, args.hub_token)
    columns = replace(args.columns, kind=KINDS.get(options.model.encoder, TEXT))
    imitates = bool(options.model.classifier) and REGIMES[OBJECTIVES[args.objective](args).regime].imitates
    splits = _read_splits(options.data, options.reading, columns, needs_labels=not imitates)
    splits = options.building.apply(splits, columns, args.seed, args.validation_share, args.group_column)
    task = Task(splits, columns, options.model, imitates)
    if args.push_to_hub and args.should_save:
        name = args.hub_model_id = open_repository(name, args.hub_token, args.hub_private_repo)

    with redirect_stdout(sys.stderr):  # Trainer prints its log
        if len(candidates) > 1:
            results = search(candidates, args, partial(_fit_candidate, task))
        else:
            args.gap_weight = candidates[0]["gap_weight"]
            results = _fit(task.trainer(args), checkpoint)
    if args.should_save:
        _finish(name, results, task, args)


def _finish(name: str, results: dict[str, Any], task: Task, args: InvRatTrainingArguments) -> None:
    model = load_model(args.output_dir, task.options.classifier).to(args.device)
    if (test := task.splits.get("test")) is not None:
        if task.imitates:
            test = answered_by_classifier(model, test, columns_for(model, task.columns), "the test data")
        extract = RationaleExtractionPipeline(model=model, device=args.device)
        scores = score(Answers.to(extract, test, task.columns, "the test data"))
        results |= {f"test_{metric}": value for metric, value in scores.items()}
    write_results(Path(args.output_dir), name, model.config, results)
    print(json.dumps(results, indent=2))
    if "verdict" in results:
        log_verdict(results["verdict"], "the validation rows")
    if args.push_to_hub:
        push_model(args.output_dir, name, args.hub_token, revision=args.hub_revision)
        logger.info(f"Pushed {name}.")
    logger.info(f"Saved the model. Next: invrat report {args.output_dir} FILE")


def _fit(trainer: InvRatTrainer, checkpoint: str | None) -> dict[str, Any]:
    metrics = trainer.train(resume_from_checkpoint=checkpoint).metrics
    trainer.save_model(_internal_call=True)  # no push yet: the test scores belong on the card
    trainer.save_state()
    return metrics | trainer.results()


def _fit_candidate(task: Task, args: InvRatTrainingArguments) -> dict[str, Any]:
    args.push_to_hub = False
    trainer = task.trainer(args)
    if trainer.eval_dataset is None:
        raise InvRatError("Choosing among runs needs validation rows. Give --validation_file or a --validation_share.")
    if trainer.objective.needs_environments and not has_environments(trainer.eval_dataset):
        logger.warning("The validation rows have no environments, so the choice may favour a run that uses a shortcut.")
    return _fit(trainer, last_whole_checkpoint(args.output_dir))


def _read_splits(data: DataOptions, reading: ReadOptions, columns: Columns, needs_labels: bool) -> dict[str, Any]:
    """The training split is a stream under --streaming."""

    def source(name: str) -> Source:
        settings: dict[str, Any] = {"config": data.dataset_config_name, "streaming": data.streaming}
        return Source(
            name, columns.expected, reading, image_columns=[columns.image] * (columns.kind == IMAGE), **settings
        )

    sources: dict[str, Source] = {}
    if data.dataset_name:
        whole = source(data.dataset_name)
        sources = {name: whole.split(name) for name in ("validation", "test") if name in whole.splits}
        sources["train"] = whole.split(whole.request.part or "train") if whole.splits else whole
    files = {"train": data.train_file, "validation": data.validation_file, "test": data.test_file}
    sources |= {name: source(path) for name, path in files.items() if path is not None}
    used = {own.request.part for own in sources.values()} | {"train"}
    if unused := [name for name in sources["train"].splits if name not in used and name not in sources]:
        logger.warning(f"The splits {unused} are not used. Name one as in --validation_file NAME::{unused[0]}.")
    splits = {"train": sources.pop("train").stream()} if data.streaming else {}
    for name, own in sources.items():
        rows = own.dataset()
        for warning in split_column_warnings(rows) if name == "train" else ():
            logger.warning(warning)
        if not needs_labels:
            splits[name] = rows
        elif name != "test" or has_labels(rows, columns.label):
            splits[name] = labelled(rows, columns.label, own.name)
        else:
            logger.warning(f"The test data has no labels in column {columns.label!r}, so it will not be scored.")
    return splits


def _checkpoint_to_resume(args: InvRatTrainingArguments, searching: bool) -> str | None:
    """Also makes sure that the output folder can be written, before any time is spent."""
    try:
        Path(args.output_dir).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InvRatError(f"Cannot write to --output_dir {args.output_dir}: {error}. Choose another.") from error
    wanted = args.resume_from_checkpoint
    if wanted is None:
        traces = (Path(args.output_dir, name).exists() for name in ("config.json", CANDIDATES))
        if last_whole_checkpoint(args.output_dir) or any(traces):
            raise InvRatError(
                f"{args.output_dir} already holds a model or its checkpoints. Choose another --output_dir, delete "
                f"it, or carry on with --resume_from_checkpoint {args.output_dir}."
            )
        return None
    if searching:
        if Path(wanted).resolve() != Path(args.output_dir).resolve():
            raise InvRatError(
                f"A search carries on in its own folder. Give --resume_from_checkpoint {args.output_dir}."
            )
        return None
    return checkpoint_in(wanted)
