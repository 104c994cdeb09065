"""Describe a model's answers to the report's page: what it said of each row, how surely, and from which parts."""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps
from scipy.special import logit, logsumexp

from ..data.spans import RATIONALE
from ..evaluation.answers import Answers
from ..evaluation.rationales import TOKEN
from ..evaluation.scoring import annotations
from ..model.inputs.image_files import open_image
from ..model.inputs.plain_text import joined
from ..model.targets import SeveralLabels, each_answer
from .highlights import data_address, strong_words
from .page_file import packed
from .page_words import Part, Said

THUMBNAIL = 160  # pixels
ICON = 64  # up to this side a picture is stored exactly, since each of its pixels is seen
SMALLEST = 1e-30  # probability that is told from 0
NEARLY_ONE = 1 - 1e-9

Rationale = Sequence[Mapping[str, Any]]


def rounded(value: float | None, digits: int = 3) -> float | None:
    return round(float(value), digits) if value is not None and math.isfinite(value) else None


class View:
    """How one kind of input and its rationales reach the page."""

    def __init__(self, answers: Answers) -> None:
        self.answers = answers
        self.features = {name: place for place, name in enumerate(answers.extract.model.processor.names)}

    def rows(self) -> dict[str, Any]:
        """Give what the page needs of the rows, besides their cells."""
        raise NotImplementedError

    def marks(self, row: int, rationale: Rationale) -> Any:
        """Give what is drawn on a text or a picture."""
        return []

    def votes(self, parts: Rationale) -> list[list[Any]]:
        """Give each kept feature's place and contribution."""
        return [
            [self.features[part["feature"]], rounded(part.get("contribution"))] for part in parts if "feature" in part
        ]

    def kept(self, rationale: Rationale) -> list[Part]:
        """List the parts that have names."""
        return []

    def each_said(self) -> list[Said]:
        return [
            Said(row, answer["label"], self.kept(answer["rationale"]))
            for row, result in enumerate(self.answers.results)
            for answer in each_answer(result)
        ]


class Texts(View):
    """Offsets are in a row's texts joined. `starts` says where each of them begins."""

    def rows(self) -> dict[str, Any]:
        names = self.answers.extract.model.config.text_columns or ()
        starts = [joined([record[name] for name in names])[1] for record in self.answers.records or ()]
        return {"starts": starts, "gold": self.answers.gold}

    def marks(self, row: int, rationale: Rationale) -> Any:
        """List each span as `[start, end, contribution]`, and then each strong word as `[start, end, share, 1]`."""
        spans = [[span["start"], span["end"], rounded(span.get("contribution"))] for span in rationale]
        return spans + [[word["start"], word["end"], rounded(word["share"]), 1] for word in strong_words(rationale)]

    def kept(self, rationale: Rationale) -> list[Part]:
        """List the words. Where they have no shares, a span's contribution is shared out evenly."""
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


class Rows(View):
    def rows(self) -> dict[str, Any]:
        gold = annotations(self.answers).get(RATIONALE)
        return {"gold": gold and [self.votes(marked) for marked in gold]}

    def kept(self, rationale: Rationale) -> list[Part]:
        return [
            Part(part["feature"], part.get("contribution", 1.0), [self.features[part["feature"]]]) for part in rationale
        ]


class Images(View):
    def rows(self) -> dict[str, Any]:
        gold = annotations(self.answers).get(RATIONALE)
        return {
            "pictures": [_picture_address(open_image(given, THUMBNAIL)) for given in self.answers.inputs],
            "gold": gold and [self.marks(row, marked) for row, marked in enumerate(gold)],
        }

    def marks(self, row: int, rationale: Rationale) -> Any:
        """Draw the rationale as a picture with one bit for each pixel."""
        mask = _thumbnail(Image.fromarray(self.answers.mask(row, list(map(dict, rationale))) > 0))
        mask.info["transparency"] = 0
        return data_address(mask)


VIEWS = {"text": Texts, "table": Rows, "image": Images}


def view_of(answers: Answers) -> View:
    return VIEWS[answers.extract.model.config.kind](answers)


def _thumbnail(image: Image.Image) -> Image.Image:
    side = min(max(image.size), THUMBNAIL)
    return ImageOps.contain(image, (side, side))


def _picture_address(image: Image.Image) -> str:
    if max(image.size) <= ICON:
        return data_address(image)
    file = io.BytesIO()
    _thumbnail(image).save(file, "WEBP", quality=60)  # a tenth of the size of a PNG
    return f"data:image/webp;base64,{base64.b64encode(file.getvalue()).decode()}"


