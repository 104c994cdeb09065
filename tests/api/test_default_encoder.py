import logging
import re
from importlib import import_module
from unittest.mock import Mock

import pytest
from helpers import reviews

from invrat_hf import InvRatError, audit, explain, train
from invrat_hf.api.default_encoder import ENGLISH, is_english
from invrat_hf.api.train_options import settle_defaults, train_options
from invrat_hf.data.planting import toy_reviews

SENTENCES = {
    "english": "I am still waiting for the card that you sent.",
    "german": "Ich warte immer noch auf die Karte, was soll ich tun?",
    "spanish": "Todavía estoy esperando a que llegue mi tarjeta.",
    "chinese": "我还在等你们寄的卡。",
}


@pytest.mark.parametrize("language", SENTENCES)
def test_only_english_is_taken_for_english(language):
    assert is_english([SENTENCES[language]] * 5) == (language == "english")


def test_offline_and_with_no_environments_it_trains_and_says_both(caplog):
    caplog.set_level(logging.INFO, "invrat_hf")
    model = train(reviews(200).remove_columns("env"))

    assert (model.results["settings"]["encoder"], model.results["settings"]["objective"]) == ("invrat-ngrams", "rnp")
    assert caplog.text.count("HF_HUB_OFFLINE is set") == 1
    assert "trains without invariance" in caplog.text
    assert model.results["eval_accuracy"] > 0.7


@pytest.mark.parametrize(
    "keywords",
    [{"hidden_size": 8}, {"unit": "word"}, {"chunk_length": 5}, {"preset": "paper"}, {"objective": "3player"}],
    ids=str,
)
def test_a_released_keyword_that_the_frozen_path_lacks_selects_the_gru(keywords, tmp_path, caplog):
    caplog.set_level(logging.INFO, "invrat_hf")
    given = {"train_file": "rows.csv", "output_dir": str(tmp_path)} | keywords
    options = train_options(given)

    settle_defaults(options, reviews(20), has_images=False)

    assert options.model.encoder == "gru"
    assert f"Only a trained encoder takes this `{next(iter(keywords))}`" in caplog.text
    with pytest.raises(InvRatError, match="encoder='gru'"):
        train_options(given | {"encoder": "ngrams"})


@pytest.mark.pretrained
def test_the_real_encoder_knows_words_that_training_never_had():
    model = train(toy_reviews(200, (0.5,), seed=0).select_columns(["text", "label"]))

    assert model.config.encoder_name == ENGLISH.name
    results = explain(model, ["We came by train. The risotto was outstanding.", "We came by train. It was disgusting."])
    assert [result["label"] for result in results] == ["positive", "negative"]
    assert results[0]["rationale"][-1]["text"] == "The risotto was outstanding."


@pytest.mark.pretrained
def test_with_meanings_the_audit_puts_a_weak_shortcut_before_the_strong_causes():
    found = audit(toy_reviews(1500, (0.7,), seed=0).select_columns(["text", "label"]))

    assert found["weighs_meanings"]
    assert any(word in found["suspects"][0]["text"] for word in ("phone", "laptop"))
    assert found["suspects"][0]["stands_out"]


def test_english_with_few_small_words_is_english_and_half_of_a_file_is_not():
    assert is_english(["Senate passes budget bill", "Storm hits coast, thousands evacuated", "LED desk lamp"])
    assert not is_english([SENTENCES["english"], SENTENCES["spanish"]])


@pytest.mark.parametrize("other", [*list(SENTENCES.values())[1:], "Я всё ещё жду карту.", "とても美味しい"])
def test_a_tenth_in_another_language_is_not_english_and_a_stray_row_is(other):
    assert not is_english([SENTENCES["english"]] * 45 + [other] * 5)
    assert is_english([SENTENCES["english"]] * 49 + [other])


def test_noise_among_english_texts_is_no_other_language():
    noise = ["lol ok", "12345 !!!", "😀😀", "http://t.co/abcXYZ @bob", "0x7f3a 0x00ff at a.b.C(D.java:12)"]
    assert is_english([SENTENCES["english"]] * 45 + noise)


def test_the_pinned_revision_is_asked_for_and_a_failure_stops_the_run(monkeypatch):
    module, download = import_module("invrat_hf.api.default_encoder"), Mock(side_effect=ConnectionError("busy"))
    monkeypatch.setattr(module, "is_offline_mode", lambda: False)
    monkeypatch.setattr(module, "hf_hub_download", download)
    with pytest.raises(InvRatError, match=r"Could not fetch .*\(busy\)"):
        train(reviews())
    assert re.fullmatch("[0-9a-f]{40}", download.call_args.kwargs["revision"])
