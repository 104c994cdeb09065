"""The kinds of input and of label. Other code asks a kind for a property, and never compares its name."""

from dataclasses import dataclass, replace

SINGLE_LABEL, MULTI_LABEL = PROBLEM_TYPES = "single_label_classification", "multi_label_classification"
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
    learning_rate: float | None = None  # or that which suits the encoder
    generator_pace: float = 1.0  # times the learning rate


@dataclass(frozen=True)
class InputKind:
    name: str  # as `config.kind` gives it, and the column of standard rows that holds the input
    processor: str  # its class, by name: reading a file must not wait for torch
    units: tuple[str, ...]  # from the default to the finest
    defaults: KindDefaults
    task: str  # as the Hub names it
    whole: str  # what messages call one input,
    part: str  # and its smallest part
    has_tokens: bool = False  # it goes through a tokenizer, and inputs differ in length
    has_features: bool = False  # it is made of several named columns, and not held in one
    has_other_columns: bool = False  # beside its text: further texts, or features
    has_pair: bool = False  # a second text, which is read with each unit of the first
    has_pixels: bool = False  # its column may name files, and a rationale can be drawn on it
    casts_votes: bool = False  # the predictor sums votes that are fitted before the game, which is then short
    answered_at_once: int = 32
    absent_value: float = 0.0  # a constant that stands out from real values, if any does

    @property
    def is_additive(self) -> bool:
        """Say whether the units are a table's columns, each with a vote."""
        return self.has_features and self.casts_votes

    @property
    def is_solved(self) -> bool:
        """Say whether convex fits settle all of its players, so that training takes no gradient step."""
        return self.casts_votes and not self.has_tokens


TEXTS = InputKind(
    "text",
    "TextProcessor",
    ("phrase", "sentence", "word"),
    KindDefaults(objective="rnp", imputer="removal", sampler="budget", dropout=0.2),
    task="text-classification",
    whole="text",
    part="word",
    has_tokens=True,
)
FROZEN_TEXTS = replace(
    TEXTS,
    units=("sentence", "phrase"),
    casts_votes=True,
    answered_at_once=256,  # so that many sentences have the same length, and are encoded together
    defaults=replace(TEXTS.defaults, steps=0, smallest_batch=16, largest_batch=32, learning_rate=0.02),
)
RECORDS = replace(FROZEN_TEXTS, processor="RecordProcessor", has_other_columns=True)
PAIRS = replace(RECORDS, processor="PairProcessor", has_pair=True)
TABLES = InputKind(
    "table",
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
    casts_votes=True,
    answered_at_once=1024,
    defaults=KindDefaults("rnp", "removal"),
)
IMAGES = InputKind(
    "image",
    "ImageProcessor",
    ("patch", "pixel"),
    KindDefaults(steps=700),
    task="image-classification",
    whole="image",
    part="pixel",
    has_pixels=True,
    absent_value=-1.0,
)
PHOTOGRAPHS = replace(IMAGES, units=("patch",), casts_votes=True, defaults=KindDefaults("rnp", "removal"))
KINDS = {kind.name: kind for kind in (TEXTS, TABLES, IMAGES)}
