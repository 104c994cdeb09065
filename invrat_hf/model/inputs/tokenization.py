"""Build tokenizers, add what an encoder's vocabulary lacks, and describe any vocabulary for `segmentation`."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain, islice
from typing import Any

import regex
import torch
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers
from transformers import PreTrainedTokenizerBase, PreTrainedTokenizerFast

from ...errors import InvRatError
from .bans import with_normalizer
from .frames import is_frame
from .plain_text import INVISIBLE, LONGEST_WORD, SPACELESS_SCRIPTS, WORD_PATTERN, as_text, copy_key
from .privacy import Groups, Holders, with_groups
from .segmentation import TokenFlag
from .sentences import MARK, marking

MAX_VOCABULARY = 50_000
MAX_PIECES = 10_000
PAD = "[PAD]"
UNKNOWN = "[UNK]"
STOPS = ".,;:!?。、'’()"  # by which texts are cut, however few training rows have them

_DELETE_INVISIBLE = normalizers.Replace(Regex(INVISIBLE), "")
_NORMALIZER = normalizers.Sequence([_DELETE_INVISIBLE, normalizers.NFKC(), normalizers.Lowercase()])
_SPLITTER = pre_tokenizers.Split(Regex(WORD_PATTERN), behavior="removed", invert=True)
_SENTENCE_STOPS = r"\p{Sentence_Terminal}…"
_PHRASE_STOPS = rf"\p{{Terminal_Punctuation}}{_SENTENCE_STOPS}"
_FLAG_PATTERNS = {
    TokenFlag.BLANK: regex.compile(r"^\s*\Z"),
    TokenFlag.STARTS_WORD: regex.compile(rf"^(?!\p{{M}}|['’]\p{{L}})[\s\p{{P}}{SPACELESS_SCRIPTS}]"),
    TokenFlag.ENDS_WORD: regex.compile(rf"[\s\p{{P}}]\Z|[{SPACELESS_SCRIPTS}](?<!\p{{M}})\Z"),
    TokenFlag.PUNCTUATION: regex.compile(r"^\s*\p{P}+\s*\Z"),
    TokenFlag.APOSTROPHE: regex.compile(r"^ ?['’]\Z"),
    TokenFlag.TRAILS: regex.compile(rf"^\s*[\p{{Pe}}\p{{Pf}}{_PHRASE_STOPS}]\p{{P}}*\s*\Z"),
    TokenFlag.ENDS_PHRASE: regex.compile(rf"[{_PHRASE_STOPS}][\p{{P}}\s]*\Z"),
    TokenFlag.ENDS_SENTENCE: regex.compile(rf"[{_SENTENCE_STOPS}][\p{{P}}\s]*\Z"),
    TokenFlag.FULL_STOP: regex.compile(r"^ ?\.\Z"),
    TokenFlag.NUMERAL: regex.compile(r"^ ?\d+\Z"),
    TokenFlag.ABBREVIATION: regex.compile(r"(?i)^ ?([a-hj-z]|mr|mrs|ms|dr|prof|st|jr|sr|vs|approx)\Z"),
    TokenFlag.DOMAIN: regex.compile(r"^ ?(com|org|edu|gov)\Z"),
}
# Byte-level vocabularies spell the first bytes of Thai, Chinese and Japanese characters with these letters.
_SPACELESS_LEAD_BYTES = ("à¸", "à¹", *"ãäåæçèé")
_EMOJI = regex.compile(r"(?=\p{So})\p{Extended_Pictographic}|\p{Regional_Indicator}|\p{Emoji_Modifier}")


def build_word_tokenizer(
    texts: Iterable[str], known_words: Sequence[str] = (), groups: Groups = None
) -> PreTrainedTokenizerFast:
    """Build a lower-casing word tokenizer. `known_words` have pretrained vectors, and fill the room that is left."""
    # A rare word stays unknown, which is also what teaches the model the unknown token.
    counted, total = _count_words(texts, groups)
    common = [word for word, holders in counted.items() if holders.are_enough(total)]
    reachable = [word for word in known_words[:MAX_VOCABULARY] if word == word.lower()]
    words = list(dict.fromkeys([PAD, UNKNOWN, *STOPS, *common, *reachable]))[:MAX_VOCABULARY]

    return _tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, unk_token=UNKNOWN))


def build_piece_tokenizer(texts: Iterable[str], groups: Groups = None) -> PreTrainedTokenizerFast:
    """Build a tokenizer that spells a rare word in common pieces. The library's trainers differ from run to run."""
    counted, total = _count_words(texts, groups)
    words = [word for word, holders in counted.items() if holders.are_enough(total)][:MAX_VOCABULARY]
    in_words, shared, of_rare = Counter[str](), set[str](), defaultdict[str, Holders](Holders)
    for word, holders in islice(counted.items(), 2 * MAX_VOCABULARY):
        spans = ((start, size) for size in range(1, 6) for start in range(min(len(word), LONGEST_WORD) - size + 1))
        own = [("##" if start > 0 else "") + word[start : start + size] for start, size in spans]
        in_words.update(own)
        if holders.are_enough(total):
            shared.update(own)
        for piece in set(own) - shared:  # several rare words may share it, if they are of different texts
            of_rare[piece].different |= holders.different
            if of_rare[piece].are_enough(total):
                shared.add(piece)
    pieces = [(piece, count) for piece, count in in_words.most_common() if piece in shared]
    letters = [piece for piece, _ in pieces if len(piece.removeprefix("##")) == 1]
    common = [piece for piece, count in pieces[:MAX_PIECES] if count > 2]
    marks = _FLAG_PATTERNS[TokenFlag.TRAILS].fullmatch  # those of every script, since rare ones cut texts too
    entries = dict.fromkeys([PAD, UNKNOWN, *STOPS, *words, *letters, *common, *filter(marks, map(chr, range(2**16)))])
    vocabulary = {entry: index for index, entry in enumerate(entries)}
    model = models.WordPiece(vocabulary, unk_token=UNKNOWN, max_input_chars_per_word=LONGEST_WORD)
    return _tokenizer(model, decoders.WordPiece(cleanup=False))


