import base64
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas
import pytest
from helpers import fitted, pair_model, pair_rows
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from invrat_hf import InvRatError, InvRatModel, diagnose, evaluate, explain, train
from invrat_hf.cli import main
from invrat_hf.data import toy_reviews


@pytest.fixture(autouse=True)
def _in_a_users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def reviews(count, rate, seed):
    """The closing line agrees with the label at this rate."""
    return toy_reviews(count, (rate,), seed=seed).to_pandas()[["text", "label"]]


def table(count, rate, seed, desk="desk"):
    random = np.random.default_rng(seed)
    size = random.normal(size=count)
    label = size + random.normal(size=count) > 0
    desks = np.where(label == (random.random(count) < rate), "north", "south")
    return pandas.DataFrame(
        {"size": size, desk: desks, "noise": random.random(count), "label": np.where(label, "y", "n")}
    )


def followed(command):
    """Run a command, and return its model."""
    words = shlex.split(command)[1:]
    assert main(words) == 0
    return InvRatModel.from_pretrained(words[words.index("--output_dir") + 1])


def tfidf(rows):
    return make_pipeline(TfidfVectorizer(), LogisticRegression(C=10)).fit(rows.text, rows.label)


def test_a_link_that_changed_is_named_and_the_command_mends_it(capsys):
    reviews(400, 0.98, 0).to_csv("old.csv", index=False)
    reviews(200, 0.3, 1).to_csv("new.csv", index=False)
    assert main(["diagnose", "old.csv", "new.csv", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)

    first, best = found["findings"][0], found["repairs"][0]
    assert first["kind"] == "link"
    assert any(word in first["text"] for word in ("phone", "laptop"))
    assert (max(first["then"]["labels"].values()) > 0.95, max(first["now"]["labels"].values()) < 0.8) == (True, True)
    assert sum(found["parts"].values()) == pytest.approx(found["then"] - found["now"])
    assert found["parts"]["link"] > 0.2
    assert best["score"] == max(own["score"] for own in found["repairs"])
    assert found["baselines"]["commonest"]["score"] == pytest.approx(0.5)
    words = shlex.split(found["next_command"])[1:]
    assert main(words) == 0
    accuracy = evaluate(words[words.index("--output_dir") + 1], reviews(400, 0.3, 2))["accuracy"]
    assert found["now"] + 0.3 < accuracy == pytest.approx(best["new"], abs=0.1)
    assert tfidf(pandas.read_parquet(found["repaired"])).score(*reviews(400, 0.3, 2).values.T) > found["now"]


def test_where_nothing_changed_but_a_harmless_word_it_finds_nothing():
    new = reviews(300, 0.9, 1)
    found = diagnose(reviews(600, 0.9, 0), new.assign(text="Verified: " + new.text), tfidf(reviews(600, 0.9, 2)))
    assert (found["findings"], found["repairs"]) == ([], [])


def test_a_changed_mix_of_labels_is_told_apart_from_a_changed_link():
    old, new = reviews(700, 0.5, 0), reviews(500, 0.5, 1)
    old, new = (
        old[(old.label == "negative") | (old.index % 8 == 0)],
        new[(new.label == "positive") | (new.index % 8 == 0)],
    )
    found = diagnose(old, new, make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(old.text, old.label))
    assert [(own["kind"], own["text"]) for own in found["findings"]] == [("mix", "positive")]


def test_a_tables_column_is_named():
    found = diagnose(table(1000, 0.95, 0), table(400, 0.4, 1))
    assert "desk" in found["findings"][0]["text"]
    assert found["repairs"][0]["new"] > found["now"] + 0.15
    assert main(shlex.split(found["next_command"])[1:]) == 0


def test_without_labels_it_says_which_new_wording_answers_rest_on_and_what_to_label():
    old, new = reviews(600, 0.5, 0), reviews(200, 0.5, 1)
    new["text"] = np.where(new.index % 2, "Flagged: " + new.text, "Verified: " + new.text)
    found = diagnose(
        old, new[["text"]], lambda texts: ["negative" if "Flagged" in text else "positive" for text in texts]
    )
    assert [own["text"] for own in found["findings"]] == ["flagged"]
    assert len({own["row"] for own in found["to_label"]}) == len(found["to_label"]) > 10


def test_the_page_and_the_file_hold_the_same_rows_to_label_and_both_commands_run():
    train(reviews(200, 0.5, 0), "old model")
    reviews(200, 0.5, 0).to_csv("old.csv", index=False)
    (new := reviews(100, 0.5, 1))[["text"]].to_csv("new.csv", index=False)
    found = diagnose("old.csv", "new.csv", "old model", output="page.html")
    offered = re.search(r'href="data:text/csv;base64,([^"]+)"', Path("page.html").read_text("utf-8"))[1]
    assert base64.b64decode(offered) == Path("to_label.csv").read_bytes()

    pandas.read_csv("to_label.csv")[["text"]].merge(new).to_csv("to_label.csv", index=False)
    assert followed(found["adapt_command"]).config.id2label == {0: "negative", 1: "positive"}
    assert "--model 'old model'" in found["next_command"]
    assert main(shlex.split(found["next_command"])[1:]) == 0
    assert pandas.read_csv("to_label.csv").label.notna().all()


def test_a_table_without_labels_is_compared():
    found = diagnose(table(300, 0.95, 0), table(100, 0.5, 1).drop(columns="label").assign(desk="west"))
    assert [own["text"] for own in found["findings"]] == ["desk"]
    assert list(pandas.read_csv(found["to_label_file"])) == ["size", "desk", "noise", "label"]


@pytest.mark.parametrize("kind", ["texts", "table"])
def test_every_repairs_command_runs_and_does_what_it_says(kind, capsys):
    make = reviews if kind == "texts" else lambda *given: table(*given, desk="-desk")
    make(600, 0.97, 0).rename(columns={"label": "truth"}).to_csv("-old.csv", index=False)
    found = diagnose("-old.csv", make(300, 0.3, 1).rename(columns={"label": "truth"}), label_column="truth")
    names = {"none", "suspect", "environments", "adapt", "ban" if kind == "texts" else "ignore"}
    assert {repair["name"] for repair in found["repairs"]} == names
    found.show()
    shown, later = capsys.readouterr().out, make(600, 0.3, 2).rename(columns={"label": "truth"})
    for repair in found["repairs"]:
        assert evaluate(followed(repair["command"]), later)["accuracy"] == pytest.approx(repair["new"], abs=0.12)
        assert repair["command"] in shown
        assert all(repr(term) in shown for term in repair["keywords"].get("ban", ()))


def test_a_second_run_leaves_the_first_ones_files():
    first = diagnose(table(400, 0.97, 0), table(200, 0.2, 1))
    files = {path: path.read_bytes() for path in Path().rglob("*.parquet")}
    second = diagnose(table(400, 0.97, 2), table(200, 0.2, 3))
    assert first["repaired"] != second["repaired"]
    assert files == {path: path.read_bytes() for path in files}


@pytest.mark.parametrize("safeguard", ["ignore_columns", "suspect_column", "group_column"])
def test_no_repair_brings_back_a_column_that_the_model_was_kept_from(safeguard):
    old, new = (
        rows.assign(sex=np.where((rows.label == "y") ^ (rows.noise > 0.8), "f", "m") + (rows.index % 9).astype(str))
        for rows in (table(500, 0.97, 0), table(200, 0.2, 1))
    )
    found = diagnose(old, new, train(old, **{safeguard: "sex"}))
    assert len(found["repairs"]) == 5
    for repair in found["repairs"]:
        assert set(followed(repair["command"]).processor.names) <= {"size", "desk", "noise"}


def test_repairs_keep_a_models_bans_and_its_environments():
    old = reviews(400, 0.98, 0).assign(site=["a", "b"] * 200)
    found = diagnose(old, reviews(200, 0.2, 1), train(old, env_column="site", ban="soup"))
    for repair in found["repairs"]:
        assert "soup" in followed(repair["command"]).config.banned_terms
    assert "--env_column site" in next(own["command"] for own in found["repairs"] if own["name"] == "ban")


def test_where_the_labels_have_turned_round_no_repair_is_recommended():
    new = reviews(200, 0.5, 1)
    found = diagnose(reviews(400, 0.5, 0), new.assign(label=np.where(new.label == "positive", "negative", "positive")))
    assert found["repairs"][0]["name"] == "none"
    assert not any(repair["serves_both"] for repair in found["repairs"])


@pytest.mark.parametrize("share", [0.5, 0.7, 1])
def test_a_harmless_hashtag_beside_a_true_cause_is_no_finding(share):
    new = reviews(300, 0.3, 1)
    new["text"] += np.where(np.random.default_rng(0).random(300) < share, " #tbt", "")
    found = diagnose(reviews(600, 0.98, 0), new)
    assert {finding["kind"] for finding in found["findings"]} == {"link"}
    assert "tbt" not in str([(own["text"], own.get("commoner")) for own in found["findings"]])


@pytest.mark.parametrize("names", [(1, 2), (-1, 1), (0, 1), ("1", "no")])
def test_a_functions_probabilities_are_matched_to_the_labels(names):
    old, new = (reviews(200, 0.5, seed) for seed in (0, 1))
    predict = tfidf(pandas.concat([old, new])).predict_proba
    old, new = (rows.assign(label=np.where(rows.label == "negative", *names)) for rows in (old, new))
    assert diagnose(old, new, lambda texts: predict(texts))["now"] > 0.9


def test_old_texts_count_again_only_where_their_label_has_changed():
    old = reviews(200, 0.5, 0).drop_duplicates("text")
    new = old.assign(label="negative")
    assert diagnose(old, new, tfidf(old))["rows"][1] == (old.label == "positive").sum()


def test_the_output_of_explain_is_not_taken_for_the_truth():
    model, new = train(old := reviews(200, 0.98, 0)), reviews(100, 0.1, 1)
    explain(model, new, output="answered.csv")
    with pytest.raises(InvRatError, match="input_label"):
        diagnose(old, "answered.csv", model)


def test_pairs_are_compared_on_both_sides(tmp_path):
    def marked(rows, rate):
        agrees = np.random.default_rng(0).random(len(rows)) < rate
        mark = np.where((rows.label == "superb") == agrees, " indeed", " though")
        return rows.drop(columns="rationale").assign(text_pair=rows.text_pair + mark)

    old, new = marked(pair_rows(400)[:300], 1), marked(pair_rows(400)[300:], 0.2)
    fitted(pair_model(), tmp_path, old, objective="rnp").save_pretrained("pairs")
    pair_model().predictor.trunk.encoder.save_pretrained("encoder")
    pair_model().tokenizer.save_pretrained("encoder")

    def by_mark(pairs):
        return ["superb" if "indeed" in pair["text_pair"] else "awful" for pair in pairs]

    found = diagnose(old, new, by_mark, encoder="encoder")
    assert found["findings"][0]["text"] in ("indeed", "though")
    assert followed(found["next_command"]).config.inputs.has_pair
    assert diagnose(old, new.drop(columns="label"), "pairs", encoder="encoder")["to_label"]


def test_too_few_rows_and_a_file_of_the_users_are_refused(tmp_path):
    with pytest.raises(InvRatError, match="give 30 or more"):
        diagnose(reviews(100, 0.9, 0), reviews(10, 0.9, 1))
    reviews(100, 0.9, 0).to_csv("old.csv")
    with pytest.raises(InvRatError, match="is the input file"):
        diagnose("old.csv", reviews(100, 0.9, 1), repaired="old.csv")


def test_a_small_files_verdict_has_all_its_rows_and_sends_a_fall_on_the_test_rows_to_diagnose():
    checks = train(reviews(400, 0.98, 0), test_file=reviews(200, 0.05, 1)).results["verdict"]
    assert "on 400 rows" in checks["accuracy"]["summary"]
    assert checks["shift"]["passed"] is checks["overall"]["passed"] is False
    assert "points on the test rows" in checks["overall"]["summary"]
    assert "diagnose" in checks["overall"]["summary"]
