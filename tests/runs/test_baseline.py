"""A run against a baseline: which run that is, how rows are matched, and what the gate does."""

import html
import json
import re
import shutil
from pathlib import Path

import cmarkgfm
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cpfe_ray
from cpfe_ray import CPFEProtocol, CPFEReport, InputError
from cpfe_ray.data import shards
from cpfe_ray.judge.axes.regression import Regression
from cpfe_ray.steps import save_rows
from testkit.support import (
    CLASSES,
    ROOT,
    audit,
    axes_of,
    rival,
    score_frame,
    simulate,
    status_of,
    warnings_of,
)

OLD = {name: simulate(800, 3, 2, seed) for seed, name in enumerate("abc")}
GATE = "gates=[regression]", "fail_on=fail"


def frames(worse=""):
    return {n: score_frame(rival(side, 3 if n in worse else 0.02)) for n, side in OLD.items()}


def of(tables, **settings):
    return cpfe_ray.audit(tables, "a", n_boot=2, **settings)


@pytest.fixture
def run(cli, tmp_path):
    """The command on a folder of scores, which is also the model's name."""
    sets = {"old": {n: score_frame(side) for n, side in OLD.items()}, "good": frames()}
    for model, tables in (sets | {"bad": frames("b"), "bad_at_home": frames("a")}).items():
        (tmp_path / model).mkdir()
        for name, table in tables.items():
            table.to_csv(tmp_path / model / f"{name}.csv", index=False)

    def invoke(model, *more):
        named = () if any(each.startswith("name=") for each in more) else (f"name={model}",)
        return cli(f"reference={model}/a.csv", f"platform={model}/*.csv", "n_boot=2", *named, *more)

    return invoke


@pytest.mark.slow
def test_the_gates_exit_codes(run):
    run("good", "baseline=old").assert_refused('"old"', "no runs")
    run("old", *GATE).assert_refused("needs a baseline")
    assert run("old").code == 0
    for _ in range(2):
        outcome = run("bad", "baseline=old", *GATE)
        assert outcome.code == 3
    was, now = (
        side.filter(like="prob").idxmax(axis=1).str[5:] == side.label
        for side in (score_frame(OLD["b"]), frames("b")["b"])
    )
    counts = f"{(was & ~now).sum()} texts broken, {(now & ~was).sum()} fixed"
    assert f"Against old: no worse on a and c; worse on b: {counts}." in outcome.text
    assert "To do: Keep the model of old, or accept the change." in outcome.text
    assert run("good", "baseline=old", *GATE).code == 0
    misspelt = run("good", "baseline=odl", *GATE)
    assert (misspelt.code, '"good", "bad", "old"' in misspelt.text) == (2, True)
    assert "failed on regression in all its runs" in run("bad", "baseline=bad", *GATE).text


@pytest.mark.slow
def test_the_reference_counts_too_unless_regression_is_no_gate(run):
    run("old")
    outcome = run("bad_at_home", "baseline=old", *GATE)
    assert (outcome.code, outcome.report.versus["a"]["status"]) == (3, "fail")
    statuses = {name: v["status"] for name, v in outcome.report.deployment_readiness().items()}
    assert statuses == {"a": "fail", "b": "pass", "c": "pass"}
    assert "a  FAIL" in outcome.text
    assert run("bad_at_home", "baseline=old", "gates=[calibration]", "fail_on=fail").code == 0


@pytest.mark.slow
def test_a_nightly_run_stays_red_until_its_regression_is_accepted(run):
    nightly = "name=prod", "baseline=prod", "gates=[regression]", "fail_on=inconclusive"
    first = run("old", *nightly)
    assert (first.code, first.report.versus) == (0, {})
    assert axes_of(first.report)["regression"]["status"] == "not_evaluated"
    assert [run(model, *nightly).code for model in ("old", "bad", "bad")] == [0, 3, 3]
    latest = max(first.output.glob("runs/*"))
    assert "It is worse than its baseline on b." in (first.output / "index.html").read_text()
    assert run("bad", *nightly, f"baseline={latest}").code == 0
    assert run("bad", *nightly).code == 0


