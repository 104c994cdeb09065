import numpy as np
import pytest

from invrat_hf.fitting.data import Evening, RowData, row_folds, source_folds


def weights(labels, environments, **evening):
    return Evening(**evening).weights(np.array(labels), np.array(environments), np.ones(len(labels)))


@pytest.mark.parametrize(("classes", "expected"), [(False, [1, 1, 1, 1]), (True, [2 / 3, 2 / 3, 2 / 3, 2])])
def test_row_weights_by_hand(classes, expected):
    assert weights([0, 0, 0, 1], [0, 0, 1, 1], classes=classes).tolist() == pytest.approx(expected)


def test_balancing_gives_every_environment_the_overall_mix_of_labels():
    labels, environments = np.array([0, 0, 0, 1, 0, 0, 1, 1]), np.repeat([0, 1], 4)
    found = weights(labels, environments, classes=False, mixes=True)
    assert np.bincount(2 * environments + labels, found).tolist() == pytest.approx([2.5, 1.5, 2.5, 1.5])


def test_an_environment_of_one_label_is_not_balanced():
    found = weights([0, 0, 0, 1, 1, 1], [0, 0, 0, 0, 1, 1], classes=False, mixes=True)
    assert found[4:].sum() / found.sum() == pytest.approx(2 / 6)


def test_one_stray_label_does_not_take_over_the_loss():
    labels = np.repeat([0, 1, 2], [1500, 1499, 1])
    found = weights(labels, labels * 0)
    assert found[-1] / found.sum() == pytest.approx(50 / 2050)


@pytest.mark.parametrize(("small", "share"), [(50, 0.5), (1, 10 / 510)])
def test_environments_weigh_the_same_unless_one_is_tiny(small, share):
    environments = np.repeat([0, 1], [1000 - small, small])
    found = Evening(True, True).weights(environments * 0, environments, np.ones(1000))
    assert found[environments == 1].sum() / found.sum() == pytest.approx(share)


def test_an_offset_is_the_log_odds_of_the_rows_value_between_the_classes():
    counts = {(0, 0): 9000, (0, 1): 1000, (1, 0): 3000, (1, 1): 7000}  # by label and value
    labels, values = np.repeat(list(counts), list(counts.values()), axis=0).T
    found = RowData(labels, 2, np.ones(len(labels)), labels * 0, None, confound=values).offset
    assert (found[:, 1] - found[:, 0])[[0, -1]] == pytest.approx(np.log([0.3 / 0.9, 0.7 / 0.1]), abs=0.01)


def test_copies_share_a_fold_even_across_groups():
    keys, labels = np.array([9, 9, 2, 3, 4, 5, 6, 7]), np.repeat([0, 1], 4)
    folds = row_folds(keys, labels, groups=np.array([1, 2, 3, 3, 4, 4, 5, 6]))
    assert folds[[0, 2, 4]].tolist() == folds[[1, 3, 5]].tolist()
    assert len(set(folds)) == 5


def test_many_environments_are_pooled_whole_and_those_of_one_label_are_spread():
    environments = np.repeat(np.arange(20), 10)
    labels = (environments < 5).astype(int)
    folds = source_folds(environments, labels)
    assert len(set(zip(environments, folds, strict=True))) == 20
    assert sorted(folds[:50:10]) == [0, 1, 2, 3, 4]
    assert source_folds(environments % 2, labels) is None
