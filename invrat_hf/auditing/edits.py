"""Small changes to real texts: delete a wording, insert one, or swap one for another."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import regex

from ..cues.ngrams import Cue
from ..model.inputs.bans import ban_pattern


@dataclass(frozen=True)
class Wording:
    text: str
    pattern: str
    kind: str = "word"  # as a `Cue`'s

    @classmethod
    def of(cls, cue: Cue) -> "Wording":
        return cls(cue.text, cue.pattern, cue.kind)

    @classmethod
    def of_term(cls, term: str) -> "Wording":
        return cls(term, ban_pattern([term]))

    @cached_property
    def finder(self) -> regex.Pattern[str]:
        return regex.compile(self.pattern, regex.IGNORECASE)


def any_of(wordings: Sequence[Wording]) -> Wording:
    longest_first = sorted(wordings, key=lambda wording: -len(wording.text))
    return Wording(wordings[0].text, "|".join(wording.pattern for wording in longest_first), wordings[0].kind)


def deleted(text: str, wording: Wording) -> str:
    return regex.sub(rf" ?(?:{wording.pattern})", "", text, flags=regex.IGNORECASE).lstrip(" ")


def inserted(text: str, wording: Wording, random: np.random.Generator) -> str:
    """Insert the wording where it belongs, or else between two words."""
    gaps = [0, *(gap.end() for gap in regex.finditer(r"\s+(?=\S)", text))]
    if wording.kind == "last token":
        return f"{text.rstrip()} {wording.text}"
    at = 0 if wording.kind == "first token" else gaps[random.integers(len(gaps))]
    return f"{text[:at]}{wording.text} {text[at:]}"


def swapped(text: str, wording: Wording, other: Wording) -> str:
    return wording.finder.sub(lambda found: _cased_like(found[0], other.text), text)


def exchanged(text: str, terms: Sequence[Wording], step: int) -> str:
    """Put in each term's place the one that is `step` further on in the list."""

    def next_term(found: regex.Match[str]) -> str:
        place = next((at for at, term in enumerate(terms) if term.finder.fullmatch(found[0])), 0)
        return _cased_like(found[0], terms[(place + step) % len(terms)].text)

    return any_of(terms).finder.sub(next_term, text)


def _cased_like(found: str, other: str) -> str:
    return other[:1].upper() + other[1:] if found[:1].isupper() else other
