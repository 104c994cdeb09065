"""The user's columns: their names, their roles, and how their cells are spelled."""

import datetime
import logging
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import InvRatError
from ..model.inputs.kinds import IMAGES, KINDS, MULTI_LABEL, TABLES, TEXT_PAIR, TEXTS, InputKind

logger = logging.getLogger(__name__)


_WHOLE_NUMBER = re.compile(r"[+-]?\d{1,15}(\.0*|(\.\d+)?e[+-]\d{1,2})", re.ASCII)
LINE = "__invrat_line"  # a column: each row's line in its file, or its number where a format has no lines
FILE = "__invrat_file"  # from a folder's reader: each row's file within the folder
WRITTEN = "__invrat_written"  # from a source that keeps them: each row's cells as its file spells them
NUMBER = "__invrat_number"  # among those cells: the row's place among all that were read, from 1
LINES_KEPT = 1000
LINES_SHOWN = 10
LABEL = "label"
ENV = "env"
SUSPECT = "invrat_suspect"  # the value of a suspect that is taken out as an offset
WEIGHT = "invrat_weight"  # how much the user wants a row to count
# Standard rows hold their input under its kind's name.
TEXT = TEXTS.name
TABLE = TABLES.name
IMAGE = IMAGES.name
RECORD = "invrat_record"  # the cells from which a row's `text` was joined, and the features beside them
INPUTS = (*KINDS, "input_ids")
_PAIRS = [("sentence1", "sentence2"), ("premise", "hypothesis"), ("text1", "text2"), ("text_a", "text_b"),
          ("question1", "question2")]  # fmt: skip
GROUP = "invrat_group"  # a pair's text, whose rows are held out together


def spell(value: object) -> str | None:
    """A cell of any type as text, or None if it holds nothing."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float) and math.isnan(value):
        return None
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value).lower() if isinstance(value, bool) else str(value)


def name_key(name: str) -> str:
    """Normalise a name: `Positive.` is `positive`, and `1.0` is `1`. `007` and `1.10` may be codes, and stay."""
    key = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    key = key[:-1] if key.endswith(".") and key[-2:-1].isalpha() else key
    return str(int(float(key))) if _WHOLE_NUMBER.fullmatch(key) and float(key).is_integer() else key


def column_key(name: str) -> str:
    typed = "".join(letter if letter.isprintable() else " " for letter in name.replace("\ufeff", ""))
    return re.sub(r"[ _-]+", " ", name_key(typed))


def commonest_spellings(names: Iterable[str]) -> dict[str, str]:
    """Map each distinct spelling to the commonest one of the same name."""
    groups = defaultdict(list)
    for name, _ in Counter(names).most_common():
        groups[name_key(name)].append(name)
    return {name: group[0] for group in groups.values() for name in group}


def number(name: str | None) -> float | None:
    try:
        key = name_key(name or "")
        value = float(f"{key[:-1].strip()}e-2" if key.endswith("%") else key)
    except ValueError:
        return None
    return value if math.isfinite(value) else None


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
                lines = ", ".join(map(str, self._lines[reason][:LINES_SHOWN]))
                if count > LINES_SHOWN:
                    lines += ", ..."
                plural = "s" if count > 1 else ""
                logger.warning(f"Skipped {count} row{plural} of {source}: {reason} (line{plural} {lines}).")


@dataclass
class Columns:
    """The user's names for the columns, and the kind of input that is read from them."""

    text: str = TEXT
    label: str = LABEL
    env: str = ENV
    image: str = IMAGE
    kind: InputKind = TEXTS
    text_pair: str = TEXT_PAIR
    features: Sequence[str] = ()  # of a table, or beside a text
    texts: Sequence[str] = ()  # where there are other columns: the model's name for `text`, then any further texts
    problem_type: str | None = None  # None where the user has not said
    known_labels: Sequence[str] = ()  # of a model of several, by which a cell is cut into its labels

    @property
    def has_label_sets(self) -> bool:
        return self.problem_type == MULTI_LABEL

    @property
    def names(self) -> dict[str, str]:
        """Map each role to its column's name."""
        return {role: getattr(self, role) for role in (*self.kind.roles, LABEL, ENV)}

    @property
    def image_columns(self) -> list[str]:
        return [self.image] if self.kind.has_pixels else []

    @property
    def expected(self) -> list[str]:
        return [*self.names.values(), *self.label.split(","), *self.texts[1:], *self.features]


def input_column(standard_names: Sequence[str]) -> str:
    return next(name for name in INPUTS if name in standard_names)


def find_column(names: Sequence[str], wanted: str) -> str | None:
    """The column of that name, whatever its case and spacing."""
    found = [wanted] if wanted in names else [name for name in names if column_key(name) == column_key(wanted)]
    if len(found) > 1:
        raise InvRatError(f"The columns {found} could each be {wanted!r}. Name one of them exactly.")
    return found[0] if found else None


def require_column(names: Sequence[str], wanted: str, keyword: str, source: str) -> str:
    if (found := find_column(names, wanted)) is None:
        shown = [name[:60] for name in names if name not in (LINE, WRITTEN)][:30]
        message = (
            f"There is no column {wanted!r} in {source}, only {shown}. Name the column with `{keyword}`, "
            "or if the file has no header, set `header_line=0`, and its columns are 1, 2 and so on."
        )
        if keyword == "text_column":
            message += (
                " To read it as a table, name any free text in `ignore_columns`. Name images with `image_column`."
            )
        raise InvRatError(message)
    return found


def label_column(names: Sequence[str], wanted: str) -> str | None:
    return find_column(names, wanted) or ("labels" if wanted == LABEL and "labels" in names else None)


def flag_columns(names: Sequence[str], wanted: str) -> list[str]:
    """Return the columns that `wanted` lists with commas, one for each label; or none if it does not name such."""
    found = [find_column(names, part.strip()) for part in wanted.split(",")]
    return list(map(str, found)) if len(found) > 1 and all(found) and not find_column(names, wanted) else []


def text_pair(names: Sequence[str]) -> tuple[str, str] | None:
    return next((pair for pair in _PAIRS if set(pair) <= set(names)), None)


def text_column(names: Sequence[str], wanted: str, source: str) -> str:
    listed = [name.strip() for name in wanted.split(",")]
    pair: Sequence[str] | None = None
    if wanted == TEXT:
        pair = text_pair(names)
    elif len(listed) == 2 and set(listed) <= set(names):
        pair = listed
    if pair and wanted not in names:
        raise InvRatError(
            f"There are text pairs in {source}. Name the one from which the rationale is picked, `text_column="
            f"{pair[0]!r}`, and the claim or question about it, `text_pair_column={pair[1]!r}`."
        )
    return require_column(names, wanted, "text_column", source)
