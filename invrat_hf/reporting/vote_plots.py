"""Give each column's vote against its value, and that of two columns together, as data and as pictures."""

import html
from collections.abc import Iterator
from typing import Any

import numpy as np
from rich.console import RenderableType
from rich.table import Table

from ..model.inputs.table import bin_counts
from ..model.inputs.table_columns import Column, date_after
from ..model.modeling import InvRatModel
from .findings import Findings
from .plot_drawing import Plot
from .terminal import printable, spelled_value

PLOTS = 24  # the most that are drawn


class Votes(Findings):
    """By column, the loudest first: its `values`, for each class their `votes`, and what it votes `together` with.

    That has for each other column ranges of this one's `values` and of the `other_values`, and for each class a table
    of `votes` with a row for each of the first.
    """

    def facts(self) -> Iterator[RenderableType]:
        table = Table("column", "for", "lowest vote", "highest vote")
        for title, term in self._terms():
            for label, votes in term["votes"].items():
                ends = (_vote_at(term, np.array(votes), end) for end in (np.argmin(votes), np.argmax(votes)))
                table.add_row(*map(printable, (title, label, *ends)))
        yield table

    def _terms(self) -> list[tuple[str, dict[str, Any]]]:
        """List each column and each pair once under a title, the loudest first."""
        terms = []
        for name, column in self.items():
            terms.append((f"{name}, alone" if column["together"] else name, column))
            for other, pair in column["together"].items():
                # Of a pair's two tables this takes the taller, whose cells have room for numbers.
                if (len(pair["values"]), name) > (len(pair["other_values"]), other):
                    terms.append((f"{name} and {other}, together", pair | {"names": (name, other)}))
        return sorted(terms, key=lambda titled: -_loudness(titled[1]))

    def plots(self) -> list[tuple[str, str]]:
        """Draw the loudest, all on one scale. Each has a description and a data address."""
        shown = self._terms()[:PLOTS]
        reach = max(np.abs(list(term["votes"].values())).max() for _, term in shown) or 1
        return [(printable(f"The vote of {title}"), Plot(title, term, reach).address()) for title, term in shown]

    def caption(self) -> str:
        """Say how to read the plots."""
        terms = self._terms()
        first, *others = terms[0][1]["votes"]
        unit = "A vote is a class's lead over the mean of the others" if others else f"A plus speaks for {first}"
        sentences = [f"{unit}, in log-odds. All are on one scale, and each step is a range of values."]
        if len(terms) > len(self):
            sentences.append("Where two columns vote together, a row gives each of them half of that vote.")
        if len(terms) > PLOTS:
            sentences.append(f"These are the loudest {PLOTS} of {len(terms):,}.")
        return " ".join(sentences)

    def _repr_html_(self) -> str:
        pictures = "".join(f'<img alt="{html.escape(alt)}" src="{address}">' for alt, address in self.plots())
        return f'<p class="tex2jax_ignore mathjax_ignore">{html.escape(printable(self.caption()))}</p>{pictures}'


def _vote_at(term: dict[str, Any], votes: np.ndarray, flat_place: np.intp) -> str:
    place = np.unravel_index(flat_place, votes.shape)
    values = [term[axis][at] for axis, at in zip(("values", "other_values"), place, strict=False)]
    return f"{votes[place]:+.2f} at {' and '.join(values)}"


def _loudness(term: dict[str, Any]) -> float:
    return max(float(np.std(votes)) for votes in term["votes"].values())


def has_votes(model: InvRatModel) -> bool:
    return model.additive_part is not None


def votes_of(model: InvRatModel) -> Votes:
    """Return votes as calibrated log-odds: of the second of two classes, or of each against the others' mean."""
    config, columns, predictor = model.config, model.additive_part.processor.columns, model.additive_part.predictor
    classes = {name: at for at, name in config.id2label.items() if at > 0 or config.num_labels > 2}

    def leads(stored: Any) -> np.ndarray:
        logits = (stored * predictor.log_gain.exp() * config.logit_scale).detach().float().cpu().numpy()
        return (logits - logits.mean(1, keepdims=True)) * config.num_labels / (config.num_labels - 1)

    def by_class(votes: np.ndarray) -> dict[str, Any]:
        return {name: votes[..., at].tolist() for name, at in classes.items()}

    ends = np.cumsum(bin_counts(columns))[:-1]
    found: list[dict[str, Any]] = []
    for column, votes in zip(columns, np.split(leads(predictor.votes), ends), strict=True):
        values = _values(column)
        own = by_class(votes[: len(values)])
        found.append({"is_ordered": "edges" in column, "values": values, "votes": own, "together": {}})

    groups, size = np.split(predictor.groups.cpu().numpy(), ends), predictor.table.pair_groups
    tables = leads(predictor.pair_votes).reshape(-1, size, size, config.num_labels)
    for (first, second), table in zip(predictor.table.pairs or (), tables, strict=True):
        for one, other, votes in ((first, second, table), (second, first, table.swapaxes(0, 1))):
            down, across = _group_names(found[one], groups[one]), _group_names(found[other], groups[other])
            found[one]["together"][columns[other]["name"]] = {
                "values": list(down.values()),
                "other_values": list(across.values()),
                "votes": by_class(votes[np.ix_(list(down), list(across))]),
            }

    named = [(column["name"], own) for column, own in zip(columns, found, strict=True)]
    named.sort(key=lambda pair: -max(map(_loudness, [pair[1], *pair[1]["together"].values()])))
    return Votes(dict(named))


def _values(column: Column) -> list[str]:
    """Name each bin by its category, or by where its range starts."""
    if "categories" in column:
        return [*map(spelled_value, column["categories"]), "other"]
    starts = [column["range"][0], *(np.floor(column["edges"]) + 1 if column["whole"] else column["edges"])]
    names = [date_after(start) if column.get("is_date") else spelled_value(float(start)) for start in starts]
    if column["has_gaps"]:
        names.append("missing")
    return names


def _group_names(column: dict[str, Any], groups: np.ndarray) -> dict[int, str]:
    """Name the groups into which a column's bins fall where it votes with another."""
    members: dict[int, list[str]] = {}
    for group, value in zip(groups.tolist(), column["values"], strict=False):
        members.setdefault(group, []).append(value)
    names = {}
    for group, values in members.items():
        if len(values) == 1:
            names[group] = values[0]
        else:
            names[group] = f"from {values[0]}" if column["is_ordered"] else "other"
    return names