def _count_words(texts: Iterable[str], groups: Groups) -> tuple[dict[str, Holders], int]:
    """Return the texts' words, the commonest first, and the number of texts."""
    if isinstance(texts, str) or is_frame(texts):
        raise InvRatError(f"Give texts= a list or one column of strings, not a {type(texts).__name__}.")

    @cache
    def words_in(chunk: str) -> list[str]:
        return [word for word, _ in _SPLITTER.pre_tokenize_str(_NORMALIZER.normalize_str(chunk))]

    counted, frequencies, total = defaultdict[str, Holders](Holders), Counter[str](), 0
    for text, group in with_groups(map(as_text, texts), groups):
        key, total = hash(copy_key(text)), total + 1
        words = list(dict.fromkeys(chain.from_iterable(map(words_in, text.split()))))
        frequencies.update(words)
        for word in words:
            counted[word].add(key, group)
    return {word: counted[word] for word, _ in frequencies.most_common()}, total


def _tokenizer(model: models.Model, decoder: decoders.Decoder | None = None) -> PreTrainedTokenizerFast:
    backend = Tokenizer(model)
    backend.normalizer, backend.pre_tokenizer, backend.decoder = _NORMALIZER, _SPLITTER, decoder
    return PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token=PAD, unk_token=UNKNOWN, split_special_tokens=True
    )


def require_fast(tokenizer: Any) -> None:
    if not getattr(tokenizer, "is_fast", False):
        raise InvRatError(f"{type(tokenizer).__name__} gives no offsets, which rationales need. Give a fast tokenizer.")


