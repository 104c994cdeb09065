"""What a user should know of their labels and environments before training."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from .labels import MAX_CLASSES, SAY_WHICH, joins_others

MAX_ENVIRONMENTS = 1000
FEW_ROWS, FEW_WITH_LABEL = 100, 10
MIX_DIFFERENCE = 0.1  # in a class's share of an environment
NAMES_SHOWN = 5


def too_many_environments(count: int, rows: int) -> bool:
    return count > min(MAX_ENVIRONMENTS, max(rows / 2, 2))


def label_warnings(labels: Sequence[str], environments: Sequence[str | None], balanced: bool = False) -> list[str]:
    """Warnings about these rows. `environments` is empty if there are none. `balanced` is `balance_labels`."""
    warnings, classes = [], Counter(labels)
    if rare := [name for name, size in classes.items() if size < 3 and size < max(classes.values()) / 2.5]:
        warnings.append(f"The labels {_listed(rare)} have under 3 rows each. Are they typing errors, or totals?")
    if joined := [name for name in classes if joins_others(name, classes, r"\+")]:
        warnings.append(f"Each of {_listed(joined)} is taken for one class, and looks like several labels. {SAY_WHICH}")
    pairs = Counter(pair for pair in zip(environments, labels, strict=False) if pair[0] is not None)
    sizes = Counter(name for name in environments if name is not None)
    if not 1 < len(sizes) <= MAX_ENVIRONMENTS or not 1 < len(classes) <= MAX_CLASSES or not pairs:
        return warnings

    table = np.array([[pairs[name, label] for label in classes] for name in sizes])
    table = table[:, table.any(0)]
    if tiny := [name for name, size in sizes.items() if size < min(FEW_ROWS, max(sizes.values()) / 10)]:
        warnings.append(
            f"The environments {_listed(tiny)} are tiny, under {FEW_ROWS} rows each, and will mostly add noise. "
            f"Merge them with `env_min_rows={FEW_ROWS}`."
        )
    shares, overall = table / table.sum(1, keepdims=True), table.sum(0) / table.sum()
    if 1 - table.max(1).sum() / table.sum() < 0.1 * (1 - overall.max()):
        warnings.append(
            "The environment is the label, or nearly: knowing it leaves nothing for the words to explain. "
            "Choose an `env_column` in each of whose values every class occurs."
        )
    elif not balanced and np.ptp(shares, axis=0).max() > MIX_DIFFERENCE and _is_beyond_chance(table):
        warnings.append(
            "The mix of labels differs between environments, which rewards words that reveal the environment. If "
            "that comes from how the rows were collected, train with `balance_labels`; if it comes from the cause "
            "itself, do not."
        )
    return warnings


def _is_beyond_chance(table: np.ndarray) -> bool:
    from scipy.stats import chi2_contingency  # slow to import, and seldom needed

    return bool(chi2_contingency(table, correction=False).pvalue < 0.001)


def label_set_warnings(counts: Mapping[str, int]) -> list[str]:
    """From the number of rows with each of several labels."""
    rare = [name for name, count in counts.items() if count < FEW_WITH_LABEL]
    return [f"The labels {_listed(rare)} have under {FEW_WITH_LABEL} rows each, too few to learn from."] * bool(rare)


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN} more" * (len(names) > NAMES_SHOWN)
    return ", ".join(repr(name[:60]) for name in names[:NAMES_SHOWN]) + more
