"""A text with its rationale marked."""

import html
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TextIO

from rich.console import Console
from rich.text import Text

from ..errors import InvRatError

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
FOR, AGAINST = "#ffe27a", "#b9dcff"  # behind black letters, on any background


def printable(text: str) -> str:
    """Control characters spelled out, so that they cannot steer a terminal."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


@dataclass(repr=False)
class Highlight:
    """A pipeline result on its text. A notebook shows it in colour, `show()` does in a terminal, and `str` is plain.

    Yellow spans spoke for the label, and blue ones against it.
    """

    text: str
    result: Mapping[str, Any]

    def __post_init__(self) -> None:
        if any(self.text[span["start"] : span["end"]] != span["text"] for span in self.result["rationale"]):
            raise InvRatError("This result's spans are not in this text. Give the text that the pipeline was given.")

    def show(self, file: TextIO | None = None) -> None:
        """Print it: in colour, or with brackets where the output is piped or NO_COLOR is set."""
        Console(file=file, soft_wrap=True).print(self)

    def __repr__(self) -> str:
        return self._heading + "".join(f"[{piece}]" if colour else piece for piece, colour in self._pieces())

    def __rich_console__(self, console: Console, _: Any) -> Iterator[Text]:
        pieces = ((piece, f"black on {colour}" if colour else "") for piece, colour in self._pieces())
        in_colour = console.color_system and not console.no_color
        yield Text.assemble((self._heading, "bold"), *pieces) if in_colour else Text(str(self))

    def _repr_html_(self) -> str:
        body = "".join(
            f'<mark style="background:{colour};color:#000">{html.escape(piece)}</mark>'
            if colour
            else html.escape(piece)
            for piece, colour in self._pieces()
        )
        # Without the classes a notebook would typeset whatever stands between two dollar signs.
        return f'<p class="tex2jax_ignore mathjax_ignore"><b>{html.escape(self._heading)}</b>{body}</p>'

    @property
    def _heading(self) -> str:
        return f"{printable(self.result['label'])} ({self.result['score']:.0%}): "

    def _pieces(self) -> Iterator[tuple[str, str | None]]:
        position = 0
        for span in self.result["rationale"]:
            yield printable(self.text[position : span["start"]]), None
            yield printable(span["text"]), AGAINST if span.get("contribution", 0) < 0 else FOR
            position = span["end"]
        yield printable(self.text[position:]), None
