"""The CPU time of the default paths beside a release and other libraries, in one run, on one thread."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from time import process_time
from typing import Any

import datasets
from common import ONE_THREAD, data_parser, processor, saved
from pandas import DataFrame, read_parquet
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import invrat_hf

Work = Callable[[], Any]


def rows_of(data: Path, name: str, split: str) -> DataFrame:
    rows = read_parquet(data / f"{name}.parquet").query("split == @split").drop(columns="split")
    return rows.sample(frac=1, random_state=0)


def reviews(data: Path, longest: int = 600) -> DataFrame:
    rows = read_parquet(data / "multidomain_sentiment.parquet").drop_duplicates("text").sample(frac=1, random_state=0)
    return rows[rows.text.str.len() < longest][["text", "label"]]


# Each of these prepares a piece of work, and returns it to be timed.


def train(data: Path) -> Work:
    return partial(invrat_hf.train, reviews(data)[:1000])


def train_cached(data: Path) -> Work:
    work = train(data)
    work()
    return work


def train_table(data: Path) -> Work:
    return partial(invrat_hf.train, rows_of(data, "adult", "train"))


def diagnose(data: Path) -> Work:
    old, new = (rows_of(data, "hateval", split)[["text", "label"]] for split in ("train", "test"))
    return partial(invrat_hf.diagnose, old[:1000], new[:300])


def explain_new_source(name: str, data: Path) -> Work:
    invrat_hf.train(rows_of(data, name, "train")[["text", "label", "source"]], "model", env_column="source")
    datasets.disable_caching()
    return partial(invrat_hf.explain, "model", list(rows_of(data, name, "test").text))


def train_ngrams(data: Path) -> Work:
    return partial(invrat_hf.train, reviews(data, sys.maxsize)[:20_000], encoder="ngrams")


def tfidf(data: Path) -> Work:
    rows = reviews(data, sys.maxsize)[:20_000]
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), min_df=2), LogisticRegression())
    return lambda: (cross_val_score(model, rows.text, rows.label), model.fit(rows.text, rows.label))


BESIDE_THE_RELEASE: dict[str, Callable[[Path], Work]] = {
    "train on 1,000 reviews": train,
    "the same with cached vectors": train_cached,
    "train on adult": train_table,
    "diagnose": diagnose,
    "explain crisis": partial(explain_new_source, "crisis"),
    "explain aitext": partial(explain_new_source, "aitext"),
}
WORKS = BESIDE_THE_RELEASE | {"n-grams on 20,000 reviews": train_ngrams, "TF-IDF with five folds on those": tfidf}


def timed(name: str, data: str) -> float:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        work = WORKS[name](Path(data))
        start = process_time()
        work()
        return process_time() - start


def in_a_process(name: str, data: Path, release: Path | None) -> float:
    """Time a piece of work with an empty cache, without its imports."""
    call = f"import frozen; print(frozen.timed({name!r}, {str(data.resolve())!r}))"
    paths = [str(release.resolve()), *sys.path] if release else sys.path
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | ONE_THREAD | {"HF_DATASETS_CACHE": cache, "PYTHONPATH": os.pathsep.join(paths)}
        printed = subprocess.check_output([sys.executable, "-P", "-c", call], env=environment)
    return float(json.loads(printed.splitlines()[-1]))


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--release", type=Path, required=True, help="a checkout of the release")
    options = parser.parse_args()
    folder = options.work_dir / "speed"
    print(processor())
    for name in WORKS:
        ours = saved(folder / f"{name}.json", partial(in_a_process, name, options.data_dir, None))
        if name not in BESIDE_THE_RELEASE:
            print(f"{name}: {ours:.1f} s")
            continue
        other = saved(folder / f"{name}, release.json", partial(in_a_process, name, options.data_dir, options.release))
        print(f"{name}: {ours:.1f} s, and the release {other:.1f} s; {other / ours:.2f} times as fast")


if __name__ == "__main__":
    main()
