"""One short run of the GRU, for laptop.py. It prints its times as JSON, and uses only what every release has."""

import json
import sys
import tempfile
from time import perf_counter
from typing import Any

import datasets
from transformers import PrinterCallback, TrainerCallback, set_seed

from invrat_hf import InvRatModel, InvRatTrainer, InvRatTrainingArguments

WARM_UP = 10


class Clock(TrainerCallback):
    def __init__(self) -> None:
        self.ends: list[float] = []

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.ends.append(perf_counter())


def main(file: str, glove: str) -> None:
    datasets.disable_progress_bars()
    set_seed(0)
    rows, clock = datasets.Dataset.from_parquet(file), Clock()
    model = InvRatModel.from_encoder("gru", texts=rows["text"][:], embeddings=glove)
    rows = rows.map(lambda batch: model.tokenizer(batch["text"]), batched=True, remove_columns="text")
    with tempfile.TemporaryDirectory() as folder:
        args = InvRatTrainingArguments(
            folder, use_cpu=True, num_train_epochs=2, validation_share=0, save_strategy="no", disable_tqdm=True
        )
        start = perf_counter()
        trainer = InvRatTrainer(model, args, train_dataset=rows, callbacks=[clock])
        setting_up = perf_counter() - start
        trainer.remove_callback(PrinterCallback)
        trainer.train()
    step = (clock.ends[-1] - clock.ends[WARM_UP]) / (len(clock.ends) - 1 - WARM_UP)
    print(json.dumps({"step": step, "setting_up": setting_up, "whole": clock.ends[-1] - start}))


if __name__ == "__main__":
    main(*sys.argv[1:])
