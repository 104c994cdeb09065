"""One self-contained HTML page of a model's answers, or of two models' side by side."""

import base64
import hashlib
import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from string import Template
from typing import Any

from ..evaluation.answers import Answers
from ..evaluation.rationales import TOKEN
from ..evaluation.scoring import score
from ..evaluation.verdict import verdict

CURVES = ("predictor_loss", "gap", "gap_weight", "eval_accuracy")
WORDS = 15
MIN_LEAD = 2.5  # in standard deviations, for a word to be listed


@dataclass
class Subject:
    name: str
    answers: Answers
    history: Sequence[Mapping[str, Any]] = ()  # the trainer's log


def page(title: str, subjects: Sequence[Subject]) -> str:
    """The subjects answer the same rows. Users' text reaches the page only as JSON, which the script sets as text."""
    rows = subjects[0].answers
    data = {
        "title": title,
        "texts": rows.texts,
        "labels": rows.labels or None,
        "environments": rows.environments,
        "gold": rows.gold,
        "models": [_describe(subject, subjects) for subject in subjects],
    }
    style, script = (template(f"page.{suffix}") for suffix in ("css", "js"))
    return Template(template("page.html")).substitute(
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        style=style,
        script=script,
        style_hash=_hash(style),
        script_hash=_hash(script),
    )


def template(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")


def _describe(subject: Subject, subjects: Sequence[Subject]) -> dict[str, Any]:
    answers = subject.answers
    others = [other.answers for other in subjects if other is not subject]
    curves = {
        name: [[entry["step"], entry[name]] for entry in subject.history if math.isfinite(entry.get(name, math.nan))]
        for name in CURVES
    }
    return {
        "name": subject.name,
        "classes": list(answers.extract.model.config.id2label.values()),
        "answers": [
            [
                result["label"],
                _rounded(result["score"]),
                [[span["start"], span["end"], _rounded(span.get("contribution"))] for span in result["rationale"]],
            ]
            for result in answers.results
        ],
        "scores": score(answers) if answers.labels else {},
        "verdict": list(verdict(answers).values()) if answers.labels else [],
        "curves": {name: points for name, points in curves.items() if points},
        "words": favoured_words(answers, others[0] if others else None),
    }


def favoured_words(answers: Answers, rival: Answers | None) -> list[tuple[str, int, int]]:
    """Words with the number of texts in which each model highlights them, where the first does so far more often.

    Without a rival, the second number is of the texts that hold the word.
    """
    own = _tally([[span["text"] for span in rationale] for rationale in answers.rationales])
    if rival is None:
        other = _tally([[text] for text in answers.texts])
        usual = own.total() / max(other.total(), 1)
    else:
        other, usual = _tally([[span["text"] for span in rationale] for rationale in rival.rationales]), 1
    # In standard deviations, so that the commonest words do not fill the list.
    lead = {word: (own[word] - usual * other[word]) / math.sqrt(own[word] + other[word]) for word in own}
    words = sorted(own, key=lambda word: (-lead[word], word))
    return [(word, own[word], other[word]) for word in words[:WORDS] if lead[word] > MIN_LEAD]


def _tally(texts: Sequence[Sequence[str]]) -> Counter[str]:
    return Counter(word for pieces in texts for word in set(TOKEN.findall(" ".join(pieces).casefold())))


def _rounded(value: float | None) -> float | None:
    return round(value, 3) if value is not None and math.isfinite(value) else None


def _hash(source: str) -> str:
    return base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
