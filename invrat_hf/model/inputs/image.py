"""Images as inputs: pixels in, boxes and overlays out."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ...errors import InvRatError
from .image_files import GREY_MODES, decode_image, open_image, own_size
from .units import ArrayProcessor, Kept, Rationale

logger = logging.getLogger(__name__)

LONGEST_SIDE = 128
SURVEYED = 500  # images, to settle the size and whether there is colour
SURVEYED_FOR_DEPTH = 50  # where the size is settled already
CLIPPED = 0.001  # of an image's pixels at either end of its range, so that a few hot ones do not darken the rest
CUE_SIDE = 4
TINT = (255, 196, 0)
TINT_SHARE = 0.45
FADE = 0.55


class Survey(NamedTuple):
    sizes: list[tuple[int, int]]
    has_colour: bool
    pixel_range: list[int] | None  # black and white in the images of over 8 bits, if there are any


def survey(images: Iterable[Any] | None, count: int = SURVEYED) -> Survey:
    """Look at the first images; and if one has over 8 bits, at all, since a later class may be brighter.

    All get one range, so that scans of 12 bits keep their contrast and a dark one stays darker than a light one.
    """
    sizes, has_colour, ends = [], False, list[int]()
    for place, source in enumerate(() if images is None else images):
        if place >= count and not ends:
            break
        image = decode_image(source, least_side=1)
        if isinstance(image, np.ndarray):
            ends += np.quantile(image, [CLIPPED, 1 - CLIPPED], method="nearest").tolist()
            sizes.append((image.shape[1], image.shape[0]))
            has_colour |= image.ndim == 3
        else:
            sizes.append(own_size(image))
            has_colour |= image.mode not in GREY_MODES
    pixel_range = [min(ends), max(*ends, min(ends) + 255)] if ends else None
    return Survey(sizes, has_colour, pixel_range)


def common_shape(seen: Survey, longest_side: int | None) -> list[int]:
    """Return [channels, height, width]: the commonest size, scaled down if it is large."""
    if not seen.sizes:
        raise InvRatError("The network is shaped to the images: pass the training `images=`.")
    size = Counter(seen.sizes).most_common(1)[0][0]
    longest_side = longest_side or min(max(size), LONGEST_SIDE)
    width, height = (max(round(side * longest_side / max(size)), 1) for side in size)
    if set(seen.sizes) != {(width, height)}:
        logger.warning(f"Images are resized to {width} by {height} pixels. `image_size` sets the longer side.")
    return [3 if seen.has_colour else 1, height, width]


def covered(rationale: Rationale, size: tuple[int, int]) -> np.ndarray:
    """Return a (height, width) mask that is True within the boxes."""
    mask = np.zeros(size[::-1], dtype=bool)
    for left, top, right, bottom in (item["box"] for item in rationale):
        mask[max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)] = True
    return mask


def overlay(image: Any, rationale: Rationale) -> Image.Image:
    """Draw the image with its rationale tinted, and the rest faded."""
    picture = open_image(image).convert("RGB")
    pixels = np.asarray(picture, dtype=np.float32)
    tinted = pixels + TINT_SHARE * (np.array(TINT) - pixels)
    return Image.fromarray(np.where(covered(rationale, picture.size)[..., None], tinted, FADE * pixels).astype("uint8"))


class Picture(NamedTuple):
    """An image at the model's size. A batch of photographs would not fit in memory at their own."""

    source: Any  # as it was given
    size: tuple[int, int]  # its own
    pixels: np.ndarray