@pytest.mark.slow
def test_a_sweep_compares_each_run_with_the_baselines_run_on_its_platform(run, cli):
    files = "reference='${name}/a.csv'", "platform='${name}/b.csv','${name}/c.csv'", "n_boot=2"
    cli("-m", "name=bad,old", "baseline=old", *files).assert_refused("must come first")
    assert cli("-m", "name=old,bad", "baseline=old", *files, "dry_run=true").code == 0
    run("bad", "name=old")  # an earlier run, which the sweep's own replaces
    outcome = cli("name=old,bad", "baseline=old", *files, *GATE, "-m")
    reports = map(CPFEReport.load, sorted(outcome.output.glob("runs/*"))[1:])
    found = [{name: each["status"] for name, each in r.versus.items()} for r in reports]
    assert found == [{}, {"a": "pass", "b": "fail"}, {}, {"a": "pass", "c": "pass"}]
    assert outcome.code == 3


@pytest.mark.slow
def test_job_and_library_give_the_same_bits_from_many_files(run, monkeypatch):
    monkeypatch.setattr(save_rows, "_FILE_BYTES", 1)
    monkeypatch.setattr(shards, "_SCORE_SHARD_BYTES", 20_000)
    old = run("old").report
    assert len(list(Path("reports").glob("runs/*/rows/*"))) > 6
    data = {name: rival(side, 3 if name == "b" else 0.02) for name, side in OLD.items()}
    ours = CPFEProtocol(data, "a", classes=CLASSES, n_boot=2, baseline=old).run()
    assert run("bad", "baseline=old").report.versus == ours.versus
    assert ours.metrics()["b/versus_macro_f1"] == ours.versus["b"]["macro_f1"]["delta"]


@pytest.mark.parametrize("by", ["id", "text_hash"])
def test_rows_are_matched_in_any_order_and_judged_on_todays_labels(by):
    key, columns = ("key", {"id": "key"}) if by == "id" else ("text", {})
    old, new = (
        {n: t.assign(**{key: range(800)}) for n, t in each.items()}
        for each in (frames(), frames("b"))
    )
    new["b"].loc[:4, "label"] = (
        new["b"].label[:5].map(dict(zip(CLASSES, CLASSES[1:] + CLASSES[:1], strict=True)))
    )
    kept = new["b"][:700]
    new["b"] = pd.concat([kept, kept[:50].assign(**{key: range(900, 950)})]).sample(
        frac=1, random_state=0
    )
    report = of(new, columns=columns, baseline=of(old, columns=columns))
    found = report.versus["b"]
    assert [found[k] for k in ("paired", "matched_by", "n", "relabelled")] == [True, by, 700, 5]
    now, then = (
        (t[:700].filter(like="prob").idxmax(axis=1).str[5:] == kept.label).mean()
        for t in (kept, old["b"])
    )
    assert found["accuracy"]["delta"] == pytest.approx(now - then)
    assert "5 labels changed since the baseline's run, on b." in repr(report)
    assert "leaves out 50 rows of b" in repr(report)


@pytest.mark.parametrize(("has_texts", "matched_by"), [(True, "text_hash"), (False, None)])
def test_ids_that_were_dealt_anew_do_not_flatter_a_worse_model(has_texts, matched_by):
    def numbered(tables, seed):
        texts = {"text": range(800)} if has_texts else {}
        shuffled = {
            n: t.assign(**texts).sample(frac=1, random_state=seed) for n, t in tables.items()
        }
        return {name: table.assign(key=range(800)) for name, table in shuffled.items()}

    baseline = of(numbered(frames(), 0), columns={"id": "key"})
    found = of(numbered(frames("b"), 1), columns={"id": "key"}, baseline=baseline).versus["b"]
    assert (found["matched_by"], found["status"]) == (matched_by, "fail")


def test_rewritten_texts_are_matched_with_a_warning():
    old, new = (
        {n: t.assign(key=range(800), text=range(s, s + 800)) for n, t in frames().items()}
        for s in (0, 1)
    )
    report = of(new, columns={"id": "key"}, baseline=of(old, columns={"id": "key"}))
    assert report.versus["b"]["matched_by"] == "id"
    assert "800 rows had another text" in warnings_of(report, "b")["other_texts"]


