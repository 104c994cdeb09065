import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, TEXTS, reviews, subword_tokenizer, tiny_transformer, write_json_lines
from safetensors.torch import load_file
from transformers import AutoModel, pipeline

from invrat_hf.api.train_options import train_options
from invrat_hf.cli import main
from invrat_hf.cli.parsing import parse
from invrat_hf.data.planting import toy_reviews

QUICK = ["--max_steps", "4", "--hidden_size", "8", "--per_device_train_batch_size", "8", "--use_cpu"]
OWN_NAMES = ["--text_column", "Review", "--label_column", "Verdict", "--env_column", "Site"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder with reviews.csv, test.jsonl, and the model trained on them by the example script."""
    folder = tmp_path_factory.mktemp("trained")
    with (folder / "reviews.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["Review", "Verdict", "Site"], *(row.values() for row in reviews())])
    test = toy_reviews(20, (0.5,), seed=1).rename_columns({"text": "Review", "label": "Verdict", "env": "Site"})
    write_json_lines(folder / "test.jsonl", test)
    script = ROOT / "examples" / "run_invrat.py"
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--num_processes", "1", script]
    flags = ["--train_file", "reviews.csv", "--test_file", "test.jsonl", "--output_dir", "model", *OWN_NAMES, *QUICK]

    run = subprocess.run([*launch, *flags], cwd=folder, capture_output=True, text=True, check=False)

    assert run.returncode == 0, run.stderr
    assert (
        json.loads(run.stdout)["test_accuracy"]
        == json.loads((folder / "model/all_results.json").read_text())["test_accuracy"]
    )
    assert "4/4" in run.stderr  # the progress bar
    return folder


def test_evaluate_repeats_the_scores_of_training(trained, capsys):
    assert main(["evaluate", str(trained / "model"), str(trained / "test.jsonl")]) == 0

    metrics = json.loads(capsys.readouterr().out)
    results = json.loads((trained / "model" / "all_results.json").read_text())
    assert {"accuracy", "macro_f1", "bias_highlighted", "flip_rate"} <= set(metrics)
    assert set(metrics.pop("verdict")) == {*results["verdict"], "shift"} - {"new_environment"}
    assert {name: results[f"test_{name.replace('agrees 50%', '3')}"] for name in metrics} == metrics
    assert "eval_worst_env_accuracy" in results


@pytest.mark.parametrize(("column", "flags"), [("Review", []), ("text", []), ("other", ["--text_column", "other"])])
def test_explain_writes_one_pipeline_result_per_row(column, flags, trained, tmp_path, capsys):
    texts = [*TEXTS, "\x1b[31m red"]
    path = write_json_lines(tmp_path / "new.jsonl", [{column: text} for text in texts])

    assert main(["explain", str(trained / "model"), path, *flags]) == 0

    output = capsys.readouterr().out
    assert "\x1b" not in output
    results = pipeline("rationale-extraction", model=str(trained / "model"))(texts)
    expected = [result | {column: text} for result, text in zip(results, texts, strict=True)]
    assert list(map(json.loads, output.splitlines())) == expected


def test_explain_carries_columns_through_and_its_csv_holds_no_formula(trained, tmp_path, capsys):
    rows = [{"id": 7, "text": "=1+1, superb", "label": "@me", "change": -2.5}, {"id": 8, "text": None, "tags": ["a"]}]
    command = ["explain", str(trained / "model"), write_json_lines(tmp_path / "new.jsonl", rows)]

    assert main(command) == main([*command, "--output", str(tmp_path / "out.csv")]) == 0

    first, second = map(json.loads, capsys.readouterr().out.splitlines())
    assert (first["id"], first["input_label"], second["tags"], second["rationale"]) == (7, "@me", ["a"], [])
    assert sum(first["probabilities"].values()) == pytest.approx(1)
    assert first["probabilities"][first["label"]] == first["score"]
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        line, _ = csv.DictReader(file)
    assert (line["text"], line["input_label"], line["change"]) == ("'=1+1, superb", "'@me", "-2.5")
    assert float(line["probability_positive"]) == first["probabilities"]["positive"]
    assert json.loads(line["rationale_spans"]) == [[span["start"], span["end"]] for span in first["rationale"]]


def test_explain_answers_before_it_has_read_the_file_and_a_failure_keeps_the_old_output(trained, tmp_path, capsys):
    (tmp_path / "long.csv").write_text("text,id\n" + "good,1\n" * 1500 + "one,too,many\n")
    (tmp_path / "out.jsonl").write_text("old")
    command = ["explain", str(trained / "model"), str(tmp_path / "long.csv")]

    assert main(command) == main([*command, "--output", str(tmp_path / "out.jsonl")]) == 2

    captured = capsys.readouterr()
    assert len(captured.out.splitlines()) > 900
    assert "line 1502" in captured.err
    assert (tmp_path / "out.jsonl").read_text() == "old"
    assert main([*command, "--output", command[-1]]) == 2
    assert "is the input file" in capsys.readouterr().err


def test_a_settings_file_a_dataset_folder_and_resuming_train_the_same_model_as_flags(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    reviews().to_parquet("data/train.parquet")
    settings = {"train_file": "data/train.parquet", "schedule": "1:1:1", "learning_rate": 1e-2, "shared_trunk": False}
    Path("a.json").write_text(json.dumps(settings))
    Path("a.yaml").write_text(
        "dataset_name: data\nschedule: 1:1:1\nlearning_rate: 1e-2\nshared_trunk: false\nsave_strategy: no"
    )
    flags = [
        "--train_file",
        "data/train.parquet",
        "--schedule",
        "1:1:1",
        "--learning_rate",
        "0.01",
        "--no_shared_trunk",
    ]
    runs = {
        "flags": [*flags, "--save_strategy", "steps", "--save_steps", "2"],
        "json": ["a.json"],
        "yaml": ["a.yaml"],
        "resumed": [*flags, "--resume_from_checkpoint", "flags/checkpoint-2"],
    }
    for name, arguments in runs.items():
        assert main(["train", *arguments, "--output_dir", name, *QUICK]) == 0

    first, *others = (load_file(f"{name}/model.safetensors") for name in runs)
    assert any(name.startswith("aware_predictor") for name in first)
    assert all(other[name].equal(first[name]) for other in others for name in first)


def table(**columns):
    columns = {"text": ["good"] * 12, "label": ["a", "b"] * 6, "env": ["x", "x", "y"] * 4} | columns
    columns = {name: values for name, values in columns.items() if values}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


@pytest.mark.parametrize(
    ("rows", "flags", "words"),
    [
        (table(label=["a"] * 12), [], ["Every training row has the label 'a'"]),
        (table(text=[" "] * 12), [], ["holds no text"]),
        (table(label=None), [], ["no column 'label'", "--label_column"]),
        (table(), ["--text_column", "body"], ["no column 'body'", "--text_column"]),
        (table(label=[["a"], ["a", "b"]] * 6), ["--encoder", "gru"], ["Several labels"]),
        (table(label=["a", "b", "a|b"] * 4), [], ["multi-label"]),
        (table(label=[row / 7 for row in range(12)]), [], ["regression"]),
        (table(text=[["one", "two"]] * 12), [], ["text pairs"]),
        (table(text=None, premise=["p"] * 12, hypothesis=["h"] * 12), [], ["--text_pair_column hypothesis"]),
        (table(env=None), ["--objective", "invrat"], ["no column 'env'", "--env_column", "--objective rnp"]),
        (table(env=["x"] * 12), [], ["holds only 'x'", "--objective rnp"]),
        (
            table(env=["x", "y", None] * 4),
            ["--validation_share", "0"],
            ["4 training rows have nothing in column 'env'"],
        ),
        (table(), ["--objective", "magic"], ["invrat", "3player"]),
        (table(), ["--schedule", "3"], ["--schedule", "1:3:3"]),
        (table(), ["--learning_rate", "-1"], ["--learning_rate", "0 or more"]),
        (table(), ["--env_column", "label"], ["three different columns"]),
        (table(), ["--metric_for_best_model", "f1"], ["no metric 'f1'", "macro_f1"]),
        (table(), ["--sparsty", "0.1"], ["--sparsty"]),
        (table(), ["--sparsity", "0.1", "--chunk_length", "3"], ["Give one of them"]),
        (table(), ["--objective", "3player", "--no_sample_masks"], ["sampled masks"]),
        (table(), ["--validation_file", "missing.csv"], ["no file 'missing.csv'"]),
        (table(), ["--resume_from_checkpoint", "nowhere"], ["no checkpoint in nowhere"]),
    ],
)
def test_a_mistake_is_one_message_before_training(rows, flags, words, tmp_path, capsys):
    path, output = write_json_lines(tmp_path / "rows.jsonl", rows), tmp_path / "model"

    assert main(["train", "--train_file", path, "--output_dir", str(output), *flags, *QUICK]) == 2

    captured = capsys.readouterr()
    assert captured.out == ""
    assert all(word in captured.err for word in words), captured.err
    assert not list(output.glob("*"))


def test_rnp_needs_no_environments(tmp_path):
    path = write_json_lines(tmp_path / "rows.jsonl", table(env=None))
    assert (
        main(["train", "--train_file", path, "--output_dir", str(tmp_path / "model"), "--objective", "rnp", *QUICK])
        == 0
    )


def test_a_trained_model_is_not_overwritten(trained, capsys):
    assert main(["train", "--train_file", str(trained / "reviews.csv"), "--output_dir", str(trained / "model")]) == 2
    assert "already holds a model" in capsys.readouterr().err


def test_a_folder_without_a_model_is_explained(trained, capsys):
    assert main(["explain", str(trained), str(trained / "test.jsonl")]) == 2
    assert "no saved model" in capsys.readouterr().err


def test_the_demo_shows_both_methods(capsys):
    assert main(["demo", "--rows", "100"]) == 0
    output = capsys.readouterr().out
    assert all(word in output for word in ("RNP", "InvRat", "Test accuracy", "["))
    assert output.count("%): ") == 6


@pytest.mark.parametrize("streaming", [[], ["--streaming"]], ids=["whole", "streaming"])
def test_two_processes_train_one_model(streaming, tmp_path):
    path = write_json_lines(tmp_path / "rows.jsonl", reviews())
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    flags = ["--train_file", path, "--output_dir", "model", "--schedule", "1:1:1", "--validation_share", "0.3", *QUICK]

    run = subprocess.run(
        [*launch, "-m", "invrat_hf", "train", *flags, *streaming],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )

    assert run.returncode == 0, run.stderr
    results = json.loads(run.stdout)  # one report, from one process
    assert streaming or results["epoch"] > 1  # alone, 4 batches of 8 would not finish the 33 training rows
    assert "eval_worst_env_accuracy" in results


@pytest.mark.parametrize("encoder", ["gru", "bert", "xlm-roberta"])
def test_chinese_accents_and_emoji_are_learnt_and_highlighted_whole(encoder, tmp_path):
    opinions = {"服务很好。": "好", "咖啡太苦了。": "差", "Café 😀!": "好", "Dreadful café…": "差"}
    fillers = ["我们下次还会再来，", "👩‍👩‍👧 we walked there, ", "这家餐厅，", "crème brûlée; "]
    rows = [
        {"text": first + second + opinion, "label": label}
        for opinion, label in opinions.items()
        for first in fillers
        for second in fillers
    ]
    flags = [
        "--objective",
        "rnp",
        "--max_steps",
        "120",
        "--per_device_train_batch_size",
        "16",
        "--learning_rate",
        "0.01",
    ]
    if encoder == "gru":
        flags += ["--encoder", "gru"]
    else:
        config = tiny_transformer(encoder).config
        config.initializer_range = 0.02
        AutoModel.from_config(config).save_pretrained(tmp_path / "encoder")
        subword_tokenizer(encoder).save_pretrained(tmp_path / "encoder")
        flags += ["--encoder", str(tmp_path / "encoder")]
    path = write_json_lines(tmp_path / "rows.jsonl", rows)
    assert main(["train", "--train_file", path, "--output_dir", str(tmp_path / "model"), *flags]) == 0

    extract = pipeline("rationale-extraction", model=str(tmp_path / "model"))
    for opinion, label in opinions.items():
        text = "".join(fillers[1:3]) + opinion
        result = extract(text)
        assert result["label"] == label
        assert opinion in [text[span["start"] : span["end"]] for span in result["rationale"]]


def test_labels_that_could_mislead_the_scores_are_refused(trained, tmp_path, capsys):
    model, numbered = str(trained / "model"), write_json_lines(tmp_path / "a.jsonl", [{"text": "Superb.", "label": 1}])
    assert main(["evaluate", model, numbered]) == 2
    assert "not one of the model's classes" in capsys.readouterr().err

    assert main(["explain", model, numbered, "--output", str(tmp_path / "b.csv")]) == 0
    assert main(["evaluate", model, str(tmp_path / "b.csv")]) == 2
    assert "--label_column input_label" in capsys.readouterr().err


def test_splits_that_training_leaves_out_are_named(tmp_path, caplog):
    for name in ("train", "later"):
        write_json_lines(tmp_path / f"{name}.jsonl", table())
    assert main(["train", "--dataset_name", str(tmp_path), "--output_dir", str(tmp_path / "model"), *QUICK]) == 0
    assert "['later'] are not used" in caplog.text


def test_a_switch_needs_no_value_and_flags_override_a_preset():
    flags = "--train_file rows.csv --use_cpu --bf16 --load_best_model_at_end --preset paper --hidden_size 8"
    plain, chunks = (
        train_options(parse("train", flags.split())),
        train_options(parse("train", [*flags.split(), "--chunk_length", "5"])),
    )

    assert plain.args.bf16 is plain.args.load_best_model_at_end is True
    assert (plain.model.hidden_size, plain.model.sample_masks, plain.args.schedule) == (8, False, "1:3:3")
    assert (plain.model.sampler, chunks.model.sampler) == ("penalty", "chunk")
