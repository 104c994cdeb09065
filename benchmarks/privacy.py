"""What it costs in accuracy that a model stores only values which several training rows share."""

import argparse
from functools import partial
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

import pandas
from common import processor, saved
from studies.real_rows import REVIEWS, other_domains

import invrat_hf
from invrat_hf.model.inputs import privacy, tokenization

SEEDS = range(3)
LEAST_ROWS = (1, privacy.MIN_ROWS)  # the first stores everything
Splits = tuple[pandas.DataFrame, pandas.DataFrame]


def own_splits(rows: pandas.DataFrame, most: int | None = None) -> Splits:
    rows = rows.sample(frac=1, random_state=0)
    train, test = (rows[rows.split == name].drop(columns="split") for name in ("train", "test"))
    return train[:most], test[:1500]


def files(folder: Path) -> dict[str, tuple[Splits, list[str | None]]]:
    """Return each file's rows, and the encoders to try on them."""

    def read(name: str) -> pandas.DataFrame:
        return pandas.read_parquet(folder / f"{name}.parquet")

    reviews = pandas.read_parquet(folder / REVIEWS)
    many, few = ([part[["text", "label"]] for part in other_domains(reviews, count)] for count in (2500, 100))
    return {
        "2,500 reviews": ((many[0], many[1]), [None, "ngrams", "gru"]),
        "100 reviews": ((few[0], few[1]), [None, "ngrams"]),
        "Banking, 4,000 rows": (own_splits(read("banking77"), 4000), [None, "ngrams"]),
        **{name: (own_splits(read(name)), [None]) for name in ("heart", "telco_churn", "adult")},
    }


def accuracy(splits: Splits, encoder: str | None, least_rows: int, seed: int) -> float:
    with patch.object(privacy, "MIN_ROWS", least_rows), patch.object(tokenization, "MIN_ROWS", least_rows):
        model = invrat_hf.train(splits[0], test_file=splits[1], encoder=encoder, seed=seed, disable_tqdm=True)
    assert model.results is not None
    return 100 * float(model.results["test_accuracy"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=Path, required=True, help="holds the sources in docs/results.md")
    parser.add_argument("--work_dir", type=Path, default=Path("runs"), help="delete it to measure afresh")
    options = parser.parse_args()
    print(processor())
    for name, (splits, encoders) in files(options.data_dir).items():
        for encoder in encoders:
            cells = []
            for least in LEAST_ROWS:
                paths = [options.work_dir / "privacy" / f"{name} {encoder} {least} {seed}.json" for seed in SEEDS]
                scores = [
                    saved(path, partial(accuracy, splits, encoder, least, seed)) for seed, path in enumerate(paths)
                ]
                cells.append(f"{fmean(scores):.1f} ({', '.join(f'{score:.1f}' for score in scores)})")
            print(f"| {name} | {encoder or 'default'} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
