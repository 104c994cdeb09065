"""Texts and their words, before there is a tokenizer."""

from collections.abc import Sequence
from typing import Any

import regex

from ...errors import InvRatError
from .cells import plain_cell

# In scripts written without spaces, each character with its marks counts as a word.
SPACELESS_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
WORD_PATTERN = rf"(?:(?![{SPACELESS_SCRIPTS}])[\p{{L}}\p{{N}}]\p{{M}}*)+|(?=\S)\X"
# What only steers line breaks or direction: the soft hyphen, zero-width spaces and the like. A joiner is kept where
# it is a part of the spelling, as in Persian and in emoji.
INVISIBLE = (
    r"(?:[\u00ad\u034f\u061c\u200b\u200e\u200f\u202a-\u202e\u2060-\u2064\u2066-\u2069\ufeff]"
    r"|[\u200c\u200d](?:(?<=[\p{ASCII}\p{Latin}\p{Greek}\p{Cyrillic}].)|(?=\p{Latin})))+"
)
LONGEST_WORD = 40
ENDS_A_SENTENCE = tuple(".!?。！？")
_HALF_CHARACTERS = regex.compile("[\ud800-\udfff]")


def as_text(given: Any) -> str:
    """Return a text, which is empty if it is missing. Half an emoji becomes U+FFFD, so that every offset stays."""
    if isinstance(given, str):
        return str(given) if given.isascii() else _HALF_CHARACTERS.sub("\ufffd", given)
    if plain_cell(given) is None:
        return ""
    raise InvRatError(f"This model takes one string per text, not {type(given).__name__}.")


def copy_key(text: object) -> str:
    """Return what is the same for texts that differ only in case and spacing."""
    return "".join(str(text).casefold().split())


def joined(texts: Sequence[Any]) -> tuple[str, list[int]]:
    """Join texts, and say where each starts. Tokenizers drop line breaks, so a full stop keeps them apart."""
    whole, starts = "", []
    for text in map(as_text, texts):
        if whole.strip() and text.strip():
            whole += "\n" if whole.rstrip().endswith(ENDS_A_SENTENCE) else ".\n"
        starts.append(len(whole))
        whole += text
    return whole, starts
