import pytest
import torch
from helpers import ENCODERS, TEXTS, encode, make_model

from invrat_hf import InvRatError

SELECTIONS = {
    "phrase": {},
    "sentence": {"unit": "sentence"},
    "word": {"unit": "word"},
    "penalty": {"sampler": "penalty"},
    "chunk": {"chunk_length": 3},
    "introspective": {"introspective": True},
}


@pytest.fixture(params=[(encoder, selection) for encoder in ENCODERS for selection in SELECTIONS], ids="-".join)
def model(request):
    encoder, selection = request.param
    return make_model(encoder, num_labels=3, **SELECTIONS[selection])


def test_dropped_words_cannot_change_the_logits_and_kept_ones_can(model):
    batch = encode(model, TEXTS)
    output = model(**batch)
    kept = output.rationale_mask.bool()
    dropped = (output.unit_ids >= 0) & ~kept
    # Any token but the special ones, so punctuation comes and goes too.
    noise = torch.randint(4, len(model.tokenizer), kept.shape)

    def logits_with_noise_at(places):
        input_ids = torch.where(places, noise, batch["input_ids"])
        return model(input_ids, batch["attention_mask"], rationale_mask=kept).logits

    assert dropped.sum() > 20
    torch.testing.assert_close(logits_with_noise_at(dropped), output.logits, rtol=0, atol=1e-5)
    assert not torch.allclose(logits_with_noise_at(kept), output.logits, atol=1e-3)


@pytest.mark.parametrize("side", ["right", "left"])
def test_a_text_alone_equals_the_text_in_a_padded_batch(model, side):
    batch = model.tokenizer(TEXTS, padding=True, padding_side=side, return_tensors="pt")
    together = model(**batch)
    for row, text in enumerate(TEXTS):
        alone, real = model(**encode(model, [text])), batch["attention_mask"][row].bool()
        torch.testing.assert_close(alone.logits[0], together.logits[row], rtol=1e-4, atol=1e-4)
        torch.testing.assert_close(alone.rationale_scores[0], together.rationale_scores[row, real], rtol=0, atol=1e-4)
        assert alone.rationale_mask[0].tolist() == together.rationale_mask[row, real].tolist()


def test_rationales_are_whole_units_and_empty_only_for_empty_text(model):
    batch = encode(model, TEXTS)
    output = model(**batch)

    assert output.rationale_mask.any(1).tolist() == [bool(text.strip()) for text in TEXTS]
    special = torch.isin(
        batch["input_ids"],
        torch.tensor([model.tokenizer.pad_token_id, *model.config.prefix_token_ids, *model.config.suffix_token_ids]),
    )
    assert not output.rationale_mask[special].any()
    for mask, unit_ids in zip(output.rationale_mask, output.unit_ids, strict=True):
        assert not set(unit_ids[mask == 1].tolist()) & set(unit_ids[mask == 0].tolist())
    assert output.logits[-1].tolist() == [0, 0, 0]


@pytest.mark.parametrize("encoder", ["gru", "bert"])
@pytest.mark.parametrize("unit", ["word", "phrase", "sentence"])
def test_the_end_of_a_text_longer_than_the_window_is_read(encoder, unit):
    model = make_model(encoder, unit=unit, sparsity=1.0, window=8)
    first, second = (model(**encode(model, ["we " * 100 + ending])) for ending in ("soup", "the"))

    assert first.rationale_mask.sum() == 101
    assert not torch.allclose(first.logits, second.logits)


def test_contributions_add_up_to_the_predicted_classes_lead():
    model = make_model(num_labels=3, sparsity=0.6)
    output = model(**encode(model, TEXTS[:1]))
    per_unit = dict(zip(output.unit_ids[0].tolist(), output.contributions[0].tolist(), strict=True))
    best, *others = output.logits[0].sort(descending=True).values.tolist()

    assert sum(value != 0 for value in per_unit.values()) > 1
    assert sum(per_unit.values()) == pytest.approx(best - sum(others) / 2, abs=1e-5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"unit": "page"}, "`unit` to one of: phrase, sentence, word"),
        ({"sparsity": 20}, "`sparsity` is the share kept"),
        ({"chunk_length": 0}, "`chunk_length` is 0. Set it to 1 or more"),
        ({"chunk_length": 5, "unit": "phrase"}, "Use `unit='word'`"),
        ({"sampler": "chunk"}, "`chunk_length` and `sampler='chunk'`"),
        ({"sparsty": 0.1}, "no setting 'sparsty'"),
    ],
)
def test_bad_settings_are_explained(settings, message):
    with pytest.raises(InvRatError, match=message):
        make_model(**settings)
