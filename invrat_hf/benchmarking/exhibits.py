"""What a study shows: tables, plots, sheets of masks and model cards."""

import fnmatch
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from glob import escape
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, Protocol

import numpy as np
import pyarrow.parquet as pq

from ..data.columns import IMAGE
from ..data.corpora import CORPORA
from ..data.spans import RATIONALE
from ..model.configuration import InvRatConfig
from ..model.encoders.gru import GRUEncoderConfig
from ..model.inputs.image import covered
from ..model.inputs.image_files import open_image
from ..model.modeling import InvRatModel
from ..model.pipeline import RationaleExtractionPipeline
from ..reporting.card import markdown, model_card
from .bench import Result

IMAGES = 6
# [kept, true]: grey outside the true region and white in it; red for a false discovery and blue for a true one
COLOURS = np.array([[(215, 215, 215), (255, 255, 255)], [(213, 60, 0), (0, 90, 170)]], dtype=np.uint8)


@dataclass(frozen=True)
class Metric:
    title: str
    key: str
    higher_is_better: bool = True
    scale: float = 100

    def of(self, results: Iterable[Result]) -> list[float]:
        return [self.scale * result.scores[self.key] for result in results if result.scores.get(self.key) is not None]

    def summary(self, results: Iterable[Result]) -> str:
        """Summarise several seeds: the mean, the standard deviation, and the worst in brackets."""
        values = self.of(results)
        if len(values) < 2:
            return "".join(f"{value:.1f}" for value in values)
        return f"{fmean(values):.1f} ± {stdev(values):.1f} ({(min if self.higher_is_better else max)(values):.1f})"


@dataclass(frozen=True)
class Spread(Metric):
    """The standard deviation over the scores whose names match `key`, a pattern."""

    def of(self, results: Iterable[Result]) -> list[float]:
        groups = ([result.scores[name] for name in fnmatch.filter(result.scores, self.key)] for result in results)
        return [self.scale * stdev(scores) for scores in groups if len(scores) > 1]


ACCURACY = Metric("Accuracy", "test_accuracy")
VALIDATION = Metric("Validation", "eval_accuracy")
MINUTES = Metric("Minutes", "train_runtime", higher_is_better=False, scale=1 / 60)


class Exhibit(Protocol):
    def write(self, folder: Path) -> str:
        """Save any file of its own, and return its Markdown."""


@dataclass
class Table:
    title: str
    results: Sequence[Result]
    metrics: Sequence[Metric]

    def write(self, folder: Path) -> str:
        rows = [
            [name, len(points), *(metric.summary(points) for metric in self.metrics)]
            for name, points in by_name(self.results).items()
        ]
        return f"## {self.title}\n\n" + markdown(["Run", "Seeds", *(metric.title for metric in self.metrics)], rows)


@dataclass
class Plot:
    """A panel per metric and a line per series, through the means; each seed is a dot."""

    title: str
    x_label: str
    series: Mapping[str, Mapping[Any, Sequence[Result]]]  # each one's results at each x
    metrics: Sequence[Metric]
    joined: bool = True

    def write(self, folder: Path) -> str:
        from matplotlib.figure import Figure  # optional

        figure = Figure(figsize=(4.5 * len(self.metrics), 3.4), layout="constrained")
        for panel, metric in zip(figure.subplots(1, len(self.metrics), squeeze=False)[0], self.metrics, strict=True):
            for place, (name, points) in enumerate(self.series.items()):
                seeds = {x: values for x, by_seed in points.items() if (values := metric.of(by_seed))}
                style: dict[str, Any] = {"color": f"C{place}", "marker": "osD^v<>"[place % 7]}
                means = [fmean(values) for values in seeds.values()]
                panel.plot(list(seeds), means, label=name, linestyle="-" if self.joined else "", **style)
                for x, values in seeds.items():
                    panel.scatter([x] * len(values), values, s=10, alpha=0.5, **style)
            panel.set(xlabel=self.x_label, ylabel=f"{metric.title}, %")
            panel.grid(alpha=0.3)
        if len(self.series) > 1:
            figure.axes[0].legend()
        return save_figure(figure, self.title, folder)


def save_figure(figure: Any, title: str, folder: Path) -> str:
    figure.suptitle(title)
    name = re.sub(r"\W+", "-", title.lower()) + ".png"
    figure.savefig(folder / name, dpi=100)
    return f"![{title}]({name})\n"


def by_name(results: Iterable[Result]) -> dict[str, list[Result]]:
    groups = defaultdict(list)
    for result in results:
        groups[result.run.name].append(result)
    return groups


@dataclass
class Card:
    """The model card of the first seed of the run named `run`, if that has been done."""

    name: str
    study: str
    results: Sequence[Result]
    run: str
    command: str = "invrat benchmark"  # that runs the study

    def write(self, folder: Path) -> str:
        result = next((done for done in self.results if done.run.name == self.run), None)
        if result is None:
            return ""
        config = InvRatConfig.from_pretrained(result.model)
        dataset = next(name for name, builder in CORPORA.items() if issubclass(builder, result.run.data.builder))
        words = [*self.command.split(), self.study, "--only", escape(self.run), "--data_dir", "DATA"]
        if isinstance(config.encoder_config, GRUEncoderConfig):
            words += ["--embeddings", "glove.6B.100d.txt"]
        sections = [
            model_card(self.name, config, result.scores, datasets=dataset),
            f"## Data\n\n{result.run.data.builder.credit}\n",
            "## Rebuilding it\n",
            f"The weights are not published. This trains them into `runs/runs/{result.run.key}/model`:\n",
            f"```bash\n{shlex.join(words)}\n```\n",
        ]
        (folder / f"{self.name}.md").write_text("\n".join(sections), encoding="utf-8")
        return f"[The card of {self.name}]({self.name}.md)\n"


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
