"""Sentences as people write them, characters that an encoder lacks, and the quick path on a CPU."""

import copy
from unittest.mock import patch

import numpy as np
import pandas
import pytest
import torch
from helpers import TEXTS, fitted, frozen_model, make_model, reviews, subword_tokenizer, tiny_transformer, unit_vectors
from transformers import AutoModel, AutoTokenizer, pipeline

from invrat_hf import InvRatError, InvRatModel, evaluate, explain, report, train
from invrat_hf.model.encoders import cpu
from invrat_hf.model.networks.voting import FrozenTrunk

CUT = [
    ["hi there", "my order never came", "can you check"],
    ["Things to do:", "1. Open notes.txt in v2.3.1", "2. See https://example.org/a.b?c=1.5", "- done"],
    ["Dr. Lee paid $3.50 at 5 p.m. on Friday.", "It was fine!"],
    ["The committee met on Monday and decided, after a long talk, that the\nbudget would stay.", "Nobody objected."],
    ["服务很好。", "咖啡太苦了。"],
]
WRITTEN = ["\n".join(CUT[0]), "\n".join(CUT[1]), " ".join(CUT[2]), " ".join(CUT[3]), "".join(CUT[4])]


@pytest.fixture(scope="module", params=["bert", "roberta", "xlm-roberta", "ngrams"])
def model(request, tmp_path_factory):
    return fitted(frozen_model(request.param), tmp_path_factory.mktemp("sentences"))


def units(model, texts):
    return [
        [unit["text"] for unit in own["units"]]
        for own in pipeline("rationale-extraction", model=model)(texts, all_units=True)
    ]


def test_lines_end_a_unit_and_links_numbers_and_wrapped_lines_do_not(model):
    assert units(model, WRITTEN) == CUT


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<h2>The soup</h2><p>It was superb</p>\n<p class='a'>We left.</p>", ["The soup", "It was superb", "We left."]),
        ("<ul><li>the soup</li> <li>the park</li></ul>we left", ["the soup", "the park", "we left"]),
        ("It was <b>superb.</b> We left<BR>soon<P>then", ["It was <b>superb.</b>", "We left", "soon", "then"]),
        ("Put a <div> around it.", ["Put a <div> around it."]),
        (
            "See vol. 2, fig. 3 and pp. 4 to 6. I said no. We left.",
            ["See vol. 2, fig. 3 and pp. 4 to 6.", "I said no.", "We left."],
        ),
        ("Wir kamen am 9. Oktober an. Es war der 3. Tag.", ["Wir kamen am 9. Oktober an.", "Es war der 3. Tag."]),
        (
            "Freitag, 9. Mai gab es z. B. Suppe. Vi kom 1. juni.",
            ["Freitag, 9. Mai gab es z. B. Suppe.", "Vi kom 1. juni."],
        ),
        ("I am 25. We gave it a 9. The end.", ["I am 25.", "We gave it a 9.", "The end."]),
    ],
)
def test_block_tags_end_a_unit_and_abbreviations_and_ordinals_do_not(model, text, expected):
    assert units(model, [text]) == [expected]


@pytest.mark.parametrize("mark", ["\u00ad", "\u200b", "\u2060", "\ufeff", "\u200e", "\u200d"], ids=ascii)
def test_an_invisible_character_changes_no_answer_and_splits_no_word(model, mark):
    plain, marked = explain(model, ["The soup was dreadful.", text := f"{mark}The soup was dread{mark}ful.{mark}"])
    assert marked["probabilities"] == plain["probabilities"]
    (span,) = marked["rationale"]
    assert text[span["start"] : span["end"]] == span["text"] == text[1:-1]
    assert [word["text"] for word in span["words"]] == ["The", "soup", "was", f"dread{mark}ful", "."]


def test_the_grus_words_have_no_soft_hyphens_and_persian_keeps_its_joiner():
    tokenizer = make_model().tokenizer
    assert tokenizer("dread\u00adful").input_ids == tokenizer("dreadful").input_ids
    assert "\u200c" in tokenizer.backend_tokenizer.normalizer.normalize_str("می\u200cروم")


def test_a_long_run_is_cut_between_words(model):
    (pieces,) = units(model, [text := " ".join(f"item{number}" for number in range(200))])
    assert " ".join(pieces) == text
    assert 4 <= len(pieces) <= 6


def test_the_auto_classes_find_the_same_units_and_other_ids_are_refused(model, tmp_path):
    model.save_pretrained(tmp_path)
    inputs = AutoTokenizer.from_pretrained(tmp_path)(WRITTEN, padding=True, return_tensors="pt")
    assert (AutoModel.from_pretrained(tmp_path)(**inputs).unit_ids.amax(1) + 1).tolist() == list(map(len, CUT))
    rows = reviews().map(lambda row: subword_tokenizer("bert")(row["text"]), remove_columns="text")
    with pytest.raises(InvRatError, match="mark no sentences"):
        fitted(frozen_model(), tmp_path, rows)


