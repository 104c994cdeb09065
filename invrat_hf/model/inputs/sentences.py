r"""Find sentences from a text's characters, spacing and lines.

The tokenizer's normalizer writes a mark between them, which becomes a token that nothing reads. So whatever has the
token ids has the same sentences: the pipeline, the bare model and an ONNX graph.

The rules are Unicode's (UAX #29), loosened for text in lower case and extended to lines. In these patterns `\K` keeps
what has matched so far, and `\G` is where the last match ended.
"""

from collections.abc import Iterable

from tokenizers import Regex, normalizers

from .plain_text import SPACELESS_SCRIPTS

MARK = "␞"  # a symbol, which no normalizer deletes or changes
MOST_WORDS = 40  # from which a sentence is cut

_STOP = r"[\p{Sentence_Terminal}…]"
_CLOSE = r"(?:[\p{Pe}\p{Pf}\"'*]|</(?i:a|b|i|u|em|strong|span)>)"
_SPACELESS = rf"[{SPACELESS_SCRIPTS}]"

# A line that goes on in the next. Before a capital or a digit, it must be as wide as mail and editors wrap lines.
_ENTRY = r"(?:\d+[.)]|[\w ]{1,20}:)\s"  # begins an item of a list, a header or a turn in a chat
_WRAP = (
    r"^(?:(?>[^\n]{30,})(?<=[\p{L}\d,]|[\p{L}\d,][ \r])\K\n(?=[> ]*\p{Ll})"
    rf"|[^\n]{{60,80}}(?:\b\p{{Ll}}+|,) ?\r?\K\n(?=[> ]*[\w(\"“]))(?![> ]*{_ENTRY})"
)
_BLOCK = r"(?i:br|p|div|h[1-6r]|li|[uod]l|d[td]|table|tbody|thead|t[rdh]|blockquote|pre|section|article|body|html)"
BLOCK_TAG = rf"</?{_BLOCK}(?:\s[^<>]{{0,300}})?/?>"
_NAMED_TAG = rf"(?<=\p{{L}} |`)<(?!br>){_BLOCK}>(?: \p{{Ll}}|[\p{{P}}`])"  # as in "put a <div> around it"
_BREAK = rf"(?:[\n\r\u2028\u2029]|(?=<)(?!{_NAMED_TAG}){BLOCK_TAG})"
_LINE_END = rf"(?<=\S)[^\S\n\r\u2028\u2029]*+{_BREAK}(?:\s|{_BREAK})*+"
_OUTER_TAGS = rf"\A(?:\s*+{BLOCK_TAG})++\s*+|(?:{BLOCK_TAG}\s*+)++(?:\z|\K)"  # those within are passed over

