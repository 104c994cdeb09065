"""A picture of several models' masks for the same images."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from ..data.annotations import RATIONALE
from ..data.columns import IMAGE
from ..model.inputs.image import covered
from ..model.inputs.image_files import open_image
from ..model.modeling import InvRatModel
from ..model.pipeline import RationaleExtractionPipeline
from .exhibits import save_figure
from .runs import Result

IMAGES = 6
# [kept, true]: grey outside the true region and white in it; red for a false discovery and blue for a true one
COLOURS = np.array([[(215, 215, 215), (255, 255, 255)], [(213, 60, 0), (0, 90, 170)]], dtype=np.uint8)


def _painted_masks(result: Result) -> list[np.ndarray]:
    """The images themselves are left out, so that a sheet can be published whatever their licence."""
    rows = pq.read_table(result.corpus / "test.parquet").slice(0, IMAGES).to_pylist()
    extract = RationaleExtractionPipeline(model=InvRatModel.from_pretrained(result.model), device="cpu")
    painted = []
    for row in rows:
        image = open_image(row[IMAGE])
        kept = covered(extract(image)["rationale"], image.size)
        true = covered([{"box": box} for box in row[RATIONALE]], image.size)
        painted.append(COLOURS[kept.astype(int), true.astype(int)])
    return painted


@dataclass
class MaskSheet:
    """A row per run, and a column for each of the first test images."""

    title: str
    results: Sequence[Result]

    def write(self, folder: Path) -> str:
        from matplotlib.figure import Figure  # optional

        if not self.results:
            return ""
        figure = Figure(figsize=(1.5 * IMAGES + 1.5, 0.85 * len(self.results) + 0.4), layout="constrained")
        for panels, result in zip(figure.subplots(len(self.results), IMAGES, squeeze=False), self.results, strict=True):
            for panel, mask in zip(panels, _painted_masks(result), strict=False):
                panel.imshow(mask, interpolation="nearest")
                panel.set(xticks=[], yticks=[])
            panels[0].set_ylabel(result.run.name, rotation=0, ha="right", va="center")
        return save_figure(figure, self.title, folder)
