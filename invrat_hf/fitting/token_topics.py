"""Give each token a vector, such that the sum over a sentence points to what the sentence is about."""

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

MOST_TOPICS = 100
FREQUENCY_POWER = 0.75  # as in word2vec's table of words
WHITENING_POWER = 0.25  # half of the way; in full, turns of phrase count as much as subjects do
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
    rarity = np.log((texts + 2) / (texts_with + 1))
    weights = (rarity * (texts_with + 1) ** FREQUENCY_POWER).astype(np.float32)
    mass = weights * (texts_with + 1 / len(texts_with))
    shares = (mass / mass.sum()).astype(np.float32)

    own = _white_directions(embeddings, shares)
    if counts.shape[0] == 0:  # every text is empty, so no token has company
        return own * weights[:, None]
    units = normalize(counts @ (own * weights[:, None]))
    company = normalize(counts.T @ (units - units.mean(0))) * (texts_with > 0)[:, None]
    return _white_directions(own + company, shares) * weights[:, None]


def _white_directions(vectors: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Centre the vectors, even out their main axes, and give each a length of 1. `shares` weigh them, and sum to 1."""
    centred = vectors - shares @ vectors
    variances, axes = np.linalg.eigh((centred.T * shares) @ centred)
    whitening = axes / (variances.clip(min=0) + RIDGE * variances.mean() + 1e-12) ** WHITENING_POWER
    return np.asarray(normalize(centred @ whitening[:, -MOST_TOPICS:]), np.float32)
