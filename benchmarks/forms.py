"""Several labels a row, beside one-vs-rest TF-IDF; and a text with columns beside it, beside each half alone."""

import argparse
from functools import partial
from pathlib import Path
from time import process_time
from typing import Any

import pandas
from common import processor, saved
from pandas import DataFrame
from sklearn.preprocessing import MultiLabelBinarizer

import invrat_hf
from invrat_hf.cues.tfidf import LETTERS, WORDS, tfidf_features
from invrat_hf.evaluation.baselines import tfidf_answers
from invrat_hf.reporting.card import markdown
from invrat_hf.targets.metrics import label_metrics

SEEDS, STARS, REVIEWS, SCORED = range(3), ["value", "location"], 4000, 1000


def ours(train: DataFrame, test: DataFrame, seed: int, **keywords: Any) -> dict[str, float]:
    start = process_time()
    model = invrat_hf.train(train, seed=seed, disable_tqdm=True, **keywords)
    seconds = process_time() - start
    return {name: value for name, value in invrat_hf.evaluate(model, test).items() if name != "verdict"} | {
        "seconds": seconds
    }


def tfidf(train: DataFrame, test: DataFrame, way: dict[str, Any]) -> dict[str, float]:
    flags = MultiLabelBinarizer().fit(train.labels).transform
    given = tfidf_answers(*tfidf_features(way, list(train.text), list(test.text)), flags(train.labels) > 0)
    return label_metrics(flags(test.labels) > 0, given, None)


def emotions(data: Path, work: Path) -> str:
    rows = pandas.read_parquet(data / "goemotions.parquet")
    train, test = (rows.loc[rows.split == split, ["text", "labels"]] for split in ("train", "test"))
    runs = {
        name: [
            saved(work / f"emotions {name} {seed}.json", partial(ours, train, test, seed, **flags)) for seed in SEEDS
        ]
        for name, flags in (("default", {}), ("ngrams", {"encoder": "ngrams"}))
    }
    for name, way in (("TF-IDF of words", WORDS), ("TF-IDF of letters", LETTERS)):
        runs[name] = [saved(work / f"emotions {name}.json", partial(tfidf, train, test, way))]
    return each_seed("GoEmotions", runs, ["macro_f1", "micro_f1", "calibration_error"])


def hotels(data: Path, work: Path) -> str:
    """Whether the review gives four stars or more, from its text and two aspects' stars."""
    rows = pandas.read_parquet(data / "tripadvisor.parquet").sample(frac=1, random_state=0)
    rows = rows.assign(label=rows.overall >= 4)[rows.text.str.len() < 1000]
    train, test = (rows[rows.split == name].head(count) for name, count in (("train", REVIEWS), ("test", SCORED)))
    ways = {"stars": (STARS, {}), "text": (["text"], {}), "both": (["text", *STARS], {"feature_columns": STARS})}
    runs = {
        name: [
            saved(work / f"hotels {name} {seed}.json", partial(ours, train[[*read, "label"]], test, seed, **flags))
            for seed in SEEDS
        ]
        for name, (read, flags) in ways.items()
    }
    return each_seed("Hotels", runs, ["accuracy", "auc", "calibration_error"])


def each_seed(title: str, runs: dict[str, list[dict[str, float]]], metrics: list[str]) -> str:
    def cell(seeds: list[dict[str, float]], key: str) -> str:
        return ", ".join(
            f"{run[key]:.0f}" if key == "seconds" else f"{100 * run[key]:.1f}" for run in seeds if key in run
        )

    keys = [*metrics, "seconds"]
    return markdown([title, *keys], [[name, *(cell(seeds, key) for key in keys)] for name, seeds in runs.items()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=Path, default=Path("data"), help="holds the sources in docs/results.md")
    parser.add_argument("--work_dir", type=Path, default=Path("runs"), help="delete it to measure afresh")
    options = parser.parse_args()
    data, work = options.data_dir, options.work_dir / "forms"
    print(processor(), hotels(data, work), emotions(data, work), sep="\n\n")


if __name__ == "__main__":
    main()
