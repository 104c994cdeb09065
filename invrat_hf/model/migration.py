"""Bring the config and the weights' names of an older checkpoint up to today's format, as it is loaded."""

from typing import Any

from .inputs.kinds import MULTI_LABEL

FORMAT_VERSION = 4
RENAMED_SETTINGS = {"blinkered": "filters_units"}
RENAMED_WEIGHTS = {r"^blinkers\.": "unit_filter.", r"^beside\.": "table_head."}
# What only training used: the aware head over a frozen encoder, the whitening of its inputs, and unmerged adapters.
UNUSED_WEIGHTS = (r"^aware_head\.", r"^adapters\.")


def migrated(saved: dict[str, Any]) -> dict[str, Any]:
    """Return the settings of a saved `config.json` as today's format has them.

    Args:
        saved: The file's contents, of any format.
    """
    if saved.get("format_version", 1) >= FORMAT_VERSION:
        return saved
    settings = {RENAMED_SETTINGS.get(name, name): value for name, value in saved.items()}
    # Up to format 3, gradient steps also tuned the scores of a frozen encoder's units.
    settings["tuned_scores"] = bool(saved.get("freeze_encoder"))
    if not saved.get("freeze_encoder") and saved.get("problem_type") == MULTI_LABEL:
        settings["problem_type"] = None  # format 1 took no notice of it
    return settings
