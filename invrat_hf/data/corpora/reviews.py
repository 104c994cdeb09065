"""Review corpora that need only splitting."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from datasets import Dataset, concatenate_datasets

from ...errors import InvRatError, option
from ..annotations import RATIONALE
from ..cells import categories, with_column
from ..columns import ENV, LABEL, TEXT, require_column
from ..spans import SPANS, read_spans
from ..splits import choose_held_out, numbered, row_keys
from ..spooling import subset
from .base import SENTIMENTS, Corpus, CorpusConfig, read_splits, with_classes

logger = logging.getLogger(__name__)

VALIDATION_SHARE = 0.1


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
