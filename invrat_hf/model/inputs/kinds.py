"""The kinds of input and of label. Other code asks a kind for a property, and never compares its name."""

from dataclasses import dataclass, replace

from ...errors import InvRatError

SINGLE_LABEL = "single_label_classification"
MULTI_LABEL = "multi_label_classification"
PROBLEM_TYPES = (SINGLE_LABEL, MULTI_LABEL)
FROZEN_ENCODERS = "the default encoder of texts, `encoder='ngrams'` or `freeze_encoder`"
TEXT_PAIR = "text_pair"


@dataclass(frozen=True)
class KindDefaults:
    """What holds unless the user, a preset or the objective says otherwise."""

    objective: str = "lex"  # where there are no environments
    imputer: str = "mixture"
    sampler: str = "subset"
    dropout: float = 0.0
    steps: int = 500  # that few rows are trained for,
    fewest_epochs: int = 3
    most_epochs: int = 20  # within these
    smallest_batch: int = 64
    largest_batch: int = 64
    generator_pace: float = 1.0  # times the learning rate


@dataclass(frozen=True)
class InputKind:
    name: str  # as `config.kind` gives it, and the column of standard rows that holds the input
    variant: str  # names its networks, the way in which a model of it starts, and the recipe that trains it
    processor: str  # its class, by name: reading a file must not wait for torch
    units: tuple[str, ...]  # from the default to the finest
    defaults: KindDefaults
    task: str  # as the Hub names it
    whole: str  # what messages call one input,
    part: str  # and its smallest part
    roles: tuple[str, ...] = ()  # of the columns that hold it, each named by a keyword such as `text_column`
    has_tokens: bool = False  # it goes through a tokenizer, and inputs differ in length
    has_features: bool = False  # it is made of several named columns, and not held in one
    has_other_columns: bool = False  # beside its text: further texts, or features
    has_pair: bool = False  # a second text, which is read with each unit of the first
    has_pixels: bool = False  # its column may name files, and a rationale can be drawn on it
    has_encoder: bool = True  # or its values vote as they are
    is_solved: bool = False  # convex fits settle all of its players, so that training takes no gradient step
    settles: bool = False  # its units' votes are a sum, so reading can stop once the answer is settled
    can_detect: bool = False  # its units' votes may be pooled by a maximum
    takes_several_labels: bool = False
    takes_marks: bool = False  # spans that training rows give as their rationale
    answered_at_once: int = 32
    absent_value: float = 0.0  # a constant that stands out from real values, if any does


TEXTS = InputKind(
    "text",
    "trained text",
    "TextProcessor",
    ("phrase", "sentence", "word"),
    KindDefaults(objective="rnp", imputer="removal", sampler="budget", dropout=0.2),
    task="text-classification",
    whole="text",
    part="word",
    roles=("text",),
    has_tokens=True,
    takes_marks=True,
)
SOLVED = KindDefaults(objective="rnp", imputer="removal", sampler="budget")
FROZEN_TEXTS = replace(
    TEXTS,
    variant="frozen text",
    units=("sentence", "phrase"),
    is_solved=True,
    settles=True,
    can_detect=True,
    takes_several_labels=True,
    answered_at_once=256,  # so that many sentences have the same length, and are encoded together
    defaults=SOLVED,
)
RECORDS = replace(
    FROZEN_TEXTS,
    variant="record",
    processor="RecordProcessor",
    has_other_columns=True,
    takes_several_labels=False,
    takes_marks=False,
)
PAIRS = replace(
    RECORDS, variant="pair", processor="PairProcessor", roles=("text", TEXT_PAIR), has_pair=True, takes_marks=True
)
TABLES = InputKind(
    "table",
    "trained table",
    "TableProcessor",
    ("column",),
    # A quick generator settles on single columns before the predictor has found what two are worth together.
    KindDefaults(steps=1200, most_epochs=40, largest_batch=256, generator_pace=1 / 3),
    task="tabular-classification",
    whole="row",
    part="value",
    has_features=True,
)
ADDITIVE_TABLES = replace(
    TABLES,
    processor="BinnedTableProcessor",
    variant="additive table",
    has_encoder=False,
    is_solved=True,
    settles=True,
    answered_at_once=1024,
    defaults=replace(SOLVED, sampler="subset"),
)
IMAGES = InputKind(
    "image",
    "trained image",
    "ImageProcessor",
    ("patch", "pixel"),
    KindDefaults(steps=700),
    task="image-classification",
    whole="image",
    part="pixel",
    roles=("image",),
    has_pixels=True,
    absent_value=-1.0,
)
PHOTOGRAPHS = replace(
    IMAGES,
    variant="photograph",
    processor="PhotographProcessor",
    units=("patch",),
    is_solved=True,
    defaults=ADDITIVE_TABLES.defaults,
)
KINDS = {kind.name: kind for kind in (TEXTS, TABLES, IMAGES)}


def text_kind(is_frozen: bool, reads_pairs: bool, has_other_columns: bool) -> InputKind:
    """Return the kind of a model of texts, or refuse a form that only a frozen encoder reads."""
    if reads_pairs and (has_other_columns or not is_frozen):
        raise InvRatError(
            "Pairs take a frozen pretrained encoder, one class a row and no `feature_columns`. Leave out the other "
            "settings, or remove the pair's column."
        )
    if has_other_columns and not is_frozen:
        raise InvRatError(f"`feature_columns` go with {FROZEN_ENCODERS}. For a table with no text, leave it out.")
    if has_other_columns:
        return RECORDS
    if reads_pairs:
        return PAIRS
    return FROZEN_TEXTS if is_frozen else TEXTS


def check_problem_type(kind: InputKind, problem_type: str | None) -> None:
    """Refuse several labels a row for a kind of input that takes one class."""
    if problem_type == MULTI_LABEL and not kind.takes_several_labels:
        raise InvRatError(
            f"Several labels a row take one text and {FROZEN_ENCODERS}. Pairs, tables and images take one class a "
            "row: train one yes-or-no model for each label."
        )
