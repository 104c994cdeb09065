"""The parts of a page of findings. Users' text reaches it only as the text of an element."""

from collections.abc import Iterable, Sequence
from string import Template
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

from .page import source_hash, template
from .terminal import printable


def add(parent: Element, tag: str, text: str = "", style: str = "", **attributes: str) -> Element:
    element = SubElement(parent, tag, attributes | ({"class": style} if style else {}))
    element.text = printable(text)
    return element


def add_quote(parent: Element, opening: str, example: dict[str, Any]) -> None:
    """The example's `spans` are marked."""
    quote, text = add(parent, "blockquote"), example["text"]
    add(quote, "b", f"{opening}: ")
    start, end = next(iter(example.get("spans", ())), (len(text), len(text)))
    words = add(quote, "bdi", text[:start])
    if end > start:
        add(words, "mark", text[start:end]).tail = printable(text[end:])


def add_table(parent: Element, header: Sequence[str], rows: Iterable[Sequence[str]], caption: str = "") -> None:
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
    parts = {
        part.tag: tostring(part, "unicode", method="html") for part in (add(Element("head"), "title", title), main)
    }
    sources = {"style": template("page.css"), "script": template("findings.js")}
    hashes = {f"{name}_hash": source_hash(source) for name, source in sources.items()}
    return Template(template("findings.html")).substitute(parts | sources | hashes)
