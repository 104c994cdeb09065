"""Settle every setting of a run: what was given, then the preset's, the objective's, and those of the kind of input."""

import copy
import logging
import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

from transformers.trainer_utils import IntervalStrategy

from ..errors import InvRatError, require_choice
from ..model.adapters import adapted_layers
from ..model.configuration import InvRatConfig, changed, has_class_names, reads_units_alone, size_setting
from ..model.inputs.segmentation import TEXT_UNITS
from ..model.modeling import InvRatModel
from ..objectives import Objective
from ..objectives.base import OVERRIDES
from ..objectives.rounds import Pathwise
from ..recipes import Recipe, recipe_for
from ..recipes.flags import OF_STEPS, OPTIONAL
from .arguments import InvRatTrainingArguments
from .best_checkpoint import RULE
from .rows import SOURCE, RowsSummary

logger = logging.getLogger(__name__)

EVAL_BATCH = 64
RATE_TIMES_WIDTH = 0.04  # 5e-5 for a base-size transformer, 3e-4 for a tiny one
ADAPTER_PACE = 10  # times that; adapters start at zero, and are few
STEPS_PER_EPOCH = 35
FEWEST_SENTENCES = 3
# What is recorded is listed, since other settings hold paths and tokens.
RECORDED_OF_THE_MODEL = ("unit", "sampler", "imputer", "freeze_embeddings", "about")
RECORDED_OF_THE_RUN = (
    "objective",
    "seed",
    "penalty_weight",
    "schedule",
    "learning_rate",
    "generator_learning_rate",
    "lora_rank",
    "per_device_train_batch_size",
    "gap_weight",
    "gap_function",
    "drop_cues",
    "detect",
    "false_positive_rate",
)

PRESETS: dict[str, dict[str, Any]] = {
    # Chang, Zhang, Yu and Jaakkola 2020. What the paper leaves open is taken from its released code.
    "paper": {
        "hidden_size": 512,
        "freeze_embeddings": True,
        "shared_trunk": False,
        "dropout": 0.0,
        "sample_masks": False,
        "sparsity_weight": 1.0,
        "continuity_weight": 5.0,
        "gap_weight": 10.0,
        "gap_function": "relu",
        "drop_cues": False,
        "schedule": "1:3:3",
        "learning_rate": 1e-3,
        "generator_learning_rate": 3e-4,  # the one departure: at the full rate, the share kept swings
        "lr_scheduler_type": "constant",
        "train_sampling_strategy": "random",
        "max_grad_norm": 0.0,
        "per_device_train_batch_size": 500,
        "num_train_epochs": 40.0,
    },
}


@dataclass(frozen=True)
class Plan:
    """All that a run will do. It is made before the model changes."""

    model: dict[str, Any]  # for `InvRatModel.add_heads`
    config: InvRatConfig  # the model's, with those settings
    args: InvRatTrainingArguments  # with no default left open
    objective: Objective
    recipe: Recipe
    has_environments: bool

    @cached_property
    def accepted(self) -> frozenset[str]:
        flags = self.recipe.accepts(self.config, self.objective)
        return flags if self.has_environments else flags - {"balance_labels"}

    def has_effect(self, flag: str) -> bool:
        return flag in self.accepted or flag not in OPTIONAL

    @property
    def run_settings(self) -> dict[str, Any]:
        """List the settings that have an effect, as `all_results.json` and the card give them."""
        config, args, objective = self.config, self.args, self.objective
        settings = {
            "encoder": config.encoder_name or config.encoder_config.model_type,
            "freeze_encoder": config.freeze_encoder or None,
            "hidden_size": config.encoder_config.hidden_size if config.inputs.has_encoder else None,
        }
        settings |= {name: getattr(config, name) for name in (*RECORDED_OF_THE_MODEL, size_setting(config))}
        settings["invariance"] = objective.invariant
        length = "max_steps" if args.max_steps > 0 else "num_train_epochs"
        settings |= {name: getattr(args, name) for name in (*RECORDED_OF_THE_RUN, length)}
        if objective.selects:
            settings |= {name: getattr(objective, name) for name in OVERRIDES}
        return {name: value for name, value in settings.items() if value is not None and self.has_effect(name)}

    @property
    def row_order(self) -> str:
        in_context = self.config.inputs.has_tokens and not TEXT_UNITS[self.config.unit].read_alone
        return self.args.train_sampling_strategy or ("group_by_length" if in_context else "random")


def with_preset(given: dict[str, Any], preset: str | None) -> dict[str, Any]:
    """Join a preset's keywords to the given ones. It also shapes the encoder, so this comes before any model."""
    if preset is None:
        return given
    require_choice("preset", preset, PRESETS)
    sampler = "penalty" if given.get("chunk_length") is None else "chunk"
    return PRESETS[preset] | {"sampler": sampler} | given


