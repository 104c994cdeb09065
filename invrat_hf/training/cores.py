"""Leave to other programs the cores that they are using.

PyTorch's threads wait for each other after every operation. One that must share its core holds up all the rest.
"""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from time import monotonic, process_time
from typing import Any

import psutil
import torch
from transformers import PreTrainedModel

from ..model.modeling import InvRatModel

logger = logging.getLogger(__name__)

WINDOW = 0.25  # seconds; systems count a core's time in hundredths
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS")
_THREADS_AT_IMPORT = torch.get_num_threads()


@contextmanager
def sharing_cores(model: InvRatModel, must_repeat: bool = False) -> Iterator[None]:
    """While the model works, use no more threads than there are free cores. Their number affects rounding."""
    threads = torch.get_num_threads()
    with ExitStack() as undo:
        if threads > 1 and model.device.type == "cpu" and not (must_repeat or _is_chosen(threads)):
            undo.callback(torch.set_num_threads, threads)
            watch = _Watch(threads)
            for part in (
                own for own in model.modules() if isinstance(own, PreTrainedModel)
            ):  # encoders run before any step
                undo.enter_context(part.register_forward_pre_hook(watch))
        yield


def _is_chosen(threads: int) -> bool:
    """By the user. PyTorch's own choice is the number of cores, or on a Mac that of the fast ones."""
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
