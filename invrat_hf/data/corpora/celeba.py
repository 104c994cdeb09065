"""Smiles, from the user's own copy of CelebA."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Dataset, Features, Image, List, Value

from ...errors import InvRatError
from ...model.inputs.image_files import open_image
from ..annotations import RATIONALE
from ..columns import IMAGE, LABEL
from ..inputs import png
from ..spooling import spool_rows
from .base import SPLITS, Corpus

ALIGNED, CROP = (178, 218), (25, 45, 153, 173)
SIDE = CROP[2] - CROP[0]
LENGTH = 1.8  # of the mouth's rectangle, in distances between its corners; its height is 1
MOUTH = ("leftmouth_x", "leftmouth_y", "rightmouth_x", "rightmouth_y")
FEATURES = Features({IMAGE: Image(decode=False), LABEL: Value("string"), RATIONALE: List(List(Value("int32")))})


class CelebaSmile(Corpus):
    """Does the face smile? The true mask is a rectangle around the mouth."""

    task = "image-classification"
    credit = "Images, attributes and landmarks of CelebA (Liu, Luo, Wang and Tang 2015), as its annotators gave them."
    may_be_shared, suits_defaults = False, True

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
    offsets = np.stack(np.meshgrid(np.arange(SIDE), np.arange(SIDE)), -1) - corners.mean(0)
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
