"""Draw one column's or one pair's votes as an SVG picture. Users' text is only ever an element's text."""

import base64
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
from rich.cells import cell_len, chop_cells

from .terminal import printable

BARS = 8  # the most categories that are drawn
WIDTH = 300
MARGIN = 6
LETTER = 6.1  # the width of one. The font has a fixed width, so that it is known what fits.
LINE = 13
STEPS_HEIGHT = 124
STEPS_LEFT = 42
NAME_LETTERS = 20  # of a category, on one line
# Each colour on a light ground, and on a dark one.
PAPER = ("#f5f6f8", "#1e2128")
INK = ("#1d2026", "#e8eaee")
RULE = ("#aab0bb", "#5b6270")
CLASS_COLOURS = (
    ("#0b5cad", "#8fb2ff"),
    ("#c2570c", "#ffb86b"),
    ("#17803d", "#7ad79e"),
    ("#8b3fb8", "#d9a6f5"),
    ("#b42318", "#ff8a8a"),
    ("#555555", "#c4c4c4"),
)
PLUS = ("#a87400", "#f0c541")  # of two classes; as the report marks a row's votes
MINUS = ("#2472c8", "#6aaef5")
Colour = tuple[str, str]


class Plot:
    """A picture that grows downward, so that no title, name or legend is cut."""

    def __init__(self, title: str, term: Mapping[str, Any], reach: float) -> None:
        """Draw a term of `Votes`, on a scale from minus `reach` to `reach`."""
        self.root = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "font-family": "monospace"})
        self.root.set("font-size", "10")
        self.style = SubElement(self.root, "style")
        self.used: set[Colour] = set()
        self._add("rect", PAPER, width="100%", height="100%", rx=4)
        self.bottom, self.reach = float(MARGIN), reach

        labels, votes = list(term["votes"]), np.array(list(term["votes"].values()))
        loudest = np.argsort(-np.abs(votes).reshape(len(labels), -1).max(1), kind="stable")
        drawn = sorted(loudest[: len(CLASS_COLOURS)])
        self.votes = votes[drawn]  # (classes, values), or (classes, values, other values)
        self._paragraph(title, INK, "bold")
        if "other_values" in term:
            self._grid(term["names"], term["values"], term["other_values"])
        elif term["is_ordered"]:
            self._steps(term["values"])
        else:
            self._bars(term["values"])
        self._legend([labels[at] for at in drawn], len(labels) - len(drawn))

    def address(self) -> str:
        """Return the picture as a data address. It follows the reader's dark mode."""
        self.root.attrib |= {"width": str(WIDTH), "height": f"{self.bottom + MARGIN:.0f}"}
        rules = "".join(f'[color="{light}"]{{color:{dark}}}' for light, dark in sorted(self.used))
        self.style.text = f"@media (prefers-color-scheme: dark){{{rules}}}"
        return f"data:image/svg+xml;base64,{base64.b64encode(tostring(self.root)).decode()}"

    def _steps(self, values: Sequence[str]) -> None:
        """Draw a step for each range. They are equally wide, so the axis follows the rows and not the numbers."""
        count, right = len(values), WIDTH - MARGIN
        if values[-1] == "missing":
            count, right = count - 1, right - 52
        top = self.bottom + MARGIN
        middle, self.bottom = top + STEPS_HEIGHT / 2, top + STEPS_HEIGHT
        edges = np.linspace(STEPS_LEFT, right, count + 1)
        self._line(f"M{STEPS_LEFT} {middle}H{WIDTH - MARGIN}", RULE, 1)
        for place, votes in enumerate(self.votes):
            heights = middle - votes / self.reach * STEPS_HEIGHT / 2
            path = "".join(f"L{edges[at]:.1f} {heights[at]:.1f}H{edges[at + 1]:.1f}" for at in range(count))
            if count < len(values):
                path += f"M{right + 20} {heights[-1]:.1f}h20"
            self._line(f"M{path[1:]}", self._colour(place), 2)
        for name, height in ((f"+{self.reach:.1f}", top), ("0", middle), (f"-{self.reach:.1f}", self.bottom)):
            self._text(name, STEPS_LEFT - 4, height + 3, "end")

        self.bottom += LINE + 2
        self._text(values[0], STEPS_LEFT, self.bottom)
        if count > 1:
            self._text(values[count - 1], right, self.bottom, "end")
        centre = (edges[count // 2] + edges[count // 2 + 1]) / 2
        room = min(centre - STEPS_LEFT, right - centre) / LETTER - max(len(values[0]), len(values[count - 1]))
        if count > 2 and room > len(values[count // 2]) / 2 + 1:
            self._text(values[count // 2], centre, self.bottom, "middle")
        if count < len(values):
            self._text("missing", WIDTH - MARGIN, self.bottom, "end")

    def _bars(self, values: Sequence[str]) -> None:
        """Draw bars for the categories with the largest votes."""
        loudest = np.argsort(-np.abs(self.votes).max(0), kind="stable")[:BARS]
        left, right = MARGIN + NAME_LETTERS * LETTER + 4, WIDTH - MARGIN
        if len(self.votes) == 1:
            right -= 36  # for the number
        middle, thickness = (left + right) / 2, max(10 / len(self.votes), 3.5)
        first = self.bottom = self.bottom + MARGIN
        for at in sorted(loudest, key=lambda at: -self.votes[0, at]):
            lines = _wrapped(_shortened(values[at], 3 * NAME_LETTERS), NAME_LETTERS)
            for number, line in enumerate(lines):
                self._text(line, MARGIN, self.bottom + 9 + number * 11)
            for place, vote in enumerate(self.votes[:, at]):
                height, length = self.bottom + (place + 0.5) * thickness, vote / self.reach * (right - middle)
                self._line(f"M{middle:.1f} {height:.1f}h{length:.1f}", self._colour(place, vote), thickness)
            if len(self.votes) == 1:
                self._text(f"{self.votes[0, at]:+z.2f}", WIDTH - MARGIN, self.bottom + 9, "end")
            self.bottom += max(len(lines) * 11, len(self.votes) * thickness) + 6
        self._line(f"M{middle:.1f} {first}V{self.bottom:.1f}", RULE, 1)
        if len(self.votes) > 1:
            self.bottom += LINE
            self._text(f"-{self.reach:.1f}", left, self.bottom)
            self._text(f"+{self.reach:.1f}", right, self.bottom, "end")
        if len(values) > BARS:
            self._paragraph(f"and {len(values) - BARS:,} quieter values")

    def _grid(self, names: Sequence[str], down: Sequence[str], across: Sequence[str]) -> None:
        """Draw a cell for each two values, in the colour of the class that it speaks for most."""
        down, across = ([_shortened(value, NAME_LETTERS) for value in values] for values in (down, across))
        left = MARGIN + max(map(cell_len, down)) * LETTER + 4
        width = (WIDTH - MARGIN - left) / len(across)
        self.bottom += MARGIN
        for row, value in enumerate(down):
            self._text(value, left - 4, self.bottom + 10, "end")
            for column, votes in enumerate(self.votes[:, row].T):
                place, x = int(votes.argmax()), left + column * width
                cell = {"x": f"{x:.1f}", "y": self.bottom, "width": f"{width - 1:.1f}", "height": LINE - 1}
                strength = 0.65 * abs(votes[place]) / self.reach  # so that a number can be read on it
                self._add("rect", self._colour(place, votes[place]), opacity=f"{strength:.2f}", **cell)
                if width > 4 * LETTER:
                    self._text(f"{votes[place]:+z.1f}", x + width / 2, self.bottom + 10, "middle")
            self.bottom += LINE

        longest = max(map(cell_len, across)) * LETTER
        for column, value in enumerate(across):
            x, y = left + (column + 0.5) * width, self.bottom
            if longest < width:
                self._text(value, x, y + 10, "middle")
            else:
                self._text(value, x + 3, y + 3, "end").set("transform", f"rotate(-90 {x + 3:.0f} {y + 3:.0f})")
        self.bottom += LINE if longest < width else longest + MARGIN
        self._paragraph(f"Down: {names[0]}. Across: {names[1]}. The strongest vote is {np.abs(self.votes).max():.1f}.")

    def _legend(self, labels: Sequence[str], undrawn: int) -> None:
        self.bottom += 4
        if len(labels) == 1:
            self._paragraph(f"+ for {labels[0]}", PLUS)
            self._paragraph("- against it", MINUS)
            return
        for place, label in enumerate(labels):
            self._paragraph(f"for {label}", self._colour(place))
        if undrawn:
            self._paragraph(f"and {undrawn:,} quieter classes")

    def _colour(self, place: int, vote: float | None = None) -> Colour:
        """Colour a vote by its class; or where only one class is drawn, by its sign."""
        if len(self.votes) > 1:
            return CLASS_COLOURS[place]
        if vote is None:
            return INK
        return MINUS if vote < 0 else PLUS

    def _paragraph(self, text: str, colour: Colour = INK, weight: str = "normal") -> None:
        for line in _wrapped(printable(text), int((WIDTH - 2 * MARGIN) / LETTER)):
            self.bottom += LINE
            self._text(line, MARGIN, self.bottom - 3, colour=colour).set("font-weight", weight)

    def _text(self, text: str, x: float, y: float, anchor: str = "start", colour: Colour = INK) -> Element:
        element = self._add("text", colour, x=f"{x:.0f}", y=f"{y:.0f}", text_anchor=anchor)
        element.text = text
        return element

    def _line(self, path: str, colour: Colour, thickness: float) -> None:
        self._add("path", colour, d=path, fill="none", stroke="currentColor", stroke_width=f"{thickness:.1f}")

    def _add(self, tag: str, colour: Colour, **attributes: object) -> Element:
        self.used.add(colour)
        given = {name.replace("_", "-"): str(value) for name, value in attributes.items()}
        return SubElement(self.root, tag, {"color": colour[0], "fill": "currentColor"} | given)


def _wrapped(text: str, letters: int) -> list[str]:
    """Break a text into lines, counting a wide letter as two."""
    return [piece for line in textwrap.wrap(text, letters) for piece in chop_cells(line, letters)] or [""]


def _shortened(text: str, letters: int) -> str:
    text = printable(text)
    return text if cell_len(text) <= letters else f"{chop_cells(text, letters - 1)[0]}…"
