import pytest
import torch
from datasets import Dataset
from helpers import ENCODERS, TEXTS, encode, make_model, make_trainer
from transformers import pipeline
from transformers.pipelines.pt_utils import KeyDataset

from invrat_hf import InvRatError


def extractor(model, **options):
    return pipeline("rationale-extraction", model=model, tokenizer=model.tokenizer, device="cpu", **options)


def essence(results):
    return [(r["label"], round(r["score"], 3), [(s["start"], s["end"]) for s in r["rationale"]]) for r in results]


@pytest.mark.parametrize("encoder", ENCODERS)
@pytest.mark.parametrize("unit", ["phrase", "sentence", "word"])
def test_forward_pipeline_and_predict_agree(encoder, unit, tmp_path):
    model = make_model(encoder, unit=unit)
    trainer = make_trainer(tmp_path, model, per_device_eval_batch_size=4)
    output = model.eval()(**encode(model, TEXTS))
    results = extractor(model)(TEXTS)
    logits, masks, *_ = trainer.predict(Dataset.from_dict({"text": TEXTS})).predictions

    torch.testing.assert_close(torch.tensor(logits), output.logits, rtol=1e-4, atol=1e-4)
    assert (masks == 1).tolist() == output.rationale_mask.bool().tolist()
    for text, result, own_logits, mask in zip(TEXTS, results, output.logits, output.rationale_mask, strict=True):
        assert result["label"] == ["negative", "positive"][own_logits.argmax()]
        assert result["score"] == pytest.approx(own_logits.softmax(0).max().item(), abs=1e-4)
        offsets = model.tokenizer(text, return_offsets_mapping=True)["offset_mapping"]
        kept = {at for bounds, keep in zip(offsets, mask, strict=False) if keep for at in range(*bounds)}
        shown = {at for span in result["rationale"] for at in range(span["start"], span["end"])}
        assert {at for at in shown ^ kept if not text[at].isspace()} == set()
        assert all(
            span["text"] == text[span["start"] : span["end"]] == span["text"].strip() != ""
            for span in result["rationale"]
        )
        assert bool(result["rationale"]) == bool(text.strip())


def test_every_kind_of_input_gives_the_same_results_in_order():
    extract, rows = extractor(make_model()), Dataset.from_dict({"text": TEXTS})
    expected = essence(extract(text) for text in TEXTS)

    for inputs in (TEXTS, tuple(TEXTS), iter(TEXTS), rows, rows["text"], KeyDataset(rows, "text")):
        assert essence(extract(inputs, batch_size=4)) == expected
    assert essence(extract(rows.rename_column("text", "body"), text_column="body", batch_size=1)) == expected
    assert extract([]) == list(extract(iter([]))) == []
    assert essence(extract(["", " "])) == [("LABEL_0", 0.5, [])] * 2


def test_texts_are_batched():
    model, sizes = make_model(), []
    model.register_forward_hook(lambda module, inputs, output: sizes.append(len(output.logits)))
    extractor(model, batch_size=4)(TEXTS)
    assert sizes == [4, 2]


def test_the_spans_contributions_add_up_to_the_log_odds():
    result = extractor(make_model(sparsity=0.7))(TEXTS[0])
    assert len(result["rationale"]) > 1
    total = sum(span["contribution"] for span in result["rationale"])
    assert torch.tensor(total).sigmoid().item() == pytest.approx(result["score"])


def test_spans_do_not_overlap_where_a_tokenizer_gives_a_space_the_next_characters_offsets():
    spans = extractor(make_model("xlm-roberta", sparsity=1.0))("Lovely, 服务很好. I left")["rationale"]
    assert [span["text"] for span in spans] == ["Lovely,", "服务很好.", "I left"]


def test_neighbouring_words_form_one_span():
    (span,) = extractor(make_model(chunk_length=4))(TEXTS[4])["rationale"]
    assert len(span["text"].split()) == 4


@pytest.mark.parametrize("inputs", [3, ["fine", 3], [["one", "two"]], {"text": "a", "text_pair": "b"}])
def test_anything_but_strings_is_refused(inputs):
    with pytest.raises(InvRatError, match="one string per text"):
        extractor(make_model())(inputs)
