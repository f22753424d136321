"""Chooses the baseline, and each platform's anchor, among the stored runs of one model name.

A *series* is a run and the later runs that continue it, by giving their own name as `baseline`. An
argument called `runs` holds the runs of one name, newest first.
"""

from collections.abc import Sequence

from cpfe_ray.runs.manifest import Run


def baseline_among(runs: Sequence[Run]) -> Run | None:
    """Return the latest run without a regression, preferring one that evaluated every platform."""
    # Running a failed job again must not turn it green, nor a platform's bad night excuse it.
    good = [run for run in runs if not run.has_regressed]
    return next((run for run in good if run.is_whole), good[0] if good else None)


def series_around(baseline: Run, runs: Sequence[Run]) -> list[Run]:
    """Return the runs of the baseline's series that did not regress, oldest first."""
    series, baselines = [], {baseline.run_id}
    for run in (run for run in runs if not run.has_regressed):
        # A run with a failed platform starts one only if a later run had nothing better to go by.
        starts_one = not run.continues_series and (run.is_whole or run.run_id in baselines)
        if run.continues_series and run.baseline_run:
            baselines.add(run.baseline_run)
        if starts_one or run.continues_series:
            series.append(run)
        if starts_one:
            break
    return series[::-1]


def with_regressed(series: Sequence[Run], runs: Sequence[Run]) -> list[Run]:
    """Return a series with the runs that continued it and regressed, oldest first."""
    later = (run for run in runs if run.run_id > series[0].run_id)
    regressed = (run for run in later if run.continues_series and run.has_regressed)
    return sorted([*series, *regressed], key=lambda run: run.run_id)


def anchors_in(series: Sequence[Run]) -> dict[str, Run]:
    """Return each platform's anchor: its first run, or the last that clearly beat its anchor.

    A run in which the platform's input was in doubt serves only until there is another.
    """
    anchors: dict[str, Run] = {}
    for run in series:
        for name in run.evaluated:
            current = anchors.get(name)
            is_better = current and (name in current.doubted or name in run.new_anchors)
            if current is None or (is_better and name not in run.doubted):
                anchors[name] = run
    return anchors