class Reason(NamedTuple):
    """Why one class or label has its probability."""

    label: int
    log_odds: float | None
    base: float | None
    marks: Any
    votes: list[list[Any]]


class ClassAnswers:
    """Describes the answers of a model that gives each row one class. All arrays are (rows, classes)."""

    def __init__(self, answers: Answers) -> None:
        self.answers = answers
        self.config = answers.extract.model.config
        self.view = view_of(answers)
        self.places = {name: place for place, name in self.config.id2label.items()}

    def described(self) -> dict[str, Any]:
        """Give a list for each fact, with an entry for each row. A margin is how far the answer is from changing."""
        answers, rows = self.answers, range(len(self.answers.results))
        margins, nearest = self._margins()
        return {
            "said": packed([shown_label(answers, said) for said in answers.predictions]),
            "reasons": [self._reasons(row) for row in rows],
            "margins": [rounded(margin) for margin in margins],
            "nearest": [[int(label), rounded(self.log_odds[row, label], 4)] for row, label in enumerate(nearest)],
            "familiar": packed([result.get("familiar") for result in answers.results]),
        } | self._thresholds()

    @cached_property
    def log_odds(self) -> np.ndarray:
        logs = np.log(self.answers.probabilities.clip(SMALLEST))
        # That of the likeliest class comes from the others' probabilities, since its own may be rounded to 1.
        log_odds = logit(self.answers.probabilities.clip(SMALLEST, NEARLY_ONE))
        is_top = logs.argmax(1)[:, None] == np.arange(logs.shape[1])
        log_odds[is_top] = logs[is_top] - logsumexp(np.where(is_top, -np.inf, logs), axis=1)
        return log_odds

    @cached_property
    def _deciding(self) -> np.ndarray:
        """Return the logits whose largest is the answer."""
        return np.log(self.answers.probabilities.clip(SMALLEST)) + (self.config.decision_shift or 0)

    def _margins(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the answer's log-odds under any threshold, and the class that came second."""
        is_answer = self.answers.encoded(self.answers.predictions)[:, None] == np.arange(len(self.places))
        others = np.where(is_answer, -np.inf, self._deciding)
        return self._deciding[is_answer] - logsumexp(others, axis=1), others.argmax(1)

    def _thresholds(self) -> dict[str, Any]:
        """Give the class that has a threshold, and for each row its log-odds and those above which it is the answer.

        Among three or more classes it has to beat the likeliest other, so that its threshold differs by row.
        """
        if not any(self.config.decision_shift or ()):
            return {}
        label = int(np.abs(self.config.decision_shift).argmax())
        leads = self._deciding[:, label] - np.delete(self._deciding, label, 1).max(1)
        pairs = zip(self.log_odds[:, label], self.log_odds[:, label] - leads, strict=True)
        return {"shifted": label, "shifts": [[rounded(own, 4), rounded(needed, 4)] for own, needed in pairs]}

    def _reasons(self, row: int) -> list[Reason]:
        result = self.answers.results[row]
        return [self._reason(row, result["label"], result)]

    def _reason(self, row: int, name: str, answer: Mapping[str, Any]) -> Reason:
        label, rationale = self.places[name], answer["rationale"]
        return Reason(
            label,
            rounded(self.log_odds[row, label], 4),
            rounded(answer.get("base")),
            self.view.marks(row, rationale),
            self.view.votes(answer.get("columns", rationale)),
        )


class LabelAnswers(ClassAnswers):
    """Describes the answers of a model of several labels. A row has a reason for each that is given or missed."""

    def described(self) -> dict[str, Any]:
        given = [[self.places[name] for name in result["labels"]] for result in self.answers.results]
        return super().described() | {"given": given}

    @cached_property
    def log_odds(self) -> np.ndarray:
        return logit(self.answers.probabilities.clip(SMALLEST, NEARLY_ONE))

    def _margins(self) -> tuple[np.ndarray, np.ndarray]:
        """Return how far in log-odds the nearest of all labels is from its threshold, and that label."""
        distances = np.abs(self.log_odds - logit(SeveralLabels(self.config).thresholds))
        return distances.min(1), distances.argmin(1)

    def _thresholds(self) -> dict[str, Any]:
        return {"thresholds": SeveralLabels(self.config).thresholds}

    def _reasons(self, row: int) -> list[Reason]:
        return [self._reason(row, name, answer) for name, answer in self.answers.results[row]["by_label"].items()]


def described_answers(answers: Answers) -> dict[str, Any]:
    describer = ClassAnswers if answers.target.has_one_rationale else LabelAnswers
    return describer(answers).described()


def shown_label(answers: Answers, label: str) -> str:
    return ", ".join(answers.target.members(label)) or "no label"
