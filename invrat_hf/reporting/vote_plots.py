"""Each column's vote against its value, as data and as pictures. Users' text is only ever an element's text."""

import base64
import html
from collections.abc import Iterator, Sequence
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
from rich.console import RenderableType
from rich.table import Table

from ..model.inputs.table import bin_counts
from ..model.inputs.table_columns import date_after
from ..model.modeling import InvRatModel
from .findings import Findings
from .terminal import printable, spelled_value

PLOTS, BARS, CLASSES = 24, 8, 6  # the most that are drawn
WIDTH, HEIGHT, TOP, BOTTOM, LEFT = 300, 186, 24, 148, 38
COLOURS = ("#0b5cad", "#c2570c", "#17803d", "#8b3fb8", "#b42318", "#555555")


class Votes(Findings):
    """By column, the loudest first: its `values`, and for each class their `votes`."""

    def facts(self) -> Iterator[RenderableType]:
        table = Table("column", "for", "lowest vote", "highest vote")
        for name, column in self.items():
            for label, votes in column["votes"].items():
                ends = (f"{votes[at]:+.2f} at {column['values'][at]}" for at in (np.argmin(votes), np.argmax(votes)))
                table.add_row(*map(printable, (name, label, *ends)))
        yield table

    def plots(self) -> list[tuple[str, str]]:
        """A description and a data address for each picture. All have one scale."""
        shown = list(self.items())[:PLOTS]
        reach = max(abs(vote) for _, column in shown for votes in column["votes"].values() for vote in votes) or 1
        return [(printable(f"The vote of {name}"), _address(_plot(name, column, reach))) for name, column in shown]

    def _repr_html_(self) -> str:
        return "".join(f'<img alt="{html.escape(alt)}" src="{address}">' for alt, address in self.plots())


def has_votes(model: InvRatModel) -> bool:
    return model.additive_part is not None


def votes_of(model: InvRatModel) -> Votes:
    """Return votes as calibrated log-odds: of the second of two classes, or of each against the others' mean."""
    voter = model.additive_part
    config, columns, predictor = model.config, voter.processor.columns, voter.predictor
    table = (predictor.votes * predictor.log_gain.exp() * config.logit_scale).detach().float().cpu().numpy()
    table = (table - table.mean(1, keepdims=True)) * config.num_labels / (config.num_labels - 1)
    classes = {name: at for at, name in config.id2label.items() if at or config.num_labels > 2}
    found: dict[str, Any] = {}
    for column, of_column in zip(columns, np.split(table, np.cumsum(bin_counts(columns))[:-1]), strict=True):
        values = _values(column)
        votes = {name: of_column[: len(values), at].tolist() for name, at in classes.items()}
        found[column["name"]] = {"is_ordered": "edges" in column, "values": values, "votes": votes}
    return Votes(dict(sorted(found.items(), key=lambda pair: -np.std(list(pair[1]["votes"].values()), axis=1).max())))


def _values(column: dict[str, Any]) -> list[str]:
    """A category, or where a range starts."""
    if "categories" in column:
        return [*map(spelled_value, column["categories"]), "other"]
    starts = [column["range"][0], *(np.floor(column["edges"]) + 1 if column["whole"] else column["edges"])]
    spelled = [date_after(start) if column.get("is_date") else spelled_value(float(start)) for start in starts]
    return spelled + ["missing"] * column["has_gaps"]


def _plot(name: str, column: dict[str, Any], reach: float) -> Element:
    size = {"width": str(WIDTH), "height": str(HEIGHT)}
    plot = Element(
        "svg", size | {"xmlns": "http://www.w3.org/2000/svg", "font-family": "sans-serif", "font-size": "10"}
    )
    SubElement(plot, "rect", size | {"fill": "#fff"})
    _text(plot, name[:40], 4, 13, **{"font-weight": "bold", "font-size": "12"})
    classes = list(column["votes"].items())[:CLASSES]
    for place, (label, _) in enumerate(classes):
        _text(
            plot,
            f"for {label}"[: 50 // len(classes)],
            4 + place * WIDTH / len(classes),
            HEIGHT - 6,
            fill=COLOURS[place],
        )
    (_steps if column["is_ordered"] else _bars)(plot, column["values"], [votes for _, votes in classes], reach)
    return plot


def _steps(plot: Element, values: Sequence[str], classes: Sequence[list[float]], reach: float) -> None:
    """The ranges are equally wide, so the axis follows the rows and not the numbers."""
    has_gap, middle = values[-1] == "missing", (TOP + BOTTOM) / 2
    count, right = len(values) - has_gap, WIDTH - 8 - 44 * has_gap
    edges = np.linspace(LEFT, right, count + 1)
    SubElement(plot, "path", d=f"M{LEFT} {middle}H{WIDTH - 8}", stroke="#bbb")
    for colour, votes in zip(COLOURS, classes, strict=False):
        heights = middle - np.array(votes) / reach * (middle - TOP)
        path = "".join(f"L{edges[at]:.1f} {heights[at]:.1f}H{edges[at + 1]:.1f}" for at in range(count))
        path += f"M{right + 14} {heights[-1]:.1f}h20" * has_gap
        SubElement(plot, "path", {"d": f"M{path[1:]}", "stroke": colour, "fill": "none", "stroke-width": "2"})
    for vote, height in ((reach, TOP), (0, middle), (-reach, BOTTOM)):
        _text(plot, f"{vote:+.1f}" if vote else "0", LEFT - 4, height + 3, **{"text-anchor": "end"})
    for at, anchor in {count // 2: "middle", count - 1: "end", 0: "start"}.items():
        _text(plot, values[at], edges[at + (anchor == "end")], BOTTOM + 14, **{"text-anchor": anchor})
    _text(plot, "missing" * has_gap, right + 8, BOTTOM + 14)


def _bars(plot: Element, values: Sequence[str], classes: Sequence[list[float]], reach: float) -> None:
    """Draw bars for the categories with the largest votes."""
    loudest = np.argsort(-np.abs(classes).max(0), kind="stable")[:BARS]
    middle, pitch = 205, (BOTTOM + 14 - TOP) / BARS
    SubElement(plot, "path", d=f"M{middle} {TOP}V{TOP + pitch * len(loudest)}", stroke="#bbb")
    for line, at in enumerate(sorted(loudest, key=lambda at: -classes[0][at])):
        top, thickness = TOP + line * pitch, (pitch - 4) / len(classes)
        _text(plot, values[at][:22], 4, top + 11)
        for place, votes in enumerate(classes):
            path = f"M{middle} {top + 2 + (place + 0.5) * thickness:.1f}h{votes[at] / reach * (BOTTOM - TOP) / 2:.1f}"
            SubElement(plot, "path", {"d": path, "stroke": COLOURS[place], "stroke-width": f"{thickness:.1f}"})
        _text(plot, f"{classes[0][at]:+.1f}" * (len(classes) == 1), WIDTH - 4, top + 11, **{"text-anchor": "end"})


def _text(plot: Element, text: str, x: float, y: float, **attributes: str) -> None:
    SubElement(plot, "text", {"x": f"{x:.0f}", "y": f"{y:.0f}"} | attributes).text = printable(text)


def _address(plot: Element) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(tostring(plot)).decode()}"
