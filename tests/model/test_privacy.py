"""What only a row or two have is in no file that is saved."""

import logging
import re
import stat
import time
from pathlib import Path

import datasets
import diskcache
import numpy as np
import pandas
import pytest
from helpers import FIXTURES, fitted, frozen_model, make_model, reviews, table
from transformers import pipeline

from invrat_hf import InvRatModel, train
from invrat_hf.data import read_rows
from invrat_hf.model.saving import announce_upload
from invrat_hf.recipes.vector_cache import FOLDER, MAX_SECONDS
from invrat_hf.reporting.card import with_numbered_environments

CARD = "4929173355018842"


def saved_text(folder):
    return "\n".join(path.read_text("utf-8") for path in Path(folder).iterdir() if path.suffix in (".json", ".md"))


def with_secret(secret):
    """One text says it three times, and has two copies. Another says it once."""
    rows = reviews().to_pandas()
    rows.loc[:2, "text"] = [
        f"{secret} {secret}x {secret}y.",
        f"{secret.upper()}  {secret}x {secret}y.",
        f"{secret} {secret}x {secret}y.",
    ]
    rows.loc[3, "text"] += f" {secret}"
    return rows


@pytest.mark.parametrize("encoder", ["ngrams", "gru"])
def test_a_vocabulary_has_no_word_or_piece_of_two_texts(encoder):
    vocabulary = InvRatModel.from_encoder(encoder, texts=with_secret("zqxjzqxj").text).tokenizer.get_vocab()
    assert [entry for entry in vocabulary if re.search("zq|qx|xj|jz", entry)] == []
    assert "soup" in vocabulary


@pytest.mark.parametrize(
    ("texts", "others", "is_kept"),
    [
        (["a zq", "b zq", "c zq"], 50, True),
        (["a zq", "b zq"], 19, False),
        (["a zq", "b zq"], 18, True),
        (["zq"] * 9, 0, False),
        (["zq"] * 10, 50, True),
    ],
)
def test_three_different_rows_or_ten_copies_share_a_word_and_two_among_very_few(texts, others, is_kept):
    texts = texts + [f"row {number}" for number in range(others)]
    assert ("zq" in InvRatModel.from_encoder("ngrams", texts=texts).tokenizer.get_vocab()) == is_kept


