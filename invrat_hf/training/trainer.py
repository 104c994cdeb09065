"""A `Trainer` in which several players share one optimizer and take turns."""

import copy
import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from torch import Tensor, nn
from torch.utils.data import DataLoader
from transformers import TrainerCallback
from transformers.trainer_utils import EvalLoopOutput, IntervalStrategy, number_of_arguments

from ..data.columns import ENV, TEXT
from ..data.spooling import release_pages
from ..errors import InvRatError
from ..evaluation.answers import columns_for
from ..evaluation.classification import classification_metrics
from ..modeling import InvRatModel
from ..objectives import OBJECTIVES
from .arguments import InvRatTrainingArguments
from .batching import Collator
from .choosing import RULE, RationaleSample, has_environments, invariant_score, lag_cost
from .defaults import fill_in_defaults
from .encoding import ENCODED, encode_dataset, encode_rows
from .gradients import TableGradients, resting
from .imitation import answered_by_classifier
from .monitor import Monitor
from .preparation import training_set
from .rates import clip_each_player, parameter_groups
from .schedule import Schedule
from .sharing import SharingTrainer
from .summary import described, judged

logger = logging.getLogger(__name__)

PER_TOKEN_OUTPUTS = ["rationale_mask", "rationale_scores", "unit_ids", "contributions"]


