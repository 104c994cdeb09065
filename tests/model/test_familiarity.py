import numpy as np
import pandas
import pytest
from helpers import (
    FIXTURES,
    fitted,
    frozen_model,
    images,
    make_model,
    pair_model,
    pair_rows,
    photograph_model,
    ticket_rows,
)

from invrat_hf import adapt, evaluate, explain, train
from invrat_hf.data import toy_reviews

GREEK = ["Η σούπα ήταν απαίσια και το δωμάτιο βρώμικο.", "这家餐厅的服务很好，但是咖啡太苦了。"]


def reviews(count, seed):
    return toy_reviews(count, (0.5,), seed=seed).to_pandas()[["text", "label"]]


def familiar(model, rows):
    return np.array([result["familiar"] for result in explain(model, rows)])


def people(count, seed):
    random = np.random.default_rng(seed)
    age = random.integers(18, 80, count)
    town = random.choice(["Ayr", "Ely", "Rye"], count)
    return pandas.DataFrame({"age": age, "town": town, "label": np.where(age > 50, "old", "young")})


@pytest.mark.parametrize("encoder", ["ngrams", "bert"])
def test_held_out_texts_are_familiar_and_another_script_is_not(encoder, tmp_path):
    model = fitted(frozen_model(encoder), tmp_path, reviews(400, 0), objective="rnp")
    assert familiar(model, reviews(300, 1)).mean() > 0.92
    assert not familiar(model, GREEK).any()
    model.save_pretrained(tmp_path / "saved")
    assert not familiar(tmp_path / "saved", GREEK).any()


def test_a_new_category_and_a_number_far_out_of_range_are_unfamiliar():
    model = train(people(500, 0))
    assert familiar(model, people(300, 1)).mean() > 0.92
    assert not familiar(model, [{"age": 40, "town": "Oslo"}, {"age": 400, "town": "Ely"}]).any()


def test_evaluate_gives_the_share_and_the_accuracy_on_each_side():
    model, usual = train(people(500, 0)), people(60, 1)
    usual = usual[familiar(model, usual)][:50]
    strange = pandas.DataFrame({"age": [30] * 50, "town": "Oslo", "label": "old"})
    scores = evaluate(model, pandas.concat([usual, strange]))
    assert (scores["share_familiar"], scores["unfamiliar_accuracy"]) == (0.5, 0)
    assert scores["familiar_accuracy"] == evaluate(model, usual)["accuracy"]


def test_adapting_makes_the_new_source_familiar():
    model = train(people(500, 0))
    few, others = (people(50, seed).assign(town="Oslo") for seed in (1, 2))
    assert familiar(model, others).mean() == 0
    assert familiar(adapt(model, few), others).mean() > 0.9


def test_pairs_photographs_several_labels_and_columns_beside_a_text_have_it(tmp_path):
    pairs = fitted(pair_model(), tmp_path, pair_rows(200), objective="rnp")
    assert familiar(pairs, pair_rows(40)).mean() > 0.9
    assert not familiar(pairs, [{"text": GREEK[0], "text_pair": "the soup"}]).any()

    pictures = fitted(photograph_model(), tmp_path, images(200), objective="rnp")
    assert familiar(pictures, images(200)).mean() > 0.9
    stripes = np.zeros((8, 12, 3), np.uint8)
    stripes[::2, :, 0] = stripes[1::2, :, 2] = 255
    assert not familiar(pictures, [stripes]).any()

    later = ticket_rows(100, 1)
    for keywords in ({"label_column": "tags"}, {"feature_columns": ["plan", "days"]}):
        model = train(ticket_rows(400), **keywords)
        assert familiar(model, later).mean() > 0.9
        assert not familiar(model, later.assign(text=GREEK[0])).any()
    assert not familiar(model, later.assign(plan="gold")).any()


def test_older_checkpoints_and_trained_encoders_give_null(tmp_path):
    for model in (FIXTURES / "format-2-ngrams", fitted(make_model(), tmp_path)):
        assert explain(model, ["Superb."])[0]["familiar"] is None
