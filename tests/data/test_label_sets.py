import pytest
from datasets import ClassLabel, Dataset, Features, List

from invrat_hf import InvRatError
from invrat_hf.data.columns import Columns
from invrat_hf.data.labels import holds_lists, members, with_label_sets


def read(rows):
    once = with_label_sets(rows, Columns(), "the rows")
    assert with_label_sets(once, Columns(), "the rows")["label"][:] == once["label"][:]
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


@pytest.mark.parametrize(
    ("cells", "sets"),
    [
        ([[1, -1, 1], [-1, -1, 1]], [["0", "2"], ["2"]]),
        (["1,0,1", "0,0,1"], [["0", "2"], ["2"]]),
        (["[True, False, True]", "[False, False, True]"], [["0", "2"], ["2"]]),
    ],
)
def test_other_spellings_of_flags(cells, sets):
    assert read(Dataset.from_dict({"label": cells})) == sets


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([[1, 0, 0], [0, 1, 1], [1, -1, 0]], r"\[1, -1, 0\] in another"),
        (["[1, 0, 0]", "[0, 1, 1]", "[1, nan, 0]"], "Make each flag 0 or 1"),
        ([[1, 0, 0], [0, 1, 1], [1, 2, 0]], "Make each flag 0 or 1"),
        ([[1, 0, 0], [0, 1, 1], [1, 0]], "3 flags"),
        ([[0.9, 0.2], [0.1, 0.7]], "probabilities"),
        (["a, b", "b, c", "a, c", "a; c"], "both ; and ,"),
        (["a|b", "b|c", "a", "a, c"], r"both \| and ,"),
    ],
)
def test_cells_that_could_be_misread_are_refused(cells, cause):
    with pytest.raises(InvRatError, match=cause):
        read(Dataset.from_dict({"label": cells}))


def test_a_models_labels_tell_how_a_new_file_sets_them_apart():
    columns = Columns(known_labels=["Arts, crafts", "news", "C++"])
    rows = Dataset.from_dict({"label": ["arts, crafts", "news; C++", "news, arts, crafts"]})
    sets = with_label_sets(rows, columns, "the rows")["label"]
    assert list(map(members, sets)) == [["arts, crafts"], ["C++", "news"], ["arts, crafts", "news"]]
