"""The verdict's forecast for a source that the model has not seen, and its gravest advice."""

import json

import numpy as np
import pandas
import pytest

from invrat_hf import evaluate, train
from invrat_hf.evaluation.answer_checks import better_than_guessing
from invrat_hf.evaluation.source_checks import beside_new_environments
from invrat_hf.fitting.constants import FOLDS
from invrat_hf.recipes.base import SolvedRecipe

LABELS = ("bad", "good")
LETTERS = list("abcdefghijklmnopqrstuvwxyz")


def sites(count, rows_each, shared, seed=0, first=0):
    """Each site has its own two words for the labels. A share of the rows also has the word that all sites use."""
    random, rows = np.random.default_rng(seed), []
    for site in range(first, first + count):
        own_words = ["".join(np.random.default_rng([site, label]).choice(LETTERS, 8)) for label in range(2)]
        for _ in range(rows_each):
            label = random.integers(2)
            words = [own_words[label]]
            words.append(("awful", "superb")[label] if random.random() < shared else "plain")
            text = " ".join([*words, *map(str, random.integers(30, size=3))])
            rows.append({"text": text, "label": LABELS[label], "site": f"site {site}"})
    return pandas.DataFrame(rows)


def pooled(rows, folder=None, **keywords):
    return train(rows, folder, encoder="ngrams", env_column="site", **keywords)


def test_the_figure_is_that_of_a_new_source_and_not_that_of_the_seen_ones(tmp_path):
    model = pooled(sites(4, 120, shared=0.5), tmp_path)
    results = json.loads((tmp_path / "all_results.json").read_text())
    check, new = results["verdict"]["new_environment"], sites(4, 120, shared=0.5, seed=1, first=10)

    # Half of the rows are told by the shared word, and half of the rest are guessed.
    assert results["new_environment_balanced_accuracy"] == check["balanced_accuracy"] == pytest.approx(0.75, abs=0.06)
    assert evaluate(model, new)["accuracy"] == pytest.approx(check["balanced_accuracy"], abs=0.07)
    assert check["range"][0] <= check["balanced_accuracy"] <= check["range"][1]
    assert check["seen"] > 0.9
    assert check["tfidf"] == pytest.approx(0.75, abs=0.08)
    assert list(results["verdict"])[:2] == ["overall", "new_environment"]
    assert "on a new source" in results["verdict"]["overall"]["summary"]


def test_a_source_with_a_single_label_is_left_out_like_any_other():
    rows = sites(4, 80, shared=1.0)
    check = pooled(rows[(rows.site != "site 0") | (rows.label == "bad")]).results["verdict"]["new_environment"]

    assert check["passed"] is True
    assert check["range"][0] > 0.9


def test_many_sources_are_pooled_into_a_few_folds(monkeypatch):
    left_out, refitted = [], SolvedRecipe.refitted

    def noted(self, model, job, seen):
        left_out.append(set(job.rows.env[~seen]))
        assert left_out[-1].isdisjoint(job.rows.env[seen])
        return refitted(self, model, job, seen)

    monkeypatch.setattr(SolvedRecipe, "refitted", noted)
    results = pooled(sites(30, 16, shared=0.5)).results

    assert 1 < len(left_out) <= FOLDS
    assert sorted(site for fold in left_out for site in fold) == list(range(30))
    assert results["new_environment_balanced_accuracy"] == pytest.approx(0.75, abs=0.08)


@pytest.mark.parametrize(("count", "column"), [(4, "site"), (2, None)], ids=["enough sources", "too few"])
def test_without_environments_the_verdict_names_a_column_that_could_serve(count, column):
    rows = sites(count, 60, shared=1.0)
    results = train(rows.assign(ticket=rows.index.map("no. {}".format)), encoder="ngrams").results
    check = results["verdict"]["new_environment"]

    assert "new_environment_balanced_accuracy" not in results
    assert "rows like these" in check["summary"]
    assert check.get("column") == column
    assert ("`env_column='site'`" in check["summary"]) is (column is not None)


def test_a_model_that_is_no_better_than_guessing_is_not_to_be_used():
    rows = sites(1, 300, shared=1.0)
    shuffled = rows.assign(label=np.random.default_rng(0).permutation(rows.label))
    assert train(shuffled, encoder="ngrams").results["verdict"]["overall"]["summary"].startswith("Do not use it")


def test_cross_validated_answers_to_random_labels_seldom_pass_for_better_than_guessing():
    random, passed = np.random.default_rng(0), []
    for _ in range(400):
        features, signs = random.normal(size=(200, 20)), random.choice([-1, 1], 200)
        likeness = features @ features.T
        np.fill_diagonal(likeness, 0)  # each row is answered by all the others
        given = np.sign(likeness @ signs)
        passed.append([better_than_guessing(given == signs, signs, given, own)["passed"] for own in (False, True)])
    as_independent, as_cross_validated = np.mean(passed, 0)
    assert as_cross_validated < 0.05 < as_independent


@pytest.mark.parametrize("is_ahead", [True, False])
def test_a_baselines_lead_on_seen_sources_counts_unless_it_is_lost_on_new_ones(is_ahead):
    behind = {"passed": False, "is_behind": True, "summary": "Behind."}
    assert beside_new_environments(behind, {"is_ahead": is_ahead})["passed"] is is_ahead
