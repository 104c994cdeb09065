import json
import shlex

import numpy as np
import pandas
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from invrat_hf import InvRatError, diagnose, evaluate, train
from invrat_hf.cli import main
from invrat_hf.data import toy_reviews


@pytest.fixture(autouse=True)
def _in_a_users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def reviews(count, rate, seed):
    """The closing line agrees with the label at this rate."""
    return toy_reviews(count, (rate,), seed=seed).to_pandas()[["text", "label"]]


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
    assert [own["score"] for own in found["repairs"]] == sorted(
        (own["score"] for own in found["repairs"]), reverse=True
    )
    words = shlex.split(found["next_command"])[1:]
    assert main(words) == 0
    accuracy = evaluate(words[words.index("--output_dir") + 1], reviews(400, 0.3, 2))["accuracy"]
    assert found["now"] + 0.3 < accuracy == pytest.approx(best["score"], abs=0.1)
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
    def table(count, rate, seed):
        random = np.random.default_rng(seed)
        size = random.normal(size=count)
        label = size + random.normal(size=count) > 0
        desk = np.where(label == (random.random(count) < rate), "north", "south")
        return pandas.DataFrame(
            {"size": size, "desk": desk, "noise": random.random(count), "label": np.where(label, "y", "n")}
        )

    found = diagnose(table(1000, 0.95, 0), table(400, 0.4, 1))
    assert "desk" in found["findings"][0]["text"]
    assert found["repairs"][0]["score"] > found["now"] + 0.15
    assert main(shlex.split(found["next_command"])[1:]) == 0


def test_without_labels_it_says_which_new_wording_answers_rest_on_and_what_to_label():
    old, new = reviews(600, 0.5, 0), reviews(200, 0.5, 1)
    new["text"] = np.where(new.index % 2, "Flagged: " + new.text, "Verified: " + new.text)
    found = diagnose(
        old, new[["text"]], lambda texts: ["negative" if "Flagged" in text else "positive" for text in texts]
    )
    assert [own["text"] for own in found["findings"]] == ["flagged"]
    assert len({own["row"] for own in found["to_label"]}) == len(found["to_label"]) > 10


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
