import json
import shlex
from pathlib import Path

import numpy as np
import pandas
import pytest
import torch
from helpers import fitted, frozen_model, images, make_model, pair_model, pair_rows, photograph_model, ticket_rows

from invrat_hf import InvRatError, InvRatModel, adapt, evaluate, explain, train
from invrat_hf.cli import main

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
OLD_WORDS = {"good": ["superb", "lovely"], "bad": ["awful", "dreadful"]}
NEW_WORDS = {"good": ["sick", "lit"], "bad": ["mid", "meh"]}


@pytest.fixture(autouse=True)
def _in_a_users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def remarks(count, words, seed, opening="Visit"):
    random = np.random.default_rng(seed)
    labels = random.choice(list(words), count)
    things = random.choice(["soup", "room", "music", "waiter"], count)
    texts = [
        f"{opening} {seed}{row}. The {thing} was {random.choice(words[label])}."
        for row, (label, thing) in enumerate(zip(labels, things, strict=True))
    ]
    return pandas.DataFrame({"text": texts, "label": labels})


def applicants(count, seed, shift=0.0):
    random = np.random.default_rng(seed)
    income, noise = random.normal(size=(2, count)).round(2)
    label = np.where(income + shift + random.normal(size=count) / 4 > 0, "yes", "no")
    return pandas.DataFrame(
        {"income": income, "-noise": noise, "desk": random.choice(["-a", "=b"], count), "label": label}
    )


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    folder = tmp_path_factory.mktemp("old") / "model"
    train(remarks(200, OLD_WORDS, 0), folder, encoder="ngrams", ban="waiter")
    return folder


def test_new_words_are_learned_and_the_old_model_and_its_knowledge_stay(old, capsys):
    before = {path.name: path.read_bytes() for path in old.iterdir()}
    remarks(50, NEW_WORDS, 1).to_csv("new.csv", index=False)
    assert main(["adapt", str(old), "new.csv", "--output_dir", "adapted"]) == 0

    printed = json.loads(capsys.readouterr().out)
    assert printed["before"]["balanced_accuracy"] < 0.7 < 0.9 < printed["after"]["balanced_accuracy"]
    assert printed["gain"] > printed["gain_margin"] > 0
    assert evaluate(old, remarks(200, NEW_WORDS, 2))["accuracy"] < 0.7
    assert evaluate("adapted", remarks(200, NEW_WORDS, 2))["accuracy"] > 0.95
    assert evaluate("adapted", remarks(200, OLD_WORDS, 2))["accuracy"] > 0.95
    assert before == {path.name: path.read_bytes() for path in old.iterdir()}
    assert "adapted to a new source" in Path("adapted/README.md").read_text("utf-8")


def test_bans_and_contributions_hold(old):
    rows = remarks(60, NEW_WORDS, 1)
    rows["text"] += np.where(rows.label == "good", " A waiter.", " A.")
    model = adapt(old, rows)
    plain, with_term = explain(model, ["The soup was mid. A.", "The soup was mid. A waiter."])
    assert plain["probabilities"] == pytest.approx(with_term["probabilities"])
    assert plain["base"] + sum(part["contribution"] for part in plain["rationale"]) == pytest.approx(
        np.log(plain["score"] / (1 - plain["score"])), abs=1e-3
    )


def test_labels_that_are_noise_show_no_gain(old):
    rows = remarks(60, {"good": ["plain"], "bad": ["plain"]}, 3)
    rows["text"] += [f" Table n{number // 2}." for number in range(60)]
    results = adapt(old, rows).results
    assert results["gain"] < results["gain_margin"]
    assert "cannot tell" in results["conclusion"]


def test_a_given_model_is_left_alone_and_a_table_gets_its_new_bias():
    model = train(applicants(400, 0))
    state, later = {name: own.clone() for name, own in model.state_dict().items()}, applicants(500, 2, 0.8)
    before = evaluate(model, later)["accuracy"]
    assert evaluate(adapt(model, applicants(80, 1, 0.8)), later)["accuracy"] > before + 0.05
    assert all(torch.equal(own, state[name]) for name, own in model.state_dict().items())
    assert evaluate(model, later)["accuracy"] == before


def test_the_trainer_adapts_a_fitted_model_in_the_same_way(old, tmp_path):
    rows = remarks(50, NEW_WORDS, 1)
    by_trainer = fitted(InvRatModel.from_pretrained(old), tmp_path, rows, objective="rnp")
    later = remarks(20, NEW_WORDS, 2)
    assert [own["score"] for own in explain(by_trainer, later)] == pytest.approx(
        [own["score"] for own in explain(adapt(old, rows), later)], abs=1e-5
    )


def flipped(rows):
    first, second = sorted(set(rows["label"]))
    return rows.assign(label=rows["label"].map({first: second, second: first}))


