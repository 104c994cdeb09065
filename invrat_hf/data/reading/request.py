"""What every format's reader is given."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...errors import InvRatError, option, require_at_least, require_choice
from ..skipped import Skipped

MAX_ROW_CHARACTERS = 1_000_000
MAX_COLUMNS = 10_000


@dataclass
class ReadOptions:
    """Each settles something that is otherwise worked out from the file."""

    encoding: str | None = option(None, "Of a text file, such as cp1251 or gb18030.")
    delimiter: str | None = option(None, "One character, or tab.")
    quoting: str | None = option(None, "csv, or none if quotation marks are ordinary characters.")
    header_line: int | None = option(
        None, "The line or spreadsheet row that names the columns; 0 if there is none, and they are then 1, 2..."
    )

    def __post_init__(self) -> None:
        if self.delimiter in ("tab", r"\t"):
            self.delimiter = "\t"
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise InvRatError(f"`delimiter` is {self.delimiter!r}. Give one character, or the word tab.")
        require_choice("quoting", self.quoting or "csv", ("csv", "none"))
        require_at_least("header_line", self.header_line, 0)
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError as error:
            raise InvRatError(f"Unknown `encoding` {self.encoding!r}. Give one such as cp1252 or gb18030.") from error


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
