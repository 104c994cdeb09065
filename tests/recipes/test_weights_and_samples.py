"""How rows count: a table's weights, balance and groups, and the sample of texts that is encoded."""

import numpy as np
import pandas
import pytest
from helpers import make_trainer, reviews, subword_tokenizer, tiny_transformer
from safetensors import safe_open

from invrat_hf import InvRatModel, explain, train
from invrat_hf.recipes.batching import token_counts


def chances(model, rows):
    return np.array([result["probabilities"]["yes"] for result in explain(model, rows)])


def test_weights_set_a_tables_probabilities():
    random = np.random.default_rng(0)
    plan, label = random.choice(["free", "pro"], 1000), random.choice(["no", "yes"], 1000)
    rows = pandas.DataFrame({"plan": plan, "label": label, "count": np.where((plan == "pro") & (label == "yes"), 4, 1)})
    model = train(rows, weight_column="count")

    assert model.processor.names == ["plan"]
    assert chances(model, [{"plan": "free"}, {"plan": "pro"}]) == pytest.approx([0.5, 0.8], abs=0.07)


def test_balanced_labels_silence_a_column_that_only_tells_the_environment():
    random = np.random.default_rng(0)
    is_north = random.random(2000) < 0.5
    label = np.where(random.random(2000) < np.where(is_north, 0.8, 0.2), "yes", "no")
    rows = pandas.DataFrame({"weather": np.where(is_north, "cold", "warm"), "env": is_north, "label": label})
    plain, balanced = (
        chances(
            train(rows, objective="rnp", balance_labels=flag, validation_share=0),
            [{"weather": "cold"}, {"weather": "warm"}],
        )
        for flag in (False, True)
    )

    assert plain == pytest.approx([0.8, 0.2], abs=0.07)
    assert balanced == pytest.approx([0.5, 0.5], abs=0.07)


def visits(patients, seed):
    """Eight visits of each patient. Only the pressure bears on the label; the rest tell patients apart."""
    random = np.random.default_rng(seed)
    pressure = random.normal(size=patients)
    columns = {f"trait {number}": random.normal(size=patients).round(3) for number in range(8)}
    label = np.where(pressure + random.normal(size=patients) > 0, "yes", "no")
    rows = pandas.DataFrame(columns | {"pressure": pressure, "label": label, "patient": np.arange(patients)})
    rows = rows.loc[rows.index.repeat(8)].reset_index(drop=True)
    return rows.assign(pressure=rows.pressure + random.normal(0, 0.2, len(rows)))


def test_with_groups_columns_that_only_tell_patients_apart_do_not_crowd_out_the_real_one():
    rows, new = visits(120, seed=0), visits(400, seed=1)[::8]
    by_one_cut = ((new.pressure > 0) == (new.label == "yes")).mean()
    grouped, plain = (
        ((chances(model, new) > 0.5) == (new.label == "yes")).mean()
        for model in (train(rows, group_column="patient"), train(rows.drop(columns="patient")))
    )

    assert grouped > by_one_cut - 0.04
    assert grouped > plain + 0.03


def encoded_rows(rows, folder, tokens):
    """Return the training rows that a frozen encoder reads, and the tokens of each."""
    model = InvRatModel.from_encoder(
        tiny_transformer("bert"),
        tokenizer=subword_tokenizer("bert"),
        freeze_encoder=True,
        num_labels=rows.label.nunique(),
    )
    trainer = make_trainer(folder, model, rows, objective="rnp", encoded_tokens=tokens)
    trainer.train()
    is_sampled = trainer.plan.recipe.is_sampled
    return rows[is_sampled], token_counts(trainer.train_dataset)[is_sampled], model


def short_rows(count):
    texts = [f"the soup was {('dreadful', 'super')[row % 2]} {row}" for row in range(count)]
    return pandas.DataFrame({"text": texts, "label": ["bad", "good"] * (count // 2)})


def test_rare_classes_keep_their_rows_under_the_cap_on_tokens(tmp_path):
    rare = [
        {"text": f"{name} and {name} {row}", "label": name} for name in ("fraud", "legal", "press") for row in range(12)
    ]
    rows = pandas.concat([short_rows(1500), pandas.DataFrame(rare)], ignore_index=True)
    read, tokens, model = encoded_rows(rows, tmp_path, 2000)

    assert tokens.sum() < 2500
    assert read.label.value_counts()[["fraud", "legal", "press"]].tolist() == [12, 12, 12]
    new = [f"{name} and {name} 77" for name in ("fraud", "legal", "press")]
    assert [result["label"] for result in explain(model, new)] == ["fraud", "legal", "press"]


def test_one_very_long_row_is_not_padded_into_a_vast_batch_and_starves_no_other(tmp_path, monkeypatch):
    rows, cells, find_units = short_rows(200), [], InvRatModel.find_units
    rows.loc[0, "text"] += " The soup was. " * 1500

    def noted(self, input_ids, *arguments, **options):
        cells.append(input_ids.numel())
        return find_units(self, input_ids, *arguments, **options)

    monkeypatch.setattr(InvRatModel, "find_units", noted)
    read, tokens, model = encoded_rows(rows, tmp_path, 5000)
    answers = explain(model, list(rows.text))

    assert len(read) == 200
    assert tokens.max() > 5000
    assert max(cells) < 200 * tokens.max() / 5
    assert np.mean([answer["label"] for answer in answers] == rows.label) > 0.95


def test_only_the_layers_that_are_used_are_saved(tmp_path):
    encoder = tiny_transformer("bert", num_hidden_layers=3)
    encoder.save_pretrained(tmp_path / "encoder")
    subword_tokenizer("bert").save_pretrained(tmp_path / "encoder")
    model = train(reviews(), tmp_path / "model", encoder=tmp_path / "encoder", freeze_encoder=True, encoder_layers=2)

    with safe_open(tmp_path / "model" / "model.safetensors", "pt") as saved:
        names = list(saved.keys())
    assert {name.partition(".layer.")[2][0] for name in names if ".layer." in name} == {"0", "1"}
    assert model.results["settings"]["encoder_layers"] == 2