def token_flags(tokenizer: PreTrainedTokenizerBase, size: int) -> torch.Tensor:
    """Return the `TokenFlag`s of each token id: (size,)."""
    decoder = tokenizer.backend_tokenizer.decoder
    flags = [int(TokenFlag.SPECIAL)] * size
    special = {*tokenizer.all_special_ids, tokenizer.added_tokens_encoder.get(MARK)}
    for token, index in tokenizer.get_vocab().items():
        if index == tokenizer.unk_token_id:
            flags[index] = TokenFlag.STARTS_WORD | TokenFlag.ENDS_WORD
        elif index not in special:
            surface = surface_of(token, decoder)
            flags[index] = sum(flag for flag, pattern in _FLAG_PATTERNS.items() if pattern.search(surface))
            if surface.startswith("\ufffd") and token.startswith(_SPACELESS_LEAD_BYTES):
                flags[index] |= TokenFlag.STARTS_WORD
            if surface == " " and tokenizer.init_kwargs.get("space_starts_word"):  # so that every unit begins with one
                flags[index] = TokenFlag.STARTS_WORD
    return torch.tensor(flags, dtype=torch.int32)


def surface_of(token: str, decoder: decoders.Decoder | None) -> str:
    """Return the token's text as it reads after a word: " good" begins a new word, "ness" goes on."""
    return f" {token}" if decoder is None else decoder.decode(["a", token])[1:]


def special_token_frame(tokenizer: PreTrainedTokenizerBase) -> tuple[list[int], list[int]]:
    """Return the ids that the tokenizer puts before and after a text."""
    encoded = tokenizer("a", return_special_tokens_mask=True)
    ids = encoded["input_ids"]
    of_the_text = [place for place, special in enumerate(encoded["special_tokens_mask"]) if not special]
    return ids[: of_the_text[0]], ids[of_the_text[-1] + 1 :]


def lacking_characters(tokenizer: Any, texts: Iterable[str], groups: Groups = None) -> list[str]:
    """Return the emoji, and the characters that several texts share, which the tokenizer takes for unknown."""
    own = tokenizer.backend_tokenizer.normalizer or normalizers.Sequence([])
    counted, total = defaultdict[str, Holders](Holders), 0
    for text, group in with_groups(map(as_text, texts), groups):
        total += 1
        if not text.isascii():
            key = hash(copy_key(text))
            for character in set(own.normalize_str(text)):
                counted[character].add(key, group)
    shared = {character for character, holders in counted.items() if holders.are_enough(total)}
    emoji = _EMOJI.findall("".join(map(chr, range(0xA0, 0x1FB00))))
    absent = sorted({*shared, *emoji} - {MARK, *"".join(tokenizer.get_vocab())})
    absent = [letter for letter in absent if own.normalize_str(letter).strip() == letter]
    ids = tokenizer(absent, add_special_tokens=False)["input_ids"] if absent else []
    return [letter for letter, found in zip(absent, ids, strict=True) if tokenizer.unk_token_id in found]


def with_added_tokens(tokenizer: Any, config: Any) -> Any:
    """Return a tokenizer that marks sentences and has the config's `added_tokens`, if this one does not."""
    if not config.added_tokens or MARK in tokenizer.added_tokens_encoder:
        return tokenizer
    steps = [_DELETE_INVISIBLE, *marking(config.max_words["sentence"])]
    if (own := tokenizer.backend_tokenizer.normalizer) is not None:
        steps.append(own)
    # A SentencePiece vocabulary lists "[SEP]" among its pieces, and would find it in a text. "[ SEP]" is no piece.
    specials = [token for token in tokenizer.all_special_tokens if len(token) > 1]
    if spelled := "|".join(rf"{regex.escape(token[0])}\K(?={regex.escape(token[1:])})" for token in specials):
        steps.append(normalizers.Replace(Regex(spelled), " "))
    steps.append(normalizers.Replace(Regex(f"[ ▁]+{MARK}"), MARK))  # also in the token's spelling, which is normalized
    marked = with_normalizer(tokenizer, steps, split_special_tokens=True)
    marked.add_tokens([AddedToken(token, normalized=True) for token in config.added_tokens])
    return marked