def test_no_weight_shows_a_rare_token_of_a_pretrained_vocabulary(tmp_path):
    rows = with_secret("咖 咖")
    model = fitted(frozen_model(), tmp_path, rows, max_steps=12)
    filler = fitted(make_model("bert", unit="word"), tmp_path, rows, objective="lex")
    rare, size = model.tokenizer.convert_tokens_to_ids("咖"), len(model.token_flags)

    keys = model.predictor.ngrams.keys[:-1]
    assert rare != model.tokenizer.unk_token_id
    assert not ((keys % size == rare) | (keys // size - 1 == rare)).any()
    assert filler.imputer.counts[rare] == 0


@pytest.mark.parametrize("encoder", ["additive", "mlp"])
def test_a_tables_config_has_no_rare_category_stray_or_number(encoder, tmp_path):
    rows = table().to_pandas().assign(paid=np.arange(120) * 7.0, note=np.arange(120).astype(str), card=None)
    rows.loc[5, ["colour", "note", "paid", "card"]] = ["zelda@example.org", "ask Zelda", float(CARD), CARD]
    rows.loc[6, "income"] = 98765.43
    rows = pandas.concat([rows, rows[5:7]])

    model = train(rows, tmp_path, encoder=encoder, max_steps=1, validation_share=0)

    assert not re.search(rf"(?i)zelda|{CARD[:5]}|4\.929|9876", saved_text(tmp_path))
    assert "green" in saved_text(tmp_path)
    if encoder == "additive":
        bins = model.processor.bins(model.processor(rows[:120])["input_values"])[
            :, model.processor.names.index("noise")
        ]
        assert bins.bincount().min() >= 3
    else:  # the outlier would have had a component of the mixture to itself
        assert (model.imputer.weights * len(rows)).min() > 2.5


def test_a_function_gets_a_rare_category_in_its_place_though_the_config_lacks_it():
    rows = pandas.DataFrame({"who": pandas.Categorical(["amy", "zoe"] * 20 + ["quirk"]), "size": range(41)})
    model = InvRatModel.from_encoder(
        "mlp", rows=rows, classifier=lambda given: np.eye(3)[given["who"].cat.codes], num_labels=3
    )
    assert "quirk" not in model.config.to_json_string()
    assert model.processor.plain(model.processor.load([{"who": "quirk", "size": 1}]))["who"].cat.codes[0] == 1


def test_a_suspects_rare_matches_are_not_banned_by_name_and_environments_are_numbered(tmp_path):
    rows = reviews(200).to_pandas().assign(env=["Zelda Quirk", "Yann Quirk"] * 100)
    rows["text"] += [
        f" Mail guest{row}@example.org" * (label == "positive" and row % 2) for row, label in enumerate(rows.label)
    ]
    model = train(rows, tmp_path, suspect=r"\S+@\S+", max_steps=1)
    (tmp_path / "trainer_state.json").unlink()  # the log, which is never uploaded

    assert not re.search(r"guest\d|Quirk", saved_text(tmp_path))
    assert "eval_env_Zelda Quirk_accuracy" in model.results


def test_numbering_keeps_each_environments_figures_together_and_changes_nothing_a_second_time():
    summary = "The worst group is the label 'b' in 'b', with an accuracy of 1%."
    results = {
        "environment_rows": {"b": 5, "a_env_x": 7},
        "eval_worst_env_accuracy": 0.1,
        "eval_env_a_env_x_accuracy": 0.2,
    }
    results |= {"test_env_new_macro_f1": 0.3, "verdict": {"worst_environment": {"name": "b", "summary": summary}}}

    numbered = with_numbered_environments(results)

    assert (
        numbered
        == with_numbered_environments(numbered)
        == {
            "environment_rows": {"1": 5, "2": 7},
            "eval_worst_env_accuracy": 0.1,
            "eval_env_2_accuracy": 0.2,
            "test_env_3_macro_f1": 0.3,
            "verdict": {"worst_environment": {"name": "1", "summary": summary.replace("in 'b'", "in '1'")}},
        }
    )


def test_an_upload_says_what_a_new_model_holds_and_warns_of_an_old_one_even_if_it_was_saved_again(tmp_path, caplog):
    caplog.set_level(logging.INFO, "invrat_hf")
    InvRatModel.from_pretrained(FIXTURES / "format-2-ngrams").save_pretrained(tmp_path)
    for model in (frozen_model("ngrams"), InvRatModel.from_pretrained(tmp_path)):
        announce_upload(model.config)
    new, old = caplog.records[-2:]
    assert (new.levelname, old.levelname) == ("INFO", "WARNING")
    assert "at least 3 different training rows" in new.message
    assert "one single training row" in old.message


def test_the_only_cache_is_private_holds_no_text_and_forgets(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", cache := tmp_path / "cache")
    (tmp_path / "data").mkdir()
    reviews().to_parquet(tmp_path / "data" / "part-1.parquet")

    train(read_rows(tmp_path / "data"), max_steps=1)
    fitted(frozen_model(), tmp_path)

    assert {path.parent.name for path in cache.rglob("*") if path.is_file() and path.stat().st_size} == {FOLDER}
    assert stat.S_IMODE((cache / FOLDER).stat().st_mode) == 0o700
    store = diskcache.Cache(cache / FOLDER)
    assert len(store) == store.expire(time.time() + MAX_SECONDS + 1) > 0


def test_stops_that_no_training_text_has_still_cut_sentences():
    model = InvRatModel.from_encoder("ngrams", texts=reviews()["text"])
    sentences = ["“The soup was superb.”", "खाना अच्छा था।", "هل الغرفة نظيفة؟", "Dreadful."]
    result = pipeline("rationale-extraction", model=model, tokenizer=model.tokenizer)(
        " ".join(sentences), all_units=True
    )
    assert [unit["text"] for unit in result["units"]] == sentences


@pytest.mark.parametrize("encoder", ["ngrams", "gru"])
def test_with_groups_a_word_that_only_two_authors_use_is_not_stored_however_often(encoder, tmp_path):
    rows = reviews(120).to_pandas().assign(author=np.arange(120) // 12)
    rows.loc[rows.author < 2, "text"] += " Kowalczyk"
    rows.loc[rows.author < 3, "text"] += " Zanzibar"
    settings = {"encoder": encoder, "max_steps": 1, "validation_share": 0, "objective": "rnp"}
    assert "kowalczyk" in train(rows, **settings).tokenizer.get_vocab()
    train(rows, tmp_path, group_column="author", **settings)
    assert not re.search("kowal|lczyk", saved_text(tmp_path))
    assert "zanzibar" in saved_text(tmp_path)


@pytest.mark.parametrize("encoder", ["additive", "mlp"])
def test_with_groups_a_category_or_a_range_of_one_patient_is_not_stored(encoder, tmp_path):
    rows = table().to_pandas().assign(patient=np.arange(120) // 12)
    rows.loc[rows.patient == 0, "colour"] = "vermilion"
    model = train(rows, tmp_path, encoder=encoder, group_column="patient", max_steps=1, validation_share=0)
    assert "vermilion" not in saved_text(tmp_path)
    if encoder == "additive":
        bins = model.processor.bins(model.processor(rows)["input_values"])[:, model.processor.names.index("noise")]
        assert rows.groupby(bins.numpy()).patient.nunique().min() >= 3


def test_with_groups_one_authors_signature_is_no_stored_cue_or_ban(tmp_path):
    rows = reviews(400).to_pandas()
    rows["author"] = np.where((rows.label == "positive") & (rows.index % 4 < 2), -1, rows.index)
    rows.loc[rows.author < 0, "text"] += " Mail zelda@example.org"
    assert train(rows, suspect=r"\S+@\S+").config.banned_terms
    assert not train(rows, suspect=r"\S+@\S+", group_column="author").config.banned_terms
