import csv
import json

import pandas
import pytest
import torch
from helpers import make_trainer, table, table_model, write_json_lines
from transformers import AutoModel, pipeline

from invrat_hf import Highlight, InvRatError, InvRatModel
from invrat_hf.cli import main

QUICK = ["--encoder", "mlp", "--hidden_size", "16", "--eval_strategy", "no", "--save_strategy", "no"]


def described(cells, copies=10):
    return InvRatModel.from_encoder("mlp", rows=[{"x": cell} for cell in cells] * copies).processor


def test_scaling_categories_and_gaps_by_hand():
    rows = [{"n": 1, "c": "Red"}, {"n": "3", "c": "red "}, {"n": "n/a", "c": "blue"}, {"n": None, "c": ""}]
    processor = InvRatModel.from_encoder("mlp", rows=rows * 10).processor
    values = processor([*rows, {"c": "new", "n": 6.0, "extra": 1}])["input_values"]
    # Scaled, missing; red, blue, missing, other.
    assert values.tolist() == [
        [-1, 0, 1, 0, 0, 0],
        [1, 0, 1, 0, 0, 0],
        [0, 1, 0, 1, 0, 0],
        [0, 1, 0, 0, 1, 0],
        [4, 0, 0, 0, 0, 1],
    ]
    assert processor.unit_of_position.tolist() == [0, 0, 1, 1, 1, 1]


@pytest.mark.parametrize(
    "cells",
    [
        ["1234.5", "-２", ""],
        ["1,234.50", "(2)", "#N/A"],
        ["1.234,5", "−2", "-"],
        ["$1 234.5", "-2e0", "NaN"],
        [1234.5, -2, pandas.NA],
    ],
)
def test_numbers_as_people_write_them(cells):
    assert described(cells).load([{"x": cell} for cell in cells]) == [{"x": 1234.5}, {"x": -2}, {"x": None}]


def test_doubtful_columns_are_named(caplog):
    with pytest.raises(InvRatError, match=r"'1,200'.* thousands or decimals"):
        described(["1,200", "3"])
    assert described([f"customer {number}" for number in range(40)], 1).columns[0]["categories"] == []
    assert "40 different values" in caplog.text
    with pytest.raises(InvRatError, match="holds numbers, and in 11 rows cells such as '0O'"):
        described([*range(300), *(f"{number}O" for number in range(11))], 1)
    with pytest.raises(InvRatError, match="'many', which is not a number"):
        described([1, 2]).load([{"x": "many"}])


def test_a_saved_model_answers_alike_however_the_rows_come(tmp_path):
    model, rows = table_model(keep=2), table().select(range(12))
    model.save_pretrained(tmp_path)
    extract, loaded = pipeline("rationale-extraction", model=str(tmp_path)), AutoModel.from_pretrained(tmp_path)
    results, output = extract(list(rows)), loaded(**loaded.processor(rows.to_pandas()))

    assert results == extract(rows.to_pandas()) == list(extract(rows))
    assert extract(rows.to_pandas().iloc[3])["score"] == pytest.approx(extract(rows[3])["score"]) == results[3]["score"]
    for row, result, mask, logits in zip(rows, results, output.rationale_mask, output.logits, strict=True):
        kept = [name for name, is_kept in zip(row, mask, strict=False) if is_kept]
        assert [(item["feature"], item["value"]) for item in result["rationale"]] == [
            (name, row[name]) for name in kept
        ]
        assert (len(kept), result["score"]) == (2, pytest.approx(logits.softmax(0).max().item()))
    torch.testing.assert_close(
        loaded(**loaded.processor(rows.to_pandas()), rationale_mask=output.rationale_mask).logits, output.logits
    )


def test_a_csv_becomes_a_model_that_explains_by_the_column_that_matters(tmp_path, capsys):
    rows = table().to_pandas().rename(columns={"label": "group"}).assign(id=range(120), rationale='["age"]')
    rows.to_csv(file := str(tmp_path / "rows.csv"), index=False, sep=";", decimal=",")
    flags = "--objective lex --keep 1 --label_column group --ignore_columns id --max_steps 80 --learning_rate 0.02"
    assert (
        main(
            [
                "train",
                "--train_file",
                file,
                "--test_file",
                file,
                "--output_dir",
                f"{tmp_path}/m",
                *QUICK,
                *flags.split(),
            ]
        )
        == 0
    )
    scores = json.loads(capsys.readouterr().out)
    assert min(scores["test_accuracy"], scores["test_tpr"]) > 0.9
    assert scores["test_random_fdr"] == 3 / 4

    assert main(["explain", f"{tmp_path}/m", write_json_lines(tmp_path / "new.jsonl", [table()[0] | {"age": 75}])]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["label"], [(item["feature"], item["value"]) for item in result["rationale"]]) == (
        "old",
        [("age", 75)],
    )
    assert main(["explain", f"{tmp_path}/m", f"{tmp_path}/new.jsonl", "--format", "csv"]) == 0
    assert next(csv.DictReader(capsys.readouterr().out.splitlines()))["rationale"] == "age = 75"
    assert main(["explain", f"{tmp_path}/m", write_json_lines(tmp_path / "few.jsonl", [{"age": 3, "noise": 1}])]) == 2
    assert "['income', 'colour']" in capsys.readouterr().err


@pytest.mark.parametrize("flags", ["--streaming", "--suspect_column colour", "--group_column age", "--bf16"])
def test_the_other_ways_to_train_take_tables(flags, tmp_path, capsys):
    file = write_json_lines(tmp_path / "rows.jsonl", table())
    assert (
        main(
            ["train", "--train_file", file, "--output_dir", f"{tmp_path}/m", "--max_steps", "2", *QUICK, *flags.split()]
        )
        == 0
    )
    assert 0 < json.loads(capsys.readouterr().out)["eval_loss"] < 2


def test_the_label_is_never_a_feature(tmp_path):
    rows = table().rename_column("label", "group")
    with pytest.raises(InvRatError, match="takes 'group' for a feature"):
        make_trainer(tmp_path, InvRatModel.from_encoder("mlp", rows=rows), rows, label_column="group")


def test_a_highlighted_row_stays_text():
    shown = Highlight({"age": 3, "<b>": "\x1b<i>"}, {"label": "x", "score": 1, "rationale": [{"feature": "<b>"}]})
    assert str(shown) == "x (100%): age = 3, [<b> = \\x1b<i>]"
    assert "&lt;b&gt; = \\x1b&lt;i&gt;</mark>" in shown._repr_html_()
