"""A column means what it meant in the file."""

import numpy as np
import openpyxl
import pandas
import pytest

from invrat_hf import InvRatError, InvRatModel
from invrat_hf.data import read_rows


def processor_of(cells, **keywords):
    return InvRatModel.from_encoder("mlp", rows=[{"x": cell} for cell in cells], **keywords).processor


def read(processor, *cells):
    return [row["x"] for row in processor.load([{"x": cell} for cell in cells])]


def scaled(processor, *cells):
    return processor([{"x": cell} for cell in cells])["input_values"].tolist()


def workbook(path, cells, number_format="General"):
    book = openpyxl.Workbook()
    for row in [["x", "label"], *([cell, "a"] for cell in cells)]:
        book.active.append(row)
    for cell in book.active["A"][1:]:
        cell.number_format = number_format
    book.save(path)
    return read_rows(path)["x"][:]


def test_a_percentage_is_the_same_in_a_workbook_as_in_a_csv_file(tmp_path):
    shown, written = workbook(tmp_path / "a.xlsx", [0.125, 0.8], "0.0%"), ["12.5%", "80%"]
    for trained_on in (shown, written):
        assert scaled(processor_of(trained_on), *shown) == scaled(processor_of(trained_on), *written) == [[-1], [1]]


def test_formulas_with_no_saved_value_are_named(tmp_path, caplog):
    workbook(tmp_path / "a.xlsx", [1, "=A2*2"])
    assert "formula" in caplog.text


def test_the_decimal_mark_is_settled_once_for_a_column():
    processor = processor_of(["1.234,50", "1.234", "987"])
    assert read(processor, "1.234", "1.100", "990,5") == [1234, 1100, 990.5]
    assert read(processor_of(["0.5", "1.234", "2"]), "1.234") == [1.234]


def test_one_outlier_does_not_wipe_out_its_column(caplog):
    (low,), (high,) = scaled(processor_of([*range(100), 999_999_999]), 0, 99)
    assert high - low == pytest.approx(99 / np.std(range(100)))
    assert "1e+09" in caplog.text


@pytest.mark.parametrize("constant", [0, 0.1, 1e9])
def test_a_column_that_never_varied_moves_nothing(constant):
    assert scaled(processor_of([constant] * 7), constant, 5e3) == [[0], [0]]


def test_stray_words_leave_numbers_numbers(caplog):
    processor = processor_of([*map(str, range(20, 60)), *["unknown"] * 5])
    assert read(processor, "33", "61", "unknown") == [33, 61, None]
    assert "'unknown'" in caplog.text


def test_codes_can_be_categories_and_two_point_zero_is_two():
    frame = pandas.DataFrame({"x": pandas.Categorical([1, 1, 2])})
    for processor in (
        processor_of([1, 1, 2], categorical_columns=["x"]),
        InvRatModel.from_encoder("mlp", rows=frame).processor,
    ):
        assert scaled(processor, 2.0, "2", "2.0", 7) == [[0, 1, 0]] * 3 + [[0, 0, 1]]


def test_a_category_is_one_however_it_was_typed():
    assert processor_of(["Köln", "Köln", "Ko\u0308ln", "ＫÖＬＮ", "köln."]).columns[0]["categories"] == ["Köln"]


def test_columns_that_only_count_rows_are_no_features_and_a_misspelt_name_is_told_of(caplog):
    rows = pandas.DataFrame(dict.fromkeys(["Unnamed: 0", "parcel_id", "userId", "paid"], range(30)))
    model = InvRatModel.from_encoder("mlp", rows=rows, ignore_columns=["piad"])
    assert [column["name"] for column in model.config.encoder_config.features] == ["paid"]
    assert all(name in caplog.text for name in ("parcel_id", "piad"))


def test_a_matrix_is_read_by_position_and_a_repeated_name_is_refused():
    matrix = np.array([[0.0, 10], [2, 30]])
    assert InvRatModel.from_encoder("mlp", rows=matrix).processor(matrix)["input_values"].tolist() == [[-1, -1], [1, 1]]
    with pytest.raises(InvRatError, match="two columns named 'a'"):
        InvRatModel.from_encoder("mlp", rows=pandas.DataFrame(matrix, columns=["a", "a"]))


def test_too_many_columns_are_refused():
    with pytest.raises(InvRatError, match="limit is 10,000"):
        InvRatModel.from_encoder("mlp", rows=np.zeros((2, 10_001)))