@pytest.mark.parametrize(("ban", "accuracy"), [(None, 1), (["😀", "😡"], 0.5)])
def test_emoji_that_the_encoder_lacks_still_vote_unless_banned(ban, accuracy, tmp_path):
    rows = [{"text": f"we came on day {at // 2} {'😀😡'[at % 2]}", "label": "ab"[at % 2]} for at in range(220)]
    tokenizer = subword_tokenizer("bert")
    assert tokenizer.unk_token_id in tokenizer("😡").input_ids
    model = fitted(frozen_model(banned_terms=ban), tmp_path, rows[:200], objective="rnp")
    assert evaluate(model, rows[200:])["accuracy"] == accuracy


def test_running_in_integers_leaves_the_callers_threads_as_they_were(request):
    request.addfinalizer(lambda: torch.set_num_threads(1))
    torch.set_num_threads(2)
    cpu.int8_states(tiny_transformer("bert"), [(torch.tensor([[2, 9, 3]]), torch.tensor([3]))])
    assert torch.get_num_threads() == 2


def test_integers_give_the_same_answer_alone_and_in_a_batch_and_nearly_that_of_floats():
    torch.manual_seed(0)
    encoder = tiny_transformer("bert", hidden_size=64, intermediate_size=64, max_position_embeddings=128)
    model = InvRatModel.from_encoder(encoder, tokenizer=subword_tokenizer("bert"), freeze_encoder=True, num_labels=2)
    weights = copy.deepcopy(model.state_dict())

    def vectors(texts):
        return unit_vectors(model, texts)

    together = vectors(TEXTS)
    assert torch.equal(together, torch.cat([vectors([text]) for text in TEXTS]))
    with patch.object(cpu, "_ctranslate2", return_value=None):  # as where a checkpoint's own code runs without it
        assert 0.97 < (vectors(TEXTS) * together).sum(1).min() < 1 - 1e-6
    torch.testing.assert_close(model.state_dict(), weights, atol=0, rtol=0)


@pytest.mark.parametrize("command", [evaluate, report])
def test_each_row_is_encoded_once(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = fitted(frozen_model(), tmp_path)
    with patch.object(FrozenTrunk, "encode", autospec=True, side_effect=FrozenTrunk.encode) as encode:
        command(model, reviews())
    assert sum(call.args[-1] for call in encode.call_args_list) == sum(map(len, units(model, reviews()["text"][:])))


def test_the_verdict_objects_to_rationales_that_are_nearly_the_whole_text():
    checks = [
        evaluate(train(reviews(120), sparsity=share, max_steps=1), reviews(120))["verdict"]["selection"]
        for share in (0.95, 0.3)
    ]
    assert [check["passed"] for check in checks] == [False, True]


def test_the_heavier_rows_win_where_rows_disagree():
    rows = pandas.DataFrame({"text": [f"the {word} one {at}" for at in range(60) for word in ("red", "blue")]})
    rows["label"] = np.where(rows.index % 4 < 2, ["a", "b"] * 60, ["b", "a"] * 60)
    for heavy, expected in ((0, "a"), (1, "b")):
        model = train(
            rows.assign(w=np.where(rows.index % 4 // 2 == heavy, 20, 1)), weight_column="w", validation_share=0
        )
        assert explain(model, ["the red one"])[0]["label"] == expected


def test_a_loaded_model_that_is_trained_further_keeps_what_it_knew(tmp_path):
    def rows(words):
        return [{"text": f"The soup was {words[at % 2]}, {at}.", "label": "ab"[at % 2]} for at in range(40)]

    fitted(frozen_model(), tmp_path, rows(["superb", "dreadful"]), objective="rnp").save_pretrained(tmp_path / "first")
    model = fitted(InvRatModel.from_pretrained(tmp_path / "first"), tmp_path, rows(["lovely", "mazy"]), objective="rnp")
    assert evaluate(model, rows(["superb", "dreadful"]) + rows(["lovely", "mazy"]))["accuracy"] == 1


def test_a_column_of_flags_for_each_label_and_fasttext_lines_give_the_same_labels(tmp_path):
    rows = [
        (f"{'invoice ' * (at % 2)}{'parcel ' * (at % 3 == 0)}order {at}", at % 2, int(at % 3 == 0)) for at in range(90)
    ]
    lines = (
        f"{'__label__billing ' * one}{'__label__delivery ' * other}{text}" for text, one, other in rows if one or other
    )
    (tmp_path / "rows.txt").write_text("\n".join(lines))
    flags = pandas.DataFrame(rows, columns=["text", "billing", "delivery"])
    for model in (train(flags, label_column="billing,delivery"), train(tmp_path / "rows.txt")):
        assert [sorted(own["labels"]) for own in explain(model, ["invoice parcel order", "parcel order"])] == [
            ["billing", "delivery"],
            ["delivery"],
        ]
