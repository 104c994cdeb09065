import json
import logging
from pathlib import Path

import pytest
from helpers import close, reviews, table
from transformers import pipeline

import invrat_hf
from invrat_hf import InvRatError, InvRatModel
from invrat_hf.cli import main

QUICK = {"encoder": "gru", "hidden_size": 8, "max_steps": 3}


@pytest.fixture(autouse=True)
def _in_a_users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def model():
    return invrat_hf.train(reviews(120).to_pandas(), **QUICK)


def printed(capsys, *command):
    capsys.readouterr()
    assert main(command) == 0
    return capsys.readouterr().out


@pytest.mark.parametrize("name", ["inspect", "audit"])
def test_a_path_a_frame_and_a_dataset_give_what_the_command_prints(name, capsys):
    reviews(120).to_csv("rows.csv")
    function, expected = getattr(invrat_hf, name), json.loads(printed(capsys, name, "rows.csv", "--json"))
    assert function(Path("rows.csv")) == expected
    for rows in (reviews(120), reviews(120).to_pandas()):
        found = json.loads(json.dumps(function(rows)).replace("FILE", "rows.csv"))
        assert found | {key: expected[key] for key in ["read_as"] if key in expected} == expected


def test_training_gives_the_model_that_the_command_saves_and_leaves_nothing(capsys):
    model = invrat_hf.train(reviews(120), **QUICK)
    assert list(Path().iterdir()) == []
    reviews(120).to_csv("rows.csv")
    flags = [f"--{name}={value}" for name, value in QUICK.items()]
    results = json.loads(printed(capsys, "train", "--train_file", "rows.csv", "--output_dir", "model", *flags))
    assert model.results["eval_loss"] == results["eval_loss"]
    assert model.results["settings"] == results["settings"]
    assert invrat_hf.evaluate(model, reviews(120)) == close(printed(capsys, "evaluate", "model", "rows.csv"))


def test_explain_takes_texts_rows_and_files_and_gives_the_pipelines_results(model):
    texts = reviews()["text"][:5]
    expected = close(json.dumps(pipeline("rationale-extraction", model=model)(texts)))
    frame = reviews().to_pandas()[:5]
    frame.to_csv("rows.csv")
    assert invrat_hf.explain(model, texts) == invrat_hf.explain(model, frame["text"]) == expected
    for given in (frame, frame.to_dict("records"), "rows.csv"):
        results = invrat_hf.explain(model, given)
        assert [{name: result[name] for name in expected[0]} for result in results] == expected
        assert [(own["input_label"], own["env"]) for own in results] == list(zip(frame.label, frame.env, strict=True))


def test_results_show_themselves_and_text_stays_text(model):
    rows = reviews(120).to_pandas().assign(text=lambda frame: "<script>x</script> " + frame["text"])
    shown = [invrat_hf.inspect(rows), invrat_hf.explain(model, rows), invrat_hf.report(model, rows)]
    for page in (result._repr_html_() for result in shown):
        assert "<script" not in page
        assert "&lt;script" in page
    assert "accuracy" in invrat_hf.evaluate(model, rows)._repr_html_()
    assert Path(shown[-1]).read_text(encoding="utf-8") == shown[-1].html


def test_a_table_is_trained_and_explained_from_a_frame():
    frame = table().to_pandas()
    model = invrat_hf.train(frame, encoder="mlp", objective="lex", keep=1, ignore_columns="noise", max_steps=3)
    assert model.processor.names == ["age", "income", "colour"]
    assert {len(result["rationale"]) for result in invrat_hf.explain(model, frame)} == {1}


def test_one_mistake_names_a_keyword_in_python_and_a_flag_in_the_shell(capsys):
    reviews().to_csv("rows.csv")
    with pytest.raises(InvRatError, match="`text_column`") as raised:
        invrat_hf.train("rows.csv", text_column="body")
    assert "--" not in str(raised.value)
    assert main(["train", "--train_file", "rows.csv", "--text_column", "body"]) == 2
    assert "--text_column" in capsys.readouterr().err
    with pytest.raises(InvRatError, match="Did you mean `sparsity`"):
        invrat_hf.train("rows.csv", sparsety=0.1)


def test_the_tokenizer_outlasts_any_number_of_saves(model):
    model.save_pretrained("first")
    InvRatModel.from_pretrained("first").save_pretrained("second")
    pipeline("rationale-extraction", model="second").save_pretrained("third")
    again = InvRatModel.from_pretrained("third")
    assert again.tokenizer.get_vocab() == model.tokenizer.get_vocab()
    assert {path.name for path in Path("third").glob("*.py")} == {path.name for path in Path("first").glob("*.py")}
    assert invrat_hf.explain(again, reviews()) == invrat_hf.explain(model, reviews())


def test_raw_metrics_reach_the_screen_only_when_asked_for(capsys, request):
    request.addfinalizer(lambda: logging.getLogger("transformers").setLevel(logging.WARNING))
    reviews(120).to_csv("rows.csv")
    shown = {}
    for folder, flags in (("quiet", []), ("loud", ["--log_level", "info"])):
        assert main(["train", "--train_file", "rows.csv", "--output_dir", folder, "--encoder", "gru", *flags]) == 0
        shown[folder] = capsys.readouterr().err
    assert "'eval_loss'" in shown["loud"]
    assert "'eval_loss'" not in shown["quiet"]
    assert shown["quiet"].splitlines()[-1].startswith("Saved the model. Next:")
    assert "eval_loss" in Path("quiet/trainer_state.json").read_text()


def test_help_is_short_and_says_how_to_see_the_rest(capsys):
    shown = []
    for flag in ("--help", "--help_all"):
        with pytest.raises(SystemExit):
            main(["train", flag])
        shown.append(capsys.readouterr().out)
    assert len(shown[0].splitlines()) < 110
    assert all(flag in shown[0] for flag in ("--train_file", "--env_column", "--help_all"))
    assert ["--hidden_size" in text for text in shown] == [False, True]
