"""What the audit advises: the words of one source, tried repairs, and commands that run."""

import shlex
from pathlib import Path

import numpy as np
import pandas
import pytest

from invrat_hf import InvRatError, InvRatModel, audit, train
from invrat_hf.cli import main
from invrat_hf.cli.parsing import parse
from invrat_hf.reporting.audits import in_order

IDLE = [f"idle{number}" for number in range(40)]
PLACES = {"north": "aberdeen", "south": "brighton", "east": "cromer", "west": "dingle"}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def texts(count=800, signal=0.85, seed=0):
    """Each text has one of a few causes, which agrees with its label in the share `signal` of the rows."""
    random = np.random.default_rng(seed)
    labels = random.integers(2, size=count)
    shown = labels ^ (random.random(count) > signal)
    causes = [f"{('calm', 'urgent')[own]}{random.integers(8)}" for own in shown]
    words = [" ".join(random.permutation([cause, *random.choice(IDLE, 6)])) for cause in causes]
    rows = {"text": words, "label": np.where(labels, "alarm", "quiet"), "source": random.choice(list(PLACES), count)}
    return pandas.DataFrame(rows)


def agreeing(rows, rate, seed=1):
    return (rows.label == "alarm") == (np.random.default_rng(seed).random(len(rows)) < rate)


def with_word(rows, word, chosen):
    """Put a word, or each row's own, after the first word of the chosen texts."""
    parts = rows.text.str.partition(" ")
    return rows.assign(text=rows.text.mask(chosen, parts[0] + " " + word + " " + parts[2]))


def with_places(rows):
    return with_word(rows, rows.source.map(PLACES), rows.label == "alarm")


def finding(found, text):
    return next(suspect for suspect in in_order(found) if suspect["text"] == text)


def run(command):
    """Return the model that a printed command trains, in a folder of its own."""
    words = shlex.split(command)[1:]
    words[words.index("--output_dir") + 1] = folder = f"run-{len(list(Path().glob('run-*')))}"
    assert main([*words, "--max_steps", "1"]) == 0, command
    return InvRatModel.from_pretrained(folder)


def test_words_of_one_source_are_findings_and_are_banned_where_that_gains_on_the_others():
    found = audit(with_places(texts()), env_column="source")

    owners = {suspect["environment"]: suspect["repair"] for suspect in found["suspects"] if "environment" in suspect}
    assert owners == {source: {"ban": [word]} for source, word in PLACES.items()}
    assert finding(found, "cromer")["accuracy_by_environment"] == {"east": 1, "north": 0.5, "south": 0.5, "west": 0.5}
    assert found["trial"]["unseen"] == "environments"
    assert found["trial"]["after"] == pytest.approx(0.85, abs=0.04)
    assert set(parse("train", shlex.split(found["next_command"])[2:])["ban"]) == set(PLACES.values())


def test_words_of_one_source_stay_out_of_the_next_command_where_a_ban_gains_nothing():
    rows = texts(signal=1)
    rows = with_word(rows, rows.source.map(PLACES), (rows.label == "alarm") & (rows.index % 2 == 0))
    found = audit(rows, env_column="source")
    assert finding(found, "cromer")["stands_out"]
    assert "--ban" not in found["next_command"]
    assert found["all_sources"]["command"].count("--ban") == len(PLACES)


@pytest.mark.parametrize("case", ["it carries no label", "no other source has its label"])
def test_a_word_of_one_source_is_no_such_finding_where(case):
    rows = texts()
    if case == "it carries no label":
        rows = with_word(rows, rows.source.map(PLACES), rows.index % 2 == 0)
    else:
        rows = with_places(rows.assign(source=rows.source.where(rows.label == "quiet", "east")))
    assert not any("environment" in suspect for suspect in audit(rows, env_column="source")["suspects"])


def test_without_environments_a_column_that_could_serve_is_named():
    assert "If column 'source' says where each row came from" in audit(texts())["advice"]


@pytest.mark.parametrize(
    ("word", "rate", "keyword"),
    [
        ("in", 0.75, "suspect"),
        ("because", 0.95, "suspect"),
        ("of the", 0.9, "suspect"),
        ("und", 0.75, "suspect"),
        ("she", 0.75, "ban"),
        ("afp", 0.95, "ban"),
        ("reuters", 0.75, "ban"),
    ],
)
def test_no_ban_is_offered_on_a_function_word(word, rate, keyword):
    rows = texts()
    assert list(finding(audit(with_word(rows, word, agreeing(rows, rate))), word)["repair"]) == [keyword]


