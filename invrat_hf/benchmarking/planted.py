"""The studies of planted shortcuts: polluted IMDB, other markers, rival methods and the paper's own settings."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np
from datasets import Dataset

from ..data.cells import with_column
from ..data.columns import LABEL, TEXT
from ..data.corpora import PlantedShortcut, PollutedImdb
from ..data.planting import FLIPPED_TEXT, SHORTCUT_END
from ..data.splits import row_keys
from ..data.spooling import subset
from ..training.checkpoints import STATE
from .bench import Bench, Data, Result, Run
from .exhibits import ACCURACY, MINUTES, VALIDATION, Card, Exhibit, Metric, Plot, Table, by_name
from .linear import tfidf

BIAS = Metric("Bias", "test_bias_highlighted", higher_is_better=False)
FLIP = Metric("Flip", "test_flip_rate", higher_is_better=False)
SHORTCUT_METRICS = (ACCURACY, BIAS, FLIP)

TRAINING_RATES = (0.9, 0.7)
TEST_RATES = (0.1, 0.3)
RNP = "--objective rnp"
GAME_ALONE = "--no_drop_cues"
UNCHECKED = "--eval_strategy no --save_strategy no"  # the last checkpoint, with no time spent on others
FAMILIES = {
    "month": "january february march april june july august september october november december monday tuesday "
    "wednesday thursday friday saturday sunday spring autumn",
    "fruit": "apple pear plum peach cherry grape lemon lime orange melon mango banana strawberry pineapple coconut "
    "tomato carrot onion potato spinach",
}
_POLLUTED = {"validation_rates": TRAINING_RATES}
IMDB = Data(PollutedImdb, {"source": "imdb.parquet"}, _POLLUTED)
WORD_ANYWHERE = {"markers": ("monday", "purple"), "position": "anywhere"}
SEEDS = 3
ONE_PASS = f"--num_train_epochs 1 --per_device_train_batch_size 32 {UNCHECKED}"
TINY_BERT = "--encoder google/bert_uncased_L-2_H-128_A-2"
MINI_LM = f"--encoder sentence-transformers/all-MiniLM-L6-v2 {ONE_PASS}"
FULL_TEXT = "--objective erm"
RATES = [f"--learning_rate {rate}" for rate in (1e-3, 2e-3, 4e-3, 8e-3)]
PENALTIES = [f"--penalty_weight {weight}" for weight in (1, 10, 100, 1000)]
SETTINGS = {
    "FR": RATES,
    "DR": [f"--learning_rate {rate}" for rate in (2e-3, 4e-3, 8e-3, 16e-3)],
    "MCD": RATES,
    "ERM": RATES,
    "IRM": PENALTIES,
    "V-REx": PENALTIES,
    "GroupDRO": [f"--penalty_weight {step}" for step in (0.001, 0.01, 0.1, 1)],
}
COMBINED = ("FR", "DR", "MCD")
TRIAL = f"--num_train_epochs 2 {UNCHECKED}"
# As in the released code, which has 100 units each way and lets clean rows choose the epoch.
PAPER = "--preset paper --hidden_size 200 --metric_for_best_model accuracy --logging_steps 1"
STEADY_SHARES = (0.1, 0.3)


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
    """Label rows by their stars, and keep as many of each class."""
    labels = np.array([classes.get(stars, "") for stars in rows[column][:]])
    members = [np.flatnonzero(labels == name) for name in sorted(set(classes.values()))]
    chosen = np.concatenate(
        [np.random.default_rng(0).permutation(places)[: min(map(len, members))] for places in members]
    )
    labelled = with_column(rows.select_columns([TEXT, "split"]), LABEL, labels.tolist())
    return subset(labelled, np.isin(np.arange(len(rows)), chosen))


PRODUCTS = Data(PlantedShortcut, {"source": "multidomain_sentiment.parquet"}, _POLLUTED, distinct_short_reviews, 5000)
HOTELS = Data(PlantedShortcut, {"source": "tripadvisor.parquet"}, _POLLUTED, hotel_verdicts, 5000)
RESTAURANTS = Data(PlantedShortcut, {"source": "cebab.parquet"}, _POLLUTED, restaurant_verdicts, 5000)
WORD_FAMILIES = replace(PRODUCTS, builder=PlantedFamilies).but(markers=[f"{name}." for name in FAMILIES])


def at_rates(data: Data, *rates: float) -> Data:
    return data.but(train_rates=rates, validation_rates=rates)


def without_shortcut(data: Data) -> Data:
    """The same rows, with a marker that says nothing in training."""
    markers, rates = data.settings.get("markers", ".,"), data.settings.get("train_rates", TRAINING_RATES)
    return at_rates(data, *[1 / len(markers)] * len(rates))


def for_tuning(data: Data) -> Data:
    """Scored on the validation rows, planted at the test's rates, so that these runs may choose settings."""
    return replace(data.but(validation_rates=TEST_RATES), train_rows=5000, scored="validation")


