"""Splits texts into words. A script without spaces gives pairs of characters in their place."""

import re
import unicodedata
from functools import cache

# Thai, Lao, Myanmar, Khmer, kana and the Han characters.
_UNSPACED = (
    "\u0e01-\u0eff\u1000-\u109f\u1780-\u17d3\u3041-\u30fa\u30fc"
    "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
)
_LONGEST_WORD = 40  # a longer one is an id or a key, which a report should not repeat


def words_in(text: str) -> list[str]:
    """Return a text's words, case-folded. An apostrophe inside a word belongs to it."""
    bare = text.strip('.,!?"()')
    if bare.isascii() and bare.isalnum() and len(bare) <= _LONGEST_WORD:  # the usual case, quickly
        return [bare.lower()]
    found = []
    folded = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")
    for run, word in _pattern().findall(folded):
        if run:
            found += [run[start : start + 2] for start in range(max(len(run) - 1, 1))]
        elif len(word) <= _LONGEST_WORD:
            found.append(word)
    return found


def script_of(word: str) -> str:
    """Return the name of the script of a word's first letter, or "" if it has no letter."""
    return next(map(_script_of_letter, filter(str.isalpha, word)), "")


@cache
def _script_of_letter(letter: str) -> str:
    name = re.split("[ -]", unicodedata.name(letter, ""))[0]
    return "CJK" if name in ("HIRAGANA", "KATAKANA", "IDEOGRAPHIC") else name


@cache
def _pattern() -> re.Pattern[str]:
    # \w leaves out combining marks, which are the vowels of many scripts.
    marks = "".join(c for c in map(chr, range(0xFE00)) if unicodedata.category(c) in ("Mn", "Mc"))
    letter = rf"[^\W{_UNSPACED}]"
    return re.compile(rf"([{_UNSPACED}]+)|({letter}(?:'?{letter}|[{marks}])*)")
