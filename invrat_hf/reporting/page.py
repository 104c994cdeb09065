"""Write the report's page: a file's rows, and each model's scores, verdict and answers."""

import base64
import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from ..data.columns import Columns
from ..data.labels import members
from ..evaluation.answer_checks import clearly_ahead
from ..evaluation.answers import Answers
from ..evaluation.scoring import score
from ..evaluation.verdict import verdict
from ..model.configuration import InvRatConfig, size_setting
from .page_answers import described_answers, shown_label, view_of
from .page_file import described_file, packed
from .page_words import weighty_words
from .terminal import as_flags
from .vote_plots import has_votes, votes_of

SCRIPTS = ("elements", "data", "rows", "saving", "list", "summary")  # in the order in which they run
CURVES = ("predictor_loss", "gap", "eval_accuracy")


@dataclass
class Subject:
    name: str
    answers: Answers
    history: Sequence[Mapping[str, Any]] = ()  # the trainer's log
    kept_step: int | None = None  # at which the saved weights were


def page(title: str, subjects: Sequence[Subject], columns: Columns, left_out: Sequence[str] = ()) -> str:
    """Write the page. Users' text reaches it only as JSON, which the script sets as text.

    Args:
        title: Its heading.
        subjects: One or two models, with their answers to the same rows. Those come from a source that keeps what is
            written.
        columns: The file's names for what the models read.
        left_out: What the file holds besides those rows, in words.
    """
    rows = subjects[0].answers
    data = {
        "title": title,
        "kind": rows.extract.model.config.kind,
        "file": described_file(rows, columns),
        "leftOut": left_out,
        "labels": packed([shown_label(rows, label) for label in rows.labels]) if rows.labels else None,
        "labelSets": None if rows.target.has_one_rationale else list(map(members, rows.labels)),
        "environments": rows.environments and packed(rows.environments),
        "comparison": _comparison(subjects),
        "models": [_described(subject, subjects) for subject in subjects],
    } | view_of(rows).rows()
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


def source_hash(source: str) -> str:
    return base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()


def _described(subject: Subject, subjects: Sequence[Subject]) -> dict[str, Any]:
    answers, model = subject.answers, subject.answers.extract.model
    rival = next((view_of(other.answers).each_said() for other in subjects if other is not subject), None)
    checks = verdict(answers).values() if answers.labels else ()
    described = {
        "name": subject.name,
        "about": _about(model.config),
        "classes": list(model.config.id2label.values()),
        "scores": score(answers) if answers.labels else {},
        "verdict": [{"passed": check["passed"], "summary": as_flags(check["summary"])} for check in checks],
        "words": weighty_words(view_of(answers).each_said(), rival, answers.kind.has_tokens),
        "curves": _curves(subject),
        "keptStep": subject.kept_step,
    }
    if has_votes(model):
        votes, pairs = votes_of(model), model.additive_part.predictor.table.pairs
        described |= {"plots": votes.plots(), "caption": votes.caption(), "pairs": pairs or []}
    return described | described_answers(answers)


def _curves(subject: Subject) -> dict[str, list[list[float]]]:
    curves = {
        name: [[entry["step"], entry[name]] for entry in subject.history if math.isfinite(entry.get(name, math.nan))]
        for name in CURVES
    }
    if (validated := subject.answers.extract.model.config.validation_score) and curves["eval_accuracy"]:
        # The log's figure is from before the calibration, which moves a few answers.
        kept = subject.kept_step or curves["eval_accuracy"][-1][0]
        curves["eval_accuracy"] = [
            [step, validated[0] / validated[1] if step == kept else value] for step, value in curves["eval_accuracy"]
        ]
    return {name: points for name, points in curves.items() if len(points) > 1}


def _about(config: InvRatConfig) -> str:
    encoder = config.encoder_name or config.encoder_config.model_type.removeprefix("invrat-")
    facts = [encoder if config.encoder_digest is None else f"{encoder}, frozen"]
    facts.append(f"it reads each {config.inputs.whole} and keeps {what_is_kept(config)}")
    if config.table_config:
        count = len(config.table_config.features)
        facts.append("one column votes beside it" if count == 1 else f"{count} columns vote beside it")
    if config.detected:
        detected = " or ".join(config.id2label[label] for label in config.detected)
        facts.append(f"one {config.unit} can be enough for {detected}, whatever the others say")
    for label, rate in (config.false_positive_rate or {}).items():
        facts.append(f"its threshold for {label} is set for a false-positive rate of {100 * rate:g}%")
    is_invariant = config.aware and config.num_environments > 1
    facts.append("trained with invariance" if is_invariant else "trained without invariance")
    if config.banned_terms:
        facts.append(f"{len(config.banned_terms):,} banned terms")
    return "; ".join(facts)


def _comparison(subjects: Sequence[Subject]) -> str | None:
    """Say which model is the more accurate, by McNemar's test, since both answer the same rows."""
    if len(subjects) < 2:
        return None
    first, second = (np.array(subject.answers.predictions, dtype=object) for subject in subjects)
    differing = f"They disagree on {(first != second).sum():,} of the {len(first):,} rows."
    if not subjects[0].answers.labels:
        return f"{differing} Without labels, these rows cannot say which is better."
    worse, better = sorted(subjects, key=lambda subject: subject.answers.right.sum())
    figures = f"{better.answers.right.mean():.1%} against {worse.answers.right.mean():.1%}"
    if clearly_ahead(better.answers.right, worse.answers.right):
        return f"On these rows {better.name} is clearly more accurate than {worse.name}: {figures}. {differing}"
    return f"These rows cannot tell {better.name} and {worse.name} apart in accuracy: {figures}. {differing}"


def what_is_kept(config: InvRatConfig) -> str:
    """Say in words how much of an input a model keeps."""
    units = f"{config.unit}es" if config.unit.endswith("ch") else f"{config.unit}s"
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
