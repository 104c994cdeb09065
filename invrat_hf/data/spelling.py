"""When two spellings are one name: of a column, a class or an environment."""

import datetime
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

_WHOLE_NUMBER = re.compile(r"[+-]?\d{1,15}(\.0*|(\.\d+)?e[+-]\d{1,2})", re.ASCII)


def spell(value: object) -> str | None:
    """A cell of any type as text, or None if it holds nothing."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float) and math.isnan(value):
        return None
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value).lower() if isinstance(value, bool) else str(value)


def name_key(name: str) -> str:
    """`Positive.` is `positive`, and `1.0` is `1`. `007` is not `7`, nor `1.10` `1.1`: these may be codes."""
    key = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    key = key[:-1] if key.endswith(".") and key[-2:-1].isalpha() else key
    return str(int(float(key))) if _WHOLE_NUMBER.fullmatch(key) and float(key).is_integer() else key


def column_key(name: str) -> str:
    return re.sub(r"[ _-]+", " ", name_key(name.replace("\ufeff", "")))


def commonest_spellings(names: Iterable[str]) -> dict[str, str]:
    """For each distinct spelling, the commonest one of the same name."""
    groups = defaultdict(list)
    for name, _ in Counter(names).most_common():
        groups[name_key(name)].append(name)
    return {name: group[0] for group in groups.values() for name in group}


def number(name: str | None) -> float | None:
    try:
        key = name_key(name or "")
        value = float(f"{key[:-1].strip()}e-2" if key.endswith("%") else key)
    except ValueError:
        return None
    return value if math.isfinite(value) else None
