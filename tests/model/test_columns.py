"""A column means what it meant in the file."""

import numpy as np
import onnxruntime
import openpyxl
import pandas
import polars
import pyarrow
import pytest
from helpers import reviews
from transformers import pipeline

from invrat_hf import InvRatClassifier, InvRatError, InvRatModel, evaluate, explain, export, inspect, train
from invrat_hf.data import read_rows


def processor_of(cells, **keywords):
    """Ten rows have each cell, so that all may be stored."""
    return InvRatModel.from_encoder("mlp", rows=[{"x": cell} for cell in cells] * 10, **keywords).processor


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
    shown, written = workbook(tmp_path / "a.xlsx", [0.125, 0.805], "0.0%"), ["12.5%", "80.5%"]
    for trained_on in (shown, written):
        assert scaled(processor_of(trained_on), *shown) == scaled(processor_of(trained_on), *written) == [[-1], [1]]


def test_formulas_with_no_saved_value_are_refused(tmp_path):
    with pytest.raises(InvRatError, match="from A3 on hold formulas"):
        workbook(tmp_path / "a.xlsx", [1, "=A2*2"])


def test_the_decimal_mark_is_settled_once_for_a_column():
    processor = processor_of(["1.234,50", "1.234", "987"])
    assert read(processor, "1.234", "1.100", "990,5") == [1234, 1100, 990.5]
    assert read(processor_of(["0.5", "1.234", "2"]), "1.234") == [1.234]


def test_one_outlier_does_not_wipe_out_its_column(caplog):
    (low,), (high,) = scaled(processor_of([*range(100), 999_999_999]), 0, 99)
    assert high - low == pytest.approx(99 / np.std(range(100)), rel=0.005)  # the scale has three digits
    assert "1e+09" in caplog.text


@pytest.mark.parametrize("constant", [0, 0.1, 1e9])
def test_a_column_that_never_varied_moves_nothing(constant):
    assert scaled(processor_of([constant] * 7), constant, 5e3) == [[0], [0]]


def test_stray_words_leave_numbers_numbers(caplog):
    processor = processor_of([*map(str, range(20, 60)), *["unknown"] * 5])
    assert read(processor, "33", "61", "unknown") == [33, 61, None]
    assert "'unknown'" in caplog.text


def test_codes_can_be_categories_and_two_point_zero_is_two():
    frame = pandas.DataFrame({"x": pandas.Categorical([1, 1, 2] * 10)})
    for processor in (
        processor_of([1, 1, 2], categorical_columns=["x"]),
        InvRatModel.from_encoder("mlp", rows=frame).processor,
    ):
        assert scaled(processor, 2.0, "2", "2.0", 7) == [[0, 1, 0]] * 3 + [[0, 0, 1]]


def test_a_category_is_one_however_it_was_typed():
    assert processor_of(["Köln", "Köln", "Ko\u0308ln", "ＫÖＬＮ", "köln."]).columns[0]["categories"] == ["Köln"]


def test_columns_that_only_count_rows_are_no_features_and_a_misspelt_name_is_refused(caplog):
    rows = pandas.DataFrame(dict.fromkeys(["Unnamed: 0", "parcel_id", "userId", "paid"], range(30)))
    assert InvRatModel.from_encoder("mlp", rows=rows).processor.names == ["paid"]
    assert "parcel_id" in caplog.text
    with pytest.raises(InvRatError, match="piad"):
        InvRatModel.from_encoder("mlp", rows=rows, ignore_columns=["piad"])


def test_a_matrix_is_read_by_position_and_a_repeated_name_is_refused():
    matrix = np.array([[0.0, 10], [2, 30]])
    assert InvRatModel.from_encoder("mlp", rows=matrix.repeat(5, 0)).processor(matrix)["input_values"].tolist() == [
        [-1, -1],
        [1, 1],
    ]
    with pytest.raises(InvRatError, match="two columns named 'a'"):
        InvRatModel.from_encoder("mlp", rows=pandas.DataFrame(matrix, columns=["a", "a"]))


def test_too_many_columns_are_refused():
    with pytest.raises(InvRatError, match="limit is 10,000"):
        InvRatModel.from_encoder("mlp", rows=np.zeros((2, 10_001)))


@pytest.fixture(scope="module")
def amounts():
    """Trained on numbers written plainly, in a range that holds both 1.234 and 1234."""
    amount = np.linspace(0.5, 3000, 120).round(2)
    return train(pandas.DataFrame({"x": amount.astype(str), "label": amount > 600}), keep=1, max_steps=1)


@pytest.mark.parametrize(("last", "value"), [("1.234,50", 1234), ("2,5", 1234), ("2.5", 1.234)])
def test_a_new_file_is_read_by_the_decimal_mark_that_it_shows_however_late(last, value, amounts, tmp_path):
    rows = pandas.DataFrame({"x": ["1.234"] * 1100 + [last], "label": value > 600})
    rows.to_csv(tmp_path / "new.csv", sep=";", index=False)

    results = [explain(amounts, tmp_path / "new.csv")[0], pipeline("rationale-extraction", model=amounts)(rows)[0]]

    assert [result["rationale"][0]["value"] for result in results] == [value, value]
    assert evaluate(amounts, rows)["accuracy"] > 0.99


def test_numbers_that_nothing_settles_are_refused(amounts):
    with pytest.raises(InvRatError, match=r"both '2,5' and '2\.5'"):
        explain(amounts, [{"x": cell} for cell in ("1.234", "2,5", "2.5")])
    with pytest.raises(InvRatError, match="thousands or decimals"):
        processor_of(["987", "1.234", "12.500"])
    with pytest.raises(InvRatError, match=r"Write it as 1\.2340 or 1234"):
        read(processor_of(["987.5", "2000.25"]), "1.234")


