import json

import pandas
import pytest
from helpers import subword_tokenizer, tiny_transformer
from transformers import AutoModelForSequenceClassification, pipeline

from invrat_hf import InvRatClassifier, InvRatError, audit, train
from invrat_hf.cli import main
from invrat_hf.data.planting import toy_reviews

ROWS = toy_reviews(600, (0.95,), seed=0).to_pandas()[["text", "label"]]


def by_word(word):
    return lambda texts: ["positive" if word in text.lower() else "negative" for text in texts]


def test_a_model_that_reads_the_shortcut_is_caught_and_ordinary_words_change_nothing():
    found = audit(ROWS, by_word("phone"), fail_above=0.5)

    first = found["suspects"][0]
    assert (first["changed"], first["is_used"], found["control"]["changed"]) == (1, True, 0)
    assert first["text"] in found["failed"]
    assert all(pair["before"]["label"] != pair["after"]["label"] for pair in first["pairs"])
    assert first["pairs"]


def test_a_model_that_reads_only_causes_passes():
    found = audit(ROWS, by_word("superb"), fail_above=0.01, top=30)
    assert found["failed"] == []
    assert "do not clearly change" in found["conclusion"]


@pytest.mark.parametrize("holders", [0, 1, 100])
def test_swapped_terms_are_exchanged_however_few_rows_have_one(holders):
    rows = ROWS.assign(text=[f"{text} In Peru." if row < holders else text for row, text in enumerate(ROWS.text)])
    biased, fair = (audit(rows, by_word(word), swap=["Peru", "Chad"])["suspects"][0] for word in ("peru", "superb"))

    assert (biased["kind"], biased["changed"], fair["changed"]) == ("swap", 1, 0)
    assert biased["tests"]["swap"]["rows"] >= 100
    assert "--ban Peru --ban Chad" in biased["command"]


def test_the_budget_of_calls_holds_also_where_the_model_must_label_the_rows():
    asked = []
    found = audit(ROWS[["text"]], lambda texts: asked.extend(texts) or by_word("phone")(texts), max_calls=700, top=2)
    assert len(asked) == found["calls"] <= 700
    with pytest.raises(InvRatError, match="max_calls="):
        audit(ROWS, by_word("phone"), max_calls=10)


