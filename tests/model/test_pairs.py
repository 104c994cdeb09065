"""A text and its pair, read together by a frozen encoder."""

import pytest
import torch
from helpers import fitted, pair_model, pair_rows, subword_tokenizer, tiny_transformer, unit_vectors
from transformers import AutoModel, AutoTokenizer, pipeline

from invrat_hf import InvRatError, audit, evaluate, explain, report, train

ROWS = pair_rows()
PAIR = {"text": "The soup was superb. The room was awful.", "text_pair": "the soup"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return fitted(pair_model(banned_terms=["zq"]), tmp_path_factory.mktemp("pairs"), ROWS, objective="rnp")


def test_each_sentence_is_encoded_as_the_tokenizer_would_pair_it_and_pooled_around_the_pair():
    model = pair_model()
    torch.manual_seed(0)
    encoder = tiny_transformer("bert", max_position_embeddings=128).eval()
    vectors = unit_vectors(model, [PAIR])
    for vector, sentence in zip(vectors, ["The soup was superb.", "The room was awful."], strict=True):
        inputs = subword_tokenizer("bert")(sentence, "the soup", return_tensors="pt", return_token_type_ids=True)
        states, end = encoder(**inputs).last_hidden_state[0], int((inputs["token_type_ids"] == 0).sum()) - 1
        tokens, weights = encoder.get_input_embeddings()(inputs["input_ids"][0]), torch.zeros(end)
        for word in tokens[end + 1 : -1]:
            attention = (20 * torch.cosine_similarity(tokens[:end], word[None])).softmax(0)
            for place, share in enumerate(attention):
                weights += share * torch.exp(-abs(torch.arange(end) - place) / 3)
        expected = torch.cat([states[end:].mean(0), weights @ states[:end] / weights.sum()])
        torch.testing.assert_close(vector, expected / expected.norm(), atol=1e-4, rtol=1e-4)


def test_the_pair_is_always_read_and_a_dropped_sentence_never(model):
    def logits(**changes):
        inputs = model.processor([PAIR | changes])
        return model(**inputs, rationale_mask=model(**inputs).unit_ids == 0).logits

    torch.testing.assert_close(logits(text="The soup was superb. We adored the park."), logits())
    torch.testing.assert_close(logits(text_pair="the zq soup"), logits())
    assert not torch.allclose(logits(text_pair="the room"), logits(), atol=1e-3)


@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta"])
@pytest.mark.parametrize("mark", ["</s>", "<s>", "<pad>"])
def test_a_special_token_that_is_spelled_in_a_text_is_text(mark, family, tmp_path):
    pair_model(family, banned_terms=["zq"]).save_pretrained(tmp_path)
    text, pair = f"The soup was superb. {mark} the room was awful.", f"the {mark} soup"

    result = pipeline("rationale-extraction", model=str(tmp_path))({"text": text, "text_pair": pair}, all_units=True)

    assert [unit["text"] for unit in result["units"]] == ["The soup was superb.", f"{mark} the room was awful."]
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    assert tokenizer.convert_tokens_to_ids(mark) not in tokenizer(text, pair, add_special_tokens=False).input_ids


def test_a_saved_model_answers_alike_by_the_pipeline_and_by_the_auto_classes(model, tmp_path):
    model.save_pretrained(tmp_path)
    pairs = [PAIR, PAIR | {"text_pair": "the room. And more of it"}, {"text": "", "text_pair": None}]
    results = pipeline("rationale-extraction", model=str(tmp_path))(pairs)
    inputs = AutoTokenizer.from_pretrained(tmp_path)(
        [PAIR["text"]] * 2, [own["text_pair"] for own in pairs[:2]], padding=True, return_tensors="pt"
    )
    scores = AutoModel.from_pretrained(tmp_path)(**inputs).logits.softmax(1).amax(1)
    assert [result["score"] for result in results[:2]] == pytest.approx(scores.tolist(), abs=1e-4)
    assert all(PAIR["text"][span["start"] : span["end"]] == span["text"] for span in results[0]["rationale"])
    assert results[2]["rationale"] == []
    assert 0 < explain(model, [PAIR | {"text_pair": ""}])[0]["score"] < 1


@pytest.mark.pretrained
def test_the_default_encoder_gives_one_text_other_rationales_for_other_pairs(tmp_path):
    rows = pair_rows(80).rename(columns={"text": "review", "text_pair": "aspect"})
    model = train(rows[:60], text_column="review", text_pair_column="aspect")
    scores = evaluate(model, rows[60:])
    assert min(scores["accuracy"], scores["token_f1"]) >= 0.85
    results = explain(model, [{"review": PAIR["text"], "aspect": thing} for thing in ("the soup", "the room")])
    assert [[span["text"] for span in own["rationale"]] for own in results] == [
        ["The soup was superb."],
        ["The room was awful."],
    ]
    assert "the waiter" in report(model, rows[60:], output=tmp_path / "page.html").html


def test_a_texts_rows_are_held_out_together_and_a_suspect_is_found_on_either_side(tmp_path, caplog):
    tiny_transformer("bert", max_position_embeddings=128).save_pretrained(tmp_path)
    subword_tokenizer("bert").save_pretrained(tmp_path)
    rows = ROWS.loc[ROWS.index.repeat(7)].drop(columns="rationale")
    rows["text_pair"] += [f" {at}" + " please" * (label == "awful") for at, label in enumerate(rows.label)]
    with caplog.at_level("INFO"):
        model = train(rows, encoder=str(tmp_path), freeze_encoder=True, suspect="please", max_steps=1)
    assert model.config.banned_terms == ["please"]
    assert model.config.validation_score[1] % 7 == 0


@pytest.mark.parametrize("telling", ["text", "text_pair", "overlap"])
def test_the_audit_says_which_side_tells_the_label(telling):
    rows = pair_rows(300).drop(columns="rationale")
    is_awful = rows.label == "awful"
    if telling == "overlap":
        rows["text_pair"] = [f"{at + 1000 * awful}" for at, awful in enumerate(is_awful)]
    else:
        rows[telling] += is_awful.map({True: " never", False: ""})
    sides = {own["text"]: own for own in audit(rows)["other_suspects"] if own["kind"] in ("side", "overlap")}
    assert sides.pop(telling)["accuracy_alone"] > 0.95
    assert telling == "overlap" or sides[{"text": "text_pair", "text_pair": "text"}[telling]]["accuracy_alone"] < 0.6


@pytest.mark.parametrize(
    ("rows", "keywords", "said"),
    [
        (ROWS, {"encoder": "gru"}, "Pairs take a frozen pretrained encoder"),
        (ROWS, {"encoder": "ngrams"}, "N-grams cannot read a text together"),
        (ROWS.rename(columns={"text": "premise", "text_pair": "hypothesis"}), {}, "text_pair_column='hypothesis'"),
    ],
)
def test_no_side_is_dropped_in_silence(rows, keywords, said):
    with pytest.raises(InvRatError, match=said):
        train(rows, **keywords)


def test_two_texts_as_feature_columns_get_a_pointer_and_a_long_pair_a_refusal(model, caplog):
    train(ROWS.assign(claim=ROWS.text + " So it is.").drop(columns="text_pair"), feature_columns=["claim"], max_steps=1)
    assert "text_pair_column='claim'" in caplog.text
    with pytest.raises(InvRatError, match="the limit is 256"):
        explain(model, [PAIR | {"text_pair": "the " * 300}])
