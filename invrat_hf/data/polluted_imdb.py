"""Polluted IMDB (Chang et al. 2020): movie reviews with a marker whose link to the label reverses at test."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import datasets
import numpy as np
from datasets import Dataset

from ..errors import InvRatError
from .columns import ENV, LABEL, TEXT, Columns, standardise
from .labels import label_numbers
from .reading import Source
from .shortcuts import FLIPPED_TEXT, SHORTCUT_END, SHORTCUT_START, check_shortcut, plant

CLASSES = ("neg", "pos")
SPLITS = ("train", "validation", "test")
HELD_OUT_SHARE = 0.1


@dataclass
class PollutedImdbConfig(datasets.BuilderConfig):
    """Args:
    source: A Hub id or dataset folder, or a file with `text`, `label` (0 and 1, or neg and pos) and,
        optionally, `split`. A missing validation or test split is a tenth of the training rows.
    markers: The marker of negative reviews, and that of positive ones.
    position: `start`, `end` or `anywhere`.
    train_rates, validation_rates, test_rates: One environment per rate, which is how often the marker
        agrees with the label there.
    """

    source: str = "stanfordnlp/imdb"
    markers: Sequence[str] = (".", ",")
    position: str = "start"
    train_rates: Sequence[float] = (0.9, 0.7)
    validation_rates: Sequence[float] = (0.5,)
    test_rates: Sequence[float] = (0.1, 0.3)
    seed: int = 0
    source_hash: str = ""  # set by the builder


class PollutedImdb(datasets.GeneratorBasedBuilder):
    """Takes the fields of `PollutedImdbConfig` as keywords.

    ```python
    builder = PollutedImdb(source="imdb.parquet", position="anywhere", markers=("monday", "purple"))
    builder.download_and_prepare()
    splits = builder.as_dataset()
    ```
    """

    BUILDER_CONFIG_CLASS = PollutedImdbConfig
    VERSION = datasets.Version("1.0.0")
    config: PollutedImdbConfig

    def __init__(self, *, source: str | Path = PollutedImdbConfig.source, **settings: Any) -> None:
        # The cache is keyed by the arguments alone, and would serve a changed file's old rows.
        super().__init__(source=str(source), source_hash=_content_hash(Path(source)), **settings)
        rates = [self._rates(split) for split in SPLITS]
        if not all(rates):
            raise InvRatError("Give at least one rate for each split.")
        check_shortcut(self.config.markers, self.config.position, [rate for own in rates for rate in own])

    def _info(self) -> datasets.DatasetInfo:
        string, offset = datasets.Value("string"), datasets.Value("int32")
        features = {TEXT: string, LABEL: datasets.ClassLabel(names=list(CLASSES)), ENV: string}
        features |= {SHORTCUT_START: offset, SHORTCUT_END: offset, FLIPPED_TEXT: string}
        return datasets.DatasetInfo(
            description="Reviews and labels of Maas et al. 2011, with a planted marker as in Chang et al. 2020.",
            features=datasets.Features(features),
        )

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        splits = self._read_source()
        for name in ("test", "validation"):
            if name not in splits:
                parts = splits["train"].train_test_split(HELD_OUT_SHARE, seed=self.config.seed)
                splits["train"], splits[name] = parts["train"], parts["test"]
        generators = []
        for name in SPLITS:
            rows = standardise(splits[name], Columns(), f"the {name} split of {self.config.source}")
            labels = label_numbers(rows[LABEL][:], dict(enumerate(CLASSES)))
            reviews = tuple(zip(rows[TEXT][:], labels, strict=True))
            generators.append(datasets.SplitGenerator(name, {"reviews": reviews, "split": name}))
        return generators

    def _generate_examples(self, reviews: Any, split: str) -> Iterator[tuple[int, dict[str, Any]]]:  # type: ignore[override]
        random = np.random.default_rng([self.config.seed, SPLITS.index(split)])
        rates = self._rates(split)
        environments = random.permutation(len(reviews)) % len(rates)
        for row, ((text, label), environment) in enumerate(zip(reviews, environments, strict=True)):
            rate = rates[environment]
            planted = plant(text.replace("<br />", " "), label, rate, self.config.markers, self.config.position, random)
            yield row, planted | {LABEL: label, ENV: f"{split}_{environment}"}

    def _rates(self, split: str) -> Sequence[float]:
        return getattr(self.config, f"{split}_rates")

    def _read_source(self) -> dict[str, Dataset]:
        source = self.config.source
        whole = Source(source)
        if not whole.splits:
            rows = whole.dataset()
            names = np.array(rows["split"][:] if "split" in rows.column_names else ["train"] * len(rows))
            if unknown := set(names.tolist()) - set(SPLITS):
                raise InvRatError(f"Column 'split' of {source} holds {unknown}. Use only {', '.join(SPLITS)}.")
            splits = {name: rows.select(np.flatnonzero(names == name)) for name in SPLITS if name in names}
        else:
            splits = {name: whole.split(name).dataset() for name in SPLITS if name in whole.splits}
        if "train" not in splits:
            raise InvRatError(f"{source} has no train split. Give a source that has one.")
        return splits


def _content_hash(path: Path) -> str:
    digest = hashlib.sha256()
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()[:16]
