"""A diagnosis in words. The terminal, a notebook and the page all show these lines."""

import base64
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from ..diagnosis.repairs import AS_IT_IS
from .audits import listed_wordings
from .findings import Findings
from .pages import add, add_command, add_quote, add_table, whole_page
from .terminal import printable

PARTS = {
    "link": "links to the label that changed",
    "new rows": "new kinds of row",
    "mix": "a changed mix of labels",
    "unexplained": "unexplained",
}
BASELINES = {"model": "(the model as it is)", "commonest": "(always the commonest label)"}
NAMED = {
    "ban": "It deletes",
    "ignore_columns": "It leaves out",
    "suspect_column": "It suspects",
}


SCORED = (
    "Balanced accuracy, with the margins of 95% intervals. Each repair was made from half of the new rows and scored "
    "on the other half, and the reverse. The gain is over no repair, in the mean of both columns."
)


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
            yield from ("", table, SCORED)
        for opening, command in _commands(self):
            yield from ("", printable(opening), f"  {command}")
        yield ""


def diagnosis_page(title: str, found: Diagnosis, to_label: str | None = None) -> str:
    """Return the page. It offers `to_label`, the text of a CSV file, for saving."""
    main = Element("main")
    add(main, "h1", title)
    top = add(main, "section", id="conclusion")
    add(top, "p", found["conclusion"], "verdict")
    for line in [*_asides(found), *found.notes]:
        add(top, "p", line, "muted")
    add_command(top, "Next:", found["next_command"], id="command")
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
        add_table(main, header, rows, SCORED)
    if to_label is not None:
        add(main, "h2", "Which rows are worth labelling?")
        address = f"data:text/csv;base64,{base64.b64encode(to_label.encode('utf-8-sig')).decode()}"
        add(add(main, "p"), "a", "Save them as a CSV file", href=address, download="to_label.csv", id="to-label")
    for opening, command in _commands(found):
        add_command(main, opening, command)
    for row in found.get("to_label", ()):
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
        f"The accuracy of {found['model'] or 'the model'} was {found['then']:.1%} on the old rows, and is "
        f"{found['now']:.1%} on the {found['rows'][1]:,} new."
    )
    if not (found["findings"] or found["fell"]):
        return f"{figures} Nothing has changed that clearly harms it."
    parts = [f"{PARTS[kind]} {100 * part:.1f}" for kind, part in found["parts"].items() if abs(part) >= 0.0005]
    return f"{figures} Of the {100 * (found['then'] - found['now']):.1f} points between them: {', '.join(parts)}."


def _asides(found: dict[str, Any]) -> list[str]:
    lines = []
    if found["model"] is None:
        lines.append("No model was given, so these are the answers of one that was trained here on the old rows.")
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
            f"{found['to_label_file']} has {len(found['to_label'])} rows that are worth labelling, which is enough to "
            "adapt a model. To measure a fall, label a few hundred that are drawn at random, and run this again."
        ]
    if not found["repairs"]:
        return []
    best, *others = found["repairs"]
    lines = [f"The best repair is to {best['text']}."]
    if best["name"] == AS_IT_IS:
        lines = ["No repair that was tried serves both the old and the new rows better than none."]
    if tied := [repair["text"] for repair in others if repair["tied"]]:
        lines.append(f"These rows cannot tell it from: {'; '.join(tied)}.")
    if found["baselines"].get("model", {}).get("new", 0) > best["new"]:
        lines.append("The model as it is does better on the new rows, so keep it, or retrain it on the repaired rows.")
    return [" ".join([*lines, f"{found['repaired']} has the training rows, for any trainer."])]


def _commands(found: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield what each command is for, and the command."""
    for repair in found["repairs"]:
        opening = f"To {repair['text']}."
        for keyword in repair["keywords"].keys() & NAMED.keys():
            given = repair["keywords"][keyword]
            opening += f" {NAMED[keyword]} {', '.join(map(repr, given if isinstance(given, list) else [given]))}."
        if not repair["serves_both"]:
            opening += " On the old or the new rows it is no better than guessing."
        yield opening, repair["command"]
    if "adapt_command" in found:
        yield f"To adapt the model, once {found['to_label_file']} has its labels.", found["adapt_command"]


def _heading(finding: dict[str, Any]) -> str:
    if finding["kind"] == "novelty":
        return f"{finding['rows']} are commoner now, and {finding['changed']:.0%} of their answers rest on that"
    what = {"link": f"{finding['rows']} have other labels now", "mix": "the mix of labels has changed"}
    opening = what.get(finding["kind"], "many rows are unlike the old ones")
    return f"{opening}: {100 * finding['fall']:.1f} points, or about {finding['errors']:,} errors"


def _details(finding: dict[str, Any]) -> list[str]:
    then, now = finding["then"], finding["now"]
    lines = []
    if finding["kind"] != "mix":
        lines.append(
            f"{then['share']:.1%} of the rows then ({then['rows']:,}), {now['share']:.1%} now ({now['rows']:,})"
        )
    if finding["kind"] in ("link", "mix"):
        label = max(then["labels"], key=lambda name: round(then["labels"][name] - now["labels"][name], 6))
        label = finding["text"] if finding["kind"] == "mix" else label
        lines.append(f"{then['labels'][label]:.0%} were {label!r}, and now {now['labels'][label]:.0%} are")
    if finding.get("related"):
        lines.append(f"with it: {listed_wordings(finding['related'])}")
    return lines + [f"{name} now: {'; '.join(finding[name])}" for name in ("commoner", "rarer") if finding.get(name)]


def _said(example: dict[str, Any]) -> str:
    if "without" in example:
        return f"said {example['answer']}, and {example['without']} without it"
    return f"{example['label']}, said {example['answer']}"


def _repair_rows(found: dict[str, Any]) -> list[list[str]]:
    def cells(scores: dict[str, Any]) -> list[str]:
        return [f"{scores[side]:.1%} ± {100 * scores[f'{side}_margin']:.1f}" for side in ("old", "new")]

    rows = [["Repair", "Old rows", "New rows", "Gain"]]
    for repair in found["repairs"]:
        gain = "" if repair["name"] == AS_IT_IS else f"{100 * repair['gain']:+.1f} ± {100 * repair['gain_margin']:.1f}"
        rows.append([repair["text"] + (" (tied)" if repair["tied"] else ""), *cells(repair), gain])
    baselines = found["baselines"]
    return rows + [[title, *cells(baselines[name]), ""] for name, title in BASELINES.items() if name in baselines]
