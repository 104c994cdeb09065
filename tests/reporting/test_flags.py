import shlex

import pytest
import regex

from invrat_hf.cli.parsing import parse
from invrat_hf.reporting.terminal import as_flags, flags_of


@pytest.mark.parametrize(
    ("message", "in_the_shell"),
    [
        ("Set `keep` or `keep=5`.", "Set --keep or --keep 5."),
        ("Use `objective='rnp'` with `drop_cues=False`.", "Use --objective rnp with --no_drop_cues."),
        ("Run `audit()`.", "Run `invrat audit`."),
        ("The user's column '`keep`' isn't `label_column`.", "The user's column '`keep`' isn't --label_column."),
        ("Pass `rows=`.", "Pass `rows=`."),
    ],
)
def test_keywords_become_flags_and_quoted_text_stays(message, in_the_shell):
    assert as_flags(message) == in_the_shell


@pytest.mark.parametrize(
    "keywords",
    [
        {"ignore_columns": ["a", "-b", "--c d", "e,f", "-1"]},
        {"ban": ["-x", "it's", '"$HOME" `ls`', "--ban", "=", "@file"], "suspect": ["-\\s(?#a)", "\\\\"]},
        {"text_column": "-text", "suspect_column": ["-a", "b"], "about": "-ish things"},
        {"drop_cues": False, "balance_labels": True, "fill_value": -1.5, "seed": 0},
    ],
)
def test_flags_give_their_keywords_again(keywords):
    assert parse("train", shlex.split(flags_of(keywords | {"encoder": None, "feature_columns": []}))) == keywords


@pytest.mark.parametrize(("pattern", "text"), [("a\nb", "a\nb"), ("a\\\tb", "a\tb"), ("\\\\\x1b", "\\\x1b")])
def test_a_pattern_with_control_characters_is_printed_without_them_and_matches_as_before(pattern, text):
    line = flags_of({"suspect": pattern})
    assert line.isprintable()
    assert regex.fullmatch(shlex.split(line)[1], text)
