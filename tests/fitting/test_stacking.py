"""The regression on vectors prefers what is said in one sentence to what runs through the whole text."""

import numpy as np

from invrat_hf.fitting.data import RowData, UnitData
from invrat_hf.fitting.voters import vector_voters, within_text_basis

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
    rows = RowData(labels, 2, np.ones(count), np.zeros(count, int), np.arange(count) % 5)
    return UnitData(rows, np.arange(count).repeat(sentences), np.ones(len(units)), vectors=units)


def smooth_votes(data, basis):
    smooth, _ = vector_voters(basis)
    return smooth(data.summing @ data.vectors, data.rows)[:, 1]


def test_a_topic_loses_its_vote_to_a_reason():
    data = made_up_texts(reason_rate=0.95, topic_rate=0.7)
    plain, found = smooth_votes(data, None), smooth_votes(data, within_text_basis(data))
    assert plain[TOPIC] > 0.15 * plain[REASON] > 0
    assert abs(found[TOPIC]) < 0.02 * found[REASON]


def test_a_topic_that_is_the_label_keeps_its_vote():
    data = made_up_texts(reason_rate=0.7, topic_rate=1.0)
    answers = data.summing @ data.vectors @ smooth_votes(data, within_text_basis(data))
    assert ((answers > 0) == data.rows.y).mean() > 0.99


def test_texts_of_one_sentence_prefer_no_direction():
    assert within_text_basis(made_up_texts(0.95, 0.7, sentences=1)) is None
