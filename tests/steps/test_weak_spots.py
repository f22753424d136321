"""The search for the words and traits that go with errors."""

from itertools import cycle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import cpfe_ray
from cpfe_ray.data import shards
from cpfe_ray.stats.excess_errors import fisher_tail
from testkit.support import numbers, stored
from testkit.word_models import Words

VOCABULARY = [first + second for first in "bcdfg" for second in "aeiou"]


def texts(n=2000, seed=0):
    """Rows of two classes, with five of 25 equally long words each, and 10% of them wrong."""
    rng = np.random.default_rng(seed)
    words = [" ".join(rng.choice(VOCABULARY, 5, replace=False)) for _ in range(n)]
    return pd.DataFrame({"text": words, "label": np.arange(n) % 2, "wrong": np.arange(n) % 20 < 2})


def planted(change, frame=None, first_row=1):
    """Sixty texts of class 1 are changed, and half of those are wrong."""
    frame, rows = texts() if frame is None else frame, first_row + 2 * np.arange(60)
    frame.loc[rows, "text"] = frame.text[rows].map(change)
    frame.loc[rows, "wrong"] = np.arange(60) % 2 == 0
    return frame


def with_scores(frame):
    return frame.assign(prob=np.where((frame.label == 1) != frame.wrong, 0.9, 0.1))


def audited(frame, **settings):
    reference = with_scores(texts(200)).drop(columns="text")
    return cpfe_ray.audit({"a": reference, "b": with_scores(frame)}, "a", n_boot=2, **settings)


def found(frame, **settings):
    return audited(frame, **settings).weak_spots().value.tolist()


def test_a_planted_word_has_fishers_p_value_times_the_candidates():
    frame = planted(lambda text: text[:-2] + "ZZ")
    report = audited(frame)
    own = frame[frame.label == 1]
    assert own.text.is_unique
    table = pd.crosstab(own.text.str.contains("ZZ"), own.wrong).to_numpy()
    p = stats.fisher_exact(table, alternative="greater").pvalue
    expected = {"platform": "b", "label": "1", "kind": "word", "value": "ZZ", "n": 60, "errors": 30}
    expected |= {"error_rate": 0.5, "rest_error_rate": 0.1, "p_adjusted": p * (2 * 25 + 1)}
    wanted = pd.DataFrame([expected])
    pd.testing.assert_frame_equal(report.weak_spots(), wanted, rtol=1e-9, atol=0)
    said = 'it is wrong on 50% of class 1 texts with the word "ZZ", against 10% of the others.'
    assert f"A weak spot on b: {said}" in repr(report)
    without = audited(frame, weak_spots=False)
    assert (len(without.weak_spots()), list(without.weak_spots())) == (0, list(expected))
    assert numbers(without) == numbers(report)


@pytest.mark.parametrize(
    ("value", "change"),
    [
        ("link", lambda text: f"{text} https://t.co/{text[:2]}9"),
        ("digits", lambda text: f"{text} {sum(map(ord, text))}{len(set(text))}"),
        ("email", lambda text: f"{text} {text[:2]}9@example.org"),
        ("handle", lambda text: f"{text} @{text[:2]}_1990"),
        ("emoji", lambda text: text[:-1] + chr(0x1F600 + sum(map(ord, text)) % 40)),
        ("capitals", str.upper),
        ("other_script", lambda text: text.translate({ord(c): ord(c) + 976 for c in "bcdfgaeiou"})),
        ("short", lambda text: text[:11]),
        ("long", lambda text: f"{text} {text}"),
    ],
)
def test_each_trait_is_found_and_named_once(value, change):
    frame = planted(change)
    if value in (
        "link",
        "digits",
        "email",
        "handle",
    ):  # so that length alone does not tell these texts apart
        frame.loc[200:800, "text"] += " " + "-" * 20
    spots = audited(frame).weak_spots()
    assert spots[["kind", "value", "n"]].to_numpy().tolist() == [["trait", value, 60]]


def test_two_causes_are_both_found_and_a_companion_word_is_not():
    frame = planted(lambda text: text[:-5] + "xx yy")
    frame.loc[1001:1021:2, "text"] = frame.text[1001:1022:2].str[:-2] + "yy"
    assert sorted(found(planted(lambda text: text[:-2] + "zz", frame, 401))) == ["xx", "zz"]


def test_a_word_of_the_harder_class_is_no_weak_spot():
    frame = texts()
    frame.loc[1::2, "text"] += " zz"
    frame.loc[1::4, "wrong"] = True
    assert found(frame) == []


@pytest.mark.slow
def test_a_significant_but_small_excess_is_no_weak_spot():
    frame = texts(40_000)
    frame.loc[:19_999, "text"] = frame.text[:20_000].str[:-2] + "zz"
    frame.loc[:19_999, "wrong"] = np.arange(20_000) % 200 < 38
    assert found(frame) == []


def test_copies_of_one_text_count_once():
    frame = planted(lambda text: text[:-2] + "zz")
    frame.loc[1:120:4, "text"] = "ba ca da fa zz"
    assert found(frame, columns={"group": False}) == []


