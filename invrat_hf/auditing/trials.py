"""Try suspects on a model: edit the rows, and count the answers that change."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import chain, islice
from typing import Any

import numpy as np
from pandas import DataFrame

from ..data.columns import TEXT
from ..data.spooling import values
from ..errors import InvRatError
from .edits import Wording, any_of, deleted, exchanged, inserted, swapped
from .evidence import CONTEXT
from .wordings import TOKEN, Finding, Wordings

Answer = tuple[str, float]  # a label, and its probability
Answerer = Callable[[list[str]], list[Answer]]
Pair = tuple[str, str]  # a text, and the same after an edit

FEWEST_PAIRS = 5
MOST_PAIRS = 300
PAIRS_SHOWN = 3
FEW_HOLDERS = 20
SWAP_WEIGHT = 4  # terms that the user lists get this many times the pairs of one edit
MAX_TEXTS = 20_000  # from which the pairs are drawn
CONTROL_WORDS = 10
ORDINARY = 1.0  # the strongest link that a control word may have, in standard errors
MOST_ROWS = 1000
CONTROLS = 3


@dataclass
class Trial:
    """One edit of one suspect. It has more pairs than a budget may allow."""

    edit: str
    pairs: Iterable[Pair]
    weight: int = 1


def trials_of(texts: Sequence[str], wordings: Sequence[Wording], opposites: Sequence[Wording] = ()) -> list[Trial]:
    """Build the edits for a finding. Its `opposites` share its meaning or place, and go with another label."""
    first, anywhere, random = wordings[0], any_of(wordings), np.random.default_rng(0)
    holds = anywhere.finder.search
    trials = [
        Trial("delete", ((text, deleted(text, anywhere)) for text in texts if holds(text))),
        Trial("insert", ((text, inserted(text, first, random)) for text in texts if not holds(text))),
    ]
    if opposites:
        pairs = ((text, swapped(text, first, opposites[0])) for text in texts if first.finder.search(text))
        trials.append(Trial("swap", pairs))
    return trials


def swap_trial(texts: Sequence[str], terms: Sequence[Wording]) -> Trial:
    """Swap each row's terms for others. Where few rows have one, others are given one first."""
    anywhere, random = any_of(terms), np.random.default_rng(0)

    def pairs(rows: Sequence[str]) -> Iterator[Pair]:
        turns = random.integers(len(terms) - 1, size=len(rows))
        for step in range(len(terms) - 1):
            for text, turn in zip(rows, turns, strict=True):
                if (edited := exchanged(text, terms, 1 + (turn + step) % (len(terms) - 1))) != text:
                    yield text, edited

    holders = [text for text in texts if anywhere.finder.search(text)]
    if len(holders) < FEW_HOLDERS:
        others = islice((text for text in texts if not anywhere.finder.search(text)), MOST_PAIRS)
        holders += [inserted(text, terms[row % len(terms)], random) for row, text in enumerate(others)]
    return Trial("swap", pairs(holders), SWAP_WEIGHT)


