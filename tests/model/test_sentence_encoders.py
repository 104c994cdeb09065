"""A frozen encoder makes the vector that its Sentence Transformers files describe, or is refused."""

import json
from unittest.mock import Mock

import pytest
import torch
from helpers import fitted, sentence_encoder, sentence_modules
from huggingface_hub import ModelCard, constants
from huggingface_hub.errors import LocalEntryNotFoundError
from safetensors.torch import load_file
from torch.nn.functional import normalize
from transformers import AutoModel, AutoTokenizer, pipeline

from invrat_hf import InvRatError, InvRatModel
from invrat_hf.model.encoders import repository
from invrat_hf.reporting.card import model_card

TEXT, PROMPT, POOLING = "The Soup was superb", "the terrace: ", "1_Pooling/config.json"
PROMPTS = {"config_sentence_transformers.json": {"prompts": {"classification": PROMPT}}}


def frozen(name):
    return InvRatModel.from_encoder(str(name), freeze_encoder=True, num_labels=2, int8=False)


def vector(model, text=TEXT):
    """Of the first of two sentences, which pads the other."""
    units, _ = model.find_units(**model.processor([text, "we walked there from the station and the old market"]))
    return model.predictor.trunk.vectors(*units.inside(units.present), 2)[0][0]


def states(folder, text):
    return AutoModel.from_pretrained(folder)(**AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt"))[0][0]


def weighted(rows):
    return torch.arange(1.0, len(rows) + 1) @ rows


@pytest.mark.parametrize(
    ("settings", "pool"),
    [
        ({"pooling_mode_cls_token": True}, lambda rows: rows[0]),
        ({"pooling_mode": "lasttoken"}, lambda rows: rows[-1]),
        ({"pooling_mode_weightedmean_tokens": True}, weighted),
        ({"pooling_mode": ["mean", "cls"]}, lambda rows: torch.cat([rows.mean(0), rows[0]])),
        (
            {"pooling_mode_mean_sqrt_len_tokens": True, "pooling_mode_max_tokens": True},
            lambda rows: torch.cat([rows.amax(0), rows.sum(0) / len(rows) ** 0.5]),
        ),
    ],
)
def test_each_pooling_by_hand(settings, pool, tmp_path):
    sentence_encoder(tmp_path, {POOLING: settings})
    torch.testing.assert_close(vector(frozen(tmp_path)), normalize(pool(states(tmp_path, TEXT)), dim=0))


@pytest.mark.parametrize(
    ("family", "text"), [("bert", TEXT), ("xlm-roberta", TEXT), ("roberta", TEXT), ("roberta", "7 of us")]
)
def test_a_prompt_is_joined_to_the_text_and_may_be_left_out_of_the_pooling(family, text, tmp_path):
    lower = {"sentence_bert_config.json": {"do_lower_case": True}}
    sentence_encoder(tmp_path, PROMPTS | lower | {POOLING: {"include_prompt": False}}, family)
    skipped = len(AutoTokenizer.from_pretrained(tmp_path)(PROMPT.strip())["input_ids"]) - 1
    expected = normalize(states(tmp_path, PROMPT + text.lower())[skipped:].mean(0), dim=0)
    torch.testing.assert_close(vector(frozen(tmp_path), text), expected)


def test_dense_modules_are_followed_and_saved_and_the_spans_stay_exact(tmp_path):
    first, second = {"in_features": 16, "out_features": 8}, {"in_features": 8, "out_features": 4, "bias": False}
    files = {"2_Dense/config.json": first, "3_Dense/config.json": second | {"activation_function": "torch.nn.Identity"}}
    folder = sentence_encoder(
        tmp_path / "in", files | PROMPTS | {"modules.json": sentence_modules("Dense", "Dense", "Normalize")}, "roberta"
    )
    first, second = (load_file(folder / name / "model.safetensors") for name in ("2_Dense", "3_Dense"))
    hidden = (first["linear.weight"] @ states(folder, PROMPT + TEXT).mean(0) + first["linear.bias"]).tanh()

    fitted(frozen(folder), tmp_path, objective="invrat").save_pretrained(tmp_path / "out")

    extract = pipeline("rationale-extraction", model=str(tmp_path / "out"))
    torch.testing.assert_close(vector(extract.model), normalize(second["linear.weight"] @ hidden, dim=0))
    units = extract(text := " Superb soup.  7 of us came. ", all_units=True)["units"]
    assert [text[unit["start"] : unit["end"]] for unit in units] == ["Superb soup.", "7 of us came."]


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"modules.json": sentence_modules("LayerNorm")}, "LayerNorm"),
        ({"modules.json": sentence_modules("Dense")}, "lacks a file"),
        ({POOLING: {"pooling_mode": "median"}}, "median"),
    ],
)
def test_what_cannot_be_followed_is_refused(files, named, tmp_path):
    with pytest.raises(InvRatError, match=named):
        frozen(sentence_encoder(tmp_path, files))


@pytest.mark.parametrize(
    ("path", "is_e5"),
    [
        ("my-e5-small", True),
        ("models--intfloat--multilingual-e5-base/snapshots/abc", True),
        ("e5-small/minilm", False),
        ("run-e5", False),
        ("e5-large-instruct", False),
    ],
)
def test_only_a_models_own_name_makes_it_an_e5(path, is_e5, tmp_path):
    assert (len(frozen(sentence_encoder(tmp_path / path, {})).config.prefix_token_ids) > 1) == is_e5


@pytest.fixture
def cached(tmp_path, monkeypatch):
    """A model in the Hub's cache, whose other files cannot be fetched."""
    folder = sentence_encoder(tmp_path / "models--someone--tiny" / "snapshots" / ("a" * 40), {})
    (folder / "README.md").write_text("---\nlicense: cc-by-4.0\n---\n")
    encoder = AutoModel.from_pretrained(folder)
    encoder.name_or_path, encoder.config._commit_hash = "someone/tiny", "a" * 40
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(repository, "hf_hub_download", Mock(side_effect=LocalEntryNotFoundError("busy")))
    return {"encoder": encoder, "tokenizer": AutoTokenizer.from_pretrained(folder), "num_labels": 2}


def test_files_that_cannot_be_fetched_stop_the_run_unless_the_user_is_offline(cached, monkeypatch, caplog):
    with pytest.raises(InvRatError, match=r"Could not fetch modules\.json"):
        InvRatModel.from_encoder(**cached, freeze_encoder=True)
    monkeypatch.setattr(repository, "is_offline_mode", lambda: True)
    InvRatModel.from_encoder(**cached, freeze_encoder=True)
    assert "its pooling is taken to be mean" in caplog.text


def test_a_mirrors_plain_404_means_that_the_file_is_absent(cached, monkeypatch, caplog):
    error = LocalEntryNotFoundError("not here")
    error.__cause__ = OSError()
    error.__cause__.response = Mock(status_code=404)
    monkeypatch.setattr(repository, "hf_hub_download", Mock(side_effect=error))

    assert InvRatModel.from_encoder(**cached, freeze_encoder=True).config.pooling == "mean"
    assert "Could not ask" not in caplog.text


def test_the_card_names_the_base_model_and_its_licence(cached):
    config = InvRatModel.from_encoder(**cached).config
    results = {"settings": {}, "environment_rows": {}, "chosen_by": "last", "citations": []}
    header = ModelCard(model_card("name", config, results)).data
    assert (header.base_model, header.license) == ("someone/tiny", "cc-by-4.0")
    assert "a" * 40 in json.dumps(config.base_models)
