"""Corpora of images: digits in panels or with a planted mark, and smiles from the user's own CelebA."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from datasets import Dataset, Features, Image, List, Value

from ...errors import InvRatError, option, require_choice
from ...model.inputs.image_files import open_image
from ..cells import labels_of
from ..columns import ENV, IMAGE, LABEL, require_column
from ..labels import class_names, label_numbers
from ..layouts import png
from ..planting import agreeing_marks, check_rates
from ..spans import RATIONALE, SHORTCUT
from ..spooling import spool_rows, values
from .base import SPLITS, Corpus, CorpusConfig, RatesConfig, read_splits

SIDE = 28
VALIDATION_SHARE = 0.2
PATCH = 4
ALIGNED = (178, 218)
CROP = (25, 45, 153, 173)
FACE_SIDE = CROP[2] - CROP[0]
LENGTH = 1.8  # of the mouth's rectangle, in distances between its corners; its height is 1
MOUTH = ("leftmouth_x", "leftmouth_y", "rightmouth_x", "rightmouth_y")
FEATURES = Features({IMAGE: Image(decode=False), LABEL: Value("string"), RATIONALE: List(List(Value("int32")))})


class Pictures(NamedTuple):
    pixels: np.ndarray  # (count, SIDE, SIDE)
    labels: np.ndarray


def _read(source: str, seed: int) -> dict[str, Pictures]:
    """Read and shuffle the pictures, and set a fifth of the training ones aside for validation."""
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


class CelebaSmile(Corpus):
    """Does the face smile? The true mask is a rectangle around the mouth."""

    task = "image-classification"
    credit = "Images, attributes and landmarks of CelebA (Liu, Luo, Wang and Tang 2015), as its annotators gave them."
    may_be_shared = False
    suits_defaults = True

    def make_splits(self) -> dict[str, Dataset]:
        folder = Path(self.config.source)
        smiles = _table(folder, "list_attr_celeba", ("Smiling",))
        mouths = _table(folder, "list_landmarks_align_celeba", MOUTH)
        parts = _table(folder, "list_eval_partition", ("partition",))
        pictures = {path.name: path for path in folder.glob("**/img_align_celeba/*.jpg")}
        for table, what in ((smiles, "attributes"), (mouths, "landmarks"), (pictures, "picture in img_align_celeba")):
            if missing := parts.keys() - table.keys():
                raise InvRatError(f"{folder} has no {what} for {min(missing)}. Give a whole copy of CelebA.")

        def rows(place: int) -> Iterator[dict[str, Any]]:
            for name in (name for name, partition in parts.items() if partition == [place]):
                image = open_image(pictures[name])
                if image.size != ALIGNED:
                    raise InvRatError(f"{pictures[name]} is not {ALIGNED[0]} by {ALIGNED[1]}. Give the aligned images.")
                yield {
                    IMAGE: {"bytes": png(image.crop(CROP)), "path": None},
                    LABEL: "smiling" if smiles[name] == [1] else "not smiling",
                    RATIONALE: mouth_boxes(np.reshape(mouths[name], (2, 2)) - CROP[:2]),
                }

        return {split: spool_rows(rows(place), FEATURES) for place, split in enumerate(SPLITS)}


def mouth_boxes(corners: np.ndarray) -> list[list[int]]:
    """The rectangle, which tilts with the mouth, as a box per row of pixels. `corners` are two (x, y)."""
    along = corners[1] - corners[0]
    offsets = np.stack(np.meshgrid(np.arange(FACE_SIDE), np.arange(FACE_SIDE)), -1) - corners.mean(0)
    reach = along @ along / 2
    inside = (
        (np.abs(offsets @ along) <= LENGTH * reach) & (np.abs(offsets @ [-along[1], along[0]]) <= reach) & (reach > 0)
    )
    rows = ((top, np.flatnonzero(line).tolist()) for top, line in enumerate(inside))
    return [[columns[0], top, columns[-1] + 1, top + 1] for top, columns in rows if columns]


def _table(folder: Path, stem: str, wanted: tuple[str, ...]) -> dict[str, list[int]]:
    """The authors' text file, or its common CSV copy: a picture's name, then numbers."""
    path = next((path for suffix in ("txt", "csv") for path in sorted(folder.glob(f"**/{stem}.{suffix}"))), None)
    if path is None:
        raise InvRatError(f"There is no {stem}.txt in {folder}. Give `source` the folder of your copy of CelebA.")
    try:
        lines = [line.replace(",", " ").split() for line in path.read_text(encoding="utf-8-sig").splitlines()]
        rows = [fields for fields in lines if fields and fields[0].endswith(".jpg")]
        header = next((fields for fields in lines[:2] if wanted[0] in fields), list(wanted))
        places = [header.index(name) - len(header) for name in wanted]  # from the end: the first may have no name
        return {
            fields[0]: [int(fields[1:][place]) for place in places] for fields in rows if len(fields) >= len(header)
        }
    except (ValueError, IndexError) as error:
        raise InvRatError(f"Could not read {', '.join(wanted)} from {path} ({error}). Give the original.") from error
