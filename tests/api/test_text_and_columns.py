import numpy as np
import onnxruntime
import pandas
import pytest
import torch
from helpers import ticket_rows
from scipy.special import logit
from sklearn.metrics import roc_auc_score
from transformers import pipeline

import invrat_hf
from invrat_hf import Highlight, InvRatClassifier, InvRatError, InvRatModel
from invrat_hf.cli import main

BESIDE = {"text_column": "body", "feature_columns": ["title", "days", "plan"]}
ROW = {"body": "Hello there. Thanks.", "title": "Furious about order 7", "days": 29, "plan": "pro"}


def tickets(count, seed=0):
    return ticket_rows(count, seed).drop(columns="tags").rename(columns={"text": "body"})


def auc(model, rows):
    return roc_auc_score(rows.label == "urgent", [r["probabilities"]["urgent"] for r in invrat_hf.explain(model, rows)])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tickets")
    invrat_hf.train(tickets(1500), folder, encoder="ngrams", num_train_epochs=1, **BESIDE)
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return InvRatModel.from_pretrained(folder)


def test_together_they_beat_either_half_and_come_near_the_truth(model):
    rows, held = tickets(1500), tickets(1500, seed=1)
    text = invrat_hf.train(rows, text_column="body", encoder="ngrams", max_steps=1)
    table = invrat_hf.train(rows[["days", "plan", "label"]], max_steps=1)

    assert auc(model, held) > max(auc(text, held), auc(table, held)) + 0.05
    assert auc(model, held) > roc_auc_score(held.label == "urgent", held.truth) - 0.04  # order numbers are noise


def test_spans_keep_their_own_offsets_and_everything_shown_adds_up(model):
    rows = tickets(60, seed=1).to_dict("records")
    rows += [ROW | change for change in ({"body": "Ask for Dr"}, {"body": None}, {"title": "", "days": None})]
    rows += [ROW | {"body": "", "title": None}, ROW | {"body": "😀 the invoice is wrong  "}]
    shown = set()
    for row, result in zip(rows, invrat_hf.explain(model, rows), strict=True):
        total = result["base"] + sum(part["contribution"] for part in result["rationale"])
        assert total == pytest.approx(logit(result["score"]), abs=1e-3)
        for span in (part for part in result["rationale"] if "column" in part):
            for piece in (span, *span["words"]):
                assert row[span["column"]][piece["start"] : piece["end"]] == piece["text"]
            assert sum(word["share"] for word in span["words"]) == pytest.approx(span["contribution"], abs=1e-4)
        shown |= {part.get("column") or part["feature"] for part in result["rationale"]}
    assert shown >= {"body", "title", "days"}


def test_the_answer_follows_from_the_masks_alone(model):
    inputs = model.processor(tickets(40, seed=1))
    with torch.no_grad():
        output = model(**inputs)
        inputs["input_values"] = inputs["input_values"].where(output.column_mask > 0, 0)
        again = model(**inputs, rationale_mask=output.rationale_mask, column_mask=output.column_mask)

    assert not output.column_mask.all()
    torch.testing.assert_close(again.logits, output.logits)


def test_the_pipeline_takes_a_dict_and_a_highlight_shows_both_halves(folder):
    extract = pipeline("rationale-extraction", model=str(folder))
    shown = str(Highlight(ROW, extract(ROW)))

    assert shown.startswith("urgent")
    assert "title = [Furious about order 7]" in shown
    assert "[days = 29 (+" in shown
    with pytest.raises(InvRatError, match=r"reads the columns \['body', 'title', 'days', 'plan'\]"):
        extract(ROW["body"])


def test_the_commands_work_on_a_file(folder, tmp_path, capsys):
    tickets(150, seed=1).to_csv(file := tmp_path / "rows.csv", index=False)

    assert main(["explain", str(folder), str(file), "--format", "csv"]) == 0
    assert "title: Furious" in capsys.readouterr().out
    assert invrat_hf.evaluate(folder, file)["accuracy"] > 0.75
    assert next(iter(invrat_hf.votes(folder))) == "days"
    with pytest.raises(InvRatError, match=r"\['days'\], which .* lacks"):
        invrat_hf.explain(folder, tickets(5).drop(columns="days"))


def test_a_column_that_gives_the_label_away_fails_the_verdict():
    rows = tickets(400).assign(escalated=lambda rows: rows.label == "urgent")
    verdict = invrat_hf.train(rows, text_column="body", feature_columns=["escalated"], max_steps=1).results["verdict"]

    assert verdict["shortcuts"]["leads"] == [{"text": "escalated"}]
    assert verdict["baseline"]["boosting"] == 1


def test_further_texts_alone_and_the_estimator():
    rows = tickets(400)
    options = {"text_column": "body", "feature_columns": ["title"], "max_steps": 1}
    classifier = InvRatClassifier(options=options).fit(rows[["body", "title"]], rows.label)
    titles = [ROW["title"], "Question about order 7"]

    angry, polite = classifier.predict_proba(pandas.DataFrame({"body": ROW["body"], "title": titles}))
    assert angry[1] > polite[1] + 0.2


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"feature_columns": ["dayz"]}, "no column 'dayz'"),
        ({"feature_columns": ["label"]}, "Take it out"),
        ({"encoder": "gru"}, "default encoder"),
        ({"encoder": "additive"}, "table with no text"),
    ],
    ids=str,
)
def test_mistakes_are_named(keywords, words):
    with pytest.raises(InvRatError, match=words):
        invrat_hf.train(tickets(50), **BESIDE | keywords)


def test_the_graph_answers_as_the_model_does(model, tmp_path):
    session = onnxruntime.InferenceSession(invrat_hf.export(model, output=tmp_path / "model.onnx"))
    inputs = model.processor(tickets(5, seed=1))
    logits, mask = session.run(["logits", "column_mask"], {name: value.numpy() for name, value in inputs.items()})

    with torch.no_grad():
        output = model(**inputs)
    np.testing.assert_allclose(logits, output.logits, atol=1e-4)
    np.testing.assert_array_equal(mask, output.column_mask)
