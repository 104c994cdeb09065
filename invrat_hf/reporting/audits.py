"""An audit in words, for the terminal, a notebook and the page."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any
from xml.etree.ElementTree import Element

from rich.console import RenderableType
from rich.text import Text

from .findings import Findings
from .pages import add, add_command, add_quote, add_table, whole_page
from .terminal import as_flags, flags_of, printable

GROUPS_SHOWN = 4  # per suspect
IN_FULL = 3  # suspects that are shown in full though they do not stand out
FEW = 10  # texts, from which a rate is given
LONGEST = 70  # characters of a wording in a heading
EDITS = {"delete": "deleted", "insert": "inserted", "swap": "swapped"}
NAMES = {
    "length": "a length of {text}",
    "formatting": "the formatting ({text})",
    "swap": "swapping {wordings}",
    **dict.fromkeys(("column", "leak", "strongest"), "the column {text!r}"),
    "side": "the {text} alone",
    "overlap": "the share of the pair's words that are in the text",
    "id": "the id {text!r}",
    "order": "the order of the rows",
    "shift": "the shifting link of {text!r}",
    "gaps": "the gaps in {text!r}",
    "proxy": "the proxy {text!r}",
}
CLASSES_SHOWN = 8
GROUPS_ON_PAGE = 40
TERMS = {
    "Cue": "A word, a phrase, or a first or last token, that many texts hold.",
    "Shortcut": "A cue, a format or a source that goes with the label in these rows, and need not do so elsewhere.",
    "Stands out": "It sets many texts apart, as words of like meaning do not; or environments disagree on it.",
    "Accuracy resting on it": "What TF-IDF loses, on rows that it has not seen, when the cue is dealt out at random.",
}


class Audit(Findings):
    def facts(self) -> Iterator[RenderableType]:
        yield f"{opening(self)}\n"
        for place, suspect in enumerate(in_order(self), start=1):
            yield Text(printable(f"{place}. {heading(suspect)}"), style="bold" if suspect["stands_out"] else "")
            lines = measures(suspect)
            if suspect["stands_out"] or place <= IN_FULL:
                lines = [*count_lines(suspect.get("counts", {})), *lines, *_quotes(suspect)]
                word = "repair" if suspect["stands_out"] else "if you judge it a shortcut"
                if suspect["command"]:
                    lines.append(f"{word}: {suspect['command']}")
            yield from (f"   {printable(line)}" for line in lines)
        yield ""
        yield from map(printable, asides(self))


def in_order(found: dict[str, Any]) -> list[dict[str, Any]]:
    """List all suspects, with those that stand out first."""
    return sorted(found["suspects"] + found["other_suspects"], key=lambda suspect: not suspect["stands_out"])


def opening(found: dict[str, Any]) -> str:
    rate = f"{100 * found['false_discovery_rate']:g}%"
    parts, wholes = _nouns(found)
    tested = found[f"{parts}_tested"]
    line = f"Tested {tested:,} {parts} in {found['rows']:,} {wholes}, at a false-discovery rate of {rate}."
    return line + (f" The model was asked about {found['calls']:,} {wholes}." if "calls" in found else "")


def _nouns(found: dict[str, Any]) -> tuple[str, str]:
    return ("cues", "texts") if "cues_tested" in found else ("columns", "rows")


def title_of(suspect: dict[str, Any]) -> str:
    wordings = [suspect["text"], *suspect.get("related", ())]
    usual = "the {kind}s {wordings}" if len(wordings) > 1 else "the {kind} {wordings}"
    listed = listed_wordings(wordings)
    return NAMES.get(suspect["kind"], usual).format(kind=suspect["kind"], text=suspect["text"], wordings=listed)


def listed_wordings(wordings: Sequence[str]) -> str:
    short = [own if len(own) <= LONGEST else f"{own[:LONGEST]}..." for own in wordings]
    count = max(sum(length <= 2 * LONGEST for length in accumulate(map(len, short[:8]))), 1)
    more = f" and {len(short) - count} more" if len(short) > count else ""
    return ", ".join(map(repr, short[:count])) + more


def heading(suspect: dict[str, Any]) -> str:
    line = title_of(suspect)
    if "q_value" in suspect:
        line += f", in {shares_of(suspect)}"
    if suspect["stands_out"] and suspect["kind"] != "swap":
        line += ": stands out"
    return line


def shares_of(suspect: dict[str, Any]) -> str:
    """Say in what share of its label's texts a wording is, and of the others'."""
    shares = dict(suspect["shares"])
    own, other = shares.pop(suspect["label"]), max(shares, key=shares.__getitem__)
    others = (
        f"{shares[other]:.1%} of {other!r} ones" if len(shares) == 1 else f"at most {shares[other]:.1%} of the others"
    )
    return f"{own:.1%} of {suspect['label']!r} texts and {others}"


def measures(suspect: dict[str, Any]) -> list[str]:
    lines, counts = [], suspect["counts"] if "shares" in suspect else {}
    rates = {name: own[suspect["label"]] / total for name, own in counts.items() if (total := sum(own.values())) >= FEW}
    if len(rates) > 1:
        low, high = min(rates, key=rates.__getitem__), max(rates, key=rates.__getitem__)
        lines.append(
            f"{rates[high]:.0%} of its texts are {suspect['label']!r} in {high!r}, and {rates[low]:.0%} in {low!r}"
        )
    if "accuracy_resting" in suspect:
        lines.append(f"{100 * suspect['accuracy_resting']:.1f} points of a simple classifier's accuracy rest on it")
    if "accuracy_alone" in suspect:
        lines.append(f"alone it tells the label with a balanced accuracy of {suspect['accuracy_alone']:.0%}")
    if suspect.get("tests"):
        lines.append(f"the model's answers that change: {_changes(suspect)}")
    if "note" in suspect:
        lines.append(as_flags(suspect["note"]))
    return lines


def asides(found: dict[str, Any]) -> list[str]:
    lines, conflicts = [], found.get("conflicts", {})
    if "control" in found and (control := found["control"])["tests"]:
        ordinary = "words" if "cues_tested" in found else "columns"
        lines.append(f"Control, of ordinary {ordinary} ({', '.join(control['words'][:4])}): {_changes(control)}.")
    if found.get("likely_causes"):
        lines.append(f"Not listed, since their meaning explains their link: {', '.join(found['likely_causes'])}.")
    if conflicts.get("texts"):
        first = conflicts["examples"][0]
        lines.append(
            f"{conflicts['texts']:,} texts occur with different labels, in {conflicts['rows']:,} rows, such as "
            f"{first['text']!r} ({', '.join(first['labels'])}). Give each one label."
        )
    return lines


def _changes(outcome: dict[str, Any]) -> str:
    return ", ".join(
        f"{test['changed'] / test['rows']:.0%} of {test['rows']:,} when {EDITS[edit]}"
        for edit, test in outcome["tests"].items()
    )


def _quotes(suspect: dict[str, Any]) -> list[str]:
    pairs = [
        f"{word} {pair[side]['label']}: {pair[side]['text']}"
        for pair in suspect.get("pairs", ())[:2]
        for word, side in (("from", "before"), ("  to", "after"))
    ]
    return pairs or [f"e.g. {row['label']}: {row['text']}" for row in suspect.get("examples", ())]


def count_lines(counts: dict[str, dict[str, int]]) -> list[str]:
    """Describe the environments or values that depart most from the cue's overall mix of labels."""
    if not counts:
        return []
    overall = {label: sum(by_label[label] for by_label in counts.values()) for label in next(iter(counts.values()))}
    labels = sorted(overall, key=lambda label: -overall[label])[:5]

    def departure(name: str) -> float:
        size = sum(counts[name].values())
        return max(abs(counts[name][label] - size * overall[label] / sum(overall.values())) for label in labels)

    shown = sorted(sorted(counts, key=departure)[-GROUPS_SHOWN:], key=list(counts).index)
    lines = [f"{name}: " + ", ".join(f"{counts[name][label]:,} {label}" for label in labels) for name in shown]
    if len(counts) > len(shown):
        lines.append(f"({len(counts) - len(shown)} more under --json)")
    return lines


def audit_page(title: str, found: Audit) -> str:
    main = Element("main")
    add(main, "h1", title)
    top = add(main, "section", id="conclusion")
    for place, note in enumerate(found.notes):
        add(top, "p", as_flags(note), "muted" if place else "verdict")
    attributes = {"id": "command", "data-start": found["plain_command"]}
    box = add_command(
        main, "Tick the findings that you judge shortcuts, and train with:", found["next_command"], **attributes
    )
    box.set("class", "runnable pinned")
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
    add(article, "h3", f"{place}. {heading(suspect)}", "bad" if suspect["stands_out"] else "")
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
    is_part = len(labels) < len(totals) or len(counts) > GROUPS_ON_PAGE
    rows = [[name, *(f"{row[label]:,}" for label in labels)] for name, row in list(counts.items())[:GROUPS_ON_PAGE]]
    caption = f"Part of {len(counts):,} groups and {len(totals):,} labels" if is_part else ""
    add_table(parent, ["Rows", *labels], rows, caption)
