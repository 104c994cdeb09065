"""What a checkpoint was trained on and with, so that no other run carries it on and overwrites a good model."""

import hashlib
import json
import logging
from pathlib import Path
from typing import Any

from datasets import Dataset
from tokenizers import Tokenizer

from ..data.annotations import RATIONALE
from ..data.columns import ENV, INPUTS, LABEL, RECORD, SUSPECT, WEIGHT
from ..data.spooling import values
from ..errors import InvRatError
from ..model.configuration import FORMAT_VERSION
from ..model.modeling import InvRatModel
from ..model.staging import saved_format
from .plan import Plan
from .rows import Rows

logger = logging.getLogger(__name__)

ORIGIN = "invrat_origin.json"
MAY_CHANGE = ("num_train_epochs", "max_steps")
OF_THE_MODEL = ("banned_terms", "encoder_digest", "patch_size", "fill_value", "shared_trunk", "dropout", "sample_masks")
OF_THE_RUN = ("gradient_accumulation_steps", "weight_classes", "balance_labels", "data_seed", "validation_share")
PARTS = dict.fromkeys(INPUTS, "inputs") | {RECORD: "columns", LABEL: "labels", ENV: "environments", SUSPECT: "suspect"}
PARTS |= {RATIONALE: "marks", WEIGHT: "weights"}


def origin_of(rows: Rows, plan: Plan) -> dict[str, Any]:
    """It holds digests of the rows, and none of their contents. Of a stream, it knows the first pool."""
    settings = {name: value for name, value in plan.run_settings.items() if name not in MAY_CHANGE}
    settings |= {name: getattr(plan.config, name) for name in OF_THE_MODEL}
    settings |= {name: getattr(plan.args, name) for name in OF_THE_RUN}
    digests = {} if rows.train is None else _digests(rows.train)
    if not plan.config.freeze_encoder:  # no other learns from them
        digests.pop(PARTS[RATIONALE], None)
    return {"rows": digests, "settings": settings}


def is_of_earlier_release(checkpoint: str | None) -> bool:
    """Say whether the same rows might now give this checkpoint's model another vocabulary, or other scales."""
    return checkpoint is not None and saved_format(checkpoint) != FORMAT_VERSION


def require_same_inputs(checkpoint: str, model: InvRatModel) -> None:
    """Refuse an earlier release's checkpoint for a new model, in which a token or a cell would mean something else."""
    config, file = model.config, Path(checkpoint, "tokenizer.json")
    if model.aware_head is None and config.aware and config.num_environments > 1 and is_of_earlier_release(checkpoint):
        raise InvRatError(
            f"{checkpoint} is of an earlier release, whose game had other players, so it cannot be resumed. It still "
            "loads and answers. To finish training, start again in another `output_dir`."
        )
    if config.stores_rare_values or not is_of_earlier_release(checkpoint):
        return
    has_other_words = file.exists() and Tokenizer.from_file(str(file)).get_vocab() != model.tokenizer.get_vocab()
    if has_other_words or config.freeze_encoder or config.inputs.has_features:
        raise InvRatError(
            f"{checkpoint} is of an earlier release, which read the rows otherwise. Give the trainer its own model: "
            f"InvRatModel.from_pretrained({checkpoint!r})."
        )
    config.stores_rare_values = True


def require_same_origin(checkpoint: str, origin: dict[str, Any]) -> None:
    try:
        saved = json.loads(Path(checkpoint, ORIGIN).read_bytes())
    except (OSError, ValueError):
        logger.warning(f"{checkpoint} does not know its data. If the rows or the settings have changed, stop this run.")
        return
    now, then = origin["settings"], saved["settings"]
    differences = [f"`{name}` was {then.get(name)} and is {now.get(name)}" for name in _differing(now, then)]
    if not differences and (parts := _differing(origin["rows"], saved["rows"])):
        counts = f"there were {saved['rows'].get('count')} training rows, and now {origin['rows'].get('count')}"
        differences = [counts if "count" in parts else f"the training rows' {', '.join(parts)} differ"]
    if differences:
        raise InvRatError(
            f"{checkpoint} is of another run: {'; '.join(differences)}. Resume with the same data and settings, or "
            "start again in another `output_dir`."
        )


def _differing(now: dict[str, Any], then: dict[str, Any]) -> list[str]:
    return [name for name in now | then if now.get(name) != then.get(name)]


def _digests(rows: Dataset) -> dict[str, Any]:
    found: dict[str, Any] = {"count": len(rows)}
    for column in PARTS.keys() & set(rows.column_names):
        digest = hashlib.sha256()
        for cell in values(rows, column):
            digest.update(ascii(_wherever_it_is(cell)).encode())
        found[PARTS[column]] = digest.hexdigest()[:32]
    return dict(sorted(found.items()))


def _wherever_it_is(cell: Any) -> Any:
    """An image is known by its contents, so that its folder may be moved."""
    if isinstance(cell, dict) and set(cell) == {"bytes", "path"}:
        return hashlib.sha256(cell["bytes"] or Path(cell["path"]).read_bytes()).digest()
    return cell