KINDS = {
    "frozen": lambda folder: (
        fitted(frozen_model(), folder, remarks(80, OLD_WORDS, 0), objective="rnp"),
        remarks(80, NEW_WORDS, 1),
    ),
    "pairs": lambda folder: (fitted(pair_model(), folder, pair_rows(), objective="rnp"), flipped(pair_rows())),
    "photographs": lambda folder: (
        fitted(photograph_model(), folder, images(), objective="rnp"),
        images().map(lambda row: {"label": "lit" if row["label"] == "dark" else "dark"}),
    ),
    "beside": lambda _: (train(ticket_rows(200), feature_columns=["days"]), flipped(ticket_rows(100, 1))),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_input_fits_its_new_rows_better_and_saves(kind, tmp_path):
    model, rows = KINDS[kind](tmp_path / "run")
    adapted = adapt(model, rows, "adapted")
    before, after = evaluate(model, rows)["accuracy"], evaluate(adapted, rows)["accuracy"]
    assert after > before + 0.1
    assert evaluate("adapted", rows)["accuracy"] == after


def test_several_labels_learn_a_new_wording_for_one():
    model = train(ticket_rows(300)[["text", "tags"]], label_column="tags")
    few, others = (
        rows.assign(text=rows.text.str.replace(r"The invoice is wrong|I was charged twice", "Money gone", regex=True))
        for rows in (ticket_rows(60, 1), ticket_rows(200, 2))
    )
    assert evaluate(model, others)["accuracy"] < 0.75 < 0.9 < evaluate(adapt(model, few), others)["accuracy"]


def test_a_trained_encoder_is_recalibrated_and_shares_no_weight(tmp_path):
    model = fitted(make_model(), tmp_path, remarks(40, OLD_WORDS, 0), objective="rnp")
    adapted = adapt(model, remarks(40, OLD_WORDS, 1))
    assert adapted.config.logit_bias != model.config.logit_bias
    assert not {own.data_ptr() for own in adapted.parameters()} & {own.data_ptr() for own in model.parameters()}


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_the_rows_to_label_are_whole_and_are_the_next_input(old, suffix, capsys):
    rows = remarks(120, NEW_WORDS, 1, opening="@someone " + "very " * 60).assign(ticket=range(120))
    rows.drop(columns="label").to_csv("new.csv", index=False)
    name = f"ask.{suffix}"
    assert main(["adapt", str(old), "new.csv", "--to_label", name]) == 0
    following = shlex.split(capsys.readouterr().err.rpartition("Then: invrat ")[2])

    read = {"csv": pandas.read_csv, "jsonl": lambda path: pandas.read_json(path, lines=True)}
    asked = read.get(suffix, pandas.read_parquet)(name)
    asked["ticket"] = asked.ticket.astype(int)
    assert (list(asked), asked.ticket.nunique(), asked.label.isna().all()) == (["text", "ticket", "label"], 50, True)
    assert list(asked.text.str.lstrip("'")) == list(rows.text[asked.ticket])
    asked["label"] = list(rows.label[asked.ticket])
    {"csv": partial_csv, "jsonl": as_lines}.get(suffix, pandas.DataFrame.to_parquet)(asked, name)
    assert main(following) == 0
    assert evaluate("model", remarks(100, NEW_WORDS, 2))["accuracy"] > 0.9
    with pytest.raises(InvRatError, match="has labels, which would be lost"):
        adapt(old, "new.csv", to_label=name)


def partial_csv(rows, name):
    rows.assign(label=rows.label.where(rows.index >= 5)).to_csv(name, index=False)


def as_lines(rows, name):
    rows.to_json(name, orient="records", lines=True)


def test_a_tables_cells_that_look_like_formulas_come_back_as_they_were():
    model, rows = train(applicants(300, 0)), applicants(50, 1, 1.0)
    assert adapt(model, rows.drop(columns="label"), to_label="ask.csv") is None
    asked = pandas.read_csv("ask.csv")
    assert set(asked.desk) == {"'-a", "'=b"}
    asked.assign(label=rows.label).to_csv("ask.csv", index=False)
    rows.to_csv("plain.csv", index=False)
    assert explain(adapt(model, "ask.csv"), rows) == explain(adapt(model, "plain.csv"), rows)


def test_a_threshold_is_set_from_rows_that_all_lack_the_label():
    model = train(applicants(600, 0))
    harmless, later = (applicants(count, seed, -0.7).query("label == 'no'") for count, seed in ((600, 1), (4000, 2)))
    adapted = adapt(model, harmless, detect="yes", false_positive_rate=0.05)
    assert 1 - evaluate(model, later)["accuracy"] > 0.25
    assert 1 - evaluate(adapted, later)["accuracy"] == pytest.approx(0.05, abs=0.03)
    assert adapted.results["threshold"]["recall"] is None


def test_what_cannot_be_adapted_is_refused_with_its_cause(old):
    rows = remarks(40, NEW_WORDS, 1)
    explain(old, rows[["text"]], output="answers.csv")
    for given, keywords, cause in [
        (rows[["text"]], {}, "to_label"),
        (rows[:3], {}, "3 labelled rows"),
        (rows.assign(label="good"), {}, "same label"),
        (rows.assign(label=rows.label.replace("bad", "so-so")), {}, "so-so"),
        (rows, {"output_dir": old}, "already holds a model"),
        (rows, {"detect": "bad", "false_positive_rate": 0.001}, "rows"),
        (rows, {"detect": "bad"}, "false_positive_rate"),
        ("answers.csv", {}, "output of `explain"),
    ]:
        with pytest.raises(InvRatError, match=cause):
            adapt(old, given, **keywords)
