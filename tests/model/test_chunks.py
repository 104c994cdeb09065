import pytest
import torch
from helpers import TEXTS, encode, make_model, reviews

from invrat_hf import InvRatError, InvRatModel, InvRatTrainer, InvRatTrainingArguments, explain

TEXT = "We came. It was a Friday. The soup was superb. Then we left for home."


def scoring(scores, **settings):
    """A model whose generator gives the sentences of `TEXT` these scores."""
    model = make_model(unit="sentence", **settings)
    model.generator.forward = lambda *_: torch.tensor([scores])
    return model


@pytest.mark.parametrize(
    ("scores", "length", "chunk"),
    [
        ([0.0, 1.0, 5.0, 2.0], 5, "The soup was superb."),
        ([0.0, 1.0, 5.0, 2.0], 7, "The soup was superb. Then we"),
        ([0.0, 2.0, 5.0, 1.0], 7, "Friday. The soup was superb."),
        ([0.0, 0.0, 0.0, 5.0], 2, "Then we"),
        ([9.0, 0.0, 0.0, 0.0], 99, TEXT),
    ],
)
def test_the_chunk_covers_the_best_sentence_and_grows_into_the_better_neighbour(scores, length, chunk):
    (result,) = explain(scoring(scores, chunk_length=length), [TEXT])
    assert [span["text"] for span in result["rationale"]] == [chunk]


@pytest.mark.parametrize("encoder", ["gru", "bert"])
def test_the_answer_comes_from_the_chunk_alone(encoder):
    model = make_model(encoder, unit="sentence", chunk_length=6)
    inputs = encode(model, [*TEXTS, TEXT])
    output = model(**inputs)
    assert output.rationale_mask.sum(1).max() >= 6

    outside = (output.rationale_mask == 0) & (inputs["attention_mask"] == 1)
    inputs["input_ids"] = inputs["input_ids"].masked_fill(outside, 20)
    torch.testing.assert_close(model(**inputs, rationale_mask=output.rationale_mask).logits, output.logits)


def trained(rows, folder, objective="invrat", **settings):
    args = InvRatTrainingArguments(
        str(folder), objective=objective, max_steps=3, save_strategy="no", eval_strategy="no"
    )
    trainer = InvRatTrainer(make_model(**settings), args, train_dataset=rows)
    trainer.train()
    return trainer.model


def test_a_chunk_is_learnt_as_sentences_are_whatever_its_length(tmp_path):
    """The studies of chunks rest on this."""
    chunks = trained(reviews(), tmp_path, chunk_length=4)
    sentences = trained(reviews(), tmp_path, unit="sentence", sparsity=0.15)
    assert (chunks.config.unit, chunks.config.sampler) == ("sentence", "window")
    expected = sentences.generator.state_dict()
    expected["table"] = expected["table"][:-1]  # only that model has a token that marks sentences
    torch.testing.assert_close(chunks.generator.state_dict(), expected)

    chunks.save_pretrained(tmp_path)
    assert explain(InvRatModel.from_pretrained(tmp_path), [TEXT]) == explain(chunks, [TEXT])


@pytest.mark.parametrize(
    ("one_sentence", "settings"),
    [
        (True, {}),
        (False, {"unit": "word"}),
        (False, {"sampler": "chunk"}),
        (False, {"imputer": "unigram"}),
        (False, {"objective": "3player"}),
    ],
)
def test_words_are_scored_where_sentences_would_not_do_or_are_not_wanted(one_sentence, settings, tmp_path):
    rows = reviews().map(lambda row: {"text": row["text"].replace(".", ",")}) if one_sentence else reviews()
    config = trained(rows, tmp_path, chunk_length=4, **settings).config
    assert (config.unit, config.sampler) == ("word", "chunk")


def test_a_table_has_no_chunks():
    with pytest.raises(InvRatError, match="counts the words of a text"):
        InvRatModel.from_encoder("mlp", rows=[{"a": 1.0}, {"a": 2.0}], sampler="window", chunk_length=2)
