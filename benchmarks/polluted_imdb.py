"""Train on polluted IMDB through `accelerate launch examples/run_invrat.py`, and print a table.

Each finished run is kept in the work folder, so an interrupted benchmark goes on where it stopped.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from invrat_hf.data import PollutedImdb

SCRIPT = Path(__file__).resolve().parents[1] / "examples" / "run_invrat.py"
TINY_BERT = "google/bert_uncased_L-2_H-128_A-2"
METRICS = ("accuracy", "worst_env_accuracy", "bias_highlighted", "flip_rate", "share_highlighted")


@dataclass(frozen=True)
class Run:
    name: str
    flags: str = ""
    seed: int = 0
    glove: bool = True

    @property
    def folder(self) -> str:
        return f"{self.name}-{self.seed}"


STUDIES = {
    # Scored on the test split.
    "main": [
        Run("tiny-bert", f"--encoder {TINY_BERT}", glove=False),
        *(Run("invrat", seed=seed) for seed in range(3)),
        *(Run("rnp", "--objective rnp", seed) for seed in range(3)),
        Run("no-embeddings", glove=False),
    ],
    # Scored on the validation reviews, planted at the test's rates: these runs may choose defaults.
    "variants": [
        Run("words-1-epoch", "--unit word --num_train_epochs 1"),
        Run("joint"),
        Run("turns-1-1-1", "--schedule 1:1:1"),
        Run("turns-1-3-3", "--schedule 1:3:3"),
    ],
}


def write_splits(source: str, study: str, seed: int, folder: Path) -> None:
    rates = {} if study == "main" else {"validation_rates": (0.1, 0.3)}
    builder = PollutedImdb(source=source, seed=seed, cache_dir=str(folder / "cache"), **rates)
    builder.download_and_prepare()
    for name, rows in builder.as_dataset().items():
        rows.to_parquet(folder / f"{name}.parquet")


def train(run: Run, study: str, glove: str, work: Path) -> None:
    data, output = work / f"data-{run.seed}", work / run.folder
    shutil.rmtree(output, ignore_errors=True)  # an unfinished run starts again, so that its time is true
    scored = "test" if study == "main" else "validation"
    command = [sys.executable, "-m", "accelerate.commands.launch", "--num_processes", "1", str(SCRIPT)]
    command += [f"--train_file={data}/train.parquet", f"--validation_file={data}/validation.parquet"]
    command += [f"--test_file={data}/{scored}.parquet", f"--output_dir={output}", f"--seed={run.seed}"]
    command += [*run.flags.split(), *(["--embeddings", glove] if run.glove else [])]
    print(f"Training {run.folder}; its log is {output}.log", file=sys.stderr)
    with Path(f"{output}.log").open("w") as log:
        one_thread = os.environ | {"OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
        subprocess.run(command, stdout=log, stderr=log, env=one_thread, check=True)


def table(runs: list[Run], work: Path) -> str:
    header = ["run", "seed", "validation accuracy", *(name.replace("_", " ") for name in METRICS), "minutes"]
    rows = [header, ["---"] * len(header)]
    for run in runs:
        results = json.loads((work / run.folder / "all_results.json").read_text())
        shares = [results["eval_accuracy"], *(results[f"test_{name}"] for name in METRICS)]
        minutes = f"{results['train_runtime'] / 60:.1f}"
        rows.append([run.name, str(run.seed), *(f"{100 * share:.2f}" for share in shares), minutes])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--imdb", default="stanfordnlp/imdb", help="a Hub id, or a file of text, label and split")
    parser.add_argument("--glove", required=True, help="GloVe vectors, in any form that --embeddings takes")
    parser.add_argument("--study", choices=STUDIES, default="main")
    parser.add_argument("--only", nargs="+", metavar="RUN", help="the names of the runs to do (default: all)")
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time, on one thread each")
    parser.add_argument("--work_dir", type=Path, default=Path("runs"), help="delete it to measure afresh")
    options = parser.parse_args()

    work = options.work_dir / options.study
    runs = [run for run in STUDIES[options.study] if not options.only or run.name in options.only]
    pending = [run for run in runs if not (work / run.folder / "all_results.json").exists()]
    for seed in {run.seed for run in pending}:
        write_splits(options.imdb, options.study, seed, work / f"data-{seed}")
    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(lambda run: train(run, options.study, options.glove, work), pending))
    print(table(runs, work))


if __name__ == "__main__":
    main()
