"""Metrics on plain lists, and scoring a model with them."""

from .faithfulness import aopc, comprehensiveness, sufficiency
from .judges import eval_x
from .rationales import auprc, iou_f1, token_mask, token_scores, trapezoid_auprc
from .selections import selection_rates
from .shortcuts import bias_highlighted, flip_rate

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
