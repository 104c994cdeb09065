import json
import runpy
from pathlib import Path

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


def test_the_notebook_finds_the_shortcut_removes_it_and_adapts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for cell in json.loads((ROOT / "examples/several_sources.ipynb").read_text(encoding="utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)

    assert names["found"]["suspects"][0]["text"].startswith("posted from my")
    assert [span["text"] for span in names["result"]["rationale"]] == ["The soup was superb."]
    assert Path("report.html").exists()
    assert names["after"]["accuracy"] > names["before"]["accuracy"] + 0.1


def test_post_hoc_names_the_features_on_the_trees_own_path(run):
    names = run("post_hoc")
    tree, rows = names["tree"], names["wines"].data
    asked = rows.columns[tree.tree_.feature[tree.decision_path(rows[:1]).indices[:-1]]]
    assert {part["feature"] for part in names["result"]["rationale"]} == set(asked)
