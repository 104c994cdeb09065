"""Terms that must not count. The tokenizer itself deletes them, so no way of running a model can read one."""

import json
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import chain, groupby
from typing import Any

import regex
from tokenizers import Regex, Tokenizer, normalizers
from transformers import PreTrainedTokenizerFast

from ...errors import InvRatError
from .plain_text import SPACELESS_SCRIPTS

MAX_TERMS = 5000
_NOTES = ("space_starts_word",)  # that a tokenizer's copy keeps

# These patterns mean the same to `regex` and to the tokenizer's engine.
_RAISED = "ªº\u02b0-\u02b8\u02e0-\u02e4\u1d2c-\u1d6a\u1d9b-\u1dbf\u2071\u207f"  # letters that mark footnotes
_LETTER = rf"[^\s\p{{P}}\p{{S}}\p{{C}}\p{{N}}{_RAISED}{SPACELESS_SCRIPTS}]"
_ATTACHED = rf"[\p{{N}}{_RAISED}]*"  # goes with a word that it touches
# Latin, Greek and Cyrillic accents, Hebrew and Arabic vowel points, and what only helps to break a line.
_ACCENTS = "[\u0300-\u036f\u05b0-\u05bd\u05c1\u05c2\u064b-\u0652\u00ad\u200b-\u200d\u2060]"
_JOINERS = "-_‐‑–"
_WORD = regex.compile(rf"(?:{_LETTER}|\d)+")
_PIECE = regex.compile(rf"{_WORD.pattern}|\S")
_HOLE = "\ufdd0"  # a code point that Unicode keeps for a program's own use


def check_terms(terms: Any) -> None:
    if isinstance(terms, str) or not all(isinstance(term, str) and term.strip() for term in terms):
        raise InvRatError("Give `ban` a list of words or phrases, none of them empty.")
    if len(terms) > MAX_TERMS:
        raise InvRatError(f"{len(terms):,} terms are banned, and the limit is {MAX_TERMS:,}. Ban fewer.")


def folded(text: str) -> str:
    """Return a text in lower case and without accents."""
    return "".join(map(_plain_letter, regex.sub(_ACCENTS, "", unicodedata.normalize("NFC", text)).lower()))


@cache
def _plain_letter(letter: str) -> str:
    if found := regex.fullmatch(r"LATIN SMALL LETTER (?:DOTLESS )?(\w)(?: WITH [\w ]+)?", unicodedata.name(letter, "")):
        return str(found[1].lower())  # also ø, ł and Turkish's dotless i, which Unicode does not take apart
    base = regex.sub(_ACCENTS, "", unicodedata.normalize("NFD", letter)).replace("ς", "σ")
    return base if len(base) <= 1 else letter


@cache
def _spellings() -> dict[str, str]:
    """Return all the forms of each plain letter of the scripts that have accents."""
    forms = defaultdict[str, str](str)
    for letter in map(chr, chain(range(0x41, 0x530), range(0x1E00, 0x2000))):
        if letter.isalpha():
            forms[folded(letter)] += letter
    return dict(forms)


def ban_pattern(terms: Iterable[str]) -> str:
    """Return a pattern that finds any of the terms as whole words, in any case and with any accents.

    A space in a term also stands for a hyphen, and digits or a footnote's mark may touch it.
    """
    forms = (unicodedata.normalize(form, term) for term in terms for form in ("NFC", "NFKC"))
    plain = {folded(spelling) for form in forms for spelling in (form, form.casefold())} - {""}
    plain |= {spelling for term in plain for spelling in (term.replace("ss", "ß"), unicodedata.normalize("NFD", term))}
    return f"(?:{_tree(sorted(set(map(_steps, plain))), 0)})" if plain else "(?!)"


def _steps(term: str) -> tuple[str, ...]:
    """Return the patterns that match a term one after another."""
    pieces = _PIECE.findall(regex.sub(rf"(?<=\w)[{_JOINERS}](?=\w)", " ", term))
    steps = [_edge(pieces[0][0], is_start=True)]
    for before, piece in zip(["", *pieces], pieces, strict=False):
        if before:
            steps.append(rf"[{_JOINERS}\s]+" if _WORD.match(before) and _WORD.match(piece) else r"\s*")
        steps += map(_any_form, piece)
    return (*steps, _edge(pieces[-1][-1], is_start=False))


