"""The parts in which each kind of input's rationales are counted: words, columns or pixels."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from ..data.columns import IMAGE, TABLE, TEXT
from ..model.inputs.units import Processor, Rationale
from .rationales import TOKEN, runs_of, token_mask

BINS = 10  # of a mask's positions


class Parts(ABC):
    """Turns the rationale of one input, as a pipeline is `given` it, into what the scores and checks count."""

    beside_the_mask: ClassVar[str]  # what the first number of an `outline` lets a probe go by

    @abstractmethod
    def mask(self, processor: Processor, given: Any, rationale: Rationale) -> np.ndarray:
        """Return 0 or 1 for each part."""

    @abstractmethod
    def cues(self, processor: Processor, given: Any, rationale: Rationale) -> list[str]:
        """List the rationale's words, or what stands for them."""

    @abstractmethod
    def moved(self, processor: Processor, random: np.random.Generator, loaded: Any, rationale: Rationale) -> Tensor:
        """Return a model's mask of the same size and shape at a random place. Words and patches stay whole."""

    @abstractmethod
    def outline(self, mask: np.ndarray) -> list[float]:
        """Sum up a mask's size and place in a few numbers. The first is no part of the mask."""


class Words(Parts):
    beside_the_mask = "length"

    def mask(self, processor: Processor, given: Any, rationale: Rationale) -> np.ndarray:
        return np.array(token_mask(given, rationale), dtype=np.int8)

    def cues(self, processor: Processor, given: Any, rationale: Rationale) -> list[str]:
        return [word.casefold() for span in rationale for word in TOKEN.findall(span["text"])]

    def moved(self, processor: Processor, random: np.random.Generator, loaded: Any, rationale: Rationale) -> Tensor:
        words, kept = list(TOKEN.finditer(loaded.text)), token_mask(loaded.text, rationale)
        runs = runs_of(np.roll(kept, random.integers(max(len(kept), 1))).tolist())
        spans = [{"start": words[start].start(), "end": words[end - 1].end()} for start, end in runs]
        return processor.mask(loaded, spans)

    def outline(self, mask: np.ndarray) -> list[float]:
        size = [mask.sum() / max(len(mask), 1), len(runs_of(mask.tolist())), mask.sum()]
        shares = (band.sum() / max(len(band), 1) for band in np.array_split(mask, BINS))
        return [len(mask), *size, mask[:1].sum(), mask[-1:].sum(), *shares]


class Cells(Parts):
    """A row's columns."""

    beside_the_mask = "chance"

    def mask(self, processor: Processor, given: Any, rationale: Rationale) -> np.ndarray:
        return processor.mask(processor.load([given])[0], rationale).numpy().astype(np.int8)

    def cues(self, processor: Processor, given: Any, rationale: Rationale) -> list[str]:
        loaded = processor.load([given])
        return processor.cues(processor.batch(loaded)["input_values"][0], processor.mask(loaded[0], rationale))

    def moved(self, processor: Processor, random: np.random.Generator, loaded: Any, rationale: Rationale) -> Tensor:
        mask, side = processor.mask(loaded, rationale), getattr(processor, "side", 1)
        shifts = [side * int(random.integers(-(-length // side))) for length in mask.shape]
        return mask.roll(shifts, list(range(mask.ndim)))

    def outline(self, mask: np.ndarray) -> list[float]:
        return [0, *mask]


class Pixels(Cells):
    def outline(self, mask: np.ndarray) -> list[float]:
        down, across = (min(BINS // 2, length) for length in mask.shape)
        bands = np.array_split(mask, down)
        return [0, *(block.mean() for band in bands for block in np.array_split(band, across, axis=1))]


PARTS: dict[str, Parts] = {TEXT: Words(), TABLE: Cells(), IMAGE: Pixels()}
