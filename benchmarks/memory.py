"""Peak memory and time of `invrat train` and `invrat explain`, on polluted IMDB and on ten times its rows."""

import argparse
import csv
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from time import perf_counter

from common import ONE_THREAD, polluted_imdb, processor, saved
from datasets import Dataset

from invrat_hf.reporting.card import markdown

ENCODERS = {"default": [], "gru": ["--encoder=gru"]}
# A child starts with its parent's peak, so a small process stands between this one and the command.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
"""


def write_copies(rows: Dataset, copies: int, path: Path) -> None:
    """Each copy's texts end in its number, so that none is a duplicate."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "label", "env"])
        for copy in range(copies):
            writer.writerows([f"{row['text']} {copy}", row["label"], row["env"]] for row in rows)


def measure(work: Path, arguments: list[str]) -> tuple[float, float]:
    """Peak resident MiB, mapped files included, and seconds, with an empty cache."""
    shutil.rmtree(work / "cache", ignore_errors=True)
    command = [sys.executable, "-c", MEASURE, sys.executable, "-m", "invrat_hf", *arguments]
    environment, start = os.environ | ONE_THREAD | {"HF_DATASETS_CACHE": str(work / "cache")}, perf_counter()
    with (work / "log").open("a") as log:
        peak = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=log, check=True).stdout
    return float(peak), perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--imdb", default="stanfordnlp/imdb", help="a Hub id, or a file of text, label and split")
    parser.add_argument("--work_dir", type=Path, default=Path("runs"), help="delete it to measure afresh")
    options = parser.parse_args()
    work = options.work_dir / "memory"
    rows, results = polluted_imdb(options.imdb, work / "data")["train"], {}
    for copies in (1, 10):
        file = work / f"rows-{copies}.csv"
        write_copies(rows, copies, file)
        for name, encoder in ENCODERS.items():
            model = work / f"{name}-{copies}"
            if not model.with_suffix(".json").exists():
                shutil.rmtree(model, ignore_errors=True)
            # The GRU's time grows with its steps, and one epoch shows its memory.
            epochs = ["--num_train_epochs=1"] * (name == "gru" and copies > 1)
            flags = ["train", f"--train_file={file}", f"--output_dir={model}", *encoder, *epochs]
            results[f"train, {name}", copies] = saved(model.with_suffix(".json"), partial(measure, work, flags))
        flags = ["explain", str(work / "gru-1"), str(file)]
        results["explain, gru", copies] = saved(work / f"explain-{copies}.json", partial(measure, work, flags))

    table = [
        [name, *(f"{figure:.0f}" for copies in (1, 10) for figure in results[name, copies])]
        for name in dict.fromkeys(name for name, _ in results)
    ]
    print(f"{processor()}, one thread\n")
    print(
        markdown(["command", f"{len(rows):,} rows: MiB", "seconds", f"{10 * len(rows):,} rows: MiB", "seconds"], table)
    )


if __name__ == "__main__":
    main()
