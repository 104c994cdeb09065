"""What the functions return: plain dicts and lists that also show themselves, in a terminal and in a notebook."""

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from rich.console import Console, RenderableType
from rich.table import Table

from .terminal import as_flags, printable, spelled_value

CLASSES_SHOWN = 8
ENVIRONMENTS_SHOWN = 20
# Without the classes a notebook would typeset whatever stands between two dollar signs.
_FRAME = '<pre class="tex2jax_ignore mathjax_ignore" style="white-space:pre-wrap">{code}</pre>'


def plain_console(**settings: Any) -> Console:
    """Return a console that reads no markup in what it prints."""
    return Console(highlight=False, markup=False, emoji=False, **settings)


class Findings(dict[str, Any]):
    """The dict that a command prints as JSON. Its `notes` name keywords, where that JSON names flags."""

    def __init__(self, data: Mapping[str, Any], notes: Sequence[str] = (), next_call: str = "") -> None:
        super().__init__(data)
        self.notes, self.next_call = notes, next_call

    def facts(self) -> Iterator[RenderableType]:
        raise NotImplementedError

    def show(self, console: Console | None = None, with_flags: bool = False) -> None:
        console = console or plain_console()
        for fact in self.facts():
            console.print(fact, soft_wrap=isinstance(fact, str))
        for note in self.notes:
            style = "yellow" if note.startswith("Warning") else ""
            console.print(printable(as_flags(note) if with_flags else note), style=style)
        if self.next_call and not with_flags:
            console.print(printable(f"Next: {self.next_call}"), soft_wrap=True)

    def print(self, as_json: bool) -> None:
        """Print the findings as a command does."""
        if as_json:
            print(json.dumps(self, indent=2))
        else:
            self.show(with_flags=True)
            print("Next:", self["next_command"])

    def _repr_html_(self) -> str:
        console = plain_console(file=io.StringIO(), record=True, force_jupyter=False, width=110)
        self.show(console)
        return console.export_html(inline_styles=True, code_format=_FRAME)


class Inspection(Findings):
    def facts(self) -> Iterator[RenderableType]:
        lines = [f"{self['rows']:,} rows, with the columns {', '.join(self['columns'])}"]
        if found := self["read_as"]:
            lines.append("Read with " + ", ".join(f"{name.replace('_', ' ')} {found[name]!r}" for name in found))
        for rows in self["skipped"]:
            lines.append(f"Skipped {rows['count']}: {rows['reason']}, first on line {rows['lines'][0]}")
        yield from map(printable, lines)
        yield from self._of_a_table() if "features" in self else map(printable, self._of_texts())
        if self["labels"]:
            yield _label_table(self)

    def _of_texts(self) -> Iterator[str]:
        words = self["lengths"]["words"]
        yield f"Words per text: {words['min']} to {words['max']}, median {words['median']}, 95% up to {words['p95']}"
        yield f"Rows that repeat a text: {self['duplicates']}"
        yield from (
            f"Rows of {pair['split']} whose text is in {pair['with']}: {pair['rows']}" for pair in self["overlaps"]
        )
        yield from (f"  {row.get('label', '')}: {row['text'][:70]}" for row in self["examples"])

    def _of_a_table(self) -> Iterator[RenderableType]:
        yield f"Rows that repeat another's features: {self['duplicates']}"
        table = Table("feature", "read as", "gaps", "values")
        for feature in self["features"]:
            if "range" in feature:
                held = " to ".join(map(spelled_value, feature["range"]))
            else:
                held = f"{feature['categories']:,}: {', '.join(map(spelled_value, feature['commonest']))}"
            read_as = f"{feature['type']} (?)" if feature["doubts"] else feature["type"]
            gaps = f"{feature['gaps']:.1%}" if feature["gaps"] else ""
            table.add_row(printable(feature["name"][:40]), read_as, gaps, printable(held[:60]))
        yield table


def _label_table(report: dict[str, Any]) -> Table:
    classes, environments = list(report["labels"]), report["environments"]
    hidden = {"classes": len(classes) - CLASSES_SHOWN, "environments": len(environments) - ENVIRONMENTS_SHOWN}
    caption = ", ".join(f"{count} more {kind} under --json" for kind, count in hidden.items() if count > 0)
    table = Table("environment", *(printable(name[:30]) for name in classes[:CLASSES_SHOWN]), "rows", caption=caption)
    groups = [(name, report["labels_by_environment"][name]) for name in islice(environments, ENVIRONMENTS_SHOWN)]
    for name, counts in [*groups, ("(all)", report["labels"])]:
        total = sum(counts.values())
        cells = (f"{counts.get(label, 0):,} ({counts.get(label, 0) / total:.0%})" for label in classes[:CLASSES_SHOWN])
        table.add_row(printable(name[:40]), *cells, f"{total:,}")
    return table
