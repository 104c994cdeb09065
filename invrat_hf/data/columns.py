"""Find the user's text, label and environment columns."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import InvRatError
from ..model.inputs.kinds import IMAGES, KINDS, TABLES, TEXT_PAIR, TEXTS, InputKind
from ..model.inputs.problem_types import MULTI_LABEL
from .skipped import LINE
from .spelling import column_key

LABEL, ENV = "label", "env"
SUSPECT = "invrat_suspect"  # the value of a suspect that is taken out as an offset
WEIGHT = "invrat_weight"  # how much the user wants a row to count
TEXT, TABLE, IMAGE = TEXTS.name, TABLES.name, IMAGES.name  # standard rows hold their input under its kind's name
RECORD = "invrat_record"  # the cells from which a row's `text` was joined, and the features beside them
INPUTS = (*KINDS, "input_ids")
_PAIRS = [("sentence1", "sentence2"), ("premise", "hypothesis"), ("text1", "text2"), ("text_a", "text_b"),
          ("question1", "question2")]  # fmt: skip
GROUP = "invrat_group"  # a pair's text, whose rows are held out together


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
        """By role."""
        inputs = {} if self.kind.has_features else {self.kind.name: getattr(self, self.kind.name)}
        return inputs | ({TEXT_PAIR: self.text_pair} if self.kind.has_pair else {}) | {LABEL: self.label, ENV: self.env}

    @property
    def image_columns(self) -> list[str]:
        return [self.image] * self.kind.has_pixels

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
        shown = [name[:60] for name in names if name != LINE][:30]
        raise InvRatError(
            f"There is no column {wanted!r} in {source}, only {shown}. Name the column with `{keyword}`, "
            "or if the file has no header, set `header_line=0`, and its columns are 1, 2 and so on."
            + " To read it as a table, name any free text in `ignore_columns`. Name images with `image_column`."
            * (keyword == "text_column")
        )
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
    pair = text_pair(names) if wanted == TEXT else listed if len(listed) == 2 and set(listed) <= set(names) else None
    if pair and wanted not in names:
        raise InvRatError(
            f"There are text pairs in {source}. Name the one from which the rationale is picked, `text_column="
            f"{pair[0]!r}`, and the claim or question about it, `text_pair_column={pair[1]!r}`."
        )
    return require_column(names, wanted, "text_column", source)
