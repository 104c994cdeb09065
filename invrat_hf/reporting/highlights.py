"""A text, a row or an image with its rationale marked."""

import base64
import html
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TextIO

import numpy as np
from PIL import Image
from rich.console import Console
from rich.text import Text

from ..data.inputs import png
from ..errors import InvRatError
from ..model.inputs.image import overlay
from ..model.targets import each_answer
from .terminal import printable, spelled_value

FOR, AGAINST = "#ffe27a", "#b9dcff"  # behind black letters, on any background
STRONG, LISTED = 0.5, 5  # a word stands out from this part of the largest share; so many are listed
BOLD = ";font-weight:bold"
TERMINAL_SIDE = 64


def spelled(part: Mapping[str, Any]) -> str:
    """Spell out one item of any rationale."""
    if "feature" in part:
        return _cell(part["feature"], part["value"]) + _signed(part)
    if "column" in part:
        return f"{part['column']}: {part['text']}"
    return part["text"] if "text" in part else str(part["box"])


def strong_words(rationale: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """The words whose shares stand out, for the answer or against it, in their order."""
    words = [word for span in rationale for word in span.get("words", ())]
    largest = max((abs(word["share"]) for word in words), default=0)
    return [word for word in words if abs(word["share"]) > STRONG * largest]


def spelled_shares(rationale: Sequence[Mapping[str, Any]]) -> str:
    largest = sorted(strong_words(rationale), key=lambda word: -abs(word["share"]))[:LISTED]
    return ", ".join(f"{word['text']} {word['share']:+.2f}" for word in largest)


def _signed(part: Mapping[str, Any]) -> str:
    return f" ({part['contribution']:+.2f})" if "contribution" in part else ""


def _cell(name: str, value: Any) -> str:
    return f"{name} = {spelled_value(value)}"


def data_address(image: Image.Image) -> str:
    return f"data:image/png;base64,{base64.b64encode(png(image)).decode()}"


@dataclass(repr=False)
class Highlight:
    """A pipeline result on its text, row or image. Each of several labels has a line.

    A notebook shows it in colour, `show()` does in a terminal, and `str` is plain. Yellow spans spoke for the label,
    and blue ones against it. Within them, the words with the largest shares are bold, and listed after the text.
    """

    input: Any
    result: Mapping[str, Any]

    def __post_init__(self) -> None:
        self._lines = [_Line(self.input, answer) for answer in each_answer(self.result) or [{"rationale": []}]]

    def show(self, file: TextIO | None = None) -> None:
        """Print it: in colour, or with brackets where the output is piped or NO_COLOR is set."""
        Console(file=file, soft_wrap=True).print(self)

    def __repr__(self) -> str:
        return "\n".join(map(repr, self._lines))

    def __rich_console__(self, console: Console, _: Any) -> Iterator[Text]:
        yield from (line.for_terminal(console) for line in self._lines)

    def _repr_html_(self) -> str:
        return "".join(line.html() for line in self._lines)


@dataclass(repr=False)
class _Line:
    """One answer."""

    input: Any
    result: Mapping[str, Any]

    def __post_init__(self) -> None:
        for span in (item for item in self.result["rationale"] if "text" in item):
            text = self.input.get(span.get("column")) if hasattr(self.input, "get") else self.input
            if not isinstance(text, str) or text[span["start"] : span["end"]] != span["text"]:
                raise InvRatError(
                    "This result's spans are not in this text. Give the text that the pipeline was given."
                )

    def __repr__(self) -> str:
        text = "".join(f"[{piece}]" if colour else piece for piece, colour in self._pieces())
        return self._heading + text + self._shares

    def for_terminal(self, console: Console) -> Text:
        if not console.color_system or console.no_color:
            return Text(str(self))
        pieces = (
            self._blocks()
            if self._is_image
            else (
                (piece, "bold " * is_strong + f"black on {on}" if on else "") for piece, on, is_strong in self._words()
            )
        )
        return Text.assemble((self._heading, "bold"), *pieces, (self._shares, "dim"))

    def html(self) -> str:
        if self._is_image:
            picture = data_address(overlay(self.input, self.result["rationale"]))
            body = f'<br><img alt="The rationale" src="{picture}" style="width:14em;image-rendering:pixelated">'
        else:
            body = "".join(
                f'<mark style="background:{colour};color:#000{BOLD * is_strong}">{html.escape(piece)}</mark>'
                if colour
                else html.escape(piece)
                for piece, colour, is_strong in self._words()
            )
        body += html.escape(self._shares)
        # Without the classes a notebook would typeset whatever stands between two dollar signs.
        return f'<p class="tex2jax_ignore mathjax_ignore"><b>{html.escape(self._heading)}</b>{body}</p>'

    @property
    def _heading(self) -> str:
        if "label" not in self.result:
            return "No label: "
        return f"{printable(self.result['label'])} ({self.result['score']:.0%}): "

    @property
    def _shares(self) -> str:
        shares = spelled_shares(self.result["rationale"])
        return f"  ({printable(shares)})" if shares else ""

    def _words(self) -> Iterator[tuple[str, str | None, bool]]:
        """The pieces, with the strong words as pieces of their own."""
        if not (isinstance(self.input, str) and (strong := strong_words(self.result["rationale"]))):
            yield from ((piece, colour, False) for piece, colour in self._pieces())
            return
        marked = [*strong, *self.result["rationale"]]
        for start, end in pairwise(
            sorted({0, len(self.input), *(part[edge] for part in marked for edge in ("start", "end"))})
        ):
            part = next((part for part in marked if part["start"] <= start < part["end"]), {})
            colour = AGAINST if part.get("share", part.get("contribution", 0)) < 0 else FOR
            yield printable(self.input[start:end]), colour if part else None, "share" in part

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
            kept = {part["feature"]: part for part in parts if "feature" in part}
            for place, (name, value) in enumerate(self.input.items()):
                yield ", " * bool(place), None
                if spans := [part for part in parts if part.get("column") == name]:
                    yield printable(f"{name} = "), None
                    yield from _Line(value, {"rationale": spans})._pieces()
                    continue
                colour = AGAINST if kept.get(name, {}).get("contribution", 0) < 0 else FOR
                yield printable(_cell(name, value) + _signed(kept.get(name, {}))), colour if name in kept else None

    def _blocks(self) -> Iterator[tuple[str, str]]:
        """An image in a terminal: each character shows two pixels, one above the other."""
        picture = overlay(self.input, self.result["rationale"])
        picture.thumbnail((TERMINAL_SIDE, TERMINAL_SIDE))
        pixels = np.asarray(picture)
        for upper, lower in zip(pixels[::2], pixels[1::2], strict=False):
            yield "\n", ""
            yield from (("▀", f"#{bytes(a).hex()} on #{bytes(b).hex()}") for a, b in zip(upper, lower, strict=True))
