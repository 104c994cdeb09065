"""What every check gives."""

from typing import Any

MIN_ROWS = 100  # fewer can show that something is wrong, but not that nothing is
LEVEL, Z = 0.05, 1.96

Check = dict[str, Any]  # `passed` (None if it could not be made), `summary`, numbers, and perhaps the `trouble`


def unchecked(reason: str) -> Check:
    return {"passed": None, "summary": reason}


def outcome(failed: bool, rows: int, enough: int = MIN_ROWS) -> bool | None:
    """For a check that looks for a fault, and that may have had too few rows to find one."""
    return False if failed else True if rows >= enough else None
