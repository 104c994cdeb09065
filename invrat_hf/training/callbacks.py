"""Watch a run: average the game's terms, warn when they go wrong, show one bar, and leave busy cores alone."""

import logging
import math
import os
import sys
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from statistics import fmean
from time import monotonic, process_time
from typing import Any

import psutil
import torch
from tqdm.auto import tqdm
from transformers import PreTrainedModel, PrinterCallback, Trainer, TrainerCallback
from transformers.trainer import DEFAULT_PROGRESS_CALLBACK

from ..errors import InvRatError
from ..model.encoders.cpu import usable_cores
from ..model.modeling import InvRatModel

logger = logging.getLogger(__name__)


PATIENCE = 50  # batches for which a mask must stay collapsed
COLLAPSED = 0.95
BROKEN_BATCHES = 10  # in a row, with a loss that is not finite. Under `fp16` a few are skipped, and do no harm
NOT_FINITE = "Lower `learning_rate` or `gap_weight`, keep `max_grad_norm` above 0, and prefer `bf16` to `fp16`."
WINDOW = 0.25  # seconds; systems count a core's time in hundredths
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS")
_THREADS_AT_IMPORT = torch.get_num_threads()


def require_finite(model: InvRatModel) -> None:
    """Refuse a model that training has broken, before it is saved."""
    if not all(weight.isfinite().all() for weight in model.parameters()):
        raise InvRatError(f"Training has left weights that are not finite. {NOT_FINITE}")


class Monitor:
    """Keeps the terms of recent batches, to average them for the log and to notice a run that goes wrong."""

    def __init__(self) -> None:
        self._unlogged: defaultdict[str, list[float]] = defaultdict(list)
        self._recent: deque[dict[str, float]] = deque(maxlen=PATIENCE)
        self._warned: set[str] = set()
        self._broken = 0  # batches in a row

    def record(self, terms: dict[str, float], model: InvRatModel, step: int) -> None:
        for name, value in terms.items():
            self._unlogged[name].append(value)
        self._broken = self._broken + 1 if not all(map(math.isfinite, terms.values())) else 0
        if self._broken >= BROKEN_BATCHES:
            raise InvRatError(f"The loss is not finite at step {step + 1}. {NOT_FINITE}")
        self._recent.append(terms)
        if len(self._recent) == PATIENCE:
            self.check_mask(model)

    def check_mask(self, model: InvRatModel) -> None:
        if not self._recent:
            return
        kept, starved = (
            fmean(terms.get(name, 0) for terms in self._recent) for name in ("share_kept", "share_starved")
        )
        if kept > COLLAPSED > model.config.sparsity and model.sampler.has_fixed_size:
            self._warn_once(
                "all", f"The mask has collapsed: it keeps {kept:.0%} of the input. {model.sampler.size_advice}"
            )
        if starved > COLLAPSED:
            self._warn_once("none", f"The mask has collapsed: the generator wants nothing. {model.sampler.size_advice}")

    def averages(self) -> dict[str, float]:
        """The mean of each term since the last call."""
        unlogged, self._unlogged = self._unlogged, defaultdict(list)
        return {name: sum(values) / len(values) for name, values in unlogged.items()}

    def _warn_once(self, trouble: str, message: str) -> None:
        if trouble not in self._warned:
            self._warned.add(trouble)
            logger.warning(message)


class OneBar(TrainerCallback):
    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        is_hidden = args.disable_tqdm or not (state.is_world_process_zero and state.max_steps)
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


@contextmanager
def sharing_cores(model: InvRatModel, must_repeat: bool = False) -> Iterator[None]:
    """While the model works, use no more threads than there are free cores. Their number affects rounding."""
    threads = torch.get_num_threads()
    with ExitStack() as undo:
        if threads > 1 and model.device.type == "cpu" and not (must_repeat or _is_chosen(threads)):
            undo.callback(torch.set_num_threads, threads)
            torch.set_num_threads(most := min(threads, usable_cores()))
            watch = _Watch(most)
            for part in model.modules():
                if isinstance(part, PreTrainedModel):  # a frozen encoder runs outside the model's own `forward`
                    undo.enter_context(part.register_forward_pre_hook(watch))
        yield


def _is_chosen(threads: int) -> bool:
    """Say whether the user chose the threads. PyTorch's choice is the cores, or on a Mac the fast ones."""
    is_usual = sys.platform == "darwin" or threads in (psutil.cpu_count(logical=False), len(_our_cores()))
    return not is_usual or threads != _THREADS_AT_IMPORT or any(map(os.environ.get, THREAD_VARIABLES))


def _our_cores() -> list[int]:
    return list(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def _seconds_of_others() -> float:
    cores = set(_our_cores())
    busy = sum(times.user + times.system for core, times in enumerate(psutil.cpu_times(percpu=True)) if core in cores)
    return float(busy - process_time())


class _Watch:
    def __init__(self, most: int) -> None:
        self._most, self._has_told = most, False
        self._since, self._others = monotonic(), _seconds_of_others()

    @torch.compiler.disable
    def __call__(self, *_: Any) -> None:
        if (now := monotonic()) - self._since < WINDOW:
            return
        others = _seconds_of_others()
        taken = round((others - self._others) / (now - self._since))
        self._since, self._others = now, others
        threads = max(min(len(_our_cores()) - taken, self._most), 1)
        if threads != torch.get_num_threads():
            torch.set_num_threads(threads)
            if not self._has_told:
                logger.info(f"Other programs are busy: {threads} of {self._most} threads are used while they are.")
                self._has_told = True
