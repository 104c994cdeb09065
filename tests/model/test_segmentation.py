import pytest
import torch
from helpers import ENCODERS, encode, make_model
from hypothesis import given
from hypothesis import strategies as st

from invrat_hf.model.inputs.segmentation import TEXT_UNITS, segment
from invrat_hf.model.inputs.units import Units


def cut(encoder, unit, text):
    model = make_model(encoder, unit=unit)
    offsets = model.tokenizer(text, return_offsets_mapping=True)["offset_mapping"]
    bounds = {}
    for number, (start, end) in zip(model(**encode(model, [text])).unit_ids[0].tolist(), offsets, strict=True):
        if number >= 0:
            bounds[number] = (bounds.get(number, (start,))[0], end)
    return [text[start:end].strip() for start, end in bounds.values()]


@pytest.mark.parametrize("encoder", ENCODERS)
@pytest.mark.parametrize(
    ("unit", "text", "expected"),
    [
        ("word", "The soup (dreadful), don't", ["The", "soup", "(", "dreadful", ")", ",", "don't"]),
        (
            "phrase",
            "Dreadful soup... we left (sadly!) Superb, no",
            ["Dreadful soup...", "we left (sadly!)", "Superb,", "no"],
        ),
        ("phrase", ", the soup was superb", [",", "the soup was superb"]),
        ("phrase", "a b c d e f g h i.", ["a b c d e", "f g h i."]),
        ("phrase", "a b c d e f g h. i", ["a b c d e f g h.", "i"]),
        ("sentence", "The soup, then tea. We left! Superb", ["The soup, then tea.", "We left!", "Superb"]),
        ("phrase", "   ", []),
    ],
)
def test_units_of_english_text(encoder, unit, text, expected):
    assert cut(encoder, unit, text) == expected


@pytest.mark.parametrize("encoder", ["gru", "bert", "xlm-roberta"])
def test_chinese_is_cut_at_its_own_punctuation(encoder):
    text = "服务很好，咖啡太苦了。我们再来。"
    assert cut(encoder, "phrase", text) == ["服务很好，", "咖啡太苦了。", "我们再来。"]
    assert cut(encoder, "sentence", text) == ["服务很好，咖啡太苦了。", "我们再来。"]


@pytest.mark.parametrize("encoder", ENCODERS)
def test_a_long_run_without_spaces_is_cut_between_characters(encoder):
    assert cut(encoder, "phrase", "我们下次还会再来这家") == ["我们下次还", "会再来这家"]


def test_thai_marks_stay_with_their_letters():
    assert cut("gru", "word", "ดีมาก") == ["ดี", "ม", "า", "ก"]


MODEL = make_model("roberta")
PIECES = ["soup ", "dreadful ", "we ", "we ", "a b c d e f ", ", ", ".", "'", " ", "\n", ")", "服务"]


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=40), st.sampled_from(list(TEXT_UNITS)), st.randoms())
def test_any_choice_of_units_is_cut_the_same_way_when_given_as_a_mask(pieces, unit, random):
    batch = encode(MODEL, ["".join(pieces)])
    arguments = (batch["input_ids"], batch["attention_mask"], MODEL.token_flags, unit, MODEL.config.max_words)
    units = segment(*arguments)
    chosen = units.present & torch.tensor([[random.random() < 0.6 for _ in units.sizes[0]]])

    again = segment(*arguments, within=units.spread(chosen))

    assert again.index.tolist() == units.number(chosen).tolist()


@pytest.mark.parametrize(
    ("chosen", "inputs", "numbers"),
    [
        ([[1, 1, 1], [1, 0, 0]], [11, 12, 13, 15, 21, 22], [0, 0, 1, 2, 3, 3]),
        ([[0, 0, 1], [1, 0, 0]], [15, 21, 22], [0, 1, 1]),
        ([[0, 0, 0], [0, 0, 0]], [], []),
    ],
)
def test_the_inputs_inside_chosen_units_are_numbered_through_the_batch(chosen, inputs, numbers):
    index = torch.tensor([[-1, 0, 0, 1, -1, 2], [-1, 0, 0, -1, -1, -1]])
    units = Units(torch.tensor([[10, 11, 12, 13, 14, 15], [20, 21, 22, 0, 0, 0]]), index >= 0, index)

    found = units.inside(torch.tensor(chosen, dtype=torch.bool))

    assert [each.tolist() for each in found] == [inputs, numbers]