@pytest.mark.parametrize(
    ("order", "is_paired"),
    [
        (lambda table, seed: table, True),
        (lambda table, seed: table.sample(frac=1, random_state=seed), False),
        (lambda table, seed: table.iloc[np.argsort(own_probability(table))], False),
    ],
    ids=["unmoved", "shuffled", "sorted by score"],
)
def test_rows_sorted_by_label_are_not_joined_by_position_once_they_have_moved(order, is_paired):
    old, new = (
        frames() | {"b": order(score_frame(side), seed).sort_values("label", kind="stable")}
        for seed, side in enumerate([OLD["b"], rival(OLD["b"], 0.5)])
    )
    assert of(new, baseline=of(old)).versus["b"]["paired"] == is_paired


def own_probability(table):
    return [row[f"prob_{row['label']}"] for _, row in table.iterrows()]


def test_an_id_that_gained_a_decimal_point_still_matches():
    old, new = (
        {n: t.assign(key=ids) for n, t in frames().items()}
        for ids in (np.arange(800), [f"{i}.0" for i in range(800)])
    )
    found = of(new, columns={"id": "key"}, baseline=of(old, columns={"id": "key"})).versus["b"]
    assert (found["matched_by"], found["n"]) == ("id", 800)


@pytest.mark.slow
def test_a_platforms_bad_night_does_not_excuse_its_regression(run):
    nightly = "name=prod", "baseline=prod", *GATE
    Path("good/b.csv").write_text("")
    assert [run(model, *nightly).code for model in ("old", "good", "bad")] == [0, 4, 3]


@pytest.mark.slow
def test_a_strict_gate_stays_red_where_nothing_shows_that_the_model_is_as_good(run):
    strict = "name=prod", "baseline=prod", "gates=[regression]", "fail_on=inconclusive"
    run("old", *strict)
    assert [run("good", *strict, "regression_margin=0").code for _ in range(2)] == [3, 3]
    Path("bad/b.csv").rename("bad/B2.csv")
    for _ in range(2):
        outcome = run("bad", *strict, "name=new", "as_given=[missing_platforms]")
        assert outcome.code == 3
    assert "the baseline has no labels for a platform of this name" in outcome.text
    assert "The baseline also has b," in outcome.text


@pytest.mark.parametrize(
    ("change", "rows", "cause"),
    [
        (lambda table: table, False, "stored without rows"),
        (lambda table: table[::-1], True, r"differ in \d+ labels"),
        (lambda table: table[1:], True, "other numbers of rows"),
        (
            lambda table: table.assign(text=range(401, 1201)),
            True,
            "only 399 of 800 rows match by text",
        ),
    ],
)
def test_without_matches_the_comparison_is_unpaired_and_says_so(change, rows, cause):
    old = {
        name: t.assign(text=range(800)) if "text" in cause else t for name, t in frames().items()
    }
    baseline = cpfe_ray.audit(old, "a", rows=rows)
    report = cpfe_ray.audit({n: change(t) for n, t in frames("b").items()}, "a", baseline=baseline)
    found, sides = report.versus["b"], [each.performance["b"] for each in (report, baseline)]
    assert [found[key] for key in ("paired", "broken", "status")] == [False, None, "fail"]
    assert found["macro_auc"]["delta"] == sides[0]["macro_auc"] - sides[1]["macro_auc"]
    assert found["macro_auc"]["se"] == pytest.approx(
        np.hypot(*(s["macro_auc_se"] for s in sides)), 0.03
    )
    assert re.search(f"unpaired on .*, as .*{cause}", repr(report))


def test_the_releases_run_is_an_unpaired_baseline_by_its_models_name(cli):
    sample = shutil.copytree(ROOT / "tests/samples/format-1", "reports")
    name = json.loads(next(Path(sample).rglob("report.json")).read_text())["provenance"]["model"][
        "name"
    ]
    outcome = cli("suite=demo_scores", f"baseline={name}", "n_boot=64", *GATE)
    assert "stored without rows" in outcome.text
    assert "To do: Audit the baseline's model again" in outcome.text
    assert "the baseline has no labels for a platform of this name" in outcome.text


