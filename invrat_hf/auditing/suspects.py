"""All that an audit finds in labelled texts: wordings, and traits such as length, formatting and other columns."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import regex
from datasets import Dataset
from sklearn.metrics import balanced_accuracy_score

from ..cues.table import neg_log_p, told_alone
from ..cues.tfidf import linear_fit, tfidf_features, tfidf_ways
from ..data.cells import categories
from ..data.columns import ENV, LABEL, TEXT
from ..data.splits import numbered, row_keys, text_keys
from ..data.spooling import sample_mask, values
from ..data.suspects import common_values
from ..model.inputs.plain_text import WORD_PATTERN
from .evidence import CONTEXT, EXAMPLES, Evidence
from .sources import source_findings
from .wordings import Finding, Wordings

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
# Shares of the way from chance to always right.
LISTED = 0.15
STANDS_OUT = 0.3
MAX_ROWS = 20_000
VALUES_SHOWN = 10
PAIR_FOLDS = 3
OVERLAP_BINS = 8
PAIR_REPAIR = "To lower it, add rows in which the same side or overlap has another label."


@dataclass
class Trait:
    kind: str
    name: str
    values: Sequence[str]  # of each row
    repair: dict[str, str]  # keywords of `train`


def trait_suspects(
    evidence: Evidence, columns: Mapping[str, Sequence[str | None]], false_discovery_rate: float
) -> list[dict[str, Any]]:
    """Find the traits that tell the label alone, the most telling first. `columns` have a cell for each row."""
    chosen = np.flatnonzero(sample_mask(len(evidence.labels), MAX_ROWS))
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
        commented = f"(?#{name}){pattern}"  # so that a reader knows it, in the command and in the verdict
        yield Trait(kind, name, ["yes" if search(text) else "no" for text in texts], {"suspect": commented})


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
        "accuracy_of_guessing": chance,
        "stands_out": gain >= STANDS_OUT,
        "repair": trait.repair,
    }


def pair_suspects(texts: Sequence[str], pairs: Sequence[str], labels: np.ndarray) -> list[dict[str, Any]]:
    """Say how well each side of a pair tells the label alone, and how well their overlap does."""
    rows = np.flatnonzero(sample_mask(len(labels), MAX_ROWS))
    sides, labels = {"text": np.array(texts, object)[rows], "text_pair": np.array(pairs, object)[rows]}, labels[rows]
    folds, accuracies = text_keys(sides["text"]) % PAIR_FOLDS, {}  # a text's rows stay together
    for name, side in sides.items():
        answers = np.zeros_like(labels)
        for seen in (folds != fold for fold in np.unique(folds)):
            if len(set(labels[seen])) > 1:
                known, held = tfidf_features(tfidf_ways(list(side))[0], list(side[seen]), list(side[~seen]))
                answers[~seen] = linear_fit(known, labels[seen], class_weight="balanced").predict(held)
        accuracies["side", name] = float(balanced_accuracy_score(labels, answers))
    words = (
        [set(regex.findall(WORD_PATTERN, text.casefold())) for text in pair]
        for pair in zip(*sides.values(), strict=True)
    )
    overlaps = np.array([len(text & pair) / max(len(pair), 1) for text, pair in words])
    accuracies["overlap", "overlap"] = told_alone((overlaps * OVERLAP_BINS).astype(int), labels)
    chance = 1 / len(set(labels))
    return [
        {
            "text": name,
            "kind": kind,
            "accuracy_alone": accuracy,
            "accuracy_of_guessing": chance,
            "stands_out": accuracy - chance >= LISTED * (1 - chance),
            "repair": {},
            "no_repair": PAIR_REPAIR,
        }
        for (kind, name), accuracy in accuracies.items()
    ]


def find_suspects(
    wordings: Wordings, top: int, on_model: Callable[[list[Finding]], dict[str, Any]] | None = None
) -> dict[str, Any]:
    """Find the suspect wordings, and test the rows' further columns too. `on_model` is `try_on_model`."""
    evidence, findings = wordings.evidence, wordings.suspects(top)
    stable = wordings.the_same_everywhere(findings, top)
    of_sources = source_findings(wordings, [finding for finding in findings + stable if finding.stands_out])[:top]
    owned = {cue for finding in of_sources for cue in finding.cues}
    findings = of_sources + [finding for finding in findings if finding.cues[0] not in owned]
    described = list(map(wordings.describe, findings + stable))
    tried = {} if on_model is None else on_model(findings + stable)
    for suspect, outcome in zip(described, tried.pop("outcomes", ()), strict=False):
        suspect |= outcome
    return {
        "suspects": described[: len(findings)],
        "other_suspects": described[len(findings) :] + trait_suspects(evidence, _columns(evidence), wordings.rate),
        "likely_causes": wordings.causes(top),
        "weighs_meanings": bool(wordings.links.vectors),
        "compares_environments": wordings.compares_environments,
        "rows": len(evidence.rows),
        "totals": evidence.named(evidence.totals),
        "cues_tested": len(evidence.cues),
        "false_discovery_rate": wordings.rate,
    } | tried


def _columns(evidence: Evidence) -> dict[str, list[str | None]]:
    rows = evidence.rows
    plain = [field.name for field in rows.data.schema if not pa.types.is_nested(field.type)]
    return {name: categories(rows, name, "the data", quiet=True) for name in plain if name not in (TEXT, LABEL, ENV)}


def conflicting_duplicates(rows: Dataset) -> dict[str, Any]:
    """Count the texts that occur with more than one label."""
    keys, labels = row_keys(rows), defaultdict(set)
    for key, label in zip(keys.tolist(), values(rows, LABEL), strict=True):
        labels[key].add(label)
    torn = [key for key, found in labels.items() if len(found) > 1]
    examples = [
        {"text": rows[int((keys == key).argmax())][TEXT][: 3 * CONTEXT], "labels": sorted(labels[key])}
        for key in torn[:EXAMPLES]
    ]
    return {"texts": len(torn), "rows": int(np.isin(keys, torn).sum()), "examples": examples}