def imdb(bench: Bench) -> list[Exhibit]:
    """Polluted IMDB on three seeds, with validation as polluted as training."""
    clean = without_shortcut(IMDB)
    results = bench.measure(
        [
            *(Run("InvRat", IMDB, seed=seed) for seed in range(SEEDS)),
            *(Run("RNP", IMDB, RNP, seed) for seed in range(SEEDS)),
            Run("InvRat, the game alone", IMDB, GAME_ALONE),
            Run("InvRat, three times as long", IMDB, "--num_train_epochs 9 --load_best_model_at_end false"),
            Run("Full text, no shortcut", clean, FULL_TEXT),
            Run("TF-IDF", IMDB, learner=tfidf),
            Run("TF-IDF, no shortcut", clean, learner=tfidf),
        ]
    )
    words = Metric("Words per span", "test_words_per_span", scale=1)
    seeds = {
        name: {result.run.seed: [result] for result in group} for name, group in by_name(results).items() if group[1:]
    }
    return [
        Table("Polluted IMDB", results, (VALIDATION, *SHORTCUT_METRICS, words, MINUTES)),
        Plot("Every seed", "Seed", seeds, (ACCURACY, FLIP), joined=False),
        Card("invrat-polluted-imdb", "imdb", results, "InvRat"),
    ]


def shortcuts(bench: Bench) -> list[Exhibit]:
    """Other shortcuts on other corpora, each beside the same model trained without it; and no shortcut at all."""
    three_classes = replace(HOTELS, prepare=three_hotel_verdicts).but(markers=("~", "|", "^"), test_rates=(0.05, 0.15))
    cases = {
        "A word anywhere, products": PRODUCTS.but(**WORD_ANYWHERE),
        "A word anywhere, restaurants": RESTAURANTS.but(**WORD_ANYWHERE),
        "A signature, hotels": HOTELS.but(markers=("Sent from my phone", "Posted on the website"), position="end"),
        "Three classes, hotels": at_rates(three_classes, 0.9, 0.7, 0.5),
        "Rates 0.95 and 0.85, products": at_rates(PRODUCTS, 0.95, 0.85),
        "Any of 40 words, products": WORD_FAMILIES,
        "2,000 rows, products": replace(PRODUCTS, train_rows=2000),
    }
    planted = bench.measure(
        run
        for name, data in cases.items()
        for run in (
            Run(f"{name}: InvRat", data),
            Run(f"{name}: InvRat without the shortcut", without_shortcut(data)),
            Run(f"{name}: RNP", data, RNP),
        )
    )
    clean = bench.measure(
        Run(f"No shortcut: {name}", without_shortcut(PRODUCTS), flags, seed)
        for name, flags in (("InvRat", ""), ("RNP", RNP))
        for seed in range(3)
    )
    return [Table("Other shortcuts", planted, SHORTCUT_METRICS), Table("No shortcut", clean, [ACCURACY])]


def differences(bench: Bench) -> list[Exhibit]:
    """How small a difference between two environments still works. The marker's mean rate is 0.8."""
    series, results = {}, []
    for name, flags, gaps in (("Default", "", (0.03, 0.06, 0.1, 0.2)), ("The game alone", GAME_ALONE, (0.1, 0.2))):
        series[name] = {
            gap: bench.measure(
                [Run(f"{name}, {gap}", at_rates(PRODUCTS, round(0.8 + gap / 2, 3), round(0.8 - gap / 2, 3)), flags)]
            )
            for gap in gaps
        }
        results += [by_seed for found in series[name].values() for by_seed in found]
    title = "Small differences"
    return [Table(title, results, SHORTCUT_METRICS), Plot(title, "Difference in rates", series, (ACCURACY, FLIP))]


