"""Metrics on plain lists, and scoring a model with them."""

from .rationales import (
    auprc,
    bias_highlighted,
    flip_rate,
    iou_f1,
    selection_rates,
    token_mask,
    token_scores,
    trapezoid_auprc,
)
from .scoring import aopc, comprehensiveness, eval_x, sufficiency

__all__ = [
    "aopc",
    "auprc",
    "bias_highlighted",
    "comprehensiveness",
    "eval_x",
    "flip_rate",
    "iou_f1",
    "selection_rates",
    "sufficiency",
    "token_mask",
    "token_scores",
    "trapezoid_auprc",
]
