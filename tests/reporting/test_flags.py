import pytest

from invrat_hf.reporting.terminal import as_flags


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
