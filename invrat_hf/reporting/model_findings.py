"""What the functions that run a model return."""

import html
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from rich.console import RenderableType
from rich.table import Table

from ..evaluation.verdict import in_words
from .findings import Findings
from .highlights import Highlight
from .terminal import printable

RESULTS_SHOWN = 20


class Scores(Findings):
    def facts(self) -> Iterator[RenderableType]:
        yield from map(printable, in_words(self.get("verdict", {})))
        table = Table("metric", "value")
        for name, value in self.items():
            if isinstance(value, float):
                table.add_row(printable(name), f"{value:.4g}")
        yield table


class Explanations(list[dict[str, Any]]):
    """The pipeline's result for each input. A notebook highlights the first."""

    def __init__(self, results: Iterable[dict[str, Any]], highlights: Iterable[Highlight] = ()) -> None:
        super().__init__(results)
        self._shown = list(islice(highlights, RESULTS_SHOWN))

    def _repr_html_(self) -> str:
        paragraphs = [shown._repr_html_() for shown in self._shown]
        if len(self) > len(self._shown):
            paragraphs.append(f"<p>and {len(self) - len(self._shown):,} more</p>")
        return "".join(paragraphs)


@dataclass(frozen=True)
class Report(os.PathLike[str]):
    """A page, and where it was written. A notebook shows it in a frame."""

    path: Path
    html: str = field(repr=False)

    def __fspath__(self) -> str:
        return str(self.path)

    def _repr_html_(self) -> str:
        page = html.escape(self.html)
        return (
            f'<iframe sandbox="allow-scripts allow-downloads" style="width:100%;height:45em" srcdoc="{page}"></iframe>'
        )
