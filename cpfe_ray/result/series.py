"""Which stored runs a name stands for: its baseline, and each platform's anchor.

Every function takes the runs of one name, newest first.
"""

from collections.abc import Sequence

from cpfe_ray.result.past import Run


def baseline_among(runs: Sequence[Run]) -> Run | None:
    """Return the latest run that did not fail, preferring one that evaluated every platform."""
    # Running a failed job again must not turn it green, nor a platform's bad night excuse it.
    good = [run for run in runs if not run.has_regressed]
    return next((run for run in good if run.is_whole), good[0] if good else None)


def series_around(baseline: Run, runs: Sequence[Run]) -> list[Run]:
    """Return the runs of the baseline's series that did not fail, oldest first."""
    series = []
    for run in (run for run in runs if not run.has_regressed):
        starts_one = not run.continues_series and (run.is_whole or run is baseline)
        if starts_one or run.continues_series:
            series.append(run)
        if starts_one:
            break
    return series[::-1]


def anchors_in(series: Sequence[Run]) -> dict[str, Run]:
    """Return each platform's anchor: its first run, or the last that clearly beat its anchor."""
    anchors: dict[str, Run] = {}
    for run in series:
        for name in run.evaluated:
            if name not in anchors or name in run.new_anchors:
                anchors[name] = run
    return anchors
