"""How the page is told of each kind of input, and of the parts that a model kept."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from ..data.annotations import RATIONALE
from ..evaluation.answers import Answers
from ..evaluation.rationales import TOKEN
from ..evaluation.scoring import annotations
from ..model.inputs.image_files import open_image
from ..model.inputs.kinds import TEXT_PAIR
from .highlights import data_address, strong_words
from .page_words import Part
from .terminal import spelled_value

THUMBNAIL = 160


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

    def columns(self, heard: Sequence[dict[str, Any]]) -> list[list[Any]]:
        """Of those beside a text."""
        return [[self.names.index(part["feature"]), rounded(part["contribution"])] for part in heard]

    def parts(self, row: int, rationale: Sequence[dict[str, Any]]) -> Any:
        spans = [[span["start"], span["end"], rounded(span.get("contribution"))] for span in rationale]
        return spans + [[word["start"], word["end"], rounded(word["share"]), 1] for word in strong_words(rationale)]

    def kept(self, rationale: Sequence[dict[str, Any]]) -> list[Part]:
        """Where words have no shares, a span's contribution is shared out evenly."""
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
