"""Texts as words: how they are split and counted, and in how much memory."""

import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cpfe_ray.stats.weak_spots import TextFeatures
from cpfe_ray.stats.word_table import WordCounts, count_words
from cpfe_ray.stats.words import words_in, words_in_chunks


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don\u2019t STRASSE, Straße!", ["Don\u2019t", "STRASSE", "Straße"]),
        ("'quoted' cafe\u0301 a-b", ["quoted", "cafe\u0301", "a", "b"]),
        ("नमस्ते दुनिया", ["नमस्ते", "दुनिया"]),
        ("ශ්\u200dරී", ["ශ්\u200dරී"]),
        ("我不喜欢iPhone。好", ["我不", "不喜", "喜欢", "iPhone", "好"]),
        ("ที่นี่ดี น้ำ", ["ที่นี่", "นี่ดี", "น้ำ"]),
        ("so👩\u200d💻🇧🇷good❤\ufe0f", ["so", "👩\u200d💻", "🇧🇷", "good", "❤\ufe0f"]),
        ("<b>=\x1b[m\u202e a\u202eb", ["b", "m", "ab"]),
        ("я" * 41, []),
        ("call (+44) 20-7946-0958x or ٠١٢٣", ["call", "or"]),
        ("请打13800138000或写信给li.na@example.cn", ["请打", "或写", "写信", "信给"]),
        ("hi @张三 \uff20taro u/some_one (@jo.doe) t.me/jodoe", ["hi"]),
        ("key=sk-live-ab3d-efgh " + "k" * 32, []),
        ("ABCDE-FGHIJ-KLMNO-PQRST sk-AbCdEfGh-IjKlMnOp password=hunter", []),
        ("张伟@例子.中国 访问example.cn/张伟 пример.рф", ["访问"]),
        ("Kreditkartenabrechnung, merci.Bonjour", ["Kreditkartenabrechnung", "merci", "Bonjour"]),
        ("one\u200btwo @\u200bjo", ["one", "two"]),
    ],
)
def test_words(text, words):
    assert words_in(text) == words


CHUNKS = st.text('aZ7.,!"(@/_é中😀', max_size=8) | st.text("ab", min_size=16, max_size=19)


@given(st.lists(CHUNKS))
def test_arrow_splits_chunks_as_python_does(chunks):
    words, counts = words_in_chunks(pa.array(chunks, pa.string()))
    expected = list(map(words_in, chunks))
    assert words.to_pylist() == [word for each in expected for word in each]
    assert counts.tolist() == list(map(len, expected))


SPELLINGS = ["a", "A", "b,", "(b)", "B-a", "cc", "d", "7"]


@pytest.mark.slow
@given(st.lists(st.lists(st.lists(st.sampled_from(SPELLINGS)), min_size=1), min_size=1))
def test_the_table_has_each_word_of_ten_texts_however_they_are_batched(batches):
    collected = TextFeatures()
    for batch in batches:
        collected.add(pa.array(map(" ".join, batch)))
    features, has = collected.table()
    texts = [" ".join(text).lower() for batch in batches for text in batch]
    expected = {word: [word in text for text in texts] for word in ("a", "b", "cc", "d")}
    columns = zip(features, has.toarray().T.tolist(), strict=True)
    found = {feature.value.lower(): own for feature, own in columns if feature.kind == "word"}
    assert found == {word: own for word, own in expected.items() if sum(own) >= 10}


def night(seed, extra=""):
    """2,000 texts, a tenth of which end in `extra`."""
    words = np.random.default_rng(seed).choice([a + b for a in "bcdfg" for b in "aeiou"], (2000, 6))
    return pa.array([" ".join([*own, extra * (row % 10 == 0)]) for row, own in enumerate(words)])


def new_words(tonight, before):
    return count_words(tonight, np.arange(len(tonight)), before, 0.05)[1]


def test_an_emoji_that_rises_to_a_tenth_of_the_traffic_is_a_new_word():
    before, _ = count_words(night(0), np.arange(2000), None, 0.05)
    assert new_words(night(1, "🤡"), before) == ["🤡"]


def test_no_word_is_new_only_because_format_3_did_not_count_it():
    counts, _ = count_words(night(0), np.arange(2000), None, 0.05)
    stored = WordCounts(counts.n_texts, counts.compressed)
    assert new_words(night(1, "🤡 İndirim Refund"), stored) == ["Refund"]


CHINESE = """
import re, sys
import numpy as np, pyarrow as pa
from cpfe_ray.stats.weak_spots import TextFeatures
from cpfe_ray.stats.word_table import count_words

def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])

rng, shares = np.random.default_rng(0), 1 / np.arange(1, 3501) ** float(sys.argv[1])
codes = (0x4E00 + rng.choice(3500, 2000, p=shares / shares.sum()) for _ in range(5000))
texts = pa.array((each.astype("<u4").tobytes().decode("utf-32") for each in codes), size=5000)
before, collected = peak(), TextFeatures()
collected.add(texts)
collected.table()
del collected
count_words(texts, np.arange(5000), None, 0.05)
print((peak() - before) / texts.nbytes)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads its peak memory from /proc")
@pytest.mark.parametrize("zipf", ["0", "1"], ids=["even", "as in real text"])
def test_long_chinese_texts_take_about_ten_times_their_size(zipf):
    assert float(subprocess.check_output([sys.executable, "-c", CHINESE, zipf])) < 12
