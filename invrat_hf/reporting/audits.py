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
    "Shortcut": "A cue, a format or a column that goes with the label in these rows, and need not do so elsewhere.",
    "Stands out": "It tells the label in many rows, and does not look like a cause; or environments disagree on it.",
    "Right in so many of 100": "The balanced accuracy: every label counts alike, however few rows it has.",
    "Quick model": (
        "A linear model that is fitted with the repair and without it. Rows that it has not seen still have the "
        "shortcut, so a good repair may lose some of them. No repair is offered that leaves it guessing, or that "
        "loses a label."
    ),
}


class Audit(Findings):
    def facts(self) -> Iterator[RenderableType]:
        yield f"{opening(self)}\n"
        for place, suspect in enumerate(in_order(self), start=1):
            yield Text(printable(f"{place}. {heading(suspect)}"), style="bold" if is_lead(suspect) else "")
            lines = measures(suspect, self)
            if suspect["stands_out"] or place <= IN_FULL:
                lines += [*count_lines(suspect.get("counts", {})), *_quotes(suspect), *_repair_lines(suspect)]
                word = "repair" if suspect["stands_out"] else "if you judge it a shortcut"
                if suspect["command"]:
                    lines.append(f"{word}: {suspect['command']}")
            yield from (f"   {printable(line)}" for line in lines)
        yield ""
        yield from map(printable, asides(self))
        if (joint := self.get("all_sources")) and joint["command"]:
            yield printable(f"To ban them all: {joint['command']}")
        yield from map(printable, _next_trial(self))


def in_order(found: dict[str, Any]) -> list[dict[str, Any]]:
    """List all suspects, with those that stand out first."""
    return sorted(found["suspects"] + found["other_suspects"], key=lambda suspect: not suspect["stands_out"])


def is_lead(suspect: dict[str, Any]) -> bool:
    """Say whether a suspect stands out, and is used by the model if one was tested."""
    return bool(suspect["stands_out"] and suspect.get("is_used", True))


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
    if "environment" in suspect:
        line += f", found mostly in {suspect['environment']!r}"
    elif "shares" in suspect:
        line += f", in {shares_of(suspect)}"
    if suspect["stands_out"] and suspect["kind"] != "swap":
        line += ": stands out" if is_lead(suspect) else ": stands out in the rows, but hardly moves the model"
    return line


def shares_of(suspect: dict[str, Any]) -> str:
    """Say in what share of its label's texts a wording is, and of the others'."""
    shares = dict(suspect["shares"])
    own, other = shares.pop(suspect["label"]), max(shares, key=shares.__getitem__)
    others = (
        f"{shares[other]:.1%} of {other!r} ones" if len(shares) == 1 else f"at most {shares[other]:.1%} of the others"
    )
    return f"{own:.1%} of {suspect['label']!r} texts and {others}"


def measures(suspect: dict[str, Any], found: dict[str, Any]) -> list[str]:
    """Return a finding's sentences. The first has the one figure to judge it by."""
    lines = []
    if suspect.get("tests"):
        lines.append(_effect(suspect, found))
    if "accuracy_alone" in suspect:
        lines.append(_told_alone(suspect))
    if "note" in suspect:
        lines.append(as_flags(suspect["note"]))
    return lines


def _effect(suspect: dict[str, Any], found: dict[str, Any]) -> str:
    """Say how many of a model's answers change with the edit that changes most."""
    edit, test = max(suspect["tests"].items(), key=lambda item: item[1]["changed"] / item[1]["rows"])
    ordinary = "word" if "cues_tested" in found else "column"
    line = f"When it is {EDITS[edit]}, {_of_100(suspect['changed'])} of the model's answers change"
    if found["control"]["tests"]:
        line += f", against {100 * found['control']['changed']:.0f} for an ordinary {ordinary}"
    return f"{line} (tried on {test['rows']:,} rows)."


def _told_alone(suspect: dict[str, Any]) -> str:
    """Say how often a suspect alone tells the label; among environments, in the one where it does so best."""
    guessing = f"guessing gets {100 * suspect['accuracy_of_guessing']:.0f}"
    told = f"tells {suspect['label']!r} texts from others" if "label" in suspect else "gets the label right"
    if len(each := suspect.get("accuracy_by_environment", {})) < 2:
        return f"This alone {told} in {_of_100(suspect['accuracy_alone'])} cases, where {guessing}."
    best, worst = suspect.get("environment", max(each, key=each.__getitem__)), min(each, key=each.__getitem__)
    return (
        f"In {best!r}, this alone {told} in {_of_100(each[best])} cases. In {worst!r} it gets "
        f"{100 * each[worst]:.0f}, and {guessing}."
    )


