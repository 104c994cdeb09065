"""The game over a frozen encoder, and the guidance that a user can give it."""

import json
from unittest.mock import Mock

import numpy as np
import pandas
import pytest
import torch

from invrat_hf import InvRatError, InvRatModel, evaluate, explain, train
from invrat_hf.fitting.game import Game, aware_head, play
from invrat_hf.model.networks.outputs import no_and_yes

SUBJECTS = {
    "food": (
        ("The soup", "My steak", "The pasta", "Our dessert", "The fish", "The pizza"),
        ("was stale and bland", "tasted awful", "was burnt", "was inedible"),
        ("was delicious", "tasted wonderful", "was fresh and tasty", "was cooked perfectly"),
    ),
    "service": (
        ("The waiter", "Our server", "The manager", "The hostess", "The staff", "The bartender"),
        ("was rude", "ignored us", "was slow and careless", "was unfriendly"),
        ("was friendly", "looked after us well", "was quick and attentive", "was very polite"),
    ),
    "room": (
        ("The decor", "The lighting", "The music", "The patio", "The dining room", "The furniture"),
        ("was ugly", "was depressing", "was shabby", "gave me a headache"),
        ("was lovely", "was charming", "was elegant", "made it cosy"),
    ),
}
QUICK = {"max_steps": 2, "validation_share": 0}


def reviews(rates, count, seed=0):
    """The remark on the food is right nine times in ten. The other two agree with the label at the site's rate."""
    random, rows = np.random.default_rng(seed), []
    for row in range(count):
        label, site, text, spans, said = row % 2, row // 2 % len(rates), "", {}, {}
        for subject in random.permutation(list(SUBJECTS)):
            said[subject] = label ^ (random.random() > (0.9 if subject == "food" else rates[site]))
            remark = f"{random.choice(SUBJECTS[subject][0])} {random.choice(SUBJECTS[subject][1 + said[subject]])}."
            spans[subject] = [[len(text), len(text) + len(remark)]]
            text += f"{remark} "
        rows.append({"text": text.strip(), "label": label, "site": site, "spans": spans["food"]} | said)
    return pandas.DataFrame(rows)


UNLINKED = reviews((0.5,), 200, seed=1).rename(columns={"spans": "rationale"})


