from invrat_hf.cues.table import CueTable


def test_a_cue_counts_once_in_a_row_and_rare_ones_are_left_out():
    table = CueTable.of([[], ["b", "a", "b"], ["b", "c"], ["a", "b"]], min_rows=2)
    assert list(table.cues) == ["a", "b"]
    assert table.holds.toarray().tolist() == [[False, False], [True, True], [False, True], [True, True]]
    assert table.sizes.tolist() == [2, 3]


def test_rows_without_any_cue_give_an_empty_table():
    assert CueTable.of([[], []]).holds.shape == (2, 0)