@pytest.mark.parametrize(("rate", "stands_out"), [(0.68, False), (0.95, True)])
def test_a_function_word_stands_out_only_where_it_is_blatant(rate, stands_out):
    rows = texts()
    found = audit(
        with_word(rows, "in", agreeing(rows, np.where(rows.source == "north", 1, rate - 0.1))), env_column="source"
    )
    assert finding(found, "in")["stands_out"] == stands_out


def test_a_repair_that_only_costs_what_the_shortcut_gave_is_offered_with_its_trial(capsys):
    rows = texts(signal=0.7)
    found = audit(with_word(rows, "reuters", rows.label == "alarm"))
    found.show()

    trial = finding(found, "reuters")["trial"]
    assert (trial["before"], trial["after"]) == pytest.approx((1, 0.7), abs=0.08)
    assert "--ban reuters" in found["next_command"]
    assert f"goes from 100 to {100 * trial['after']:.0f} of 100 right on rows" in capsys.readouterr().out


@pytest.mark.parametrize("kind", ["texts", "table"])
def test_no_repair_is_offered_that_leaves_a_model_guessing(kind, capsys):
    rows = texts(signal=0.5).drop(columns="source")
    if kind == "texts":
        rows = with_word(rows, "smoke", rows.label == "alarm")
    else:
        rows = pandas.DataFrame({"smoke": agreeing(rows, 0.98), "noise": agreeing(rows, 0.5, 2), "label": rows.label})
    found = audit(rows)
    found.show()

    assert (finding(found, "smoke")["repair"], finding(found, "smoke")["command"]) == ({}, None)
    assert "smoke" not in found["next_command"]
    assert "No repair is offered, since with it a quick model does no better than guessing" in capsys.readouterr().out


def test_no_repair_is_offered_that_loses_a_label():
    labels = np.resize(["calm", "urgent", "fire"], 900)
    rows = pandas.DataFrame({"text": np.where(labels == "fire", "smoke", labels), "label": labels})
    rows["text"] += " " + rows.index.astype(str)
    assert finding(audit(rows), "smoke")["trial"]["harm"] == "hardly ever finds 'fire'"


def one_label_sources():
    """Only a tenth of the rows come from a source that has both labels."""
    rows = texts()
    return rows.assign(source=(rows.source + " " + rows.label).mask(rows.index % 10 == 0, "mixed"))


@pytest.mark.parametrize("encoder", ["ngrams", "gru"])
def test_a_suspect_that_nearly_is_the_label_is_refused_by_training_and_never_offered(encoder):
    with pytest.raises(InvRatError, match=r"nearly is the label.*`env_column`"):
        train(one_label_sources(), suspect_column="source", encoder=encoder)
    column = finding(audit(one_label_sources()), "source")
    assert (column["repair"], "`env_column`" in column["no_repair"]) == ({}, True)


def test_a_suspect_that_agrees_as_often_but_has_exceptions_everywhere_is_taken_and_named_in_the_verdict():
    rows = texts().assign(gender=lambda rows: np.where(agreeing(rows, 0.95), "F", "M"))
    verdict = train(
        rows, suspect_column="gender", validation_file=texts(seed=1).assign(gender=["F", "M"] * 400)
    ).results["verdict"]
    assert verdict["worst_environment"]["name"] in ("gender = F", "gender = M")


def test_a_second_look_finds_the_leaks_that_tell_little_alone_and_spares_the_causes():
    random, count = np.random.default_rng(0), 3000
    risk = random.normal(size=count)
    returned = 3 * risk + random.logistic(size=count) > 0
    late = ~returned & (random.random(count) < 0.1)  # after the label's window
    bought = pandas.Timestamp("2022-01-01") + pandas.to_timedelta(random.integers(300, size=count), "D")
    return_day = (bought + pandas.to_timedelta(random.integers(200, 400, count), "D")).where(returned | late)
    rows = {
        "risk": risk,
        "bought": bought,
        "return_day": return_day,
        "damage": np.where((returned | late) & (random.random(count) < 0.2), "dented", None),
        "last_contact": return_day.where((returned | late) & (random.random(count) < 0.3), bought),
        "label": returned,
    }
    pandas.DataFrame(rows).to_csv("rows.csv", index=False)

    model = run(audit("rows.csv")["next_command"])

    assert model.processor.names == ["risk", "bought"]


