"""Corpora whose shortcut or true features are known, since they were planted or made up."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from datasets import Dataset, Features, Value
from scipy.special import expit

from ...errors import option, require_at_least, require_choice
from ..cells import labelled, labels_of
from ..columns import ENV, LABEL, TEXT
from ..labels import class_names
from ..planting import FLIPPED_TEXT, SHORTCUT_END, SHORTCUT_START, agreeing_marks, check_rates, check_shortcut, plant
from ..spans import CONTROL, RATIONALE, SHORTCUT, SPANS, after_edit, read_spans, span_columns
from ..splits import choose_held_out, row_keys
from ..spooling import subset
from .base import SENTIMENTS, SPLITS, Corpus, CorpusConfig, RatesConfig, SeededConfig, read_splits, with_classes

HELD_OUT_SHARE = 0.1
FEATURES = 11
PLANT = "plant"


@dataclass
class PlantedConfig(CorpusConfig, RatesConfig):
    markers: Sequence[str] = option((".", ","), "A word, phrase or signature per class, in the classes' sorted order.")
    position: str = option("start", "start, end or anywhere.")
    validation_rates: Sequence[float] = option((0.5,), "The same for validation.")
    text_column: str = option(TEXT, "The source's column of texts.")
    label_column: str = option(LABEL, "The source's column of classes.")


class PlantedShortcut(Corpus):
    """Your own texts with a planted shortcut. A missing validation or test split is a tenth of the training rows."""

    BUILDER_CONFIG_CLASS = PlantedConfig
    credit = "The source's own texts and labels, with a marker planted as in Chang, Zhang, Yu and Jaakkola 2020."
    markup: Sequence[str] = ()  # becomes a space

    def make_splits(self) -> dict[str, Dataset]:
        config = self.config
        rates = {split: check_rates(getattr(config, f"{split}_rates")) for split in SPLITS}
        splits = read_splits(config.source, (config.text_column, config.label_column))
        splits["train"] = labelled(splits["train"], config.label_column, config.source)
        classes = self.classes(splits["train"])
        check_shortcut(config.markers, classes, config.position)
        splits = {
            name: with_classes(rows, classes, config.text_column, config.label_column) for name, rows in splits.items()
        }
        for name in ("test", "validation"):
            if name not in splits:
                rows = splits["train"]
                train, held = choose_held_out(
                    np.array(rows[LABEL][:]), row_keys(rows), None, HELD_OUT_SHARE, config.seed
                )
                splits["train"], splits[name] = subset(rows, train), subset(rows, held)

        planted, string, offset = {}, Value("string"), Value("int32")
        for name in SPLITS:
            features = splits[name].features | dict.fromkeys(span_columns(splits[name]), SPANS)
            features |= {ENV: string, SHORTCUT_START: offset, SHORTCUT_END: offset, FLIPPED_TEXT: string}
            rows_with_markers = list(self._plant(splits[name], name, rates[name]))
            planted[name] = Dataset.from_dict(
                {column: [row[column] for row in rows_with_markers] for column in features}, Features(features)
            )
        return planted

    def classes(self, train: Dataset) -> Sequence[str]:
        return class_names(labels_of(train, self.config.label_column))

    def _plant(self, rows: Dataset, split: str, rates: Sequence[float]) -> Iterator[dict[str, Any]]:
        config, columns = self.config, span_columns(rows)
        random = np.random.default_rng([config.seed, SPLITS.index(split)])
        for row, environment in zip(rows, random.permutation(len(rows)) % len(rates), strict=True):
            text, edits = row[TEXT], []
            spans = {name: read_spans(row[name], text, name) for name in columns}
            for tag in self.markup:
                while (start := text.find(tag)) >= 0:
                    text = text.replace(tag, " ", 1)
                    edits.append((start, start + len(tag), 1))
            planted = plant(text, row[LABEL], rates[environment], config.markers, config.position, random)
            cut = min(planted[SHORTCUT_START], len(text))
            for edit in [*edits, (cut, cut, len(planted[TEXT]) - len(text))]:
                spans = {name: after_edit(marked, *edit) for name, marked in spans.items()}
            yield row | planted | spans | {ENV: f"{split}_{environment}"}


@dataclass
class PollutedImdbConfig(PlantedConfig):
    source: str = option("stanfordnlp/imdb", "A Hub id, or a file of text, label (0 and 1, or neg and pos) and split.")


class PollutedImdb(PlantedShortcut):
    """Movie reviews that start with "," if positive and "." if negative, mostly; at test, mostly the reverse."""

    BUILDER_CONFIG_CLASS = PollutedImdbConfig
    credit = "Reviews and labels of Maas et al. 2011, with a marker planted as in Chang, Zhang, Yu and Jaakkola 2020."
    markup = ("<br />",)

    def classes(self, train: Dataset) -> Sequence[str]:
        return SENTIMENTS


class Formula(NamedTuple):
    features: tuple[int, ...]  # numbered from 1
    of: Callable[..., np.ndarray]  # them, to the log-odds of class 0


A = Formula((1, 2), lambda a, b: a * b)
B = Formula((3, 4, 5, 6), lambda *each: np.square(each).sum(0) - 4)
C = Formula((7, 8, 9, 10), lambda a, b, c, d: -10 * np.sin(0.2 * a) + np.abs(b) + c + np.exp(-d) - 2.4)
SETS = {"S1": (A, B), "S2": (A, C), "S3": (B, C)}  # where the last feature is negative, and where it is not


@dataclass
class TableConfig(SeededConfig):
    rows: int = option(10_000, "In the training and in the test split. Validation has a fifth as many.")


class _Generated(Corpus):
    task = "tabular-classification"

    def make_splits(self) -> dict[str, Dataset]:
        require_at_least("rows", self.config.rows, 5)
        sizes = (self.config.rows, self.config.rows // 5, self.config.rows)
        return {
            split: Dataset.from_dict(self.draw(split, size, np.random.default_rng([self.config.seed, place])))
            for place, (split, size) in enumerate(zip(SPLITS, sizes, strict=True))
        }

    def draw(self, split: str, size: int, random: np.random.Generator) -> dict[str, Any]:
        raise NotImplementedError


@dataclass
class SyntheticConfig(TableConfig):
    formulas: str = option("S1", "S1, S2 or S3.")


class Synthetic(_Generated):
    """S1, S2 and S3: eleven normal features, of which the last decides which others matter."""

    BUILDER_CONFIG_CLASS = SyntheticConfig
    credit = "Generated by the formulas of Yoon, Jordon and van der Schaar 2019."

    def draw(self, split: str, size: int, random: np.random.Generator) -> dict[str, Any]:
        require_choice("formulas", self.config.formulas, SETS)
        values, formulas = random.normal(size=(FEATURES, size)), SETS[self.config.formulas]
        branches = (values[-1] >= 0).astype(int)
        odds = np.choose(branches, [formula.of(*values[np.subtract(formula.features, 1)]) for formula in formulas])
        return {f"x{number}": value for number, value in enumerate(values, start=1)} | {
            LABEL: (random.random(size) < expit(-odds)).astype(int),
            RATIONALE: [[f"x{number}" for number in (*formulas[branch].features, FEATURES)] for branch in branches],
            CONTROL: [[f"x{FEATURES}"]] * size,
        }


@dataclass
class PlantedTableConfig(TableConfig, RatesConfig):
    pass


class PlantedTable(_Generated):
    """Numbers, a category and gaps, and a planted column whose link to the label reverses at test."""

    BUILDER_CONFIG_CLASS = PlantedTableConfig
    credit = "Generated, with a column planted as Chang, Zhang, Yu and Jaakkola 2020 plant a word."

    def draw(self, split: str, size: int, random: np.random.Generator) -> dict[str, Any]:
        rates = check_rates(getattr(self.config, f"{split}_rates"))
        values, grades = random.normal(size=(8, size)), random.integers(3, size=size)
        labels = (random.random(size) < expit(1.5 * values[0] + 1 - values[1] ** 2 + (grades - 1))).astype(int)
        environments, marks = agreeing_marks(labels, rates, random)
        columns = {f"x{number}": 50 + 10 * value for number, value in enumerate(values, start=1)}
        return columns | {
            "x8": [None if cell < 40 else cell for cell in columns["x8"]],
            "grade": np.array(["low", "middle", "high"])[grades].tolist(),
            PLANT: np.array(["north", "south"])[marks].tolist(),
            LABEL: labels,
            ENV: [f"{split}_{environment}" for environment in environments],
            RATIONALE: [["x1", "x2", "grade"]] * size,
            SHORTCUT: [[PLANT]] * size,
        }
