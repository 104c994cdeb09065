"""An audit as one HTML page, with no script. Users' text reaches it only as the text of an element."""

from string import Template
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

from .audits import EDITS, Audit, asides, heading, in_order, measures, opening
from .flags import as_flags
from .page import source_hash, template
from .terminal import printable

CLASSES_SHOWN, GROUPS_SHOWN = 8, 20
TERMS = {
    "Cue": "A word, a phrase, or a first or last token, that many texts hold.",
    "Shortcut": "A cue, a format or a source that goes with the label in these rows, and need not do so elsewhere.",
    "Stands out": "It sets many texts apart, as words of like meaning do not; or environments disagree on it.",
    "q": "The share of false discoveries among the cues that are linked at least this clearly.",
    "Accuracy resting on it": "What TF-IDF loses, on rows that it has not seen, when the cue is dealt out at random.",
}


def audit_page(title: str, found: Audit) -> str:
    main = Element("main")
    _add(main, "h1", title)
    top = _add(main, "section", "", id="conclusion")
    for place, note in enumerate(found.notes):
        _add(top, "p", as_flags(note), **{"class": "muted" if place else "verdict"})
    _add(_add(top, "p", "Next: "), "code", found["next_command"])
    _add(main, "h2", "Findings")
    _add(main, "p", opening(found), **{"class": "muted"})
    for place, suspect in enumerate(in_order(found), start=1):
        _finding(_add(main, "article"), place, suspect)
    for line in asides(found):
        _add(main, "p", line)
    _add(main, "h2", "Label by environment" if found["compares_environments"] else "Labels")
    _table(main, found["totals"])
    _add(main, "h2", "What the words mean")
    terms = _add(main, "dl")
    for term, meaning in TERMS.items():
        _add(terms, "dt", term)
        _add(terms, "dd", meaning)
    style, name = template("page.css"), _add(Element("head"), "title", title)
    parts = {part.tag: tostring(part, "unicode", method="html") for part in (name, main)}
    return Template(template("audit.html")).substitute(parts, style=style, style_hash=source_hash(style))


def _finding(article: Element, place: int, suspect: dict[str, Any]) -> None:
    _add(article, "h3", f"{place}. {heading(suspect)}", **{"class": "bad" * suspect["stands_out"]})
    facts = _add(article, "ul")
    for line in measures(suspect):
        _add(facts, "li", line)
    _table(article, suspect.get("counts", {}))
    for pair in suspect.get("pairs", ()):
        _add(article, "p", f"When {EDITS[pair['edit']]}:", **{"class": "muted"})
        for side in (pair["before"], pair["after"]):
            _quote(article, f"{side['label']} ({side['score']:.0%})", side["text"])
    for row in () if suspect.get("pairs") else suspect.get("examples", ()):
        _quote(article, row["label"], row["text"])
    if suspect["command"]:
        _add(_add(article, "p", "If it is a shortcut: "), "code", suspect["command"])


def _quote(parent: Element, label: str, text: str) -> None:
    quote = _add(parent, "blockquote")
    _add(quote, "b", f"{label}: ")
    _add(quote, "bdi", text)


def _table(parent: Element, counts: dict[str, dict[str, int]]) -> None:
    if not counts:
        return
    totals = {label: sum(row[label] for row in counts.values()) for label in next(iter(counts.values()))}
    labels = sorted(sorted(totals, key=lambda label: -totals[label])[:CLASSES_SHOWN])
    table = _add(_add(parent, "div", "", **{"class": "scroll"}), "table")
    if len(labels) < len(totals) or len(counts) > GROUPS_SHOWN:
        _add(table, "caption", f"Part of {len(counts):,} groups and {len(totals):,} labels", **{"class": "muted"})
    head = _add(_add(table, "thead"), "tr")
    for name in ("Rows", *labels):
        _add(head, "th", name, scope="col")
    for name, row in list(counts.items())[:GROUPS_SHOWN]:
        line = _add(table, "tr")
        _add(line, "th", name, scope="row")
        for label in labels:
            _add(line, "td", f"{row[label]:,}")


def _add(parent: Element, tag: str, text: str = "", **attributes: str) -> Element:
    element = SubElement(parent, tag, attributes)
    element.text = printable(text)
    return element
