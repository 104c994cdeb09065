"""The real client against a stand-in. It reads its address at import, so it runs in other processes."""

import json
import os
import re
import subprocess
import sys
import threading

import pytest
from helpers import ROOT, TEXTS, close, reviews, table
from huggingface_hub import ModelCard
from loopback_hub import TOKEN, Hub
from transformers import pipeline

from invrat_hf.cli import main

PUSH = """
import json, pathlib, sys
from helpers import fitted, frozen_model, make_trainer
from invrat_hf.cli import main

train = "train --train_file reviews.csv --test_file reviews.csv --max_steps 3 --hidden_size 8 --push_to_hub".split()
table = "train --train_file table.csv --encoder mlp --imputer marginal --max_steps 3 --push_to_hub".split()
for folder in ("model", "python"):
    pathlib.Path(folder).mkdir()
    for name in ("predictions.jsonl", "notes.txt"):
        pathlib.Path(folder, name).write_text("private")
statuses = [
    main([*train, "--output_dir", "unused", "--hub_token", "hf_wrong"]),
    main([*train, "--output_dir", "model", "--hub_model_id", "team/reviews", "--hub_private_repo"]),
    main(["push", "model", "team/reviews"]),
    main("build planted --source reviews.csv --output_dir corpus --push_to_hub team/corpus".split()),
    main([*table, "--output_dir", "table", "--hub_model_id", "team/table"]),
    main(["explain", "team/reviews", "reviews.csv", "--output", "explained.jsonl"]),
]
pushing = {"push_to_hub": True, "hub_strategy": "every_save", "save_strategy": "steps", "save_steps": 1}
trainer = make_trainer("python", validation_share=0.25, **pushing)
trainer.train()
trainer.push_to_hub(license="mit", also=["notes.txt"])
trainer.model.save_pretrained("plain", push_to_hub=True)
fitted(frozen_model(banned_terms=["terrace"]), "frozen").save_pretrained("frozen")
main("train --train_file table.csv --output_dir additive".split())

from transformers import AutoModel, pipeline
own_class = type(AutoModel.from_pretrained("team/reviews")).__module__
results = pipeline("rationale-extraction", model="team/reviews", trust_remote_code=True)(json.load(sys.stdin))
pathlib.Path("report.json").write_text(json.dumps([statuses, own_class, results]))
"""
WITHOUT_THE_PACKAGE = """
import json, pathlib, sys
sys.modules["invrat_hf"] = None
exec(sys.argv[2])
pathlib.Path("table.json").write_text(json.dumps(result))
exec(sys.argv[1])
from transformers import AutoModel, AutoTokenizer
texts, scores = json.load(sys.stdin), {}
for name in ("team/reviews", "model", "frozen"):
    inputs = AutoTokenizer.from_pretrained(name, trust_remote_code=True)(texts, padding=True, return_tensors="pt")
    scores[name] = AutoModel.from_pretrained(name, trust_remote_code=True)(**inputs).logits.softmax(1).amax(1).tolist()
model = AutoModel.from_pretrained("additive", trust_remote_code=True)
rows = [dict.fromkeys(model.processor.names) | {"age": age} for age in (20, 70)]
scores["additive"] = [model.config.id2label[at] for at in model(**model.processor(rows)).logits.argmax(1).tolist()]
pathlib.Path("bare.json").write_text(json.dumps([extract(texts), scores]))
"""


