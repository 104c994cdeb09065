"""The simple baseline: TF-IDF and a linear support-vector machine."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.svm import LinearSVC

LETTER_CHARACTERS = 1_500_000  # the most training text that runs of letters are fitted on
WORDS: dict[str, Any] = {"token_pattern": r"\w+|[^\w\s]", "ngram_range": (1, 2)}
LETTERS: dict[str, Any] = {"analyzer": "char_wb", "ngram_range": (2, 5)}
SPACELESS: dict[str, Any] = {"analyzer": "char", "ngram_range": (1, 2)}


def tfidf_hits(train: Sequence[str], train_labels: Sequence[str], texts: Sequence[str], labels: Sequence[str]) -> Any:
    """Which of the `texts` a linear classifier of TF-IDF gets right: of words or letters, whichever gets more."""
    each = (tfidf_features(way, train, texts) for way in tfidf_ways(train))
    return max((linear_fit(seen, train_labels).predict(held) == np.array(labels) for seen, held in each), key=np.sum)


def tfidf_ways(train: Sequence[str]) -> list[dict[str, Any]]:
    characters, spaces = sum(map(len, train)), sum(text.count(" ") for text in train)
    if spaces * 20 < characters:
        return [WORDS, SPACELESS]
    return [WORDS, LETTERS] if characters <= LETTER_CHARACTERS else [WORDS]


def tfidf_features(way: dict[str, Any], train: Sequence[str], texts: Sequence[str]) -> tuple[Any, Any]:
    hashed = HashingVectorizer(n_features=2**21, alternate_sign=False, norm=None, dtype=np.float32, **way)
    counts = sparse.vstack([hashed.transform(train[at : at + 1000]) for at in range(0, len(train), 1000)], "csr")
    common = np.append(np.flatnonzero(np.bincount(counts.indices) > 1), 0)  # never none
    weigh = TfidfTransformer(sublinear_tf=True)
    return weigh.fit_transform(counts[:, common]), weigh.transform(hashed.transform(texts)[:, common])


def linear_fit(features: Any, labels: Any, **settings: Any) -> LinearSVC:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return LinearSVC(dual=True, tol=0.1, random_state=0, **settings).fit(features, labels)
