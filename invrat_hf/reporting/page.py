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
from ..evaluation.scoring import score
from ..evaluation.verdict import verdict
from .page_inputs import VIEWS, rounded

CURVES = ("predictor_loss", "gap", "eval_accuracy")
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
        "kind": rows.extract.model.config.kind,
        "labels": rows.labels or None,
        "environments": rows.environments,
        "models": [_describe(subject, subjects) for subject in subjects],
    } | _view(rows).rows()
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


def _view(answers: Answers) -> Any:
    return VIEWS[answers.extract.model.config.kind](answers)


def _describe(subject: Subject, subjects: Sequence[Subject]) -> dict[str, Any]:
    answers, view = subject.answers, _view(subject.answers)
    rival = next((_view(other.answers).kept() for other in subjects if other is not subject), None)
    curves = {
        name: [[entry["step"], entry[name]] for entry in subject.history if math.isfinite(entry.get(name, math.nan))]
        for name in CURVES
    }
    return {
        "name": subject.name,
        "classes": list(answers.extract.model.config.id2label.values()),
        "answers": [
            [result["label"], rounded(result["score"]), view.parts(row, result["rationale"])]
            for row, result in enumerate(answers.results)
        ],
        "scores": score(answers) if answers.labels else {},
        "verdict": list(verdict(answers).values()) if answers.labels else [],
        "curves": {name: points for name, points in curves.items() if points},
        "words": favoured_words(view.kept(), view.present(), at_its_share=True)
        if rival is None
        else favoured_words(view.kept(), rival),
    }


def favoured_words(own: Counter[str], other: Counter[str], at_its_share: bool = False) -> list[tuple[str, int, int]]:
    """Words or features with both their counts, where the first is far above the second, or above its usual share."""
    usual = own.total() / max(other.total(), 1) if at_its_share else 1
    # In standard deviations, so that the commonest words do not fill the list.
    lead = {word: (own[word] - usual * other[word]) / math.sqrt(own[word] + other[word]) for word in own}
    words = sorted(own, key=lambda word: (-lead[word], word))
    return [(word, own[word], other[word]) for word in words[:WORDS] if lead[word] > MIN_LEAD]


def _hash(source: str) -> str:
    return base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
