"""Series of runs on platforms without labels."""

import re
import shlex
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats

import cpfe_ray
from cpfe_ray import CPFEReport
from cpfe_ray.data.shards import SAMPLED_TEXTS, TextSample
from cpfe_ray.report.history import lines_of
from cpfe_ray.runs.manifest import history_in
from cpfe_ray.storage.location import Location
from testkit.support import ROOT, score_frame, simulate, text_frame
from testkit.word_models import Words
from tests import nights
from tests.nights import REFERENCE, SERIES, labelled, traffic, with_texts
from tests.steps.labelling import latest


@pytest.fixture
def watch(tmp_path):
    return partial(nights.watch, tmp_path / "reports")


@pytest.fixture
def drift(watch):
    return lambda frame, **settings: watch({"forum": frame}, **settings).drift["forum"]


@pytest.fixture
def night(cli):
    nightly = nights.Nightly(cli)
    return lambda platforms, *more: nightly(*more, **platforms)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("n", "before", "now", "status"),
    [
        (300_000, 0.04, 0.041, "pass"),
        (300_000, 0.04, 0.046, "pass"),
        (300_000, 0.04, 0.055, "fail"),
        (300_000, 0.04, 0.029, "fail"),
        (300_000, 0.001, 0.004, "pass"),  # four times as many, but within 0.005
        (300_000, 0.0, 0.0, "pass"),
        (5000, 0.04, 0.08, "fail"),
        (5000, 0.0, 0.02, "fail"),
        (5000, 0.04, 0.0, "fail"),
        (1000, 0.04, 0.04, "inconclusive"),
        (1, 0.0, 1.0, "inconclusive"),
    ],
)
def test_the_limits_are_on_size(drift, n, before, now, status):
    assert drift(traffic(n, before))["status"] == "not_evaluated"
    found = drift(traffic(n, now, 1))
    assert (found["status"], found["shares"]["1"]) == (status, {"now": now, "before": before})


def test_scores_can_drift_while_the_flags_stay(drift):
    before, now = traffic(20_000, 0.1), traffic(20_000, 0.1, 1)
    now["prob"] = now.prob.where(now.prob > 0.5, now.prob**1.3)
    drift(before)
    found = drift(now)
    expected = stats.ks_2samp(now.prob, before.prob).statistic
    assert (found["status"], found["distance"]) == ("fail", pytest.approx(expected, abs=0.001))
    assert re.match(
        r"Its scores have moved by .* It flags 10% of texts \(on .*: 10%\)", found["reason"]
    )
    assert drift(now, drift_max=0.5)["status"] == "pass"


@pytest.mark.slow
def test_a_slow_creep_adds_up_and_the_index_dates_it(drift, tmp_path):
    rates = 0.04 * 1.08 ** np.arange(7)
    statuses = [drift(traffic(100_000, rate, seed))["status"] for seed, rate in enumerate(rates)]
    assert (statuses[1], statuses[-2:]) == ("pass", ["fail", "fail"])
    lines = lines_of(history_in(Location.parse(tmp_path / "reports")).runs)
    (forum,) = (each for each in lines if each.platform == "forum")
    assert (forum.trouble, forum.since) == ("drifted", statuses.index("fail"))


@pytest.mark.slow
def test_the_index_shows_one_bad_night_but_no_trifle(drift, tmp_path):
    for seed, rate in enumerate((0.04, 0.044, 0.09, 0.04)):
        drift(traffic(300_000, rate, seed))
    page = (tmp_path / "reports/index.html").read_text()
    assert "No gate fails in the latest runs. Without labels, nothing shows" in page
    assert page.count('<rect class="fail"') == 1


def bursts(seed, authors=40):
    """Each author's rows are all flagged, or none is. Another night has other authors."""
    own = traffic(authors, 0.1 + 0.1 * seed, seed)
    own["author"] = [f"night {seed} author {number}" for number in range(authors)]
    return own.loc[own.index.repeat(200)]


@pytest.mark.parametrize(
    ("column", "settings", "status"),
    [
        ("author", {}, "inconclusive"),
        ("text", {}, "inconclusive"),
        ("block", {"columns": {"group": "block"}}, "inconclusive"),
        ("author", {"columns": {"group": False}}, "fail"),
    ],
)
def test_it_follows_groups(drift, column, settings, status):
    for seed in range(2):
        found = drift(bursts(seed).rename(columns={"author": column}), **settings)
    assert found["status"] == status
    assert ("They count for less" in found["reason"]) == (status == "inconclusive")


def test_a_flood_of_one_text_is_drift(drift):
    drift(with_texts(traffic(5000, 0.04)))
    spam = pd.DataFrame({"prob": [0.9] * 300, "text": "buy now"})
    assert drift(pd.concat([with_texts(traffic(5000, 0.04, 1), 1), spam]))["status"] == "fail"


