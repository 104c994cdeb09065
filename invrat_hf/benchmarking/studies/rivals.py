"""Other methods, and the paper's own settings."""

from dataclasses import replace

from ..bench import Bench
from ..exhibits import MINUTES, VALIDATION, Exhibit, Table
from ..linear import tfidf
from ..runs import Run
from .marked import IMDB, PRODUCTS, RNP, SHORTCUT_METRICS, UNCHECKED, for_tuning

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
ALL_ROWS = replace(PRODUCTS, train_rows=None)
COMBINED = ("FR", "DR", "MCD")
TRIAL = f"--num_train_epochs 2 {UNCHECKED}"
# In full the preset takes hours on one core.
PAPER_CUTS = "--hidden_size 200 --per_device_train_batch_size 125 --num_train_epochs 10"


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
            finalists += [Run(f"{name} with invariance", ALL_ROWS, f"{best} --invariance")] * (name in COMBINED)
    results = bench.measure([*finalists, Run("TF-IDF", ALL_ROWS, learner=tfidf)])
    return [
        Table("Rivals", results, (VALIDATION, *SHORTCUT_METRICS, MINUTES)),
        Table("Their settings, on 5,000 rows", trials, SHORTCUT_METRICS),
    ]


def paper(bench: Bench) -> list[Exhibit]:
    """`--preset paper` on polluted IMDB, cut to size. As in the paper, clean validation rows choose the epoch."""
    clean_validation = replace(IMDB, settings={})
    budget = "--sampler budget"  # of phrases, unless words are asked for
    methods = {
        "InvRat, the published penalties": ("--sampler penalty", 1),
        "InvRat, a budget of words": (f"{budget} --unit word", 2),
        "RNP, a budget of words": (f"{budget} --unit word {RNP}", 2),
        "InvRat, a budget of phrases": (budget, 2),
        "RNP, a budget of phrases": (f"{budget} {RNP}", 2),
        "InvRat, a budget of phrases, no turns": (f"{budget} --schedule joint", 1),
    }
    results = bench.measure(
        Run(name, clean_validation, f"--preset paper {PAPER_CUTS} {flags} --metric_for_best_model accuracy", seed)
        for name, (flags, seeds) in methods.items()
        for seed in range(seeds)
    )
    return [Table("The paper's settings", results, (VALIDATION, *SHORTCUT_METRICS, MINUTES))]
