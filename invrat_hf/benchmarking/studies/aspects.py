"""Correlated aspects: trained on ratings alone, scored against the sentences that people marked."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from ...data.corpora import Hotels
from ...data.corpora.aspects import HOTEL_RATINGS
from ..bench import Bench
from ..cards import Card
from ..exhibits import VALIDATION, Exhibit, Metric, Plot, Table, by_name
from ..runs import Data, Result, Run
from .marked import RNP, UNCHECKED

HOTEL_FILES = {"source": "tripadvisor.parquet", "spans_source": "oats_hotels.parquet"}
HOTELS = {name: Data(Hotels, HOTEL_FILES, {"aspect": name}) for name in HOTEL_RATINGS}
DEVELOPED_ON = ("service", "location", "cleanliness")
F1 = Metric("F1", "test_token_f1")
TOKEN_METRICS = (Metric("Precision", "test_token_precision"), Metric("Recall", "test_token_recall"), F1)
SHARE = "--sparsity 0.15"
SENTENCES = f"--unit sentence {SHARE}"


def by_sentences(name: str, data: Data, flags: str, seed: int) -> Run:
    return Run(name, data, f"{SENTENCES} {flags} {UNCHECKED}", seed)


def hotels(bench: Bench) -> list[Exhibit]:
    """Five aspects of hotels, by sentences, with InvRat and RNP."""
    methods = {"InvRat": "", "RNP": RNP}
    results = bench.measure(
        by_sentences(f"{name}: {aspect}", data.but(environments="stratified"), flags, seed)
        for seed in range(3)
        for aspect, data in HOTELS.items()
        for name, flags in methods.items()
    )
    groups = by_name(results)
    series = {name: {aspect: groups[f"{name}: {aspect}"] for aspect in HOTELS} for name in methods}
    means = [mean for name, by_aspect in series.items() for mean in means_over_aspects(name, by_aspect)]
    return [
        Table("Hotels, the mean of five aspects", means, TOKEN_METRICS),
        Table("Hotels", results, (VALIDATION, *TOKEN_METRICS)),
        Plot("Hotels", "", series, [F1], joined=False),
        Card("invrat-hotel-service", "hotels", results, "InvRat: service"),
    ]


def means_over_aspects(name: str, results: Mapping[str, Sequence[Result]]) -> list[Result]:
    """One for each seed that has all aspects."""
    seeds: dict[int, list[Result]] = {}
    for result in (result for group in results.values() for result in group):
        seeds.setdefault(result.run.seed, []).append(result)
    return [
        replace(
            by_seed[0],
            run=replace(by_seed[0].run, name=name),
            scores={metric.key: fmean(each.scores[metric.key] for each in by_seed) for metric in TOKEN_METRICS},
        )
        for by_seed in seeds.values()
        if len(by_seed) == len(results)
    ]
