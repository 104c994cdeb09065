"""The forms in which a user may own the beer reviews. Their owner withdrew them, so they are never downloaded."""

from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

from ...errors import InvRatError
from ..annotations import RATIONALE
from ..columns import TEXT
from ..reading import ReadOptions, Source
from ..reading.decoding import lines
from ..reading.request import Request

RATINGS = ("appearance", "aroma", "palate", "taste")  # a fifth, overall, is not used


def rated_reviews(folder: Path, aspect: int, part: str) -> Iterator[dict[str, Any]]:
    """`part` is train or heldout. A line is ratings from 0 to 1, a tab, and the text."""
    names = [f"reviews.{kind}.{part}.txt{end}" for kind in (f"aspect{aspect}", "260k") for end in (".gz", "")]
    path = next((folder / name for name in names if (folder / name).is_file()), None)
    if path is None:
        return
    try:
        for number, line in enumerate(lines(Request(path, None, (), ReadOptions())), start=1):
            ratings, tab, text = line.rstrip("\n").partition("\t")
            if line.strip():
                numbers = dict(zip(RATINGS, map(float, ratings.split()), strict=False))
                if not tab or len(numbers) < len(RATINGS) or not all(0 <= rating <= 1 for rating in numbers.values()):
                    raise ValueError(f"line {number}")
                yield numbers | {TEXT: text}
    except (OSError, EOFError, ValueError) as error:
        raise InvRatError(
            f"Could not read {path} ({error}). A line needs ratings from 0 to 1, a tab and a text."
        ) from error


def annotated_reviews(folder: Path, aspect: int) -> Iterator[dict[str, Any]]:
    """The reviews of annotations.json that have spans for the aspect, which it counts in tokens."""
    path = folder / "annotations.json"
    if not path.is_file():
        return
    for row in Source(path).dataset():
        try:
            tokens, spans = row["x"], row[str(aspect)] or []
            starts = [0, *accumulate(len(token) + 1 for token in tokens)]
            offsets = [[starts[start], starts[min(end, len(tokens))] - 1] for start, end in spans if start < end]
            if offsets:
                yield {TEXT: " ".join(tokens), RATINGS[aspect]: float(row["y"][aspect]), RATIONALE: offsets}
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise InvRatError(
                f"{path} needs tokens x, ratings y and token spans 0, 1 and 2 in each row ({error!r})."
            ) from error
