"""No score or probability comes from rows that the model has learned."""

import random

import numpy as np
import pandas
import pytest
import torch
from helpers import make_trainer, reviews, table

from invrat_hf import InvRatError, audit, evaluate, explain, train


def posts(authors, dice):
    """Each author has one label and words of their own. The opinion is right 65% of the time."""
    rows = []
    for author in authors:
        label, habits = dice.integers(2), [f"w{word}" for word in dice.integers(2000, size=6)]
        for _ in range(8):
            opinion = ("bad", "good")[label ^ (dice.random() > 0.65)]
            rows.append({"text": " ".join([*dice.choice(habits, 4), opinion]), "label": label, "author": author})
    return pandas.DataFrame(rows)


def test_probabilities_hold_for_new_groups_once_the_groups_are_named():
    dice = np.random.default_rng(0)
    rows, new = posts(range(80), dice), posts(range(100, 180), dice)

    def overconfidence(**keywords):
        results = explain(train(rows, max_steps=2, **keywords), new)
        return np.mean(
            [
                result["score"] - (result["label"] == str(label))
                for result, label in zip(results, new.label, strict=True)
            ]
        )

    assert overconfidence(group_column="author") < 0.08 < overconfidence()


@pytest.mark.parametrize("different", [4, 40])
def test_texts_that_recur_with_either_label_are_as_sure_as_they_are_right(different):
    dice = np.random.default_rng(0)
    words = dice.integers(different, size=800)
    rows = pandas.DataFrame(
        {"text": [f"It was w{word}." for word in words], "label": words % 2 ^ (dice.random(800) > 0.7)}
    )
    sure = np.mean([result["score"] for result in explain(train(rows, max_steps=2, validation_share=0), rows)])
    assert sure == pytest.approx(0.7, abs=0.06)


def marked():
    rows = reviews(120).to_pandas().assign(Split=["Train"] * 70 + ["dev"] * 20 + ["TEST "] * 30)
    rows.loc[70:, "text"] += " Zanzibar."
    return rows


def test_a_column_split_gives_the_training_validation_and_test_rows():
    model = train(rows := marked(), max_steps=1)

    assert "zanzibar" not in model.tokenizer.get_vocab()
    assert sum(model.results["environment_rows"].values()) == audit(rows)["rows"] == 70
    assert model.config.validation_score[1] == 20
    alone = evaluate(model, rows[90:].drop(columns="Split"))
    assert model.results["test_auc"] == evaluate(model, rows)["auc"] == alone["auc"]
    assert len(explain(model, rows)) == 120
    assert "zanzibar" not in train(rows, streaming=True, max_steps=1, hidden_size=4).tokenizer.get_vocab()


def test_a_column_split_is_no_feature_unless_it_names_no_split():
    for values, is_feature in ((["train", "test"], False), (["even", "uneven"], True)):
        rows = table().to_pandas().assign(split=np.repeat(values, 60))
        assert ("split" in train(rows, max_steps=1).processor.names) == is_feature
    assert train(rows.assign(split="train"), max_steps=1, ignore_columns=["split"]).processor.names[-1] == "noise"


def test_a_column_split_that_leaves_a_doubt_is_refused(tmp_path):
    with pytest.raises(InvRatError, match="also has 'extra'"):
        train(marked().replace("dev", "extra"))
    with pytest.raises(InvRatError, match="marks no row"):
        train(marked()[70:])
    with pytest.raises(InvRatError, match="Leave those rows out"):
        make_trainer(tmp_path, train_dataset=marked())


def test_test_rows_that_were_trained_on_are_counted_and_the_others_scored_apart(tmp_path, caplog):
    rows = reviews(120).to_pandas()
    test = pandas.concat([rows[:20].assign(text=rows.text.str.upper()), rows[90:]])
    model = train(rows[:90], tmp_path, test_file=test, max_steps=1)

    assert model.results["test_rows_in_training"] == 20
    assert model.results["test_new_rows_accuracy"] == evaluate(model, rows[90:])["accuracy"]
    assert all("20 of the 50 test rows" in text for text in (caplog.text, (tmp_path / "README.md").read_text()))


def test_training_leaves_the_callers_generators_as_they_were():
    def draws(between):
        random.seed(1), np.random.seed(1), torch.manual_seed(1)
        between()
        return random.random(), np.random.rand(), torch.rand(1).item()

    assert draws(lambda: train(reviews(), max_steps=1)) == draws(lambda: None)
