"""How the time of `train`, with its verdict, grows with a table's columns and with the number of classes."""

from time import process_time

import numpy as np
import torch
from common import processor
from pandas import DataFrame

import invrat_hf
from invrat_hf.reporting.card import markdown


def wide(columns: int) -> tuple[DataFrame, dict]:
    cells = np.random.default_rng(0).normal(size=(200, columns)).round(2)
    return DataFrame(cells).assign(label=cells[:, 0] > 0), {"encoder": "mlp", "max_steps": 5}


def with_classes(classes: int) -> tuple[DataFrame, dict]:
    random, labels = np.random.default_rng(0), np.arange(10_000) % classes
    texts = [" ".join([f"c{label}", *(f"w{word}" for word in random.integers(500, size=8))]) for label in labels]
    return DataFrame({"text": texts, "label": labels}), {"encoder": "gru", "max_steps": 20}


def seconds(rows: DataFrame, keywords: dict) -> float:
    start = process_time()
    invrat_hf.train(rows, use_cpu=True, disable_tqdm=True, **keywords)
    return process_time() - start


def main() -> None:
    torch.set_num_threads(1)
    seconds(*wide(10))  # the first run pays for imports
    table = []
    for name, make, sizes in (("columns", wide, (1000, 8000)), ("classes", with_classes, (10, 1000))):
        small, large = (seconds(*make(size)) for size in sizes)
        table.append([f"{sizes[0]:,} and {sizes[1]:,} {name}", f"{small:.1f}", f"{large:.1f}", f"{large / small:.1f}"])
    print(f"{processor()}, one thread\n\n" + markdown(["Sizes", "Seconds", "Seconds", "Ratio"], table))


if __name__ == "__main__":
    main()
