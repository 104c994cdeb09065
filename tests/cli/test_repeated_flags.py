import shlex
from pathlib import Path

import pytest
from helpers import table

from invrat_hf import InvRatError, audit
from invrat_hf.cli import main
from invrat_hf.cli.parsing import parse


def test_lists_add_up_and_a_later_number_overrides():
    given = parse("train", shlex.split("--ignore_columns a b --seed 1 --ignore_columns c --ban x --ban y z --seed 2"))
    assert given == {"ignore_columns": ["a", "b", "c"], "ban": ["x", "y", "z"], "seed": 2}
    assert parse("train", shlex.split("--suspect_column a --suspect_column b")) == {"suspect_column": ["a", "b"]}


@pytest.mark.parametrize("flag", ["--ban_file", "--train_file", "--group_column"])
def test_a_second_name_is_refused(flag):
    with pytest.raises(InvRatError, match=f"{flag} is given twice, as 'a' and as 'b'"):
        parse("train", [flag, "a", flag, "b"])


@pytest.mark.parametrize(
    ("name", "text"), [("a.yaml", "ban: x\nban: y\nsuspect: p"), ("a.json", '{"ban": "x", "ban": "y", "suspect": "p"}')]
)
def test_a_settings_file_loses_no_repeated_name_and_flags_override_it(name, text, tmp_path):
    (tmp_path / name).write_text(text)
    assert parse("train", [str(tmp_path / name), "--ban", "z", "--suspect", "q"]) == {
        "ban": ["x", "y", "z"],
        "suspect": "q",
    }


def test_the_audits_command_runs_where_a_header_has_a_line_break(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table().to_pandas().drop(columns="env").rename(columns={"age": "Age\nnow"}).to_csv("rows.csv", index=False)
    assert main(shlex.split(audit("rows.csv")["next_command"])[1:]) == 0
    assert "Age" not in Path("model/config.json").read_text()
