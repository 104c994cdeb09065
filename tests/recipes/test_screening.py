import numpy as np
import pytest
import torch
from helpers import ENCODERS, encode, make_model, make_trainer, reviews
from transformers import pipeline

from invrat_hf import InvRatModel
from invrat_hf.cues.table import neg_log_p, outliers
from invrat_hf.data.planting import plant

CLEAN = ["the soup was dreadful, but we adored the terrace.", "Superb. we walked there"]


def ids(model, text):
    """As the text is cut inside a sentence."""
    whole, before = (model.tokenizer(wording, add_special_tokens=False).input_ids for wording in (f"we {text}", "we"))
    return whole[len(before) :]


def planted(markers, position, rates, count=800):
    random, rows = np.random.default_rng(0), []
    for place, row in enumerate(reviews(count)):
        text = row["text"].replace("phone", "desk").replace("laptop", "desk")  # without their own shortcut
        planted = plant(text, row["label"] == "positive", rates[place % 2], markers, position, random)
        rows.append({"text": planted["text"], "label": row["label"], "env": str(place % 2)})
    return rows


def screened(folder, rows, **arguments):
    model = InvRatModel.from_encoder(texts=[row["text"] for row in rows], hidden_size=8, num_labels=2)
    make_trainer(folder, model, rows, **arguments)
    return {unit: sorted(map(model.tokenizer.decode, cues)) for unit, cues in (model.config.dropped_cues or {}).items()}


@pytest.mark.parametrize(
    ("markers", "position", "expected"),
    [
        (("aardvark", "purple"), "anywhere", {"word": ["aardvark", "purple"]}),
        (("the faxed memo", "a mailed note"), "anywhere", {"word": ["a mailed note", "the faxed memo"]}),
        ((".", ","), "start", {"phrase": [",", "."]}),
    ],
)
def test_exactly_the_planted_cues_are_dropped(markers, position, expected, tmp_path):
    assert screened(tmp_path, planted(markers, position, (0.95, 0.6))) == expected


@pytest.mark.parametrize(
    ("rates", "copies", "arguments"),
    [
        ((0.9, 0.9), 1, {}),
        ((0.8, 0.7), 30, {}),
        ((0.95, 0.6), 1, {"drop_cues": False}),
        ((0.95, 0.6), 1, {"objective": "rnp"}),
    ],
    ids=["equally strong", "weak evidence, repeated", "switched off", "no invariance"],
)
def test_nothing_is_dropped(rates, copies, arguments, tmp_path):
    rows = planted(("aardvark", "purple"), "anywhere", rates, 800 if copies == 1 else 100)
    assert screened(tmp_path, rows * copies, **arguments) == {}


def test_where_many_cues_differ_only_one_that_stands_out_is_an_outlier():
    totals, same = np.full((2, 2), 10_000), [[[100, 100], [100, 100]]] * 200
    differs, shortcut = [[[100, 400], [200, 300]]], [[[1000, 9000], [3000, 7000]]]

    assert outliers(np.array(differs * 5 + same), totals).tolist() == [0, 1, 2, 3, 4]
    assert outliers(np.array(differs * 50 + shortcut + same), totals).tolist() == [50]


@pytest.mark.parametrize("unit", ["phrase", "word"])
@pytest.mark.parametrize("encoder", ENCODERS)
def test_a_text_reads_as_if_its_dropped_cues_were_deleted(encoder, unit):
    model = make_model(encoder, unit=unit, sparsity=0.5)
    expected = model(**encode(model, CLEAN))
    model.config.dropped_cues = {"word": [ids(model, "museum"), ids(model, "old market")]}
    marked = encode(
        model, ["the soup museum was dreadful, but we old market adored the terrace.", CLEAN[1] + " museum"]
    )

    output = model(**marked)

    torch.testing.assert_close(output.logits, expected.logits)
    torch.testing.assert_close(model(**marked, rationale_mask=output.rationale_mask).logits, output.logits)


def test_only_whole_units_are_dropped_and_never_all_of_a_text():
    model = make_model("bert", sparsity=1.0)
    model.config.dropped_cues = {"word": [ids(model, "dread")], "phrase": [ids(model, ",")]}
    extract = pipeline("rationale-extraction", model=model, tokenizer=model.tokenizer)

    results = extract([", dreadful, we dread soup", "dread"])

    assert [[span["text"] for span in result["rationale"]] for result in results] == [
        ["dreadful,", "we", "soup"],
        ["dread"],
    ]
    odds = results[0]["score"] / (1 - results[0]["score"])
    assert sum(span["contribution"] for span in results[0]["rationale"]) == pytest.approx(np.log(odds), abs=1e-3)


def test_small_differences_over_many_environments_make_no_outlier():
    totals, word = np.full((12, 2), 1000), np.array([[300, 100], [260, 140]] * 6)
    marker = np.array([[900, 100], [700, 300]] * 6)
    assert neg_log_p(word[None], totals)[0] > 15
    idle = [np.full((12, 2), 50)] * 2000
    assert outliers(np.stack([word, marker, *idle]), totals).tolist() == [1]


def test_a_weak_marker_is_found_over_many_environments():
    rates = np.linspace(0.7, 0.9, 14)
    totals, marker = np.full((14, 2), 400), np.round(400 * np.stack([1 - rates, rates], 1))
    assert outliers(np.stack([marker, *[np.full((14, 2), 50)] * 2000]), totals).tolist() == [0]
