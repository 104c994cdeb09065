"""A `Trainer` in which several players share one optimizer and take turns."""

import logging
import time
from contextlib import nullcontext
from dataclasses import fields, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from torch import Tensor, nn
from torch.utils.data import DataLoader
from transformers import DataCollatorWithPadding, TrainerCallback, set_seed
from transformers.trainer_utils import EvalLoopOutput, TrainOutput, number_of_arguments, speed_metrics

from ..data.columns import ENV
from ..data.spooling import release_pages, subset
from ..errors import InvRatError
from ..evaluation.answers import columns_for
from ..model.adapters import BASE
from ..model.configuration import TRAINED_INSTEAD, InvRatConfig
from ..model.encoders.layers import depth_of
from ..model.inputs.text import MOST_CELLS
from ..model.modeling import InvRatModel, InvRatOutput
from ..objectives import OBJECTIVES
from ..recipes import Job
from ..recipes.adapting import adapt_model
from ..recipes.base import forget_calibration
from ..recipes.batching import Collator, token_counts
from ..recipes.encoding import encode_rows, is_encoded
from ..targets import target_for
from .arguments import InvRatTrainingArguments, Schedule, check_against_model
from .best_checkpoint import RULE, RationaleSample, has_environments, invariant_score
from .callbacks import Monitor, require_finite, sharing_cores
from .checkpoints import lock_output_dir, origin_of
from .feeding import Feed
from .forecast import Forecast
from .imitation import answered_by_classifier, name_classes
from .judging import judged
from .optimization import TableGradients, clip_each_player, parameter_groups, resting
from .plan import resolve, warn_of_idle_flags
from .rows import Rows, check_rows, check_set, each_set, split_rows
from .sharing import SharingTrainer

logger = logging.getLogger(__name__)

PER_TOKEN_OUTPUTS = [field.name for field in fields(InvRatOutput) if field.name not in ("loss", "logits")]


