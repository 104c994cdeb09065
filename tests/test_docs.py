import csv
import re
import shlex
from importlib import import_module
from pathlib import Path

import pytest
from helpers import images, reviews, table

from invrat_hf.cli import COMMANDS, main
from invrat_hf.data.toys import toy_reviews
from invrat_hf.training.defaults import HABITS, Habits

ROOT = Path(__file__).parents[1]
QUICK = ["--max_steps", "2"]


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    assert found
    return "\n".join(found)


def commands(page):
    lines = blocks(page, "bash").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("invrat ")]


@pytest.fixture(autouse=True)
def _in_a_users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(HABITS, "text", Habits(most_epochs=4))
    reviews(100).rename_column("env", "site").to_csv("reviews.csv")
    Path("new.csv").write_text("id,text\n7,We came on a Friday. The soup was superb. Posted from my laptop.\n")


@pytest.mark.parametrize("page", ["docs/extending.md", "docs/environments.md", "docs/corpora.md", "docs/checking.md"])
def test_the_python_of_a_page_runs(page):
    exec(blocks(page, "python"), {"__name__": __name__})


def test_a_model_trained_as_the_docs_say_is_used_and_served_as_they_say():
    exec(blocks("docs/training.md", "python"), {})
    assert main(commands("docs/explaining.md")[-1]) == 0
    assert [main(command) for command in commands("docs/checking.md")] == [0, 0, 0, 0]
    names = {}
    exec(blocks("docs/explaining.md", "python") + blocks("README.md", "python"), names)
    assert names["label"] == names["result"]["label"]
    assert "".join(names["words"]) == "".join(span["text"] for span in names["result"]["rationale"]).replace(" ", "")


def test_tables_and_images_are_trained_and_explained_as_their_page_says():
    table().remove_columns("env").to_csv("customers.csv")
    images()[0]["image"].save("photo.png")
    Path("photos.csv").write_text("image,label\n" + "photo.png,lit\nphoto.png,dark\n" * 3)
    for command in commands("docs/tables-and-images.md"):
        assert main(command + QUICK * (command[0] == "train")) == 0
    exec(blocks("docs/tables-and-images.md", "python"), {})
    assert all(Path(name).exists() for name in ("customers-explained.csv", "overlays/6.png", "rationale.png"))


def test_the_reference_lists_every_public_name_and_command_and_no_other():
    text = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    modules = re.findall(r"^\| `(invrat_hf[\w.]*)`", text, re.MULTILINE)
    listed = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|(?: `invrat_hf.*?`)? \| (.*?) \|", text, re.MULTILINE)))
    assert sorted(listed) == sorted(name for module in modules for name in import_module(module).__all__)
    assert re.findall(r"^\| `([a-z]+)` \|", text, re.MULTILINE) == list(COMMANDS)


def test_the_corpus_command_runs():
    assert [main(command) for command in commands("docs/corpora.md")] == [0]


def test_the_guide_leads_from_a_csv_to_a_model_that_ignores_its_shortcut(capsys):
    rows = toy_reviews(2400, (0.98, 0.7), seed=0).select_columns(["text", "label", "env"])
    rows.rename_column("env", "site").to_csv("reviews.csv")
    shown = []
    for command in commands("docs/guide.md"):
        assert main(command) == 0
        shown.append(capsys.readouterr().out)

    assert "2,400 rows" in shown[0]
    assert re.search(r"1\. the \w+ '.*(phone|laptop)'", shown[1])
    with Path("explained.csv").open(encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["id"], row["label"], row["rationale"]) == ("7", "positive", "The soup was superb.")
    assert main(["explain", "suspect-model", "new.csv"]) == 0
    assert '"text": "The soup was superb."' in capsys.readouterr().out


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md"), ROOT / "model_cards/README.md"]:
        for name, anchor in re.findall(r"\]\(([\w./-]+)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")):
            target = page.parent / name  # perhaps a picture
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8", "replace"), re.MULTILINE)
            assert not anchor or anchor in [title.lower().replace(" ", "-") for title in titles]
