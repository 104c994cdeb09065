"""Terms that must not count. The tokenizer itself deletes them, so no way of running a model can read one."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import regex
from tokenizers import Regex, Tokenizer, normalizers
from transformers import PreTrainedTokenizerFast

from .plain_text import SPACELESS_SCRIPTS

MAX_TERMS = 5000
# These patterns mean the same to `regex` and to the tokenizer's engine.
_LETTER = rf"[^\s\p{{P}}\p{{S}}\p{{C}}{SPACELESS_SCRIPTS}]"
_EDGE = rf"(?:(?<!{_LETTER})|(?!{_LETTER}))"
_PIECE = regex.compile(rf"({_LETTER}+)|\S")
_JOINERS = "-_‐‑–"


def ban_pattern(terms: Iterable[str]) -> str:
    """Finds any of the terms as whole words, in any case. A space in a term also stands for a hyphen."""
    spellings = {unicodedata.normalize(form, term) for term in terms for form in ("NFC", "NFD")}
    longest_first = sorted(set(map(_spelled, spellings)), key=lambda pattern: (-len(pattern), pattern))
    return rf"{_EDGE}(?i:{'|'.join(longest_first)}){_EDGE}"


def _spelled(term: str) -> str:
    pattern, after_word = "", False
    for piece in _PIECE.finditer(regex.sub(rf"(?<={_LETTER})[{_JOINERS}](?={_LETTER})", " ", term)):
        gap = rf"[{_JOINERS}\s]+" if after_word and piece[1] else r"\s*"
        pattern += gap * bool(pattern) + ("['’]" if piece[0] in "'’" else regex.escape(piece[0]))
        after_word = bool(piece[1])
    return pattern


def deleting(terms: Iterable[str]) -> normalizers.Normalizer:
    """The space before a term goes with it, and so do brackets that hold nothing else: both would mark its place."""
    term = ban_pattern(terms)
    return normalizers.Replace(Regex(rf" ?(?:[(\[]\s*{term}\s*[)\]]|{term})"), "")


def with_bans(tokenizer: Any, terms: Sequence[str] | None) -> Any:
    """A copy of the general class, since a model's own class builds its normalizer anew when it is loaded."""
    if tokenizer is None or not terms or tokenizer.init_kwargs.get("banned_terms") == list(terms):
        return tokenizer
    backend, deletion = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str()), deleting(terms)
    # A second time for what normalizing turns into a term, such as its full-width form.
    steps = [deletion] if backend.normalizer is None else [deletion, backend.normalizer, deletion]
    backend.normalizer = normalizers.Sequence(steps)
    names = ("model_input_names", "model_max_length", "padding_side", "split_special_tokens")
    settings = {name: getattr(tokenizer, name) for name in names} | tokenizer.special_tokens_map
    return PreTrainedTokenizerFast(tokenizer_object=backend, banned_terms=list(terms), **settings)
