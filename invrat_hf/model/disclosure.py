"""Say what a saved model holds of its training rows: on its card, and before it is uploaded."""

import logging
from typing import Any

from .inputs.privacy import RULE
from .masking.imputers import stored_rows_notice

logger = logging.getLogger(__name__)


def what_it_holds(config: Any) -> list[str]:
    """Return a sentence for each kind of thing that whoever has the model can read in it."""
    has_table = config.inputs.has_features or config.table_config is not None
    kinds = ["words and pairs of words"] * config.inputs.has_tokens + ["categories and ranges of numbers"] * has_table
    lines = ["It names its classes and columns" + (", and its banned terms." if config.banned_terms else ".")]
    if config.stores_rare_values:
        lines.append(
            "It was started before format 3, so it may list a word or a cell of one single training row, and name its "
            "environments. Train it again to be rid of those."
        )
    elif kinds:
        lines.append(f"It can list the {', and the '.join(kinds)} that are in {RULE}, and no rarer ones.")
    if notice := stored_rows_notice(config):
        lines.append(notice)
    return [*lines, "Its weights were learned from the rows, and like any model's can give away something of them."]


def announce_upload(config: Any) -> None:
    level = logging.WARNING if config.stores_rare_values or stored_rows_notice(config) else logging.INFO
    logger.log(level, " ".join(["Whoever gets the model learns this much of your rows.", *what_it_holds(config)]))