@pytest.fixture(scope="module")
def pushed(tmp_path_factory):
    folder, hub = tmp_path_factory.mktemp("hub"), Hub()
    threading.Thread(target=hub.serve_forever, daemon=True).start()
    settings = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    settings |= {
        "HF_ENDPOINT": hub.address,
        "HF_TOKEN": TOKEN,
        "HF_HOME": str(folder / "home"),
        "NO_PROXY": "127.0.0.1",
    }
    settings |= {"HF_HUB_DISABLE_XET": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "PYTHONPATH": str(ROOT / "tests")}

    def run(*arguments):
        command = [sys.executable, "-c", *arguments]
        done = subprocess.run(
            command, input=json.dumps(TEXTS), cwd=folder, env=settings, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stderr
        return done.stderr

    reviews().to_csv(folder / "reviews.csv")
    table().to_csv(folder / "table.csv")
    hub.refuse_once |= {"team/reviews", "me/python"}
    hub.log, hub.folder, hub.run = run(PUSH), folder, run
    hub.expected = pipeline("rationale-extraction", model=str(folder / "model"), device="cpu")(TEXTS)
    yield hub
    hub.shutdown()
    hub.server_close()


def test_a_bad_token_stops_before_training_and_a_failed_upload_can_be_repeated(pushed):
    assert json.loads((pushed.folder / "report.json").read_text())[0] == [2, 2, 0, 0, 0, 0]
    assert not any((pushed.folder / "unused").iterdir())
    assert "repeat it with `invrat push`" in pushed.log
    assert "training goes on" in pushed.log
    assert pushed.private["team/reviews"]


@pytest.mark.parametrize(("name", "asked_for"), [("team/reviews", set()), ("me/python", {"notes.txt"})])
def test_no_text_prediction_pickle_or_path_is_uploaded_unasked(name, asked_for, pushed):
    files = pushed.repositories[name]
    expected = {"README.md", "all_results.json", "config.json", "model.safetensors"} | asked_for
    assert {file for file in files if not file.endswith(".py")} == expected | {
        "tokenizer.json",
        "tokenizer_config.json",
    }
    for secret in (*reviews()["text"][:], str(pushed.folder), TOKEN):
        assert not any(secret.encode() in content for content in files.values())


def test_stored_rows_are_announced_before_the_push_and_on_the_card(pushed):
    notice = "weights hold 108 of its training inputs"
    assert pushed.log[: pushed.log.index("Pushed team/table")].count(notice) == 2  # when fitted, and when pushed
    assert notice in pushed.repositories["team/table"]["README.md"].decode()


def test_the_cards_metadata_holds_the_results(pushed):
    card = ModelCard(pushed.repositories["team/reviews"]["README.md"].decode())
    results = json.loads(pushed.repositories["team/reviews"]["all_results.json"])
    scores = {(result.dataset_split, result.metric_type): result.metric_value for result in card.data.eval_results}
    assert scores["test", "accuracy"] == pytest.approx(results["test_accuracy"], abs=1e-4)
    assert all(part in card.text for part in ("| 2 |", "Invariant Rationalization", "macro-F1 on the validation"))
    assert not any(b"agrees 90%" in file for file in pushed.repositories["team/reviews"].values())
    assert ModelCard(pushed.repositories["me/python"]["README.md"].decode()).data.license == "mit"


def test_it_loads_by_id_with_the_package(pushed):
    assert close((pushed.folder / "report.json").read_text())[1:] == ["invrat_hf.model.modeling", pushed.expected]
    assert len((pushed.folder / "explained.jsonl").read_text().splitlines()) == len(reviews())


def test_the_cards_snippet_and_a_saved_folder_work_without_the_package(pushed):
    cards = (pushed.repositories[name]["README.md"].decode() for name in ("team/reviews", "team/table"))
    pushed.run(WITHOUT_THE_PACKAGE, *(re.search(r"```python\n(.*?)```", card, re.DOTALL)[1] for card in cards))
    extract = pipeline("rationale-extraction", model=str(pushed.folder / "table"), device="cpu")
    assert close((pushed.folder / "table.json").read_text()) == extract(dict.fromkeys(table().column_names))
    scores = [result["score"] for result in pushed.expected]
    frozen = [
        result["score"] for result in pipeline("rationale-extraction", model=str(pushed.folder / "frozen"))(TEXTS)
    ]
    assert close((pushed.folder / "bare.json").read_text()) == [
        pushed.expected,
        {"team/reviews": scores, "model": scores, "frozen": frozen, "additive": ["young", "old"]},
    ]


def test_a_corpus_goes_with_its_card_and_a_bare_model_with_its_code(pushed):
    built = {file.name: file.read_bytes() for file in (pushed.folder / "corpus").iterdir()}
    assert pushed.repositories["team/corpus"] == built
    assert {"model.safetensors", "tokenizer.json", "modeling.py"} <= set(pushed.repositories["me/plain"])


def test_a_missing_token_is_reported_before_the_data_is_read(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("invrat_hf.reporting.hub.get_token", lambda: None)
    assert main(["train", "--train_file", "absent.csv", "--output_dir", str(tmp_path / "model"), "--push_to_hub"]) == 2
    assert "HF_TOKEN" in capsys.readouterr().err