def test_the_command_of_every_kind_of_finding_in_texts_runs():
    rows = with_places(texts())
    rows = with_word(rows, "reuters", agreeing(rows, np.where(rows.source == "north", 0.99, 0.6), 1))
    rows = with_word(rows, 'it\'s $5 "off"', agreeing(rows, 0.9, 2))
    rows["text"] = np.where(agreeing(rows, 0.8, 3), ") ", "") + rows.text
    rows["text"] += np.where(agreeing(rows, 0.75, 4), " and so on" * 9, "") + np.where(
        agreeing(rows, 0.8, 5), " \\", ""
    )
    rows["text"] = rows.text.mask(agreeing(rows, 0.75, 6), rows.text.str.upper())
    rows.assign(**{"-desk": agreeing(rows, 0.75, 7), "note": rows.label}).to_csv("-rows.csv", index=False)

    found = audit("-rows.csv", env_column="source", ignore_columns=["note"], top=20)

    commands = {
        (own["kind"], "environment" in own): own["command"] for own in reversed(in_order(found)) if own["command"]
    }
    kinds = {"word", "phrase", "first token", "last token", "length", "formatting", "column"}
    assert set(commands) == {(kind, False) for kind in kinds} | {("word", True)}
    assert "note" not in [own["text"] for own in in_order(found)]
    for command in {*commands.values(), found["next_command"]}:
        run(command)


def awkward_table(count=1200):
    random = np.random.default_rng(0)
    labels, site = np.sort(random.integers(2, size=count)), random.integers(2, size=count)
    site[(labels == 1) & (random.random(count) < 0.4)] = 1
    stamp = labels ^ (random.random(count) > np.array([0.97, 0.55])[site])
    group = labels ^ (random.random(count) > 0.7)
    rows = {
        "size": (1.5 * labels + random.normal(size=count)).round(1),
        "-paid": labels,
        "--refund, net": np.where(labels, 5.0, np.nan),
        "it's\x1b\u202b\ndue": 1 - labels,
        "case id": [f"c{row}" for row in range(count)],
        "-stamp": stamp,
        "ink": np.where(site, random.normal(size=count), np.nan),
        "-group": group,
        "proxy": group ^ (random.random(count) < 0.05),
        "site": site,
        "label": labels,
    }
    return pandas.DataFrame(rows)


def test_the_command_of_every_kind_of_finding_in_a_table_runs():
    leaks = list(awkward_table().columns[1:4])
    awkward_table().to_parquet("rows.parquet")
    awkward_table().drop(columns=leaks).to_csv("rest.csv", index=False)

    found = audit("rows.parquet")
    others = audit("rest.csv", env_column="site", suspect_column="-group")
    clean = audit("rest.csv", ignore_columns=["size", "case id"])

    listed = in_order(found) + in_order(others) + in_order(clean)
    commands = {own["kind"]: own["command"] for own in listed if own["command"]}
    assert set(commands) == {"leak", "id", "strongest", "shift", "gaps", "proxy", "column"}
    for command in commands.values():
        run(command)
    assert run(found["next_command"]).processor.names == ["size", "-stamp", "ink", "-group", "proxy", "site"]


def test_with_a_model_of_ours_each_command_starts_from_its_settings():
    rows = texts().assign(desk=lambda rows: agreeing(rows, 0.7))
    with_word(rows, "reuters", agreeing(rows, 0.95, 2)).rename(columns={"label": "class"}).to_csv(
        "rows.csv", index=False
    )
    own = {"encoder": "ngrams", "env_column": "source", "suspect_column": "desk", "drop_cues": False, "seed": 3}
    model = train(pandas.read_csv("rows.csv").rename(columns={"class": "y"}), label_column="y", ban=["-idle1"], **own)

    found = audit("rows.csv", model, label_column="class", swap=["idle2", "idle3"])

    for command, bans in (
        (finding(found, "reuters")["command"], ["-idle1", "reuters"]),
        (finding(found, "idle2")["command"], ["-idle1", "idle2", "idle3"]),
    ):
        config = run(command).config
        assert (config.training_keywords, config.banned_terms) == (own | {"label_column": "class"}, bans)


def test_a_table_models_ignored_and_suspected_columns_stay_out():
    awkward_table().to_parquet("rows.parquet")
    ignored = ["case id", "--refund, net", awkward_table().columns[3]]
    model = train("rows.parquet", ignore_columns=ignored, suspect_column="-group")

    found = audit("rows.parquet", model)

    assert run(found["next_command"]).processor.names == ["size", "-stamp", "ink", "proxy", "site"]


def test_no_suspect_is_offered_to_a_model_that_could_not_take_one():
    rows = texts().assign(desk=lambda rows: agreeing(rows, 0.8))
    found = audit(rows, train(rows, infer_environments=True))
    assert "`infer_environments`" in finding(found, "desk")["no_repair"]
