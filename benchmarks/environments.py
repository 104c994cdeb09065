"""Train on IMDB with a marker that is equally strong in all rows, building the environments from a hint or none."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import markdown, options_parser, polluted_imdb, train_script

METRICS = ("accuracy", "bias_highlighted", "flip_rate")
# The rates at which the marker agrees with the label in training, and the flags.
RUNS = [
    ((0.9, 0.7), ""),
    ((0.9,), "--suspect ^[,.]"),
    ((0.9,), "--suspect_column source"),
    ((0.9,), "--infer_environments"),
    ((0.9,), "--objective rnp"),
    ((0.6,), "--infer_environments"),
    ((0.6,), "--objective rnp"),
    ((0.5,), "--infer_environments"),
    ((0.5,), "--objective rnp"),
]


def write_data(source: str, rates: tuple[float, ...], seed: int, folder: Path) -> None:
    """With one rate there is no environment column, and `source` names the marker without spelling it."""
    train = polluted_imdb(source, folder, train_rates=rates, seed=seed)["train"]
    if len(rates) == 1:
        train = train.add_column("source", [f"site {ord(text[0])}" for text in train["text"][:]])
        train.select_columns(["text", "label", "source"]).to_parquet(folder / "train.parquet")


def main() -> None:
    parser = options_parser(__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time, on one thread each")
    options = parser.parse_args()
    work = options.work_dir / f"environments-{options.seed}"
    data = {rates: work / "-".join(map(str, rates)) for rates, _ in RUNS}
    for rates, folder in data.items():
        write_data(options.imdb, rates, options.seed, folder)

    def run(rates: tuple[float, ...], flags: str) -> list[str]:
        output = data[rates] / (flags.partition(" ")[0].strip("-") or "true")
        if not (output / "all_results.json").exists():
            shutil.rmtree(output, ignore_errors=True)
            files = [f"--{split}_file={data[rates]}/{split}.parquet" for split in ("train", "test")]
            train_script(output, [*files, f"--embeddings={options.glove}", f"--seed={options.seed}", *flags.split()])
        results = json.loads((output / "all_results.json").read_text())
        scores = [f"{100 * results[f'test_{name}']:.2f}" for name in METRICS]
        return [", ".join(map(str, rates)), f"`{flags}`" if flags else "the true environments", *scores]

    with ThreadPoolExecutor(options.jobs) as pool:
        print(markdown(["training rates", "run", *METRICS], pool.map(lambda own: run(*own), RUNS)))


if __name__ == "__main__":
    main()
