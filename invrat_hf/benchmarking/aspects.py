"""The studies of correlated aspects, with sentences and with the paper's chunks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from ..data.columns import Columns
from ..data.corpora import Beer, ComposedReviews, Hotels
from ..data.corpora.aspects import HOTEL_RATINGS
from ..evaluation.answers import Answers
from ..evaluation.scoring import score
from ..model.modeling import InvRatModel
from ..model.pipeline import RationaleExtractionPipeline
from .bench import Bench, Data, Result, Run
from .exhibits import ACCURACY, VALIDATION, Card, Exhibit, Metric, Plot, Table, by_name
from .linear import Judge, read_split
from .planted import RNP, TINY_BERT, UNCHECKED

HOTEL_FILES = {"source": "tripadvisor.parquet", "spans_source": "oats_hotels.parquet"}
HOTELS = {name: Data(Hotels, HOTEL_FILES, {"aspect": name}) for name in HOTEL_RATINGS}
DEVELOPED_ON = ("service", "location", "cleanliness")
F1 = Metric("F1", "test_token_f1")
TOKEN_METRICS = (Metric("Precision", "test_token_precision"), Metric("Recall", "test_token_recall"), F1)
SHARE = "--sparsity 0.15"
SENTENCES = f"--unit sentence {SHARE}"
BEER = {name: Data(Beer, {"source": "beer"}, {"aspect": name}) for name in ("appearance", "aroma", "palate")}
COMPOSED = Data(ComposedReviews, {"source": "cebab.parquet"})
LENGTHS = (10, 20, 30)
METHODS = {"RNP": RNP, "3PLAYER": "--objective 3player", "InvRat": ""}
RANDOM = Metric("Random F1", "test_random_token_f1")
GUESSED = Metric("Aspect guessed (model-judged)", "guessed")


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
    """Average the aspects' results, for each seed that has them all."""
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


def composed(bench: Bench) -> list[Exhibit]:
    """Reviews that are put together from remarks on one aspect each, so that the cause is known."""
    results = bench.measure(
        by_sentences(f"{encoder}: {method}", COMPOSED, f"{of_encoder} {flags}", seed)
        for seed in range(3)
        for encoder, of_encoder in (("GRU", ""), ("Tiny BERT", TINY_BERT))
        for method, flags in (("InvRat", ""), ("no game", "--gap_weight 0"))
    )
    return [Table("Composed reviews", results, (*TOKEN_METRICS, ACCURACY))]


def hotel_chunks(bench: Bench) -> list[Exhibit]:
    """The paper's table of chunks of 10, 20 and 30 words, and its guess-the-aspect study, on hotels."""
    exhibits = []
    for method, seeds in (("stratified", 3), ("regression", 1)):
        corpora = {aspect: HOTELS[aspect].but(environments=method) for aspect in DEVELOPED_ON}
        exhibits += _chunks(bench, f"Chunks, {method}", corpora, METHODS, seeds)
    flags = f"--chunk_length 20 {METHODS['3PLAYER']} {UNCHECKED}"  # its policy gradient does better on words
    on_words = bench.measure(
        Run(f"3PLAYER on words: {aspect}", HOTELS[aspect].but(environments="stratified"), flags)
        for aspect in DEVELOPED_ON
    )
    return [*exhibits, Table("Chunks of 20, stratified", on_words, TOKEN_METRICS)]


def beer_chunks(bench: Bench) -> list[Exhibit]:
    """The same on your own copy of the beer reviews, in the folder `beer`."""
    return _chunks(bench, "Chunks", BEER, METHODS, seeds=1)


def chunk_factors(bench: Bench) -> list[Exhibit]:
    """Why chunks of words fail, one factor at a time, on the development reviews of hotel cleanliness."""
    stratified = replace(HOTELS["cleanliness"], scored="spans_dev").but(environments="stratified")
    regression, words = stratified.but(environments="regression"), "--unit word"
    cases = {
        "Words, the paper's environments, 200 steps": (regression, f"{words} --max_steps 200"),
        "Words, the paper's environments": (regression, words),
        "Words": (stratified, words),
        "Words, `--estimator reinforce`": (stratified, f"{words} --estimator reinforce"),
        "Sentences": (stratified, ""),
    }
    runs = [
        Run(f"{name}: {method}", data, f"--chunk_length 20 {flags} {METHODS[method]} {UNCHECKED}")
        for name, (data, flags) in cases.items()
        for method in ("RNP", "InvRat")
    ]
    runs += [
        Run(f"Words, `{setting}`: InvRat", stratified, f"--chunk_length 20 {words} {setting} {UNCHECKED}")
        for setting in ("--gap_weight 0", "--gap_weight 4")
    ]
    return [Table("Factors", bench.measure(runs), TOKEN_METRICS)]


def _chunks(
    bench: Bench, title: str, corpora: Mapping[str, Data], methods: Mapping[str, str], seeds: int
) -> list[Exhibit]:
    """Score chunks of each length. One run serves for all, since `--chunk_length` plays the game on sentences."""
    runs = {
        (aspect, method, seed): by_sentences(f"{method}: {aspect}", data, flags, seed)
        for seed in range(seeds)
        for aspect, data in corpora.items()
        for method, flags in methods.items()
    }
    found = {result.run.key: result for result in bench.measure(runs.values())}
    trained = {place: found[run.key] for place, run in runs.items() if run.key in found}
    examples = {aspect: result for (aspect, *_), result in trained.items()}
    judge = Judge(examples) if len(examples) == len(corpora) > 1 else None
    results = [
        _with_chunks(result, aspect, method, length, judge)
        for length in LENGTHS
        for (aspect, method, _), result in trained.items()
    ]
    bench.results += results
    groups, exhibits = by_name(results), []
    for aspect, example in examples.items():
        series = {method: {size: groups[_name(aspect, method, size)] for size in LENGTHS} for method in methods}
        exhibits.append(Plot(f"{title}, {aspect}", "Words", series, (F1, GUESSED) if judge else (F1,)))
        if judge:
            run = replace(example.run, name=f"{aspect}: the human sentences")
            results.append(replace(example, run=run, scores={"guessed": judge.on_human_spans(aspect)}))
    metrics = (*TOKEN_METRICS, RANDOM, GUESSED) if judge else (*TOKEN_METRICS, RANDOM)
    return [Table(title, results, metrics), *exhibits]


def _with_chunks(result: Result, aspect: str, method: str, length: int, judge: Judge | None) -> Result:
    model = InvRatModel.from_pretrained(result.model)
    model.add_heads(sampler="window", chunk_length=length)
    extract, split = RationaleExtractionPipeline(model=model), result.run.data.scored
    answers = Answers.to(extract, read_split(result.corpus, split), Columns(), split)
    scores = {f"test_{name}": value for name, value in score(answers).items()}
    if judge:
        scores["guessed"] = judge.on_model(aspect, extract)
    return replace(result, run=replace(result.run, name=_name(aspect, method, length)), scores=scores)


def _name(aspect: str, method: str, length: int) -> str:
    return f"{aspect}, {length}: {method}"
