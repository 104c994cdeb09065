"""The regression on vectors prefers what is said in one sentence to what runs through the whole text."""

import numpy as np
from invrat_hf.training.stacking import Examples, logistic_voters, vote_basis
from scipy import sparse

WIDTH, REASON, TOPIC = 30, 0, 1


def made_up_texts(reason_rate, topic_rate, sentences=5, count=300):
    """A topic is in every sentence, and a reason in the first. Each agrees with the label at its rate."""
    random = np.random.default_rng(0)
    labels = random.integers(2, size=count)
    reasons, topics = (2 * (labels ^ (random.random(count) > rate)) - 1 for rate in (reason_rate, topic_rate))
    units = random.normal(size=(count, sentences, WIDTH + 1)) * 0.05
    units[:, 0, REASON] += reasons
    units[:, :, TOPIC] += topics[:, None] / sentences
    units[..., -1] = 1
    units = units.reshape(-1, WIDTH + 1).astype(np.float32)
    summing = sparse.csr_array(np.kron(np.eye(count), np.ones(sentences)) / sentences**0.5, dtype=np.float32)
    return Examples(summing @ units, labels, np.ones(count), np.arange(count) % 5, 2), summing, units


def smooth_votes(examples, basis):
    smooth, _ = logistic_voters(basis)
    return smooth(examples)[:, 1]


def test_a_topic_loses_its_vote_to_a_reason():
    examples, summing, units = made_up_texts(reason_rate=0.95, topic_rate=0.7)
    plain = smooth_votes(examples, np.eye(WIDTH + 1, dtype=np.float32))
    found = smooth_votes(examples, vote_basis(examples, summing, units))
    assert plain[TOPIC] > 0.15 * plain[REASON] > 0
    assert abs(found[TOPIC]) < 0.02 * found[REASON]


def test_a_topic_that_is_the_label_keeps_its_vote():
    examples, summing, units = made_up_texts(reason_rate=0.7, topic_rate=1.0)
    answers = examples.features @ smooth_votes(examples, vote_basis(examples, summing, units))
    assert ((answers > 0) == examples.labels).mean() > 0.99


def test_texts_of_one_sentence_prefer_no_direction():
    assert np.array_equal(vote_basis(*made_up_texts(0.95, 0.7, sentences=1)), np.eye(WIDTH + 1))
