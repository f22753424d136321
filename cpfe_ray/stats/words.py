"""Splits texts into words, and keeps out of them whatever could identify a person or an account.

An emoji is a word too. A script without spaces gives pairs of characters in place of words.
"""

import unicodedata
from operator import add

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

# The letters of Thai and its neighbours, of Chinese and of Japanese.
_UNSPACED = r"[[\p{lb=SA}\p{lb=CJ}\p{Han}\p{Hiragana}\p{Katakana}]&&\p{L}]"
_MARK = r"[\p{M}\p{GCB=Extend}\p{GCB=SpacingMark}\p{GCB=ZWJ}]"  # joins the letter before it
_EMOJI = r"[\p{Extended_Pictographic}\p{Regional_Indicator}]"
_LETTER = rf"[\w--{_UNSPACED}--{_EMOJI}]"
_WORD = regex.compile(
    rf"(?V1)({_UNSPACED}[{_UNSPACED}{_MARK}]*)"
    rf"|((?={_EMOJI})\X|[{_LETTER}--{_MARK}](?:['\u2019]?{_LETTER})*)"
)
_GRAPHEME, _ANY_MARK = regex.compile(r"\X"), regex.compile(_MARK)
_LONGEST_WORD, _LONGEST_PLAIN, _PUNCTUATION = 40, 17, '.,!?"()'
# Soft hyphens, marks of direction and the like, but not joiners, tags or the zero-width space.
_INVISIBLE = regex.compile(r"(?V1)[\p{Cf}--\p{Grapheme_Extend}--\p{Join_Control}--\u200b]")
# What the spellings of one word may differ in: joiners, skin tones, and optional vowel marks.
_OPTIONAL = regex.compile(
    r"(?V1)[\p{Join_Control}\p{Variation_Selector}\p{Emoji_Modifier}\u0640"
    r"[\p{Mn}&&[\p{scx=Arabic}\p{Hebrew}]]]|(?<=i)\u0307"
)

# A string with any sign of being private is left out whole, so that no piece of it is named.
_STRING = regex.compile(
    r"(?V1i)(?:https?://|www\.)\S+"
    r"|(?:\b\w++@[\w-]+\.\w+|[@\uff20][\w-]+|\.[a-z]{2,}/\S*"  # these may be in any script
    rf"|[^\s{_UNSPACED}{_EMOJI}])+"
)
_PRIVATE_SIGN = regex.compile(
    r"\p{N}"  # phone and card numbers, and most keys
    r"|@\u200b?\w|\bu/\w"  # e-mail addresses and handles
    r"|://|\w\.\p{Ll}{2}|\w\.\p{Lu}{2}|\w=\w"  # links, domains and settings
    r"|(?=[A-Za-z_-]{18})[A-Za-z-]{0,40}(?:_|[A-Za-z][A-Z])|[A-Za-z]{32}"  # keys without a digit
)


def words_in(text: str) -> list[str]:
    """Return a text's words as it spells them, leaving out its private parts."""
    return [word for chunk in text.split() for word in _words_in_chunk(chunk)]


def words_in_chunks(chunks: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Return the words of some strings without spaces, end to end, and how many each string has.

    Arrow takes the plain ones, and meanwhile leaves Python's lock to other threads.
    """
    bare = pc.ascii_trim(chunks, _PUNCTUATION).cast(pa.large_string())
    is_short = pc.binary_length(bare).to_numpy() <= _LONGEST_PLAIN
    is_word = is_short & np.array(pc.ascii_is_alpha(bare))
    unusual = np.flatnonzero(~(is_short & np.array(pc.ascii_is_alnum(bare))))
    others = pa.array(map(_words_in_chunk, chunks.take(unusual).to_pylist()), pa.list_(bare.type))
    owners = np.append(np.flatnonzero(is_word), unusual[others.value_parent_indices().to_numpy()])
    words = pa.concat_arrays([bare.filter(is_word), others.flatten()])
    return words.take(np.argsort(owners, kind="stable")), np.bincount(owners, minlength=len(bare))


def _words_in_chunk(chunk: str) -> list[str]:
    if bare := _if_plain(chunk):
        return [bare] if bare.isalpha() else []
    public = _STRING.sub(lambda m: " " if _is_private(m[0]) else m[0], _INVISIBLE.sub("", chunk))
    found: list[str] = []
    for run, word in _WORD.findall(public):
        if run:
            graphemes = _GRAPHEME.findall(run) if _ANY_MARK.search(run) else run
            found += map(add, graphemes, graphemes[1:] or [""])
        elif len(word) <= _LONGEST_WORD:
            found.append(word)
    return found


def private_parts(text: str) -> list[str]:
    """Return a text's addresses, handles, links and keys, and its strings that hold a digit."""
    unusual = " ".join(chunk for chunk in text.split() if not _if_plain(chunk).isalpha())
    return list(filter(_is_private, _STRING.findall(_INVISIBLE.sub("", unusual))))


def _if_plain(chunk: str) -> str:
    """Return a chunk without punctuation if that leaves a few ASCII letters or digits, or ""."""
    bare = chunk.strip(_PUNCTUATION)
    return bare if bare.isascii() and bare.isalnum() and len(bare) <= _LONGEST_PLAIN else ""


def _is_private(string: str) -> bool:
    return bool(_PRIVATE_SIGN.search(unicodedata.normalize("NFKC", string)))


def folded(word: str) -> str:
    """Return the form that all the spellings of a word share, in any case and with any marks."""
    if word.isascii():
        return word.lower()
    plain = _OPTIONAL.sub("", unicodedata.normalize("NFKC", word).casefold())
    # Turkish writes the dotless i in capitals as I.
    return plain.replace("\u2019", "'").replace("\u0131", "i")


def script_of(letter: str) -> str:
    """Return the name of a letter's script, or "" for any other character."""
    plain = unicodedata.normalize("NFKC", letter)[0]
    name = regex.split("[ -]", unicodedata.name(plain, ""))[0] if letter.isalpha() else ""
    return "CJK" if name in ("HIRAGANA", "KATAKANA", "IDEOGRAPHIC") else name
