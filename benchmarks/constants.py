"""Try other values of two constants, on training and development rows alone.

They are the bar for dropping a cue, and the cost of a lagging environment in choosing a checkpoint.
"""

import argparse
import tempfile
from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any
from unittest.mock import patch

import datasets
import numpy as np
from common import saved
from studies.natural import DOMAINS
from transformers import PrinterCallback, TrainerCallback, set_seed

from invrat_hf import InvRatModel, InvRatTrainer, InvRatTrainingArguments
from invrat_hf.benchmarking.bench import Bench, Data, Run
from invrat_hf.benchmarking.linear import read_split
from invrat_hf.benchmarking.planted import HOTELS, RESTAURANTS, for_tuning
from invrat_hf.cues.table import CueTable, outliers
from invrat_hf.data.splits import numbered
from invrat_hf.reporting.card import markdown
from invrat_hf.training import best_checkpoint

BARS, LAG_COSTS, GAP_WEIGHTS = (1, 2, 3, 5, 10), (0, 1, 3, 6, 12), (0, 4, 8, 20)
ENVIRONMENTS, DRAWS = (2, 4, 8, 14), 10
MARKER_RATES = {"0.7 to 0.9": (0.7, 0.9), "0.6 to 0.99": (0.6, 0.99)}


def bars(bench: Bench, data: Data) -> str:
    """Product domains are the environments. No word of theirs is taken for a shortcut, and a marker is one."""
    rows = read_split(bench.build(Run("", data)), "train")[:]
    table = CueTable.of((text.lower().split() for text in rows["text"]), 20)
    labels, domains, random = numbered(rows["label"]), numbered(rows["env"]), np.random.default_rng(0)
    all_counts, all_totals = table.counts(labels, domains)
    found: dict[tuple[int, int, str], list[int]] = defaultdict(list)
    for count, _ in product(ENVIRONMENTS, range(DRAWS)):
        chosen = random.permutation(len(all_totals))[:count]
        counts, totals = all_counts[:, chosen], all_totals[chosen]
        for bar in BARS:
            with patch("invrat_hf.cues.table.MOST_RAISED", bar):
                found[bar, count, "words"].append(len(outliers(counts, totals)))
                for name, limits in MARKER_RATES.items():
                    rates = np.linspace(*limits, count)
                    marker = random.binomial(totals, np.stack([1 - rates, rates], 1))
                    found[bar, count, name].append(0 in outliers(np.vstack([[marker], counts]), totals))
    lines = [
        [
            bar,
            *(
                ", ".join(f"{fmean(found[bar, count, kind]):.1f}" for count in ENVIRONMENTS)
                for kind in ("words", *MARKER_RATES)
            ),
        ]
        for bar in BARS
    ]
    return markdown(
        ["Bar", f"Words dropped, with {ENVIRONMENTS} domains", *(f"Marker at {name} found" for name in MARKER_RATES)],
        lines,
    )


def checkpoints(bench: Bench, data: Data, seed: int, gap_weight: float) -> list[dict[str, float]]:
    """For each epoch: the rule's score at each cost, and the accuracy on the same rows with the marker reversed."""
    polluted, turned = (bench.build(Run("", each, seed=seed)) for each in (data, for_tuning(data)))
    train, found = read_split(polluted, "train"), []
    set_seed(seed)
    model = InvRatModel.from_encoder("gru", texts=train["text"][:], embeddings=bench.embeddings)

    class Scorer(TrainerCallback):
        def on_epoch_end(self, *_: Any, **__: Any) -> None:
            found.append({"turned": trainer.evaluate(read_split(turned, "validation"))["eval_accuracy"]})
            for cost in LAG_COSTS:
                with patch.object(best_checkpoint, "LAG_COST", cost):
                    found[-1][str(cost)] = trainer.evaluate()["eval_invariant_score"]

    with tempfile.TemporaryDirectory() as folder:
        settings: dict[str, Any] = {
            "drop_cues": False,
            "eval_strategy": "no",
            "save_strategy": "no",
            "disable_tqdm": True,
        }
        args = InvRatTrainingArguments(folder, seed=seed, gap_weight=gap_weight, num_train_epochs=3, **settings)
        trainer = InvRatTrainer(model, args, None, train, read_split(polluted, "validation"), callbacks=[Scorer()])
        trainer.remove_callback(PrinterCallback)
        trainer.train()
    return found


def lag_costs(bench: Bench) -> str:
    lines = []
    for (name, data), seed in product({"Hotels": HOTELS, "Restaurants": RESTAURANTS}.items(), range(2)):
        offered = [
            epoch
            for weight in GAP_WEIGHTS
            for epoch in saved(
                bench.work_dir / f"constants/{name}-{seed}-{weight}.json",
                partial(checkpoints, bench, data, seed, weight),
            )
        ]
        chosen = [max(offered, key=lambda epoch: epoch[key])["turned"] for key in (*map(str, LAG_COSTS), "turned")]
        lines.append([f"{name}, seed {seed}", *(f"{100 * accuracy:.1f}" for accuracy in chosen)])
    return markdown(["Cost of lag", *map(str, LAG_COSTS), "The best on offer"], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=Path, default=Path("data"))
    parser.add_argument("--work_dir", type=Path, default=Path("runs"))
    parser.add_argument("--glove", required=True)
    options = parser.parse_args()
    datasets.disable_progress_bars()
    bench = Bench(len, options.data_dir, options.work_dir, options.glove)  # it only builds corpora
    for rows in (10_000, None):
        print(f"Training rows: {rows or 'all'}\n\n{bars(bench, replace(DOMAINS, train_rows=rows))}", flush=True)
    print(lag_costs(bench))


if __name__ == "__main__":
    main()
