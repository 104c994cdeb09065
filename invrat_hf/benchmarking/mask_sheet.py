"""A picture of several models' rationales for the same images."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq

from ..data.columns import IMAGE
from ..modeling import InvRatModel
from ..pipeline import RationaleExtractionPipeline
from .exhibits import save_figure
from .runs import Result

IMAGES = 6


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
            images = pq.read_table(result.corpus / "test.parquet")[IMAGE][:IMAGES].to_pylist()
            extract = RationaleExtractionPipeline(model=InvRatModel.from_pretrained(result.model), device="cpu")
            for panel, answer in zip(panels, extract(images, overlay=True), strict=False):
                panel.imshow(answer["overlay"], interpolation="nearest")
                panel.set(xticks=[], yticks=[])
            panels[0].set_ylabel(result.run.name, rotation=0, ha="right", va="center")
        return save_figure(figure, self.title, folder)
