import io

import numpy as np
import pytest
from helpers import make_model, write_json_lines
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

from invrat_hf import Highlight, InvRatConfig, InvRatError
from invrat_hf.cli import main
from invrat_hf.reporting.card import model_card

TEXT = "<b>[red]Fine</b>, \x1b[2Jbut slow"
SPANS = [{"start": 0, "end": 17, "text": TEXT[:17]}, {"start": 22, "end": 30, "text": "but slow", "contribution": -1}]
RESULT = {"label": "<i>", "score": 0.9, "rationale": SPANS}


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_plain_when_piped_and_in_colour_on_a_terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.delenv("NO_COLOR", raising=False)
    piped, terminal = io.StringIO(), Terminal()
    for file in (piped, terminal):
        Highlight(TEXT, RESULT).show(file)

    assert piped.getvalue() == "<i> (90%): [<b>[red]Fine</b>,] \\x1b[2J[but slow]\n"
    assert "m<b>[red]Fine</b>,\x1b[0m \\x1b[2J\x1b[" in terminal.getvalue()


def test_in_a_notebook_markup_stays_text():
    shown = Highlight(TEXT, RESULT)._repr_html_()
    assert shown.count("<mark") == 2
    assert "&lt;i&gt; (90%)" in shown
    assert ">&lt;b&gt;[red]Fine&lt;/b&gt;,</mark>" in shown


def test_in_a_notebook_a_text_runs_in_its_own_direction(tab):
    text, result = "המרק היה נהדר!", {"label": "positive", "score": 0.9}
    span = {"start": 0, "end": len(text), "text": text}
    in_a_row = Highlight({"body": text, "days": 3}, result | {"rationale": [span | {"column": "body"}]})
    shown = [Highlight(text, result | {"rationale": [span]}), in_a_row, Highlight(TEXT, RESULT)]
    tab.set_content("".join(one._repr_html_() for one in shown))
    direction = "elements => elements.map((element) => getComputedStyle(element).direction)"
    assert tab.locator("p").evaluate_all(direction) == ["rtl", "ltr", "ltr"]
    assert tab.locator("mark").evaluate_all(direction) == ["rtl", "rtl", "ltr", "ltr"]


def test_a_pairs_question_follows_the_answer_and_numbers_keep_their_digits():
    row = {"text": "Fine.", "paid": 726470.97, "rate": np.float32(0.1), "text_pair": "the soup"}
    shown = str(Highlight(row, {"label": "a", "score": 1, "rationale": [{"feature": "paid"}]}))
    assert shown == "a (100%): text_pair = the soup, text = Fine., [paid = 726470.97], rate = 0.1"


def test_a_result_for_another_text_is_refused():
    with pytest.raises(InvRatError, match="not in this text"):
        Highlight("Another text", RESULT)


def test_explain_highlights(tmp_path, capsys):
    make_model(sparsity=1.0).save_pretrained(tmp_path / "model")
    path = write_json_lines(tmp_path / "rows.jsonl", [{"text": "Superb, lovely"}])
    assert main(["explain", str(tmp_path / "model"), path, "--format", "text"]) == 0
    assert capsys.readouterr().out.endswith("%): [Superb,] [lovely]\n")


def test_names_stay_text_in_a_card():
    name = "<img src=x> | [a](b) **c** `d`\n# e"
    results = {"chosen_by": "last", "settings": {}, "citations": [], "environment_rows": {name: 3}}
    results |= {"eval_accuracy": 0.5, f"eval_env_{name}_accuracy": 0.25}

    card = ModelCard(model_card("me/model", InvRatConfig(id2label={0: name, 1: "other"}), results))

    shown = MarkdownIt("commonmark").enable("table").render(card.text)
    assert "<td>&lt;img src=x&gt; | [a](b) **c** `d`\\n# e</td>\n<td>3</td>\n<td>25.0%</td>" in shown
    assert not any(tag in shown for tag in ("<img", "<a ", "<strong"))
