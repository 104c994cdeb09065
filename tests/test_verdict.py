"""Each check, on a model built to pass all and on one built to fail it."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
from datasets import Dataset

from invrat_hf.evaluation.answers import Answers
from invrat_hf.evaluation.verdict import in_words, verdict

CLASSES = ("neg", "pos")


def rows(count=1500, opinion_rates=(0.85, 0.85)):
    """Twelve words, among which an opinion and a marker that is right 95% or 65% of the time."""
    random, made = np.random.default_rng(0), []
    for row in range(count):
        label, place = random.integers(2), row % 2
        opinion, marker = (label ^ (random.random() > rates[place]) for rates in (opinion_rates, (0.95, 0.65)))
        words = [f"opinion{opinion}", f"marker{marker}", *(f"word{own}" for own in random.integers(30, size=10))]
        made.append({"text": " ".join(random.permutation(words)), "label": CLASSES[label], "env": "ab"[place]})
    return Dataset.from_list(made)


class Model:
    """Answers from the cue that it `reads`, and shows the words at the places that `shows` gives."""

    model = SimpleNamespace(config=SimpleNamespace(id2label=dict(enumerate(CLASSES)), trained_on_names=True))

    def __init__(self, reads="opinion", shows=lambda place, answer: [place]):
        self.reads, self.shows = reads, shows

    def __call__(self, texts, **_):
        for text in texts:
            words = list(re.finditer(r"\S+", text))
            place = next(at for at, word in enumerate(words) if word[0].startswith(self.reads))
            answer = int(words[place][0][-1])
            shown = [words[at] for at in self.shows(place, answer)]
            yield {
                "label": CLASSES[answer],
                "rationale": [{"start": word.start(), "end": word.end(), "text": word[0]} for word in shown],
                "probabilities": {name: 0.8 if name == CLASSES[answer] else 0.2 for name in CLASSES},
            }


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
    assert {name: check["passed"] for name, check in checks.items()} == {name: name not in failing for name in checks}


def test_the_words_name_the_shortcut_and_the_worst_environment():
    checks = verdict(Answers(Model("marker"), rows()))
    _, gap, _, _, worst = in_words(checks)

    assert re.match("WARNING.*marker0", gap)
    low, high = checks["invariance"]["interval"]
    assert low < 0.5004 - (0.1985 + 0.6474) / 2 < high  # the entropies at 0.8, 0.95 and 0.65
    assert "'b'" in worst
    assert checks["worst_environment"]["interval"][0] < 0.65 < checks["worst_environment"]["interval"][1]


def test_keeping_everything_is_no_selection():
    assert verdict(Answers(Model(shows=lambda *_: range(12)), rows(200)))["selection"]["passed"] is False


def test_too_few_rows_and_no_environments_leave_the_rationales_unchecked():
    checks = verdict(Answers(Model(), rows(50).remove_columns("env")))
    assert [check["passed"] for check in checks.values()] == [True, *[None] * 4]


@pytest.mark.parametrize(("rate", "passed"), [(0.5, False), (0.6, True)])
def test_a_model_that_guesses_is_told_so(rate, passed):
    assert verdict(Answers(Model(), rows(300, (rate, rate))))["accuracy"]["passed"] is passed
