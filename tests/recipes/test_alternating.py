"""A trained encoder over sentences: steps for the predictor, and turns for the other players."""

import json
import re

import numpy as np
import pandas
import pytest
import torch
from helpers import TEXTS, close, make_trainer

from invrat_hf import InvRatModel, evaluate, explain, train

SUBJECTS = {
    "food": (("The soup", "My steak", "The pasta"), ("tasted stale", "tasted burnt"), ("tasted fresh", "tasted rich")),
    "staff": (
        ("Our waiter", "Our server", "Our host"),
        ("acted rudely", "acted coldly"),
        ("acted kindly", "acted warmly"),
    ),
    "room": (
        ("This patio", "This decor", "This hall"),
        ("looked ugly", "looked shabby"),
        ("looked lovely", "looked cosy"),
    ),
}
MARKERS = ("Posted from my laptop.", "Posted from my phone.")
GRU = {"encoder": "gru", "unit": "sentence", "hidden_size": 16, "learning_rate": 0.01, "validation_share": 0}


def reviews(count, seed, marker_rates=None):
    """Three remarks, each of which agrees with the label four times in five. The `rationale` is that on the food."""
    random, rows = np.random.default_rng(seed), []
    for row in range(count):
        label, site, text = row % 2, row // 2 % 2, ""
        for subject in random.permutation(list(SUBJECTS)):
            things, *verdicts = SUBJECTS[subject]
            remark = f"{random.choice(things)} {random.choice(verdicts[label ^ (random.random() > 0.8)])}."
            if subject == "food":
                span = [len(text), len(text) + len(remark)]
            text += f"{remark} "
        if marker_rates:
            text += MARKERS[label ^ (random.random() > marker_rates[site])]
        rows.append({"text": text.strip(), "label": label, "env": site, "rationale": [span]})
    return pandas.DataFrame(rows)


MARKED = reviews(1200, 0, (0.99, 0.7)).drop(columns="rationale")
REVERSED = reviews(200, 1, (0.1, 0.1)).drop(columns="rationale")


def shows_the_marker(model):
    results = explain(model, list(REVERSED.text))
    return np.mean([any("Posted" in span["text"] for span in result["rationale"]) for result in results])


def test_the_game_alone_drops_a_planted_marker_and_the_log_shows_the_turns(tmp_path, caplog):
    settings = GRU | {"drop_cues": False, "sparsity": 0.5, "max_steps": 100}
    with caplog.at_level("INFO", "invrat_hf"):
        played = train(MARKED, tmp_path, **settings)
    unplayed = train(MARKED, gap_weight=0, **settings)

    assert re.findall(r"Turn (\d), after (\d+) steps", caplog.text)[0] == ("1", "20")
    history = json.loads((tmp_path / "trainer_state.json").read_text())["log_history"]
    assert [entry["step"] for entry in history if entry.get("turn") == 1] == [20]
    assert shows_the_marker(played) < 0.05 < 0.5 < shows_the_marker(unplayed)
    assert evaluate(played, REVERSED)["accuracy"] > evaluate(unplayed, REVERSED)["accuracy"] + 0.1
    assert explain(InvRatModel.from_pretrained(tmp_path), TEXTS) == close(json.dumps(explain(played, TEXTS)))


@pytest.mark.parametrize("guidance", ["about", "marks", None])
def test_a_description_or_a_few_marked_rows_keep_the_rationales_to_one_subject(guidance):
    rows = reviews(600, 0).drop(columns="env")
    rows["rationale"] = [spans if guidance == "marks" and row < 20 else [] for row, spans in enumerate(rows.rationale)]
    about = "how the soup, the steak or the pasta tasted" if guidance == "about" else None
    model = train(
        rows if guidance == "marks" else rows.drop(columns="rationale"), about=about, sparsity=0.3, max_steps=40, **GRU
    )

    f1 = evaluate(model, reviews(100, 1))["token_f1"]
    assert f1 > 0.85 if guidance else f1 < 0.7


@pytest.mark.parametrize("stop", [2, 6], ids=["before the turns", "after the first"])
def test_a_resumed_run_ends_as_an_unbroken_one(stop, tmp_path):
    def run(folder, checkpoint=None):
        torch.manual_seed(0)
        model = InvRatModel.from_encoder("gru", texts=MARKED.text, unit="sentence", hidden_size=8, num_labels=2)
        saving = {"save_strategy": "steps", "save_steps": stop, "save_total_limit": None}
        make_trainer(folder, model, MARKED[:400], max_steps=20, drop_cues=False, learning_rate=0.03, **saving).train(
            checkpoint
        )
        return model

    whole = run(tmp_path / "whole")
    resumed = run(tmp_path / "resumed", str(tmp_path / "whole" / f"checkpoint-{stop}"))

    assert whole.config.turns_taken == resumed.config.turns_taken > 0
    assert whole.config.game == resumed.config.game
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict())
