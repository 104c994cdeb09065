"""The studies' linear classifiers: a baseline, and a judge of what a rationale is about."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

from datasets import Dataset, concatenate_datasets
from pyarrow import parquet
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline

from ..data.columns import LABEL, TEXT
from ..data.planting import FLIPPED_TEXT
from ..data.spans import RATIONALE
from ..data.splits import row_keys
from ..data.spooling import as_dataset, subset
from ..evaluation.rationales import Span, bounds, flip_rate
from ..model.pipeline import RationaleExtractionPipeline
from ..targets.metrics import classification_metrics
from .bench import Result


def linear_model(strength: float = 10) -> Pipeline:
    """Build TF-IDF over words, punctuation and pairs of them, so that it sees whatever the networks can."""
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


class Judge:
    """Learns the aspects from the human spans of a third of the marked reviews, and judges on the others.

    It shares no weights and no training rows with the models. `results` holds one for each aspect.
    """

    def __init__(self, results: Mapping[str, Result]) -> None:
        self.reviews: dict[str, Dataset] = {}
        excerpts, aspects = [], []
        for aspect, result in results.items():
            names = [name for name in ("spans_dev", "test") if (result.corpus / f"{name}.parquet").exists()]
            rows = concatenate_datasets([read_split(result.corpus, name) for name in names])
            taught = row_keys(rows) % 3 == 0
            self.reviews[aspect] = subset(rows, ~taught)
            excerpts += [_excerpt(row[TEXT], row[RATIONALE]) for row in subset(rows, taught)]
            aspects += [aspect] * taught.sum()
        self.model = linear_model().fit(excerpts, aspects)

    def on_human_spans(self, aspect: str) -> float:
        return self._share(aspect, self.reviews[aspect][RATIONALE][:])

    def on_model(self, aspect: str, extract: RationaleExtractionPipeline) -> float:
        answers = extract(self.reviews[aspect][TEXT][:])
        return self._share(aspect, [answer["rationale"] for answer in answers])

    def _share(self, aspect: str, rationales: Sequence[Sequence[Span]]) -> float:
        guesses = self.model.predict(list(map(_excerpt, self.reviews[aspect][TEXT][:], rationales)))
        return fmean(guesses == aspect)


def _excerpt(text: str, spans: Sequence[Span]) -> str:
    return " ".join(text[start:end] for start, end in map(bounds, spans))
