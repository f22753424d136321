"""Finds the earlier runs that the `baseline` setting names."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from cpfe_ray.config import JobConfig
from cpfe_ray.errors import InputError, first_line, listed, quoted
from cpfe_ray.redaction import redact
from cpfe_ray.runs.baseline.run import Baseline
from cpfe_ray.runs.history import History, history_in
from cpfe_ray.runs.manifest import Run
from cpfe_ray.runs.series import Series
from cpfe_ray.runs.stored import StoredRun
from cpfe_ray.storage import runs
from cpfe_ray.storage.location import Location

_CLOCK_SKEW = timedelta(minutes=10)  # between the machines that share an output


def choose_baseline(
    config: JobConfig,
    name: str,
    classes: Sequence[str],
    given: StoredRun | None,
    sweeps_platform: bool,
) -> Baseline | None:
    """Open the baseline: the `given` run, or else the folder or name in the settings.

    `name` is this run's model name. Return None if the baseline is that name and has no run yet.
    `sweeps_platform` says that a sweep varies `platform`, so this run need not have them all.
    """
    output, folder = Location.parse(config.output), None
    try:
        if given is not None:
            baseline = Baseline.of(given, classes)
        elif runs.read_manifest(folder := Location.parse(str(config.baseline))):
            baseline = Baseline.of(StoredRun.open(folder), classes)
        elif named := _named(str(config.baseline), config.baseline == name, output, classes):
            baseline, folder = named, output
            if "drift" in (config.gates or ()) and baseline.series is None:
                raise InputError(
                    f"gates names drift, which is judged only if baseline is the run's own name, "
                    f"{quoted(name, 200)}. Give name and baseline the same value."
                )
        else:
            return None
    except OSError as error:
        raise InputError(redact(f"baseline cannot be read: {first_line(error)}.")) from None
    return replace(
        baseline,
        is_beside_cache=folder is not None and folder.is_within(output) and not config.cache,
        examples=config.examples,
        needs_every_row=config.fail_on != "never",
        needs_every_platform=config.fail_on != "never" and not sweeps_platform,
    )


def _named(name: str, is_own: bool, output: Location, classes: Sequence[str]) -> Baseline | None:
    """Open the baseline that a name stands for. If it is this run's name, it gets its anchors."""
    history = history_in(output)
    named = [run for run in history.runs if run.name == name]
    series = Series.after(reversed(named))
    chosen, earliest_needed = series.baseline, series.first if is_own else series.baseline
    _check_history(name, named, history, earliest_needed.run_id if earliest_needed else "", output)
    if chosen is None:
        if named or not is_own:
            raise _no_baseline(name, named, history, output)
        return None

    def opened(run: Run) -> Baseline:
        return Baseline.of(StoredRun.open(output / "runs" / run.folder), classes, run is not chosen)

    if not is_own:
        return opened(chosen)
    anchors = {each: state.anchor for each, state in series.platforms.items() if state.anchor}
    distinct = {run.folder: run for run in (chosen, *anchors.values())}
    stored = {folder: opened(run) for folder, run in distinct.items()}
    counterparts = {each: stored[run.folder].platforms[each] for each, run in anchors.items()}
    baseline = stored[chosen.folder]
    # Where its input was in doubt, the anchor takes the baseline's place.
    trusted = {each: counterparts[each] for each in chosen.doubted if each in counterparts}
    platforms = baseline.platforms | trusted
    return replace(baseline, platforms=platforms, anchors=counterparts, series=series)


def _check_history(
    name: str, named: Sequence[Run], history: History, since: str, output: Location
) -> None:
    """Refuse to choose a baseline by name from a history that cannot be trusted.

    That is so if a run later than the id `since` is damaged, or if the name's latest run is dated
    in the future.
    """
    unknown = f"baseline {quoted(name, 200)} cannot be chosen:"
    if damaged := [folder for folder in history.damaged if folder.name > since]:
        raise InputError(f"{unknown} {runs.damaged_message(damaged[-1])}")
    if named and runs.run_datetime(named[0].run_id) > datetime.now(UTC) + _CLOCK_SKEW:
        raise InputError(
            f"{unknown} its run {output / 'runs' / named[0].folder} is dated in the future. "
            "Correct the clock that is wrong and, if that run's was, remove its folder."
        )


def _no_baseline(name: str, named: Sequence[Run], history: History, output: Location) -> InputError:
    """Return the error for a name that stands for no usable run, with the names that would."""
    shown = f"baseline {quoted(name, 200)}"
    if named:
        return InputError(
            f"{shown} failed on regression in all its runs. To compare with one all the same, give "
            f"its folder, such as {output / 'runs' / named[0].folder}."
        )
    names = listed(dict.fromkeys(quoted(run.name, 200) for run in history.runs), 30)
    there = f"The names there are {names}." if names else "It has no runs: audit that model first."
    return InputError(
        f"{shown} is neither a run's folder (<output>/runs/<run id>) nor the name of a run in "
        f"{output}. {there}"
    )
