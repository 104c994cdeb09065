import csv
import json
import re
import runpy
import shlex
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pandas
import pytest
from helpers import ROOT, images, pair_rows, reviews, subword_tokenizer, table, ticket_rows, tiny_transformer

from invrat_hf.cli import main
from invrat_hf.data.planting import toy_reviews
from invrat_hf.model.inputs.kinds import TEXTS

QUICK = ["--max_steps", "2"]


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    assert found
    return "\n".join(found)


def commands(page, program="invrat"):
    lines = blocks(page, "bash").replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith(f"{program} ")]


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
    exec(blocks("docs/using.md", "python"), names)
    served = runpy.run_path(ROOT / "examples/serve_onnx.py")["Server"]("model/model.onnx")(
        "We came on a Friday. The soup was superb."
    )
    assert served["label"] == names["result"]["label"]
    assert [span["text"] for span in served["rationale"]] == [span["text"] for span in names["result"]["rationale"]]


@pytest.mark.pretrained
def test_the_readme_shows_what_its_python_prints(capsys):
    exec(blocks("README.md", "python"), {})

    printed = capsys.readouterr().out.splitlines()
    figures = r"[\d.]+(?=%|\))"  # which differ a little between processors
    assert re.sub(figures, "", printed[0]) == re.sub(figures, "", blocks("README.md", "text").strip())
    assert f"# {printed[-1]}" in blocks("README.md", "python")


def test_the_readmes_commands_run_on_small_stand_ins():
    rows = reviews(60).to_pandas()
    rows.assign(label=rows.label.str[:3], split=["train"] * 40 + ["test"] * 20).drop(columns="env").to_csv("imdb.csv")
    Path("glove.6B.100d.txt").write_text("soup 0.1 0.2\nsuperb 0.3 0.4\n")
    tiny_transformer("bert").save_pretrained("bert")
    subword_tokenizer("bert").save_pretrained("bert")
    stand_ins = {"stanfordnlp/imdb": "imdb.csv", "google-bert/bert-base-uncased": "bert"}
    offline = [command for command in commands("README.md") if command[0] != "push"]
    launched = [["train", *command[2:], *QUICK] for command in commands("README.md", "accelerate")]

    for command in offline + launched:
        assert main([stand_ins.get(word, word) for word in command]) == 0
    assert all(Path(name, "model.safetensors").exists() for name in ("model", "gru-model", "bert-model"))


@pytest.mark.parametrize(
    ("program", "module"), [("torchrun", "torch.distributed.run"), ("accelerate", "accelerate.commands.accelerate_cli")]
)
def test_the_commands_for_two_processes_start_two(program, module):
    (command,) = commands("docs/training.md", program)
    words = [str(ROOT / word) if word.endswith(".py") else word for word in command]
    one_step = ["--max_steps", "1", "--per_device_train_batch_size", "10", "--validation_share", "0"]

    run = subprocess.run([sys.executable, "-m", module, *words, *one_step], capture_output=True, text=True, check=False)

    assert run.returncode == 0, run.stderr
    state = json.loads(Path(command[-1], "trainer_state.json").read_text())
    assert state["epoch"] == pytest.approx(2 * 10 / 100)  # each process took a batch of the rows


def test_a_model_goes_from_training_to_adapting_as_its_page_says(capsys):
    posts = toy_reviews(500, (0.9, 0.8, 0.7), seed=0).to_pandas().rename(columns={"env": "forum"})
    posts = posts.assign(label=posts.label.map({"positive": "fine", "negative": "abusive"}))[["text", "label", "forum"]]
    posts[:400].to_csv("posts.csv", index=False)
    posts[400:].drop(columns="label").assign(forum="new").to_csv("later.csv", index=False)
    *before_labelling, adapting = commands("docs/production.md")

    for command in before_labelling:
        assert main(command) == 0
    results = json.loads(Path("guard/all_results.json").read_text())
    assert results["new_environment_balanced_accuracy"] > 0.6
    assert results["verdict"]["threshold"]["false_positive_rate"] < 0.1
    assert pandas.read_csv("answers.csv").familiar.mean() > 0.9

    picked = pandas.read_csv("to_label.csv")
    picked.assign(label=picked.text.map(posts.set_index("text").label)).to_csv("to_label.csv", index=False)
    capsys.readouterr()
    assert main(adapting) == 0
    page = (ROOT / "docs/production.md").read_text(encoding="utf-8")
    listed = re.findall(r"`(\w+)`", "".join(re.findall(r"^\| (`.*?) \|", page, re.MULTILINE)))
    assert list(json.loads(capsys.readouterr().out)) == listed
    exec(blocks("docs/production.md", "python"), {})
    assert "On 50 rows of the new source" in capsys.readouterr().out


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
