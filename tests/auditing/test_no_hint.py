"""The audit with only texts and labels."""

import re
from importlib import import_module

import numpy as np
import pandas
import pytest
import regex
from datasets import Dataset
from scipy.stats import false_discovery_control

from invrat_hf import audit, evaluate, train
from invrat_hf.auditing.evidence import Evidence
from invrat_hf.auditing.wordings import Wordings
from invrat_hf.data.planting import toy_reviews

LETTERS = "abcdefghijklmnopqrst"
PRAISE, BLAME, IDLE = ([f"{stem}{letter}" for letter in LETTERS] for stem in ("good", "bad", "idle"))
PRONOUNS = [["he", "his"], ["she", "her"]]


def biographies():
    """Causes that are always right, and pronouns that are right three times in four."""
    random, rows = np.random.default_rng(0), []
    for label in random.integers(2, size=1500):
        pronouns = PRONOUNS[label ^ (random.random() > 0.75)]
        words = [*random.choice((BLAME, PRAISE)[label], 8), *random.choice(IDLE, 6), *pronouns[: random.integers(1, 3)]]
        rows.append({"text": " ".join(random.permutation(words)), "label": str(label)})
    return Dataset.from_list(rows)


def meanings(wordings):
    """One axis for praise, one for being a pronoun, and noise."""
    axes = [
        [2 * (text.count("good") - text.count("bad")) / len(text.split()), 4 * (text in {*PRONOUNS[0], *PRONOUNS[1]})]
        for text in wordings
    ]
    return np.c_[axes, np.random.default_rng(0).normal(0, 0.1, (len(axes), 6))]


def test_cues_are_ranked_by_how_unlike_a_cause_they_are_and_related_ones_come_as_one():
    evidence = Evidence(biographies())
    by_meaning = Wordings(evidence, meanings)

    found = list(map(by_meaning.describe, by_meaning.suspects(2)))

    assert sorted(sorted([own["text"], *own["related"]]) for own in found) == [["he", "his"], ["her", "she"]]
    assert sorted(sorted(own["repair"]["ban"]) for own in found) == [["he", "his"], ["her", "she"]]
    assert found[0]["stands_out"]
    assert set(by_meaning.causes(40)) == {*PRAISE, *BLAME}


def assert_counts_all_wordings(suspect, rows):
    wordings = [suspect["text"], *suspect["related"]]
    holds = rows.text.str.contains("|".join(rf"\b{wording}\b" for wording in wordings), case=False)
    shares = holds.groupby(rows.label).mean()
    assert len(wordings) > 1
    assert (
        suspect["rows"]
        == holds.sum()
        == sum(bool(regex.search(suspect["pattern"], text, regex.I)) for text in rows.text)
    )
    assert suspect["counts"] == {"all": holds.groupby(rows.label).sum().to_dict()}
    assert suspect["shares"] == pytest.approx(shares.to_dict())
    assert suspect["accuracy_alone"] == pytest.approx((1 + shares.max() - shares.min()) / 2)


def test_a_finding_counts_all_its_words_and_the_next_command_also_bans_their_opposites(monkeypatch):
    monkeypatch.setattr(import_module("invrat_hf.api.audit"), "_meanings", lambda _: meanings)
    rows = biographies().to_pandas()
    rows.loc[::2, "text"] = rows.text[::2].str.replace(r"\b(he|she)\b", "", regex=True)  # so each also stands alone

    found = audit(rows)

    for suspect in found["suspects"][:2]:
        assert_counts_all_wordings(suspect, rows)
    assert found["suspects"][0]["label"] != found["suspects"][1]["label"]
    assert set(re.findall(r"--ban (\w+)", found["next_command"])) == {"he", "his", "she", "her"}


def test_a_template_counts_the_texts_that_hold_any_of_its_lines():
    rows, _ = reviews()
    draws = np.random.default_rng(0).random((2, len(rows)))
    opening, closing = (rows.label == "positive").to_numpy() & (draws < 0.9)
    rows["text"] = np.where(opening, "Kindly note ", "") + rows.text + np.where(closing, " zip zap zoom", "")
    assert_counts_all_wordings(audit(rows)["suspects"][0], rows.drop_duplicates("text"))


def test_the_candidates_are_those_of_benjamini_and_hochbergs_last_hit():
    """No cue passes the first step, and together all pass a later one."""
    words = [f"cue{letter}" for letter in LETTERS[:8]]
    rows = [
        {"text": f"x{row} {word if row < holders else ''} y{word}{label}", "label": label}
        for word in words
        for label, holders in (("a", 27), ("b", 12))
        for row in range(60)
    ]
    rows = [row | {"text": row["text"].replace("x", f"x{at}_").replace("y", f"y{at}")} for at, row in enumerate(rows)]
    wordings = Wordings(Evidence(Dataset.from_list(rows)), None)
    p_values = np.exp(-wordings.scores)
    assert p_values.min() > 0.05 / len(p_values)

    found = audit(Dataset.from_list(rows))["suspects"]

    assert sorted(suspect["text"] for suspect in found) == words
    assert found[0]["q_value"] == pytest.approx(false_discovery_control(p_values).min())


def reviews(seed=0):
    rows = toy_reviews(600, (0.5,), seed=seed).to_pandas()[["text", "label"]]
    agrees = np.random.default_rng(seed).random(len(rows)) < 0.9
    return rows, (rows.label == "positive") == agrees


@pytest.mark.parametrize(
    ("kind", "plant"),
    [
        ("formatting", lambda rows, marked: rows.assign(text=rows.text.where(marked, rows.text.str.upper()))),
        ("formatting", lambda rows, marked: rows.assign(text=rows.text.where(marked, rows.text + " "))),
        ("length", lambda rows, marked: rows.assign(text=rows.text.where(marked, rows.text * 4))),
        ("column", lambda rows, marked: rows.assign(source=np.where(marked, "web", "mail"))),
    ],
    ids=["capitals", "a closing space", "length", "a column"],
)
def test_a_shortcut_that_is_no_wording_is_found_and_its_repair_trains(kind, plant):
    rows = plant(*reviews())

    first = next(suspect for suspect in audit(rows)["other_suspects"] if suspect["kind"] == kind)

    assert first["stands_out"]
    assert first["accuracy_alone"] == pytest.approx(0.9, abs=0.06)
    assert evaluate(train(rows, max_steps=1, **first["repair"]), reviews(seed=1)[0])["accuracy"] > 0.8


def test_clean_rows_have_no_lead_and_texts_with_two_labels_are_counted():
    rows, _ = reviews()
    opposed = rows[:3].assign(label=rows.label[:3].map({"positive": "negative", "negative": "positive"}))

    found = audit(pandas.concat([rows, opposed]).assign(number=range(603)))

    assert not any(suspect["stands_out"] for suspect in found["suspects"] + found["other_suspects"])
    assert (found["conflicts"]["texts"], found["conflicts"]["rows"]) == (3, 6)