def two_subjects(rates, cause_rates=(0.9, 0.9), count=3000):
    """Each text has a unit on the cause, at 1 on the first axis, and two on another subject."""
    labels, environments = torch.randint(2, (count,)), torch.arange(count) % 2
    agreeing = torch.tensor([cause_rates, rates, rates]).T[environments]
    votes = torch.where(torch.rand(count, 3) < agreeing, 2.0, -2.0) * (2 * labels[:, None] - 1)
    topics = torch.randn(3 * count, 8)
    topics[:, 0] = torch.tensor([1.4, -0.7, -0.7]).repeat(count) + 0.1 * topics[:, 0]
    of_texts = torch.arange(count) // 2 % 5, labels, torch.ones(count), environments, torch.zeros(count, 2)
    return Game(topics, no_and_yes(votes.flatten()), torch.arange(3 * count) // 3, *of_texts)


def test_the_aware_head_gains_most_on_the_units_whose_link_differs():
    game = two_subjects((0.95, 0.7))
    extra, gaps = aware_head(game, game.folds > 0)

    assert extra[1::3, 0].mean() > abs(extra[::3, 0].mean()) + 0.25
    assert gaps[game.folds == 0].mean() > 0.005


def test_the_generator_keeps_the_cause_though_all_units_together_predict_better():
    game = two_subjects((0.98, 0.8))
    outcome = play(game, 20, 1 / 3)
    line, share = outcome.line, outcome.share
    assert game.mask(game.topics @ line - (game.topics @ line).quantile(1 - share))[::3].mean() > 0.98
    assert play(game, 0, 1 / 3).line is None


@pytest.mark.parametrize("rates", [(0.9, 0.9), (0.9, 0.7)], ids=["alike", "one is harder throughout"])
def test_no_subject_is_dropped_where_all_links_change_alike(rates):
    assert play(two_subjects(rates, rates), 20, 1 / 3).line is None


def test_more_rows_are_asked_for_only_where_the_game_is_undecided():
    def played(rates, count):
        torch.manual_seed(0)
        larger = Mock(side_effect=lambda: two_subjects(rates, count=12_000))
        game = two_subjects(rates, count=count)
        return (
            play(game, 20, 1 / 3).line is not None,
            play(game, 20, 1 / 3, larger=larger).line is not None,
            larger.called,
        )

    assert played((0.9, 0.83), 2000) == (False, True, True)
    assert played((0.98, 0.8), 2000) == (True, True, False)
    assert played((0.9, 0.9), 2000) == (False, False, False)


@pytest.mark.pretrained
def test_an_undecided_game_reads_rows_beyond_the_first_sample_but_not_beyond_a_given_limit(monkeypatch):
    monkeypatch.setattr("invrat_hf.recipes.sentences.ENCODED_TOKENS", 6_000)
    monkeypatch.setattr("invrat_hf.fitting.game.UNDECIDED_ERRORS", -np.inf)
    rows = reviews((0.99, 0.8), 2800)[["text", "label", "site"]]
    free, limited = (
        evaluate(train(rows, env_column="site", drop_cues=False, encoded_tokens=most, **QUICK), UNLINKED)
        for most in (None, 6_000)
    )

    assert free["token_f1"] > 0.8 > 0.6 > limited["token_f1"]


@pytest.mark.pretrained
def test_on_the_default_path_the_game_drops_a_shortcut_that_comes_back_without_it():
    rows = reviews((0.99, 0.8), 2000)[["text", "label", "site"]]
    played, unplayed = (
        evaluate(train(rows, env_column="site", drop_cues=False, gap_weight=weight, **QUICK), UNLINKED)
        for weight in (20, 0)
    )

    assert played["token_f1"] > 0.8 > 0.6 > unplayed["token_f1"]
    assert played["accuracy"] > 0.78 > 0.72 > unplayed["accuracy"]  # the remark on the food is right in 0.875


@pytest.mark.parametrize("encoder", ["ngrams", "gru"])
def test_a_gap_weight_of_zero_turns_off_all_that_environments_do(encoder):
    rows = reviews((0.99, 0.6), 400)[["text", "label", "site"]]
    rows["text"] += np.where(rows.label.astype(bool) ^ rows.site.astype(bool) & (rows.index % 8 < 4), " Phone.", "")
    off, plain = (
        train(rows, encoder=encoder, env_column="site", **QUICK, **settings)
        for settings in ({"gap_weight": 0}, {"objective": "rnp"})
    )

    assert train(rows, encoder=encoder, env_column="site", **QUICK).config.dropped_cues
    assert not off.config.dropped_cues
    torch.testing.assert_close(off.state_dict(), plain.state_dict())


@pytest.mark.pretrained
def test_a_description_chooses_the_subject_and_holds_in_the_saved_model(tmp_path):
    train(reviews((0.9,), 300)[["text", "label"]], tmp_path, about="how the food tastes", **QUICK)
    model = InvRatModel.from_pretrained(tmp_path)

    assert model.config.about == "how the food tastes"
    assert evaluate(model, UNLINKED)["token_f1"] > 0.9


@pytest.mark.pretrained
def test_a_word_for_the_whole_domain_does_not_draw_a_description_to_the_general_remarks(caplog, monkeypatch):
    caplog.set_level("INFO", "invrat_hf")
    random, rows = np.random.default_rng(0), reviews((0.9,), 300)
    general = ["We went to this restaurant.", "It is a restaurant in town.", "This restaurant is well known."]
    rows["text"] += " " + random.choice(general, 300)

    def score():
        return evaluate(train(rows[["text", "label"]], about="restaurant food"), UNLINKED)["token_f1"]

    assert score() > 0.9
    kept = next(line for line in caplog.messages if line.startswith("On the subject"))
    assert any(dish.lower() in kept for dish in SUBJECTS["food"][0])
    monkeypatch.setattr("invrat_hf.fitting.subject.GENERAL_WORD", 2.0)
    assert score() < 0.8


@pytest.mark.pretrained
def test_a_few_marked_rows_choose_the_subject_and_count_in_no_score(tmp_path):
    rows = reviews((0.9,), 300)
    rows["rationale"] = [json.dumps(spans) if row < 10 else "" for row, spans in enumerate(rows.spans)]
    rows[["text", "label", "rationale"]].to_csv(file := tmp_path / "marked.csv", index=False)

    model = train(file, test_file=rows[["text", "label", "rationale"]].head(20), **QUICK)

    assert evaluate(model, UNLINKED)["token_f1"] > 0.9
    assert "test_accuracy" in model.results
    assert "test_token_f1" not in model.results


def test_guidance_that_cannot_be_followed_is_refused_and_written_reasons_are_no_marks():
    rows = reviews((0.9,), 40)[["text", "label"]]
    with pytest.raises(InvRatError, match="`about`"):
        train(rows, encoder="gru", unit="word", about="the food", **QUICK)
    with pytest.raises(InvRatError, match="character offsets"):
        train(rows.assign(rationale="[[0, 900]]"), **QUICK)
    assert len(explain(train(rows.assign(rationale="it says so"), **QUICK), ["The soup was burnt."])) == 1


def with_label_lists(rows):
    """`tasty` is the rows' label, and `kind` is what they say of the service."""
    return rows.assign(label=[["tasty"] * a + ["kind"] * b for a, b in zip(rows.label, rows.service, strict=True)])


def accuracy_by_label(model):
    given = [result["labels"] for result in explain(model, list(UNLINKED.text))]
    truths = {"tasty": UNLINKED.label, "kind": UNLINKED.service}
    return {name: np.mean([name in labels for labels in given] == truth) for name, truth in truths.items()}


@pytest.mark.pretrained
def test_with_several_labels_each_gets_a_game_of_its_own(tmp_path):
    rows = with_label_lists(reviews((0.99, 0.8), 2000))[["text", "label", "site"]]
    train(rows, tmp_path, env_column="site", **QUICK)
    played = accuracy_by_label(InvRatModel.from_pretrained(tmp_path))

    assert played["tasty"] > 0.78 > 0.72 > accuracy_by_label(train(rows, **QUICK))["tasty"]
    assert played["kind"] > 0.95


def test_with_several_labels_a_suspect_is_taken_out_of_each():
    rows = with_label_lists(reviews((0.93,), 1500))
    rows["others"] = rows.room.astype(str) + rows.service.astype(str)
    rows = rows.assign(label=[[name for name in names if name == "tasty"] or ["poor"] for names in rows.label])
    plain, repaired = (
        accuracy_by_label(train(rows, encoder="ngrams", **QUICK, **repair))["tasty"]
        for repair in ({}, {"suspect_column": "others"})
    )

    assert repaired > 0.85 > 0.75 > plain
