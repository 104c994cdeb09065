"""Each check, on a model built to pass all and on one built to fail it."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
from datasets import Dataset

from invrat_hf import InvRatConfig, train
from invrat_hf.data.planting import toy_reviews
from invrat_hf.evaluation.answer_checks import beside_baselines, every_class_answered, worst_group
from invrat_hf.evaluation.answers import Answers
from invrat_hf.evaluation.verdict import in_words, verdict

CLASSES = ("neg", "pos")


def rows(count=1500, opinion_rates=(0.85, 0.85), seed=0):
    """Twelve words, among which an opinion and a marker that is right 95% or 65% of the time."""
    random, made = np.random.default_rng(seed), []
    for row in range(count):
        label, place = random.integers(2), row % 2
        opinion, marker = (label ^ (random.random() > rates[place]) for rates in (opinion_rates, (0.95, 0.65)))
        words = [f"opinion{opinion}", f"marker{marker}", *(f"word{number}" for number in random.integers(30, size=10))]
        made.append({"text": " ".join(random.permutation(words)), "label": CLASSES[label], "env": "ab"[place]})
    return Dataset.from_list(made)


class Model:
    """Answers from the cue that it `reads`, and shows the words at the places that `shows` gives."""

    def __init__(self, reads="opinion", shows=lambda place, answer: [place], **settings):
        self.reads, self.shows = reads, shows
        config = InvRatConfig(id2label=dict(enumerate(CLASSES)), trained_on_names=True, **settings)
        self.model = SimpleNamespace(
            config=config, table_head=None, additive_part=None, predictor=None, processor=SimpleNamespace(columns=[])
        )

    def __call__(self, texts, **_):
        for text in texts:
            words = list(re.finditer(r"\S+", text))
            place = next((at for at, word in enumerate(words) if word[0].startswith(self.reads)), 0)
            answer = int(words[place][0][-1]) % 2
            shown = [words[at] for at in self.shows(place, answer)]
            yield {
                "label": CLASSES[answer],
                "rationale": [{"start": word.start(), "end": word.end(), "text": word[0]} for word in shown],
                "probabilities": {name: 0.8 if name == CLASSES[answer] else 0.2 for name in CLASSES},
            }


def failed(checks):
    return {name for name, check in checks.items() if check["passed"] is False} - {"overall"}


@pytest.mark.parametrize(
    ("model", "failing"),
    [
        (Model(), set()),
        (Model("marker"), {"invariance", "worst_environment"}),
        (Model(shows=lambda place, answer: [place // 2 + 6 * answer]), {"mask"}),
        (Model(shows=lambda *_: [0, 1]), {"selection"}),
        (Model(shows=lambda *_: [11]), {"selection"}),
    ],
    ids=["sound", "uses the shortcut", "answers by position", "first words", "last word"],
)
def test_exactly_the_checks_that_a_model_is_built_to_fail_do(model, failing):
    checks = verdict(Answers(model, rows()))
    assert failed(checks) == failing
    assert {name for name, check in checks.items() if check["passed"] is None} == {"leakage", "shortcuts"}
    assert in_words(checks)[0].startswith("Use it with care:" if failing else "Use it:")


def test_the_words_name_the_shortcut_and_the_worst_environment():
    checks = verdict(Answers(Model("marker"), rows()))
    lines = dict(zip(checks, in_words(checks), strict=True))
    gap, worst = lines["invariance"], lines["worst_environment"]

    assert re.match("WARNING.*marker0", gap)
    low, high = checks["invariance"]["interval"]
    assert low < 0.5004 - (0.1985 + 0.6474) / 2 < high  # the entropies at 0.8, 0.95 and 0.65
    assert "'b'" in worst
    assert checks["worst_environment"]["interval"][0] < 0.65 < checks["worst_environment"]["interval"][1]


def test_keeping_everything_is_no_selection():
    assert verdict(Answers(Model(shows=lambda *_: range(12)), rows(200)))["selection"]["passed"] is False


def test_too_few_rows_and_no_environments_leave_the_rationales_unchecked():
    checks = verdict(Answers(Model(), rows(50).remove_columns("env")))
    assert {name for name, check in checks.items() if check["passed"] is not None} == {
        "accuracy",
        "baseline",
        "classes",
    }
    assert "50 rows are too few" in in_words(checks)[0]


@pytest.mark.parametrize(("rate", "passed"), [(0.5, False), (0.6, True)])
def test_a_model_that_guesses_is_told_so(rate, passed):
    assert verdict(Answers(Model(), rows(300, (rate, rate))))["accuracy"]["passed"] is passed


def test_a_model_behind_tfidf_on_the_same_rows_is_told_so():
    seen, held = (rows(600, (0.95, 0.95), seed) for seed in (1, 2))
    behind, level = (verdict(Answers(Model(cue), held), seen)["baseline"] for cue in ("marker", "opinion"))
    assert (behind["passed"], level["passed"]) == (False, True)
    assert behind["tfidf"] == pytest.approx(0.95, abs=0.04)


def test_validation_rows_that_were_trained_on_make_the_scores_worthless():
    checks = verdict(Answers(Model(), rows(200)), rows(150))
    assert checks["leakage"]["in_training"] == 150
    assert in_words(checks)[0].startswith("Do not use it")


def test_the_majority_and_a_class_that_is_never_answered_are_named():
    labels, answers = ["no"] * 180 + ["yes"] * 20, ["no"] * 200
    assert beside_baselines(np.array(labels) == answers, labels, "no", None)["passed"] is False
    check = every_class_answered(labels, answers)
    assert (check["passed"], check["never_predicted"]) == (False, ["yes"])


def test_errors_that_cancel_within_each_environment_show_in_the_groups():
    groups = {("pos", "a"): 95, ("neg", "a"): 40, ("pos", "b"): 45, ("neg", "b"): 90}  # right answers of 100
    labels, environments = np.repeat(list(groups), 100, axis=0).T
    check = worst_group(np.concatenate([np.arange(100) < hits for hits in groups.values()]), labels, environments)
    assert [check[key] for key in ("passed", "label", "name", "accuracy")] == [False, "neg", "a", 0.4]


@pytest.mark.parametrize(("right", "fell"), [(490, True), (430, False)])
def test_a_large_fall_from_validation_is_mentioned(right, fell):
    assert ("shift" in failed(verdict(Answers(Model(validation_score=[right, 500]), rows(300))))) is fell


@pytest.mark.parametrize(("bans", "passed"), [(None, False), (["phone", "laptop"], None)])
def test_training_finds_a_shortcut_that_the_model_uses_with_no_environments(bans, passed):
    model = train(toy_reviews(800, (0.95,), seed=0).select_columns(["text", "label"]), ban=bans, max_steps=1)
    assert model.results["verdict"]["shortcuts"]["passed"] is passed


@pytest.mark.parametrize(("cue", "advice"), [("marker", "Do not use it"), ("opinion", "Use it")])
def test_a_model_far_behind_tfidf_is_not_to_be_used(cue, advice):
    seen, held = (rows(600, (0.98, 0.98), seed).remove_columns("env") for seed in (1, 2))
    overall = in_words(verdict(Answers(Model(cue), held), seen))[0]
    assert overall.startswith(advice)
    assert ("TF-IDF has" in overall) is (cue == "marker")


@pytest.mark.parametrize(("wrong", "advice"), [(1.0, "Do not use it"), (0.5, "Use it with care")])
def test_a_model_with_a_group_at_zero_is_not_to_be_used(wrong, advice):
    frame = rows(600, (1.0, 1.0)).to_pandas()
    frame.loc[:119, "env"] = "c"
    group = frame[(frame.env == "c") & (frame.label == "pos")].sample(frac=wrong, random_state=0).index
    frame.loc[group, "text"] = frame.text[group].str.replace("opinion1", "opinion0")
    checks = verdict(Answers(Model(), Dataset.from_pandas(frame)))
    assert in_words(checks)[0].startswith(advice)
    assert "'pos' in 'c'" in checks["worst_environment"]["summary"]


@pytest.mark.parametrize(("told", "passed"), [(1.0, False), (0.0, True)])
def test_under_the_penalty_sampler_a_mask_that_tells_nearly_as_much_as_a_weak_model_fails(told, passed):
    """The model gains only ten points over chance, so the mask's gain is small in itself."""
    random = np.random.default_rng(0)

    def shows(place, answer):
        return range(1 + 3 * (answer if random.random() < told else random.integers(2)))

    checks = verdict(Answers(Model(shows=shows, sampler="penalty", unit="word"), rows(500, (0.6, 0.6))))
    assert checks["mask"]["passed"] is passed
