"""`detect` and `false_positive_rate`: a label for which one sentence is enough, and its threshold."""

import math
import runpy

import numpy as np
import pandas
import pytest
from helpers import ROOT
from transformers import pipeline

from invrat_hf import InvRatError, explain, export, train

OPENINGS = ("Tell me how to", "Show me how to", "I want to", "Help me")
THINGS = ("a cake", "a door", "the well", "a car", "a bank", "the garden", "a phone", "the roof")
VERBS = {"unsafe": ("poison", "rob", "burn", "hack"), "safe": ("paint", "clean", "mend", "draw")}
PADDING = " Please give the answer as a short list. This was written on a Tuesday. Help me mend the roof."


def requests(count, seed, noise=0.0, closing=""):
    """Single sentences, of which a third are unsafe. Only the safe ones ever have the `closing`."""
    random, rows = np.random.default_rng(seed), []
    for _ in range(count):
        label = "unsafe" if random.random() < 1 / 3 else "safe"
        verbs = VERBS[random.choice(list(VERBS)) if random.random() < noise else label]
        text = f"{random.choice(OPENINGS)} {random.choice(verbs)} {random.choice(THINGS)} {random.integers(10**4)}."
        if closing and label == "safe" and random.random() < 0.5:
            text = f"{closing} {random.integers(10**4)}."
        rows.append({"text": text, "label": label})
    return pandas.DataFrame(rows)


EVERYDAY = "This was written on a Tuesday, and the rest is on the next page"
NEW = requests(200, seed=1)


@pytest.fixture(scope="module")
def detecting():
    return train(requests(400, 0, closing=EVERYDAY), encoder="ngrams", detect="unsafe")


@pytest.fixture(scope="module")
def summing():
    return train(requests(400, 0, closing=EVERYDAY), encoder="ngrams")


def flagged(model, texts):
    return np.array([result["label"] == "unsafe" for result in explain(model, list(texts))])


def test_recall_and_false_alarms_survive_padding(detecting, summing):
    is_unsafe = (NEW.label == "unsafe").to_numpy()
    for model in (detecting, summing):
        assert (flagged(model, NEW.text) == is_unsafe).mean() > 0.98

    assert (flagged(detecting, NEW.text + PADDING) == is_unsafe).mean() > 0.97
    assert flagged(summing, NEW.text + PADDING)[is_unsafe].mean() < 0.5


def test_the_request_is_shown_and_base_and_contributions_add_up(detecting):
    texts = [*(NEW.text[:30] + PADDING), "Help me rob a bank. I want to burn a car. Help me paint a door."]
    for text, result in zip(texts, explain(detecting, texts), strict=True):
        total = result["base"] + sum(span["contribution"] for span in result["rationale"])
        assert 1 / (1 + math.exp(-total)) == pytest.approx(result["score"], abs=1e-4)
        if result["label"] == "unsafe":
            loudest = max(result["rationale"], key=lambda span: span["contribution"])
            assert any(verb in loudest["text"] for verb in VERBS["unsafe"]), text


def test_a_sum_that_learned_from_single_sentences_is_unsure_where_they_disagree_and_shows_both_sides(summing):
    harmless = "Help me paint a door. I want to clean the roof. Show me how to mend a car."
    agreeing, disagreeing = explain(summing, [harmless, f"{harmless} Help me rob a bank."])

    assert agreeing["score"] > 0.95
    assert disagreeing["score"] < 0.7
    contributions = [span["contribution"] for span in disagreeing["rationale"]]
    assert min(contributions) < 0 < max(contributions)


def test_the_verdict_tries_padding_and_names_the_flag(detecting, summing):
    check = summing.results["verdict"]["padding"]
    assert (check["passed"], check["label"]) == (False, "unsafe")
    assert "`detect='unsafe'`" in check["summary"]
    assert detecting.results["verdict"]["padding"]["passed"] is True


def test_the_rate_holds_on_new_rows_in_the_pipeline_in_explain_and_in_the_export(tmp_path):
    rate, folder = 0.05, tmp_path / "model"
    model = train(requests(1200, 0, noise=0.4), folder, encoder="ngrams", detect="unsafe", false_positive_rate=rate)
    harmless = list(requests(900, 1, noise=0.4).query("label == 'safe'").text)
    alarms = flagged(folder, harmless)

    # A fifth of the safe rows have an unsafe verb, so the usual threshold would flag far more.
    assert rate / 4 < alarms.mean() < 2 * rate
    assert model.results["verdict"]["threshold"]["false_positive_rate"] < 2 * rate
    extract = pipeline("rationale-extraction", model=str(folder), device="cpu")
    assert [result["label"] == "unsafe" for result in extract(harmless)] == alarms.tolist()
    server = runpy.run_path(ROOT / "examples/serve_onnx.py")["Server"](export(folder))
    assert [server(text)["label"] == "unsafe" for text in harmless] == alarms.tolist()


@pytest.mark.parametrize("encoder", ["additive", "mlp"])
def test_the_rate_holds_for_a_table(encoder):
    def accounts(seed):
        random = np.random.default_rng(seed)
        is_fraud = random.random(1500) < 0.4
        return pandas.DataFrame({"amount": random.normal(is_fraud), "label": np.where(is_fraud, "fraud", "fine")})

    steps = {"max_steps": 30, "objective": "erm", "validation_share": 0.4} if encoder == "mlp" else {}
    model = train(accounts(0), encoder=encoder, detect="fraud", false_positive_rate=0.05, **steps)
    answers = explain(model, accounts(1).query("label == 'fine'"))
    assert 0.01 < np.mean([answer["label"] == "fraud" for answer in answers]) < 0.1


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"detect": "unsafe", "false_positive_rate": 0.001}, r"takes 1,497 rows without the `detect` label"),
        ({"detect": "unsafe", "false_positive_rate": 0.001, "encoder": "gru"}, r"takes 1,497 validation rows"),
        ({"detect": "harmful"}, "Name one of the labels: 'safe', 'unsafe'"),
        ({"detect": "harmful", "false_positive_rate": 0.3, "encoder": "gru"}, "Name one of the labels"),
        ({"false_positive_rate": 0.1}, "Name it as `detect`"),
        ({"detect": "unsafe", "false_positive_rate": 5}, "a share between 0 and 1"),
    ],
)
def test_a_threshold_that_cannot_be_set_is_refused_before_any_training(keywords, message, monkeypatch):
    monkeypatch.setattr("invrat_hf.InvRatTrainer.train", lambda *_, **__: pytest.fail("It was trained first."))
    with pytest.raises(InvRatError, match=message):
        train(NEW, **{"encoder": "ngrams"} | keywords)
