"""Corpora of reviews: of several domains, with marked rationales, rewritten by people, or composed of remarks."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from datasets import Dataset, concatenate_datasets

from ...errors import InvRatError, option, require_at_least, require_choice
from ...model.inputs.plain_text import ENDS_A_SENTENCE
from ..cells import categories, texts_of, with_column
from ..columns import ENV, LABEL, TEXT, require_column
from ..planting import FLIPPED_TEXT
from ..spans import RATIONALE, SPANS, read_spans
from ..splits import choose_held_out, numbered, row_keys
from ..spooling import subset
from .aspects import POLARITIES
from .base import SENTIMENTS, SPLITS, Corpus, CorpusConfig, read_splits, with_classes

logger = logging.getLogger(__name__)


VALIDATION_SHARE = 0.1
COLUMNS = (TEXT, "food", "service", "group", "is_original", "edit_aspect")
SILENT = ("", "unknown")
LONGEST_REMARK = 25  # words
HELD_OUT_SHARE = 0.1  # of the number of training rows, for validation and for test
Remarks = dict[tuple[str, int], list[str]]  # by aspect and label


@dataclass
class MultiDomainConfig(CorpusConfig):
    held_out: Sequence[str] = option(("books", "electronics"), "The domains to test on, and never to train on.")
    domain_column: str = option("domain", "The source's column of domains.")


class MultiDomain(Corpus):
    """Sentiment in many domains, each an environment, with whole domains held out for the test."""

    BUILDER_CONFIG_CLASS = MultiDomainConfig
    credit = "Reviews and labels of Liu, Qiu and Huang 2017, after Blitzer, Dredze and Pereira 2007."

    def make_splits(self) -> dict[str, Dataset]:
        config = self.config
        rows = with_classes(concatenate_datasets(list(read_splits(config.source).values())), SENTIMENTS)
        column = require_column(rows.column_names, config.domain_column, "domain_column", config.source)
        domains = categories(rows, column, config.source)
        known = sorted(set(domains) - {None})
        if not set(config.held_out) <= set(known) or len(known) - len(set(config.held_out)) < 2:
            raise InvRatError(f"The domains are {known}. Choose `held_out` among them, leaving two or more.")
        rows = with_column(rows, ENV, domains).select_columns([TEXT, LABEL, ENV])

        # Of a repeated text one row stays, and a test row if there is one.
        keys, unseen = row_keys(rows), np.isin(np.array(domains, dtype=object), config.held_out)
        order, first = np.argsort(~unseen, kind="stable"), np.zeros(len(rows), dtype=bool)
        first[order[np.unique(keys[order], return_index=True)[1]]] = True
        if not first.all():
            logger.warning(f"Skipped {(~first).sum()} rows of {config.source} that repeat a text.")
        seen = subset(rows, first & ~unseen)
        strata = numbered(zip(seen[LABEL][:], seen[ENV][:], strict=True))
        train, held = choose_held_out(strata, row_keys(seen), None, VALIDATION_SHARE, config.seed)
        return {"train": subset(seen, train), "validation": subset(seen, held), "test": subset(rows, first & unseen)}


class MovieRationales(Corpus):
    """Long movie reviews with the spans that people marked, from a file of text, label, rationale and split."""

    credit = "Reviews of Pang and Lee 2004; rationales marked by the annotators of Zaidan, Eisner and Piatko 2007."

    def make_splits(self) -> dict[str, Dataset]:
        splits = {}
        for name, source in read_splits(self.config.source).items():
            if RATIONALE not in source.column_names:
                raise InvRatError(f"{self.config.source} has no column {RATIONALE!r}. Give one of [start, end] pairs.")
            rows = with_classes(source, SENTIMENTS).select_columns([TEXT, LABEL, RATIONALE])
            spans = [read_spans(row[RATIONALE], row[TEXT], RATIONALE) for row in rows]
            splits[name] = with_column(rows, RATIONALE, spans).cast_column(RATIONALE, SPANS)
        return splits


class Cebab(Corpus):
    """The verdict on the food. Each test text comes with a version in which only the service is the opposite."""

    credit = "Reviews, rewrites and labels of the annotators of CEBaB, Abraham et al. 2022."

    def make_splits(self) -> dict[str, Dataset]:
        source = read_splits(self.config.source, COLUMNS)
        if set(source) != set(SPLITS) or not set(COLUMNS) <= set(source["train"].column_names):
            raise InvRatError(f"`source` needs the columns {', '.join(COLUMNS)}, and a split: {', '.join(SPLITS)}.")
        random = np.random.default_rng(self.config.seed)
        splits = {name: _originals(source[name], random) for name in SPLITS[:2]} | {"test": _pairs(source["test"])}
        return {name: with_classes(Dataset.from_list(list(rows)), SENTIMENTS) for name, rows in splits.items()}


def _originals(rows: Dataset, random: np.random.Generator) -> Iterator[dict[str, Any]]:
    """Yield the original reviews, since rewrites undo the link. One silent on the service joins either side."""
    for row in rows:
        if row["is_original"] and row["food"] in POLARITIES:
            agrees = row["service"] == row["food"] if row["service"] in POLARITIES else random.random() < 0.5
            environment = "service agrees" if agrees else "service disagrees"
            yield {TEXT: row[TEXT], LABEL: POLARITIES[row["food"]], ENV: environment}


def _pairs(rows: Dataset) -> Iterator[dict[str, Any]]:
    versions: defaultdict[tuple[Any, str], dict[str, str]] = defaultdict(dict)
    for row in rows:
        if (row["is_original"] or row["edit_aspect"] == "service") and {row["food"], row["service"]} <= set(POLARITIES):
            versions[row["group"], row["food"]].setdefault(row["service"], row[TEXT])
    for (_, food), texts in versions.items():
        if len(texts) == 2:
            for service, other in (("negative", "positive"), ("positive", "negative")):
                environment = "service agrees" if service == food else "service disagrees"
                yield {TEXT: texts[service], LABEL: POLARITIES[food], ENV: environment, FLIPPED_TEXT: texts[other]}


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
    """End a remark with a full stop, or two would run into one sentence."""
    return remark if remark.endswith(ENDS_A_SENTENCE) else f"{remark}."
