"""Which of an audit's suspects a model's answers depend on, beside ordinary words."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from ..data.columns import TEXT
from ..data.spooling import values
from .edits import Wording, any_of
from .trials import FEW_HOLDERS, Answerer, Trial, carry_out, swap_trial, trials_of
from .wordings import Finding, Wordings

MAX_TEXTS = 20_000  # from which the pairs are drawn
CONTROL_WORDS, ORDINARY = 10, 1.0  # their number; and the strongest link that they may have, in standard errors


def try_on_model(
    wordings: Wordings, findings: Sequence[Finding], swap: Sequence[str], answerer: Answerer, max_calls: int
) -> dict[str, Any]:
    """An outcome for each finding, for the terms to `swap`, and for the control."""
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
            swapping["note"] = f"only {count} rows have any of these terms, so other rows were given one first"
    control["words"] = [word.text for word in ordinary]
    return {"outcomes": outcomes, "swap": swapping if swap else None, "control": control, "calls": calls}


def _trials(wordings: Wordings, finding: Finding, findings: Sequence[Finding], texts: Sequence[str]) -> list[Trial]:
    cues, leaning, first = wordings.evidence.cues, wordings.links.leaning, finding.cues[0]
    rivals = [other.cues[0] for other in findings if other.stands_out and finding.stands_out]
    opposites = [cue for cue in finding.cues + rivals if leaning[cue] != leaning[first]]
    opposites = [cue for cue in opposites if cues[cue].kind == cues[first].kind]
    return trials_of(texts, *([Wording.of(cues[cue]) for cue in group] for group in (finding.cues, opposites)))


def _ordinary_words(wordings: Wordings) -> list[Wording]:
    """Of middling frequency, and with no link to the label."""
    evidence = wordings.evidence
    words = np.flatnonzero(evidence.is_word & (wordings.links.strength < ORDINARY))
    words = words[np.argsort(-evidence.table.sizes[words], kind="stable")]
    spelled = [Wording.of(evidence.cues[word]) for word in words.tolist() if evidence.cues[word].text.isalpha()]
    return spelled[len(spelled) // 10 :][:CONTROL_WORDS]


def _control(texts: Sequence[str], words: Sequence[Wording]) -> list[Trial]:
    """The words take turns, each on rows of its own."""
    each = [
        trials_of(texts[at :: len(words)], [word], [words[at - 1]] * (len(words) > 1)) for at, word in enumerate(words)
    ]
    return [
        Trial(alike[0].edit, chain.from_iterable(zip(*(trial.pairs for trial in alike), strict=False)))
        for alike in zip(*each, strict=True)
    ]
