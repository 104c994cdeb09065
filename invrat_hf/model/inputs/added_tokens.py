"""Tokens that are added to an encoder's vocabulary: the mark between sentences, and the characters that it lacks."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import regex
from tokenizers import AddedToken, Regex, normalizers

from .bans import with_normalizer
from .plain_text import as_text, copy_key
from .privacy import is_shared
from .sentences import MARK, marking

_EMOJI = regex.compile(r"(?=\p{So})\p{Extended_Pictographic}|\p{Regional_Indicator}|\p{Emoji_Modifier}")


def lacking_characters(tokenizer: Any, texts: Iterable[str]) -> list[str]:
    """Return the emoji, and the characters that several texts share, which the tokenizer takes for unknown."""
    own = tokenizer.backend_tokenizer.normalizer or normalizers.Sequence([])
    everywhere, in_different, seen, total = Counter[str](), Counter[str](), set[int](), 0
    for text in map(as_text, texts):
        total += 1
        if not text.isascii():
            everywhere.update(characters := set(own.normalize_str(text)))
            in_different.update(() if (key := hash(copy_key(text))) in seen else characters)
            seen.add(key)
    shared = {letter for letter, count in everywhere.items() if is_shared(in_different[letter], count, total)}
    emoji = _EMOJI.findall("".join(map(chr, range(0xA0, 0x1FB00))))
    absent = sorted({*shared, *emoji} - {MARK, *"".join(tokenizer.get_vocab())})
    absent = [letter for letter in absent if own.normalize_str(letter).strip() == letter]
    ids = tokenizer(absent, add_special_tokens=False)["input_ids"] if absent else []
    return [letter for letter, found in zip(absent, ids, strict=True) if tokenizer.unk_token_id in found]


def with_added_tokens(tokenizer: Any, config: Any) -> Any:
    """Return a tokenizer that marks sentences and has the config's `added_tokens`, if this one does not."""
    if not config.added_tokens or MARK in tokenizer.added_tokens_encoder:
        return tokenizer
    own = tokenizer.backend_tokenizer.normalizer
    unspaced = normalizers.Replace(Regex(f"[ ▁]+{MARK}"), MARK)  # also in the token's own spelling, which is normalized
    marked = with_normalizer(tokenizer, [*marking(config.max_words["sentence"]), *[own] * (own is not None), unspaced])
    marked.add_tokens([AddedToken(token, normalized=True) for token in config.added_tokens])
    return marked
