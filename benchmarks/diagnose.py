"""`invrat diagnose` on a real fall, and its false alarms where nothing has changed."""

import json
import shlex
import subprocess
import sys
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from common import data_parser, processor, saved
from pandas import DataFrame, read_parquet
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import invrat_hf

OLD, NEW, SPLITS = 3000, 500, 40
UNCHANGED = ("hateval", "issue_reports", "isot", "telco_churn")  # taken in turn


def shuffled(data: Path, name: str, split: str, seed: int) -> DataFrame:
    rows = read_parquet(data / f"{name}.parquet").query("split == @split").sample(frac=1, random_state=seed)
    return rows[["text", "label"]] if "text" in rows else rows.drop(columns=["split", "customerID"])


def on_hateval(data: Path, seed: int) -> dict[str, Any]:
    old, later = (shuffled(data, "hateval", split, seed) for split in ("train", "test"))
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        old[:OLD].to_csv("old.csv", index=False)
        later[:NEW].to_csv("new.csv", index=False)
        command, start = [sys.executable, "-m", "invrat_hf"], perf_counter()
        found = json.loads(subprocess.check_output([*command, "diagnose", "old.csv", "new.csv", "--json"]))
        seconds, words = perf_counter() - start, shlex.split(found["next_command"])[1:]
        subprocess.check_output([*command, *words])
        accuracy = invrat_hf.evaluate(words[words.index("--output_dir") + 1], later[NEW:])["accuracy"]
    return {
        **{name: found[name] for name in ("then", "now", "next_command")},
        "findings": [[finding["text"], round(finding["fall"], 3)] for finding in found["findings"]],
        "repairs": [[repair["name"], round(repair["old"], 3), round(repair["new"], 3)] for repair in found["repairs"]],
        "on the other rows": accuracy,
        "seconds": seconds,
    }


def false_alarms(data: Path, seed: int) -> dict[str, Any]:
    """Deal one file's rows into old and new at random. For texts, the model is TF-IDF that has seen the old rows."""
    alarms = []
    for split in range(SPLITS):
        rows = shuffled(data, UNCHANGED[split % len(UNCHANGED)], "train", SPLITS * seed + split)
        old, new = rows[NEW : 3 * NEW], rows[:NEW]
        model = (
            make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(old.text, old.label) if "text" in old else None
        )
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            found = invrat_hf.diagnose(old, new, model, encoder=model and "ngrams")
        alarms.append([bool(found["findings"]), found["fell"]])
    return dict(zip(["splits with a finding", "with a fall"], np.sum(alarms, 0).tolist(), strict=True)) | {"of": SPLITS}


PARTS = {"hateval": on_hateval, "false-alarms": false_alarms}


def main() -> None:
    options = data_parser(__doc__, PARTS).parse_args()
    print(processor())
    for name in options.only:
        for seed in range(options.seeds):
            measure = partial(PARTS[name], options.data_dir.resolve(), seed)
            print(f"{name}, seed {seed}:", saved(options.work_dir / f"diagnose/{name}-{seed}.json", measure))


if __name__ == "__main__":
    main()
