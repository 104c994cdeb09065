"""A text, a row or an image with its rationale marked."""

import base64
import html
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TextIO

import numpy as np
from PIL import Image
from rich.console import Console
from rich.text import Text

from ..data.inputs import png
from ..errors import InvRatError
from ..images import overlay
from ..table_columns import plain_cell

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
FOR, AGAINST = "#ffe27a", "#b9dcff"  # behind black letters, on any background
TERMINAL_SIDE = 64


def printable(text: str) -> str:
    """Control characters spelled out, so that they cannot steer a terminal."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def spelled(part: Mapping[str, Any]) -> str:
    """One item of any rationale."""
    if "feature" in part:
        return _cell(part["feature"], part["value"])
    return part["text"] if "text" in part else str(part["box"])


def spelled_value(value: Any) -> str:
    value = plain_cell(value)
    return "missing" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


def _cell(name: str, value: Any) -> str:
    return f"{name} = {spelled_value(value)}"


def data_address(image: Image.Image) -> str:
    return f"data:image/png;base64,{base64.b64encode(png(image)).decode()}"


@dataclass(repr=False)
class Highlight:
    """A pipeline result on its text, row or image.

    A notebook shows it in colour, `show()` does in a terminal, and `str` is plain. Yellow spans spoke for the label,
    and blue ones against it.
    """

    input: Any
    result: Mapping[str, Any]

    def __post_init__(self) -> None:
        spans = [own for own in self.result["rationale"] if "text" in own]
        if any(
            not isinstance(self.input, str) or self.input[own["start"] : own["end"]] != own["text"] for own in spans
        ):
            raise InvRatError("This result's spans are not in this text. Give the text that the pipeline was given.")

    def show(self, file: TextIO | None = None) -> None:
        """Print it: in colour, or with brackets where the output is piped or NO_COLOR is set."""
        Console(file=file, soft_wrap=True).print(self)

    def __repr__(self) -> str:
        return self._heading + "".join(f"[{piece}]" if colour else piece for piece, colour in self._pieces())

    def __rich_console__(self, console: Console, _: Any) -> Iterator[Text]:
        if not console.color_system or console.no_color:
            yield Text(str(self))
            return
        pieces = (
            self._blocks() if self._is_image else ((own, f"black on {on}" if on else "") for own, on in self._pieces())
        )
        yield Text.assemble((self._heading, "bold"), *pieces)

    def _repr_html_(self) -> str:
        if self._is_image:
            picture = data_address(overlay(self.input, self.result["rationale"]))
            body = f'<br><img alt="The rationale" src="{picture}" style="width:14em;image-rendering:pixelated">'
        else:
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

    @property
    def _is_image(self) -> bool:
        return any("box" in part for part in self.result["rationale"])

    def _pieces(self) -> Iterator[tuple[str, str | None]]:
        parts = self.result["rationale"]
        if self._is_image:
            yield " ".join(map(spelled, parts)), None
        elif isinstance(self.input, str):
            position = 0
            for span in parts:
                yield printable(self.input[position : span["start"]]), None
                yield printable(span["text"]), AGAINST if span.get("contribution", 0) < 0 else FOR
                position = span["end"]
            yield printable(self.input[position:]), None
        else:
            kept = {part["feature"] for part in parts}
            for place, (name, value) in enumerate(self.input.items()):
                yield ", " * bool(place), None
                yield printable(_cell(name, value)), FOR if name in kept else None

    def _blocks(self) -> Iterator[tuple[str, str]]:
        """An image in a terminal: each character shows two pixels, one above the other."""
        picture = overlay(self.input, self.result["rationale"])
        picture.thumbnail((TERMINAL_SIDE, TERMINAL_SIDE))
        pixels = np.asarray(picture)
        for upper, lower in zip(pixels[::2], pixels[1::2], strict=False):
            yield "\n", ""
            yield from (("▀", f"#{bytes(a).hex()} on #{bytes(b).hex()}") for a, b in zip(upper, lower, strict=True))
