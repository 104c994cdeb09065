"""What every format's reader is given."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...errors import InvRatError
from ...options import ReadOptions
from ..skipped import Skipped

MAX_ROW_CHARACTERS = 1_000_000
MAX_COLUMNS = 10_000


@dataclass
class Request:
    path: Path
    part: str | None  # a sheet or a split
    expected: Sequence[str]  # the columns that the caller will look for; they tell the header from a title
    options: ReadOptions
    skipped: Skipped = field(default_factory=Skipped)
    found: dict[str, str | int] = field(default_factory=dict)  # what the reader worked out

    def too_long(
        self, line: int, repair: str = "Split the text, or check for an unclosed quotation mark."
    ) -> InvRatError:
        return InvRatError(
            f"The row at line {line} of {self.path} is over the limit of {MAX_ROW_CHARACTERS:,} characters. {repair}"
        )
