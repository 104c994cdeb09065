"""Metrics on plain lists, and scoring a model with them."""

from .shortcuts import bias_highlighted, flip_rate

__all__ = ["bias_highlighted", "flip_rate"]
