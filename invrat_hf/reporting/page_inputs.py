"""How the page is told of each kind of input, and of the parts that a model kept."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from ..data.truths import RATIONALE
from ..evaluation.answers import Answers
from ..evaluation.rationales import TOKEN
from ..evaluation.scoring import truths
from .highlights import data_address, spelled_value

THUMBNAIL = 96


def rounded(value: float | None) -> float | None:
    return round(value, 3) if value is not None and math.isfinite(value) else None


class Texts:
    """A rationale is a list of `[start, end, contribution]`."""

    def __init__(self, answers: Answers) -> None:
        self.answers = answers

    def rows(self) -> dict[str, Any]:
        return {"inputs": self.answers.inputs, "gold": self.answers.gold}

    def parts(self, row: int, rationale: Sequence[dict[str, Any]]) -> Any:
        return [[span["start"], span["end"], rounded(span.get("contribution"))] for span in rationale]

    def kept(self) -> Counter[str]:
        """For each word or feature, the rows in which it is kept."""
        return _words([" ".join(span["text"] for span in own) for own in self.answers.rationales])

    def present(self) -> Counter[str]:
        return _words(self.answers.inputs)


class Rows(Texts):
    """A rationale is a list of columns' numbers."""

    @property
    def names(self) -> list[str]:
        return self.answers.extract.model.processor.names

    def rows(self) -> dict[str, Any]:
        loaded = self.answers.extract.model.processor.load(self.answers.inputs)
        cells = [[spelled_value(cell) for cell in row.values()] for row in loaded]
        return {"columns": self.names, "inputs": cells, "gold": self._gold()}

    def _gold(self) -> list[Any] | None:
        gold = truths(self.answers).get(RATIONALE)
        return gold and [self.parts(row, own) for row, own in enumerate(gold)]

    def parts(self, row: int, rationale: Sequence[dict[str, Any]]) -> Any:
        return np.flatnonzero(self.answers.mask(row, list(rationale))).tolist()

    def kept(self) -> Counter[str]:
        return Counter(part["feature"] for own in self.answers.rationales for part in own)

    def present(self) -> Counter[str]:
        return Counter(dict.fromkeys(self.names, len(self.answers.inputs)))


class Images(Rows):
    """A rationale is a picture with one bit per pixel."""

    def rows(self) -> dict[str, Any]:
        load, pictures = self.answers.extract.model.processor.load, []
        for given in self.answers.inputs:
            (image,) = load([given])
            image.thumbnail((THUMBNAIL, THUMBNAIL))
            pictures.append(data_address(image))
        return {"inputs": pictures, "gold": self._gold()}

    def parts(self, row: int, rationale: Sequence[dict[str, Any]]) -> Any:
        mask = Image.fromarray(self.answers.mask(row, list(rationale)) > 0)
        mask.info["transparency"] = 0
        return data_address(mask)

    def kept(self) -> Counter[str]:
        return Counter()

    present = kept


def _words(texts: Sequence[str]) -> Counter[str]:
    return Counter(word for text in texts for word in set(TOKEN.findall(text.casefold())))


VIEWS = {"text": Texts, "table": Rows, "image": Images}
