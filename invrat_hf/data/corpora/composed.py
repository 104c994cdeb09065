"""Reviews put together from remarks on one aspect each, so that it is known which part causes the label."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from datasets import Dataset

from ...errors import InvRatError, option, require_at_least, require_choice
from ...model.inputs.plain_text import ENDS_A_SENTENCE
from ..annotations import RATIONALE
from ..cells import categories, texts_of, with_column
from ..columns import ENV, LABEL, TEXT
from ..spans import SPANS
from .aspects import POLARITIES
from .base import SENTIMENTS, SPLITS, Corpus, CorpusConfig, read_splits, with_classes

logger = logging.getLogger(__name__)

SILENT = ("", "unknown")
LONGEST_REMARK = 25  # words
HELD_OUT_SHARE = 0.1  # of the number of training rows, for validation and for test
Remarks = dict[tuple[str, int], list[str]]  # by aspect and label


@dataclass
class ComposedConfig(CorpusConfig):
    aspects: Sequence[str] = option(
        ("food", "service", "ambiance"), "Columns that hold positive or negative. The first causes the label."
    )
    cause_rate: float = option(0.9, "How often the first aspect agrees with the label, in every environment.")
    train_rates: Sequence[float] = option((0.99, 0.81), "How often each other aspect does, per environment.")
    rows: int = option(6000, "For training.")


class ComposedReviews(Corpus):
    """One real remark per aspect, in any order. The others' link to the label varies, and at test is chance."""

    BUILDER_CONFIG_CLASS = ComposedConfig
    credit = "Composed from the texts and labels of the source; for CEBaB, those of Abraham et al. 2022's annotators."

    def make_splits(self) -> dict[str, Dataset]:
        config = self.config
        require_at_least("rows", config.rows, 10)
        if not all(0 <= rate <= 1 for rate in (config.cause_rate, *config.train_rates)):
            raise InvRatError("`cause_rate` and `train_rates` are probabilities: give numbers from 0 to 1.")
        source, random = read_splits(config.source, (TEXT,)), np.random.default_rng(config.seed)
        if set(source) != set(SPLITS):
            raise InvRatError(f"`source` needs a column 'split' with {', '.join(SPLITS)}, so that none share a remark.")
        splits = {}
        for name, rows in source.items():
            rates = (0.5,) if name == "test" else config.train_rates
            count = config.rows if name == "train" else int(config.rows * HELD_OUT_SHARE)
            reviews = Dataset.from_list(list(self._compose(self._remarks(rows, name), rates, count, random)))
            if name == "train":  # there they would show the generator what the environments should teach it
                reviews = with_column(reviews, RATIONALE, [None] * count)
            splits[name] = with_classes(reviews, SENTIMENTS).cast_column(RATIONALE, SPANS)
        return splits

    def _remarks(self, rows: Dataset, split: str) -> Remarks:
        """The short texts that speak of just one of the aspects."""
        aspects, remarks = self.config.aspects, defaultdict(list)
        for aspect in aspects:
            require_choice("aspects", aspect, rows.column_names)
        columns = [categories(rows, aspect, self.config.source, quiet=True) for aspect in aspects]
        for text, *cells in zip(texts_of(rows, TEXT), *columns, strict=True):
            said = [(aspect, (cell or "").casefold()) for aspect, cell in zip(aspects, cells, strict=True)]
            said = [(aspect, polarity) for aspect, polarity in said if polarity not in SILENT]
            if len(said) == 1 and said[0][1] in POLARITIES and 0 < len(text.split()) <= LONGEST_REMARK:
                remarks[said[0][0], list(POLARITIES).index(said[0][1])].append(_with_stop(text.strip()))
        logger.info(
            f"{sum(map(len, remarks.values()))} of the {len(rows)} {split} texts are short remarks on one aspect."
        )
        if missing := [aspect for aspect in aspects if not (remarks[aspect, 0] and remarks[aspect, 1])]:
            raise InvRatError(
                f"The {split} rows need a positive and a negative text on {missing[0]} alone. Choose other `aspects`."
            )
        return remarks

    def _compose(
        self, remarks: Remarks, rates: Sequence[float], count: int, random: np.random.Generator
    ) -> Iterator[dict[str, Any]]:
        cause, *others = self.config.aspects
        for row in range(count):
            label, environment = row % 2, row // 2 % len(rates)
            agreeing = {cause: self.config.cause_rate} | dict.fromkeys(others, rates[environment])
            text, span = "", [0, 0]
            for aspect in random.permutation(list(agreeing)):
                pool = remarks[aspect, label if random.random() < agreeing[aspect] else 1 - label]
                remark = pool[random.integers(len(pool))]
                span = [len(text), len(text) + len(remark)] if aspect == cause else span
                text += f"{remark} "
            yield {TEXT: text.rstrip(), LABEL: SENTIMENTS[label], ENV: f"rate {rates[environment]}", RATIONALE: [span]}


def _with_stop(remark: str) -> str:
    """Or two remarks would run into one sentence."""
    return remark if remark.endswith(ENDS_A_SENTENCE) else f"{remark}."
