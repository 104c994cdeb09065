"""Why the defaults are what they are."""

from dataclasses import replace

from ..bench import Bench
from ..exhibits import VALIDATION, Exhibit, Metric, Table
from ..runs import Run
from .aspects import HOTELS, SENTENCES, TOKEN_METRICS
from .marked import (
    GAME_ALONE,
    PRODUCTS,
    SHORTCUT_METRICS,
    UNCHECKED,
    at_rates,
    for_tuning,
)

NO_FLOOR = "--gap_floor 0"


def ablation(bench: Bench) -> list[Exhibit]:
    """Each part of the default recipe taken away, scored on development rows only."""
    strong = for_tuning(at_rates(PRODUCTS, 0.95, 0.85))
    planted = bench.measure(
        Run(_named("Rates 0.95 and 0.85", flags), strong, f"{flags} {UNCHECKED}")
        for flags in (GAME_ALONE, f"{GAME_ALONE} --gap_weight 10")
    )
    service = replace(HOTELS["service"], scored="spans_dev")
    aspects = bench.measure(
        Run(_named("Service", flags), service, f"{SENTENCES} {flags} {UNCHECKED}")
        for flags in ("", NO_FLOOR, "--embedding_adam_beta2 0.999", "--sampler budget")
    )
    return [Table("Planted shortcuts", planted, SHORTCUT_METRICS), Table("Hotel service", aspects, TOKEN_METRICS)]


def _named(case: str, flags: str) -> str:
    return f"{case}, `{flags}`" if flags else case


def choosing(bench: Bench) -> list[Exhibit]:
    """What lambda does to the game alone, and whether the checkpoint rule sees it on polluted validation rows."""
    settings = ["", "--gap_weight 0"]
    results = bench.measure(
        Run(f"`{flags}`" if flags else "The rising lambda", PRODUCTS, f"{GAME_ALONE} {flags}") for flags in settings
    )
    rule = (Metric("Gap, thousandths", "eval_gap", False, 1000), Metric("Score", "eval_invariant_score"))
    return [Table("Choosing", results, (VALIDATION, *rule, *SHORTCUT_METRICS))]
