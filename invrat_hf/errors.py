"""Settings, their checks, and the one exception for mistakes that the user can mend."""

from collections.abc import Collection, Sequence
from dataclasses import field
from typing import Any


class InvRatError(ValueError):
    """Bad data or a bad setting. The message names the cause and the repair."""


def option(default: Any, help_text: str) -> Any:
    """A dataclass field that `HfArgumentParser` turns into a documented flag."""
    return field(default=default, metadata={"help": help_text})


def require_at_least(setting: str, value: float | None, lowest: float) -> None:
    if value is not None and not value >= lowest:
        raise InvRatError(f"`{setting}` is {value}. Set it to {lowest} or more.")


def require_choice(setting: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise InvRatError(f"Unknown {setting} {value!r}. Set `{setting}` to one of: {', '.join(choices)}.")


def some_of(names: Sequence[str], shown: int = 5) -> str:
    """List the first few names for a message, and count the others."""
    listed = ", ".join(names[:shown])
    return f"{listed} and {len(names) - shown:,} more" if len(names) > shown else listed
