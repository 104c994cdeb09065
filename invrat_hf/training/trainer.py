"""A `Trainer` in which several players share one optimizer and take turns."""

import logging
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from scipy.special import expit
from torch import Tensor, nn
from torch.utils.data import DataLoader
from transformers import DataCollatorWithPadding, TrainerCallback
from transformers.trainer_utils import EvalLoopOutput, TrainOutput, number_of_arguments, speed_metrics

from ..data.columns import ENV
from ..data.spooling import release_pages, sample_mask, sample_of, subset
from ..errors import InvRatError
from ..evaluation.answers import Answers, columns_for
from ..evaluation.classification import label_metrics
from ..evaluation.verdict import MAX_ROWS, verdict
from ..model.inputs.units import Precomputed
from ..model.modeling import InvRatModel, InvRatOutput
from ..model.pipeline import RationaleExtractionPipeline
from ..model.targets import SeveralLabels
from ..objectives import OBJECTIVES
from .arguments import InvRatTrainingArguments, Schedule, check_against_model
from .batching import Collator, token_sample
from .best_checkpoint import RULE, RationaleSample, class_metrics, has_environments, invariant_score
from .calibration import calibrate, calibrate_labels
from .callbacks import Monitor, sharing_cores
from .checkpoints import is_of_earlier_release, lock_output_dir, origin_of
from .column_fit import stack_text_and_columns
from .cross_validation import answered_folds
from .equipping import encode_units, equip, fit_votes
from .features import cached_vectors, encode_rows, is_encoded
from .feeding import Feed
from .imitation import answered_by_classifier, name_classes
from .optimization import TableGradients, clip_each_player, parameter_groups, resting
from .plan import resolve
from .rows import Rows, check_rows, check_set, each_set, split_rows
from .sharing import SharingTrainer
from .text_fit import EarlierVotes, earlier_votes, join_votes

logger = logging.getLogger(__name__)

VALIDATED_ROWS = 10_000  # of a table whose votes are fitted before the game
PER_TOKEN_OUTPUTS = [field.name for field in fields(InvRatOutput) if field.name not in ("loss", "logits")]


