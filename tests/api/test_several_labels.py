import csv
import json

import numpy as np
import onnxruntime
import pandas
import pytest
import torch
from helpers import ticket_rows
from scipy.special import logit
from sklearn.metrics import f1_score
from transformers import pipeline

import invrat_hf
from invrat_hf import Highlight, InvRatClassifier, InvRatError, InvRatModel
from invrat_hf.cli import main

NAMES = ["billing", "delivery", "login"]
TEXTS = ["Hello there. The invoice is wrong. My password is refused. Thanks.", "Hello there. Thanks.", ""]


def tickets(count, seed=0):
    return ticket_rows(count, seed)[["text", "tags"]].rename(columns={"tags": "label"})


def flags(lists):
    return np.array([[name in listed for name in NAMES] for listed in lists])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tags")
    invrat_hf.train(tickets(600), folder, encoder="ngrams", num_train_epochs=1)
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return InvRatModel.from_pretrained(folder)


def test_each_label_has_its_own_rationale_which_adds_up_to_its_log_odds(folder):
    both, neither, empty = pipeline("rationale-extraction", model=str(folder))(TEXTS, all_labels=True)

    assert (sorted(both["labels"]), neither["labels"], empty["labels"]) == (["billing", "login"], [], [])
    loudest = {
        label: max(both["by_label"][label]["rationale"], key=lambda span: span["contribution"])["text"]
        for label in both["labels"]
    }
    assert loudest == {"billing": "The invoice is wrong.", "login": "My password is refused."}
    for result in (both, neither, empty):
        assert sorted(result["by_label"]) == NAMES
        for label, answer in result["by_label"].items():
            total = answer["base"] + sum(word["share"] for span in answer["rationale"] for word in span["words"])
            odds = logit(result["probabilities"][label])  # past 10, float32 has no digits left for it
            assert np.clip(total, -10, 10) == pytest.approx(np.clip(odds, -10, 10), rel=2e-3, abs=1e-3)
            assert (label in result["labels"]) == (answer["score"] > answer["threshold"])


def test_a_labels_answer_follows_from_its_rationale_alone_and_not_from_the_batch(model):
    inputs = model.processor(TEXTS)
    with torch.no_grad():
        output, alone = model(**inputs), model(**model.processor(TEXTS[1:2]))
        again = [model(**inputs, rationale_mask=output.rationale_mask[..., at]).logits[:, at] for at in range(3)]

    torch.testing.assert_close(torch.stack(again, 1), output.logits)
    torch.testing.assert_close(alone.logits[0], output.logits[1])


def test_the_scores_are_scikit_learns_and_the_verdict_says_what_it_could_not_check(model, folder):
    rows = tickets(300, seed=1)
    truth, given = flags(rows.label), flags(result["labels"] for result in invrat_hf.explain(model, rows))
    scores = invrat_hf.evaluate(model, rows)

    assert 0.8 < scores["macro_f1"] == pytest.approx(f1_score(truth, given, average="macro"))
    assert scores["micro_f1"] == pytest.approx(f1_score(truth, given, average="micro"))
    assert scores["accuracy"] == pytest.approx((truth == given).all(1).mean())
    assert scores["verdict"]["overall"]["summary"].startswith("Use it with care: no check failed, but none could look")
    assert json.loads((folder / "all_results.json").read_text())["verdict"]["baseline"]["tfidf"] > 0.7
    shuffled = invrat_hf.evaluate(model, rows.assign(label=list(rows.label)[::-1]))
    assert shuffled["verdict"]["overall"]["summary"].startswith("Do not use it")


def test_a_label_that_is_hard_to_find_has_a_lower_threshold():
    rows = tickets(400)
    noisy = rows.assign(label=[[*tags, "login"] if row % 3 == 0 else tags for row, tags in enumerate(rows.label)])
    clean, hard = (invrat_hf.train(own, encoder="ngrams").config.thresholds for own in (rows, noisy))
    assert hard[:2] == pytest.approx(clean[:2], abs=0.02)
    assert hard[2] < clean[2] - 0.03


