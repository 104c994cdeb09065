"""Train on polluted IMDB through `accelerate launch examples/run_invrat.py`, and print a table.

Each finished run is kept in the work folder, so an interrupted benchmark goes on where it stopped.
"""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from common import TINY_BERT, markdown, options_parser, polluted_imdb, train_script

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


def train(run: Run, study: str, glove: str, work: Path) -> None:
    data, output = work / f"data-{run.seed}", work / run.folder
    shutil.rmtree(output, ignore_errors=True)  # an unfinished run starts again, so that its time is true
    scored = "test" if study == "main" else "validation"
    flags = [f"--train_file={data}/train.parquet", f"--validation_file={data}/validation.parquet"]
    flags += [f"--test_file={data}/{scored}.parquet", f"--seed={run.seed}", *run.flags.split()]
    train_script(output, [*flags, *(["--embeddings", glove] if run.glove else [])])


def table(runs: list[Run], work: Path) -> str:
    header = ["run", "seed", "validation accuracy", *(name.replace("_", " ") for name in METRICS), "minutes"]
    rows = []
    for run in runs:
        results = json.loads((work / run.folder / "all_results.json").read_text())
        shares = [results["eval_accuracy"], *(results[f"test_{name}"] for name in METRICS)]
        minutes = f"{results['train_runtime'] / 60:.1f}"
        rows.append([run.name, str(run.seed), *(f"{100 * share:.2f}" for share in shares), minutes])
    return markdown(header, rows)


def main() -> None:
    parser = options_parser(__doc__)
    parser.add_argument("--study", choices=STUDIES, default="main")
    parser.add_argument("--only", nargs="+", metavar="RUN", help="the names of the runs to do (default: all)")
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time, on one thread each")
    options = parser.parse_args()

    work = options.work_dir / options.study
    runs = [run for run in STUDIES[options.study] if not options.only or run.name in options.only]
    pending = [run for run in runs if not (work / run.folder / "all_results.json").exists()]
    for seed in {run.seed for run in pending}:
        rates = {} if options.study == "main" else {"validation_rates": (0.1, 0.3)}
        polluted_imdb(options.imdb, work / f"data-{seed}", seed=seed, **rates)
    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(lambda run: train(run, options.study, options.glove, work), pending))
    print(table(runs, work))


if __name__ == "__main__":
    main()