def test_a_few_words_among_small_scores_are_gaps_and_many_are_told_of(caplog):
    assert read(processor_of([*"12345" * 4, "unsure", "n.a."]), "3.5", "unsure", "dunno") == [3.5, None, None]
    assert "categories" in processor_of([*"123", "many"]).columns[0]
    assert all(
        part in caplog.text for part in ("'unsure', which are read as missing", "'many', so it is read as categories")
    )


@pytest.mark.parametrize(
    "spell", [lambda at: 1_700_000_000 + at, lambda at: f"2024-03-31 12:00:{at:02}", lambda at: at % 2 * 1e12 + at]
)
def test_large_numbers_that_are_close_together_are_told_apart_also_in_onnx(spell, tmp_path):
    seconds = np.arange(300) % 60
    rows = pandas.DataFrame(
        {"x": [spell(at) for at in seconds.tolist()], "row": np.arange(300) // 60, "label": seconds > 30}
    )
    model = train(rows, validation_share=0, max_steps=1)
    assert evaluate(model, rows)["accuracy"] == 1
    if isinstance(spell(0), int):
        graph = onnxruntime.InferenceSession(export(model, output=tmp_path / "graph.onnx"))
        (logits,) = graph.run(["logits"], {"input_values": rows[["x", "row"]].to_numpy(float)})
        assert (logits.argmax(1) == rows.label).all()


def test_a_long_whole_number_is_shown_with_all_its_digits():
    assert read(processor_of(["1700000000000000001", "1900000000000000003"]), "1800000000000000007") == [
        1800000000000000007
    ]


@pytest.mark.parametrize("convert", [pyarrow.table, polars.DataFrame])
def test_arrow_and_polars_frames_read_as_pandas_does(convert, amounts):
    cells = {"x": [100, None, 2**53 + 1], "label": [False, False, True]}
    expected = explain(amounts, [{"x": cell} for cell in cells["x"]])
    assert explain(amounts, convert({"x": cells["x"]})) == expected
    results = pipeline("rationale-extraction", model=amounts)(convert(cells))
    assert [result | {"x": cell} for result, cell in zip(results, cells["x"], strict=True)] == expected
    rows = convert(reviews().to_dict())
    fitted = InvRatClassifier(options={"max_steps": 1}).fit(rows["text"], rows["label"], environments=rows["env"])
    assert list(fitted.predict(rows["text"])) == [result["label"] for result in explain(train(rows, max_steps=1), rows)]


@pytest.mark.parametrize(
    "convert",
    [
        lambda ages: pandas.cut(ages, [0, 30, 60, 90]),
        lambda ages: pandas.qcut(ages, 3),
        lambda ages: pandas.cut(ages, [0, 30, 60, 90]).astype(object),
        lambda ages: pandas.Series([pandas.Period("2020Q1") + (age - 1) // 30 for age in ages]),
    ],
    ids=["cut", "qcut", "intervals", "periods"],
)
def test_pandas_ranges_and_periods_are_read_as_they_are_written(convert):
    ages = pandas.Series(range(1, 91)).repeat(2).reset_index(drop=True)
    rows = pandas.DataFrame({"x": convert(ages), "label": ages > 60})
    extract = pipeline("rationale-extraction", model=train(rows))
    with_gap = rows.assign(x=rows.x.mask(rows.index == 0))
    for given in (rows, with_gap, rows.astype(str)):
        assert [result["label"] == "true" for result in extract(given)][1:] == rows.label.tolist()[1:]


def write_kilos(path, delimiter, spell="{:,}".format, **others):
    grams = range(1001, 9900, 50)
    rows = pandas.DataFrame({"x": map(spell, grams), "label": [own > 5000 for own in grams], **others})
    rows.to_csv(path, sep=delimiter, index=False)
    return path


@pytest.mark.parametrize("delimiter", [";", "\t", "|"])
@pytest.mark.parametrize("spell", ["{:,}", "-{:,}", "{:,} €"])
def test_three_digits_after_a_comma_are_refused_where_nothing_settles_them(spell, delimiter, tmp_path):
    with pytest.raises(InvRatError, match=r"'x' has .*1,001.* thousands or decimals"):
        train(write_kilos(tmp_path / "rows.csv", delimiter, spell.format))


@pytest.mark.parametrize(
    ("delimiter", "settings", "least"),
    [
        (",", {}, 1001),
        (";", {"spell": "${:,}".format}, 1001),
        (";", {"height": "1.5"}, 1001),
        (";", {"height": "1,5"}, 1.001),
        (",", {"height": "1,5"}, 1.001),
    ],
)
def test_a_comma_is_settled_by_another_cell_a_currency_or_the_delimiter(delimiter, settings, least, tmp_path):
    path = write_kilos(tmp_path / "rows.csv", delimiter, **settings)
    assert inspect(path)["features"][0]["range"][0] == least
    assert evaluate(train(path), path)["accuracy"] > 0.95
    assert "1,001" in read_rows(path)["x"][0]


def test_categories_with_thousands_are_found_again(tmp_path):
    path = write_kilos(tmp_path / "rows.csv", ",", lambda grams: "9,000" if grams > 5000 else "1,000")
    assert evaluate(train(path, categorical_columns=["x"]), path)["accuracy"] == 1
