"""Build the word tokenizer, and describe any tokenizer's vocabulary for `segmentation`."""

from collections import Counter
from collections.abc import Iterable, Sequence

import regex
import torch
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers
from transformers import PreTrainedTokenizerBase, PreTrainedTokenizerFast

from .segmentation import TokenFlag

MAX_VOCABULARY = 50_000
PAD, UNKNOWN = "[PAD]", "[UNK]"

# In scripts written without spaces, each character with its marks counts as a word.
SPACELESS_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
WORD_PATTERN = rf"(?:(?![{SPACELESS_SCRIPTS}])[\p{{L}}\p{{N}}]\p{{M}}*)+|(?=\S)\X"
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
}
# Byte-level vocabularies spell the first bytes of Thai, Chinese and Japanese characters with these letters.
_SPACELESS_LEAD_BYTES = ("à¸", "à¹", *"ãäåæçèé")


def build_word_tokenizer(texts: Iterable[str], known_words: Sequence[str] = ()) -> PreTrainedTokenizerFast:
    """A lower-casing word tokenizer for `texts`.

    `known_words` have pretrained vectors. They are kept however rare, and fill the room that `texts` leave.
    """
    normalizer = normalizers.Sequence([normalizers.NFKC(), normalizers.Lowercase()])
    splitter = pre_tokenizers.Split(Regex(WORD_PATTERN), behavior="removed", invert=True)
    # Counting space-separated chunks first makes the splitter run once per distinct chunk.
    chunks = Counter(chunk for text in texts for chunk in text.split())
    counts: Counter[str] = Counter()
    for chunk, count in chunks.items():
        for word, _ in splitter.pre_tokenize_str(normalizer.normalize_str(chunk)):
            counts[word] += count

    known = set(known_words)
    # A word seen once stays unknown, which is also what teaches the model the unknown token.
    common = [word for word, count in counts.most_common() if count > 1 or word in known]
    reachable = [word for word in known_words[:MAX_VOCABULARY] if word == word.lower()]
    words = list(dict.fromkeys([PAD, UNKNOWN, *".,;:!?。、", *common, *reachable]))[:MAX_VOCABULARY]

    backend = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, unk_token=UNKNOWN))
    backend.normalizer, backend.pre_tokenizer = normalizer, splitter
    return PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token=PAD, unk_token=UNKNOWN, split_special_tokens=True
    )


def token_flags(tokenizer: PreTrainedTokenizerBase, size: int) -> torch.Tensor:
    """(size,): the `TokenFlag`s of each token id."""
    decoder = tokenizer.backend_tokenizer.decoder
    flags = [int(TokenFlag.SPECIAL)] * size
    special = set(tokenizer.all_special_ids)
    for token, index in tokenizer.get_vocab().items():
        if index == tokenizer.unk_token_id:
            flags[index] = TokenFlag.STARTS_WORD | TokenFlag.ENDS_WORD
        elif index not in special:
            surface = _surface(token, decoder)
            flags[index] = sum(flag for flag, pattern in _FLAG_PATTERNS.items() if pattern.search(surface))
            if surface.startswith("\ufffd") and token.startswith(_SPACELESS_LEAD_BYTES):
                flags[index] |= TokenFlag.STARTS_WORD
    return torch.tensor(flags, dtype=torch.int32)


def _surface(token: str, decoder: decoders.Decoder | None) -> str:
    """The token's text as it reads after a word: " good" begins a new word, "ness" goes on."""
    return f" {token}" if decoder is None else decoder.decode(["a", token])[1:]


def special_token_frame(tokenizer: PreTrainedTokenizerBase) -> tuple[list[int], list[int]]:
    """The ids that the tokenizer puts before and after a text."""
    encoded = tokenizer("a", return_special_tokens_mask=True)
    ids = encoded["input_ids"]
    own = [place for place, special in enumerate(encoded["special_tokens_mask"]) if not special]
    return ids[: own[0]], ids[own[-1] + 1 :]
