import re
import subprocess
import sys

import pytest
from helpers import ROOT

from invrat_hf import InvRatError
from invrat_hf.cli import COMMANDS, main
from invrat_hf.cli.help_pages import PAGES, UPSTREAM_SECTION, answer_from_page, flags_on, page
from invrat_hf.data.corpora import CORPORA

NAMES = [*COMMANDS, *(f"build-{name}" for name in CORPORA)]
AS_INSTALLED = ["-c", "import sys; from invrat_command import main; sys.exit(main())"]
AS_MODULE = ["-m", "invrat_hf"]


def started(entry, *arguments):
    """The finished process, and the libraries that it imported."""
    command = [sys.executable, "-X", "importtime", *entry, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    return done, set(re.findall(r"^import time:.*\| +([\w.]+)$", done.stderr, re.MULTILINE))


def prose(text):
    """Python's releases wrap lines differently, and differ in how often they name a flag's value."""
    ours = text.partition(UPSTREAM_SECTION)[0].partition("\n\n")[2]
    return "".join(re.sub(r"^  -\S.*?(  |$)", "", ours, flags=re.MULTILINE).split())


@pytest.mark.parametrize("name", NAMES)
def test_a_saved_page_says_what_the_parser_does(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*name.split("-"), "--help"])
    real = capsys.readouterr().out

    assert flags_on(page(name)) == flags_on(real) >= {"--help"}, "run scripts/help-pages"
    assert prose(page(name)) == prose(real), "run scripts/help-pages"


def test_no_page_is_left_over():
    assert {path.stem for path in PAGES.iterdir()} == set(NAMES)


@pytest.mark.parametrize(
    "line",
    [
        ["train", "settings.yaml", "--fill_value", "-1", "--ban=--x", "--suspect", "-a b", "--max-steps", "3"],
        ["inspect", "--json", "--", "--help"],
        ["build", "hotels", "--aspect", "rooms"],
        ["demo", "--row", "100"],
    ],
)
def test_what_the_parser_takes_is_let_through(line):
    assert answer_from_page(line[0], line[1:]) is False


def test_a_flag_of_another_corpus_is_refused():
    with pytest.raises(InvRatError, match=r"--aspect.*invrat build planted --help"):
        answer_from_page("build", ["planted", "--aspect", "rooms"])


@pytest.mark.parametrize("entry", [AS_INSTALLED, AS_MODULE])
@pytest.mark.parametrize(
    ("line", "status", "said"),
    [
        ("--help", 0, "usage: invrat COMMAND"),
        ("--version", 0, "0.1.0"),
        ("train --help", 0, "--warmup_steps"),
        ("train --tran_file x.csv", 2, "Did you mean --train_file?"),
    ],
)
def test_help_and_mistakes_wait_for_no_library(entry, line, status, said):
    done, imported = started(entry, *line.split())
    assert (done.returncode, said in done.stdout + done.stderr) == (status, True)
    assert "argparse" in imported
    assert not imported & {"torch", "transformers", "datasets", "numpy"}


@pytest.mark.parametrize("content", ["text,label\ngood,a\nbad,b\n", "age,town,label\n31,Ely,a\n,Rye,b\n"])
def test_inspect_waits_for_no_library_of_models(content, tmp_path):
    (tmp_path / "rows.csv").write_text(content)
    done, imported = started(AS_INSTALLED, "inspect", tmp_path / "rows.csv")
    assert done.stdout.startswith("2 rows")
    assert "datasets" in imported
    assert not imported & {"torch", "sklearn", "scipy.stats"}


def test_a_module_of_the_users_gets_the_whole_package(tmp_path):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs/__init__.py").write_text("import invrat_hf, transformers")
    (tmp_path / "theirs/__main__.py").write_text(
        "import transformers; print(transformers.AutoConfig.for_model('invrat'))"
    )
    done = subprocess.run([sys.executable, "-m", "theirs", "invrat_hf"], capture_output=True, text=True, cwd=tmp_path)
    assert done.stdout.startswith("InvRatConfig")
