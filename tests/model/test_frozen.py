"""The model over a frozen encoder, and over n-grams alone."""

import json
import math

import pytest
import torch
from helpers import TEXTS, encode, fitted, frozen_model, reviews, subword_tokenizer, tiny_transformer
from transformers import AutoModel, pipeline

from invrat_hf import InvRatError, InvRatModel, explain
from invrat_hf.model.encoders.ngrams import ngram_keys
from invrat_hf.model.masking.samplers import Selection
from invrat_hf.model.networks.pooling import PooledVotes

LONG = reviews(60)["text"][48:]


@pytest.fixture(scope="module", params=["bert", "xlm-roberta", "ngrams"])
def model(request, tmp_path_factory):
    return fitted(frozen_model(request.param), tmp_path_factory.mktemp("frozen"), reviews(120))


def test_contributions_and_base_add_up_to_the_log_odds_and_shares_to_the_contributions(model):
    for text, result in zip(TEXTS + LONG, explain(model, TEXTS + LONG), strict=True):
        total = result["base"] + sum(span["contribution"] for span in result["rationale"])
        assert 1 / (1 + math.exp(-total)) == pytest.approx(result["score"], abs=1e-4)
        for span in result["rationale"]:
            assert all(text[word["start"] : word["end"]] == word["text"] for word in span["words"])
            assert "".join(word["text"] for word in span["words"]) == "".join(span["text"].split())


def test_the_answer_is_a_function_of_what_is_shown(model):
    inputs = encode(model, LONG)
    output = model(**inputs)
    hidden = (output.rationale_mask == 0) & (output.unit_ids >= 0)
    assert hidden.any()

    others = inputs["input_ids"].masked_fill(hidden, model.tokenizer.unk_token_id)
    again = model(others, inputs["attention_mask"], rationale_mask=output.rationale_mask)

    torch.testing.assert_close(again.logits, output.logits, atol=1e-4, rtol=1e-4)


def test_an_answer_does_not_depend_on_the_rest_of_its_batch(model):
    together, alone = (explain(model, TEXTS + LONG, batch_size=size) for size in (32, 1))
    for one, other in zip(together, alone, strict=True):
        assert one["probabilities"] == pytest.approx(other["probabilities"], abs=1e-4)
        assert [span["text"] for span in one["rationale"]] == [span["text"] for span in other["rationale"]]


def test_its_folder_is_self_contained(model, tmp_path):
    model.save_pretrained(tmp_path)
    loaded, loading = AutoModel.from_pretrained(tmp_path, output_loading_info=True)
    assert not any(loading.values())
    torch.testing.assert_close(dict(loaded(**encode(loaded, TEXTS))), dict(model(**encode(model, TEXTS))))
    assert pipeline("rationale-extraction", model=str(tmp_path))(LONG[0])["label"] == explain(model, LONG)[0]["label"]


@pytest.mark.parametrize(("pooling", "pooled"), [("mean_tokens", lambda states: states.mean(0)), ("cls_token", next)])
def test_a_unit_has_the_vector_that_the_encoder_gives_it_with_its_own_pooling_and_prefix(pooling, pooled, tmp_path):
    encoder, tokenizer = tiny_transformer("bert").eval(), subword_tokenizer("bert")
    for part in (encoder, tokenizer):
        part.save_pretrained(tmp_path)
    (tmp_path / "1_Pooling").mkdir()
    (tmp_path / "1_Pooling/config.json").write_text(json.dumps({f"pooling_mode_{pooling}": True}))
    (tmp_path / "config_sentence_transformers.json").write_text(json.dumps({"prompts": {"Classification": "we "}}))
    model = InvRatModel.from_encoder(str(tmp_path), freeze_encoder=True, num_labels=2, int8=False)
    units = ["the soup was superb.", "dreadful."]
    ids = tokenizer(units, add_special_tokens=False)["input_ids"]
    numbers = torch.repeat_interleave(torch.tensor(list(map(len, ids))))

    vectors, _ = model.predictor.trunk.vectors(torch.tensor(ids[0] + ids[1]), numbers, 2)

    for unit, vector in zip(units, vectors, strict=True):
        states = encoder(**tokenizer(f"we {unit}", return_tensors="pt")).last_hidden_state[0]
        expected = pooled(iter(states) if pooled is next else states)
        torch.testing.assert_close(vector, expected / expected.norm(), atol=1e-5, rtol=1e-4)


def test_training_leaves_the_encoder_as_it_was(tmp_path):
    model = frozen_model()
    before = {name: weight.clone() for name, weight in model.predictor.trunk.state_dict().items()}
    torch.testing.assert_close(fitted(model, tmp_path).predictor.trunk.state_dict(), before, rtol=0, atol=0)
    assert model.predictor.weights.any()


def test_no_pair_of_tokens_crosses_from_one_unit_to_the_next():
    keys = ngram_keys(torch.tensor([3, 4, 4, 5]), torch.tensor([0, 0, 1, 1]), vocabulary=10)
    assert keys.tolist() == [[3, 4, 4, 5], [-1, 44, -1, 55]]


@pytest.mark.parametrize(
    ("leads", "kept"),
    [
        ([9.0, 0.2, -0.1], [1, 0, 0]),  # 0.9999, 0.9985, 0.9948
        ([-0.2, 2.0, -1.9], [1, 1, 1]),  # 0.88, 0.52, 0.49: the last still turns the answer
        ([3.0, -2.5, 0.1], [1, 1, 0]),  # 0.95, 0.59, 0.59
    ],
)
def test_units_are_kept_loudest_first_until_no_further_one_matters(leads, kept):
    votes = torch.tensor([[lead / 2, -lead / 2] for lead in leads]).flip(1)
    eligible, ones = torch.ones(1, 3, dtype=torch.bool), torch.ones(1, 3)

    def read(mask):
        return PooledVotes(votes[None], mask)

    selection = frozen_model("ngrams").sampler.shortened(
        Selection(eligible, eligible, ones, ones, None, None), read, lambda logits: logits
    )
    assert selection.best[0].tolist() == kept


def test_a_size_that_is_asked_for_is_kept(tmp_path):
    model = fitted(frozen_model("ngrams", keep=2), tmp_path)
    assert {len(result["rationale"]) for result in explain(model, LONG)} == {2}


def test_the_word_with_the_largest_share_is_the_one_that_decides(tmp_path):
    rows = [
        {"text": f"{who} found the {what} {word} today", "label": word}
        for who in ("we", "they", "you")
        for what in ("soup", "market", "terrace", "museum")
        for word in ("superb", "dreadful")
    ]
    model = fitted(frozen_model("ngrams"), tmp_path, rows, objective="rnp")
    for row, result in zip(rows, explain(model, [row["text"] for row in rows]), strict=True):
        (span,) = result["rationale"]
        assert max(span["words"], key=lambda word: word["share"])["text"] == result["label"] == row["label"]


@pytest.mark.parametrize("settings", [{"unit": "word"}, {"chunk_length": 3}, {"imputer": "unigram"}], ids=str)
def test_what_a_frozen_encoder_cannot_do_is_refused(settings):
    with pytest.raises(InvRatError, match=r"unit|gru"):
        frozen_model(**settings)
