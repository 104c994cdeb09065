"""The speed of the default paths beside a release and other libraries, in one run. Leave the machine idle meanwhile."""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

from common import data_parser, processor, saved
from pandas import read_parquet
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import invrat_hf

HELD_OUT = ["books", "electronics"]
# Each is timed in a process of its own, without its imports.
PAIRS = {
    "explain, beside the release": ("explain", "release explain"),
    "explain, beside Sentence Transformers' encoding": ("explain", "plain"),
    "train, beside the release": ("train", "release train"),
    "train with n-grams, beside TF-IDF with five folds": ("ngrams", "tfidf"),
    "train on a table, beside boosting's fit": ("table", "boosting"),
}
ORDER = (
    "train",
    "release train",
    "explain",
    "release explain",
    "plain",
    "ngrams",
    "tfidf",
    "table",
    "boosting",
)


def timed(work: str, data: Path, model: str) -> dict[str, Any]:
    reviews = (
        read_parquet(data / "multidomain_sentiment.parquet").drop_duplicates("text").sample(frac=1, random_state=0)
    )
    short = reviews[reviews.text.str.len() < 600]
    train, test = (short[short.domain.isin(HELD_OUT) == side][["text", "label"]] for side in (False, True))
    many, texts, table = (
        reviews[["text", "label"]][:20_000],
        list(test.text[:1200]),
        read_parquet(data / "adult.parquet"),
    )
    table = table[table.split == "train"].drop(columns="split")
    features = table.drop(columns="label").apply(
        lambda cells: cells if cells.dtype.kind in "if" else cells.astype("category")
    )
    tfidf = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), min_df=2), LogisticRegression())
    if work == "plain":  # loading is not timed
        from sentence_transformers import SentenceTransformer

        plain = SentenceTransformer("intfloat/e5-small-v2", device="cpu")
    works = {
        "train": lambda: invrat_hf.train(train[:2500], model),
        "explain": lambda: invrat_hf.explain(model, texts),
        "plain": lambda: plain.encode(texts, prompt="query: "),
        "ngrams": lambda: invrat_hf.train(many, encoder="ngrams"),
        "tfidf": lambda: (cross_val_score(tfidf, many.text, many.label), tfidf.fit(many.text, many.label)),
        "table": lambda: invrat_hf.train(table),
        "boosting": lambda: HistGradientBoostingClassifier(max_iter=500, early_stopping=True).fit(
            features, table.label
        ),
    }
    start = perf_counter()
    result = works[work]()
    found = {"seconds": perf_counter() - start}
    if work == "explain" and getattr((loaded := invrat_hf.InvRatModel.from_pretrained(model)).config, "int8", False):
        loaded.config.int8 = False
        pairs = zip(result, invrat_hf.explain(loaded, texts), strict=True)
        found["labels as in floats"] = sum(one["label"] == other["label"] for one, other in pairs) / len(texts)
    return found


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--release", type=Path, required=True, help="a checkout of the release")
    options = parser.parse_args()

    def in_a_process(name: str) -> Any:
        is_release, work = name.startswith("release"), name.split()[-1]
        model = options.work_dir.resolve() / "frozen" / ("release" if is_release else "model")
        measure = f"frozen.timed({work!r}, frozen.Path({str(options.data_dir)!r}), {str(model)!r})"
        call = f"import frozen, json; print(json.dumps({measure}))"
        with tempfile.TemporaryDirectory() as cache:
            paths = [str(options.release)] * is_release + sys.path
            environment = os.environ | {"HF_DATASETS_CACHE": cache, "PYTHONPATH": os.pathsep.join(paths)}
            return json.loads(subprocess.check_output([sys.executable, "-P", "-c", call], env=environment))

    found = {name: saved(options.work_dir / f"frozen/{name}.json", partial(in_a_process, name)) for name in ORDER}
    print(processor())
    for title, names in PAIRS.items():
        ours, other = (found[name]["seconds"] for name in names)
        print(f"{title}: {ours:.1f} s and {other:.1f} s, {ours / other:.2f} times")
    print(f"labels as in floats: {found['explain']['labels as in floats']:.1%}")


if __name__ == "__main__":
    main()
