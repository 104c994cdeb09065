"""Speed on polluted IMDB, beside plain PyTorch and other libraries. Each pair is timed in one process."""

import os
from collections import Counter
from collections.abc import Callable
from functools import partial
from statistics import median
from time import perf_counter
from timeit import repeat
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from common import TINY_BERT, options_parser, polluted_imdb, processor, saved
from speed_rivals import folded_rationalization_epoch, integrated_gradients_per_second
from speed_runs import BATCH, Bench, Stopwatch, time_to_target, tokens_per_second, trainer_for
from threadpoolctl import threadpool_limits

from invrat_hf.model.encoders import gru
from invrat_hf.model.encoders.gru import PLAIN, usable_kernels
from invrat_hf.model.encoders.gru import multiply as real_multiply
from invrat_hf.model.encoders.gru import scan as real_scan
from invrat_hf.model.pipeline import RationaleExtractionPipeline
from invrat_hf.reporting.card import markdown

# The authors' released settings. Their hidden size, 100, counts one direction.
RELEASED_MODEL: dict[str, Any] = {
    "hidden_size": 200,
    "sampler": "penalty",
    "sample_masks": False,
    "continuity_weight": 5.0,
    "shared_trunk": False,
}
RELEASED_TRAINING = {
    "gap_weight": 10,
    "gap_function": "relu",
    "drop_cues": False,
    "schedule": "1:3:3",
    "learning_rate": 1e-3,
}
RELEASED_TRAINING |= {"lr_scheduler_type": "constant", "per_device_train_batch_size": 500, "num_train_epochs": 40}
RELEASED_TOKENS = 300
PATIENCE = 20  # times our time


def training(bench: Bench) -> str:
    paths = [name for name in usable_kernels() if name != "portable" or len(usable_kernels()) == 2]
    rows = []
    for unit, hidden in [("phrase", size) for size in (32, 64, 96, 128, 256)] + [("word", 96)]:
        model = bench.model(unit=unit, hidden_size=hidden)
        # The paths take turns, so that a change in the machine's pace touches all alike.
        rounds = [[tokens_per_second(bench, model, 24, path) for path in paths] for _ in range(3)]
        *fused, plain = map(median, zip(*rounds, strict=True))
        rows.append([unit, hidden, f"{plain:,.0f}", *(f"{rate:,.0f} ({rate / plain:.1f}x)" for rate in fused)])
    return markdown(["unit", "hidden size", "padded nn.GRU, tokens/s", *paths[:-1]], rows)


def accuracy(bench: Bench) -> str:
    rows = bench.splits["train"]
    ours = time_to_target(bench, bench.model(), bench.tokenized(rows), every=2, limit=600)
    cut = bench.tokenized(rows, RELEASED_TOKENS)
    limit = PATIENCE * ours["seconds"]
    released = time_to_target(bench, bench.model(**RELEASED_MODEL), cut, limit / 8, limit, PLAIN, **RELEASED_TRAINING)
    shares = ("accuracy", "bias_highlighted", "flip_rate")
    table = [
        [
            name,
            "yes" if run["reached"] else "not reached",
            f"{run['seconds']:.0f}",
            f"{run['setting_up']:.0f}",
            run["steps"],
            *(f"{run[key]:.1%}" for key in shares),
        ]
        for name, run in (("default recipe", ours), ("released settings, plain PyTorch", released))
    ]
    return markdown(["run", "83%, marker dropped", "seconds", "of them to set up", "steps", *shares], table)


def epoch(bench: Bench) -> str:
    rows, model, watch = bench.rows(32 * BATCH), bench.model(), Stopwatch()
    with trainer_for(model, bench.tokenized(rows), watch, num_train_epochs=1) as trainer:
        ours = watch.setting_up + trainer.train().metrics["train_runtime"]
    rival = folded_rationalization_epoch(model, rows["text"][:], rows["label"][:], BATCH)
    return markdown(
        ["reviews", "ours, s", "pyhighlights FR, s", "ratio"],
        [[len(rows), f"{ours:.1f}", f"{rival:.1f}", f"{rival / ours:.0f}x"]],
    )


def explaining(bench: Bench) -> str:
    model, texts = bench.model(), bench.splits["validation"]["text"][:200]
    extract = RationaleExtractionPipeline(model=model, tokenizer=model.tokenizer, device="cpu")
    ours = len(texts) / median(repeat(lambda: extract(texts), number=1, repeat=5))
    rival = integrated_gradients_per_second(model, texts)
    return markdown(
        ["pipeline, texts/s", "integrated gradients", "ratio"],
        [[f"{ours:.0f}", f"{rival:.1f}", f"{ours / rival:.0f}x"]],
    )


