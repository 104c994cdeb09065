"""A diagnosis in words. The terminal, a notebook and the page all show these lines."""

from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from .audits import add, add_quote, add_table, listed_wordings, whole_page
from .findings import Findings
from .terminal import printable

PARTS = {
    "link": "links to the label that changed",
    "new rows": "new kinds of row",
    "mix": "a changed mix of labels",
    "unexplained": "unexplained",
}
LABELS_SHOWN = 10  # of the rows to label, in a terminal


class Diagnosis(Findings):
    def __init__(self, found: dict[str, Any]) -> None:
        super().__init__(found | {"conclusion": _conclusion(found)})
        self.notes = _closing(found)

    def facts(self) -> Iterator[RenderableType]:
        yield from map(printable, [self["conclusion"], *_asides(self), ""])
        for place, finding in enumerate(self["findings"], start=1):
            yield Text(printable(f"{place}. {_heading(finding)}"), style="bold")
            quotes = [f"e.g. {_said(example)}: {example['text']}" for example in finding["examples"][:2]]
            yield from (f"   {printable(line)}" for line in [*_details(finding), *quotes])
        if self["repairs"]:
            header, *rows = _repair_rows(self)
            table = Table(*header)
            for row in rows:
                table.add_row(*row)
            yield from ("", table)
        for row in self.get("to_label", ())[:LABELS_SHOWN]:
            yield printable(f"Worth labelling, row {row['row']}: {row['text']}")


def diagnosis_page(title: str, found: Diagnosis) -> str:
    main = Element("main")
    add(main, "h1", title)
    top = add(main, "section", id="conclusion")
    add(top, "p", found["conclusion"], "verdict")
    for line in [*_asides(found), *found.notes]:
        add(top, "p", line, "muted")
    chosen = add(top, "p", "Next: ")
    add(chosen, "code", found["next_command"], id="command").tail = " "
    add(chosen, "button", "Copy", id="copy", type="button")
    if found["findings"]:
        add(main, "h2", "What changed?")
    for place, finding in enumerate(found["findings"], start=1):
        article = add(main, "article")
        add(article, "h3", f"{place}. {_heading(finding)}")
        facts = add(article, "ul")
        for line in _details(finding):
            add(facts, "li", line)
        for example in finding["examples"]:
            add_quote(article, _said(example), example)
    if found["repairs"]:
        add(main, "h2", "What helps?")
        header, *rows = _repair_rows(found)
        add_table(main, header, rows, "Margins are those of 95% intervals")
    if rows_to_label := found.get("to_label"):
        add(main, "h2", "Which rows are worth labelling?")
        for row in rows_to_label:
            add_quote(main, f"Row {row['row']}, said {row['answer']} ({row['score']:.0%})", row)
    return whole_page(title, main)


def _conclusion(found: dict[str, Any]) -> str:
    if "to_label" in found:
        unlike = (
            f"{found['unlike']:.0%} of them are unlike the old ones" if found["unlike"] else "They look like the old"
        )
        resting = f"the model's answers rest on {len(found['findings']) or 'none'} of the things that are new"
        return f"The {found['rows'][1]:,} new rows have no labels, so no fall can be measured. {unlike}, and {resting}."
    figures = (
        f"Accuracy was {found['then']:.1%} on the old rows, and is {found['now']:.1%} on the {found['rows'][1]:,} new."
    )
    if not (found["findings"] or found["fell"]):
        return f"{figures} Nothing has changed that clearly harms it."
    parts = [f"{PARTS[kind]} {100 * part:.1f}" for kind, part in found["parts"].items() if abs(part) >= 0.0005]
    return f"{figures} Of the {100 * (found['then'] - found['now']):.1f} points between them: {', '.join(parts)}."


def _asides(found: dict[str, Any]) -> list[str]:
    lines = []
    if stand_in := found.get("stand_in"):
        lines.append(
            "Old rows that it was trained on would flatter it. A model that was trained here, and has not seen the "
            f"rows on which it is scored, goes from {stand_in['then']:.1%} to {stand_in['now']:.1%}."
        )
    if harmless := found.get("harmless"):
        lines.append(f"Commoner now, with hardly an answer resting on it: {'; '.join(harmless)}.")
    return lines


def _closing(found: dict[str, Any]) -> list[str]:
    if "to_label" in found:
        return [
            f"The {len(found['to_label'])} rows that the page and the JSON list would teach a model most. "
            "To measure a fall, label a few hundred that are drawn at random, and run this again."
        ]
    if not found["repairs"]:
        return []
    best = found["repairs"][0]
    opening = "No repair that was tried helps"
    if best["gain"] > 0:
        opening = f"The best repair{', though not clearly better than none,' * (best['gain'] <= best['gain_margin'])}"
        opening += f" is to {best['text']}"
    tried = "Each was made from half of the new rows and scored on the other half, and the reverse."
    return [f"{opening}. {tried} {found['repaired']} has the training rows, with all the new ones that it uses."]


def _heading(finding: dict[str, Any]) -> str:
    if finding["kind"] == "novelty":
        return f"{finding['rows']} are commoner now, and {finding['changed']:.0%} of their answers rest on that"
    what = {"link": f"{finding['rows']} have other labels now", "mix": "the mix of labels has changed"}
    opening = what.get(finding["kind"], "many rows are unlike the old ones")
    return f"{opening}: {100 * finding['fall']:.1f} points, or about {finding['errors']:,} errors"


def _details(finding: dict[str, Any]) -> list[str]:
    then, now = finding["then"], finding["now"]
    lines = [f"{then['share']:.1%} of the rows then ({then['rows']:,}), {now['share']:.1%} now ({now['rows']:,})"]
    lines = lines * (finding["kind"] != "mix")
    if finding["kind"] in ("link", "mix"):
        label = max(then["labels"], key=lambda name: round(then["labels"][name] - now["labels"][name], 6))
        label = finding["text"] if finding["kind"] == "mix" else label
        lines.append(f"{then['labels'][label]:.0%} were {label!r}, and now {now['labels'][label]:.0%} are")
    lines += [f"with it: {listed_wordings(finding['related'])}"] if finding.get("related") else []
    return lines + [f"{name} now: {'; '.join(finding[name])}" for name in ("commoner", "rarer") if finding.get(name)]


def _said(example: dict[str, Any]) -> str:
    if "without" in example:
        return f"said {example['answer']}, and {example['without']} without it"
    return f"{example['label']}, said {example['answer']}"


def _repair_rows(found: dict[str, Any]) -> list[list[str]]:
    rows = [
        [
            repair["text"],
            f"{repair['score']:.1%} ± {100 * repair['score_margin']:.1f}",
            f"{100 * repair['gain']:+.1f} ± {100 * repair['gain_margin']:.1f}" * (repair["gain_margin"] > 0),
        ]
        for repair in found["repairs"]
    ]
    return [["Repair", "Accuracy on new rows", "Gain"], *rows]
