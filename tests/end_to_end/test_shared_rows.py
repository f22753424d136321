"""A platform that is read from the reference's own rows is warned of, and no other is."""

from pathlib import Path

import pytest

from tests.support import score_frame


@pytest.fixture(autouse=True)
def files(score_files, tmp_path):
    """The same three files twice: in plain/ as they are, and in named/ with a platform column."""
    for folder in ("plain", "named", "mine/suite"):
        (tmp_path / folder).mkdir(parents=True)
    for name, platform in score_files.items():
        frame = score_frame(platform)
        frame.to_csv(tmp_path / f"plain/{name}.csv", index=False)
        frame.assign(platform=name).to_csv(tmp_path / f"named/{name}.csv", index=False)
    (tmp_path / "plain/_skipped.csv").write_bytes((tmp_path / "a.csv").read_bytes())
    (tmp_path / "link").symlink_to(tmp_path / "plain")


@pytest.mark.parametrize(
    ("reference", "platforms", "sharing"),
    [
        ("plain/a.csv", "plain", "plain"),
        ("plain", "[plain/b.csv,c.csv]", "b"),
        ("link", "plain/b.csv", "b"),
        ("plain/a.csv", "plain/*.csv", None),
        ("plain/_skipped.csv", "plain", None),
        ("a", "named", None),
    ],
)
def test_paths(cli, reference, platforms, sharing):
    report = cli(f"reference={reference}", f"platform={platforms}").report.to_dict()
    found = [each["message"] for each in report["warnings"] if each["kind"] == "shared_rows"]
    assert [f'on "{sharing}",' in message for message in found] == ([True] if sharing else [])


@pytest.mark.parametrize(
    ("entries", "is_shared"),
    [
        ("{a: plain, b: plain}", True),
        ("{a: named, whole: {path: named, columns: {platform: false}}}", True),
        ("{a: named, b: named}", False),
        ("{a: named, b: named/b.csv}", False),
    ],
)
def test_suites_in_a_dry_run(cli, entries, is_shared):
    Path("mine/suite/s.yaml").write_text(f"reference: a\nplatforms: {entries}\n")
    outcome = cli("--config-dir", "mine", "suite=s", "dry_run=true")
    assert (outcome.code, "are also evaluated" in outcome.text) == (0, is_shared), outcome.text
