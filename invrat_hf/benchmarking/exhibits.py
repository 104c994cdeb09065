"""A study's tables and plots."""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, Protocol

from ..reporting.markdown import markdown
from .runs import Result


@dataclass(frozen=True)
class Metric:
    title: str
    key: str
    higher_is_better: bool = True
    scale: float = 100

    def of(self, results: Iterable[Result]) -> list[float]:
        return [self.scale * result.scores[self.key] for result in results if result.scores.get(self.key) is not None]

    def summary(self, results: Iterable[Result]) -> str:
        """Over several seeds: the mean, the standard deviation, and the worst in brackets."""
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