def profile(bench: Bench) -> str:
    """Counts the products that the gradient needs, and not the gates that the kernel computes a second time."""
    square, steps = np.ones((1024, 1024), np.float32), 100
    products = {
        "NumPy": lambda: square @ square,
        "PyTorch": lambda: torch.from_numpy(square) @ torch.from_numpy(square),
    }
    rates = {name: 2 * 1024**3 / min(repeat(product, number=1, repeat=30)) / 1e9 for name, product in products.items()}
    model, spent, counted_operations = bench.model(), Counter[str](), []

    def scan(entry: str, *inputs: torch.Tensor, **others: torch.Tensor) -> None:
        start = perf_counter()
        real_scan(entry, *inputs, **others)
        spent["the kernel: recurrence, gates and pooling"] += round((perf_counter() - start) * 1e6)
        counted_operations.append(
            2 * inputs[1].numel() * int((inputs[-1] - 1).sum()) * (1 if entry == "forward" else 2)
        )

    def multiply(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
        start, product = perf_counter(), real_multiply(left, right)
        spent["the kernel: input weights"] += round((perf_counter() - start) * 1e6)
        counted_operations.append(2 * left.numel() * right.shape[1])
        return product

    watch = Stopwatch()
    with (
        trainer_for(model, bench.rows(steps * BATCH), Stopwatch(), max_steps=steps) as trainer,
        patch.multiple(gru, scan=scan, multiply=multiply),
        torch.profiler.profile(with_flops=True) as profiler,
    ):
        trainer.train()
    with trainer_for(model, bench.rows(steps * BATCH), watch, max_steps=steps) as trainer:
        trainer.train()  # again, without the profiler's own cost

    events = profiler.key_averages()
    groups = {
        "heads and whitening": ("aten::mm", "aten::addmm"),
        "AdamW, clipping and clearing, over the word vectors above all": ("_fused_adam", "vector_norm", "aten::fill_"),
        "reading and padding rows": ("DataLoader",),
    }
    seconds = {title: microseconds / 1e6 for title, microseconds in spent.items()}
    for title, names in groups.items():
        seconds[title] = (
            sum(event.self_cpu_time_total for event in events if any(name in event.key for name in names)) / 1e6
        )
    seconds["the rest, by subtraction: cutting into phrases, sampling, losses, Python"] = watch.seconds - sum(
        seconds.values()
    )
    operations = sum(counted_operations) + sum(
        event.flops for event in events if event.key in groups["heads and whitening"]
    )
    reached = operations / watch.seconds / 1e9
    parts = [[title, f"{spent / steps * 1e3:.0f}", f"{spent / watch.seconds:.0%}"] for title, spent in seconds.items()]
    shares = [[name, f"{rate:.0f}", f"{reached / rate:.0%}"] for name, rate in rates.items()]
    return (
        markdown(["part of a step", "ms", "share"], parts)
        + "\n"
        + markdown(["1024 x 1024 product in", "GFLOP/s", f"a step's {reached:.0f} GFLOP/s is"], shares)
    )


def transformer(bench: Bench) -> str:
    settings: dict[str, dict[str, object]] = {
        "none": {},
        "--bf16": {"bf16": True},
        "--freeze_layers 1": {"freeze_layers": 1},
        "--activation_checkpointing": {"activation_checkpointing": True},
    }
    rates = {
        flags: tokens_per_second(bench, bench.model(TINY_BERT), 12, "", **keywords)
        for flags, keywords in settings.items()
    }
    return markdown(
        ["tiny BERT, flags", "tokens/s"],
        [[flags, f"{rate:,.0f} ({rate / rates['none']:.1f}x)"] for flags, rate in rates.items()],
    )


STUDIES: dict[str, Callable[[Bench], str]] = {
    study.__name__: study for study in (training, accuracy, epoch, explaining, profile, transformer)
}


def main() -> None:
    parser = options_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=STUDIES, default=list(STUDIES))
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    os.environ["RAYON_NUM_THREADS"] = str(options.threads)  # the tokenizer's
    threadpool_limits(options.threads)
    torch.set_num_threads(options.threads)

    work = options.work_dir / f"speed-{options.threads}"
    bench = Bench(polluted_imdb(options.imdb, work / "data"), options.glove)
    print(f"{processor()}, threads: {options.threads}\n")
    for name in options.only:
        print(saved(work / f"{name}.json", partial(STUDIES[name], bench)), flush=True)


if __name__ == "__main__":
    main()
