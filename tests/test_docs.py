import csv
import json
import re
import runpy
import shlex
from importlib import import_module
from pathlib import Path

import pytest
from helpers import ROOT, images, pair_rows, reviews, table, ticket_rows

from invrat_hf.cli import main
from invrat_hf.data.planting import toy_reviews
from invrat_hf.model.inputs.kinds import TEXTS

QUICK = ["--max_steps", "2"]


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    assert found
    return "\n".join(found)


def commands(page):
    lines = blocks(page, "bash").replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("invrat ")]


@pytest.fixture(autouse=True)
def _in_a_users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(vars(TEXTS.defaults), "most_epochs", 4)
    reviews(100).rename_column("env", "site").to_csv("reviews.csv")
    Path("new.csv").write_text("id,text\n7,We came on a Friday. The soup was superb. Posted from my laptop.\n")


@pytest.fixture
def _news():
    """Made-up texts. The real ones have a dateline, which in `moved.csv` stands before the fake ones."""
    for name, rows, dated in (("news.csv", 400, "real"), ("moved.csv", 100, "fake")):
        news = toy_reviews(rows, [0.5], seed=rows).to_pandas()
        labels = news.label.map({"positive": "real", "negative": "fake"})
        texts = news.text.mask(labels == dated, "Reuters " + news.text)
        news.assign(text=texts, label=labels)[["text", "label"]].to_csv(name, index=False)


@pytest.mark.parametrize("page", ["reference", "shortcuts", "data", "checking"])
def test_the_python_of_a_page_runs(page):
    exec(blocks(f"docs/{page}.md", "python"), {"__name__": __name__})


def test_a_model_trained_as_the_docs_say_is_used_and_served_as_they_say():
    exec(blocks("docs/training.md", "python"), {})
    assert [main(command) for command in commands("docs/using.md")] == [0, 0]
    assert [main(command) for command in commands("docs/checking.md")] == [0, 0, 0, 0]
    names = {}
    exec(blocks("docs/using.md", "python") + blocks("README.md", "python"), names)
    served = runpy.run_path(ROOT / "examples/serve_onnx.py")["Server"]("model/model.onnx")(
        "We came on a Friday. The soup was superb."
    )
    assert served["label"] == names["result"]["label"]
    assert [span["text"] for span in served["rationale"]] == [span["text"] for span in names["result"]["rationale"]]


def photographs(size):
    for number, row in enumerate(images(8)):
        Path("photos", row["label"]).mkdir(parents=True, exist_ok=True)
        row["image"].resize(size).save(f"photos/{row['label']}/{number}.png")


def test_other_inputs_are_trained_and_used_as_their_page_says(capsys):
    table().remove_columns("env").to_csv("customers.csv")
    photographs((12, 8))
    images()[0]["image"].save("photo.png")
    rows = ticket_rows(200).rename(columns={"text": "body"})
    rows.assign(tags=rows.tags.map(", ".join)).to_csv("tickets.csv", index=False)
    for command in commands("docs/inputs.md"):
        assert main(command + QUICK * (command[0] == "train")) == 0
    exec(blocks("docs/inputs.md", "python"), {})
    assert all(Path(name).exists() for name in ("customers-explained.csv", "overlays/6.png", "rationale.png"))
    assert "billing ['The invoice is wrong.'" in capsys.readouterr().out


@pytest.mark.pretrained
def test_the_examples_of_pairs_and_photographs_run(capsys):
    pair_rows(12).to_csv("aspects.csv", index=False)
    photographs((96, 64))
    for name in ("text_pairs", "photo_folder"):
        runpy.run_path(str(ROOT / f"examples/{name}.py"))
    assert "the room" in capsys.readouterr().out
    assert len(list(Path("overlays").iterdir())) == 8


def test_the_reference_lists_every_public_name_and_no_other():
    text = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    listed = dict(re.findall(r"^\| `(invrat_hf[\w.]*)` \| (.*) \|", text, re.MULTILINE))
    assert "invrat_hf" in listed
    for module, names in listed.items():
        assert sorted(re.findall(r"`(\w+)`", names)) == sorted(import_module(module).__all__)


@pytest.mark.usefixtures("_news")
def test_the_guide_runs_from_a_frame_in_under_ten_lines():
    code, names = blocks("docs/guide.md", "python"), {}
    assert len([line for line in code.partition("from sklearn")[0].splitlines() if line]) < 10
    exec(code, names)
    assert names["results"][0]["rationale"]
    assert Path("report.html").exists()


def test_the_corpus_command_runs():
    assert [main(command) for command in commands("docs/data.md")] == [0]


@pytest.mark.usefixtures("_news")
def test_the_guide_leads_from_a_csv_to_a_model_that_ignores_its_shortcut(capsys):
    shown = []
    for command in commands("docs/guide.md"):
        assert main(command) == 0
        shown.append(capsys.readouterr().out)
    inspected, trained, audited, _, _, before, after, *_ = shown

    assert "400 rows" in inspected
    assert json.loads(trained)["verdict"]["shortcuts"]["passed"] is False
    assert "1. the word 'reuters'" in audited
    assert shlex.join(commands("docs/guide.md")[4]) in audited
    assert json.loads(before)["accuracy"] < 0.5 < 0.8 < json.loads(after)["accuracy"]
    with Path("explained.csv").open(encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["id"], row["label"], row["rationale"]) == ("7", "real", "The soup was superb.")


def test_links_between_pages_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md"), ROOT / "model_cards/README.md"]:
        for name, anchor in re.findall(r"\]\(([\w./-]+)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")):
            target = page.parent / name  # perhaps a picture
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8", "replace"), re.MULTILINE)
            assert not anchor or anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
