"""What `all_results.json` and the card say besides the metrics."""

from typing import Any

import numpy as np
from torch.utils.data import IterableDataset

from ..configuration import InvRatConfig, size_setting
from ..data.columns import Columns
from ..data.standard import standardise
from ..evaluation.answers import Answers
from ..evaluation.verdict import MAX_ROWS, verdict
from ..modeling import InvRatModel
from ..objectives import Objective
from ..objectives.base import OVERRIDES
from ..pipeline import RationaleExtractionPipeline
from .arguments import InvRatTrainingArguments

# Listed, since other settings hold paths and tokens.
TRAINING_SETTINGS = ("objective", "penalty_weight", "schedule", "learning_rate", "per_device_train_batch_size", "seed")
INVARIANCE_SETTINGS = ("gap_weight", "gap_function", "gap_floor", "drop_cues")


def described(config: InvRatConfig, args: InvRatTrainingArguments, objective: Objective) -> dict[str, Any]:
    length = "max_steps" if args.max_steps > 0 else "num_train_epochs"
    names = (*TRAINING_SETTINGS, length, *(INVARIANCE_SETTINGS if objective.invariant else ()))
    settings = {"encoder": config.encoder_config.model_type, "hidden_size": config.encoder_config.hidden_size}
    of_the_model = ("unit", "sampler", size_setting(config), "imputer", "freeze_embeddings")
    settings |= {name: getattr(config, name) for name in of_the_model} | {"invariance": objective.invariant}
    settings |= {name: getattr(args, name) for name in names}
    settings |= {name: getattr(objective, name) for name in OVERRIDES if objective.selects}
    return {
        "settings": {name: value for name, value in settings.items() if value is not None},
        "citations": objective.citations(),
    }


def judged(model: InvRatModel, rows: Any, columns: Columns | None) -> dict[str, Any]:
    """The verdict, where the validation data is one set of inputs. Without `columns` the rows are standard ones."""
    if isinstance(rows, dict | IterableDataset):
        return {}
    standard = rows if columns is None else standardise(rows, columns, "the validation data")
    if model.config.kind not in standard.column_names:
        return {}
    sample = standard.select(np.sort(np.random.default_rng(0).permutation(len(standard))[:MAX_ROWS]))
    return {"verdict": verdict(Answers(RationaleExtractionPipeline(model=model.eval(), device=model.device), sample))}
