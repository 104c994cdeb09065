"""Write the report's page: each kind of input, the parts that a model kept, and the words that weigh most."""

import base64
import hashlib
import json
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.resources import files
from string import Template
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from ..data.labels import members
from ..data.spans import RATIONALE
from ..evaluation.answer_checks import clearly_ahead
from ..evaluation.answers import ROW_ID, Answers
from ..evaluation.rationales import TOKEN
from ..evaluation.scoring import annotations, score
from ..evaluation.verdict import verdict
from ..model.configuration import InvRatConfig, size_setting
from ..model.inputs.image_files import open_image
from ..model.inputs.kinds import TEXT_PAIR
from ..model.targets import each_answer
from .highlights import data_address, strong_words
from .terminal import spelled_value
from .vote_plots import has_votes, votes_of

CLASSES, WORDS = 8, 8
CLEARLY = 2.0  # standard errors, by which a word must weigh more for one class than for the others
THUMBNAIL = 160
SCRIPTS = ("elements", "rows", "list", "summary")  # in the order in which they run
CURVES = ("predictor_loss", "gap", "eval_accuracy")


class Part(NamedTuple):
    """One occurrence of a word or a column in a rationale."""

    name: str
    weight: float  # for the row's answer
    place: list[int]  # as the page marks it


class Said(NamedTuple):
    """One answer. A row has any number where it may have several labels."""

    row: int
    label: str
    parts: Sequence[Part]


def weighty_words(answers: Sequence[Said], rival: Sequence[Said] | None, filters: bool) -> list[dict[str, Any]]:
    """List each class's weightiest words. With `filters`, what weighs alike for all classes is filler."""
    weights: defaultdict[str, defaultdict[int, float]] = defaultdict(lambda: defaultdict(float))
    for place, answer in enumerate(answers):
        for part in answer.parts:
            weights[part.name][place] += part.weight
    of_rival = None if rival is None else {(answer.row, part.name) for answer in rival for part in answer.parts}
    groups = []
    for label, _ in sorted(Counter(answer.label for answer in answers).most_common(CLASSES)):
        inside = np.array([answer.label == label for answer in answers])
        leads = {name: _lead(by_answer, inside, filters) for name, by_answer in weights.items()}
        names = sorted((name for name in leads if leads[name] > 0), key=lambda name: (-leads[name], name))[:WORDS]
        words = [_listed(name, [answers[at] for at in weights[name] if inside[at]], of_rival) for name in names]
        groups += [{"label": label, "words": words}] * bool(words)
    return groups


def _lead(by_row: dict[int, float], inside: np.ndarray, filters: bool) -> float:
    """Return a word's mean weight in the rows with that answer less that elsewhere; 0 if that could be chance."""
    is_inside, weights, count = inside[list(by_row)], np.array(list(by_row.values())), int(inside.sum())
    terms = weights * np.where(is_inside, 1 / count, -filters / max(len(inside) - count, 1))
    is_clear = weights[is_inside].sum() > 0 and (not filters or terms.sum() > CLEARLY * np.sqrt((terms**2).sum()))
    return float(terms.sum()) * bool(is_clear)


def _listed(name: str, answers: list[Said], of_rival: set[tuple[int, str]] | None) -> dict[str, Any]:
    places = {answer.row: [part.place for part in answer.parts if part.name == name] for answer in answers}
    also = None if of_rival is None else sum((row, name) in of_rival for row in places)
    return {"word": name, "rows": places, "also": also}


def rounded(value: float | None) -> float | None:
    return round(value, 3) if value is not None and math.isfinite(value) else None