@pytest.mark.slow
def test_what_a_steady_night_must_still_say(watch, tmp_path):
    quiet = with_texts(traffic(30_000, 0.2))
    watch({"forum": quiet})
    slang = watch({"forum": with_texts(quiet, 1, newslang=0.1)}, gates=["drift"])
    assert "New words: newslang." in repr(slang)
    assert list(slang.to_dataframe().status) == ["reference", "steady"]
    assert "Check that its files are whole" in repr(watch({"forum": quiet[:30]}))
    assert "all its rows count equally" in str(watch({"forum": quiet.assign(weight=2)}).to_dict())
    guessed = quiet.assign(label=np.random.default_rng(0).integers(2, size=len(quiet)))
    assert watch({"forum": guessed}).deployment_readiness()["forum"]["status"] == "fail"
    assert "It has been failing on discrimination, " in repr(watch({"forum": quiet}))
    assert "It fails on forum." in (tmp_path / "reports/index.html").read_text()


def test_a_gate_on_drift_needs_its_own_series_and_a_restart_is_listed(watch, tmp_path):
    for seed in range(2):
        watch({"forum": traffic(5000, 0.04, seed)})
    with pytest.raises(cpfe_ray.InputError, match="Give name and baseline the same value"):
        watch({"forum": traffic(5000, 0.2)}, name="other", gates=["drift"])
    assert "starts a new series" in repr(watch({"forum": traffic(5000, 0.2)}, baseline=None))
    assert "a new series (which accepts" in (tmp_path / "reports/index.html").read_text()


def test_under_fifteen_named_groups_settle_nothing(drift):
    for seed, rate in enumerate((0.04, 0.5)):
        frame = traffic(5000, rate, seed).assign(shop=np.arange(5000) % 14)
        found = drift(frame, columns={"group": "shop"})
    assert (found["status"], "14 of the 15 groups" in found["reason"]) == ("inconclusive", True)


def test_another_threshold_starts_afresh_and_the_old_one_goes_on(drift):
    drift(traffic(5000, 0.04))
    drifted = traffic(5000, 0.2)
    assert drift(drifted, threshold=0.4)["status"] == "not_evaluated"
    assert drift(drifted, threshold={"forum": 0.4})["shares"]["1"]["before"] == 0.2
    assert drift(drifted, threshold=0.5)["shares"]["1"]["before"] == 0.04


@pytest.mark.slow
def test_another_model_starts_afresh(tmp_path):
    data = {"ref": text_frame(300), "forum": text_frame(300, 1).drop(columns="label")}
    origins, ids = [], []
    for name, revision in ("a1", "a1", "a2", "a2", "b2"):
        model = type("Revised", (Words,), {"name": name, "revision": revision})()
        report = cpfe_ray.audit(data, "ref", model, output=tmp_path, **SERIES)
        origins.append(report.drift["forum"]["origin_run"])
        ids.append(report.to_dict()["run_id"])
    assert origins == [None, ids[0], None, ids[2], None]


def test_classes_are_matched_by_name(tmp_path):
    frames = {name: score_frame(simulate(3000, 3, 2, mix=(0.6, 0.3, 0.1))) for name in "ab"}
    frames["b"] = frames["b"].drop(columns="label")
    for classes in (["calm", "glad", "sad"], ["sad", "calm", "glad"]):
        report = cpfe_ray.audit(frames, "a", classes=classes, output=tmp_path, **SERIES)
    assert all(each["now"] == each["before"] for each in report.drift["b"]["shares"].values())


def test_a_saved_report_starts_a_series_and_an_old_format_cannot(watch, tmp_path):
    first = cpfe_ray.audit(
        {"ref": REFERENCE, "forum": traffic(5000, 0.04)}, "ref", unlabelled=True, name="prod"
    )
    CPFEReport.load(first.save(tmp_path / "elsewhere")).save(tmp_path / "reports")
    assert watch({"forum": traffic(5000, 0.2)}).drift["forum"]["status"] == "fail"
    old = CPFEReport.load(ROOT / "tests/samples/format-2")
    assert (old.drift, (Path(old.save(tmp_path / "old")) / "traffic.parquet").exists()) == (
        {},
        False,
    )


def test_an_altered_origin_is_refused(watch, tmp_path):
    watch({"forum": traffic(500, 0.04)})
    next(tmp_path.glob("reports/runs/*/traffic.parquet")).write_bytes(b"other")
    with pytest.raises(cpfe_ray.InputError, match="has changed since it was written"):
        watch({"forum": traffic(500, 0.04)})


@pytest.mark.slow
def test_new_words_are_named_and_no_other_word_is_stored(drift, tmp_path):
    drift(with_texts(traffic(30_000, 0.04), oldsecret=0.2))
    today = with_texts(traffic(30_000, 0.09), 1, oldsecret=0.2, airdrop=0.02, crypto=0.1, rare=1e-4)
    assert drift(today)["words"] == drift(today[::-1])["words"] == ["crypto", "airdrop"]
    assert drift(today, weak_spots=False)["words"] == []
    for run in (tmp_path / "reports/runs").iterdir():
        assert (run / "traffic.parquet").stat().st_size < 2 * 100_000
        columns = str(pd.read_parquet(run / "traffic.parquet").to_dict()).encode()
        for data in (columns, *(file.read_bytes() for file in run.glob("*.*"))):
            assert b"oldsecret" not in data


