"""One self-contained HTML page of a model's answers, or of two models' side by side."""

import base64
import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from ..data.label_sets import members
from ..evaluation.answers import ROW_ID, Answers
from ..evaluation.checks.answers import clearly_ahead
from ..evaluation.scoring import score
from ..evaluation.verdict import verdict
from ..model.configuration import InvRatConfig, size_setting
from ..model.targets import each_answer
from .page_inputs import VIEWS, rounded
from .page_words import Said, weighty_words
from .vote_plots import has_votes, votes_of

SCRIPTS = ("elements", "rows", "list", "summary")  # in the order in which they run
CURVES = ("predictor_loss", "gap", "eval_accuracy")


@dataclass
class Subject:
    name: str
    answers: Answers
    history: Sequence[Mapping[str, Any]] = ()  # the trainer's log
    kept_step: int | None = None  # at which the saved weights were


def page(title: str, subjects: Sequence[Subject], id_column: str | None = None) -> str:
    """The subjects answer the same rows. Users' text reaches the page only as JSON, which the script sets as text."""
    rows = subjects[0].answers
    data = {
        "title": title,
        "kind": rows.extract.model.config.kind,
        "labels": list(map(partial(_shown, rows), rows.labels)) or None,
        "labelSets": list(map(members, rows.labels)) if rows.has_several else None,
        "idColumn": id_column,
        "ids": rows.column(ROW_ID),
        "environments": rows.environments,
        "comparison": _comparison(subjects),
        "models": [_describe(subject, subjects) for subject in subjects],
    } | _view(rows).rows()
    style, script = template("page.css"), "\n".join(template(f"page_{part}.js") for part in SCRIPTS)
    return Template(template("page.html")).substitute(
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        style=style,
        script=script,
        style_hash=source_hash(style),
        script_hash=source_hash(script),
    )


def template(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")


def _view(answers: Answers) -> Any:
    return VIEWS[answers.extract.model.config.kind](answers)


def _describe(subject: Subject, subjects: Sequence[Subject]) -> dict[str, Any]:
    answers, view = subject.answers, _view(subject.answers)
    rival = next((_kept(other.answers) for other in subjects if other is not subject), None)
    curves = {
        name: [[entry["step"], entry[name]] for entry in subject.history if math.isfinite(entry.get(name, math.nan))]
        for name in CURVES
    }
    if (validated := answers.extract.model.config.validation_score) and curves["eval_accuracy"]:
        # The log's figure is from before the calibration, which moves a few answers.
        kept = subject.kept_step or curves["eval_accuracy"][-1][0]
        curves["eval_accuracy"] = [
            [step, validated[0] / validated[1] if step == kept else value] for step, value in curves["eval_accuracy"]
        ]
    return {
        "name": subject.name,
        "about": _about(answers.extract.model.config),
        "keptStep": subject.kept_step,
        "classes": list(answers.extract.model.config.id2label.values()),
        "thresholds": answers.extract.model.config.thresholds,
        "answers": [_answer(answers, view, row, said) for row, said in enumerate(answers.predictions)],
        "scores": score(answers) if answers.labels else {},
        "verdict": list(verdict(answers).values()) if answers.labels else [],
        "plots": votes_of(answers.extract.model).plots() if has_votes(answers.extract.model) else [],
        "curves": {name: points for name, points in curves.items() if len(points) > 1},
        "words": weighty_words(_kept(answers), rival, answers.kind.has_tokens),
    }


def _answer(answers: Answers, view: Any, row: int, said: str) -> list[Any]:
    """What was said, how surely, and from which parts. Then the same for each of several labels, or the columns."""
    result = answers.results[row]
    if answers.has_several:  # a label that was missed has a score under its threshold
        each: list[Any] = [
            [name, rounded(own["score"]), view.parts(row, own["rationale"])] for name, own in result["by_label"].items()
        ]
        given = [part for name, _, parts in each if name in result["labels"] for part in parts]
        return [_shown(answers, said), None, given, [[*own, own[0] in result["labels"]] for own in each]]
    more = view.columns(result["columns"]) if "columns" in result else rounded(result.get("base"))
    return [result["label"], rounded(result["score"]), view.parts(row, result["rationale"]), more]


def _shown(answers: Answers, label: str) -> str:
    return ", ".join(members(label)) or "no label" if answers.has_several else label


def _kept(answers: Answers) -> list[Said]:
    view = _view(answers)
    return [
        Said(row, answer["label"], view.kept(answer["rationale"]))
        for row, result in enumerate(answers.results)
        for answer in each_answer(result)
    ]


def _about(config: InvRatConfig) -> str:
    encoder = config.encoder_name or config.encoder_config.model_type.removeprefix("invrat-")
    facts = [f"{encoder}{', frozen' * (config.encoder_digest is not None)}"]
    facts += [f"it reads each {config.inputs.whole} and keeps {what_is_kept(config)}"]
    facts += [f"{len(config.table_config.features)} columns vote beside it"] if config.table_config else []
    is_invariant = config.aware and config.num_environments > 1
    facts += [f"trained with{'out' * (not is_invariant)} invariance"]
    facts += [f"{len(config.banned_terms):,} banned terms"] if config.banned_terms else []
    return "; ".join(facts)


def _comparison(subjects: Sequence[Subject]) -> str | None:
    """By McNemar's test, since both answer the same rows."""
    if len(subjects) < 2:
        return None
    said = [np.array(subject.answers.predictions, dtype=object) for subject in subjects]
    differing = f"They disagree on {(said[0] != said[1]).sum():,} of the {len(said[0]):,} rows."
    if not (labels := subjects[0].answers.labels):
        return f"{differing} Without labels, these rows cannot say which is better."
    (worse, behind), (better, ahead) = sorted(
        (
            (subject.name, answers == np.array(labels, dtype=object))
            for subject, answers in zip(subjects, said, strict=True)
        ),
        key=lambda pair: pair[1].sum(),
    )
    figures = f"{ahead.mean():.1%} against {behind.mean():.1%}"
    if clearly_ahead(ahead, behind):
        return f"On these rows {better} is clearly more accurate than {worse}: {figures}. {differing}"
    return f"These rows cannot tell {better} and {worse} apart in accuracy: {figures}. {differing}"


def what_is_kept(config: InvRatConfig) -> str:
    units = f"{config.unit}{'e' * config.unit.endswith('ch')}s"
    if config.chunk_length:
        return f"one run of {config.chunk_length} words"
    if config.keep:
        return f"{config.keep} of its {units}"
    if config.keeps_subject:
        return f"its {units} on {'its pair' if config.reads_pairs else 'one subject'}"
    if size_setting(config) != "sparsity":
        return f"as many of its {units} as settle the answer"
    if config.sparsity in (0, 1):
        return "the whole of it" if config.sparsity else f"those {units} that are worth keeping"
    return f"{units} that make up about {config.sparsity:.0%} of it"


def source_hash(source: str) -> str:
    return base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