def test_the_command_fails_for_our_own_model_until_the_shortcut_is_banned(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ROWS.to_csv("rows.csv", index=False)
    train(ROWS, "plain", max_steps=1)
    train(ROWS, "repaired", max_steps=1, ban=["phone", "laptop"])
    command = ["audit", "rows.csv", "--swap", "phone", "laptop", "--fail_above", "0.1", "--top", "1", "--json"]

    assert main([*command, "--model", "plain", "--output", "page.html"]) == 1
    assert "phone" in json.loads(capsys.readouterr().out)["failed"]
    assert "swapping" in (tmp_path / "page.html").read_text("utf-8")
    main([*command, "--model", "repaired"])
    assert json.loads(capsys.readouterr().out)["suspects"][0]["changed"] == 0


@pytest.mark.parametrize("given", ["folder", "object", "pipeline", "estimator"])
def test_words_that_the_model_has_banned_are_not_blamed_and_stay_banned(given, tmp_path):
    terms = ["posted from my phone", "posted from my laptop"]
    model = train(ROWS, tmp_path, max_steps=1, ban=terms)
    if given == "estimator":
        model = InvRatClassifier(options={"max_steps": 1, "ban": terms}).fit(ROWS.text, ROWS.label).predict_proba
    elif given == "pipeline":
        model = pipeline("rationale-extraction", model=model)

    found = audit(ROWS, tmp_path if given == "folder" else model)

    listed = " ".join(f"{own['text']} {own.get('related')}" for own in found["suspects"] + found["other_suspects"])
    assert "phone" not in listed
    assert "laptop" not in listed
    assert all(f"--ban '{term}'" in found["next_command"] for term in terms)


def test_any_sequence_classifier_is_read_from_its_folder_and_cut_texts_are_told_of(tmp_path, caplog):
    tiny_transformer("bert", AutoModelForSequenceClassification).save_pretrained(tmp_path)
    subword_tokenizer("bert").save_pretrained(tmp_path)

    found = audit(pandas.concat([ROWS] * 2), tmp_path, max_calls=200, top=1)

    assert found["suspects"][0]["tests"]["delete"]["rows"] > 0
    assert "longer texts are cut" in caplog.text


WITH_PRONOUNS = ROWS[:120].assign(text=ROWS.text[:120] + [" He came.", " She came."] * 60)


def scores(text):
    """Only the second, which is never the larger, depends on the pronoun."""
    return {"rude": 0.95 if "superb" in text else 0.9, "sexist": 0.1 if "He " in text else 0.8}


@pytest.mark.parametrize(
    "answer",
    [
        lambda text: {"label": "sexist", "score": scores(text)["sexist"]},
        lambda text: [{"label": name, "score": score} for name, score in scores(text).items()],
        lambda text: list(scores(text).values()),
        lambda text: [int(score > 0.5) for score in scores(text).values()],
        lambda text: [name for name, score in scores(text).items() if score > 0.5],
    ],
    ids=["one logit", "all scores", "probabilities", "flags", "names"],
)
def test_the_gate_sees_a_change_in_any_of_several_labels_or_in_one_logit(answer):
    found = audit(WITH_PRONOUNS, lambda texts: list(map(answer, texts)), swap=["he", "she"], fail_above=0.5, top=1)
    assert found["suspects"][0]["changed"] == 1
    assert "he" in found["failed"]


@pytest.mark.parametrize(
    "settings", [{"num_labels": 1}, {"num_labels": 3, "problem_type": "multi_label_classification"}]
)
def test_the_gate_reads_a_transformers_models_sigmoids(settings):
    model, tokenizer = (
        tiny_transformer("bert", AutoModelForSequenceClassification, **settings),
        subword_tokenizer("bert"),
    )
    rows = pandas.DataFrame(
        {"text": [f"{term} {row}" for row in range(30) for term in ("soup", "was")], "label": [0, 1] * 30}
    )
    logits = model.eval()(**tokenizer(list(rows.text), padding=True, return_tensors="pt")).logits
    model.classifier.bias.data -= logits.median(0).values.detach()
    model.classifier.bias.data[1:] += 50  # the others always apply, and are the largest

    found = audit(
        rows, pipeline("text-classification", model, tokenizer=tokenizer), swap=["soup", "was"], fail_above=0.01
    )

    assert "soup" in found["failed"]


def test_terms_are_exchanged_in_rows_that_have_both():
    rows = ROWS[:120].assign(text=ROWS.text[:120] + " He told us that she agreed.")
    asked = []
    found = audit(
        rows, lambda texts: asked.extend(texts) or by_word("she told")(texts), swap=["he", "she"], fail_above=0.9
    )
    assert found["failed"] == ["he"]
    assert any(text.endswith(" She told us that he agreed.") for text in asked)


@pytest.mark.parametrize(
    ("model", "swap", "cause"),
    [
        (by_word("a"), None, "was not tested"),
        (lambda texts: [0.6 + 0.3 * ("superb" in text) for text in texts], ["he", "she"], "could not fail"),
        (lambda texts: [[3.0, -1.0]] * len(texts), ["he", "she"], "not between 0 and 1"),
    ],
)
def test_a_gate_that_could_not_have_failed_is_refused(model, swap, cause):
    with pytest.raises(InvRatError, match=cause):
        audit(WITH_PRONOUNS.assign(label=[0, 0, 1, 1] * 30), model, swap=swap, fail_above=0.05)


def test_the_gate_tries_all_that_stands_out_however_few_are_listed():
    rows = ROWS.assign(text=ROWS.label.map({"positive": "Memo: ", "negative": ""}) + ROWS.text)
    rows["text"] += [" Cheers" * (label == "negative" and at % 3 > 0) for at, label in enumerate(rows.label)]
    assert "cheers" in " ".join(audit(rows, by_word("cheers"), fail_above=0.5, top=1)["failed"])
    assert "cheers" not in audit(rows, top=1)["suspects"][0]["text"]
