"""The report and the index in a real browser."""

import csv
import io
import re
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pypdf
import pytest
from playwright.sync_api import expect, sync_playwright

from cpfe_ray import CPFEProtocol
from testkit.support import ROOT, audit, from_confusion, rival, simulate, unavailable
from tests.nights import traffic, watch

AWKWARD = ["<script>alert(1)</script>", "=1+1", "../x", "[red]", "$x^$"]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        unavailable("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Opens a file, and afterwards checks that it fetched nothing and logged nothing."""
    page, trouble = browser.new_page(), []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.on("dialog", trouble.append)
    page.on("request", lambda r: r.is_navigation_request() or trouble.append(r.url))

    def open_file(path, width=1280):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(Path(path).as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    yield open_file
    assert not trouble


def test_platforms_without_labels_never_look_like_a_pass(visit, tmp_path):
    for seed, rate in enumerate((0.04, 0.04, 0.12)):
        nights = {"calm": traffic(40_000, 0.04, seed), AWKWARD[0]: traffic(20_000, rate, 9 + seed)}
        report = watch(tmp_path, nights, gates=["drift"])
    run = tmp_path / "runs" / report.to_dict()["run_id"]
    visit(run / "report.html", width=375)
    page = visit(run / "report.html")
    expect(page.locator("h1")).to_contain_text(f"Traffic has drifted on {AWKWARD[0]}.")
    expect(page.locator("#first")).to_contain_text("steady")
    assert page.locator(".pass").count() == 0
    page = visit(tmp_path / "index.html")
    expect(page.locator("h1")).to_have_text(f"Traffic has drifted on {AWKWARD[0]}.")
    expect(page.locator("#troubles a")).to_have_attribute("href", f"runs/{run.name}/report.html")
    assert page.locator('svg[aria-label="Flags over dates"]').count() == 3
    assert (page.locator("rect.fail").count(), page.locator(".pass").count()) == (1, 0)


def test_the_index_opens_with_30_runs_of_50_platforms_on_one_screen(visit, tmp_path):
    data = {f"site {i}": simulate(300, 2, 2 - i / 30, i) for i in range(51)}
    for run in range(30):
        CPFEProtocol(data, "site 0", n_boot=2, name=f"model {run}", rows=False).run().save(tmp_path)
    visit(tmp_path / "index.html", width=375)
    table = visit(tmp_path / "index.html").locator("#overview")
    assert table.locator("td[title]").count() == 30 * 50
    assert table.locator("td[title]").first.get_attribute("class") == "fail"
    box = table.bounding_box()
    assert (box["x"] + box["width"] < 1280, box["y"] + box["height"] < 900) == (True, True)


@pytest.mark.parametrize(("platforms", "classes"), [(2, 2), (5, 4), (200, 30)])
def test_the_first_screen_and_the_size(visit, tmp_path, platforms, classes):
    skills = np.linspace(2, 0.3, platforms)
    data = {f"site {i}": simulate(600, classes, skill, i) for i, skill in enumerate(skills)}
    for each in data.values():
        each["slices"] = {"region": np.arange(600) % 12}
    run = CPFEProtocol(data, "site 0", classes, n_boot=64).run().save(tmp_path)
    assert Path(run, "report.html").stat().st_size < 5_000_000
    visit(f"{run}/report.html", width=375)
    page = visit(f"{run}/report.html")
    assert page.locator(".grid tbody tr").count() == platforms - 1
    assert "FAIL" in page.locator(".grid tbody tr").first.inner_text()
    assert page.locator("#forest circle").count() == platforms
    notice = page.locator(".notice")
    assert "not a deployment decision" in notice.inner_text()
    assert notice.bounding_box()["y"] < 800
    first = page.inner_text("#first")
    assert all(name in first for name in list(data)[1:])
    assert "Retrain" in first
    assert not any(term in first for term in ("ECE", "AUC", "F1", "DI "))


def test_the_plot_of_500_slices_shows_the_worst_and_folds_the_others(visit, tmp_path):
    side, part = simulate(20_000, 2, 2.5), np.arange(20_000) % 499
    part[:400], side["probs"][:400] = 499, side["probs"][:400, ::-1]
    names = np.array([*(f"part {n}" for n in range(499)), AWKWARD[0]])
    run = audit(simulate(500, 2, 2.5), side | {"slices": {"x": names[part]}}).save(tmp_path)
    assert Path(run, "report.html").stat().st_size < 1_000_000
    visit(f"{run}/report.html", width=375)
    page = visit(f"{run}/report.html")
    assert f'Where x is "{AWKWARD[0]}"' in page.inner_text("#first")
    rows = page.locator(".slices tbody tr")
    assert (rows.count(), rows.locator("visible=true").count()) == (500, 12)
    assert AWKWARD[0] in rows.first.inner_text()
    dots, marks = (
        [e.bounding_box()["x"] for e in rows.first.locator(c).all()] for c in (".dot", ".rest")
    )
    assert (dots[0] < marks[0], dots[1] > marks[1]) == (True, True)  # finds less, and flags more


def test_red_is_for_a_failed_gate_alone(visit, tmp_path):
    red = "all => all.filter(each => getComputedStyle(each).color == 'rgb(156, 28, 16)').length"
    sides = (
        from_confusion([[9500, 500], [500, 9500]]),
        from_confusion([[9200, 800], [800, 9200]], 0.6),
    )
    for gates, has_red in ((["discrimination"], False), (["calibration"], True)):
        report = audit(*sides, gates=gates)
        assert report.significance["b"]["reject"]
        page = visit(f"{report.save(tmp_path)}/report.html")
        assert bool(page.locator("main *").evaluate_all(red)) == has_red
        assert ("FAIL" in page.inner_text("main")) == has_red


def test_in_print(visit, tmp_path):
    classes = ["top", "second", "third", "end"]
    data = {f"site {i}": simulate(600, 4, 2 - i / 4, i) for i in range(6)}
    run = CPFEProtocol(data, "site 0", 4, classes=classes, n_boot=64).run().save(tmp_path)
    printed = pypdf.PdfReader(io.BytesIO(visit(f"{run}/report.html").pdf()))
    pages = [page.extract_text() for page in printed.pages]
    for number, text in enumerate(pages, 1):
        assert f"Page {number} of {len(pages)}" in text
        # A table has a row for each class, so one that is split leaves its last row behind.
        top, end = (len(re.findall(rf"(?m)^{name} [\d−-]", text)) for name in ("top", "end"))
        assert top == end
    assert sum("\nend " in text for text in pages) > 3
    assert "{" not in pages[-1]


@pytest.mark.parametrize("has_baseline", [False, True])
@pytest.mark.parametrize("width", [320, 375, 870, 1280])
def test_no_status_or_count_is_clipped(visit, tmp_path, width, has_baseline):
    classes = ["normal", "depression", "anxiety", "stress"]
    data = {name: simulate(200, 4, 2, seed) for seed, name in enumerate("ab")}
    audited = partial(CPFEProtocol, data, "a", classes=classes, n_boot=64)
    run = audited(baseline=audited(rows=False).run() if has_baseline else None).run().save(tmp_path)
    page = visit(f"{run}/report.html", width)
    assert "inconclusive" in page.inner_text(".grid")
    # On a phone, a matrix scrolls sideways.
    boxes = ".grid td" + (", .scroll:has(.confusion)" if width > 400 else "")
    clipped = (
        "all => all.filter(box => box.scrollWidth > box.clientWidth).map(box => box.innerText)"
    )
    assert page.locator(boxes).evaluate_all(clipped) == []


def test_users_names_stay_text(visit, tmp_path):
    data = {name: simulate(100, 5, 1, seed) for seed, name in enumerate(AWKWARD)}
    report = CPFEProtocol(data, AWKWARD[0], 5, classes=AWKWARD, n_boot=64).run()
    run = report.save(tmp_path / "out")
    (tmp_path / "notebook.html").write_text(report._repr_html_())
    assert visit(tmp_path / "notebook.html").frames[1].locator(".grid").count() == 1
    for path in (f"{run}/report.html", tmp_path / "out/index.html"):
        page = visit(path)
        assert page.locator("script").count() == 0
        assert all(name in page.inner_text("main") for name in AWKWARD)
    for path in (Path(run, "metrics.csv"), tmp_path / "out/index.csv"):
        with path.open() as file:
            cells = [cell for row in csv.reader(file) for cell in row]
        assert "'=1+1" in cells
        assert not any(cell.startswith("=") for cell in cells)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["notebook.html", "out"]


def test_a_model_runs_report_shows_tokens_and_provenance(visit, tmp_path):
    from cpfe_ray import CPFEReport

    run = CPFEReport.load(ROOT / "tests/samples/format-1").save(tmp_path)
    text = visit(f"{run}/report.html", width=375).inner_text("main")
    for part in (
        "Top tokens",
        "baseline",
        "Reliability",
        "Confusion",
        "four-fifths",
        "Fingerprint",
    ):
        assert part in text


def test_the_index_opens_with_what_got_worse(visit, tmp_path):
    for seed, skill in enumerate((2, 2, 0.2)):
        data = {"a": simulate(3000, 2, 2, seed), "b": simulate(3000, 2, 2, 9)}
        CPFEProtocol(data | {"z": simulate(3000, 2, skill, 8)}, "a", n_boot=64).run().save(tmp_path)
    page = visit(tmp_path / "index.html", width=375)
    assert page.inner_text("h1") == "It fails on z."
    assert "That run changed to reference rows" in page.inner_text("#troubles")
    assert page.locator(".history tbody th").all_inner_texts() == ["z", "a", "b"]
    assert page.locator(".history tr:has(.fail)").count() == 1
    assert page.locator("#marks li").count() == 2
    page.locator("td a").first.click()
    expect(page.locator(".grid")).to_have_count(1, timeout=30_000)


def test_differences_are_drawn_around_zero_and_the_margin(visit, tmp_path):
    old = simulate(2000, 2, 2)
    report = audit(old, rival(old, 2), baseline=audit(old, old, name=AWKWARD[0]))
    visit(run := f"{report.save(tmp_path)}/report.html", width=375)
    page = visit(run)
    assert page.inner_text("h1").startswith(f"Against {AWKWARD[0]}: no worse on a; worse on b: ")
    for row, is_past in zip(
        page.locator(".differences tbody tr").all(), (True, False), strict=True
    ):
        margin, zero, dot = (
            row.locator(part).first.bounding_box()["x"] for part in (".guide", ".zero", ".dot")
        )
        assert (margin < zero, dot < margin) == (True, is_past)


@pytest.mark.parametrize("width", [375, 1280])
def test_the_figures_lead_and_each_curve_marks_two_points(visit, tmp_path, width):
    data = {"a": simulate(4000, 2, 2), "b": simulate(4000, 2, 0.5, 1), "few": simulate(60, 2, 2)}
    report = CPFEProtocol(data, "a", classes=["not_toxic", "toxic"], fpr_max=0.02).run()
    page = visit(f"{report.save(tmp_path)}/report.html", width)
    table = page.locator(".figures").first
    assert table.bounding_box()["y"] < page.locator(".answers").bounding_box()["y"] < 600
    assert table.bounding_box()["width"] <= width
    flagged, y = data["b"]["probs"].argmax(axis=1), data["b"]["y_true"]
    rates = flagged[y == 1].mean(), flagged[y == 0].mean(), y[flagged == 1].mean()
    cells = table.locator("tbody tr").nth(1).locator("td").all_inner_texts()
    assert cells == [f"{each:.0%}" for each in rates]
    assert "it takes 183 labelled not_toxic texts" in page.inner_text("#first")
    assert [page.locator(f"#curves {mark}").count() for mark in (".dot", ".certified")] == [3, 2]
    curve = page.locator("#curves figure").nth(1)
    certified, budget, now = (
        curve.locator(mark).bounding_box()["x"] for mark in (".certified", ".guide", ".dot")
    )
    assert certified < budget < now
