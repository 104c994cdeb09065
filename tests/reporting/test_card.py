"""The card names the data, the encoder and the command, and no path."""

import json
import re
import shlex

from helpers import TEXTS, close, reviews, subword_tokenizer, tiny_transformer

from invrat_hf import adapt, explain, train
from invrat_hf.cli import main


def card_in(folder):
    return (folder / "README.md").read_text(encoding="utf-8")


def command_on(card):
    (line,) = re.findall(r"^    (invrat train .*)$", card, re.MULTILINE)
    return shlex.split(line)


def test_the_cards_command_trains_the_same_model_where_the_files_are(tmp_path, monkeypatch):
    home = tmp_path / "private"
    tiny_transformer("bert").save_pretrained(home / "our-bert")
    subword_tokenizer("bert").save_pretrained(home / "our-bert")
    rows = reviews(80).to_pandas().rename(columns={"text": "-body", "env": "site"})
    rows.to_csv(home / "my reviews.csv", index=False, sep=";", encoding="cp1252")
    keywords = {"text_column": "-body", "env_column": "site", "encoding": "cp1252", "detect": "negative", "seed": 3}
    model = train(
        home / "my reviews.csv",
        tmp_path / "first",
        encoder=home / "our-bert",
        freeze_encoder=True,
        hub_token="hf_secret",
        **keywords,
    )
    card = card_in(tmp_path / "first")

    assert "Its encoder is bert. It was trained on my reviews.csv" in card
    for secret in ("private", "hf_secret"):
        assert secret not in card.partition("## Results")[2] + (tmp_path / "first/all_results.json").read_text()
    monkeypatch.chdir(home)
    assert main(command_on(card)[1:]) == 0
    assert explain("model", TEXTS) == close(json.dumps(explain(model, TEXTS)))


def test_objects_get_stand_ins_banned_terms_stay_off_the_card_and_adapting_keeps_the_command(tmp_path):
    model = train(reviews(80).to_pandas(), tmp_path / "old", encoder="ngrams", ban=["harbour"])
    adapt(model, reviews(40), output_dir=tmp_path / "new")
    card = card_in(tmp_path / "old")

    assert "Its encoder is ngrams. It was trained on the rows of a DataFrame" in card
    assert "harbour" not in card
    expected = (
        "invrat train --dataset_name DATASET_NAME --encoder ngrams --ban_file banned_terms.txt --output_dir model"
    )
    assert command_on(card) == command_on(card_in(tmp_path / "new")) == expected.split()
