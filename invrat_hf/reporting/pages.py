"""The frame and the parts of a page of findings, such as an audit's or a diagnosis'. All text in them stays text."""

import re
from collections.abc import Iterable, Sequence
from string import Template
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

from .page import source_hash, template
from .terminal import printable


def add(parent: Element, tag: str, text: str = "", style: str = "", **attributes: str) -> Element:
    """Append an element that holds the text. `style` is its CSS class."""
    if style:
        attributes["class"] = style
    element = SubElement(parent, tag, attributes)
    element.text = printable(text)
    return element


def add_command(parent: Element, opening: str, command: str, **attributes: str) -> Element:
    """Append a command with a Copy button of its own, and return their box. A page may have any number.

    Args:
        opening: The words above the command, which say what it is for.
        attributes: Of the `code` element, such as its `id`.
    """
    box = add(parent, "div", style="runnable", role="group", **{"aria-label": printable(opening)})
    add(box, "p", opening)
    add(box, "code", command, **attributes)
    add(box, "button", "Copy", type="button", **{"aria-live": "polite"})
    return box


def add_quote(parent: Element, opening: str, example: dict[str, Any]) -> None:
    """Append an example's `text`, and mark its `spans`."""
    quote = add(parent, "blockquote")
    add(quote, "b", f"{opening}: ")
    text = re.sub(r"\s", " ", example["text"])
    spans = example.get("spans", [])
    starts = [*(start for start, _ in spans), len(text)]
    words = add(quote, "bdi", text[: starts[0]])
    for (start, end), next_start in zip(spans, starts[1:], strict=True):
        add(words, "mark", text[start:end]).tail = printable(text[end:next_start])


def add_table(parent: Element, header: Sequence[str], rows: Iterable[Sequence[str]], caption: str = "") -> None:
    """Append a table in which each row's first cell names the row."""
    table = add(add(parent, "div", style="scroll"), "table")
    if caption:
        add(table, "caption", caption, "muted")
    head = add(add(table, "thead"), "tr")
    for name in header:
        add(head, "th", name, scope="col")
    for first, *cells in rows:
        line = add(table, "tr")
        add(line, "th", first, scope="row")
        for cell in cells:
            add(line, "td", cell)


def whole_page(title: str, main: Element) -> str:
    """Return the HTML of a page that needs no other file, and runs no script but its own."""
    title_element = add(Element("head"), "title", title)
    parts = {part.tag: tostring(part, "unicode", method="html") for part in (title_element, main)}
    sources = {"style": template("page.css") + template("findings.css"), "script": template("findings.js")}
    hashes = {f"{name}_hash": source_hash(source) for name, source in sources.items()}
    return Template(template("findings.html")).substitute(parts | sources | hashes)
