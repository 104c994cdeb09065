"""What an additive model knows of its table. It has no encoder: each value's vote is looked up."""

from typing import Any, ClassVar

from transformers import AutoConfig, PreTrainedConfig


class AdditiveConfig(PreTrainedConfig):
    model_type = "invrat-additive"
    input_kind: ClassVar[str] = "table"
    casts_votes: ClassVar[bool] = True

    features: list[dict[str, Any]] | None = None  # see table_columns.py
    hidden_size: int = 1  # it has no features
    # Set by the trainer.
    pairs: list[list[int]] | None = None  # of columns that also vote together
    pair_groups: int = 8  # into which a column's bins fall, where it votes with another
    damped: dict[str, float] | None = None  # the share of its vote that is left to a column whose link shifts


AutoConfig.register(AdditiveConfig.model_type, AdditiveConfig, exist_ok=True)
