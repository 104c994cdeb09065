import runpy

import pytest
from helpers import ROOT


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda name: runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


def test_text(run):
    result = run("text")["result"]
    assert (result["label"], [span["text"] for span in result["rationale"]]) == ("positive", ["The soup was superb."])


@pytest.mark.parametrize(("name", "label", "accuracy"), [("table", "malignant", 0.85), ("images", "0", 0.6)])
def test_table_and_images(name, label, accuracy, run):
    names = run(name)
    assert names["result"]["label"] == label
    assert names["trainer"].evaluate()["eval_accuracy"] > accuracy


def test_post_hoc_names_the_features_on_the_trees_own_path(run):
    names = run("post_hoc")
    tree, rows = names["tree"], names["wines"].data
    asked = rows.columns[tree.tree_.feature[tree.decision_path(rows[:1]).indices[:-1]]]
    assert {part["feature"] for part in names["result"]["rationale"]} == set(asked)
