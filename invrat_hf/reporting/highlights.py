"""Show a text, a row or an image with its rationale marked."""

import base64
import html
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, NamedTuple, TextIO

import numpy as np
from PIL import Image
from rich.console import Console
from rich.text import Text

from ..data.layouts import png
from ..errors import InvRatError
from ..model.inputs.cells import plain_cell
from ..model.inputs.image import overlay
from ..model.inputs.kinds import TEXT_PAIR
from ..model.targets import each_answer
from .terminal import printable

FOR = "#ffe27a"  # behind black letters, on any background
AGAINST = "#b9dcff"
STRONG = 0.5  # a word stands out from this part of the largest share
LISTED = 5  # of those words
DIGITS = 15  # that a float holds exactly
TERMINAL_SIDE = 64


def spelled(part: Mapping[str, Any]) -> str:
    """Spell out one item of any rationale."""
    if "feature" in part:
        return _cell(part["feature"], part["value"]) + _signed(part)
    if "column" in part:
        return f"{part['column']}: {part['text']}"
    return part["text"] if "text" in part else str(part["box"])


def strong_words(rationale: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """List the words whose shares stand out, for the answer or against it, in their order."""
    words = [word for span in rationale for word in span.get("words", ())]
    largest = max((abs(word["share"]) for word in words), default=0)
    return [word for word in words if abs(word["share"]) > STRONG * largest]


def spelled_shares(rationale: Sequence[Mapping[str, Any]]) -> str:
    largest = sorted(strong_words(rationale), key=lambda word: -abs(word["share"]))[:LISTED]
    return ", ".join(f"{word['text']} {word['share']:+.2f}" for word in largest)


def _signed(part: Mapping[str, Any]) -> str:
    return f" ({part['contribution']:+.2f})" if "contribution" in part else ""


def _cell(name: str, value: Any) -> str:
    """Spell a cell with all of its digits."""
    value = plain_cell(value)
    if isinstance(value, float):
        was_single = len(repr(value)) > DIGITS and abs(value) < 1e15 and float(np.float32(value)) == value
        value = str(np.float32(value)) if was_single else f"{value:.{DIGITS}g}"
    return f"{name} = {'missing' if value is None else value}"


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


class _Piece(NamedTuple):
    text: str
    colour: str | None = None  # behind it, if it was kept
    is_strong: bool = False

    def html(self) -> str:
        text = "<br>".join(html.escape(printable(line)) for line in self.text.replace("\r\n", "\n").split("\n"))
        if self.colour is None:
            return text
        style = f"background:{self.colour};color:#000"
        if self.is_strong:
            style += ";font-weight:bold"
        return f'<mark style="{style}">{text}</mark>'

    def styled(self) -> tuple[str, str]:
        if self.colour is None:
            return printable(self.text), ""
        return printable(self.text), f"bold black on {self.colour}" if self.is_strong else f"black on {self.colour}"


def _colour(vote: float) -> str:
    return AGAINST if vote < 0 else FOR


def _text_pieces(text: str, spans: Sequence[Mapping[str, Any]], with_words: bool) -> list[_Piece]:
    """Cut a text at the edges of its spans, and of their strong words if asked."""
    marked = [*strong_words(spans), *spans] if with_words else spans
    edges = sorted({0, len(text), *(part[edge] for part in marked for edge in ("start", "end"))})
    pieces = []
    for start, end in pairwise(edges):
        part = next((part for part in marked if part["start"] <= start < part["end"]), {})
        colour = _colour(part.get("share", part.get("contribution", 0))) if part else None
        pieces.append(_Piece(text[start:end], colour, "share" in part))
    return pieces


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
        pieces = chain.from_iterable(self._runs(with_words=False))
        text = "".join(f"[{piece.text}]" if piece.colour else piece.text for piece in pieces)
        return f"{self._heading}: {printable(text)}{self._shares}"

    def for_terminal(self, console: Console) -> Text:
        if not console.color_system or console.no_color:
            return Text(str(self))
        pieces = self._blocks() if self._is_image else map(_Piece.styled, chain.from_iterable(self._runs()))
        return Text.assemble((f"{self._heading}: ", "bold"), *pieces, (self._shares, "dim"))

    def html(self) -> str:
        """Write a paragraph. It takes its direction from a text; all else has one of its own, in a `bdi`."""
        if self._is_image:
            picture = data_address(overlay(self.input, self.result["rationale"]))
            body = f'<br><img alt="The rationale" src="{picture}" style="width:14em;image-rendering:pixelated">'
        else:
            runs = ["".join(piece.html() for piece in run) for run in self._runs()]
            body = runs[0] if isinstance(self.input, str) else "".join(f"<bdi>{run}</bdi>" for run in runs)
        if self._shares:
            body += f" <bdi>{html.escape(self._shares.strip())}</bdi>"
        heading = f"<b><bdi>{html.escape(self._heading)}</bdi>: </b>"
        # Without the classes a notebook would typeset whatever stands between two dollar signs.
        return f'<p class="tex2jax_ignore mathjax_ignore" dir="auto" style="text-align:start">{heading}{body}</p>'

    @property
    def _heading(self) -> str:
        if "label" not in self.result:
            return "No label"
        return f"{printable(self.result['label'])} ({self.result['score']:.0%})"

    @property
    def _shares(self) -> str:
        shares = spelled_shares(self.result["rationale"])
        return f"  ({printable(shares)})" if shares else ""

    @property
    def _is_image(self) -> bool:
        return any("box" in part for part in self.result["rationale"])

    def _runs(self, with_words: bool = True) -> Iterator[list[_Piece]]:
        """Yield the pieces, in runs that each have one direction of writing."""
        parts = self.result["rationale"]
        if self._is_image:
            yield [_Piece(" ".join(map(spelled, parts)))]
        elif isinstance(self.input, str):
            yield _text_pieces(self.input, parts, with_words)
        else:
            yield from self._runs_of_row(with_words)

    def _runs_of_row(self, with_words: bool) -> Iterator[list[_Piece]]:
        """Yield each column in turn. A pair's question comes first, beside the answer."""
        parts = self.result["rationale"]
        kept = {part["feature"]: part for part in parts if "feature" in part}
        for place, (name, value) in enumerate(sorted(self.input.items(), key=lambda cell: cell[0] != TEXT_PAIR)):
            if place > 0:
                yield [_Piece(", ")]
            if name in kept:
                cell = printable(_cell(name, value) + _signed(kept[name]))
                yield [_Piece(cell, _colour(kept[name].get("contribution", 0)))]
            elif isinstance(value, str) and value.strip():
                yield [_Piece(printable(f"{name} = "))]
                yield _text_pieces(value, [part for part in parts if part.get("column") == name], with_words)
            else:
                yield [_Piece(printable(_cell(name, value)))]

    def _blocks(self) -> Iterator[tuple[str, str]]:
        """Draw an image in a terminal: each character shows two pixels, one above the other."""
        picture = overlay(self.input, self.result["rationale"])
        picture.thumbnail((TERMINAL_SIDE, TERMINAL_SIDE))
        pixels = np.asarray(picture)
        for upper, lower in zip(pixels[::2], pixels[1::2], strict=False):
            yield "\n", ""
            yield from (("▀", f"#{bytes(a).hex()} on #{bytes(b).hex()}") for a, b in zip(upper, lower, strict=True))
