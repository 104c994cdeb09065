"""The exports of spaCy, Label Studio, doccano and Prodigy give the labels that their annotators meant."""

import json

import pandas
import pytest
from helpers import reviews, write_json_lines

from invrat_hf import InvRatError, audit, evaluate, inspect, train

SINGLE = {"problem_type": "single_label_classification"}
SEVERAL = {"problem_type": "multi_label_classification"}
ROWS = reviews(60).to_pandas()[["text", "label"]]
OTHER = {"positive": "negative", "negative": "positive"}


def as_json(rows, folder):
    return write_json_lines(folder / "rows.jsonl", rows)


def as_csv(rows, folder):
    """pandas writes a list or an object as Python does."""
    pandas.DataFrame(rows).to_csv(folder / "rows.csv", index=False)
    return folder / "rows.csv"


def as_csv_of_json(rows, folder):
    return as_csv([{k: v if isinstance(v, str) else json.dumps(v) for k, v in row.items()} for row in rows], folder)


@pytest.mark.parametrize("save", [as_json, as_csv, as_csv_of_json])
@pytest.mark.parametrize(
    ("cells", "keywords", "counts"),
    [
        ([{"a": 1.0, "b": 0.0}, {"a": 0.0, "b": 1.0}, {"a": 1.0, "b": 0.0}], {}, {"a": 2, "b": 1}),
        ([{"a": True, "b": True}, {"a": False, "b": False}, {"a": True}], {}, {"a": 2, "b": 1}),
        (["x, y", {"choices": ["x, y", "b"]}, "x, y"], {}, {"x, y": 3, "b": 1}),
        ([["a"], ["b"], [], ["a"]], SINGLE, {"a": 2, "b": 1}),
        (["a#b", "a", "b", "c#"], SEVERAL, {"a": 2, "b": 2, "c#": 1}),
        (
            ["FOOD#PRICE|ROOM#SIZE", "FOOD#SIZE", "ROOM#PRICE"],
            SEVERAL,
            dict.fromkeys(["FOOD#PRICE", "ROOM#SIZE", "FOOD#SIZE", "ROOM#PRICE"], 1),
        ),
    ],
    ids=["exclusive cats", "cats", "choices", "lists of one", "hashes", "hashes in names"],
)
def test_labels_are_read_by_name(cells, keywords, counts, save, tmp_path):
    rows = [{"text": f"text {number}", "label": cell} for number, cell in enumerate(cells)]
    assert inspect(save(rows, tmp_path), **keywords)["labels"] == counts


@pytest.mark.parametrize("save", [as_json, as_csv, as_csv_of_json])
@pytest.mark.parametrize("keywords", [{}, SINGLE, SEVERAL])
@pytest.mark.parametrize(
    "cell",
    [[[0, 4, "FOOD"]], [{"start": 0, "end": 4, "labels": ["FOOD"]}], {"a": 0.7, "b": 0.3}, [{"taxonomy": [["a"]]}]],
    ids=str,
)
def test_spans_and_scores_are_no_labels(cell, keywords, save, tmp_path):
    with pytest.raises(InvRatError, match="not a row's labels"):
        inspect(save([{"text": "soup", "label": cell}] * 4, tmp_path), **keywords)


@pytest.mark.parametrize("save", [as_json, as_csv])
@pytest.mark.parametrize("wrap", [lambda name: [name], lambda name: {name: 1, OTHER[name]: 0}], ids=["list", "cats"])
def test_one_class_a_row_trains_and_scores_as_plain_names_do(wrap, save, tmp_path):
    path = save([{"text": text, "label": wrap(label)} for text, label in ROWS.to_numpy()], tmp_path)
    model = train(path, max_steps=1, **SINGLE)
    assert model.config.id2label == {0: "negative", 1: "positive"}
    assert evaluate(model, path)["accuracy"] == evaluate(model, ROWS)["accuracy"]


def test_label_studios_tasks_give_a_row_for_each_annotation_that_stands(tmp_path):
    def task(text, *annotations):
        return {"id": 1, "data": {"text": text}, "annotations": list(annotations)}

    def chose(name, was_cancelled=False):
        result = {"from_name": "mood", "to_name": "text", "type": "choices", "value": {"choices": [name]}}
        return {"result": [result], "was_cancelled": was_cancelled}

    tasks = [task("a", chose("glad")), task("b", chose("glad", True), chose("sad")), task("c", chose("sad", True))]
    (path := tmp_path / "project.json").write_text(json.dumps([*tasks, task("d")]))

    found = inspect(path, label_column="mood")

    assert [(row["text"], row["label"]) for row in found["examples"]] == [("a", "glad"), ("b", "sad")]
    assert found["skipped"][0]["count"] == 2


@pytest.mark.parametrize("hashes", [{}, {"_input_hash": 1, "_task_hash": 2}])
def test_prodigys_rejected_and_ignored_rows_are_neither_learned_nor_scored(hashes, caplog):
    wrong = ROWS.assign(label=ROWS.label.map(OTHER))
    parts = [ROWS.assign(answer="accept"), wrong.assign(answer="reject"), wrong[:7].assign(answer="ignore")]
    rows = pandas.concat(parts).assign(**hashes)

    model = train(rows, max_steps=1)

    assert evaluate(model, rows)["accuracy"] == evaluate(train(ROWS, max_steps=1), ROWS)["accuracy"]
    assert audit(rows)["conflicts"]["texts"] == 0
    assert "Skipped 60 rows of the DataFrame: 'reject' in column 'answer'" in caplog.text


def test_the_answer_can_be_the_label_and_in_a_table_it_is_a_feature():
    answers = ["accept", "reject", "ignore"] * 20
    rows = ROWS.assign(label="SPAM", answer=answers, _task_hash=range(60))
    assert inspect(rows, label_column="answer")["labels"] == {"accept": 20, "reject": 20}
    assert inspect(ROWS.drop(columns="text").assign(answer=answers, age=range(60)))["rows"] == 60


@pytest.mark.parametrize("joiner", ["+", " + ", "#", " & ", "/"])
def test_a_label_that_joins_two_others_is_a_class_only_if_the_user_says_so(joiner):
    both = joiner.join(OTHER)
    rows = ROWS.assign(label=ROWS.label.mask(ROWS.index % 5 == 0, both))
    with pytest.raises(InvRatError, match="problem_type"):
        train(rows, max_steps=1)
    assert both in train(rows, max_steps=1, **SINGLE).config.label2id


def test_grades_and_languages_are_classes():
    names = ["A", "A+", "C", "C++", "C#", "I/O"]
    assert set(train(ROWS.assign(label=names * 10), max_steps=1).config.label2id) == set(names)


@pytest.mark.parametrize("reason", ["says so", "[1] says so", 3])
def test_written_reasons_are_no_spans_in_any_split(reason):
    rows = ROWS.assign(rationale=reason, split=["train"] * 40 + ["test"] * 20)
    model = train(rows, max_steps=1)
    assert model.results["test_accuracy"] == evaluate(model, rows)["accuracy"]


def test_faulty_spans_in_the_test_rows_are_refused_before_training(tmp_path):
    with pytest.raises(InvRatError, match="character offsets"):
        train(ROWS, tmp_path, test_file=ROWS.assign(rationale="[[0, 9999]]"))
    assert not (tmp_path / "model.safetensors").exists()
