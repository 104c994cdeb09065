"""What a study asks to have measured, and what it gets back."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from datasets import Dataset

from ..data.corpora import Corpus


@dataclass(frozen=True)
class Data:
    """A corpus as its builder makes it."""

    builder: type[Corpus]
    files: Mapping[str, str]  # the builder's source settings, each with its file's name in the data folder
    settings: Mapping[str, Any] = field(default_factory=dict)
    prepare: Callable[..., Dataset] | None = None  # edits the source's rows first
    train_rows: int | None = None  # a random sample of this size
    held_out_rows: tuple[int, ...] = ()  # the same for validation and test
    scored: str = "test"  # the split on which a run is scored
    reseeded: bool = True  # the run's seed also draws the corpus
    beside: tuple[str, ...] = ()  # further files whose rows `prepare` is given
    edit: Callable[[dict[str, Dataset]], dict[str, Dataset]] | None = None  # of the built splits

    def key(self, seed: int) -> str:
        names = [self.builder.__name__, self.prepare and self.prepare.__name__]
        names += [self.edit.__name__] if self.edit else []
        return digest(names, self.files, self.settings, self.train_rows, seed * self.reseeded, *self.held_out_rows)

    def but(self, **settings: Any) -> "Data":
        return replace(self, settings={**self.settings, **settings})


@dataclass(frozen=True)
class Run:
    """A model trained with `invrat train` and these flags, or whatever `learner` makes of the corpus's folder."""

    name: str
    data: Data
    flags: str = ""
    seed: int = 0
    learner: Callable[[Path, str], dict[str, float]] | None = None
    with_gru: bool = True  # where the flags name no encoder; or else the default one
    advised: bool = False  # it also gets the flags that an audit of the training rows advises

    @property
    def key(self) -> str:
        """The same for the same work under another name, so that studies share their runs."""
        learner = (self.learner and self.learner.__name__) if self.with_gru else "default"
        return digest(
            self.data.key(self.seed),
            self.data.scored,
            self.flags.split(),
            self.seed,
            learner,
            *["advised"] * self.advised,
        )


@dataclass(frozen=True)
class Result:
    run: Run
    scores: dict[str, Any]
    model: Path
    corpus: Path  # a Parquet file per split


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]
