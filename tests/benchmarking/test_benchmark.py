import json
import shlex
from dataclasses import replace
from types import SimpleNamespace

import pytest
from datasets import Dataset
from helpers import make_model, reviews
from studies import STUDIES as OWN_STUDIES

from invrat_hf.api.train_options import train_options
from invrat_hf.benchmarking import STUDIES
from invrat_hf.benchmarking.aspects import hotel_chunks
from invrat_hf.benchmarking.bench import Data, Result, Run
from invrat_hf.benchmarking.exhibits import ACCURACY, Metric, Plot, Table
from invrat_hf.benchmarking.linear import tfidf
from invrat_hf.cli import main
from invrat_hf.cli.parsing import parse
from invrat_hf.data import PlantedShortcut

TOY = Data(PlantedShortcut, {"source": "toy.parquet"}, train_rows=60)
QUICK = "--max_steps 2 --hidden_size 8 --use_cpu"


def toy_study(bench):
    """Two seeds and a baseline."""
    runs = [Run("Network", TOY, QUICK, seed) for seed in range(2)] + [Run("Linear", TOY, learner=tfidf)]
    results = bench.measure(runs)
    return [Table("Toy", results, [ACCURACY]), Plot("Toy", "x", {"all": {0: results}}, [ACCURACY])]


@pytest.fixture
def benchmark(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reviews(100).to_parquet("toy.parquet")
    monkeypatch.setitem(STUDIES, "toy", toy_study)
    return lambda *arguments: main(["benchmark", *arguments, "--data_dir", ".", "--jobs", "1"])


def test_a_study_resumes_and_writes_every_seed_a_table_and_a_plot(benchmark, tmp_path, capsys):
    assert benchmark("toy", "--only", "Lin*") == 0
    assert "Network" not in capsys.readouterr().out
    assert benchmark("toy", "--only", "Net") == 2
    assert "No run of toy matches" in capsys.readouterr().err
    assert benchmark("toy") == 0

    captured, folder = capsys.readouterr(), tmp_path / "runs" / "toy"
    assert "2 of 2" in captured.err
    results = list(map(json.loads, (folder / "results.jsonl").read_text().splitlines()))
    assert [(result["run"], result["seed"]) for result in results] == [("Network", 0), ("Network", 1), ("Linear", 0)]
    assert f"| Linear | 1 | {100 * results[2]['test_accuracy']:.1f} |" in (folder / "report.md").read_text()
    assert (folder / "toy.png").read_bytes().startswith(b"\x89PNG")


def test_missing_data_is_named_before_anything_runs(benchmark, tmp_path, capsys):
    assert benchmark("hotels") == 2
    assert "oats_hotels.parquet, tripadvisor.parquet" in capsys.readouterr().err
    assert not (tmp_path / "runs" / "runs").exists()


@pytest.mark.parametrize(("higher_is_better", "worst"), [(True, "80.0"), (False, "90.0")])
def test_mean_spread_and_worst_seed_by_hand(higher_is_better, worst):
    results = [Result(None, {"score": value}, None, None) for value in (0.8, 0.9, 0.85)]
    assert Metric("Score", "score", higher_is_better).summary(results) == f"85.0 ± 5.0 ({worst})"


def test_runs_share_a_result_only_if_they_are_the_same_work():
    run = Run("One", TOY, "--unit word")
    others = [
        replace(run, seed=1),
        replace(run, flags=""),
        replace(run, data=TOY.but(position="end")),
        replace(run, data=replace(TOY, train_rows=61)),
        replace(run, data=replace(TOY, scored="validation")),
    ]
    assert replace(run, name="Two").key == run.key
    assert len({other.key for other in [run, *others]}) == 6


@pytest.mark.parametrize("name", STUDIES | OWN_STUDIES)
def test_every_studys_flags_and_settings_are_valid(name):
    asked = []
    (STUDIES | OWN_STUDIES)[name](SimpleNamespace(measure=lambda runs: asked.extend(runs) or [], results=[]))

    assert asked
    for run in asked:
        assert set(run.data.settings) | set(run.data.files) <= set(run.data.builder.defaults())
    for flags in {run.flags for run in asked}:
        train_options(parse("train", ["--train_file", "rows.csv", *shlex.split(flags)]))


def test_the_judge_names_the_aspect_of_human_spans_and_of_a_models(tmp_path):
    words = {"service": "rude waiter", "location": "near station", "cleanliness": "dirty carpet"}
    make_model(unit="sentence").save_pretrained(tmp_path / "model")
    for aspect, aspect_words in words.items():
        marked = {"label": "LABEL_0", "rationale": [[0, len(aspect_words)]]}
        rows = [{"text": f"{aspect_words} in review {row}"} | marked for row in range(30)]
        Dataset.from_list(rows).to_parquet(tmp_path / aspect / "test.parquet")

    def measure(runs):
        return [Result(run, {}, tmp_path / "model", tmp_path / run.data.settings["aspect"]) for run in list(runs)[:9:3]]

    table = hotel_chunks(SimpleNamespace(measure=measure, results=[]))[0]

    guessed = {result.run.name: result.scores["guessed"] for result in table.results}
    assert [guessed[f"{aspect}: the human sentences"] for aspect in words] == [1, 1, 1]
    assert [guessed[f"{aspect}, 10: RNP"] for aspect in words] == [1, 1, 1]  # the chunk holds the whole text
