"""The simple baseline: TF-IDF and a linear support-vector machine."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfTransformer
from sklearn.svm import LinearSVC

LETTER_CHARACTERS = 1_500_000  # the most training text that runs of letters are fitted on
HASHED_AT_ONCE = 1000  # texts
WORDS: dict[str, Any] = {"token_pattern": r"\w+|[^\w\s]", "ngram_range": (1, 2)}
LETTERS: dict[str, Any] = {"analyzer": "char_wb", "ngram_range": (2, 5)}
SPACELESS: dict[str, Any] = {"analyzer": "char", "ngram_range": (1, 2)}


def tfidf_ways(train: Sequence[str]) -> list[dict[str, Any]]:
    """Return the settings of the vectorizers that suit these texts."""
    characters, spaces = sum(map(len, train)), sum(text.count(" ") for text in train)
    if spaces * 20 < characters:
        return [WORDS, SPACELESS]
    return [WORDS, LETTERS] if characters <= LETTER_CHARACTERS else [WORDS]


def ngram_counts(way: dict[str, Any], texts: Sequence[str]) -> sparse.csr_matrix:
    """Count each text's n-grams. There is a column for each that occurs."""
    hashed = HashingVectorizer(n_features=2**21, alternate_sign=False, norm=None, dtype=np.float32, **way)
    if way == LETTERS and any(map(str.strip, texts)):  # no run crosses a space, so each word is cut only once
        words = CountVectorizer(analyzer=str.split, dtype=np.float32)
        counts = words.fit_transform(texts) @ hashed.transform(words.get_feature_names_out())
    else:
        starts = range(0, len(texts), HASHED_AT_ONCE)
        counts = sparse.vstack([hashed.transform(texts[at : at + HASHED_AT_ONCE]) for at in starts], "csr")
    return counts[:, np.append(np.flatnonzero(np.bincount(counts.indices)), counts.shape[1] - 1)]  # never none


def weighted(seen: sparse.csr_matrix, others: sparse.csr_matrix) -> tuple[Any, Any]:
    """Turn `ngram_counts` into TF-IDF, by the n-grams that two or more of the `seen` texts have."""
    common = np.append(np.flatnonzero(np.bincount(seen.indices) > 1), seen.shape[1] - 1)
    weigh = TfidfTransformer(sublinear_tf=True)
    return weigh.fit_transform(seen[:, common]), weigh.transform(others[:, common])


def tfidf_features(way: dict[str, Any], train: Sequence[str], texts: Sequence[str]) -> tuple[Any, Any]:
    """Return the TF-IDF of training texts, and that of others."""
    counts = ngram_counts(way, [*train, *texts])
    return weighted(counts[: len(train)], counts[len(train) :])


def linear_fit(features: Any, labels: Any, **settings: Any) -> LinearSVC:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return LinearSVC(dual=True, tol=0.1, random_state=0, **settings).fit(features, labels)
