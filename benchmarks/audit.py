"""Measure what `invrat audit` finds in real files, in planted ones and in clean ones; and what its advice is worth."""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from common import ONE_THREAD, processor, saved
from pandas import DataFrame, read_parquet
from sklearn.metrics import balanced_accuracy_score

import invrat_hf
from invrat_hf.cli.parsing import parse
from invrat_hf.data.planting import plant
from invrat_hf.reporting.audits import in_order, title_of
from invrat_hf.reporting.card import markdown

REAL = {
    "isot": "split == 'train'",
    "news20_religion": "split == 'train'",
    "bios_nurse_surgeon": "split == 'train'",
    "imdb_cad": "split == 'train' and version == 'original'",
}
PLANTS = {
    "a word": (("monday", "purple"), "anywhere"),
    "a phrase": (("seen on a rented disc", "sent from my phone"), "end"),
    "a first token": ((".", ","), "start"),
}
RATES = (0.9, 0.75, 0.6)
ROWS = 2000
ASSIGNMENTS = 20
POOLED = ("crisis", "aitext", "guard", "stance")  # whose test rows come from other sources
SEEDS = (0, 1, 2)
ENVIRONMENT_SHARES = [(0.5, 0.5), (0.9, 0.1), (0.2,) * 5, (1 / 16,) * 16]  # taken in turn


def timed_command(rows: DataFrame) -> dict[str, Any]:
    """Audit the rows in a process of its own, so that the time includes start-up and an empty cache of vectors."""
    with tempfile.TemporaryDirectory() as folder:
        rows.to_parquet(file := f"{folder}/rows.parquet")
        words, start = [sys.executable, "-m", "invrat_hf", "audit", file, "--json"], perf_counter()
        environment = os.environ | ONE_THREAD | {"HF_DATASETS_CACHE": folder}
        run = subprocess.run(words, stdout=subprocess.PIPE, env=environment, check=True)
    return json.loads(run.stdout) | {"seconds": perf_counter() - start}


def without_shortcuts(data: Path) -> Iterator[tuple[str, DataFrame]]:
    """Yield files that have no known shortcut."""
    reviews = read_parquet(data / "multidomain_sentiment.parquet")
    files = {name: reviews[reviews.domain == name] for name in ("kitchen_housewares", "music", "software", "MR")}
    files["banking77"] = read_parquet(data / "banking77.parquet")
    files["imdb"] = read_parquet(data / "imdb.parquet")
    for name, rows in files.items():
        yield name, rows[["text", "label"]].sample(min(ROWS, len(rows)), random_state=1)


def planted(rows: DataFrame, markers: tuple[str, ...], position: str, rate: float) -> DataFrame:
    random, labels = np.random.default_rng(0), rows.label.factorize(sort=True)[0]
    pairs = zip(rows.text, labels, strict=True)
    return rows.assign(text=[plant(text, label, rate, markers, position, random)["text"] for text, label in pairs])


def faint(rows: DataFrame) -> DataFrame:
    """Give half of the texts a word that agrees with the label in 62% of them."""
    random, labels = np.random.default_rng(0), rows.label.factorize(sort=True)[0]
    has_word = random.random(len(rows)) < np.where(labels, 0.62, 0.38)
    return rows.assign(text=rows.text.where(~has_word, rows.text + " monday"))


def place_of(markers: tuple[str, ...], found: dict[str, Any]) -> str:
    for place, suspect in enumerate(in_order(found), start=1):
        if suspect["text"] in markers:
            return f"{place}*" if suspect["stands_out"] else str(place)
    return "-"


def leads(found: dict[str, Any]) -> str:
    return "; ".join(title_of(suspect) for suspect in in_order(found) if suspect["stands_out"]) or "none"


def on_new_sources(train: DataFrame, test: DataFrame, keywords: dict[str, Any], seed: int) -> dict[str, float]:
    model = invrat_hf.train(train, seed=seed, disable_tqdm=True, **keywords)
    answers = [result["label"] for result in invrat_hf.explain(model, list(test.text))]
    return {"balanced_accuracy": balanced_accuracy_score(test.label, answers)}


def advice_table(data: Path, work: Path) -> str:
    """Train with the commands of an audit that saw only the training sources, and score the test sources."""
    table = []
    for name in POOLED:
        rows = read_parquet(data / f"{name}.parquet")
        train, test = (rows.loc[rows.split == split, ["text", "label", "source"]] for split in ("train", "test"))
        found = saved(work / f"{name}.json", partial(invrat_hf.audit, train, env_column="source"))
        of_sources = found.get("all_sources") or next((own for own in found["suspects"] if "environment" in own), {})
        commands = {"plain": found["plain_command"], "next": found["next_command"], "bans": of_sources.get("command")}
        cells = {}
        for run, command in commands.items():
            if command and command not in cells:
                keywords = parse("train", shlex.split(command)[2:])
                del keywords["train_file"], keywords["output_dir"]
                measure = partial(on_new_sources, train, test, keywords)
                runs = (saved(work / f"{name} {run} {seed}.json", partial(measure, seed)) for seed in SEEDS)
                cells[command] = ", ".join(f"{100 * scores['balanced_accuracy']:.1f}" for scores in runs)
        table.append([name, *(cells.get(command, "") for command in commands.values())])
    return markdown(["On new sources", "No repair", "The next command", "Every source's words banned"], table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=Path, default=Path("data"), help="holds the sources in docs/results.md")
    parser.add_argument("--work_dir", type=Path, default=Path("runs"), help="delete it to measure afresh")
    options = parser.parse_args()
    data, work, table = options.data_dir, options.work_dir / "audit", []

    def audited(name: str, rows: DataFrame) -> dict[str, Any]:
        return saved(work / f"{name}.json", partial(invrat_hf.audit, rows))

    for name, chosen in REAL.items():
        rows = read_parquet(data / f"{name}.parquet").query(chosen)[["text", "label"]]
        found = saved(work / f"{name}.json", partial(timed_command, rows))
        table.append([name, f"{len(rows):,}", title_of(in_order(found)[0]), f"{found['seconds']:.0f}"])
    print(f"{processor()}, one thread\n\n" + markdown(["File", "Rows", "First finding", "Seconds"], table))

    clean = dict(without_shortcuts(data))
    print(markdown(["File", "Stands out"], [[name, leads(audited(name, rows))] for name, rows in clean.items()]))

    table = []
    for name in ("kitchen_housewares", "imdb"):
        for kind, (markers, position) in PLANTS.items():
            found = [audited(f"{name} {kind} {rate}", planted(clean[name], markers, position, rate)) for rate in RATES]
            table.append([f"{name}, {kind}", *(place_of(markers, each) for each in found)])
        found = [audited(f"{name} faint", faint(clean[name]))]
        table.append([f"{name}, one word in half of the texts, at 0.62", "", "", place_of(("monday",), found[0])])
    print(markdown(["Place in the list (* stands out)", *map(str, RATES)], table))

    marked, counts = planted(clean["kitchen_housewares"], *PLANTS["a word"], RATES[0]), []
    for seed in range(ASSIGNMENTS):
        shares = ENVIRONMENT_SHARES[seed % len(ENVIRONMENT_SHARES)]
        environments = np.random.default_rng(seed).choice(len(shares), len(marked), p=shares)
        counts.append(len(audited(f"random {seed}", marked.assign(env=environments))["suspects"]))
    print(f"No cue differs between environments in {counts.count(0)} of {ASSIGNMENTS} random assignments: {counts}\n")
    print(advice_table(data, work))


if __name__ == "__main__":
    main()
