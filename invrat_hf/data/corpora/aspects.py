"""Corpora of correlated aspects: the paper's beer reviews, and hotels."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Dataset

from ...errors import InvRatError, option, require_choice
from ..cells import categories, with_column
from ..columns import ENV, LABEL, TEXT, name_key, number, require_column
from ..environments import METHODS, environments_from_ratings, rank_by_ratings
from ..reading import ReadOptions, Source, read_rows
from ..reading.request import Request, lines
from ..spans import RATIONALE, SPANS, read_spans
from ..splits import row_keys
from ..spooling import subset
from .base import SENTIMENTS, Corpus, CorpusConfig, read_splits, with_classes

logger = logging.getLogger(__name__)


RATINGS = ("appearance", "aroma", "palate", "taste")  # a fifth, overall, is not used
VALIDATION_ROWS = 2000
POLARITIES = dict(zip(("negative", "positive"), SENTIMENTS, strict=True))
HOTEL_RATINGS = ("service", "location", "rooms", "cleanliness", "value")


def rated_reviews(folder: Path, aspect: int, part: str) -> Iterator[dict[str, Any]]:
    """Yield the reviews of `part`, train or heldout. A line is ratings from 0 to 1, a tab, and the text."""
    names = [f"reviews.{kind}.{part}.txt{end}" for kind in (f"aspect{aspect}", "260k") for end in (".gz", "")]
    path = next((folder / name for name in names if (folder / name).is_file()), None)
    if path is None:
        return
    try:
        for place, line in enumerate(lines(Request(path, None, (), ReadOptions())), start=1):
            ratings, tab, text = line.rstrip("\n").partition("\t")
            if line.strip():
                numbers = dict(zip(RATINGS, map(float, ratings.split()), strict=False))
                if not tab or len(numbers) < len(RATINGS) or not all(0 <= rating <= 1 for rating in numbers.values()):
                    raise ValueError(f"line {place}")
                yield numbers | {TEXT: text}
    except (OSError, EOFError, ValueError) as error:
        raise InvRatError(
            f"Could not read {path} ({error}). A line needs ratings from 0 to 1, a tab and a text."
        ) from error


def annotated_reviews(folder: Path, aspect: int) -> Iterator[dict[str, Any]]:
    """The reviews of annotations.json that have spans for the aspect, which it counts in tokens."""
    path = folder / "annotations.json"
    if not path.is_file():
        return
    for row in Source(path).dataset():
        try:
            tokens, spans = row["x"], row[str(aspect)] or []
            starts = [0, *accumulate(len(token) + 1 for token in tokens)]
            offsets = [[starts[start], starts[min(end, len(tokens))] - 1] for start, end in spans if start < end]
            if offsets:
                yield {TEXT: " ".join(tokens), RATINGS[aspect]: float(row["y"][aspect]), RATIONALE: offsets}
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise InvRatError(
                f"{path} needs tokens x, ratings y and token spans 0, 1 and 2 in each row ({error!r})."
            ) from error


@dataclass
class BeerConfig(CorpusConfig):
    aspect: str = option("aroma", "appearance, aroma or palate.")
    environments: str = option("regression", "regression, as in the paper, or stratified.")
    rows_per_environment: int = option(5000, "At most; the labels are balanced.")


@dataclass
class HotelsConfig(CorpusConfig):
    spans_source: str = option("", "A file of text, ASPECT (positive or negative) and sentences_ASPECT (spans).")
    aspect: str = option("service", "service, location, rooms, cleanliness or value.")
    environments: str = option("stratified", "stratified, or regression as in the paper.")
    rows_per_environment: int = option(5000, "At most; the labels are balanced.")


class _Aspects(Corpus):
    ratings: Sequence[str]
    negative_up_to: float
    positive_from: float

    def _label(self, rows: Dataset) -> Dataset:
        column = require_column(rows.column_names, self.config.aspect, "aspect", self.config.source)
        stars = np.array([number(cell) for cell in categories(rows, column, self.config.source)], dtype=float).round(6)
        clear = (stars <= self.negative_up_to) | (stars >= self.positive_from)
        logger.info(f"Leaving out {(~clear).sum()} of {len(rows)} reviews, whose rating is middling or missing.")
        labels = [SENTIMENTS[int(rating >= self.positive_from)] for rating in stars[clear]]
        return with_classes(with_column(subset(rows, clear), LABEL, labels), SENTIMENTS)

    def _environments(self, train: Dataset, held_out: Dataset) -> dict[str, Dataset]:
        """Build the paper's environments. Validation is the held-out half in which the other ratings mislead most."""
        config, others = self.config, [name for name in self.ratings if name != self.config.aspect]
        require_choice("environments", config.environments, METHODS)
        train = environments_from_ratings(
            self._label(train), config.aspect, others, method=config.environments, seed=config.seed
        )
        held_out, places = rank_by_ratings(
            self._label(held_out), config.aspect, others, config.environments, LABEL, config.seed
        )
        held_out = subset(held_out, (places >= 0.5) & ~np.isin(row_keys(held_out), row_keys(train)))
        return {
            "train": self._balance(train, train[ENV][:], config.rows_per_environment).select_columns(
                [TEXT, LABEL, ENV]
            ),
            "validation": self._balance(held_out, [""] * len(held_out), VALIDATION_ROWS).select_columns([TEXT, LABEL]),
        }

    def _balance(self, rows: Dataset, groups: Sequence[str], most: int) -> Dataset:
        random, chosen = np.random.default_rng(self.config.seed), np.zeros(len(rows), dtype=bool)
        labels, names = np.array(rows[LABEL][:]), np.array(groups)
        for group in sorted(set(groups)):
            classes = [np.flatnonzero((names == group) & (labels == label)) for label in (0, 1)]
            for members in classes:
                chosen[random.permutation(members)[: min(most // 2, *map(len, classes))]] = True
        logger.info(f"Keeping {chosen.sum()} of {len(rows)} reviews, as many negative as positive.")
        return subset(rows, chosen)


class Beer(_Aspects):
    """The paper's beer reviews, from a folder with your own copy. They are never downloaded or pushed."""

    BUILDER_CONFIG_CLASS = BeerConfig
    credit = (
        "Reviews, ratings and the annotators' sentences of McAuley, Leskovec and Jurafsky 2012, after Lei et al. 2016."
    )
    may_be_shared = False
    ratings = RATINGS
    negative_up_to = 0.4
    positive_from = 0.6

    def make_splits(self) -> dict[str, Dataset]:
        require_choice("aspect", self.config.aspect, RATINGS[:3])
        folder, aspect = Path(self.config.source), RATINGS.index(self.config.aspect)
        if (folder / f"aspect_{aspect}").is_dir():  # the authors' own environments
            files = {"train": "train.tsv", "validation": "dev.tsv"}
            splits = {name: _authors_split(folder / f"aspect_{aspect}" / file) for name, file in files.items()}
        else:
            train, held_out = (list(rated_reviews(folder, aspect, part)) for part in ("train", "heldout"))
            if not (train and held_out):
                raise InvRatError(
                    f"Give `source` a folder with reviews.aspect{aspect}.train.txt.gz and its heldout file, or "
                    f"reviews.260k.train.txt.gz and its heldout file, or aspect_{aspect}/train.tsv and dev.tsv."
                )
            splits = self._environments(Dataset.from_list(train), Dataset.from_list(held_out))
        if annotated := list(annotated_reviews(folder, aspect)):
            splits["test"] = _with_spans(self._label(Dataset.from_list(annotated)), RATIONALE)
        return splits


class Hotels(_Aspects):
    """Hotel reviews with stars per aspect. A fixed third of those with human spans is `spans_dev`, the rest `test`."""

    BUILDER_CONFIG_CLASS = HotelsConfig
    credit = (
        "Reviews and ratings of Wang, Lu and Zhai 2010; spans marked by the annotators of OATS, Chebolu et al. 2024."
    )
    ratings = HOTEL_RATINGS
    negative_up_to = 2
    positive_from = 4

    def make_splits(self) -> dict[str, Dataset]:
        config = self.config
        require_choice("aspect", config.aspect, HOTEL_RATINGS)
        splits = read_splits(config.source, (TEXT, config.aspect))
        if "validation" not in splits:
            raise InvRatError(f"{config.source} has no validation split. Give it a column 'split' with one.")

        marked = self._marked_reviews()
        develop = row_keys(marked) % 3 == 0  # by the text alone, so the same for every seed and aspect
        return self._environments(splits["train"], splits["validation"]) | {
            "spans_dev": subset(marked, develop),
            "test": subset(marked, ~develop),
        }

    def _marked_reviews(self) -> Dataset:
        source, aspect = self.config.spans_source, self.config.aspect
        rows, column = read_rows(source, (TEXT, aspect)), f"sentences_{aspect}"
        if not {TEXT, aspect, column} <= set(rows.column_names):
            raise InvRatError(f"`spans_source` needs the columns text, {aspect} and {column}.")
        labels = [POLARITIES.get((cell or "").casefold()) for cell in categories(rows, aspect, source)]
        rows = _with_spans(with_column(rows, LABEL, labels), column)
        usable = np.array([bool(row[LABEL] and row[RATIONALE]) for row in rows])
        logger.info(f"Leaving out {(~usable).sum()} of {len(rows)} marked reviews, with no clear opinion on {aspect}.")
        return with_classes(subset(rows, usable), SENTIMENTS)


def _authors_split(path: Path) -> Dataset:
    """Read the authors' file, whose three columns are text, label and environment, whatever its header says."""
    rows = read_rows(path, delimiter="\t", quoting="none", header_line=1)
    rows = rows.rename_columns(dict(zip(rows.column_names, (TEXT, LABEL, ENV), strict=False)))
    if ENV in rows.column_names:
        rows = with_column(rows, ENV, [name and name_key(name) for name in categories(rows, ENV, str(path))])
    return with_classes(rows, SENTIMENTS)


def _with_spans(rows: Dataset, column: str) -> Dataset:
    spans = [read_spans(row[column], row[TEXT], column) for row in rows]
    return with_column(rows.select_columns([TEXT, LABEL]), RATIONALE, spans).cast_column(RATIONALE, SPANS)