class InvRatTrainer(SharingTrainer):
    """Trains an `InvRatModel`. It takes the arguments of `Trainer`.

    Datasets are `datasets.Dataset`s, `IterableDataset`s, DataFrames or lists of dicts, with the inputs, a label and
    (for an invariant objective) an environment column; the trainer encodes them. `input_ids` may stand in for a text.
    Without an `eval_dataset`, a stratified share of the training rows is held out.
    """

    optimizer: torch.optim.Optimizer | None
    _sample: RationaleSample | None = None
    _checkpoint: str | None = None  # from which the run resumes
    _is_training = _is_trained = False

    def __init__(
        self,
        model: InvRatModel | None = None,
        args: InvRatTrainingArguments | None = None,
        data_collator: Any = None,
        train_dataset: Any = None,
        eval_dataset: Any = None,
        processing_class: Any = None,
        **kwargs: Any,
    ) -> None:
        args = InvRatTrainingArguments() if args is None else args
        if not isinstance(args, InvRatTrainingArguments):
            raise InvRatError("InvRatTrainer needs InvRatTrainingArguments, which extends TrainingArguments.")
        start = model or _first_model(kwargs.get("model_init"))
        start.tokenizer = processing_class or start.tokenizer
        self._tokenizer = start.tokenizer  # with the model's bans
        if start.config.inputs.has_tokens and start.tokenizer is None:
            raise InvRatError("Pass the model's tokenizer: processing_class=AutoTokenizer.from_pretrained(path).")
        self._given_objective = objective = OBJECTIVES[args.objective](args)
        self._imitates = train_dataset is not None and objective.settle_regime(start).imitates

        rows = train_dataset  # `train()` has checked them, since it shapes the model to them
        if not isinstance(rows, Rows):
            rows = check_rows(train_dataset, eval_dataset, columns_for(start, args.columns), args, not self._imitates)
        if self._imitates:
            start.to(args.device)
            rows = rows.each_changed(partial(answered_by_classifier, start, shown=not args.disable_tqdm))
        elif start.given_classifier is not None and rows.train is not None:
            name_classes(start.to(args.device), rows.train)
        self._rows = rows = split_rows(rows, args, objective)
        self.plan = plan = resolve(args, start, objective, rows.summary)
        self._feed = feed = None if rows.train is None else Feed(rows, plan, start.processor)
        encode = partial(encode_rows, processor=start.processor, config=plan.config)
        if plan.config.inputs.casts_votes:
            self._rows = rows = replace(rows, validation=each_set(partial(self._affordable, encode), rows.validation))
        validation = each_set(encode, rows.validation)

        self.objective, self._monitor, self._table_gradients = plan.objective, Monitor(), TableGradients()
        self._schedule = Schedule(args.schedule, objective.has_adversary and not plan.config.inputs.casts_votes)
        check_against_model(plan.args, plan.config, rows.summary.count, bool(kwargs.get("compute_metrics")))
        is_usual = data_collator is None or type(data_collator) is DataCollatorWithPadding  # ours pads as that does
        collator = Collator(start.processor) if is_usual else data_collator
        super().__init__(model, plan.args, collator, feed and feed.dataset, validation, **kwargs)
        self.processing_class = self.callback_handler.processing_class = self.model.tokenizer = start.tokenizer
        if model is not None:
            self._equip(self.model)
        self.add_callback(_StepHooks(self))

    def _affordable(self, encode: Callable[[Dataset], Dataset], validation: Dataset) -> Dataset:
        if self.plan.config.inputs.has_tokens:
            chosen = token_sample(encode(validation), self.plan.encoded_tokens // 3)
        else:
            chosen = sample_mask(len(validation), VALIDATED_ROWS)
        if not chosen.all():
            logger.info(f"To save time, {chosen.sum():,} of the {len(chosen):,} validation rows are used.")
        return subset(validation, chosen)

    def _equip(self, model: InvRatModel) -> None:
        if self._feed:
            equip(model, self.plan, self._feed)
        # What a subclass of `Objective` or a search of hyperparameters changes after this is recorded too.
        self.plan, self.objective = replace(self.plan, config=model.config, args=self.args), self.plan.objective
        self.objective.args = self.args

    @property
    def chosen_by(self) -> str:
        """What decides which checkpoint's weights the model ends with."""
        return self.args.metric_for_best_model if self.args.load_best_model_at_end else "last"

    @cached_property
    def origin(self) -> dict[str, Any]:
        return origin_of(self._rows, self.plan)

    def call_model_init(self, trial: Any = None) -> InvRatModel:
        model = super().call_model_init(trial)
        model.tokenizer = self._tokenizer or model.tokenizer
        self.plan = resolve(self.args, model, self._given_objective, self._rows.summary)  # a trial's model may differ
        self._equip(model)
        if self._is_training:
            self._fit_before_steps(model)
        return model

    def train(self, resume_from_checkpoint: str | bool | None = None, *arguments: Any, **options: Any) -> Any:
        """Encode, fit the votes and solve the game; take the gradient steps of `Trainer.train`; and calibrate."""
        args, is_solved, started = self.args, self.plan.config.inputs.is_solved, time.time()
        lock = (
            nullcontext()
            if args.save_strategy == "no"
            else lock_output_dir(args.output_dir, self.is_world_process_zero())
        )
        with lock, sharing_cores(self.model, args.full_determinism):
            self._checkpoint = self.checkpoint_to_resume(resume_from_checkpoint)
            earlier = None if self._checkpoint or self.model_init else earlier_votes(self.model)
            if self.model_init is None or is_solved:  # or `Trainer.train` makes the model first
                self._fit_before_steps(self.model)
            if is_solved and self._feed:
                output = TrainOutput(0, 0.0, speed_metrics("train", started))
            else:
                output = self._take_steps(*arguments, **options)
            self._calibrate(earlier)
        return output

    def _fit_before_steps(self, model: InvRatModel) -> None:
        if self._feed:
            encode_units(model.to(self.args.device), self._feed, self._validation_sets)
            fit_votes(model, self._feed, is_of_earlier_release(self._checkpoint))
            if model.config.freeze_encoder:
                self.train_dataset = self._feed.dataset  # with the offsets of any confound that was found

    def _take_steps(self, *arguments: Any, **options: Any) -> Any:
        self._is_training = True
        try:
            return super().train(self._checkpoint, *arguments, **options)
        finally:
            self._is_training = False

    def _calibrate(self, earlier: EarlierVotes | None) -> None:
        model, feed, self._is_trained = self.model, self._feed, True
        assert feed is not None
        if model.beside is not None:  # again, since the steps have moved the text's gain
            stack_text_and_columns(model, feed)
        (calibrate_labels if model.config.target.has_several else calibrate)(
            model, feed, next(iter(self._validation_sets), None)
        )
        if earlier:
            join_votes(model, earlier)
            feed.precomputed = Precomputed(feed.precomputed.vectors)  # the folds' fits lack the earlier votes

    @property
    def _precomputed(self) -> Precomputed:
        has_run = self._feed and (self._is_training or self._is_trained)
        return self._feed.precomputed if self._feed and has_run else self._cached_vectors

    @cached_property
    def _cached_vectors(self) -> Precomputed:
        return cached_vectors(self.model)

    def _prepare_inputs(self, inputs: dict[str, Any]) -> dict[str, Any]:
        of_training = {"precomputed": self._precomputed} if self.plan.config.freeze_encoder else {}
        return {**super()._prepare_inputs(inputs), **of_training}

    @property
    def _validation_sets(self) -> list[Dataset]:
        sets = self.eval_dataset.values() if isinstance(self.eval_dataset, dict) else [self.eval_dataset]
        return [rows for rows in sets if is_encoded(rows)]

    # Data

    def _encode(self, dataset: Any, source: str, needs_labels: bool = True) -> Dataset:
        rows = check_set(dataset, self._rows.columns, source, needs_labels and not self._imitates)
        rows = answered_by_classifier(self.model, rows) if self._imitates else rows
        return encode_rows(rows, self.model.processor, self.model.config)

    def _get_train_sampler(self, train_dataset: Any = None) -> Any:
        mixed = self._feed and self._feed.sampler(self.train_dataset, self._train_batch_size)
        return mixed or super()._get_train_sampler(train_dataset)

    def _get_eval_sampler(self, eval_dataset: Any) -> None:
        """Keep the rows' own order, by which the metrics find their environments. Upstream may group by length."""

    def _get_dataloader(self, *arguments: Any, is_training: bool = False, **options: Any) -> DataLoader[Any]:
        """Build a loader that drops its last rows only in training."""
        drops = self.args.dataloader_drop_last
        self.args.dataloader_drop_last = drops and is_training
        try:
            return super()._get_dataloader(*arguments, is_training=is_training, **options)
        finally:
            self.args.dataloader_drop_last = drops

    def get_eval_dataloader(self, eval_dataset: Any = None) -> DataLoader[Any]:
        if eval_dataset is not None and not isinstance(eval_dataset, str):
            eval_dataset = self._encode(eval_dataset, "the validation data")
        return super().get_eval_dataloader(eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> DataLoader[Any]:
        return super().get_test_dataloader(self._encode(test_dataset, "the test data", needs_labels=False))

    # The game

    @property
    def _movers(self) -> frozenset[str]:
        return self._schedule.movers(self.state.global_step)

    def compute_loss(self, model: nn.Module, inputs: dict[str, Any], return_outputs: bool = False, **_: Any) -> Any:
        if model.training:
            outputs = model(**inputs, objective=self.objective, movers=self._movers)
            terms = {name: value.mean().item() for name, value in outputs.items() if name != "loss"}
            self._monitor.record(terms, self.model, self.state.global_step)
        else:
            outputs = model(**inputs)
            if self._sample is not None:
                given = inputs["input_ids" if "input_ids" in inputs else "input_values"]
                kept = list(map(self.model.processor.cues, given.cpu(), outputs["rationale_mask"].cpu()))
                self._sample.add(self.accelerator.gather_for_metrics(kept, use_gather_object=True))
        return (outputs["loss"], outputs) if return_outputs else outputs["loss"]

    def training_step(self, model: nn.Module, inputs: dict[str, Any], num_items_in_batch: Any = None) -> Tensor:
        is_alone = self.args.world_size == 1 and type(getattr(self.optimizer, "optimizer", None)) is torch.optim.AdamW
        with resting(self.model, self._movers), self._table_gradients.lent(self.model, is_alone):
            return super().training_step(model, inputs, num_items_in_batch)

    def create_optimizer(self, model: nn.Module | None = None) -> torch.optim.Optimizer:
        if self.optimizer is None:
            cls, options = self.optimizer_cls_and_kwargs or self.get_optimizer_cls_and_kwargs(self.args, self.model)
            decayed, pace = self.get_decay_parameter_names(self.model), self.objective.predictor_pace(self.model)
            groups = parameter_groups(self.model, self.args, decayed, pace, options.get("betas", ()))
            self.optimizer = cls(groups, **options)
        return self.optimizer

    def _clip_grad_norm(self, model: nn.Module) -> Tensor:
        # Upstream clips one norm over all parameters, by which the players would scale each other's steps.
        self.accelerator.unscale_gradients()
        return clip_each_player(self.model, self.args, self._table_gradients)

    def _get_grad_norm(self, model: nn.Module, grad_norm: Tensor | None = None) -> Tensor:
        # Upstream skips `_clip_grad_norm` when max_grad_norm is 0, but other players may have limits.
        return self._clip_grad_norm(model) if grad_norm is None else grad_norm

    # Reporting

    def results(self) -> dict[str, Any]:
        """How the model was trained, and its scores and verdict on the validation rows."""
        results: dict[str, Any] = {"settings": self.plan.run_settings, "citations": self.objective.citations()}
        results |= {"environment_rows": self._rows.environment_sizes(), "chosen_by": self.chosen_by}
        if self.eval_dataset is not None:
            with sharing_cores(self.model, self.args.full_determinism):
                results |= self.evaluate() | self._validation_verdict()
        return results

    def _validation_verdict(self) -> dict[str, Any]:
        rows = self._rows.validation
        if not isinstance(rows, Dataset) or self.model.config.kind not in rows.column_names:
            return {}  # several sets, or token ids with no text
        extract = RationaleExtractionPipeline(model=self.model, device=self.model.device, precomputed=self._precomputed)
        folds = answered_folds(self.model, self._feed) if self._feed and self._is_trained else []
        return {"verdict": verdict(Answers(extract, sample_of(rows, MAX_ROWS)), self._rows.train, folds)}

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs or "train_loss" in logs:
            terms = self._monitor.averages()
            means = self.accelerator.reduce(torch.tensor(list(terms.values()), device=self.args.device), "mean")
            logs = logs | dict(zip(terms, means.tolist(), strict=True))
        super().log(logs, start_time)

    def evaluate(self, eval_dataset: Any = None, ignore_keys: Any = None, metric_key_prefix: str = "eval") -> Any:
        """Evaluate as `Trainer` does. `compute_metrics` gets the logits; with `ignore_keys=[]`, all outputs."""
        return super().evaluate(
            eval_dataset, PER_TOKEN_OUTPUTS if ignore_keys is None else ignore_keys, metric_key_prefix
        )

    def evaluation_loop(
        self,
        dataloader: DataLoader[Any],
        description: str,
        prediction_loss_only: bool | None = None,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "eval",
    ) -> EvalLoopOutput:
        rows: Any = dataloader.dataset
        target = self.model.config.target
        self._sample = sample = RationaleSample(rows) if has_environments(rows) and not target.has_several else None
        # Without compute_metrics upstream asks for the loss only; None leaves that to the arguments.
        output = super().evaluation_loop(dataloader, description, None, ignore_keys, metric_key_prefix)
        self._sample = None
        if output.predictions is not None and isinstance(output.label_ids, np.ndarray):
            logits = output.predictions[0] if isinstance(output.predictions, tuple) else output.predictions
            environments = rows[ENV][:] if ENV in rows.column_names else None
            if isinstance(target, SeveralLabels):
                metrics = label_metrics(output.label_ids > 0, expit(logits) > target.thresholds, environments)
            else:
                metrics = class_metrics(logits, output.label_ids, environments, sample)
            metrics[RULE] = invariant_score(metrics | {"loss": output.metrics.get(f"{metric_key_prefix}_loss", 0.0)})
            for name, value in metrics.items():
                output.metrics.setdefault(f"{metric_key_prefix}_{name}", value)
        return output


def _first_model(model_init: Any) -> InvRatModel:
    """Build one model, to learn which kind of input the rows hold."""
    if model_init is None:
        raise InvRatError("InvRatTrainer needs a model or a model_init. Start one with InvRatModel.from_encoder.")
    return model_init(*[None][: number_of_arguments(model_init)])


class _StepHooks(TrainerCallback):
    def __init__(self, trainer: InvRatTrainer) -> None:
        self.trainer = trainer

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        for trunk in self.trainer.model.trunks()[:1]:
            if hasattr(trunk.encoder, "log_path"):
                trunk.encoder.log_path()

    def on_optimizer_step(self, *_: Any, **__: Any) -> None:
        trainer = self.trainer
        if trainer.model.aware_head is not None:
            trainer.model.aware_head.end_step("adversary" in trainer._movers, trainer.accelerator.reduce)

    def on_step_end(self, *_: Any, **__: Any) -> None:
        release_pages()

    def on_prediction_step(self, *_: Any, **__: Any) -> None:
        release_pages()

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self.trainer._monitor.check_mask(self.trainer.model)
