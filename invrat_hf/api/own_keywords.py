"""The keywords of `train` that shaped a model. It keeps them, so that a repair starts from its own settings."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from ..data.columns import Columns, find_column
from ..model.from_encoder import OWN_ENCODERS
from ..model.modeling import InvRatModel
from ..options import EnvironmentOptions, ModelOptions, PresetOption, joined_keywords
from ..recipes.flags import OPTIONAL

logger = logging.getLogger(__name__)

OF_THE_METHOD = ("objective", "invariance", "regime", "validation_share", "seed")
ROLES = ("text_column", "text_pair_column", "image_column", "label_column", "env_column")
SAFEGUARDS = ("suspect_column", "group_column", "weight_column")
MAY_BE_PATHS = ("encoder", "embeddings", "classifier", "masked_lm")
KEPT = {
    *(field.name for group in (PresetOption, EnvironmentOptions, ModelOptions) for field in fields(group)),
    *OPTIONAL,
    *OF_THE_METHOD,
    *ROLES,
    *SAFEGUARDS,
}


def keywords_to_keep(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of `train`'s keywords that shape a model. None is a path, since a config gets shared."""
    kept = {name: _plain(value) for name, value in given.items() if name in KEPT and value is not None}
    for name in MAY_BE_PATHS:
        value = given.get(name)
        if not isinstance(value, str) or (value not in OWN_ENCODERS and Path(value).exists()):
            kept.pop(name, None)
    if isinstance(kept.get("label_column"), list):
        kept["label_column"] = ",".join(kept["label_column"])
    return kept


def _plain(value: Any) -> Any:
    """Return a value as JSON holds it."""
    if isinstance(value, list | tuple | set):
        return list(map(_plain, value))
    value = value.item() if hasattr(value, "item") else getattr(value, "pattern", value)
    return value if isinstance(value, str | int | float) else str(value)


def own_keywords(model: InvRatModel, names: Sequence[str] | None = None) -> dict[str, Any]:
    """Return the keywords of `train` that give a model like this one.

    Args:
        model: Of any release. One that kept no keywords gives those that its config shows.
        names: The columns of the rows to train on. A keyword that names another is left out, and a table's columns
            that the model does not read are ignored.
    """
    config = model.config
    keywords = dict(_shown_by_config(model) if config.training_keywords is None else config.training_keywords)
    if config.banned_terms:
        keywords["ban"] = list(config.banned_terms)
    return keywords if names is None else _for_columns(keywords, model, names)


def _shown_by_config(model: InvRatModel) -> dict[str, Any]:
    config = model.config
    keywords: dict[str, Any] = {f"{role}_column": name for role, name in (config.columns or {}).items() if name != role}
    if (own := config.encoder_config.model_type.removeprefix("invrat-")) in OWN_ENCODERS:
        keywords["encoder"] = own
    if config.about is not None:
        keywords["about"] = config.about
    if model.table_head is not None:
        keywords["feature_columns"] = [*(config.text_columns or ())[1:], *model.processor.names]
    return keywords


def _for_columns(keywords: dict[str, Any], model: InvRatModel, names: Sequence[str]) -> dict[str, Any]:
    keywords, taken = dict(keywords), [*Columns().expected, "split", *model.processor.names]
    for keyword in (*ROLES, *SAFEGUARDS, "ignore_columns", "categorical_columns", "env_ratings"):
        if keyword not in keywords or keyword == "label_column":  # which may list several
            continue
        given = keywords.pop(keyword)
        found = [name for name in (given if isinstance(given, list) else [given]) if find_column(names, name)]
        if found:
            keywords[keyword] = found if isinstance(given, list) else given
            taken += found
        elif keyword in (*SAFEGUARDS, "env_column"):
            logger.warning(f"The model was trained with `{keyword}={given!r}`, a column that these rows lack.")
    if not model.config.inputs.has_features:
        return keywords
    taken.append(keywords.get("label_column", ""))
    unread = [name for name in names if not find_column(taken, name)]
    return joined_keywords(keywords, {"ignore_columns": unread}) if unread else keywords
