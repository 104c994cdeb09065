"""The defaults on real files, beside what a user would try first."""

from dataclasses import replace
from importlib.util import find_spec

from invrat_hf.benchmarking.aspects import F1
from invrat_hf.benchmarking.bench import Bench, Run
from invrat_hf.benchmarking.exhibits import ACCURACY, Exhibit, Metric, Table
from invrat_hf.benchmarking.planted import IMDB, PRODUCTS, RNP, SHORTCUT_METRICS, WORD_FAMILIES, without_shortcut

from . import real_rows
from .baselines import Baseline, setfit_answers, tfidf_answers, whole_text_answers

SEEDS = range(3)
NGRAMS = "--encoder ngrams"
SHOWN = Metric("Shown", "test_share_highlighted", higher_is_better=False)
CALIBRATION = Metric("Calibration error", "test_calibration_error", higher_is_better=False)
LOUD_WORDS = Metric("F1 of the loud words", "test_loud_words_f1")
FILES = {
    "Reviews, other domains": real_rows.DOMAINS,
    "100 reviews": real_rows.FEW_REVIEWS,
    "Banking, 4,000 rows": real_rows.BANKING,
    "Banking": real_rows.ALL_BANKING,
    "Films": real_rows.ORIGINAL_FILMS,
    "Films, revised": real_rows.REVISED_FILMS,
    "Chinese, other domains": real_rows.CHINESE,
    "HateXplain": real_rows.HATE,
}


def accuracy(bench: Bench) -> list[Exhibit]:
    """Real files with no flags, beside TF-IDF and the same encoder on the whole text."""
    runs = []
    for name, data in FILES.items():
        runs += [Run(f"{name}: default", data, seed=seed, with_gru=False) for seed in SEEDS]
        runs += [Run(f"{name}: n-grams", data, NGRAMS, seed) for seed in SEEDS]
        runs += [Run(f"{name}: TF-IDF", data, learner=Baseline(tfidf_answers))]
        runs += [Run(f"{name}: whole text", data, learner=Baseline(whole_text_answers))]
    if find_spec("setfit"):  # on more rows it takes hours
        runs.append(Run("100 reviews: SetFit", real_rows.FEW_REVIEWS, learner=Baseline(setfit_answers)))
    return [Table("Real files", bench.measure(runs), (ACCURACY, SHOWN, CALIBRATION, F1, LOUD_WORDS))]


def frozen(bench: Bench) -> list[Exhibit]:
    """The default encoder on planted shortcuts."""
    short = {"One marker": PRODUCTS, "Any of 40 words": WORD_FAMILIES}
    short["No shortcut"] = without_shortcut(PRODUCTS)
    cases = {name: replace(data, reseeded=False) for name, data in (short | {"Polluted IMDB": IMDB}).items()}
    planted = bench.measure(
        Run(f"{name}: {method}", data, flags, seed, with_gru=False)
        for name, data in cases.items()
        for method, flags, seeds in (("InvRat", "", SEEDS), ("RNP", RNP, SEEDS[:1]))
        for seed in seeds
    )
    return [Table("Planted shortcuts", planted, (*SHORTCUT_METRICS, SHOWN, CALIBRATION))]