_TITLE = r"\b(?i:mr|mrs|ms|dr|prof|st|vs|approx|e\.g|i\.e|cf|mme|sra|bzw|vgl|ggf|inkl|evtl)"
_ITEM_NUMBER = r"^[ \t]{0,8}\d{1,3}"
_INITIAL = r"(?:^|\b\p{Lu}\p{L}{0,15} |\. ?)\p{Lu}"
_ABBREVIATION = r"\b(?:\p{Lu}\p{L}{0,3}|etc|\p{L})"  # if lower case follows: "Co. is", "5 p.m. on"
_BEFORE_NUMBER = (  # if a number follows: "vol. 2"
    r"\b(?i:vols?|nos?|nr|figs?|pp|pg|pt|ch|chap|sec|sect|art|para|eq|ep|ed|ver|rev|ref|ca|est|min|max|tel|ext|apt"
    r"|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)"
)
# German and the Nordic languages write an ordinal with a stop. An article before it shows that, or a month after it.
_ARTICLE = r"\b(?i:am|im|vom|zum|zur|beim|ab|bis|seit|der|die|das|dem|den|des|[dms]?eine?[mnrs]?|ihre?[mnrs]?)"
_MONTH = (
    r"(?i:januar|jänner|februar|märz|mars|marts|april|ma[ij]|ju[nl]i|august|september|oktober|november|de[zsc]ember)"
)
_GOES_ON = (
    rf"(?<={_ABBREVIATION}\.|\.\.){_CLOSE}*+ +[\p{{Ll}}\d(]"
    rf"|(?=\p{{Zs}}(?:\d|[IVX]{{2,5}}\b))(?<={_BEFORE_NUMBER}\.)"
    r"|(?<=\b\p{Ll}\.)\p{Zs}\p{Lu}\."  # "z. B."
    rf"|(?<=\d\.)(?<={_ARTICLE} \d{{1,3}}\.)(?<!\b[Ii] am \d{{1,3}}\.)"
    rf"|(?<=(?:^|\s)\d{{1,2}}\.)\p{{Zs}}(?:{_MONTH}\b|\d{{1,2}}\. ?\d{{4}})"
    r"|(?<=\d\.\p{Zs}\d{1,2}\.)\p{Zs}\d{4}"  # "9. 10. 2024"
)
_FULL_STOP = rf"\.(?<!(?:{_TITLE}|{_ITEM_NUMBER}|{_INITIAL})\.)(?!{_GOES_ON})"
_FACES = r"(?: *(?:[:;]-?[()DP]|[\p{Extended_Pictographic}\p{Emoji_Modifier}\u200d\ufe0f])++(?!\w))*+"
_SENTENCE_END = (
    rf"(?:{_FULL_STOP}|[{_STOP}&&[^.]](?!{_CLOSE}++ +\p{{Ll}})){_CLOSE}*+{_FACES}\K(?=[\t\p{{Zs}}]+(?!{_STOP})\S)"
    # Without a space, a stop of the Latin script is more often part of a link or a name.
    rf"|[{_STOP}&&[^.…]]{_CLOSE}*+\K(?={_SPACELESS}|(?<!\p{{ASCII}})[\p{{L}}\p{{N}}\p{{Ps}}\p{{Pi}}])"
)

# A rule, a fence or a stray stop goes with its neighbour. The mark alone stays: that is how its token is spelled.
_WORDLESS = rf"[^\p{{L}}\p{{N}}\p{{Extended_Pictographic}}{MARK}]"
_NEEDLESS_MARK = rf"(?!\A{MARK})(?:{MARK}(?={_WORDLESS}*+{MARK}?\s*+\z)|(?:\G|{MARK}){_WORDLESS}*+\K{MARK})"


def _long_run(words: int) -> str:
    """Return a pattern that cuts after this many words: at a comma if one comes soon, or else between two words."""
    word = rf"(?>\s*(?:{_SPACELESS}\p{{M}}*|[^\s{MARK}{SPACELESS_SCRIPTS}]{{1,12}}))"  # a link counts as several
    comma = rf"{word}{{0,{words // 2}}}?(?:(?<=[,;:])(?=\s)|(?<=[,;:，、；])(?={_SPACELESS}))"
    space = rf"{word}{{0,{words}}}?(?=\s|\z)|(?={_SPACELESS})|[^\s{MARK}]*+"
    return rf"(?:\G|{MARK}){word}{{{words}}}(?>{comma}|{space})(?={word}{{{words // 8 + 1}}})\K"


def marking(most_words: int) -> list[normalizers.Normalizer]:
    """Return the steps that write `MARK` between sentences."""
    steps = (
        (_OUTER_TAGS, ""),
        (_WRAP, " "),
        (_SENTENCE_END, MARK),
        (_LINE_END, f"{MARK} "),
        (_NEEDLESS_MARK, ""),
        (_long_run(most_words), MARK),
    )
    return [normalizers.Replace(Regex(pattern), content) for pattern, content in steps]


def sentence_counts(texts: Iterable[str]) -> list[int]:
    """Return the number of sentences in each text, whatever a model's own units are."""
    normalizer = normalizers.Sequence(marking(MOST_WORDS))
    return [normalizer.normalize_str(text).count(MARK) + 1 for text in texts]
