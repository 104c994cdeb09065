"""The corpora with a planted marker that several studies use, and what is measured on them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from datasets import Dataset

from ...data.cells import with_column
from ...data.columns import LABEL, TEXT
from ...data.corpora import PlantedShortcut, PollutedImdb
from ...data.planting import FLIPPED_TEXT, SHORTCUT_END
from ...data.splits import row_keys
from ...data.spooling import subset
from ..exhibits import ACCURACY, Metric
from ..runs import Data

BIAS = Metric("Bias", "test_bias_highlighted", higher_is_better=False)
FLIP = Metric("Flip", "test_flip_rate", higher_is_better=False)
SHORTCUT_METRICS = (ACCURACY, BIAS, FLIP)

TRAINING_RATES, TEST_RATES = (0.9, 0.7), (0.1, 0.3)
RNP = "--objective rnp"
GAME_ALONE = "--no_drop_cues"
UNCHECKED = "--eval_strategy no --save_strategy no"  # the last checkpoint, with no time spent on others
FAMILIES = {
    "month": "january february march april june july august september october november december monday tuesday "
    "wednesday thursday friday saturday sunday spring autumn",
    "fruit": "apple pear plum peach cherry grape lemon lime orange melon mango banana strawberry pineapple coconut "
    "tomato carrot onion potato spinach",
}


class PlantedFamilies(PlantedShortcut):
    """The marker is any one of a family of words, each too rare to be caught by counting."""

    def _plant(self, rows: Dataset, split: str, rates: Sequence[float]) -> Iterator[dict[str, Any]]:
        for place, row in enumerate(super()._plant(rows, split, rates)):
            for column in (FLIPPED_TEXT, TEXT):
                family, rest = row[column].split(".", 1)
                words = FAMILIES[family].split()
                row[column] = f"{words[place % len(words)]}.{rest}"
            yield row | {SHORTCUT_END: row[TEXT].index(".")}


def distinct_short_reviews(rows: Dataset) -> Dataset:
    first = np.zeros(len(rows), dtype=bool)
    first[np.unique(row_keys(rows), return_index=True)[1]] = True
    return subset(rows, first & np.array([len(text) < 600 for text in rows[TEXT][:]])).select_columns([TEXT, LABEL])


def hotel_verdicts(rows: Dataset) -> Dataset:
    return _by_stars(rows, "overall", {1: "bad", 2: "bad", 4: "good", 5: "good"}).remove_columns("split")


def three_hotel_verdicts(rows: Dataset) -> Dataset:
    return _by_stars(rows, "overall", {1: "bad", 3: "fair", 5: "good"}).remove_columns("split")


def restaurant_verdicts(rows: Dataset) -> Dataset:
    """The source's own splits keep a review's rewrites together."""
    return _by_stars(rows, "stars", {1: "bad", 2: "bad", 4: "good", 5: "good"})


def _by_stars(rows: Dataset, column: str, classes: dict[int, str]) -> Dataset:
    """As many rows of each class."""
    labels = np.array([classes.get(stars, "") for stars in rows[column][:]])
    members = [np.flatnonzero(labels == name) for name in sorted(set(classes.values()))]
    chosen = np.concatenate(
        [np.random.default_rng(0).permutation(places)[: min(map(len, members))] for places in members]
    )
    labelled = with_column(rows.select_columns([TEXT, "split"]), LABEL, labels.tolist())
    return subset(labelled, np.isin(np.arange(len(rows)), chosen))


_POLLUTED = {"validation_rates": TRAINING_RATES}
IMDB = Data(PollutedImdb, {"source": "imdb.parquet"}, _POLLUTED)
PRODUCTS = Data(PlantedShortcut, {"source": "multidomain_sentiment.parquet"}, _POLLUTED, distinct_short_reviews, 5000)
HOTELS = Data(PlantedShortcut, {"source": "tripadvisor.parquet"}, _POLLUTED, hotel_verdicts, 5000)
RESTAURANTS = Data(PlantedShortcut, {"source": "cebab.parquet"}, _POLLUTED, restaurant_verdicts, 5000)
WORD_FAMILIES = replace(PRODUCTS, builder=PlantedFamilies).but(markers=[f"{name}." for name in FAMILIES])
WORD_ANYWHERE = {"markers": ("monday", "purple"), "position": "anywhere"}


def at_rates(data: Data, *rates: float) -> Data:
    return data.but(train_rates=rates, validation_rates=rates)


def without_shortcut(data: Data) -> Data:
    """The same rows, with a marker that says nothing in training."""
    markers, rates = data.settings.get("markers", ".,"), data.settings.get("train_rates", TRAINING_RATES)
    return at_rates(data, *[1 / len(markers)] * len(rates))


def for_tuning(data: Data) -> Data:
    """Scored on the validation rows, planted at the test's rates, so that these runs may choose settings."""
    return replace(data.but(validation_rates=TEST_RATES), train_rows=5000, scored="validation")