def resolve(given: InvRatTrainingArguments, model: InvRatModel, objective: Objective, rows: RowsSummary) -> Plan:
    """Choose the recipe, and settle every setting that was left open. None of the arguments changes."""
    for_chunks = _for_chunks(model, objective, rows)
    recipe = recipe_for(model, changed(model.config, for_chunks), objective)
    args, objective, settings = copy.copy(given), copy.copy(objective), {}
    _assign(args, _pace(given, model, rows) | _validation(given, objective, rows))
    if not recipe.takes_steps:
        # Half precision would only change a frozen encoder's vectors from those that it gives once it is saved.
        args.load_best_model_at_end = args.bf16 = args.fp16 = False
        args.mixed_precision = "no"
    if args.accelerator_config.dispatch_batches is None:
        # By default one process would read a stream for all and join their batches, which differ in width.
        args.accelerator_config = replace(args.accelerator_config, dispatch_batches=False)
    if rows.count:
        of_recipe, of_objective = recipe.settings(model, objective)
        settings = _names(model.config, rows) | of_recipe | for_chunks
        if objective.needs_environments:
            settings["num_environments"] = len(rows.environments)
        _assign(objective, of_objective)
    objective.args = args
    return Plan(settings, changed(model.config, settings), args, objective, recipe, len(rows.environments) > 1)


def warn_of_idle_flags(given: InvRatTrainingArguments, config: InvRatConfig, plan: Plan) -> None:
    """Name the flags that the user changed from their defaults, and that have no effect on this run."""
    defaults = {field.name: field.default for field in (*fields(config), *fields(given))}
    defaults["dropout"] = config.inputs.defaults.dropout
    keywords = config.training_keywords or {}
    of_the_preset = PRESETS.get(keywords.get("preset", ""), {}).keys() - keywords.keys()
    idle = [
        name
        for name in sorted(OPTIONAL - plan.accepted - of_the_preset)
        if getattr(given if hasattr(given, name) else config, name) != defaults[name]
    ]
    if idle:
        named = ", ".join(f"`{name}`" for name in idle)
        message = f"{named} {'has' if len(idle) == 1 else 'have'} no effect on this model."
        if OF_STEPS.intersection(idle):  # a recipe that takes steps accepts them all
            message += " It is solved, and takes no gradient steps."
        logger.warning(message)


def _assign(target: object, settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        setattr(target, name, value)


def _names(config: InvRatConfig, rows: RowsSummary) -> dict[str, Any]:
    names = config.id2label
    if not has_class_names(config) and not set(rows.classes) <= set(names.values()):
        if len(rows.classes) != len(names):
            raise InvRatError(
                f"The model has {len(names)} classes and {SOURCE} has {len(rows.classes)}. "
                f"Build the model with num_labels={len(rows.classes)}."
            )
        names = dict(enumerate(rows.classes))
    return {
        "id2label": names,
        "label2id": {name: number for number, name in names.items()},
        "trained_on_names": set(rows.classes) <= set(names.values()),
        "columns": rows.columns,
    }


def _for_chunks(model: InvRatModel, objective: Objective, rows: RowsSummary) -> dict[str, Any]:
    """Choose sentences as the unit where texts have enough: a chunk is found far better by way of those."""
    if not (model.config.chunk_length and "unit" in model.open_settings and rows.sentences >= FEWEST_SENTENCES):
        return {}
    of_model, of_objective = objective.choices(model)
    config, by_sentence = changed(model.config, of_model), {"unit": "sentence", "sampler": "window"}
    # No other estimator gains from the sentences' exact effects.
    is_exact = config.chunk_length and config.sample_masks and of_objective["estimator"] == Pathwise.name
    return by_sentence if is_exact and reads_units_alone(changed(config, by_sentence)) else {}


def _pace(args: InvRatTrainingArguments, model: InvRatModel, rows: RowsSummary) -> dict[str, Any]:
    """Choose the rate, the batches and the epochs that the user left open."""
    config = model.config
    defaults, encoder = config.inputs.defaults, config.encoder_config
    rate = getattr(encoder, "default_learning_rate", RATE_TIMES_WIDTH / encoder.hidden_size)
    if args.lora_rank or adapted_layers(model):
        rate *= ADAPTER_PACE
    batch_size = args.per_device_train_batch_size or min(
        max(rows.count // STEPS_PER_EPOCH, defaults.smallest_batch), defaults.largest_batch
    )
    rows_per_step = batch_size * max(args.n_gpu, 1) * args.gradient_accumulation_steps * args.world_size
    epochs = math.ceil(defaults.steps * rows_per_step / max(rows.count, 1))
    usual = {
        "learning_rate": rate,
        "per_device_train_batch_size": batch_size,
        "per_device_eval_batch_size": max(EVAL_BATCH, config.inputs.answered_at_once),
        "num_train_epochs": max(defaults.fewest_epochs, min(epochs, defaults.most_epochs)),
    }
    return {name: value for name, value in usual.items() if getattr(args, name) is None}


def _validation(args: InvRatTrainingArguments, objective: Objective, rows: RowsSummary) -> dict[str, Any]:
    if args.metric_for_best_model and not rows.has_validation:
        raise InvRatError("Choosing a checkpoint or a rate by a metric needs validation rows. Give `validation_file`.")
    chosen: dict[str, Any] = {"eval_strategy": args.eval_strategy if rows.has_validation else IntervalStrategy.NO}
    if args.load_best_model_at_end is None:
        # Without environments to compare, the best checkpoint on validation could be one that uses a shortcut.
        is_asked = args.metric_for_best_model and not args.metric_is_for_scheduler
        can_choose = is_asked or (objective.needs_environments and rows.validation_has_environments)
        each_epoch = chosen["eval_strategy"] == args.save_strategy == IntervalStrategy.EPOCH
        chosen["load_best_model_at_end"] = bool(can_choose and each_epoch)
        if chosen["load_best_model_at_end"] and args.metric_for_best_model is None:
            chosen |= {"metric_for_best_model": RULE, "greater_is_better": True}
    return chosen
