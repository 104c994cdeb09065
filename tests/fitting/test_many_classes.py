"""The game joins many classes into a few groups."""

import numpy as np

from invrat_hf.fitting.constants import MAX_GAME_CLASSES
from invrat_hf.fitting.game import _in_few_classes


def test_a_vote_for_the_right_class_becomes_one_for_the_right_group():
    labels = np.arange(333)
    votes, groups, offsets = _in_few_classes(np.eye(333, dtype=np.float32), labels, np.zeros((333, 333), np.float32))

    assert votes.shape == offsets.shape == (333, MAX_GAME_CLASSES)
    assert votes.argmax(1).tolist() == groups.tolist()
    assert set(np.bincount(groups)) == {6, 7}
