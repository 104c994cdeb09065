"""Pairs of texts, trained on 1,500 rows, beside the same model given the first text alone."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter

from common import data_parser, processor, saved
from pandas import read_parquet

import invrat_hf

ROWS = 1500
SHOWN = ("accuracy", "macro_f1", "token_f1", "random_token_f1", "share_highlighted")


def scores(name: str, columns: list[str], data: Path, seed: int, scored: str = "test") -> dict[str, float]:
    rows = (
        read_parquet(data / f"{name}.parquet").rename(columns={"spans": "rationale"}).sample(frac=1, random_state=seed)
    )
    train, test = rows[rows.split == "train"][:ROWS], rows[rows.split == "test"]
    if scored == "development":  # training rows of other texts
        test = rows[(rows.split == "train") & ~rows.text.isin(train.text)][:600]
    start = perf_counter()
    model = invrat_hf.train(train[["text", "label", *columns]], seed=seed)
    seconds, found = perf_counter() - start, invrat_hf.evaluate(model, test.drop(columns="split"))
    return {name: found[name] for name in SHOWN if name in found} | {"seconds": seconds}


PARTS: dict[str, Callable[..., dict[str, float]]] = {
    "arts": partial(scores, "semeval14_arts", ["text_pair"]),
    "arts-text": partial(scores, "semeval14_arts", []),
    "reviews": partial(scores, "semeval16_reviews", ["text_pair"]),
    "reviews-marked": partial(scores, "semeval16_reviews", ["text_pair", "rationale"]),
    "snli": partial(scores, "snli_cad", ["text_pair"]),
}


def main() -> None:
    parser = data_parser(__doc__, PARTS)
    parser.add_argument("--scored", choices=["test", "development"], default="test")
    options = parser.parse_args()
    print(processor())
    for name in options.only:
        for seed in range(options.seeds):
            measure = partial(PARTS[name], options.data_dir, seed, options.scored)
            found = saved(options.work_dir / f"pairs/{name}-{options.scored}-{seed}.json", measure)
            print(f"{name}, seed {seed}:", ", ".join(f"{key} {value:.3f}" for key, value in found.items()))


if __name__ == "__main__":
    main()
