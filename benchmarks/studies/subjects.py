"""Correlated aspects with the default encoder: found by the game, said with `--about`, or shown in marked rows."""

import zlib
from dataclasses import replace
from shlex import quote

from datasets import Dataset, concatenate_datasets

from invrat_hf.benchmarking.aspects import COMPOSED, F1, HOTELS, TOKEN_METRICS, means_over_aspects
from invrat_hf.benchmarking.bench import Bench, Data, Run
from invrat_hf.benchmarking.exhibits import ACCURACY, VALIDATION, Card, Exhibit, Table, by_name
from invrat_hf.data.cells import with_column
from invrat_hf.data.columns import ENV

SEEDS = range(3)
MARKED_ROWS = 10
FEWER_ROWS = 4000
NO_GAME = "--gap_weight 0"
ABOUT = {
    "service": "the staff and the service",
    "location": "the location",
    "rooms": "the room",
    "cleanliness": "how clean or dirty it is",
    "value": "the price and value for money",
}


# Other ways in which a user might say the same. They were written before any was run, and chose no setting.
WORDINGS = {
    "service": [
        "service",
        "Was the staff helpful?",
        "how the people who work at the hotel treat their guests",
        "the hotel's customer service",
        "reception, housekeeping and other employees",
    ],
    "location": [
        "location",
        "Is the hotel well located?",
        "where the hotel is, and what is near it",
        "the neighbourhood and the distance to the sights",
        "How easy is it to get to places from the hotel?",
    ],
    "rooms": [
        "rooms",
        "Is the hotel room comfortable?",
        "the size and comfort of the hotel's bedrooms",
        "what the room, the bed and the bathroom are like",
        "How good are the rooms?",
    ],
    "cleanliness": [
        "cleanliness",
        "Is the hotel clean?",
        "hygiene, dirt and smells in the hotel",
        "whether the place is kept clean",
        "How tidy and spotless was everything?",
    ],
    "value": [
        "value",
        "Is the hotel worth the money?",
        "what the stay costs, and whether that is fair",
        "prices",
        "how cheap or expensive the hotel is",
    ],
}


def with_marked_rows(splits: dict[str, Dataset]) -> dict[str, Dataset]:
    """Add a few development reviews, with their spans, to the training rows. None of them is a test row."""
    train = splits["train"]
    draw = zlib.crc32(repr(train[:MARKED_ROWS]).encode())  # so that each seed's corpus gets other ones
    marked = with_column(splits["spans_dev"].shuffle(draw).take(MARKED_ROWS), ENV, train[:MARKED_ROWS][ENV])
    return splits | {"train": concatenate_datasets([train, marked])}


def subjects(bench: Bench) -> list[Exhibit]:
    """The default encoder on composed reviews and hotel aspects: the game, `--about`, and ten marked rows."""
    composed = bench.measure(
        Run(f"Composed: {name}", COMPOSED, flags, seed, with_gru=False)
        for seed in SEEDS
        for name, flags in (("the game", ""), ("no game", NO_GAME))
    )
    results = bench.measure(
        Run(f"{name}: {aspect}", data, flags, seed, with_gru=False)
        for seed in SEEDS
        for aspect in HOTELS
        for name, (data, flags) in _ways(aspect).items()
        if seed == 0 or name == "The game"
    )
    worded = bench.measure(
        Run(f"Worded: {aspect}, {wording}", HOTELS[aspect], f"--about {quote(wording)} {NO_GAME}", with_gru=False)
        for aspect, wordings in WORDINGS.items()
        for wording in wordings
    )
    faint = replace(HOTELS["value"], train_rows=FEWER_ROWS)
    on_fewer = bench.measure(Run(f"Value, {FEWER_ROWS:,} rows", faint, seed=seed, with_gru=False) for seed in SEEDS)
    groups = by_name(results)
    means = [
        mean
        for name in _ways("service")
        for mean in means_over_aspects(name, {aspect: groups.get(f"{name}: {aspect}", []) for aspect in HOTELS})
    ]
    return [
        Table("Composed reviews", composed, (F1, ACCURACY)),
        Table("Hotels, the mean of five aspects", means, TOKEN_METRICS),
        Table("Hotels", [*results, *on_fewer], (F1, ACCURACY, VALIDATION)),
        Table("Other descriptions", worded, (F1, ACCURACY)),
        Card("invrat-default-hotel-service", "subjects", results, "The game: service", "python benchmarks/study.py"),
    ]


def _ways(aspect: str) -> dict[str, tuple[Data, str]]:
    data, about = HOTELS[aspect], f"--about '{ABOUT[aspect]}'"
    marked = replace(data, edit=with_marked_rows)
    return {
        "The game": (data, ""),
        "No game": (data, NO_GAME),
        "About": (data, f"{about} {NO_GAME}"),
        "Marks": (marked, NO_GAME),
        "About, and the game": (data, about),
        "Marks, and the game": (marked, ""),
    }
