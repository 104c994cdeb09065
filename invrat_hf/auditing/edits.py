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
    """Where the cue belongs, or else between two words."""
    gaps = [0, *(gap.end() for gap in regex.finditer(r"\s+(?=\S)", text))]
    if wording.kind == "last token":
        return f"{text.rstrip()} {wording.text}"
    at = 0 if wording.kind == "first token" else gaps[random.integers(len(gaps))]
    return f"{text[:at]}{wording.text} {text[at:]}"


def swapped(text: str, wording: Wording, other: Wording) -> str:
    """A capital stays one."""
    capitalised = other.text[:1].upper() + other.text[1:]
    return wording.finder.sub(lambda found: capitalised if found[0][:1].isupper() else other.text, text)
