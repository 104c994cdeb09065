"""Count the rows that are left out, and say why."""

import logging
from collections import Counter, defaultdict
from typing import Any

logger = logging.getLogger(__name__)

LINE = "__invrat_line"  # a column: each row's line in its file, or its number where a format has no lines
LINES_KEPT, LINES_SHOWN = 1000, 10


class Skipped:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._lines: defaultdict[str, list[int]] = defaultdict(list)
        self._told: set[str] = set()

    def add(self, reason: str, line: int) -> None:
        self._counts[reason] += 1
        if self._counts[reason] <= LINES_KEPT:
            self._lines[reason].append(line)

    def summary(self) -> list[dict[str, Any]]:
        return [{"reason": why, "count": count, "lines": self._lines[why]} for why, count in self._counts.items()]

    def warn(self, source: str) -> None:
        for reason, count in self._counts.items():
            if reason not in self._told:
                self._told.add(reason)
                lines = ", ".join(map(str, self._lines[reason][:LINES_SHOWN])) + ", ..." * (count > LINES_SHOWN)
                plural = "s" * (count > 1)
                logger.warning(f"Skipped {count} row{plural} of {source}: {reason} (line{plural} {lines}).")
