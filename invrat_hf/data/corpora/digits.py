"""Pictures made from the user's copies of MNIST and Fashion-MNIST."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from datasets import Dataset, Image

from ...errors import InvRatError, option, require_choice
from ...model.inputs.image_files import open_image
from ..annotations import RATIONALE, SHORTCUT
from ..cells import labels_of
from ..columns import ENV, IMAGE, LABEL, require_column
from ..inputs import png
from ..labels import class_names, label_numbers
from ..planting import agreeing_marks, check_rates
from ..spooling import values
from .base import SPLITS, Corpus, CorpusConfig, RatesConfig, read_splits

SIDE = 28
VALIDATION_SHARE = 0.2
PATCH = 4


class Pictures(NamedTuple):
    pixels: np.ndarray  # (count, SIDE, SIDE)
    labels: np.ndarray


def _read(source: str, seed: int) -> dict[str, Pictures]:
    """Shuffled, with a fifth of the training pictures set aside for validation."""
    splits, read = read_splits(source, (IMAGE, LABEL)), {}
    if "test" not in splits:
        raise InvRatError(f"{source} has no test split. Give a source with the standard train and test splits.")
    classes = dict(enumerate(class_names(labels_of(splits["train"], LABEL))))
    for split in ("train", "test"):
        rows = splits[split]
        images = [open_image(cell) for cell in values(rows, require_column(rows.column_names, IMAGE, "source", source))]
        if {(image.size, image.mode) for image in images} != {((SIDE, SIDE), "L")}:
            raise InvRatError(f"The images of {source} are not all grey and {SIDE} by {SIDE}. Give MNIST's own.")
        order = np.random.default_rng([seed, len(rows)]).permutation(len(rows))
        read[split] = Pictures(np.array(images)[order], np.array(label_numbers(labels_of(rows, LABEL), classes))[order])
    held = int(VALIDATION_SHARE * len(read["train"].labels))
    parts = {"train": slice(held, None), "validation": slice(held)}
    return read | {name: Pictures(*(array[part] for array in read["train"])) for name, part in parts.items()}


def _as_rows(pixels: np.ndarray, columns: dict[str, Any]) -> Dataset:
    images = [{"bytes": png(open_image(picture)), "path": None} for picture in pixels]
    return Dataset.from_dict({IMAGE: images} | columns).cast_column(IMAGE, Image(decode=False))


@dataclass
class PanelsConfig(CorpusConfig):
    source: str = option("", "MNIST: a file, folder or Hub id with image, label and the splits train and test.")
    fashion_source: str = option("", "Fashion-MNIST, in the same form.")
    target: str = option("digit", "Which panel has the label: digit or garment.")


class SwitchingPanels(Corpus):
    """A digit and a garment side by side, in either order. Only one of them bears on the label."""

    BUILDER_CONFIG_CLASS = PanelsConfig
    task = "image-classification"
    credit = (
        "Images and labels of MNIST (LeCun, Cortes and Burges) and Fashion-MNIST (Xiao, Rasul and Vollgraf 2017), "
        "paired as in Senetaire, Garreau, Frellsen and Mattei 2023."
    )

    def make_splits(self) -> dict[str, Dataset]:
        config = self.config
        require_choice("target", config.target, ("digit", "garment"))
        sources = [_read(source, config.seed) for source in (config.source, config.fashion_source)]
        targets, others = sources if config.target == "digit" else sources[::-1]
        return {
            split: self._pair(targets[split], others[split], np.random.default_rng([config.seed, place]))
            for place, split in enumerate(SPLITS)
        }

    def _pair(self, targets: Pictures, others: Pictures, random: np.random.Generator) -> Dataset:
        count = len(targets.labels)
        panels = np.stack([targets.pixels, others.pixels[np.resize(random.permutation(len(others.labels)), count)]])
        sides = random.integers(2, size=count)  # the target's
        pixels = np.concatenate([panels[sides, np.arange(count)], panels[1 - sides, np.arange(count)]], axis=2)
        boxes = [[[SIDE * side, 0, SIDE * (side + 1), SIDE]] for side in sides.tolist()]
        return _as_rows(pixels, {LABEL: targets.labels, RATIONALE: boxes})


@dataclass
class PlantedDigitsConfig(CorpusConfig, RatesConfig):
    label_noise: float = option(0.15, "The share of labels that are flipped, so that the patch has something to add.")


class PlantedDigits(Corpus):
    """Is the digit five or more? A bar in the corner stands or lies with the label, and at test against it."""

    BUILDER_CONFIG_CLASS = PlantedDigitsConfig
    task = "image-classification"
    credit = "Images and labels of MNIST (LeCun, Cortes and Burges), with a task after Arjovsky and others 2019."

    def make_splits(self) -> dict[str, Dataset]:
        config, splits = self.config, {}
        if not 0 <= config.label_noise <= 1:
            raise InvRatError(f"`label_noise` is a share, from 0 to 1, not {config.label_noise}.")
        rates = {split: check_rates(getattr(config, f"{split}_rates")) for split in SPLITS}
        standing = np.repeat([[255, 255, 0, 0]], PATCH, axis=0)
        read = _read(config.source, config.seed)
        for place, split in enumerate(SPLITS):
            (pixels, digits), random = read[split], np.random.default_rng([config.seed, place])
            labels = (digits >= 5) ^ (random.random(len(digits)) < config.label_noise)
            environments, marks = agreeing_marks(labels.astype(int), rates[split], random)
            pixels[:, :PATCH, :PATCH] = np.stack([standing.T, standing])[marks]
            columns = {LABEL: np.array(["low", "high"])[labels.astype(int)].tolist()}
            columns |= {
                ENV: [f"{split}_{environment}" for environment in environments],
                SHORTCUT: [[[0, 0, PATCH, PATCH]]] * len(marks),
            }
            splits[split] = _as_rows(pixels, columns)
        return splits