def carry_out(
    suspects: Sequence[Sequence[Trial]], answerer: Answerer, max_calls: int
) -> tuple[list[dict[str, Any]], int]:
    """Return what each suspect's trials found, and how many texts the model was asked about."""
    weight = sum(trial.weight for trials in suspects for trial in trials)
    count = min(max_calls // (2 * max(weight, 1)), MOST_PAIRS)
    if count < FEWEST_PAIRS:
        raise InvRatError(
            f"These tests need `max_calls={2 * FEWEST_PAIRS * weight}` or more. Raise it, or lower `top`."
        )
    chosen = [{trial.edit: list(islice(trial.pairs, count * trial.weight)) for trial in trials} for trials in suspects]
    texts = {text for edits in chosen for pairs in edits.values() for pair in pairs for text in pair}
    ordered = sorted(texts, key=lambda text: (len(text), text))
    answers = dict(zip(ordered, answerer(ordered), strict=True))
    return [_outcome(edits, answers) for edits in chosen], len(ordered)


def _outcome(edits: dict[str, list[Pair]], answers: dict[str, Answer]) -> dict[str, Any]:
    """Summarise the answers to the edits. `changed` is the share for the edit that changes most."""
    turned = {
        edit: [pair for pair in pairs if answers[pair[0]][0] != answers[pair[1]][0]] for edit, pairs in edits.items()
    }
    tests = {edit: {"rows": len(pairs), "changed": len(turned[edit])} for edit, pairs in edits.items() if pairs}
    surest = sorted(
        ((edit, pair) for edit, pairs in turned.items() for pair in pairs),
        key=lambda found: -sum(answers[text][1] for text in found[1]),
    )
    return {
        "changed": max((test["changed"] / test["rows"] for test in tests.values()), default=0.0),
        "tests": tests,
        "pairs": [_shown(edit, pair, answers) for edit, pair in surest[:PAIRS_SHOWN]],
    }


def _shown(edit: str, pair: Pair, answers: dict[str, Answer]) -> dict[str, Any]:
    """Show both texts around the first place where they differ, with the `spans` of the words that do."""
    same = next((at for at, (one, other) in enumerate(zip(*pair, strict=False)) if one != other), min(map(len, pair)))
    start = max(same - 2 * CONTEXT, 0)
    end = start + 5 * CONTEXT
    shown: dict[str, Any] = {"edit": edit}
    # The comparison reads on past the end, where the two excerpts would differ only by being cut.
    changes = _changed_spans(*(text[start : 2 * end - start] for text in pair))
    for side, text, changed in zip(("before", "after"), pair, changes, strict=True):
        opening = "..." if start > 0 else ""
        closing = "..." if end < len(text) else ""
        label, score = answers[text]
        spans = [
            [len(opening) + first, len(opening) + min(last, end - start)]
            for first, last in changed
            if first < end - start
        ]
        shown[side] = {"text": opening + text[start:end] + closing, "spans": spans, "label": label, "score": score}
    return shown


def _changed_spans(before: str, after: str) -> list[list[tuple[int, int]]]:
    """Return, for each of two texts, the spans of the runs of words that the other lacks."""
    sides = [list(TOKEN.finditer(text)) for text in (before, after)]
    old, new = ([word[0] for word in words] for words in sides)
    spans: list[list[tuple[int, int]]] = [[], []]
    for change, *bounds in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        for own, words, (first, end) in zip(spans, sides, (bounds[:2], bounds[2:]), strict=True):
            if change != "equal" and end > first:
                own.append((words[first].start(), words[end - 1].end()))
    return spans


def try_on_model(
    wordings: Wordings, findings: Sequence[Finding], swap: Sequence[str], answerer: Answerer, max_calls: int
) -> dict[str, Any]:
    """Return an outcome for each finding, for the terms to `swap`, and for the control."""
    evidence = wordings.evidence
    order = np.random.default_rng(0).permutation(len(evidence.rows))[:MAX_TEXTS]
    texts = list(values(evidence.rows.select(order), TEXT))
    ordinary = _ordinary_words(wordings)
    trials = [_trials(wordings, finding, findings, texts) for finding in findings]
    terms = list(map(Wording.of_term, swap))
    trials.append([swap_trial(texts, terms)] if swap else [])
    trials.append(_control(texts, ordinary))
    (*outcomes, swapping, control), calls = carry_out(trials, answerer, max_calls)
    if swap:
        swapping["rows"] = count = sum(map(bool, map(any_of(terms).finder.search, texts)))
        if count < FEW_HOLDERS:
            swapping["note"] = f"Only {count} rows have any of these terms, so other rows were given one first."
    control["words"] = [word.text for word in ordinary]
    return {"outcomes": outcomes, "swap": swapping if swap else None, "control": control, "calls": calls}


def _trials(wordings: Wordings, finding: Finding, findings: Sequence[Finding], texts: Sequence[str]) -> list[Trial]:
    cues, leaning, first = wordings.evidence.cues, wordings.links.leaning, finding.cues[0]
    rivals = [other.cues[0] for other in findings if other.stands_out and finding.stands_out]
    opposites = [cue for cue in finding.opposites + rivals if leaning[cue] != leaning[first]]
    opposites = [cue for cue in opposites if cues[cue].kind == cues[first].kind]
    return trials_of(texts, *([Wording.of(cues[cue]) for cue in group] for group in (finding.cues, opposites)))


def _ordinary_words(wordings: Wordings) -> list[Wording]:
    """Pick control words: of middling frequency, and with no link to the label."""
    evidence = wordings.evidence
    words = np.flatnonzero(evidence.is_word & (wordings.links.strength < ORDINARY))
    words = words[np.argsort(-evidence.table.sizes[words], kind="stable")]
    spelled = [Wording.of(evidence.cues[word]) for word in words.tolist() if evidence.cues[word].text.isalpha()]
    return spelled[len(spelled) // 10 :][:CONTROL_WORDS]


def _control(texts: Sequence[str], words: Sequence[Wording]) -> list[Trial]:
    """Build the edits of ordinary words, which take turns, each on rows of its own."""
    each = []
    for at, word in enumerate(words):
        opposites = [words[at - 1]] if len(words) > 1 else []
        each.append(trials_of(texts[at :: len(words)], [word], opposites))
    return [
        Trial(alike[0].edit, chain.from_iterable(zip(*(trial.pairs for trial in alike), strict=False)))
        for alike in zip(*each, strict=True)
    ]


def _cell(name: str, cell: Any, answer: Answer) -> dict[str, Any]:
    opening = f"{name} = "
    text = f"{opening}{cell}"
    return {"text": text, "spans": [[len(opening), len(text)]], "label": answer[0], "score": answer[1]}


def try_columns(
    frame: DataFrame, suspects: Sequence[str], answerer: Callable[[Any], list[Answer]], max_calls: int
) -> dict[str, Any]:
    """Return an outcome for each suspect that the frame has, and for a control: the median of a few other columns."""
    names, random = {str(name): name for name in frame.columns}, np.random.default_rng(0)
    others = [name for name in names if name not in suspects]
    controls = [others[at] for at in random.permutation(len(others))[:CONTROLS]]
    tried = [name for name in dict.fromkeys([*suspects, *controls]) if name in names]
    if (count := min(max_calls // (len(tried) + 1), MOST_ROWS)) < FEWEST_PAIRS:
        raise InvRatError(f"These tests need `max_calls={FEWEST_PAIRS * (len(tried) + 1)}` or more. Raise it.")
    rows = frame.iloc[random.permutation(len(frame))[:count]].reset_index(drop=True)
    before, donors = answerer(rows), rows.iloc[np.roll(rows.index, 1)].reset_index(drop=True)
    outcomes: dict[str, dict[str, Any]] = {}
    for name in tried:
        edited = rows.copy()
        edited[names[name]] = donors[names[name]]
        sides = {"before": (rows[names[name]], before), "after": (edited[names[name]], after := answerer(edited))}
        turned = [row for row in range(len(rows)) if before[row][0] != after[row][0]]
        pairs = [
            {"edit": "swap"} | {side: _cell(name, cells[row], answers[row]) for side, (cells, answers) in sides.items()}
            for row in turned[:PAIRS_SHOWN]
        ]
        tests = {"swap": {"rows": len(rows), "changed": len(turned)}}
        outcomes[name] = {"changed": len(turned) / len(rows), "tests": tests, "pairs": pairs}
    ranked = sorted(controls, key=lambda name: outcomes[name]["changed"])
    control = outcomes[ranked[(len(ranked) - 1) // 2]] if ranked else {"changed": 0.0, "tests": {}}
    return {"outcomes": outcomes, "control": control | {"words": controls}, "calls": len(rows) * (len(tried) + 1)}