class ImageProcessor(ArrayProcessor):
    dtype = "uint8"

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.config.encoder_config.image_shape)

    @property
    def side(self) -> int:
        return self.config.patch_size if self.config.unit == "patch" else 1

    @cached_property
    def unit_of_cell(self) -> Tensor:
        rows, columns = (torch.arange(length) // self.side for length in self.shape[1:])
        return rows[:, None] * (columns[-1] + 1) + columns

    @cached_property
    def unit_of_position(self) -> Tensor:
        return self.unit_of_cell.flatten().repeat(self.shape[0])

    def is_one(self, inputs: Any) -> bool:
        if isinstance(inputs, np.ndarray | Tensor) and inputs.ndim > 1:  # of three axes, one may be a batch of greys
            return inputs.ndim == 2 or (
                inputs.ndim == 3 and (inputs.shape[0] in (1, 3) or inputs.shape[2] in (1, 3, 4))
            )
        is_collection = isinstance(inputs, Iterable | torch.utils.data.Dataset)
        return not is_collection or isinstance(inputs, str | bytes | dict | os.PathLike)

    def pick(self, row: Any, column: str | None) -> Any:
        return row if isinstance(row, dict) and set(row) == {"bytes", "path"} else super().pick(row, column)

    @classmethod
    def hands_on_originals(cls, config: Any) -> bool:
        return False  # a classifier gets the scaled pixels, which lose nothing more

    def load(self, inputs: Sequence[Any]) -> list[Picture]:
        return list(map(self._scaled, inputs))

    @property
    def _least_side(self) -> int | None:
        """The side down to which a file may be shrunk as it is decoded, or None to decode all of it."""
        return None

    def _scaled(self, source: Any) -> Picture:
        channels, height, width = self.shape
        image = open_image(source, self._least_side, self.config.pixel_range)
        mode = "L" if channels == 1 else "RGB"
        return Picture(
            source,
            own_size(image),
            np.asarray((image if image.mode == mode else image.convert(mode)).resize((width, height))),
        )

    def batch(self, loaded: Sequence[Picture]) -> dict[str, Tensor]:
        (channels, height, width), pixels = self.shape, np.stack([picture.pixels for picture in loaded])
        return {"input_values": torch.from_numpy(pixels).reshape(-1, height, width, channels).permute(0, 3, 1, 2)}

    def flatten(self, input_values: Tensor) -> Tensor:
        return super().flatten(input_values) / (1 if input_values.is_floating_point() else 255)

    def rationale(self, loaded: Picture, output: Mapping[str, Tensor], all_units: bool = False) -> Rationale:
        """Return a box per run of kept units in a row, in the caller's own image."""
        side = self.side
        kept, scores = (output[name][::side, ::side].tolist() for name in ("rationale_mask", "rationale_scores"))
        tops, lefts = map(self._edges, self.shape[1:], loaded.size[::-1])
        boxes = []
        for row, line in enumerate(kept):
            columns = range(len(line))
            runs = (
                ([at] for at in columns)
                if all_units
                else (list(run) for on, run in groupby(columns, line.__getitem__) if on)
            )
            for run in runs:
                box = [lefts[run[0]], tops[row], lefts[run[-1] + 1], tops[row + 1]]
                boxes.append({"box": box, "score": sum(scores[row][at] for at in run) / len(run)})
        return boxes

    def _edges(self, length: int, own_length: int) -> list[int]:
        return [round(edge * own_length / length) for edge in (*range(0, length, self.side), length)]

    def mask(self, loaded: Picture, rationale: Rationale) -> Tensor:
        _, height, width = self.shape
        mask = Image.fromarray(covered(rationale, loaded.size)).resize((width, height), Image.Resampling.NEAREST)
        return torch.from_numpy(np.array(mask, dtype=np.int64))

    def snap(self, values: Tensor) -> Tensor:
        return values.clamp(0, 1)

    def natural(self, values: Tensor, kept: Kept | None = None) -> Tensor:
        return values.unflatten(1, self.shape)

    def plain(self, loaded: Sequence[Picture]) -> np.ndarray:
        return self.natural(self.flatten(self.batch(loaded)["input_values"])).numpy()

    def plain_again(self, inputs: Tensor, read: Tensor, kept: Kept | None = None) -> np.ndarray:
        return self.natural(inputs).cpu().numpy()

    def cues(self, inputs: Tensor, rationale_mask: Tensor) -> list[str]:
        """Name, for each channel, the squares of a grid that are mostly kept, and whether they are light or dark."""
        kept = rationale_mask[None].float()
        light = self.natural(self.flatten(inputs[None]))[0] * kept
        kept, light = (torch.nn.functional.avg_pool2d(plane, CUE_SIDE, ceil_mode=True) for plane in (kept, light))
        places, is_light = (kept > 0.25).expand_as(light), light > kept / 2
        colours = ("",) if len(light) == 1 else (" red", " green", " blue")
        return [
            f"{'light' if level else 'dark'}{colours[channel]} at x={column * CUE_SIDE} y={row * CUE_SIDE}"
            for (channel, row, column), level in zip(places.nonzero().tolist(), is_light[places].tolist(), strict=True)
        ]


class PhotographProcessor(ImageProcessor):
    """Reads pictures that are far larger than the encoder takes them."""

    @property
    def _least_side(self) -> int | None:
        return max(self.shape[1:])
