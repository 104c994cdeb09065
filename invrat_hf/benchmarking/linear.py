"""TF-IDF with logistic regression: the baseline of the tables, and the judge of what a rationale is about."""

from pathlib import Path

from datasets import Dataset
from pyarrow import parquet
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline

from ..data.columns import LABEL, TEXT
from ..data.planting import FLIPPED_TEXT
from ..data.spooling import as_dataset
from ..evaluation.classification import classification_metrics
from ..evaluation.shortcuts import flip_rate


def linear_model(strength: float = 10) -> Pipeline:
    """It reads words, punctuation and pairs of them, so it can see whatever the networks can."""
    words = TfidfVectorizer(token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    return make_pipeline(words, LogisticRegression(C=strength, class_weight="balanced", max_iter=1000))


def read_split(corpus: Path, split: str) -> Dataset:
    return as_dataset(parquet.read_table(corpus / f"{split}.parquet"))


def tfidf(corpus: Path, scored: str) -> dict[str, float]:
    """The best of four strengths of fit, by validation accuracy."""
    train, validation, test = (read_split(corpus, split)[:] for split in ("train", "validation", scored))
    words = linear_model()[0]
    features, held = words.fit_transform(train[TEXT]), words.transform(validation[TEXT])
    models = [linear_model(strength)[1].fit(features, train[LABEL]) for strength in (1, 10, 100, 1000)]
    model = max(models, key=lambda fitted: fitted.score(held, validation[LABEL]))
    guesses = model.predict(words.transform(test[TEXT])).tolist()
    scores = classification_metrics(test[LABEL], guesses)
    if FLIPPED_TEXT in test:
        scores["flip_rate"] = flip_rate(guesses, model.predict(words.transform(test[FLIPPED_TEXT])).tolist())
    return {"eval_accuracy": model.score(held, validation[LABEL])} | {f"test_{name}": scores[name] for name in scores}