class InvRatTrainer(SharingTrainer):
    """Trains an `InvRatModel`. It takes the arguments of `Trainer`.

    Datasets are `datasets.Dataset`s, `IterableDataset`s, DataFrames or lists of dicts, with the inputs, a label and
    (for an invariant objective) an environment column; the trainer encodes them. `input_ids` may stand in for a text.
    Without an `eval_dataset`, a stratified share of the training rows is held out.
    """

    optimizer: torch.optim.Optimizer | None
    control: Any
    _sample: RationaleSample | None = None
    _answering: InvRatModel | None = None  # during an evaluation; see `Recipe.answering`
    _job: Job | None = None  # of the last fit from the start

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
        model = model and _without_peft_wrapper(model)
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
        if rows.stream is not None and not plan.recipe.takes_steps:
            raise InvRatError(f"This model is fitted on all rows at once, and takes no stream. {TRAINED_INSTEAD}")
        if rows.train is not None:
            warn_of_idle_flags(args, start.config, plan)
        self._feed = feed = None if rows.train is None else Feed(rows, plan, start.processor)
        encode = partial(encode_rows, processor=start.processor, config=plan.config)
        validation = each_set(encode, rows.validation)
        self.eval_dataset = validation = self._subsample_validation(validation)
        self.args = plan.args  # `model_init` is called before `Trainer` has set these
        self.objective, self._monitor, self._table_gradients = plan.objective, Monitor(), TableGradients()
        self._schedule = Schedule(args.schedule, objective.has_adversary)
        check_against_model(plan.args, plan.config, rows.summary.count, bool(kwargs.get("compute_metrics")))
        is_usual = data_collator is None or type(data_collator) is DataCollatorWithPadding  # ours pads as that does
        collator = Collator(start.processor) if is_usual else data_collator
        super().__init__(model, plan.args, collator, feed and feed.dataset, validation, **kwargs)
        self.processing_class = self.callback_handler.processing_class = self.model.tokenizer = start.tokenizer
        if model is not None:
            self._prepare(self.model)
        self.add_callback(_StepHooks(self, self._monitor))
        if feed is not None and plan.recipe.takes_steps:
            self.add_callback(Forecast(self.plan.recipe, self._job_for(self.model)))

    def _subsample_validation(self, encoded: Any) -> Any:
        """Keep the validation rows that the recipe has time for, both here and among the standard rows."""
        if encoded is None or isinstance(encoded, dict):  # several sets are the user's own choice
            return encoded
        chosen = self.plan.recipe.validated(encoded, self.plan.args)
        if not chosen.all():
            logger.info(f"To save time, {chosen.sum():,} of the {len(chosen):,} validation rows are used.")
            self._rows = replace(self._rows, validation=subset(self._rows.validation, chosen))
        return subset(encoded, chosen)

    def _prepare(self, model: InvRatModel) -> None:
        """Give the model the plan's settings and the parts that they call for."""
        if self._feed:
            model.add_heads(**self.plan.model)
            self.plan.recipe.prepare(model, self._job_for(model), self.plan.objective)
        # What a subclass of `Objective` or a search of hyperparameters changes after this is recorded too.
        self.plan, self.objective = replace(self.plan, config=model.config, args=self.args), self.plan.objective
        self.objective.args = self.args

    def _job_for(self, model: InvRatModel) -> Job:
        assert self._feed is not None
        sets = self.eval_dataset.values() if isinstance(self.eval_dataset, dict) else [self.eval_dataset]
        return Job(
            args=self.args,
            config=model.config,
            train=self._rows.train,
            encoded=self._feed.encoded,
            validation=list(filter(is_encoded, sets)),
            group=self._rows.group,
            is_invariant=self.plan.objective.invariant,
        )

    @property
    def chosen_by(self) -> str:
        """What decides which checkpoint's weights the model ends with."""
        return str(self.args.metric_for_best_model) if self.args.load_best_model_at_end else "last"

    @cached_property
    def origin(self) -> dict[str, Any]:
        return origin_of(self._rows, self.plan)

    def call_model_init(self, trial: Any = None) -> InvRatModel:
        model = super().call_model_init(trial)
        model.tokenizer = self._tokenizer or model.tokenizer
        self.plan = resolve(self.args, model, self._given_objective, self._rows.summary)
        self._prepare(model)
        return model

    def train(self, resume_from_checkpoint: str | bool | None = None, trial: Any = None, **options: Any) -> Any:
        """Train the model as its recipe says: by convex fits, or by the gradient steps of `Trainer.train`.

        Args:
            resume_from_checkpoint: A checkpoint, a folder of them, or True for the latest in `output_dir`.
            trial: From a search of hyperparameters.
        """
        args, takes_steps = self.args, self.plan.recipe.takes_steps
        if self._feed is None:
            raise InvRatError("Training needs rows. Give the trainer a train_dataset.")
        saves = args.save_strategy != "no"
        lock = lock_output_dir(args.output_dir, self.is_world_process_zero()) if saves else nullcontext()
        with lock, sharing_cores(self.model, args.full_determinism):
            checkpoint = self.checkpoint_to_resume(resume_from_checkpoint, takes_steps)
            if not takes_steps:
                return self._solve(trial)
            forget_calibration(self.model.config)
            output = super().train(checkpoint, trial, **options)
            require_finite(self.model)
            self._fit()
            return output

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: nn.Module | None = None) -> None:
        super()._load_from_checkpoint(resume_from_checkpoint, model)
        self.plan.recipe.resume(self.model, InvRatConfig.from_pretrained(resume_from_checkpoint))

    def _solve(self, trial: Any) -> TrainOutput:
        """Fit a model that takes no steps. Callbacks hear of the start, the time taken and the end."""
        started = time.time()
        if self.model_init is not None:
            set_seed(self.args.seed)
            self.model = self.model_wrapped = self.call_model_init(trial).to(self.args.device)
        self._hp_search_setup(trial)
        self.callback_handler.model = self.model
        self.control = self.callback_handler.on_train_begin(self.args, self.state, self.control)
        self._fit()
        metrics = speed_metrics("train", started)
        self.log(metrics)
        self.control = self.callback_handler.on_train_end(self.args, self.state, self.control)
        return TrainOutput(0, 0.0, metrics)

    def _fit(self) -> None:
        _ = self.origin  # it describes the run as it began, and a fit may cut the encoder
        model, recipe, job = self.model.eval(), self.plan.recipe, self._job_for(self.model)
        if recipe.is_fitted(model):
            logger.info("The model has been fitted before, so it is adapted to these rows.")
            adapt_model(model, job, recipe)
            self._job = None
        else:
            recipe.fit(model, job)
            self._job = job

    def _prepare_input(self, data: Any) -> Any:
        is_double = isinstance(data, Tensor) and data.dtype == torch.float64
        return data if is_double else super()._prepare_input(data)  # see `on_device`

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

    def _get_dataloader(
        self,
        dataset: Any,
        description: str,
        batch_size: int,
        *arguments: Any,
        is_training: bool = False,
        **options: Any,
    ) -> DataLoader[Any]:
        """Build a loader. Outside training it drops no rows, and one long row is not padded into a vast batch."""
        if is_encoded(dataset) and len(dataset) and not is_training:
            batch_size = int(np.clip(MOST_CELLS // max(token_counts(dataset).max(), 1), 1, batch_size))
        drops = self.args.dataloader_drop_last
        self.args.dataloader_drop_last = drops and is_training
        try:
            return super()._get_dataloader(
                dataset, description, batch_size, *arguments, is_training=is_training, **options
            )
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
            outputs = (self._answering or model)(**inputs)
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
        return clip_each_player(self.model, self.args.max_grad_norm, self._table_gradients)

    def _get_grad_norm(self, model: nn.Module, grad_norm: Tensor | None = None) -> Tensor:
        # Upstream's own would pass over all of every embedding table.
        return self._clip_grad_norm(model) if grad_norm is None else grad_norm

    # Reporting

    def results(self) -> dict[str, Any]:
        """Say how the model was trained, and give its scores and verdict on the validation rows."""
        settings = self.plan.run_settings | self.plan.recipe.chosen
        if depth := depth_of(self.model.config.encoder_config):
            settings["encoder_layers"] = depth
        results: dict[str, Any] = {"settings": settings, "citations": self.objective.citations()}
        results |= {"environment_rows": self._rows.environment_sizes(), "chosen_by": self.chosen_by}
        if self.eval_dataset is not None:
            with sharing_cores(self.model, self.args.full_determinism):
                results |= self.evaluate() | judged(self.model, self.plan.recipe, self._rows, self._job)
        return results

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
        config = self.model.config
        chooses = self.plan.recipe.takes_steps and has_environments(rows)
        self._sample = sample = RationaleSample(rows) if chooses else None
        if (quicker := self.plan.recipe.answering(self.model)) is not self.model:
            self._answering = quicker.eval()
        try:
            # Without compute_metrics upstream asks for the loss only; None leaves that to the arguments.
            output = super().evaluation_loop(dataloader, description, None, ignore_keys, metric_key_prefix)
        finally:
            self._sample = self._answering = None
        if output.predictions is not None and isinstance(output.label_ids, np.ndarray):
            logits = output.predictions[0] if isinstance(output.predictions, tuple) else output.predictions
            environments = rows[ENV][:] if ENV in rows.column_names else None
            target = target_for(config.problem_type)
            metrics = target.metrics(output.label_ids, target.decide(logits, config), environments)
            if sample is not None and logits.ndim > 1:  # or a user's hook has made answers of them
                metrics |= sample.metrics(logits, output.label_ids, environments or ())
            metrics[RULE] = invariant_score(metrics | {"loss": output.metrics.get(f"{metric_key_prefix}_loss", 0.0)})
            for name, value in metrics.items():
                output.metrics.setdefault(f"{metric_key_prefix}_{name}", value)
        return output


def _without_peft_wrapper(model: Any) -> InvRatModel:
    """Take a model out of `peft.get_peft_model`. Its adapters stay, and its heads learn, which PEFT has frozen."""
    if not hasattr(model, "get_base_model"):
        return model
    model = model.get_base_model()
    of_encoders = {weight for trunk in model.trained_trunks() for weight in trunk.parameters()}
    if not of_encoders:
        raise InvRatError("PEFT's adapters are for an encoder of texts that is fine-tuned. Pass the model itself.")
    for part in chain.from_iterable(model.players().values()):
        for name, weight in part.named_parameters():
            if weight not in of_encoders and BASE not in name:
                weight.requires_grad_(True)
    return model


def _first_model(model_init: Any) -> InvRatModel:
    """Build one model, to learn which kind of input the rows hold."""
    if model_init is None:
        raise InvRatError("InvRatTrainer needs a model or a model_init. Start one with InvRatModel.from_encoder.")
    return model_init(None) if number_of_arguments(model_init) else model_init()


class _StepHooks(TrainerCallback):
    def __init__(self, trainer: InvRatTrainer, monitor: Monitor) -> None:
        self.trainer, self.monitor = trainer, monitor

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        for trunk in self.trainer.model.trunks()[:1]:
            if hasattr(trunk.encoder, "log_path"):
                trunk.encoder.log_path()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        trainer = self.trainer
        if (found := trainer.plan.recipe.take_turn(trainer.model, state)) is not None:
            # An earlier checkpoint may score better by the very units that the generator has now given up.
            state.best_metric = state.best_global_step = state.best_model_checkpoint = None
            should_log = control.should_log  # any entry resets it
            trainer.log(found)
            control.should_log = should_log
        release_pages()

    def on_prediction_step(self, *_: Any, **__: Any) -> None:
        release_pages()

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self.monitor.check_mask(self.trainer.model)
