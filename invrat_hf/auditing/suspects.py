"""All that an audit finds in labelled texts."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from datasets import Dataset

from ..data.cells import categories
from ..data.columns import ENV, LABEL, TEXT
from ..data.splits import row_keys
from ..data.spooling import values
from .evidence import CONTEXT, EXAMPLES, Evidence
from .resting import accuracy_resting
from .traits import trait_suspects
from .wordings import Finding, Wordings


def find_suspects(
    wordings: Wordings, top: int, on_model: Callable[[list[Finding]], dict[str, Any]] | None = None
) -> dict[str, Any]:
    """Columns of the evidence's rows besides the standard ones are tested too. `on_model` is `try_on_model`."""
    evidence, findings = wordings.evidence, wordings.suspects(top)
    stable = wordings.the_same_everywhere(findings, top)
    resting = accuracy_resting(evidence, [finding.cues for finding in findings + stable])
    described = [
        wordings.describe(finding) | {"accuracy_resting": lost}
        for finding, lost in zip(findings + stable, resting, strict=True)
    ]
    tried = {} if on_model is None else on_model(findings + stable)
    for suspect, outcome in zip(described, tried.pop("outcomes", ()), strict=False):
        suspect |= outcome
    return {
        "suspects": described[: len(findings)],
        "other_suspects": described[len(findings) :] + trait_suspects(evidence, _columns(evidence), wordings.rate),
        "likely_causes": wordings.causes(top),
        "weighs_meanings": bool(wordings.links.vectors),
        "compares_environments": wordings.compares_environments,
        "rows": len(evidence.rows),
        "totals": evidence.named(evidence.totals),
        "cues_tested": len(evidence.cues),
        "false_discovery_rate": wordings.rate,
    } | tried


def _columns(evidence: Evidence) -> dict[str, list[str | None]]:
    rows = evidence.rows
    plain = [field.name for field in rows.data.schema if not pa.types.is_nested(field.type)]
    return {name: categories(rows, name, "the data", quiet=True) for name in plain if name not in (TEXT, LABEL, ENV)}


def conflicting_duplicates(rows: Dataset) -> dict[str, Any]:
    """The texts that occur with more than one label."""
    keys, labels = row_keys(rows), defaultdict(set)
    for key, label in zip(keys.tolist(), values(rows, LABEL), strict=True):
        labels[key].add(label)
    torn = [key for key, found in labels.items() if len(found) > 1]
    examples = [
        {"text": rows[int((keys == key).argmax())][TEXT][: 3 * CONTEXT], "labels": sorted(labels[key])}
        for key in torn[:EXAMPLES]
    ]
    return {"texts": len(torn), "rows": int(np.isin(keys, torn).sum()), "examples": examples}