@pytest.mark.slow
def test_refusals(run):
    old = run("old").report
    two = simulate(100, 2, 1)
    with pytest.raises(InputError, match=r"has the classes \(calm, glad, sad\), and this run has"):
        audit(two, two, baseline=old)
    with pytest.raises(InputError, match="must be a CPFEReport"):
        audit(two, two, baseline="old")
    with pytest.raises(InputError, match="give output"):
        of(frames(), baseline="old")
    with pytest.raises(InputError, match=r"none of these platforms \(x, y\), only a, b, c"):
        cpfe_ray.audit(dict(zip("xy", frames().values(), strict=False)), "x", baseline=old)
    next(Path("reports").glob("runs/*/rows/*")).write_bytes(b"")
    outcome = run("good", "baseline=old")
    assert (outcome.code, "has changed since it was written" in outcome.text) == (2, True)
    assert len(list(Path("reports").glob("runs/*"))) == 1


def test_its_checks_count_in_the_joint_correction(monkeypatch):
    seen, assess = set(), Regression.assess
    monkeypatch.setattr(
        Regression, "assess", lambda axis, pair: seen.add(pair.joint_z) or assess(axis, pair)
    )
    report = of(frames(), baseline=of(frames()))
    # On each of two platforms, ten of the other axes; and on all three, eight of its own.
    assert list(seen) == [pytest.approx(stats.norm.isf(0.05 / 44 / 2))]
    assert report.to_dict()["settings"]["gates"][-1] == "regression"
    assert "regression" not in axes_of(of(frames()))


def test_the_margin_decides_and_a_rare_class_leaves_it_open():
    baseline = of(frames())
    for margin, status in ((0.02, "fail"), (0.5, "pass")):
        margins = {"regression_margin": margin, "regression_class_margin": None}
        report = of(frames("b"), baseline=baseline, gates=["regression"], **margins)
        assert status_of(report) == status
    rare = simulate(400, 3, 2, mix=[0.5, 0.49, 0.01])
    found = audit(rare, rival(rare, 0.1), baseline=audit(rare, rare)).versus["b"]
    assert (found["status"], "where 10 are needed" in found["reason"]) == ("inconclusive", True)


@pytest.mark.slow
def test_broken_texts_come_first(monkeypatch):
    monkeypatch.setattr(save_rows, "_FILE_BYTES", 1)
    monkeypatch.setattr(shards, "_SCORE_SHARD_BYTES", 100)
    old = pd.DataFrame({"label": [0, 1] * 20, "prob": [0.1, 0.9] * 20})
    old["text"] = [f"text {index}" for index in old.index]
    old.loc[[3, 5], "prob"] = 0.01, 0.02
    new = old.copy()
    new.loc[[7, 37], "prob"] = 0.4, 0.3
    report = of({"a": old[8:], "b": new}, examples=3, baseline=of({"a": old[8:], "b": old}))
    page = html.unescape(report._repr_html_())
    assert re.findall(r"<td>text (\d+)", page) == ["37", "7", "3"]
    assert page.count("the baseline was right") == 2


def test_markdown_opens_with_the_answer_and_names_stay_text(tmp_path):
    odd, name = "a|b`*c*", "@x|<y>"
    data = {"a": OLD["a"], odd: OLD["b"]}
    baseline = CPFEProtocol(data, "a", n_boot=2, name=name).run()
    report = CPFEProtocol(data | {odd: rival(OLD["b"], 3)}, "a", n_boot=2, baseline=baseline).run()
    folder = Path(report.save(tmp_path))
    page = cmarkgfm.github_flavored_markdown_to_html((folder / "report.md").read_text())
    assert page.startswith(f"<h3>Against <code>{html.escape(name)}</code>: no worse on a; worse on")
    assert f"<td><code>{odd}</code></td>\n<td>❌ worse</td>" in page
    plain = pd.read_csv(Path(baseline.save(tmp_path), "metrics.csv")).columns.tolist()
    assert set(pd.read_csv(folder / "metrics.csv")) > set(plain)
    assert CPFEReport.load(folder).versus == report.versus


@pytest.mark.parametrize("gates", [[], ["gates=[regression]"]])
def test_a_reference_that_was_renamed_since_is_not_compared(cli, score_files, tmp_path, gates):
    assert cli("reference=a.csv", "platform=b.csv", "name=old").code == 0
    (tmp_path / "a.csv").rename("renamed.csv")
    outcome = cli("reference=renamed.csv", "platform=b.csv", "baseline=old", *gates)
    assert outcome.code == 0, outcome.text
    assert "Against old: no worse on b; not compared on renamed." in outcome.text
