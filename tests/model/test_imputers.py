import math

import pytest
import torch
import transformers
from helpers import (
    TEXTS,
    corpus,
    fit_imputer,
    image_model,
    images,
    make_model,
    subword_tokenizer,
    table,
    table_model,
    tiny_transformer,
)

from invrat_hf import InvRatModel
from invrat_hf.model.registry import IMPUTERS

CASES = [(kind, name) for name, imputer_class in IMPUTERS.items() for kind in imputer_class.kinds]


def model_and_inputs(kind, imputer):
    if kind != "text":
        make, rows = (table_model, table()) if kind == "table" else (image_model, images()["image"])
        return make(imputer=imputer), list(rows)[:6]
    reader = (
        {"masked_lm": tiny_transformer("bert", transformers.AutoModelForMaskedLM)} if imputer == "masked_lm" else {}
    )
    return fit_imputer(make_model("bert", unit="word", imputer=imputer, **reader), corpus()), TEXTS


@pytest.mark.parametrize(("kind", "imputer"), CASES)
def test_kept_values_stay_and_dropped_ones_have_no_effect(kind, imputer):
    model, inputs = model_and_inputs(kind, imputer)
    units, _ = model.find_units(**model.processor(inputs))
    mask = (torch.rand_like(units.sizes) < 0.5).float() * units.present
    kept = units.spread(mask) > 0

    filled, read = units.imputed(mask, model.imputer.train()(units, mask, 3))
    filled, read = (tensor.unflatten(0, (len(inputs), -1)) for tensor in (filled, read))
    assert all(torch.equal(fill[kept], units.inputs[kept]) for fill in filled.unbind(1))
    assert ((filled[:, 0] != units.inputs) | ~read[:, 0])[~kept & units.readable].float().mean() > 0.3
    assert (filled[:, 0] != filled[:, -1]).any() == model.imputer.is_random

    before = model.eval().read(units, mask).logits
    units.inputs = torch.where(kept | ~units.readable, units.inputs, 7)
    torch.testing.assert_close(model.read(units, mask).logits, before)


@pytest.mark.parametrize(("kind", "imputer"), CASES)
def test_an_answer_depends_on_no_batch_and_survives_saving(kind, imputer, tmp_path):
    model, inputs = model_and_inputs(kind, imputer)
    model.save_pretrained(tmp_path)
    loaded = InvRatModel.from_pretrained(tmp_path)

    alone = torch.cat([loaded(**model.processor([given])).logits for given in inputs])

    torch.testing.assert_close(alone, model(**model.processor(inputs)).logits, rtol=1e-4, atol=1e-4)


def two_clusters(imputer, **stored):
    """Two features with no scaling. The first, which is 1, is kept."""
    model = InvRatModel.from_encoder("mlp", rows=[{"a": 0.5, "b": 0.5}] * 10, imputer=imputer)
    for column in model.processor.columns:
        column.update(mean=0, scale=1, range=[-99, 99])
    model.imputer._store(**stored)
    units, _ = model.find_units(input_values=torch.tensor([[1.0, 50.0]]))
    return model.imputer.train()(units, torch.tensor([[1.0, 0.0]]), 20_000)[0, :, 1]


MIXTURE = {"weights": [0.25, 0.75], "means": [[0, -10], [3, 10]], "variances": [[1, 1], [4, 0.25]]}
# 0.25 N(1; 0, 1) against 0.75 N(1; 3, 4): both are one deviation away, and the second is twice as wide.
FIRST = 0.25 / (0.25 + 0.75 / 2)


def test_the_mixtures_conditional_by_hand():
    fills = two_clusters("mixture", **MIXTURE)
    first, second = fills[fills < 0], fills[fills > 0]
    assert len(first) / len(fills) == pytest.approx(FIRST, abs=0.01)
    assert [*torch.std_mean(first), *torch.std_mean(second)] == pytest.approx([1, -10, 0.5, 10], abs=0.04)


