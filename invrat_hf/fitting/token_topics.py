"""Give each token a vector, such that the sum over a sentence points to what the sentence is about."""

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

MOST_TOPICS = 100
RIDGE = 1e-3  # of the mean variance, so that whitening leaves idle directions alone


def token_topics(embeddings: np.ndarray, counts: sparse.csr_array, texts_with: np.ndarray, texts: int) -> np.ndarray:
    """Return a (vocabulary, topics) table: each token's own direction and that of its company, times its weight.

    Args:
        embeddings: (vocabulary, width); the encoder's, before training has bent them toward the label.
        counts: (units, vocabulary); how often each token is in each unit.
        texts_with: (vocabulary,); the number of texts that have each token, or 0 if it is too rare to be stored.
        texts: The number of all texts.
    """
    # Words of middling frequency name subjects. The commonest are in all of them, and rare ones add only noise.
    weights = (np.log((texts + 2) / (texts_with + 1)) * np.sqrt(texts_with + 1)).astype(np.float32)[:, None]
    is_shared = (texts_with > 0)[:, None]
    mass = weights[:, 0] * (texts_with + 1 / len(texts_with))
    shares = (mass / mass.sum()).astype(np.float32)

    centred = embeddings - shares @ embeddings
    variances, axes = np.linalg.eigh((centred.T * shares) @ centred)
    whitening = axes / np.sqrt(variances.clip(min=0) + RIDGE * variances.mean() + 1e-12)
    own = normalize(centred @ whitening[:, -MOST_TOPICS:])

    units = normalize(counts @ (own * weights))
    company = normalize(counts.T @ (units - units.mean(0))) * is_shared
    joined = own + company
    return np.asarray(normalize(joined - shares @ joined) * weights, np.float32)