@pytest.mark.parametrize(("authors", "expected"), [(9, []), (12, []), (60, ["zz"])])
def test_texts_that_share_their_author_word_and_error_count_once(authors, expected):
    frame = planted(lambda text: text[:-2] + "zz").assign(who=100 + np.arange(2000))
    frame.loc[1:120:2, "who"] = np.arange(60) % authors
    assert found(frame, columns={"group": "who"}) == expected


@pytest.mark.parametrize(("authors", "expected"), [(9, []), (21, ["zz"])])
def test_a_word_shows_within_a_few_large_groups(authors, expected):
    frame = planted(lambda text: text[:-2] + "zz").assign(who=np.arange(2000) % authors)
    assert found(frame, columns={"group": "who"}) == expected


def test_rates_follow_the_weights():
    frame = planted(lambda text: text[:-2] + "zz").assign(w=1.0)
    frame.loc[frame.wrong, "w"] = 2
    (spot,) = audited(frame, columns={"weight": "w"}).weak_spots().itertuples()
    assert (spot.n, spot.error_rate, spot.rest_error_rate) == pytest.approx((60, 2 / 3, 2 / 11))
    frame.loc[frame.wrong & frame.text.str.contains("zz"), "w"] = 0.2  # they were oversampled
    assert found(frame, columns={"weight": "w"}) == []


def test_each_platform_that_is_searched_adds_to_the_correction():
    frame = with_scores(planted(lambda text: text[:-2] + "zz"))
    both = cpfe_ray.audit({"a": frame, "b": frame}, "a", n_boot=2).weak_spots()
    alone = audited(frame).weak_spots().p_adjusted[0]
    assert both.p_adjusted.tolist() == pytest.approx([2 * alone] * 2, rel=1e-9, abs=0)


def test_a_large_platform_is_sampled_alike_in_any_order_and_keeps_its_rare_class(monkeypatch):
    frame = pd.concat([planted(lambda text: text[:-2] + "zz"), texts(8000, 1).assign(label=0)])
    monkeypatch.setattr("cpfe_ray.steps.scoring.texts.MAX_SEARCHED_ROWS", 3000)
    report = audited(frame)
    monkeypatch.setattr(shards, "_SCORE_SHARD_BYTES", 20_000)
    search = stored(report, "b")["weak_spots"]
    assert search == stored(audited(frame.sample(frac=1, random_state=0)), "b")["weak_spots"]
    assert search["rows"] == pytest.approx(3000, rel=0.05)
    assert [(spot["value"], spot["n"]) for spot in search["found"]] == [("zz", 60)]
    assert "in a sample of" in report._repr_html_()


class PairWords(Words):
    def prepare(self, texts):
        return super().prepare([f"{a} bad bad" if "zz" in b else a for a, b in texts])


@pytest.mark.parametrize("cluster", ["in_process", pytest.param("ray", marks=pytest.mark.slow)])
def test_a_models_weak_spot_in_the_second_text_of_a_pair(request, run_job, cluster):
    if cluster == "ray":
        request.getfixturevalue("shared_ray")
    frame = texts(400).assign(reply=lambda rows: rows.text, part=np.arange(400) // 200)
    frame["text"] = np.where(frame.label, "good", "bad")
    frame.loc[:59, "reply"] = frame.reply[:60].str[:-2] + "zz"
    frame.to_csv("a.csv")
    frame[60:].to_csv("b.csv")
    options = {"columns": {"text_pair": "reply"}, "slices": "part", "examples": 2}
    report = run_job(PairWords(), cluster={"mode": cluster}, **options)
    assert report.weak_spots().iloc[0, :6].tolist() == ["a", "positive", "word", "zz", 30, 30]
    assert report.slices().query("platform == 'a'").recall.tolist() == [1, 0.7, 1, 1]


@pytest.mark.parametrize(
    ("spellings", "shown"),
    [
        (["🙃"], "🙃"),
        (["👍🏽", "👍", "👍", "👍🏿"], "👍"),
        (["indirim", "İndirim", "İndirim", "İNDİRİM"], "İndirim"),
        (["ışık", "IŞIK", "ışık"], "ışık"),  # noqa: RUF001
        (["خصم", "خَصْم", "خصم", "خَصم", "خـصم"], "خصم"),
        (["Straße", "STRASSE", "Straße"], "Straße"),
        (["Liefe\u00adrung", "Lie\u00adferung"], "Lieferung"),
        (["spam", "sp\u200dam", "spam", "s\u2060pam"], "spam"),
    ],
)
def test_a_word_is_one_weak_spot_in_its_commonest_spelling(spellings, shown):
    turns = cycle(spellings)
    frame = planted(lambda text: f"{text[:11]} {next(turns)}")
    assert audited(frame).weak_spots()[["value", "n"]].to_numpy().tolist() == [[shown, 60]]


@given(st.lists(st.integers(0, 60) | st.integers(0, 100_000), min_size=4, max_size=4))
def test_the_tail_is_scipys_or_else_above_it(table):
    a, b, c, d = table
    (ours,) = fisher_tail(*np.array(table, float)[:, None])
    theirs = stats.hypergeom.sf(a - 1, a + b + c + d, a + c, a + b) if any(table) else 1.0
    assert ours >= theirs * (1 - 1e-6) - 1e-300
    if theirs < 1e-3:
        assert ours == pytest.approx(theirs, rel=0.05, abs=1e-300)
