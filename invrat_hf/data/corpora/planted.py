"""Any labelled texts with a planted shortcut, whose link to the label reverses at test."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from datasets import Dataset, Features, Value

from ...errors import option
from ..cells import labelled, labels_of
from ..columns import ENV, LABEL, TEXT
from ..labels import class_names
from ..planting import FLIPPED_TEXT, SHORTCUT_END, SHORTCUT_START, check_rates, check_shortcut, plant
from ..spans import SPANS, after_edit, read_spans, span_columns
from ..splits import choose_held_out, row_keys
from ..spooling import subset
from .base import SENTIMENTS, SPLITS, Corpus, CorpusConfig, RatesConfig, read_splits, with_classes

HELD_OUT_SHARE = 0.1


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