def test_the_dataset_imputers_copy_from_the_right_rows():
    stored = {"rows": [[0, 1], [0, 2], [3, 3]], "members": [[0.75, 0.25, 0], [0, 0, 1]]}

    def shares(imputer, **more):
        return (two_clusters(imputer, **more).long().bincount(minlength=4)[1:] / 20_000).tolist()

    assert shares("marginal", rows=stored["rows"]) == pytest.approx([1 / 3] * 3, abs=0.01)
    assert shares("mixture_dataset", **stored, **MIXTURE) == pytest.approx([0.3, 0.1, 1 - FIRST], abs=0.01)
    # In both features the second centre would be the nearer.
    assert shares("kmeans_dataset", **stored, centres=MIXTURE["means"]) == pytest.approx([0.75, 0.25, 0], abs=0.01)


@pytest.mark.parametrize("imputer", ["mixture", "mixture_dataset", "kmeans_dataset"])
def test_a_fitted_imputer_follows_what_is_kept(imputer):
    rows = [{"a": side + noise, "b": side - noise} for side in (-5, 5) for noise in torch.randn(60).tolist()]
    model = fit_imputer(InvRatModel.from_encoder("mlp", rows=rows, imputer=imputer), rows)
    units, _ = model.find_units(**model.processor([{"a": 5, "b": -5}]))
    assert (model.imputer(units, torch.tensor([[1.0, 0.0]]), 50)[0, :, 1] > 0).all()


def test_gaussian_fills_are_rows_that_could_be_real():
    model = table_model(imputer="noise")
    units, _ = model.find_units(**model.processor(list(table())))
    fills = model.imputer.train()(units, torch.zeros_like(units.sizes), 1)[:, 0]
    rows = model.processor.plain_again(fills, None)

    torch.testing.assert_close(model.processor(rows)["input_values"], fills)
    assert rows["age"].between(18, 79).all()
    assert 0 < rows["income"].isna().sum() < len(rows)


def test_unigram_fills_are_as_frequent_as_the_words():
    model = fit_imputer(make_model(imputer="unigram"), ["soup soup soup terrace"])
    units, _ = model.find_units(**model.processor(["the park"]))
    words = model.tokenizer.convert_ids_to_tokens(model.imputer.train()(units, 0 * units.sizes, 2000).flatten())
    assert set(words) == {"soup", "terrace"}
    assert words.count("soup") / len(words) == pytest.approx(0.75, abs=0.03)


def test_masked_lm_fills_follow_that_models_own_guess():
    reader, tokenizer = tiny_transformer("bert", transformers.AutoModelForMaskedLM).eval(), subword_tokenizer("bert")
    model = make_model("bert", unit="word", masked_lm=reader)
    model.imputer._store(counts=torch.ones(len(tokenizer)))
    inputs = model.processor(["the soup was"])
    units, _ = model.find_units(**inputs)

    fills = model.imputer.train()(units, torch.tensor([[1.0, 0.0, 1.0]]), 5000)[0, :, 2]

    inputs["input_ids"][0, 2] = tokenizer.mask_token_id
    expected = reader(**inputs).logits[0, 2].softmax(0)
    assert expected.max() > 5 / len(tokenizer)
    torch.testing.assert_close(fills.bincount(minlength=len(tokenizer)) / 5000, expected, rtol=0, atol=0.025)


@pytest.mark.parametrize("encoder", ["gru", "bert"])
def test_blending_vectors_for_the_gradient_reads_the_same_text_as_swapping_tokens(encoder):
    model = fit_imputer(make_model(encoder, imputer="unigram"), corpus())
    units, _ = model.find_units(**model.processor(TEXTS))
    mask = (torch.rand_like(units.sizes) < 0.5).float()
    blended = model.read(units, mask.clone().requires_grad_())
    torch.testing.assert_close(blended.logits, model.read(units, mask).logits, rtol=1e-4, atol=1e-4)
    assert math.isfinite(torch.autograd.grad(blended.logits[0, 0], blended.mask)[0].abs().sum().log())
