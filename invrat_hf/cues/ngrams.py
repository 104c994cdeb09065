"""Which words, phrases and first or last tokens each text holds."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations, count, pairwise, product

import numpy as np
import regex
from scipy import sparse

from ..model.inputs.plain_text import SPACELESS_SCRIPTS, WORD_PATTERN
from .table import TOGETHER, CueTable

MAX_PHRASE_TOKENS = 8
BOILERPLATE_TOKENS = 7
_WORD = regex.compile(WORD_PATTERN)
_SPACED_LETTER = rf"[[\p{{L}}\p{{N}}]--[{SPACELESS_SCRIPTS}]]"
_IS_SPACED = regex.compile(_SPACED_LETTER, regex.V1)
_BARE = regex.compile(r"\d+|[\p{ASCII}\p{P}]")
_NO_SPACE = regex.compile(rf"\s(?=[,.;:!?)'’/\-{SPACELESS_SCRIPTS}])|(?<=[('’/\-{SPACELESS_SCRIPTS}])\s")


@dataclass(frozen=True)
class Cue:
    kind: str  # word, phrase, first token or last token
    tokens: tuple[str, ...]  # in lower case

    @property
    def text(self) -> str:
        return _NO_SPACE.sub("", " ".join(self.tokens))

    @property
    def is_placed(self) -> bool:
        """Say whether the cue counts only as the first or the last token."""
        return self.kind.endswith("token")

    @property
    def is_boilerplate(self) -> bool:
        """Say whether the cue is so long that many texts can share it only by copying, as with a footer."""
        return len(self.tokens) >= BOILERPLATE_TOKENS

    @property
    def is_bare(self) -> bool:
        """A lone letter, number or mark, which names nothing that a person could judge."""
        return self.kind == "word" and bool(_BARE.fullmatch(self.tokens[0]))

    @property
    def pattern(self) -> str:
        """A regular expression that finds the cue, if it ignores case."""
        pattern = regex.escape(self.tokens[0])
        for before, token in pairwise(self.tokens):
            space = r"\s+" if _IS_SPACED.match(before) and _IS_SPACED.match(token) else r"\s*"
            pattern += space + regex.escape(token)
        if self.kind == "first token":
            pattern = r"(?<=^\s*)" + pattern
        elif _IS_SPACED.match(self.tokens[0]):
            pattern = r"(?<![a-z0-9])" + pattern
        if self.kind == "last token":
            pattern += r"(?=\s*$)"
        elif _IS_SPACED.match(self.tokens[-1]):
            pattern += r"(?![a-z0-9])"
        return pattern


def find_cues(texts: Iterable[str], min_texts: int) -> CueTable:
    """The `Cue`s that at least `min_texts` texts hold."""
    words, tokens, lengths = _tokenize(texts)
    owners, ends = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths), lengths.cumsum()
    is_word = np.array([word[0].isalnum() for word in words], dtype=bool)
    cues: list[Cue] = []
    blocks = [sparse.csc_array((len(lengths), 0), dtype=bool)]

    def add(kind: str, places: np.ndarray, keys: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Add a cue for each common key. Return the places of their occurrences, and new keys for them."""
        _, first, numbers = np.unique(keys, return_index=True, return_inverse=True)
        holds = sparse.csc_array((np.ones(len(places), bool), (owners[places], numbers)), (len(lengths), len(first)))
        common, starts = np.diff(holds.indptr) >= min_texts, places[first]
        # A phrase neither starts nor ends with punctuation, but it may grow into one that does not.
        listed = np.flatnonzero(common & ((size == 1) | (is_word[tokens[starts]] & is_word[tokens[starts + size - 1]])))
        cues.extend(Cue(kind, tuple(words[token] for token in tokens[at : at + size])) for at in starts[listed])
        blocks.append(holds[:, listed])
        return places[common[numbers]], numbers[common[numbers]]

    places, keys = add("word", np.arange(len(tokens)), tokens, 1)
    for size in range(2, MAX_PHRASE_TOKENS + 1):
        # Only a common phrase can grow into a common one.
        grows = (places + size <= ends[owners[places]]) & is_word[tokens[places]]
        places, keys = add("phrase", places[grows], keys[grows] * len(words) + tokens[places[grows] + size - 1], size)
    for kind, places in (("first token", (ends - lengths)[lengths > 0]), ("last token", ends[lengths > 0] - 1)):
        add(kind, places, tokens[places], 1)
    return _without_chance_meetings(CueTable(cues, sparse.hstack(blocks, format="csc")))


def _without_chance_meetings(table: CueTable) -> CueTable:
    """Drop each long phrase that is two commoner ones, which meet about as often as by chance. It is no template."""
    sizes = {cue.tokens: size for cue, size in zip(table.cues, table.sizes.tolist(), strict=True) if not cue.is_placed}

    def is_meeting(tokens: tuple[str, ...]) -> bool:
        joints = pairwise(place for place, token in enumerate(tokens) if token[0].isalnum())
        halves = ((sizes.get(tokens[: end + 1], 0), sizes.get(tokens[start:], 0)) for end, start in joints)
        return any(
            sizes[tokens] < TOGETHER * min(left, right, 2 * left * right / table.holds.shape[0])
            for left, right in halves
        )

    return table.take(np.flatnonzero([not (cue.is_boilerplate and is_meeting(cue.tokens)) for cue in table.cues]))


def outside_boilerplate(table: CueTable) -> CueTable:
    """Count a word or a short phrase only in the texts in which it is not part of boilerplate."""
    places = {cue.tokens: place for place, cue in enumerate(table.cues) if not (cue.is_boilerplate or cue.is_placed)}
    pairs = {
        (whole, places[part])
        for whole, cue in enumerate(table.cues)
        for start, end in (combinations(range(len(cue.tokens) + 1), 2) if cue.is_boilerplate else ())
        if (part := cue.tokens[start:end]) in places
    }
    if not pairs:
        return table
    parts = sparse.csc_array((np.ones(len(pairs), bool), tuple(zip(*pairs, strict=True))), (len(table.cues),) * 2)
    return CueTable(table.cues, sparse.csc_array(table.holds > table.holds @ parts))


def stretches(cues: Iterable[Cue], texts: Sequence[str]) -> list[str]:
    """Return the runs of text that the cues cover, in at least half of the texts; in lower case, the longest first."""
    wanted, found = {cue.tokens for cue in cues}, Counter[str]()
    for text in texts:
        words = list(_WORD.finditer(text))
        tokens, is_covered = tuple(word[0].lower() for word in words), np.zeros(len(words), bool)
        for start, size in product(range(len(words)), {len(own) for own in wanted}):
            is_covered[start : start + size] |= tokens[start : start + size] in wanted
        edges = np.flatnonzero(np.diff(is_covered, prepend=False, append=False)).reshape(-1, 2)
        found.update(
            {" ".join(text[words[first].start() : words[end - 1].end()].lower().split()) for first, end in edges}
        )
    return sorted((run for run, count in found.items() if 2 * count >= len(texts)), key=lambda run: (-len(run), run))


def _tokenize(texts: Iterable[str]) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The vocabulary, all texts' token numbers end to end, and the texts' lengths."""
    numbers: defaultdict[str, int] = defaultdict(count().__next__)
    split = cache(lambda chunk: [numbers[word] for word in _WORD.findall(chunk)])
    tokens, ends = array("i"), [0]
    for text in texts:
        for chunk in text.lower().split():
            tokens.extend(split(chunk))
        ends.append(len(tokens))
    return list(numbers), np.array(tokens, dtype=np.int32), np.diff(ends)
