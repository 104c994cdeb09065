"""Shortcuts that are no wording: a text's length, its formatting, and the file's other columns."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import regex

from ..cues.association import neg_log_p, told_alone
from ..data.columns import TEXT
from ..data.environments.suspects import common_values
from ..data.splits import numbered
from ..data.spooling import values
from .evidence import Evidence

FORMATS = {
    "capitals throughout": r"^(?-i:(?=[^\p{Ll}]*\p{Lu}{2}[^\p{Ll}]*$))",
    "no capitals": r"^(?-i:(?=\P{Lu}*$)(?=\P{Ll}*\p{Ll}))",
    "line breaks": r"\n(?=.)",
    "double spaces": r"  ",
    "space at the start or the end": r"^(?=\s)|(?<=\s)\Z",
    "spaces before punctuation": r" (?=[,.;!?](?:\s|$))",
    "no closing punctuation": r"(?<=[\p{L}\p{N}])(?=\s*\Z)",
    "curly quotes": r"(?=[‘’“”])",
    "HTML": r"(?=</?[a-z][a-z0-9]*(?: [^<>]{0,200})?/?>|&(?:[a-z]{2,6}|#\d{2,5});)",
    "links": r"(?=https?://|\bwww\.)",
    "emoji": r"(?=\p{Emoji_Presentation})",
}
LISTED, STANDS_OUT = 0.15, 0.3  # of the way from chance to always right
MAX_ROWS, VALUES_SHOWN = 20_000, 10


@dataclass
class Trait:
    kind: str
    name: str
    values: Sequence[str]  # of each row
    repair: dict[str, str]  # keywords of `train`


def trait_suspects(
    evidence: Evidence, columns: Mapping[str, Sequence[str | None]], false_discovery_rate: float
) -> list[dict[str, Any]]:
    """Those from which alone the label can be told, the most telling first. `columns` have a cell for each row."""
    chosen = np.flatnonzero(np.random.default_rng(0).random(len(evidence.labels)) * len(evidence.labels) < MAX_ROWS)
    texts = list(values(evidence.rows.select(chosen), TEXT))
    traits = [*_of_texts(texts)]
    for name, cells in columns.items():
        groups = common_values([cells[row] for row in chosen.tolist()], name)
        traits.append(Trait("column", name, groups, {"suspect_column": name}))
    found = (_judged(trait, evidence, chosen, false_discovery_rate / len(traits)) for trait in traits)
    return sorted(filter(None, found), key=lambda suspect: -suspect["accuracy_alone"])


def _of_texts(texts: Sequence[str]) -> Iterator[Trait]:
    middle = int(np.median([len(text) for text in texts])) + 1
    named = {("length", f"{middle:,} characters or more"): rf"(?s)^(?=.{{{middle}}})"}
    for (kind, name), pattern in (named | {("formatting", name): form for name, form in FORMATS.items()}).items():
        search = regex.compile(pattern, regex.IGNORECASE).search
        yield Trait(kind, name, ["yes" if search(text) else "no" for text in texts], {"suspect": pattern})


def _judged(trait: Trait, evidence: Evidence, rows: np.ndarray, level: float) -> dict[str, Any] | None:
    groups, labels = numbered(trait.values), evidence.labels[rows]
    table = np.zeros((groups.max() + 1, len(evidence.classes)), int)
    np.add.at(table, (groups, labels), 1)
    totals, chance, accuracy = table.sum(0), 1 / len(evidence.classes), told_alone(groups, labels)
    gain = (accuracy - chance) / (1 - chance)
    if gain < LISTED or neg_log_p(table[:, None], totals[None]).max() < np.log(len(table) / level):
        return None
    names, pattern = list(dict.fromkeys(trait.values)), trait.repair.get("suspect")
    holders = rows[np.array(trait.values) == "yes"] if pattern else rows[:0]
    return {
        "text": trait.name,
        "kind": trait.kind,
        "pattern": pattern,
        "counts": {
            name: dict(zip(evidence.classes, table[names.index(name)].tolist(), strict=True))
            for name, _ in Counter(trait.values).most_common(VALUES_SHOWN)
        },
        "examples": evidence.examples(pattern, holders),
        "accuracy_alone": accuracy,
        "stands_out": gain >= STANDS_OUT,
        "repair": trait.repair,
    }