def test_drift_gates_a_labelled_platform_only_if_asked(watch):
    watch({"forum": labelled(traffic(8000, 0.2))})
    today = {"forum": labelled(traffic(8000, 0.3, 1), 1)}
    usual, gated = watch(today), watch(today, gates=["drift"])
    assert usual.drift["forum"]["status"] == "fail"
    assert [each.deployment_readiness()["forum"]["status"] for each in (usual, gated)] == [
        "pass",
        "fail",
    ]
    assert "Traffic has drifted on forum. It flags 30% of texts" in repr(usual)
    assert "CPFEReport\nTraffic has drifted on forum. Against prod: no worse" in repr(gated)


@pytest.mark.slow
def test_drift_then_labels_then_acceptance(night, cli, tmp_path):
    calm, truth = traffic(30_000, 0.1, 5), labelled(traffic(30_000, 0.3, 1))
    assert night({"forum": traffic(30_000, 0.1), "chat": calm}).code == 0
    today = {"forum": truth.drop(columns="label"), "chat": calm}
    drifted = night(today)
    assert drifted.code == 3
    assert re.search(r"It flags 30% of texts \(on [\d-]+: 10%\)", drifted.text)
    command = drifted.report.to_dict()["draw_command"]
    assert command in drifted.text
    cli(*shlex.split(command)[1:])
    sheet = latest(tmp_path)
    assert (len(sheet), set(sheet.platform)) == (400, {"forum"})
    rows = sheet.id.str.rpartition(":")[2].astype(int) - 2
    sheet.assign(label=truth.label[rows].values).to_csv("filled.csv", index=False)

    judged = night(today, "labels=filled.csv")
    axes = judged.report.deployment_readiness()["forum"]["axes"]
    assert (judged.code, axes["equity"]["status"], axes["calibration"]["status"]) == (
        3,
        "pass",
        "pass",
    )
    assert "Its labels give it a pass, so you can accept the new traffic." in judged.text
    assert [judged.report.drift[name]["status"] for name in today] == ["fail", "pass"]
    assert night(today).code == 3  # neither a rerun nor labels accept it
    folder = tmp_path / "reports/runs" / judged.report.to_dict()["run_id"]
    assert night(today, f"baseline={folder}").code == 0
    after = night(today, "gates=[drift]", "fail_on=inconclusive")
    assert (after.code, after.report.drift["forum"]["shares"]["1"]["before"]) == (0, 0.3)


def test_the_command_to_draw_holds_no_secret(night, monkeypatch):
    monkeypatch.setenv("OWN_TOKEN", "s3cr3t-s3cr3t")
    for rate in (0.04, 0.2):
        outcome = night({"forum": traffic(5000, rate)}, "cache=s3cr3t-s3cr3t")
    assert outcome.report.to_dict()["draw_command"].endswith(" 'cache=***' to_label=400")


@pytest.mark.slow
def test_a_platform_or_its_own_labels_cannot_go_missing(night):
    forum, chat = labelled(traffic(2000, 0.2)), traffic(2000, 0.2, 1)
    assert [night({"forum": forum, "chat": chat}).code for _ in range(2)] == [0, 0]
    gone = night({"forum": forum})
    assert (gone.code, "The baseline has this platform" in gone.text) == (4, True)
    bare = {"forum": forum.drop(columns="label"), "chat": chat}
    lost = night(bare)
    assert (lost.code, "the baseline had 2,000 in its own files" in lost.text) == (4, True)
    assert night(bare, "as_given=[missing_rows]").code == night(bare).code == 0
    # The anchor is still the night with labels.
    worse = night(
        {"forum": forum.assign(prob=forum.prob.mask(forum.index < 600, 0.3)), "chat": chat}
    )
    assert (worse.code, worse.report.versus["forum"]["status"]) == (3, "fail")


def test_ray_gives_the_same_drift(shared_ray, tmp_path):
    found = []
    for cluster in ("in_process", "embedded"):
        for seed in range(2):
            today = {"forum": with_texts(traffic(4000, 0.1 + seed / 5), seed, crypto=seed / 5)}
            report = nights.watch(tmp_path / cluster, today, cluster=cluster)
        found.append(report.drift["forum"] | {"origin_run": None, "reason": ""})
    assert (found[0], found[0]["words"]) == (found[1], ["crypto"])


def test_only_a_sample_of_unlabelled_texts_is_staged():
    table = pa.table({"label": [-1] * 8000, "text": ["words"] * 8000})
    hashes = np.random.default_rng(0).integers(2**63, size=(20, 8000), dtype="u8")
    sample = TextSample()
    thinned = (sample.thinned(table.append_column("text_hash", [each])) for each in hashes)
    kept = pa.concat_tables(thinned).to_pandas().query("text != ''").text_hash
    assert set(np.sort(hashes, axis=None)[:SAMPLED_TEXTS]) <= set(kept)
    assert len(kept) < hashes.size / 4
