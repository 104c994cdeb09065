"""What `all_results.json` and the card say besides the metrics."""

from typing import Any

import numpy as np
from datasets import Dataset

from ..configuration import InvRatConfig
from ..data.columns import TEXT, Columns
from ..evaluation.answers import Answers
from ..evaluation.verdict import MAX_ROWS, verdict
from ..modeling import InvRatModel
from ..objectives import Objective
from ..pipeline import RationaleExtractionPipeline
from .arguments import InvRatTrainingArguments

# Listed, since other settings hold paths and tokens.
MODEL_SETTINGS = ("unit", "sampler", "sparsity", "chunk_length", "freeze_embeddings")
TRAINING_SETTINGS = ("objective", "penalty_weight", "schedule", "learning_rate", "per_device_train_batch_size", "seed")
INVARIANCE_SETTINGS = ("gap_weight", "gap_function", "gap_floor", "drop_cues")


def described(config: InvRatConfig, args: InvRatTrainingArguments, objective: Objective) -> dict[str, Any]:
    length = "max_steps" if args.max_steps > 0 else "num_train_epochs"
    names = (*TRAINING_SETTINGS, length, *(INVARIANCE_SETTINGS if objective.invariant else ()))
    settings = {"encoder": config.encoder_config.model_type, "hidden_size": config.encoder_config.hidden_size}
    settings |= {name: getattr(config, name) for name in MODEL_SETTINGS} | {"invariance": objective.invariant}
    settings |= {name: getattr(args, name) for name in names}
    return {
        "settings": {name: value for name, value in settings.items() if value is not None},
        "citations": objective.citations(),
    }


def judged(model: InvRatModel, tokenizer: Any, rows: Any, columns: Columns) -> dict[str, Any]:
    """The verdict, where the validation data is one set of texts."""
    if not isinstance(rows, Dataset | list):
        return {}
    extract = RationaleExtractionPipeline(model=model.eval(), tokenizer=tokenizer, device=model.device)
    standard = Answers.to(extract, rows, columns, "the validation data").rows
    if TEXT not in standard.column_names:
        return {}
    sample = standard.select(np.sort(np.random.default_rng(0).permutation(len(standard))[:MAX_ROWS]))
    return {"verdict": verdict(Answers(extract, sample))}
