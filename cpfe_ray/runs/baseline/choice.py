"""Finds the earlier runs that the `baseline` setting names, and the series of a run's name."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import reduce

from cpfe_ray.config import JobConfig
from cpfe_ray.errors import InputError, first_line, listed, quoted
from cpfe_ray.redaction import redact
from cpfe_ray.runs.baseline.run import Baseline, accepting
from cpfe_ray.runs.manifest import History
from cpfe_ray.runs.series import SERIES_FILE, Series, step
from cpfe_ray.runs.stored import StoredRun
from cpfe_ray.storage import runs
from cpfe_ray.storage.location import Location

_CLOCK_SKEW = timedelta(minutes=10)  # between the machines that share an output


def choose_baseline(
    config: JobConfig,
    history: History,
    name: str,
    classes: Sequence[str],
    given: StoredRun | None,
    command: str | None,
    sweeps_platform: bool,
) -> Baseline | None:
    """Open the baseline, if there is one: the `given` run, or the folder or name in the settings.

    `name` is this run's, and `command` the one that started it. `sweeps_platform` says that a sweep
    varies `platform`, so this run need not have them all.
    """
    output = history.output
    folder, baseline = None if given else output, None
    try:
        if not given and config.baseline and runs.read_manifest(Location.parse(config.baseline)):
            given = StoredRun.open(folder := Location.parse(config.baseline))
        if given:
            series = _series(name, history)[0] if history.has_series(name) else None
            baseline = replace(Baseline.of(given, classes), series=series)
        elif config.baseline == name:
            baseline = _own(name, history, classes)
        else:
            if not config.dry_run:
                refuse_while_failing(name, history, command)
            baseline = _named(config.baseline, history, classes) if config.baseline else None
    except OSError as error:
        raise InputError(redact(f"baseline cannot be read: {first_line(error)}.")) from None
    if baseline and baseline.series is None and "drift" in (config.gates or ()):
        raise InputError(
            f"gates names drift, which is judged only if baseline is the run's own name, "
            f"{quoted(name, 200)}. Give name and baseline the same value."
        )
    return baseline and replace(
        baseline,
        is_beside_cache=folder is not None and folder.is_within(output) and not config.cache,
        examples=config.examples,
        needs_every_row=config.fail_on != "never",
        needs_every_platform=config.fail_on != "never" and not sweeps_platform,
    )


def refuse_lost_heads(baseline: str, heads: Sequence[str], history: History) -> None:
    """Refuse `head=*` if it lacks one of the baseline's heads, as a failure could then vanish."""
    earlier = (r.head for r in history.runs if r.name == f"{baseline}/{r.head}")
    if lost := listed(dict.fromkeys(head for head in earlier if head not in heads)):
        raise InputError(
            f"baseline {quoted(baseline, 200)} has heads that this run lacks ({lost}). Restore "
            "their scores or, if that is meant, list the others with 'head=[...]'."
        )


def refuse_while_failing(name: str, history: History, command: str | None = None) -> None:
    """Refuse a run that would start a series anew, if some failure in that series is unanswered."""
    failures = _series(name, history)[0].failures if history.has_series(name) else []
    if names := listed(dict.fromkeys(each.platform for each in failures), 4):
        folder = history.folder_of(history.named(name)[0])
        raise InputError(
            f"the series {quoted(name, 200)} has been failing on {names} since "
            f"{runs.run_date(failures[0].since)}, and this run would clear that. Give it another "
            f"name, or accept the failure with: {accepting(command, name, folder)}"
        )


def _series(name: str, history: History) -> tuple[Series, str]:
    """Return the state of the series of that name, and the id of the first run that it rests on."""
    # Running a failed comparison again must not turn it green.
    named = [run for run in history.named(name) if run.continues_series or not run.has_regressed]
    opened: list[StoredRun] = []
    before = None
    for run in named:
        if before and run.run_id <= before.last_run:  # a later one may have overlapped the last
            break
        opened.append(StoredRun.open(history.folder_of(run)))
        before = before or Series.stored_in(opened[-1])
        if not run.continues_series and (run.is_whole or SERIES_FILE in opened[-1].files):
            break
    first = opened[-1].document.run_id if opened else ""
    return reduce(step, reversed(opened), before or Series()), first or ""


def _own(name: str, history: History, classes: Sequence[str]) -> Baseline:
    """Return what a run that continues its series is compared with."""
    series, first = _series(name, history)
    _check_history(name, history, first)
    if history.named(name) and not first:
        raise _no_baseline(name, history)
    folders = {run.run_id: history.folder_of(run) for run in history.named(name)}
    return Baseline.continuing(name, series, folders, classes)


def _named(name: str, history: History, classes: Sequence[str]) -> Baseline:
    """Open the latest run of another name that did not regress, preferring one that is whole."""
    usable = (run for run in history.named(name) if not run.has_regressed)
    chosen = max(usable, key=lambda run: run.is_whole, default=None)
    _check_history(name, history, chosen.run_id if chosen else "")
    if chosen is None:
        raise _no_baseline(name, history)
    return Baseline.of(StoredRun.open(history.folder_of(chosen)), classes)


def _check_history(name: str, history: History, since: str) -> None:
    """Refuse a history with a damaged run after the id `since`, or a run dated in the future."""
    unknown, named = f"baseline {quoted(name, 200)} cannot be chosen:", history.named(name)
    if damaged := [folder for folder in history.damaged if folder.name > since]:
        raise InputError(f"{unknown} {runs.damaged_message(damaged[-1])}")
    if named and runs.run_datetime(named[0].run_id) > datetime.now(UTC) + _CLOCK_SKEW:
        raise InputError(
            f"{unknown} its run {history.folder_of(named[0])} is dated in the future. "
            "Correct the clock that is wrong and, if that run's was, remove its folder."
        )


def _no_baseline(name: str, history: History) -> InputError:
    """Return the error for a name that stands for no usable run, with the names that would."""
    shown = f"baseline {quoted(name, 200)}"
    if named := history.named(name):
        return InputError(
            f"{shown} failed on regression in all its runs. To compare with one all the same, give "
            f"its folder, such as {history.folder_of(named[0])}."
        )
    names = listed(dict.fromkeys(quoted(run.name, 200) for run in history.runs), 30)
    there = f"The names there are {names}." if names else "It has no runs: audit that model first."
    return InputError(
        f"{shown} is neither a run's folder (<output>/runs/<run id>) nor the name of a run in "
        f"{history.output}. {there}"
    )
