"""Peak memory and time of `invrat train` and `invrat explain`, on polluted IMDB and on ten times its rows."""

import csv
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from time import perf_counter

from common import ONE_THREAD, options_parser, polluted_imdb, processor, saved
from datasets import Dataset

from invrat_hf.reporting.markdown import markdown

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
    options = options_parser(__doc__).parse_args()
    work = options.work_dir / "memory"
    rows, results = polluted_imdb(options.imdb, work / "data")["train"], {}
    for copies in (1, 10):
        file, model = work / f"rows-{copies}.csv", work / f"model-{copies}"
        write_copies(rows, copies, file)
        if not (work / f"train-{copies}.json").exists():
            shutil.rmtree(model, ignore_errors=True)
        commands = {
            "train": [
                f"--train_file={file}",
                f"--output_dir={model}",
                f"--embeddings={options.glove}",
                "--num_train_epochs=1",
            ],
            "explain": [str(work / "model-1"), str(file)],
        }
        for name, flags in commands.items():
            results[name, copies] = saved(work / f"{name}-{copies}.json", partial(measure, work, [name, *flags]))

    table = []
    for name in commands:
        (peak, seconds), (large_peak, large_seconds) = results[name, 1], results[name, 10]
        large = [
            f"{large_peak:.0f} ({large_peak / peak:.2f}x)",
            f"{large_seconds:.0f} ({large_seconds / seconds:.1f}x)",
        ]
        table.append([name, f"{peak:.0f}", f"{seconds:.0f}", *large])
    print(f"{processor()}, one thread\n")
    print(
        markdown(["command", f"{len(rows):,} rows: MiB", "seconds", f"{10 * len(rows):,} rows: MiB", "seconds"], table)
    )


if __name__ == "__main__":
    main()
