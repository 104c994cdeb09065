"""What a user should know of their labels and environments before training."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc

from .labels import MAX_CLASSES

MAX_ENVIRONMENTS = 1000
FEW_ROWS = 100
MIX_DIFFERENCE = 0.1  # in a class's share of an environment
NAMES_SHOWN = 5


def too_many_environments(count: int, rows: int) -> bool:
    return count > min(MAX_ENVIRONMENTS, max(rows / 2, 2))


def survey(labels: Sequence[str], environments: Sequence[str | None], balanced: bool = False) -> list[str]:
    """Warnings about these rows. `environments` is empty if there are none. `balanced` is --balance_labels."""
    warnings, classes = [], Counter(labels)
    if rare := [name for name, size in classes.items() if size < 3 and size < max(classes.values()) / 2.5]:
        warnings.append(f"The labels {_listed(rare)} have under 3 rows each. Are they typing errors, or totals?")
    pairs = Counter(pair for pair in zip(environments, labels, strict=False) if pair[0] is not None)
    sizes = Counter(name for name in environments if name is not None)
    if not 1 < len(sizes) <= MAX_ENVIRONMENTS or not 1 < len(classes) <= MAX_CLASSES or not pairs:
        return warnings

    table = np.array([[pairs[name, label] for label in classes] for name in sizes])
    table = table[:, table.any(0)]
    if tiny := [name for name, size in sizes.items() if size < min(FEW_ROWS, max(sizes.values()) / 10)]:
        warnings.append(
            f"The environments {_listed(tiny)} are tiny, under {FEW_ROWS} rows each, and will mostly add noise. "
            f"Merge them with --env_min_rows {FEW_ROWS}."
        )
    shares, overall = table / table.sum(1, keepdims=True), table.sum(0) / table.sum()
    if 1 - table.max(1).sum() / table.sum() < 0.1 * (1 - overall.max()):
        warnings.append(
            "The environment is the label, or nearly: knowing it leaves nothing for the words to explain. "
            "Choose an --env_column in each of whose values every class occurs."
        )
    elif not balanced and np.ptp(shares, axis=0).max() > MIX_DIFFERENCE and _chance_of_such_mixes(table) < 0.001:
        warnings.append(
            "The mix of labels differs between environments, which rewards words that reveal the environment. If "
            "that comes from how the rows were collected, train with --balance_labels; if it comes from the cause "
            "itself, do not."
        )
    return warnings


def _chance_of_such_mixes(table: np.ndarray) -> float:
    """Pearson's test. scipy.stats has it, and takes a second to import."""
    expected = np.outer(table.sum(1), table.sum(0)) / table.sum()
    return chdtrc((table.shape[0] - 1) * (table.shape[1] - 1), ((table - expected) ** 2 / expected).sum())


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN} more" * (len(names) > NAMES_SHOWN)
    return ", ".join(repr(name[:60]) for name in names[:NAMES_SHOWN]) + more