@cache
def _any_form(letter: str) -> str:
    forms = "'’" if letter in "'’" else _spellings().get(letter) or {letter, letter.upper()[0], letter.title()[0]}
    return f"[{''.join(map(regex.escape, sorted(forms)))}]{_ACCENTS}*"


def _edge(letter: str, is_start: bool) -> str:
    """Return what must hold where a term starts or ends with this character."""
    if not _WORD.match(letter):
        return ""
    if letter.isdecimal():
        return rf"(?<!{_LETTER})(?<!\d)" if is_start else rf"(?!{_LETTER})(?!\d)"
    # The first look behind keeps a long number from being tried at each of its digits.
    return rf"(?<!{_LETTER})(?<!\d){_ATTACHED}" if is_start else rf"(?!{_LETTER}){_ATTACHED}"


def _tree(terms: list[tuple[str, ...]], depth: int) -> str:
    """Match the sorted terms from this step on. They share their first steps, so that many take as long as few."""
    shared = ""
    while depth < len(terms[0]) and terms[0][depth] == terms[-1][depth]:
        shared, depth = shared + terms[0][depth], depth + 1
    if len(terms) == 1:
        return shared
    branches = [list(branch) for _, branch in groupby(terms, lambda steps: steps[depth])]
    branches.sort(key=lambda branch: -max(map(len, branch)))  # a phrase goes before its first word
    return f"{shared}(?:{'|'.join(_tree(branch, depth) for branch in branches)})"


def deleting(terms: Iterable[str]) -> normalizers.Normalizer:
    """Return a normalizer that deletes the terms. A space before one, or brackets around it, would mark its place."""
    return _deleting(tuple(terms))


@lru_cache(4)
def _deleting(terms: tuple[str, ...]) -> normalizers.Normalizer:
    hole = Regex(rf" ?(?:[(\[]\s*{_HOLE}\s*[)\]]|{_HOLE})")
    return normalizers.Sequence([normalizers.Replace(Regex(ban_pattern(terms)), _HOLE), normalizers.Replace(hole, "")])


def with_bans(tokenizer: Any, terms: Sequence[str] | None) -> Any:
    if tokenizer is None or not terms or tokenizer.init_kwargs.get("banned_terms") == list(terms):
        return tokenizer
    steps, own = [deleting(terms)], tokenizer.backend_tokenizer.normalizer
    if own is not None:  # a second time for what normalizing turns into a term, such as its full-width form
        steps += [own, deleting(list(dict.fromkeys(filter(str.strip, map(own.normalize_str, terms)))))]
    return with_normalizer(tokenizer, steps, banned_terms=list(terms))


def with_normalizer(tokenizer: Any, steps: list[normalizers.Normalizer], **notes: Any) -> Any:
    """Return a copy of the general class, since a model's own class builds its normalizer anew when it is loaded."""
    normalizer, saved = normalizers.Sequence(steps), tokenizer.backend_tokenizer.to_str()
    added = tokenizer.added_tokens_decoder.items()
    if lost := {at for at, token in added if token.normalized and not normalizer.normalize_str(token.content).strip()}:
        parsed = json.loads(saved)
        for token in parsed["added_tokens"]:  # the library fails on one that is normalized to nothing
            if token["id"] in lost:
                token.update(content=f"{_HOLE}{token['id']}", normalized=False)
        saved = json.dumps(parsed)
    backend = Tokenizer.from_str(saved)
    backend.normalizer = normalizer
    notes = {name: tokenizer.init_kwargs[name] for name in _NOTES if name in tokenizer.init_kwargs} | notes
    names = ("model_input_names", "model_max_length", "padding_side", "split_special_tokens")
    settings = {name: getattr(tokenizer, name) for name in names} | tokenizer.special_tokens_map
    return PreTrainedTokenizerFast(tokenizer_object=backend, **settings | notes)
