"""A user's classifier gets the user's own input, and its output is read as it is meant."""

import numpy as np
import pandas
import pytest
import torch
from helpers import TEXTS, make_trainer, reviews, subword_tokenizer, table, tiny_transformer
from sklearn.linear_model import LogisticRegression
from transformers import AutoModelForSequenceClassification, pipeline

from invrat_hf import InvRatError, InvRatModel, explain
from invrat_hf.api.saved_model import answerer_of
from invrat_hf.model.inputs.kinds import TABLES


def explainer(folder, classifier, rows, /, **start):
    """It keeps everything."""
    model = InvRatModel.from_encoder(classifier=classifier, hidden_size=8, sparsity=1.0, **start)
    make_trainer(folder, model, rows, objective="lex", regime="fixed", max_steps=1).train()
    return model


def second(result):
    return list(result["probabilities"].values())[1]


def test_a_function_of_texts_gets_them_as_they_were_written(tmp_path):
    asked = []

    def shouting(texts):
        asked.extend(texts)
        return np.array([sum(map(str.isupper, text)) / 200 + 0.1 for text in texts])

    model = explainer(tmp_path, shouting, reviews(), texts=reviews()["text"], num_labels=2, unit="word")
    results = explain(model, TEXTS[:4])

    assert set(TEXTS[:4]) <= set(asked)
    assert [second(result) for result in results] == pytest.approx(shouting(TEXTS[:4]), abs=1e-5)


def test_a_function_of_a_table_gets_exact_numbers_types_dates_and_its_own_kind_of_gap(tmp_path):
    frame = pandas.DataFrame(
        {
            "share": [0.7, 0.1 + 0.2, np.nan, 1e-9],
            "count": [2**53 + 1, 2, 3, 4],
            "size": pandas.Categorical(["S", "L", "S", None], ["S", "M", "L"], ordered=True),
            "code": pandas.array([1, None, 3, 4], "Int8"),
            "day": pandas.to_datetime(["2024-03-31", None, "2025-01-01", "2025-01-02"]),
            "name": pandas.Series(["Red ", np.nan, "red", "blue"], dtype=object),
            "flag": [True, False, True, False],
        }
    )
    asked = []

    def rule(rows):
        asked.append(rows)
        return 0.2 + 0.6 * (rows["share"] >= 0.7).to_numpy()

    model = explainer(
        tmp_path, rule, frame.assign(label=list("baaa")), encoder="mlp", rows=frame, num_labels=2, imputer="constant"
    )
    results = explain(model, frame)

    pandas.testing.assert_frame_equal(asked[-1], frame, check_exact=True)
    assert [second(result) for result in results] == pytest.approx([0.8, 0.2, 0.2, 0.2])


def test_a_function_that_does_not_answer_as_on_its_own_rows_is_told_of_at_the_start(caplog):
    frame = table().to_pandas().set_index("age")
    InvRatModel.from_encoder("mlp", rows=frame, num_labels=2, classifier=lambda rows: rows.index.to_numpy() / 100)
    assert "does not answer as it does on your own rows" in caplog.text


def test_unnamed_classes_are_matched_by_their_answers_and_not_by_the_alphabet(tmp_path):
    frame = table().to_pandas()
    model = InvRatModel.from_encoder(
        "mlp", rows=frame, num_labels=2, classifier=lambda rows: 0.1 + 0.8 * (rows.age > 48)
    )
    make_trainer(tmp_path, model, frame, objective="lex", regime="fixed")
    assert model.config.id2label == {0: "young", 1: "old"}


@pytest.mark.parametrize("settings", [{"num_labels": 1}, {"return_dict": False}], ids=str)
def test_a_single_logit_and_a_tuple_give_the_classifiers_own_probability(settings, tmp_path):
    classifier = tiny_transformer("bert", AutoModelForSequenceClassification, **settings).eval()
    tokenizer = subword_tokenizer("bert")
    logits = classifier(**tokenizer("the soup", return_tensors="pt"))[0][0].detach()
    expected = logits.sigmoid()[0] if len(logits) == 1 else logits.softmax(0)[1]

    (result,) = explain(explainer(tmp_path, classifier, reviews(), tokenizer=tokenizer, unit="word"), ["the soup"])

    assert second(result) == pytest.approx(expected.item(), abs=1e-5)


def test_a_classifier_with_no_pad_token_answers_a_batch_as_it_does_each_text(tmp_path):
    classifier, tokenizer = tiny_transformer("gpt2", AutoModelForSequenceClassification), subword_tokenizer("bert")
    classifier.eval().config.pad_token_id, texts = None, ["the soup", "we adored the soup"]
    with torch.no_grad():
        alone = [classifier(torch.tensor([tokenizer.encode(text)])).logits.softmax(1).max().item() for text in texts]

    results = explain(explainer(tmp_path, classifier, reviews(), tokenizer=tokenizer, unit="word"), texts)

    assert [result["score"] for result in results] == pytest.approx(alone, abs=1e-5)


def test_scores_of_several_labels_are_never_rescaled_in_silence(tmp_path):
    sigmoids = tiny_transformer("bert", AutoModelForSequenceClassification, problem_type="multi_label_classification")
    for classifier in (sigmoids, lambda texts: np.full((len(texts), 2), 0.9)):
        with pytest.raises(InvRatError, match="multi-label"):
            explainer(tmp_path, classifier, reviews(), tokenizer=subword_tokenizer("bert"), num_labels=2)


def test_an_estimator_is_read_alike_by_an_explainer_and_by_the_audit(tmp_path):
    frame = table().to_pandas()[["age", "noise", "label"]]
    features = frame.drop(columns="label")
    estimator = LogisticRegression(C=0.01).fit(features, frame.label)

    results = explain(explainer(tmp_path, estimator, frame, encoder="mlp", rows=frame, imputer="constant"), features)
    labels, scores = zip(*answerer_of(estimator, TABLES)(features), strict=True)

    assert [result["label"] for result in results] == list(labels) == list(estimator.predict(features))
    for found in ([result["score"] for result in results], scores):
        assert found == pytest.approx(estimator.predict_proba(features).max(1), abs=1e-5)


@pytest.mark.parametrize("num_labels", [1, 2])
def test_a_pipeline_is_read_alike_by_an_explainer_and_by_the_audit(num_labels, tmp_path):
    classifier = tiny_transformer("bert", AutoModelForSequenceClassification, num_labels=num_labels).eval()
    tokenizer, texts = subword_tokenizer("bert"), ["the soup", "we was", "dreadful", "super"]
    classify = pipeline("text-classification", classifier, tokenizer=tokenizer)
    logits = classifier(**tokenizer(texts, padding=True, return_tensors="pt")).logits.detach()
    expected = logits.sigmoid()[:, 0] if num_labels == 1 else logits.softmax(1)[:, 1]

    results = explain(explainer(tmp_path, classify, reviews(), texts=reviews()["text"], unit="word"), texts)
    scores = [score for _, score in answerer_of(classify)(texts)]

    assert [second(result) for result in results] == pytest.approx(expected.tolist(), abs=1e-5)
    assert scores == pytest.approx(expected.maximum(1 - expected).tolist(), abs=1e-5)