class Texts:
    """A rationale is a list of `[start, end, contribution]`, and then of `[start, end, share, 1]` for strong words."""

    def __init__(self, answers: Answers) -> None:
        self.answers = answers

    @cached_property
    def names(self) -> list[str]:
        return [TEXT_PAIR] if self.answers.kind.has_pair else self.answers.extract.model.processor.names

    def rows(self) -> dict[str, Any]:
        found: dict[str, Any] = {"inputs": self.answers.inputs, "gold": self.answers.gold}
        if self.names:
            beside = [[spelled_value(record[name]) for name in self.names] for record in self.answers.records or ()]
            found |= {"columns": self.names, "beside": beside}
        return found

    def columns(self, eligible: Sequence[dict[str, Any]]) -> list[list[Any]]:
        """List the votes of the columns beside a text."""
        return [[self.names.index(part["feature"]), rounded(part["contribution"])] for part in eligible]

    def parts(self, row: int, rationale: Sequence[dict[str, Any]]) -> Any:
        spans = [[span["start"], span["end"], rounded(span.get("contribution"))] for span in rationale]
        return spans + [[word["start"], word["end"], rounded(word["share"]), 1] for word in strong_words(rationale)]

    def kept(self, rationale: Sequence[dict[str, Any]]) -> list[Part]:
        """List a rationale's parts. Where words have no shares, a span's contribution is shared out evenly."""
        parts = []
        for span in rationale:
            tokens = [
                {"text": token[0], "start": span["start"] + token.start(), "end": span["start"] + token.end()}
                for token in TOKEN.finditer(span["text"])
            ]
            even = span.get("contribution", len(tokens)) / max(len(tokens), 1)
            for word in span.get("words", tokens):
                parts.append(Part(word["text"].casefold(), word.get("share", even), [word["start"], word["end"]]))
        return parts


class Rows(Texts):
    """A rationale is a list of `[column, contribution]`."""

    def rows(self) -> dict[str, Any]:
        loaded = self.answers.extract.model.processor.load(self.answers.inputs)
        cells = [[spelled_value(cell) for cell in row.values()] for row in loaded]
        return {"columns": self.names, "inputs": cells, "gold": self._gold()}

    def _gold(self) -> list[Any] | None:
        gold = annotations(self.answers).get(RATIONALE)
        return gold and [self.parts(row, marked) for row, marked in enumerate(gold)]

    def parts(self, row: int, rationale: Sequence[dict[str, Any]]) -> Any:
        places = np.flatnonzero(self.answers.mask(row, list(rationale))).tolist()
        contributions = {part["feature"]: part.get("contribution") for part in rationale}
        return [[place, rounded(contributions[self.names[place]])] for place in places]

    def kept(self, rationale: Sequence[dict[str, Any]]) -> list[Part]:
        return [
            Part(part["feature"], part.get("contribution", 1.0), [self._places[part["feature"]]]) for part in rationale
        ]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names)}


class Images(Rows):
    """A rationale is a picture with one bit per pixel."""

    def rows(self) -> dict[str, Any]:
        pictures = []
        for given in self.answers.inputs:
            image = open_image(given, THUMBNAIL)
            pictures.append(data_address(ImageOps.contain(image, (min(max(image.size), THUMBNAIL),) * 2)))
        return {"inputs": pictures, "gold": self._gold()}

    def parts(self, row: int, rationale: Sequence[dict[str, Any]]) -> Any:
        mask = Image.fromarray(self.answers.mask(row, list(rationale)) > 0)
        mask.info["transparency"] = 0
        return data_address(mask)

    def kept(self, rationale: Sequence[dict[str, Any]]) -> list[Part]:
        return []


VIEWS = {"text": Texts, "table": Rows, "image": Images}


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
        "labelSets": None if rows.target.has_one_rationale else list(map(members, rows.labels)),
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
    if not answers.target.has_one_rationale:  # a label that was missed has a score under its threshold
        each: list[Any] = [
            [name, rounded(own["score"]), view.parts(row, own["rationale"])] for name, own in result["by_label"].items()
        ]
        given = [part for name, _, parts in each if name in result["labels"] for part in parts]
        return [_shown(answers, said), None, given, [[*own, own[0] in result["labels"]] for own in each]]
    more = view.columns(result["columns"]) if "columns" in result else rounded(result.get("base"))
    return [result["label"], rounded(result["score"]), view.parts(row, result["rationale"]), more]


def _shown(answers: Answers, label: str) -> str:
    return ", ".join(answers.target.members(label)) or "no label"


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
    """Say which model is the more accurate, by McNemar's test, since both answer the same rows."""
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
