"""An audit as one HTML page."""

from typing import Any
from xml.etree.ElementTree import Element

from .audits import EDITS, Audit, asides, heading, in_order, measures, opening
from .elements import add, add_quote, add_table, whole_page
from .flags import as_flags, flags_of

CLASSES_SHOWN, GROUPS_SHOWN = 8, 40
TERMS = {
    "Cue": "A word, a phrase, or a first or last token, that many texts hold.",
    "Shortcut": "A cue, a format or a source that goes with the label in these rows, and need not do so elsewhere.",
    "Stands out": "It sets many texts apart, as words of like meaning do not; or environments disagree on it.",
    "Accuracy resting on it": "What TF-IDF loses, on rows that it has not seen, when the cue is dealt out at random.",
}


def audit_page(title: str, found: Audit) -> str:
    main = Element("main")
    add(main, "h1", title)
    top = add(main, "section", id="conclusion")
    for place, note in enumerate(found.notes):
        add(top, "p", as_flags(note), "muted" if place else "verdict")
    chosen = add(main, "p", "Tick the findings that you judge shortcuts, and train with: ", "command")
    add(chosen, "code", found["next_command"], id="command", **{"data-start": found["plain_command"]}).tail = " "
    add(chosen, "button", "Copy", id="copy", type="button")
    add(main, "h2", "Findings")
    add(main, "p", opening(found), "muted")
    for place, suspect in enumerate(in_order(found), start=1):
        _finding(add(main, "article"), place, suspect)
    for line in asides(found):
        add(main, "p", line)
    add(main, "h2", "Label by environment" if found["compares_environments"] else "Labels")
    _table(main, found["totals"])
    add(main, "h2", "What the words mean")
    terms = add(main, "dl")
    for term, meaning in TERMS.items():
        add(terms, "dt", term)
        add(terms, "dd", meaning)
    return whole_page(title, main)


def _finding(article: Element, place: int, suspect: dict[str, Any]) -> None:
    add(article, "h3", f"{place}. {heading(suspect)}", "bad" * suspect["stands_out"])
    facts = add(article, "ul")
    for line in measures(suspect):
        add(facts, "li", line)
    _table(article, suspect.get("counts", {}))
    for pair in suspect.get("pairs", ()):
        add(article, "p", f"When {EDITS[pair['edit']]}:", "muted")
        for side in (pair["before"], pair["after"]):
            add_quote(article, f"{side['label']} ({side['score']:.0%})", side)
    for row in () if suspect.get("pairs") else suspect.get("examples", ()):
        add_quote(article, row["label"], row)
    if suspect["repair"]:
        state = {"checked": ""} if suspect["is_in_next_command"] else {}
        box = add(
            add(article, "label", style="beside"), "input", type="checkbox", value=flags_of(suspect["repair"]), **state
        )
        box.tail = " It is a shortcut: take it out"


def _table(parent: Element, counts: dict[str, dict[str, int]]) -> None:
    if not counts:
        return
    totals = {label: sum(row[label] for row in counts.values()) for label in next(iter(counts.values()))}
    labels = sorted(sorted(totals, key=lambda label: -totals[label])[:CLASSES_SHOWN])
    is_part = len(labels) < len(totals) or len(counts) > GROUPS_SHOWN
    rows = [[name, *(f"{row[label]:,}" for label in labels)] for name, row in list(counts.items())[:GROUPS_SHOWN]]
    add_table(parent, ["Rows", *labels], rows, f"Part of {len(counts):,} groups and {len(totals):,} labels" * is_part)
