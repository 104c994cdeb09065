"""Training with one progress bar and no dicts of metrics. Those still reach the trainer's state and any tracker."""

from typing import Any

from tqdm.auto import tqdm
from transformers import PrinterCallback, Trainer, TrainerCallback
from transformers.trainer import DEFAULT_PROGRESS_CALLBACK


class OneBar(TrainerCallback):
    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        is_hidden = args.disable_tqdm or not state.is_world_process_zero
        self.bar = tqdm(
            total=state.max_steps, initial=state.global_step, desc="Training", unit=" steps", disable=is_hidden
        )

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.bar.update()

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self.bar.close()


def show_one_bar(trainer: Trainer) -> None:
    for printer in (PrinterCallback, DEFAULT_PROGRESS_CALLBACK):  # in a notebook the second is a table
        trainer.remove_callback(printer)
    trainer.add_callback(OneBar())
