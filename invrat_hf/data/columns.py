"""Find the user's text, label and environment columns."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import InvRatError
from .skipped import LINE
from .spelling import column_key

TEXT, LABEL, ENV = "text", "label", "env"
TABLE, IMAGE = "table", "image"  # with TEXT, the kinds of input. Standard rows hold theirs under that name.
INPUTS = (TEXT, TABLE, IMAGE, "input_ids")
_PAIRS = [("sentence1", "sentence2"), ("premise", "hypothesis"), ("text1", "text2"), ("text_a", "text_b"),
          ("question1", "question2"), ("text", "text_pair")]  # fmt: skip
NO_PAIRS = "A rationale is picked from one text per row: join the two into one column, or keep only one."


@dataclass
class Columns:
    """The user's names for the columns, and the kind of input that is read from them."""

    text: str = TEXT
    label: str = LABEL
    env: str = ENV
    image: str = IMAGE
    kind: str = TEXT
    features: Sequence[str] = ()  # of a table

    @property
    def names(self) -> dict[str, str]:
        """By role."""
        inputs = {TEXT: {TEXT: self.text}, IMAGE: {IMAGE: self.image}}.get(self.kind, {})
        return inputs | {LABEL: self.label, ENV: self.env}

    @property
    def expected(self) -> list[str]:
        return [*self.names.values(), *self.features]


def input_column(standard_names: Sequence[str]) -> str:
    return next(name for name in INPUTS if name in standard_names)


def find_column(names: Sequence[str], wanted: str) -> str | None:
    """The column of that name, whatever its case and spacing."""
    found = [wanted] if wanted in names else [name for name in names if column_key(name) == column_key(wanted)]
    if len(found) > 1:
        raise InvRatError(f"The columns {found} could each be {wanted!r}. Name one of them exactly.")
    return found[0] if found else None


def require_column(names: Sequence[str], wanted: str, flag: str, source: str) -> str:
    if (found := find_column(names, wanted)) is None:
        shown = [name[:60] for name in names if name != LINE][:30]
        raise InvRatError(
            f"There is no column {wanted!r} in {source}, only {shown}. Name the column with --{flag}, "
            "or if those are not names, add a header line or set --header_line."
            + " Tables and images have no `inspect` or `audit`; `train` takes them with --encoder mlp or cnn."
            * (flag == "text_column")
        )
    return found


def label_column(names: Sequence[str], wanted: str) -> str | None:
    return find_column(names, wanted) or ("labels" if wanted == LABEL and "labels" in names else None)


def text_column(names: Sequence[str], wanted: str, source: str) -> str:
    listed = wanted not in names and "," in wanted and {name.strip() for name in wanted.split(",")} <= set(names)
    pairs = [pair for pair in _PAIRS if set(pair) <= set(names) and wanted == TEXT]
    if listed or any(wanted not in names or wanted in pair for pair in pairs):
        shown = wanted if listed else " and ".join(pairs[0])
        raise InvRatError(f"There are text pairs ({shown}) in {source}. {NO_PAIRS}")
    return require_column(names, wanted, "text_column", source)
