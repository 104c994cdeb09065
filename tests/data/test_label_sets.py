import pytest
from datasets import ClassLabel, Dataset, Features, List

from invrat_hf.data.label_sets import holds_lists, members, with_label_sets


def read(rows):
    once = with_label_sets(rows, "label", "the rows")
    assert with_label_sets(once, "label", "the rows")["label"][:] == once["label"][:]
    return list(map(members, once["label"]))


@pytest.mark.parametrize(
    ("cells", "are_lists"),
    [
        ([["b", "a"], ["a"], []], True),
        ([["b", "a", "a"], ["A "], None], True),
        (['["b", "a"]', '["a"]', "[]"], True),
        (["['b', 'a']", "['a']", ""], True),
        (["['b' 'a']", "['a']", "[]"], True),
        (["b, a", "a", ""], False),
        (["b;a;", "a", None], False),
        (["b | a", "a", " "], False),
        (["b+a", "a", ""], False),
    ],
    ids=str,
)
def test_every_spelling_of_a_set_reads_alike(cells, are_lists):
    rows = Dataset.from_dict({"label": cells})
    assert holds_lists(rows, "label") == are_lists
    assert read(rows) == [["a", "b"], ["a"], []]


@pytest.mark.parametrize(
    ("cells", "sets"),
    [
        ([[1, 0, 1], [0, 0, 0]], [["0", "2"], []]),
        (["[1. 0. 1.]", "[0. 1. 0.]"], [["0", "2"], ["1"]]),
        ([[0, 1], [1]], [["0", "1"], ["1"]]),
        ([[0, 2], [1, 2]], [["0", "2"], ["1", "2"]]),
        (["c++", "c#"], [["c++"], ["c#"]]),
        (["arts, crafts|news", "arts, crafts"], [["arts, crafts", "news"], ["arts, crafts"]]),
    ],
    ids=str,
)
def test_flags_numbers_and_marks_within_names(cells, sets):
    assert read(Dataset.from_dict({"label": cells})) == sets


def test_a_datasets_own_names_are_used_and_one_hot_rows_stay_classes():
    features = Features({"label": List(ClassLabel(names=["x", "y"]))})
    assert read(Dataset.from_dict({"label": [[0, 1], [1, 0]]}, features)) == [["x", "y"]] * 2
    assert not holds_lists(Dataset.from_dict({"label": [[0, 1], [1, 0]]}), "label")