def transformers(bench: Bench) -> list[Exhibit]:
    """A tiny BERT on polluted IMDB and on a third of it, and MiniLM on short texts."""
    sizes = {"Tiny BERT": IMDB, "Tiny BERT, 7,000 rows": replace(IMDB, train_rows=7000)}
    short = replace(RESTAURANTS, train_rows=2000)
    results = bench.measure(
        [
            *(
                run
                for name, data in sizes.items()
                for run in (
                    Run(f"{name}: InvRat", data, f"{TINY_BERT} {ONE_PASS}"),
                    Run(
                        f"{name}: full text, no shortcut", without_shortcut(data), f"{TINY_BERT} {ONE_PASS} {FULL_TEXT}"
                    ),
                )
            ),
            Run("MiniLM: InvRat", short, MINI_LM),
            Run("MiniLM: RNP", short, f"{MINI_LM} {RNP}"),
        ]
    )
    return [Table("Transformers", results, (*SHORTCUT_METRICS, MINUTES))]


def environments(bench: Bench) -> list[Exhibit]:
    """A marker of one strength in all rows, with environments built from a hint or from none."""
    ways = {0.9: ("--suspect ^[,.]", "--infer_environments", RNP), 0.5: ("--infer_environments",)}
    runs = [Run(f"{rate}, `{flags}`", at_rates(PRODUCTS, rate), flags) for rate in ways for flags in ways[rate]]
    return [
        Table("Without an environment column", bench.measure([Run("0.9 and 0.7", PRODUCTS), *runs]), SHORTCUT_METRICS)
    ]


ALL_ROWS = replace(PRODUCTS, train_rows=None)


def rivals(bench: Bench) -> list[Exhibit]:
    """FR, DR, MCD, ERM, IRM, V-REx, GroupDRO and TF-IDF: four settings on 5,000 rows, then the best on all."""
    finalists = [Run("InvRat", ALL_ROWS), Run("RNP", ALL_ROWS, RNP)]
    flags = {
        name: [f"--objective {name.lower().replace('-', '')} {setting}" for setting in settings]
        for name, settings in SETTINGS.items()
    }
    trials = bench.measure(
        Run(f"{name}, `{setting.split(maxsplit=2)[2]}`", for_tuning(PRODUCTS), f"{setting} {TRIAL}")
        for name in flags
        for setting in flags[name]
    )
    accuracy = {trial.run.flags.removesuffix(TRIAL).strip(): trial.scores["test_accuracy"] for trial in trials}
    for name, tried in flags.items():
        if set(tried) <= set(accuracy):
            best = max(tried, key=accuracy.__getitem__)
            finalists.append(Run(name, ALL_ROWS, best))
            if name in COMBINED:
                finalists.append(Run(f"{name} with invariance", ALL_ROWS, f"{best} --invariance"))
    results = bench.measure([*finalists, Run("TF-IDF", ALL_ROWS, learner=tfidf)])
    return [
        Table("Rivals", results, (VALIDATION, *SHORTCUT_METRICS, MINUTES)),
        Table("Their settings, on 5,000 rows", trials, SHORTCUT_METRICS),
    ]


def paper(bench: Bench) -> list[Exhibit]:
    """Run `--preset paper` on polluted IMDB; and on short reviews, also as the authors released it."""
    functions = {"ReLU": "--gap_function relu", "identity": "--gap_function identity"}
    on_imdb = bench.measure(
        Run(f"IMDB: {name}", replace(IMDB, settings={}), f"{PAPER} {flags}") for name, flags in functions.items()
    )
    small = f"{PAPER} --hidden_size 96 --per_device_train_batch_size 125 --num_train_epochs 35"
    variants = functions | {"RNP": RNP, "as released": "--generator_learning_rate 1e-3 --gap_function relu"}
    on_products = bench.measure(
        Run(f"Products: {name}", replace(PRODUCTS, settings={}), f"{small} {flags}", seed)
        for name, flags in variants.items()
        for seed in range(SEEDS)
    )
    results = [_with_steady_steps(result) for result in (*on_imdb, *on_products)]
    steady = Metric("Steps that keep 0.1 to 0.3", "steady_steps")
    return [Table("The paper's settings", results, (VALIDATION, *SHORTCUT_METRICS, steady, MINUTES))]


def _with_steady_steps(result: Result) -> Result:
    """Add the share of the steps, after the first fifth, that kept about as much of their batch as was asked."""
    history = json.loads((result.model / STATE).read_text())["log_history"]
    shares = [entry["share_kept"] for entry in history if "loss" in entry]
    lowest, highest = STEADY_SHARES
    steady = fmean(lowest <= share <= highest for share in shares[len(shares) // 5 :])
    return replace(result, scores=result.scores | {"steady_steps": steady})
