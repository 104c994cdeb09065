import json

import pandas
import pytest
from helpers import images, make_trainer, write_json_lines

from invrat_hf import inspect
from invrat_hf.cli import main
from invrat_hf.data.labels import label_warnings

CSV = """Survey export
Text;Label;Env;split
Good food;Positive;NA;train
good  FOOD;negative;007;train
Slow, cold and far too dear;negative;NA;train
No verdict;;NA;train
[bold]\x1b[2J;positive ;007;train
Slow, cold and far too dear;Positive;;test
"""


def test_the_report_by_hand(tmp_path, capsys):
    (tmp_path / "a.csv").write_text(CSV)
    other = write_json_lines(tmp_path / "b.jsonl", [{"text": "Good food"}, {"text": "New"}])
    assert main(["inspect", str(tmp_path / "a.csv"), "--validation_file", other, "--json"]) == 0

    report = json.loads(capsys.readouterr().out)
    assert (report["rows"], report["labels"], report["environments"]) == (
        5,
        {"Positive": 3, "negative": 2},
        {"NA": 2, "007": 2},
    )
    assert report["labels_by_environment"] == {name: {"Positive": 1, "negative": 1} for name in ("NA", "007")}
    assert report["lengths"]["words"] == {"min": 1, "median": 2, "p95": 6, "max": 6}
    assert (report["duplicates"], report["texts_with_two_labels"], report["rows_without_environment"]) == (2, 2, 1)
    assert [tuple(overlap.values()) for overlap in report["overlaps"]] == [
        ("test", "train", 1),
        ("validation", "train", 1),
        ("validation", "test", 0),
    ]
    assert [(skip["count"], skip["lines"]) for skip in report["skipped"]] == [(1, [1]), (1, [6])]
    assert report["read_as"] == {"encoding": "utf-8", "delimiter": ";", "quoting": "csv", "header_line": 2}


def test_for_people_it_shows_text_as_text(tmp_path, capsys):
    (tmp_path / "a.csv").write_text(CSV.replace("007", "[bold]\x1b[2J"))
    assert main(["inspect", str(tmp_path / "a.csv")]) == 0
    shown = capsys.readouterr().out
    assert r"[bold]\x1b[2J" in shown
    assert "\x1b" not in shown
    assert "1 (50%)" in shown


def test_a_file_without_labels_is_described_and_a_misspelt_flag_is_not_ignored(tmp_path, capsys):
    path = write_json_lines(tmp_path / "a.jsonl", [{"text": "Good"}])
    assert main(["inspect", path]) == 0
    assert "no labels" in capsys.readouterr().out
    assert main(["inspect", path, "--env_column", "site"]) == main(["inspect", path, "--label_column", "stars"]) == 2


@pytest.mark.parametrize(
    ("cells", "warning"),
    [
        ({"xa": 200, "xb": 200, "ya": 150, "yb": 170}, None),
        ({"xa": 200, "xb": 2, "ya": 1, "yb": 200}, "is the label"),
        ({"xa": 200, "xb": 200, "ya": 5, "yb": 5}, "'y' are tiny"),
        ({"xa": 300, "xb": 100, "ya": 200, "yb": 200}, "`balance_labels`"),
        ({"xa": 200, "xb": 200, "xc": 1, "ya": 200, "yb": 200}, "'c' have under 3 rows"),
    ],
)
def test_each_trouble_gets_its_one_warning_here_and_in_training(cells, warning, tmp_path, caplog):
    environments, labels = zip(*(cell for cell, count in cells.items() for _ in range(count)), strict=True)
    warnings = label_warnings(labels, environments)
    assert [warning in message for message in warnings] == [True] * (warning is not None)
    if "c" not in labels:
        make_trainer(
            tmp_path,
            train_dataset=[{"text": "a", "label": y, "env": e} for y, e in zip(labels, environments, strict=True)],
        )
        assert caplog.messages == warnings


def test_a_table_that_is_too_wide_to_train_on_is_still_described(monkeypatch):
    monkeypatch.setattr("invrat_hf.model.inputs.table_columns.MAX_COLUMNS", 1)
    found = inspect(pandas.DataFrame({"age": [31, 45], "height": [170, 160], "label": ["a", "b"]}))
    assert (found["rows"], found["features"]) == (2, [])
    assert any(warning.startswith("Training would stop: The table has 2 columns") for warning in found["warnings"])


@pytest.mark.parametrize("command", ["inspect", "audit", "diagnose"])
def test_a_command_for_texts_and_tables_says_that_it_was_given_pictures(command, tmp_path, capsys):
    images().to_parquet(path := str(tmp_path / "pictures.parquet"))
    assert main([command, path, path] if command == "diagnose" else [command, path]) == 2
    assert "holds pictures" in capsys.readouterr().err
