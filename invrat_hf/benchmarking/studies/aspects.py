"""Correlated aspects: trained on ratings alone, scored against the sentences that people marked."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from ...data.corpora import Beer, Hotels
from ..bench import Bench
from ..cards import Card
from ..exhibits import VALIDATION, Exhibit, Metric, Plot, Table, by_name
from ..judge import Judge
from ..runs import Data, Result, Run
from .marked import RNP, UNCHECKED

HOTEL_FILES = {"source": "tripadvisor.parquet", "spans_source": "oats_hotels.parquet"}
HOTELS = {name: Data(Hotels, HOTEL_FILES, {"aspect": name}) for name in ("service", "location", "cleanliness")}
BEER = {name: Data(Beer, {"source": "beer"}, {"aspect": name}) for name in ("appearance", "aroma", "palate")}
F1 = Metric("F1", "test_token_f1")
TOKEN_METRICS = (Metric("Precision", "test_token_precision"), Metric("Recall", "test_token_recall"), F1)
SHARE = "--sparsity 0.15"
SENTENCES = f"--unit sentence {SHARE}"
LENGTHS = (10, 20, 30)
CHUNK_METHODS = {"RNP": RNP, "3PLAYER": "--objective 3player", "InvRat": ""}
CHUNK_TRAINING = f"--max_steps 200 {UNCHECKED}"


def hotels(bench: Bench) -> list[Exhibit]:
    """Hotel service, location and cleanliness; and what the unit, the environments and invariance each add."""
    recipes = {
        "InvRat": (SENTENCES, "stratified", 3),
        "RNP": (f"{SENTENCES} {RNP}", "stratified", 3),
        "InvRat, phrases": (f"--sampler threshold {SHARE}", "stratified", 1),
        "InvRat, the paper's environments": (SENTENCES, "regression", 1),
    }
    results = bench.measure(
        Run(f"{name}: {aspect}", data.but(environments=method), f"{flags} {UNCHECKED}", seed)
        for name, (flags, method, seeds) in recipes.items()
        for seed in range(seeds)
        for aspect, data in HOTELS.items()
    )
    groups = by_name(results)
    series = {name: {aspect: groups[f"{name}: {aspect}"] for aspect in HOTELS} for name in recipes}
    means = [mean for name, by_length in series.items() for mean in _means_over_aspects(name, by_length)]
    return [
        Table("Hotels, the mean of three aspects", means, TOKEN_METRICS),
        Table("Hotels", results, (VALIDATION, *TOKEN_METRICS)),
        Plot("Hotels", "", series, [F1], joined=False),
        Card("invrat-hotel-service", "hotels", results, "InvRat: service"),
    ]


def _means_over_aspects(name: str, results: Mapping[str, Sequence[Result]]) -> list[Result]:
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


def hotel_chunks(bench: Bench) -> list[Exhibit]:
    """The paper's table of chunks of 10, 20 and 30 words, and its guess-the-aspect study, on hotels."""
    return _chunks(bench, HOTELS)


def beer_chunks(bench: Bench) -> list[Exhibit]:
    """The same on your own copy of the beer reviews, in the folder `beer`."""
    return _chunks(bench, BEER)


def _chunks(bench: Bench, corpora: Mapping[str, Data]) -> list[Exhibit]:
    runs = {
        (aspect, method, length): Run(
            f"{aspect}, {length}: {method}",
            data.but(environments="regression"),
            f"--chunk_length {length} {CHUNK_TRAINING} {flags}",
        )
        for aspect, data in corpora.items()
        for length in LENGTHS
        for method, flags in CHUNK_METHODS.items()
    }
    found = by_name(bench.measure(runs.values()))
    results = {place: found[run.name][0] for place, run in runs.items() if run.name in found}
    examples = {aspect: result for (aspect, *_), result in results.items()}
    humans = []
    if len(examples) == len(corpora):
        judge = Judge(examples)
        for (aspect, *_), result in results.items():
            result.scores["guessed"] = judge.on_model(aspect, result)
        for aspect, result in examples.items():
            run = replace(result.run, name=f"{aspect}: the human sentences")
            humans.append(replace(result, run=run, scores={"guessed": judge.on_human_spans(aspect)}))

    guessed = Metric("Aspect guessed (model-judged)", "guessed")
    exhibits: list[Exhibit] = [Table("Chunks", [*results.values(), *humans], (VALIDATION, *TOKEN_METRICS, guessed))]
    for aspect in examples:
        series = {
            method: {length: found[runs[aspect, method, length].name] for length in LENGTHS} for method in CHUNK_METHODS
        }
        exhibits.append(Plot(f"Chunks, {aspect}", "Words", series, (F1, guessed)))
    return exhibits
