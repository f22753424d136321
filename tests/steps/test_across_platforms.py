"""Settings that put rows on both sides or pool platforms are caught, and no others are."""

from pathlib import Path

import pandas as pd
import pytest

from testkit.support import advice_of, score_frame, warnings_of


@pytest.fixture(autouse=True)
def files(score_files, tmp_path):
    """The same three files in plain/, in named/ with a platform column, and as sheets."""
    for folder in ("plain", "named", "mine/suite"):
        (tmp_path / folder).mkdir(parents=True)
    for name, platform in score_files.items():
        frame = score_frame(platform)
        frame.to_csv(tmp_path / f"plain/{name}.csv", index=False)
        frame.assign(platform=name, lang="es").to_csv(tmp_path / f"named/{name}.csv", index=False)
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        for name, platform in score_files.items():
            score_frame(platform).to_excel(book, sheet_name=name, index=False)
    (tmp_path / "plain/_skipped.csv").write_bytes((tmp_path / "a.csv").read_bytes())
    (tmp_path / "link").symlink_to(tmp_path / "plain")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reference", "platforms", "sharing"),
    [
        ("plain/a.csv", "plain", "plain"),
        ("plain", "[plain/b.csv,c.csv]", "b c"),
        ("link", "plain/b.csv", "b"),
        ("a.csv", "[plain/_skipped.csv,b.csv]", "_skipped"),
        ("plain/a.csv", "plain/?.csv", None),
        ("plain/_skipped.csv", "plain", None),
        ("a", "named", None),
    ],
)
def test_paths(cli, reference, platforms, sharing):
    report = cli(f"reference={reference}", f"platform={platforms}").report
    found = [name for name in report.performance if "shared_rows" in warnings_of(report, name)]
    assert found == (sharing.split() if sharing else [])
    for name in found:
        assert (
            "It cannot be judged: it has rows of the reference."
            in advice_of(report, name)["observed"]
        )


@pytest.mark.parametrize(
    ("entries", "is_shared"),
    [
        ("{a: plain, b: plain}", True),
        ("{a: named, whole: {path: named, columns: {platform: false}}}", True),
        ("{a: {path: named, columns: {platform: false}}, b: named}", True),
        ("{a: named, es: {path: named, columns: {platform: lang}}}", True),
        ("{a: {path: book.xlsx, read: {sheet: a}}, b: {path: book.xlsx, read: {sheet: b}}}", False),
        ("{a: named, b: named}", False),
        ("{a: named, b: named/b.csv}", False),
    ],
)
def test_suites_in_a_dry_run(cli, entries, is_shared):
    Path("mine/suite/s.yaml").write_text(f"reference: a\nplatforms: {entries}\n")
    outcome = cli("--config-dir", "mine", "suite=s", "dry_run=true")
    assert (outcome.code, "its own rows" in outcome.text) == (0, is_shared), outcome.text


@pytest.mark.slow
def test_a_platform_column_that_splits_no_file_is_refused(cli):
    table = pd.concat(pd.read_csv(f"{name}.csv").assign(source=name) for name in "bc")
    table.to_csv("all.csv", index=False)
    files = "reference=a.csv", "platform=all.csv"
    cli(*files, "columns.platform=sorce").assert_refused('columns.platform is "sorce"')
    assert list(cli(*files, "columns.platform=Source").report.performance) == ["a", "b", "c"]
