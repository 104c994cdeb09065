"""Guess the aspect from a rationale alone. The paper asked people; this judge is a model."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from datasets import Dataset, concatenate_datasets

from ..data.annotations import RATIONALE
from ..data.columns import TEXT
from ..data.splits import row_keys
from ..data.spooling import subset
from ..evaluation.rationales import Span, bounds
from ..model.pipeline import RationaleExtractionPipeline
from .linear import linear_model, read_split
from .runs import Result


class Judge:
    """Learns the aspects from the human spans of a third of the marked reviews, and judges on the others.

    It shares no weights and no training rows with the models. `results` holds one for each aspect.
    """

    def __init__(self, results: Mapping[str, Result]) -> None:
        self.reviews: dict[str, Dataset] = {}
        excerpts, aspects = [], []
        for aspect, result in results.items():
            names = [name for name in ("spans_dev", "test") if (result.corpus / f"{name}.parquet").exists()]
            rows = concatenate_datasets([read_split(result.corpus, name) for name in names])
            taught = row_keys(rows) % 3 == 0
            self.reviews[aspect] = subset(rows, ~taught)
            excerpts += [_excerpt(row[TEXT], row[RATIONALE]) for row in subset(rows, taught)]
            aspects += [aspect] * taught.sum()
        self.model = linear_model().fit(excerpts, aspects)

    def on_human_spans(self, aspect: str) -> float:
        return self._share(aspect, self.reviews[aspect][RATIONALE][:])

    def on_model(self, aspect: str, extract: RationaleExtractionPipeline) -> float:
        answers = extract(self.reviews[aspect][TEXT][:])
        return self._share(aspect, [answer["rationale"] for answer in answers])

    def _share(self, aspect: str, rationales: Sequence[Sequence[Span]]) -> float:
        guesses = self.model.predict(list(map(_excerpt, self.reviews[aspect][TEXT][:], rationales)))
        return fmean(guesses == aspect)


def _excerpt(text: str, spans: Sequence[Span]) -> str:
    return " ".join(text[start:end] for start, end in map(bounds, spans))
