"""Large files of scores beside version 0.2, whose code is taken from the git history."""

import compileall
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.command import PLATFORMS, ROOT, median_of, run_command, write_platforms
from benchmarks.common import in_turns, show_ratio
from tests.isolation import keep_ray_on_loopback

RELEASE = "ebaacc3"
SAME_BITS = ("n", "macro_auc", "macro_auc_se", "accuracy")


def compare(release: Path, rows: int, cluster: str, turns: int, target: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        write_platforms(Path(name), [rows // 10] * 10)

        def run(tree: Path):
            measured = run_command(Path(name), *PLATFORMS, f"cluster={cluster}", tree=tree)
            found = measured.report.performance
            results.append([[found[each][key] for key in SAME_BITS] for each in sorted(found)])
            (measured.folder / "reports").rename(Path(name, f"reports-{len(results)}"))
            return measured

        results = []
        runs = in_turns({tree: partial(run, tree) for tree in (ROOT, release)}, turns).values()
    assert all(each == results[0] for each in results)
    show_ratio(f"{rows:,} rows, {cluster}", *map(median_of, runs), target)
    ours, theirs = (median_of(each, "driver_mb") for each in runs)
    print(f"  the driver takes {ours:.0f} MB beside {theirs:.0f} MB = {ours / theirs:.2f}x")


def main() -> None:
    keep_ray_on_loopback()
    with tempfile.TemporaryDirectory() as name:
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", name], input=archive, check=True)
        for tree in (ROOT, Path(name)):  # so that neither pays for compiling
            compileall.compile_dir(tree / "cpfe_ray", quiet=1)
        compare(Path(name), 1_000_000, "in_process", 5, "1.7x")
        compare(Path(name), 10_000_000, "embedded", 3, "1.3x, with at most 1.1x the memory")


if __name__ == "__main__":
    main()
