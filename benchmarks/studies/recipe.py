"""Why the defaults are what they are."""

from dataclasses import replace

from invrat_hf.benchmarking.aspects import HOTELS, SENTENCES, TOKEN_METRICS
from invrat_hf.benchmarking.bench import Bench, Run
from invrat_hf.benchmarking.exhibits import VALIDATION, Exhibit, Metric, Table
from invrat_hf.benchmarking.planted import GAME_ALONE, PRODUCTS, SHORTCUT_METRICS, UNCHECKED, WORD_FAMILIES, for_tuning

HIGH_LAMBDA = "--gap_weight 40"


def ablation(bench: Bench) -> list[Exhibit]:
    """Each part of the default recipe taken away, scored on development rows only."""
    cases = {
        "One marker": (PRODUCTS, ("", GAME_ALONE)),
        "Any of 40 words": (WORD_FAMILIES, ("", "--gap_weight 3", HIGH_LAMBDA)),
    }
    planted = bench.measure(
        Run(_named(case, flags), for_tuning(data), f"{flags} {UNCHECKED}")
        for case, (data, settings) in cases.items()
        for flags in settings
    )
    service = replace(HOTELS["service"], scored="spans_dev")
    aspects = bench.measure(
        Run(_named("Service", flags), service, f"{SENTENCES} {flags} {UNCHECKED}")
        for flags in ("", HIGH_LAMBDA, "--embedding_adam_beta2 0.999", "--sampler budget")
    )
    return [Table("Planted shortcuts", planted, SHORTCUT_METRICS), Table("Hotel service", aspects, TOKEN_METRICS)]


def _named(case: str, flags: str) -> str:
    return f"{case}, `{flags}`" if flags else case


def choosing(bench: Bench) -> list[Exhibit]:
    """What lambda does to the game alone, and whether the checkpoint rule sees it on polluted validation rows."""
    settings = ["", "--gap_weight 0"]
    results = bench.measure(
        Run(f"`{flags}`" if flags else "The default", PRODUCTS, f"{GAME_ALONE} {flags}", seed=1) for flags in settings
    )
    rule = (
        Metric("Gap, thousandths", "eval_gap", False, 1000),
        Metric("Lag", "eval_lag_cost", False),
        Metric("Score", "eval_invariant_score"),
    )
    return [Table("Choosing", results, (VALIDATION, *rule, *SHORTCUT_METRICS))]
