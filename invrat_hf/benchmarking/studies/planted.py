"""Studies on planted shortcuts."""

from dataclasses import replace

from ..bench import Bench
from ..cards import Card
from ..exhibits import ACCURACY, MINUTES, VALIDATION, Exhibit, Metric, Plot, Table, by_name
from ..linear import tfidf
from ..runs import Run
from .marked import (
    FLIP,
    GAME_ALONE,
    HOTELS,
    IMDB,
    PRODUCTS,
    RESTAURANTS,
    RNP,
    SHORTCUT_METRICS,
    UNCHECKED,
    WORD_ANYWHERE,
    WORD_FAMILIES,
    at_rates,
    three_hotel_verdicts,
    without_shortcut,
)

SEEDS = 5
ONE_PASS = f"--num_train_epochs 1 --per_device_train_batch_size 32 {UNCHECKED}"
TINY_BERT = f"--encoder google/bert_uncased_L-2_H-128_A-2 {ONE_PASS}"
MINI_LM = f"--encoder sentence-transformers/all-MiniLM-L6-v2 {ONE_PASS}"
FULL_TEXT = "--objective erm"


def imdb(bench: Bench) -> list[Exhibit]:
    """Polluted IMDB on five seeds, with validation as polluted as training."""
    clean = without_shortcut(IMDB)
    results = bench.measure(
        [
            *(Run("InvRat", IMDB, seed=seed) for seed in range(SEEDS)),
            *(Run("RNP", IMDB, RNP, seed) for seed in range(SEEDS)),
            Run("InvRat, the game alone", IMDB, GAME_ALONE),
            Run("InvRat, three times as long", IMDB, "--num_train_epochs 9 --load_best_model_at_end false"),
            Run("Full text, no shortcut", clean, FULL_TEXT),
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
                    Run(f"{name}: InvRat", data, TINY_BERT),
                    Run(f"{name}: full text, no shortcut", without_shortcut(data), f"{TINY_BERT} {FULL_TEXT}"),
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
