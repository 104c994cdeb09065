"""Do a study's runs, several at a time, and keep each one's result."""

import hashlib
import io
import json
import logging
import multiprocessing
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import torch
from datasets import Dataset
from filelock import FileLock

from ..api.audit import audit
from ..data import read_rows
from ..data.corpora import Corpus
from ..errors import InvRatError

logger = logging.getLogger(__name__)
SCORES = "scores.json"
ADVICE_STARTS = len(["invrat", "train", "--train_file", "FILE", "--output_dir", "model"])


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
        advised = ["advised"] if self.advised else []
        return digest(self.data.key(self.seed), self.data.scored, self.flags.split(), self.seed, learner, *advised)


@dataclass(frozen=True)
class Result:
    run: Run
    scores: dict[str, Any]
    model: Path
    corpus: Path  # a Parquet file per split


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]


@dataclass
class Bench:
    """Runs and caches a study's training. `train` is `invrat train`, from its flags to the exit status."""

    train: Callable[[list[str]], int]
    data_dir: Path
    work_dir: Path
    embeddings: str | None = None
    only: Sequence[str] = ("*",)  # patterns of the names of the runs to do
    jobs: int = 1
    wanted: list[Run] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)

    def measure(self, runs: Iterable[Run]) -> list[Result]:
        """The results of those runs that are wanted or were done before."""
        runs = list(runs)
        wanted = [run for run in runs if any(fnmatch(run.name, pattern) for pattern in self.only)]
        self.wanted += wanted
        if pending := {run.key: run for run in wanted if not (self._folder(run) / SCORES).exists()}:
            self._check_files(run.data for run in pending.values())
            self._carry_out_all(list(pending.values()))
        results = [
            Result(run, json.loads(path.read_text()), path.parent / "model", self._corpus(run))
            for run in runs
            if (path := self._folder(run) / SCORES).exists()
        ]
        self.results += results
        return results

    def _folder(self, run: Run) -> Path:
        return self.work_dir / "runs" / run.key

    def _corpus(self, run: Run) -> Path:
        return self.work_dir / "corpora" / run.data.key(run.seed)

    def _check_files(self, corpora: Iterable[Data]) -> None:
        names = {name for data in corpora for name in (*data.files.values(), *data.beside)}
        if missing := sorted(name for name in names if not (self.data_dir / name).exists()):
            raise InvRatError(f"This study reads {', '.join(missing)}, not found in {self.data_dir}. Set --data_dir.")

    def _carry_out_all(self, runs: list[Run]) -> None:
        # A process per run keeps runs apart; forking them from a server spares each the time of the imports.
        context = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
        context.set_forkserver_preload([self.train.__module__])
        failed = []
        with ProcessPoolExecutor(self.jobs, context, max_tasks_per_child=1) as pool:
            started = {pool.submit(self._carry_out, run): run for run in runs}
            try:
                for count, done in enumerate(as_completed(started), start=1):
                    run = started[done]
                    logger.info(f"{count} of {len(runs)}: {run.name}, seed {run.seed}: {done.exception() or 'done'}")
                    failed += [run.name] if done.exception() else []
            finally:
                pool.shutdown(cancel_futures=True)
        if failed:
            raise InvRatError(f"These runs failed: {', '.join(failed)}. The others are kept; mend it and run again.")

    def _carry_out(self, run: Run) -> None:
        torch.set_num_threads(1)  # the result then does not depend on the number of cores
        os.environ["TOKENIZERS_PARALLELISM"] = "false"
        folder = self._folder(run)
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock"):  # another study may be at the same run
            if (folder / SCORES).exists():
                return
            with (folder / "log.txt").open("w") as log:
                os.dup2(log.fileno(), 1)
                os.dup2(log.fileno(), 2)
            datasets.disable_progress_bars()
            corpus = self.build(run)
            scores = run.learner(corpus, run.data.scored) if run.learner else self._train(run, corpus, folder)
            (folder / "partial").write_text(json.dumps(scores))
            (folder / "partial").replace(folder / SCORES)

    def _train(self, run: Run, corpus: Path, folder: Path) -> dict[str, Any]:
        model = folder / "model"
        shutil.rmtree(model, ignore_errors=True)  # an unfinished run starts again, so that its time is true
        splits = {"train": "train", "validation": "validation", "test": run.data.scored}
        files = {role: corpus / f"{split}.parquet" for role, split in splits.items()}
        flags = [f"--{role}_file={file}" for role, file in files.items() if file.exists()]
        flags += [f"--output_dir={model}", f"--seed={run.seed}", "--disable_tqdm=true"]
        if run.with_gru and not {"--encoder", "--classifier"} & set(run.flags.split()):
            flags.append("--encoder=gru")
            if self.embeddings:
                flags.append(f"--embeddings={self.embeddings}")
        if run.advised:
            flags += shlex.split(audit(files["train"])["next_command"])[ADVICE_STARTS:]
        with redirect_stdout(io.StringIO()) as printed:  # the saved results do not name the environments
            if self.train(flags + shlex.split(run.flags)):
                raise InvRatError(f"see {folder / 'log.txt'}")
        return json.loads(printed.getvalue())

    def build(self, run: Run) -> Path:
        """The run's corpus, as a Parquet file per split."""
        folder, data, seed = self._corpus(run), run.data, run.seed * run.data.reseeded
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")), tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            if not folder.exists():
                sources = {setting: self.data_dir / name for setting, name in data.files.items()}
                if data.prepare:
                    files = [sources["source"], *(self.data_dir / name for name in data.beside)]
                    data.prepare(*map(read_rows, files)).to_parquet(f"{scratch}/source.parquet")
                    sources["source"] = Path(scratch, "source.parquet")
                builder = data.builder(cache_dir=f"{scratch}/cache", seed=seed, **sources, **data.settings)
                builder.download_and_prepare()
                splits: Any = builder.as_dataset()
                order = np.random.default_rng(seed).permutation(len(splits["train"]))
                splits["train"] = splits["train"].select(np.sort(order[: data.train_rows]))
                if data.held_out_rows:
                    for name, count in zip(("validation", "test"), data.held_out_rows, strict=True):
                        splits[name] = splits[name].shuffle(seed).take(min(count, len(splits[name])))
                Path(scratch, "splits").mkdir()
                for name, rows in (data.edit(splits) if data.edit else splits).items():
                    rows.to_parquet(f"{scratch}/splits/{name}.parquet")
                Path(scratch, "splits").replace(folder)
        return folder
