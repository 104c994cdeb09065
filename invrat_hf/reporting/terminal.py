"""A user's text on a terminal, where it must stay text."""

import re
from typing import Any

from ..model.inputs.cell_values import plain_cell

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Control characters spelled out, so that they cannot steer a terminal."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def spelled_value(value: Any) -> str:
    value = plain_cell(value)
    if not isinstance(value, float):
        return "missing" if value is None else str(value)
    return f"{value:.0f}" if 1e6 <= abs(value) < 1e19 else f"{value:.6g}"