class InvRatTrainer(SharingTrainer):
    """Trains an `InvRatModel`. It takes the arguments of `Trainer`.

    Datasets are `datasets.Dataset`s, `IterableDataset`s, DataFrames or lists of dicts, with the inputs, a label and
    (for an invariant objective) an environment column; the trainer encodes them. `input_ids` may stand in for a text.
    Without an `eval_dataset`, a stratified share of the training rows is held out.
    """

    optimizer: torch.optim.Optimizer | None
    _sample: RationaleSample | None = None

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
        args = InvRatTrainingArguments() if args is None else copy.copy(args)  # defaults are filled in below
        if not isinstance(args, InvRatTrainingArguments):
            raise InvRatError("InvRatTrainer needs InvRatTrainingArguments, which extends TrainingArguments.")
        self.objective = OBJECTIVES[args.objective](args)
        self._schedule = Schedule(args.schedule, self.objective.has_adversary)
        self._monitor, self._table_gradients = Monitor(), TableGradients()
        start = model or _first_model(kwargs.get("model_init"))
        start.tokenizer = processing_class or start.tokenizer
        if start.config.kind == TEXT and start.tokenizer is None:
            raise InvRatError("Pass the model's tokenizer: processing_class=AutoTokenizer.from_pretrained(path).")
        self._columns = columns_for(start, args.columns)
        self._imitates = train_dataset is not None and self.objective.settle_regime(start).imitates
        self._data = data = None
        if train_dataset is not None:
            rows = self._with_targets(start, train_dataset, "the training data")
            self._data = data = training_set(rows, args, self.objective, self._columns, eval_dataset is None)
        held_out = data.held_out if data else None
        eval_dataset = _each_set(partial(self._with_targets, start), eval_dataset) if held_out is None else held_out
        self._validation = eval_dataset, self._columns if held_out is None else None
        fill_in_defaults(args, start, len(data.rows) if data else 0, has_validation=eval_dataset is not None)

        collator = data_collator or Collator(start.processor)
        super().__init__(model, args, collator, data and data.rows, eval_dataset, **kwargs)

        self.processing_class = self.callback_handler.processing_class = self.model.tokenizer = start.tokenizer
        processor = self.model.processor
        if data:
            data.equip(self.model)
            data.screen(self.model)
            data.fit_imputer(self.model)
            self.train_dataset = data.encode(processor)
        encode = partial(encode_dataset, columns=self._columns, processor=processor, needs_labels=True)
        self.eval_dataset = _each_set(encode, eval_dataset) if held_out is None else encode_rows(held_out, processor)
        if args.load_best_model_at_end is None:
            self._choose_by_default()
        self.add_callback(_StepHooks(self))

    def _choose_by_default(self) -> None:
        """Without environments to compare, the best checkpoint on validation could be one that uses a shortcut."""
        args = self.args
        each_epoch = args.eval_strategy == args.save_strategy == IntervalStrategy.EPOCH
        can_choose = args.metric_for_best_model or (
            self.objective.needs_environments and has_environments(self.eval_dataset)
        )
        args.load_best_model_at_end = bool(each_epoch and can_choose)
        if args.load_best_model_at_end and args.metric_for_best_model is None:
            args.metric_for_best_model, args.greater_is_better = RULE, True

    @property
    def chosen_by(self) -> str:
        """What decides which checkpoint's weights the model ends with."""
        return self.args.metric_for_best_model if self.args.load_best_model_at_end else "last"

    def call_model_init(self, trial: Any = None) -> InvRatModel:
        model = super().call_model_init(trial)
        model.tokenizer = getattr(self, "processing_class", None) or model.tokenizer
        if self._data:
            self._data.equip(model)
            self._data.fit_imputer(model)
        return model

    # Data

    def _with_targets(self, model: InvRatModel, dataset: Any, source: str) -> Any:
        is_done = not self._imitates or ENCODED in (getattr(dataset, "column_names", None) or ())
        return dataset if is_done else answered_by_classifier(model, dataset, self._columns, source)

    def _encode(self, dataset: Any, source: str, needs_labels: bool = True) -> Dataset:
        rows = self._with_targets(self.model, dataset, source)
        return encode_dataset(rows, self._columns, source, self.model.processor, needs_labels)

    def _get_train_sampler(self, train_dataset: Any = None) -> Any:
        mixed = (
            self._data.sampler(self.train_dataset, self._train_batch_size, self.model.config) if self._data else None
        )
        return mixed or super()._get_train_sampler(train_dataset)

    def _get_eval_sampler(self, eval_dataset: Any) -> None:
        """In their own order, by which the metrics find their environments. Upstream may group them by length."""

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
        with resting(self.model, self._movers):
            self._table_gradients.lend(self.model)
            return super().training_step(model, inputs, num_items_in_batch)

    def create_optimizer(self, model: nn.Module | None = None) -> torch.optim.Optimizer:
        if self.optimizer is None:
            kind, options = self.optimizer_cls_and_kwargs or self.get_optimizer_cls_and_kwargs(self.args, self.model)
            decayed, pace = self.get_decay_parameter_names(self.model), self.objective.predictor_pace(self.model)
            groups = parameter_groups(self.model, self.args, decayed, pace, options.get("betas", ()))
            self.optimizer = kind(groups, **options)
        return self.optimizer

    def _clip_grad_norm(self, model: nn.Module) -> Tensor:
        # Upstream clips one norm over all parameters, by which the players would scale each other's steps.
        self.accelerator.unscale_gradients()
        return clip_each_player(self.model, self.args)

    def _get_grad_norm(self, model: nn.Module, grad_norm: Tensor | None = None) -> Tensor:
        # Upstream skips `_clip_grad_norm` when max_grad_norm is 0, but other players may have limits.
        return self._clip_grad_norm(model) if grad_norm is None else grad_norm

    # Reporting

    def results(self) -> dict[str, Any]:
        """How the model was trained, and its scores and verdict on the validation rows."""
        rows = self._data.environment_rows() if self._data else {}
        results = described(self.model.config, self.args, self.objective) | {"environment_rows": rows}
        results["chosen_by"] = self.chosen_by
        if self.eval_dataset is not None:
            results |= self.evaluate() | judged(self.model, *self._validation)
        return results

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs or "train_loss" in logs:
            terms = self._monitor.averages()
            means = self.accelerator.reduce(torch.tensor(list(terms.values()), device=self.args.device), "mean")
            logs = logs | dict(zip(terms, means.tolist(), strict=True))
        super().log(logs, start_time)

    def evaluate(self, eval_dataset: Any = None, ignore_keys: Any = None, metric_key_prefix: str = "eval") -> Any:
        if ignore_keys is None and self.compute_metrics is None:
            ignore_keys = PER_TOKEN_OUTPUTS  # large, and no built-in metric reads them
        return super().evaluate(eval_dataset, ignore_keys, metric_key_prefix)

    def evaluation_loop(
        self,
        dataloader: DataLoader[Any],
        description: str,
        prediction_loss_only: bool | None = None,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "eval",
    ) -> EvalLoopOutput:
        rows: Any = dataloader.dataset
        self._sample = sample = RationaleSample(rows) if has_environments(rows) else None
        # Without compute_metrics upstream asks for the loss only; None leaves that to the arguments.
        output = super().evaluation_loop(dataloader, description, None, ignore_keys, metric_key_prefix)
        self._sample = None
        if output.predictions is not None and isinstance(output.label_ids, np.ndarray):
            logits = output.predictions[0] if isinstance(output.predictions, tuple) else output.predictions
            guesses = logits.argmax(1) if logits.ndim > 1 else logits  # unless a user's hook did that
            environments = rows[ENV][:] if ENV in rows.column_names else None
            metrics = classification_metrics(output.label_ids.tolist(), guesses.tolist(), environments)
            if sample is not None and logits.ndim > 1:
                metrics |= sample.gap(logits, output.label_ids)
                metrics["lag_cost"] = lag_cost(guesses == output.label_ids, rows[ENV][:], logits.shape[1])
            metrics[RULE] = invariant_score(metrics | {"loss": output.metrics.get(f"{metric_key_prefix}_loss", 0.0)})
            for name, value in metrics.items():
                output.metrics.setdefault(f"{metric_key_prefix}_{name}", value)
        return output


def _each_set(change: Callable[..., Any], sets: Any) -> Any:
    """Validation data is None, one set, or several by name."""
    if isinstance(sets, dict):
        return {name: change(rows, source=f"the set {name!r}") for name, rows in sets.items()}
    return None if sets is None else change(sets, source="the validation data")


def _first_model(model_init: Any) -> InvRatModel:
    """It says which kind of input the rows hold."""
    if model_init is None:
        raise InvRatError("InvRatTrainer needs a model or a model_init. Start one with InvRatModel.from_encoder.")
    return model_init(*[None][: number_of_arguments(model_init)])


class _StepHooks(TrainerCallback):
    def __init__(self, trainer: InvRatTrainer) -> None:
        self.trainer = trainer

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        for trunk in self.trainer.model.trunks()[:1]:
            if hasattr(trunk.encoder, "describe_path"):
                logger.info(trunk.encoder.describe_path())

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