def _of_100(share: float) -> str:
    return f"{100 * share:.0f} of 100"


def _repair_lines(suspect: dict[str, Any]) -> list[str]:
    """Say what the trial of a finding's repair showed, or why there is no repair."""
    if "no_repair" in suspect:
        return [f"No repair is offered. {as_flags(suspect['no_repair'])}"]
    if "trial" not in suspect:
        return []
    trial = suspect["trial"]
    if trial["harm"]:
        return [f"No repair is offered, since with it a quick model {trial['harm']}: it {_trial(trial)}."]
    return [f"The repair was tried: a quick model {_trial(trial)}."]


def _next_trial(found: dict[str, Any]) -> list[str]:
    count = sum(suspect["is_in_next_command"] for suspect in in_order(found))
    if count < 2:
        return []
    return [
        f"The next command joins {count} repairs. Together they were tried too: a quick model {_trial(found['trial'])}."
    ]


def _trial(trial: dict[str, Any]) -> str:
    return (
        f"goes from {100 * trial['before']:.0f} to {_of_100(trial['after'])} right on {trial['unseen']} that it has "
        "not seen"
    )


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
    if joint := found.get("all_sources"):
        lines.append(f"With the words of every source banned, a quick model {_trial(joint['trial'])}.")
    return lines


def _changes(outcome: dict[str, Any]) -> str:
    return ", ".join(
        f"{test['changed'] / test['rows']:.0%} of {test['rows']:,} when {EDITS[edit]}"
        for edit, test in outcome["tests"].items()
    )


def _quotes(suspect: dict[str, Any]) -> list[str]:
    pairs = [
        f"{word} {pair[side]['label']}: {_bracketed(pair[side])}"
        for pair in suspect.get("pairs", ())[:2]
        for word, side in (("from", "before"), ("  to", "after"))
    ]
    return pairs or [f"e.g. {row['label']}: {row['text']}" for row in suspect.get("examples", ())]


def _bracketed(side: dict[str, Any]) -> str:
    """Put what an edit has changed in brackets, which survive a pipe as colour does not."""
    text = side["text"]
    for start, end in reversed(side["spans"]):
        text = f"{text[:start]}[{text[start:end]}]{text[end:]}"
    return str(text)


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
    """Return the HTML of an audit, on which findings can be ticked into one command."""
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
    for line in _next_trial(found):
        add(main, "p", line, "muted")
    add(main, "h2", "Findings")
    add(main, "p", opening(found), "muted")
    for place, suspect in enumerate(in_order(found), start=1):
        _finding(add(main, "article"), place, suspect, found)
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


def _finding(article: Element, place: int, suspect: dict[str, Any], found: dict[str, Any]) -> None:
    add(article, "h3", f"{place}. {heading(suspect)}", "bad" if is_lead(suspect) else "")
    for rank, line in enumerate(measures(suspect, found)):
        add(article, "p", line, "muted" if rank else "figure")
    _table(article, suspect.get("counts", {}))
    for pair in suspect.get("pairs", ()):
        add(article, "p", f"When {EDITS[pair['edit']]}:", "muted")
        for side in (pair["before"], pair["after"]):
            add_quote(article, f"{side['label']} ({side['score']:.0%})", side)
    if not suspect.get("pairs"):
        for row in suspect.get("examples", ()):
            add_quote(article, row["label"], row)
    for line in _repair_lines(suspect):
        add(article, "p", line, "muted")
    if suspect["repair"]:
        box = add(add(article, "label", style="beside"), "input", type="checkbox", value=flags_of(suspect["repair"]))
        box.tail = printable(f" Finding {place} is a shortcut: take out {_taken_out(suspect)}")
        if suspect["is_in_next_command"]:
            box.set("checked", "")


def _taken_out(suspect: dict[str, Any]) -> str:
    repair = suspect["repair"]
    if "ban" in repair:
        return listed_wordings(repair["ban"])
    if "suspect" in repair:
        return f"what {title_of(suspect)} tells"
    return f"the column {repair.get('suspect_column', suspect['text'])!r}"


def _table(parent: Element, counts: dict[str, dict[str, int]]) -> None:
    if not counts:
        return
    totals = {label: sum(row[label] for row in counts.values()) for label in next(iter(counts.values()))}
    labels = sorted(sorted(totals, key=lambda label: -totals[label])[:CLASSES_SHOWN])
    is_part = len(labels) < len(totals) or len(counts) > GROUPS_ON_PAGE
    rows = [[name, *(f"{row[label]:,}" for label in labels)] for name, row in list(counts.items())[:GROUPS_ON_PAGE]]
    caption = f"Part of {len(counts):,} groups and {len(totals):,} labels" if is_part else ""
    add_table(parent, ["Rows", *labels], rows, caption)