def test_a_delimited_cell_needs_the_flag_and_is_written_back_for_a_spreadsheet(tmp_path, capsys):
    rows = tickets(200)
    rows.assign(label=rows.label.map("; ".join)).to_csv(file := tmp_path / "rows.csv", index=False)
    command = ["train", "--train_file", str(file), "--output_dir", str(tmp_path / "model"), "--max_steps", "2"]

    assert main(command) == 2
    assert "--problem_type multi_label_classification" in capsys.readouterr().err
    assert main([*command, "--problem_type", "multi_label_classification", "--test_file", str(file)]) == 0
    results = invrat_hf.explain(tmp_path / "model", file, output=tmp_path / "said.csv")
    with (tmp_path / "said.csv").open(encoding="utf-8-sig", newline="") as said:
        assert [json.loads(row["labels"]) for row in csv.DictReader(said)] == [result["labels"] for result in results]
    assert len(results) == 200
    assert invrat_hf.inspect(file, problem_type="multi_label_classification")["labels"] == dict(
        rows.label.explode().value_counts()
    )


def test_joined_labels_may_be_declared_classes():
    rows = tickets(200).assign(label=lambda rows: rows.label.map("|".join).replace("", "other"))
    model = invrat_hf.train(rows, problem_type="single_label_classification", max_steps=1)
    assert "billing|login" in model.config.label2id


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"encoder": "gru"}, "one yes-or-no model"),
        ({"infer_environments": True}, "one class a row"),
        ({"feature_columns": ["plan"]}, "one text"),
        ({"test_file": pandas.DataFrame({"text": ["a", "b"], "label": [["junk"], ["spam"]]})}, "Row 1 .* 'junk'"),
    ],
    ids=str,
)
def test_what_does_not_go_with_several_labels_is_refused(keywords, words):
    with pytest.raises(InvRatError, match=words):
        invrat_hf.train(tickets(50).assign(plan=1), **keywords)


def test_a_highlight_has_a_line_for_each_label(model):
    both, neither = (str(Highlight(*pair)) for pair in zip(TEXTS, invrat_hf.explain(model, TEXTS[:2]), strict=False))
    billing, login = sorted(both.splitlines())

    assert billing.startswith("billing (")
    assert "[The invoice is wrong.]" in billing
    assert login.startswith("login (")
    assert "[My password is refused.]" in login
    assert neither == "No label: Hello there. Thanks."


def test_the_estimator_takes_and_gives_a_matrix():
    rows, held = tickets(300), tickets(100, seed=1)
    backwards = pandas.DataFrame(flags(rows.label), columns=NAMES).iloc[:, ::-1]
    classifier = InvRatClassifier(options={"max_steps": 2}).fit(rows.text, backwards)

    assert list(classifier.classes_) == NAMES[::-1]
    assert f1_score(flags(held.label)[:, ::-1], classifier.predict(held.text), average="macro") > 0.8
    assert classifier.predict_proba(TEXTS)[0].round().tolist() == [1, 0, 1]


def test_the_cards_snippet_runs(folder, capsys):
    snippet = (folder / "README.md").read_text().split("```python")[1].split("```")[0]
    snippet = snippet.replace("Your text goes here", TEXTS[0])
    exec(snippet, {})
    assert "billing ['" in capsys.readouterr().out


def test_the_graph_answers_as_the_model_does(model, tmp_path):
    session = onnxruntime.InferenceSession(invrat_hf.export(model, output=tmp_path / "model.onnx"))
    inputs = model.processor(TEXTS)
    logits, mask = session.run(["logits", "rationale_mask"], {name: value.numpy() for name, value in inputs.items()})

    with torch.no_grad():
        output = model(**inputs)
    np.testing.assert_allclose(logits, output.logits, atol=1e-4)
    np.testing.assert_array_equal(mask, output.rationale_mask)
    assert json.loads(session.get_modelmeta().custom_metadata_map["thresholds"]) == model.config.thresholds
