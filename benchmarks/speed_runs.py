"""Timed runs of the product, for speed.py."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter
from typing import Any
from unittest.mock import patch

from datasets import Dataset, DatasetDict
from transformers import PrinterCallback, TrainerCallback, set_seed

from invrat_hf import InvRatModel, InvRatTrainer, InvRatTrainingArguments
from invrat_hf.data.columns import Columns
from invrat_hf.evaluation.answers import Answers
from invrat_hf.evaluation.scoring import score
from invrat_hf.model.pipeline import RationaleExtractionPipeline

BATCH = 64


@dataclass
class Bench:
    splits: DatasetDict
    glove: str

    def __post_init__(self) -> None:
        self.tokenizer: Any = InvRatModel.from_encoder(
            texts=self.splits["train"]["text"][:], embeddings=self.glove
        ).tokenizer

    def model(self, encoder: str = "gru", **settings: Any) -> InvRatModel:
        set_seed(0)
        start: dict[str, Any] = {"embeddings": self.glove, "tokenizer": self.tokenizer} if encoder == "gru" else {}
        return InvRatModel.from_encoder(encoder, num_labels=2, **start, **settings)

    def rows(self, count: int) -> Dataset:
        return self.splits["train"].select(range(count))

    def tokenized(self, rows: Dataset, most: int | None = None) -> Dataset:
        """So that no timed run pays for tokenizing, whatever the cache holds."""
        return rows.map(
            lambda row: {"input_ids": self.tokenizer(row["text"])["input_ids"][:most]}, remove_columns="text"
        )


class Stopwatch(TrainerCallback):
    """Times the steps after `warm_up`. `check`, which is not timed, may stop the run by returning true."""

    def __init__(self, warm_up: int = 0, check: Callable[[int, float], bool] | None = None) -> None:
        self.warm_up, self.check = warm_up, check
        self.seconds = self.resumed = 0.0
        self.setting_up = 0.0  # building the trainer, which screens the rows for cues
        self.tokens = self.steps = 0

    def count(self, _: Any, __: Any, inputs: dict[str, Any]) -> None:
        if "objective" in inputs and self.steps >= self.warm_up:
            self.tokens += int(inputs["attention_mask"].sum())

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        self.resumed = perf_counter()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.steps += 1
        if self.steps > self.warm_up:
            self.seconds += perf_counter() - self.resumed
        if self.check and self.check(self.steps, self.setting_up + self.seconds):
            control.should_training_stop = True
        self.resumed = perf_counter()


@contextmanager
def trainer_for(
    model: InvRatModel, rows: Dataset, watch: Stopwatch, kernel: str = "", **arguments: Any
) -> Iterator[InvRatTrainer]:
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, INVRAT_KERNEL=kernel):
        args = InvRatTrainingArguments(
            folder, use_cpu=True, validation_share=0, save_strategy="no", disable_tqdm=True, **arguments
        )
        start = perf_counter()
        trainer = InvRatTrainer(model, args, train_dataset=rows, callbacks=[watch])
        watch.setting_up = perf_counter() - start
        trainer.remove_callback(PrinterCallback)
        with model.register_forward_pre_hook(watch.count, with_kwargs=True):
            yield trainer


def tokens_per_second(bench: Bench, model: InvRatModel, steps: int, kernel: str = "", **arguments: Any) -> float:
    watch = Stopwatch(warm_up=steps // 4)
    with trainer_for(model, bench.rows(steps * BATCH), watch, kernel, max_steps=steps, **arguments) as trainer:
        trainer.train()
    return watch.tokens / watch.seconds


def time_to_target(
    bench: Bench, model: InvRatModel, rows: Dataset, every: float, limit: float, kernel: str = "", **arguments: Any
) -> dict[str, Any]:
    """Time to set up and train until validation, scored `every` so many seconds, is at 83% with the marker dropped."""
    last: dict[str, Any] = {"seconds": 0.0}

    def check(steps: int, seconds: float) -> bool:
        if seconds < min(last["seconds"] + every, limit):
            return False
        with patch.dict(os.environ, INVRAT_KERNEL=""):
            extract = RationaleExtractionPipeline(model=model.eval(), tokenizer=model.tokenizer, device="cpu")
            scores = score(Answers.to(extract, bench.splits["validation"], Columns(), "validation"))
        reached = scores["accuracy"] >= 0.83 and scores["bias_highlighted"] <= 0.005 and scores["flip_rate"] <= 0.01
        last.update(scores, seconds=seconds, steps=steps, reached=reached)
        return reached or seconds >= limit

    watch = Stopwatch(check=check)
    with trainer_for(model, rows, watch, kernel, **arguments) as trainer:
        trainer.train()
    return last | {"setting_up": watch.setting_up}
