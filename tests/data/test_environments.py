import json
from collections import Counter

import numpy as np
import pytest
from datasets import Dataset
from helpers import reviews, write_json_lines

from invrat_hf import InvRatError
from invrat_hf.api.shortcuts import EnvironmentOptions, with_environments
from invrat_hf.cli import main
from invrat_hf.data import (
    environments_from_column,
    environments_from_ratings,
    environments_from_suspect,
    infer_environments,
    neutral_subset,
)
from invrat_hf.data.columns import Columns
from invrat_hf.data.planting import toy_reviews
from invrat_hf.data.suspects import LINKED, NEUTRAL


def column(values):
    return Dataset.from_dict({"source": values})


@pytest.mark.parametrize(
    ("values", "settings", "expected"),
    [
        (["9", "10", "2", "100", None], {"bins": 2}, ["2 to 9", "10 to 100", "2 to 9", "10 to 100", "(other)"]),
        ([1, 1, 1, 1, 1, 2], {"bins": 3}, ["1"] * 5 + ["2"]),
        (["31/01/2020", "01/02/2020", "02/01/2020"], {"bins": 9}, ["31/01/2020", "01/02/2020", "02/01/2020"]),
        (["2021-05-01T10:00Z", "2020-01-01", "2019-01-01"], {"bins": 3}, None),
        (
            ["13/01/2020", "01/02/2020", "01/03/2020", "20/01/2020"],
            {"bins": 2},
            ["13/01/2020 to 20/01/2020", *["01/02/2020 to 01/03/2020"] * 2, "13/01/2020 to 20/01/2020"],
        ),
        (["NA", "na ", "b", "c", ""], {"min_rows": 2}, ["NA", "NA", *["(other)"] * 3]),
    ],
)
def test_a_column_is_binned_or_its_rare_values_merged(values, settings, expected):
    assert environments_from_column(column(values), "Source", **settings)["env"][:] == (expected or values)


def test_a_test_set_gets_the_training_sets_ranges():
    rows = environments_from_column(column([0, 2.5, 99]), "source", bins=2, like=column([1, 2, 3, 4]))
    assert rows["env"][:] == ["1 to 2", "1 to 2", "3 to 4"]


@pytest.mark.parametrize(
    ("values", "message"), [(["01/02/2020", "03/04/2020"], "day first"), (["1", "many"], "'many'")]
)
def test_what_cannot_be_binned_is_explained(values, message):
    with pytest.raises(InvRatError, match=message):
        environments_from_column(column(values), "source", bins=2)


def marked(cells):
    """`cells` counts the rows of each (marker, label)."""
    kinds = [kind for kind, count in cells.items() for _ in range(count)]
    return Dataset.from_list(
        [
            {"text": f"Review {row}. {marker}", "label": label, "site": marker, "spans": [[0, row]]}
            for row, (marker, label) in enumerate(kinds)
        ]
    )


def cells_of(rows, environment=None):
    return Counter((row["site"], row["label"]) for row in rows if environment in (None, row.get("env")))


NINE_TO_ONE = {("Phone", "good"): 450, ("Phone", "bad"): 50, ("Desk", "good"): 50, ("Desk", "bad"): 450}


@pytest.mark.parametrize("hint", [{"pattern": "phone|desk"}, {"pattern": r"phone$"}, {"column": "site"}], ids=str)
def test_a_suspect_says_nothing_in_one_environment_and_everything_in_the_other(hint):
    rows = environments_from_suspect(marked(NINE_TO_ONE), **hint)
    assert cells_of(rows, NEUTRAL) == cells_of(neutral_subset(rows, **hint)) == dict.fromkeys(NINE_TO_ONE, 50)
    assert cells_of(rows, LINKED) == {("Phone", "good"): 400, ("Desk", "bad"): 400}
    assert rows.remove_columns("env").to_list() == marked(NINE_TO_ONE).to_list()


def test_a_rare_suspect_among_three_uneven_classes_leaves_both_environments_the_same_label_mix():
    cells = {("Ad", "a"): 100, ("Ad", "b"): 10, ("Ad", "c"): 10, ("", "a"): 900, ("", "b"): 490, ("", "c"): 490}
    neutral = cells_of(environments_from_suspect(marked(cells), r"\bad\b"), NEUTRAL)
    assert [neutral["Ad", label] for label in "abc"] == [20, 10, 10]
    assert [neutral["", label] for label in "abc"] == [470, 235, 235]


