"""Read the banned terms, and say what they do to the training texts."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

import regex
from tokenizers import Regex, pre_tokenizers

from ..data.reading.decoding import read_text
from ..model.inputs.bans import ban_pattern, check_terms, deleting, folded
from ..options import BanOptions

logger = logging.getLogger(__name__)

SHOWN = 10
MANY_EMPTIED = 0.01


def banned_terms(bans: BanOptions) -> list[str]:
    listed = [] if bans.ban_file is None else read_text(Path(bans.ban_file)).splitlines()
    if bans.ban_file is not None and not any(map(str.strip, listed)):
        logger.warning(f"{bans.ban_file} lists no term, so it bans nothing.")
    terms = list(dict.fromkeys(term.strip() for term in [*(bans.ban or ()), *filter(str.strip, listed)]))
    check_terms(terms)
    return terms


def report_bans(terms: Sequence[str], texts: Iterable[str]) -> None:
    find = pre_tokenizers.Split(Regex(ban_pattern(terms)), "removed", invert=True).pre_tokenize_str
    delete = deleting(terms).normalize_str
    spellings: set[str] = set()
    count = touched = emptied = 0
    for text in texts:
        count += 1
        if found := find(text):
            spellings.update(spelling for spelling, _ in found)
            touched += 1
            emptied += not regex.search(r"\w", delete(text))
    logger.info(f"Banned terms are deleted from {touched:,} of the {count:,} training texts.")
    seen = "\n".join(map(_letters, spellings))
    if unseen := [term for term in terms if _letters(term) not in seen]:
        named = ", ".join(map(repr, unseen[:SHOWN])) + f" and {len(unseen) - SHOWN:,} more" * (len(unseen) > SHOWN)
        logger.warning(f"The ban on {named} matches no training text. Check the spelling; a ban matches whole words.")
    if emptied:
        level = logging.WARNING if emptied > MANY_EMPTIED * count else logging.INFO
        logger.log(level, f"The bans leave {emptied:,} of the {count:,} training texts empty, with no word to read.")


def _letters(wording: str) -> str:
    return regex.sub(r"[\s\p{Pd}_'’]", "", folded(wording.casefold()))