@pytest.mark.parametrize(
    ("cells", "hint", "message"),
    [
        (NINE_TO_ONE, {"pattern": "laptop"}, "matches no text"),
        (NINE_TO_ONE, {"pattern": "(phone"}, "not a regular expression"),
        (NINE_TO_ONE, {"column": "sight"}, "`suspect_column`"),
        (NINE_TO_ONE, {}, "in one way"),
        ({("Phone", "good"): 50, ("Desk", "bad"): 50}, {"column": "site"}, "nothing can tell the two apart"),
    ],
)
def test_a_suspect_that_cannot_serve_is_explained(cells, hint, message):
    with pytest.raises(InvRatError, match=message):
        environments_from_suspect(marked(cells), **hint)


@pytest.mark.parametrize("given", [False, True], ids=["held out", "given"])
def test_in_validation_the_suspect_says_nothing(given):
    splits = {"train": marked(NINE_TO_ONE)} | ({"validation": marked(NINE_TO_ONE)} if given else {})
    splits = with_environments(EnvironmentOptions(suspect="phone"), splits, Columns(), held_out_share=0.2)
    assert cells_of(splits["validation"]) == dict.fromkeys(NINE_TO_ONE, 50 if given else 10)
    assert len(splits["train"]) == (1000 if given else 960)


def test_inferred_environments_find_the_easiest_cue_and_name_it(caplog):
    rows = infer_environments(toy_reviews(1500, (0.9,), seed=0))
    agrees = Counter((row["env"], ("phone" in row["text"]) == (row["label"] == "positive")) for row in rows)
    assert agrees[LINKED, False] == 0
    assert agrees[NEUTRAL, False] == pytest.approx(agrees[NEUTRAL, True], rel=0.25)
    assert "phone" in caplog.text or "laptop" in caplog.text


def rated():
    random = np.random.default_rng(0)
    service = random.choice([1, 2, 4, 5], 800)
    rooms = service + random.normal(0, 1.5, 800)
    return Dataset.from_dict(
        {"label": (service > 3).astype(int), "service": service, "rooms": rooms, "food": [None, 3.0] * 400}
    )


def test_stratified_environments_differ_in_the_other_ratings_alone():
    table = environments_from_ratings(rated(), "service", ["rooms"]).to_pandas()
    sizes, rooms = table.groupby(["service", "env"]).size().unstack(), table.groupby(["service", "env"])["rooms"]
    assert len(table) == 800
    assert (sizes["ratings agree"] - sizes["ratings disagree"]).abs().max() <= 1
    assert rooms.min()[5, "ratings agree"] > rooms.max()[5, "ratings disagree"]
    assert rooms.max()[2, "ratings agree"] < rooms.min()[2, "ratings disagree"]


def test_regression_environments_are_the_two_best_predicted_quarters(caplog):
    whole = rated().to_pandas()
    line = np.polynomial.Polynomial.fit(whole["rooms"], whole["service"], 1)
    table = environments_from_ratings(rated(), "service", ["rooms"], method="regression").to_pandas()
    for label, members in table.groupby("label"):
        errors = (line(whole["rooms"]) - whole["service"]).abs()[whole["label"] == label]
        worst = (line(members["rooms"]) - members["service"]).abs().groupby(members["env"]).max()
        shares = [(errors <= worst[name] + 1e-9).mean() for name in ("smallest errors", "next smallest errors")]
        assert shares == pytest.approx([0.25, 0.5], abs=0.005)
    assert f"Skipped {800 - len(table)} rows" in caplog.text


def test_rows_without_ratings_are_counted(caplog):
    assert len(environments_from_ratings(rated(), "service", ["food"])) == 400
    assert len(environments_from_ratings(rated(), "service", ["food", "rooms"])) == 800
    assert caplog.text.count("Skipped 400 rows") == 1


@pytest.mark.parametrize(
    "flags",
    [
        "--suspect phone",
        "--suspect_column site --group_column year",
        "--infer_environments",
        "--env_column year --env_bins 2 --balance_labels",
        "--env_ratings year --env_target_rating stars",
    ],
)
def test_each_way_is_a_flag_of_train(flags, tmp_path, capsys):
    rows = [
        {
            "text": row["text"],
            "label": row["label"],
            "site": "phone" in row["text"],
            "year": 2000 + place % 10,
            "stars": 1 + 4 * (row["label"] == "positive"),
        }
        for place, row in enumerate(reviews(400))
    ]
    files = ["--train_file", write_json_lines(tmp_path / "rows.jsonl", rows), "--output_dir", str(tmp_path / "model")]
    assert main(["train", *files, "--max_steps", "2", "--hidden_size", "8", *flags.split()]) == 0
    assert "eval_accuracy" in json.loads(capsys.readouterr().out)
    assert json.loads((tmp_path / "model" / "config.json").read_text())["num_environments"] == 2
