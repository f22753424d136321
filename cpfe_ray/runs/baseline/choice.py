"""Finds the earlier runs that the `baseline` setting names, and the platforms that they require."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from cpfe_ray.config import JobConfig
from cpfe_ray.data.failure import Failure
from cpfe_ray.errors import InputError, first_line, listed, quoted
from cpfe_ray.notice import refusing_doubts
from cpfe_ray.redaction import redact
from cpfe_ray.runs import series
from cpfe_ray.runs.baseline.comparison import EarlierRuns
from cpfe_ray.runs.baseline.run import Baseline
from cpfe_ray.runs.history import History, history_in
from cpfe_ray.runs.manifest import Run
from cpfe_ray.runs.stored import StoredRun
from cpfe_ray.storage import runs
from cpfe_ray.storage.location import Location

_CLOCK_SKEW = timedelta(minutes=10)  # between the machines that share an output


@dataclass(frozen=True)
class ChosenBaseline:
    """A run's baseline, with options such as whether missing rows or platforms are refused."""

    baseline: Baseline
    is_beside_cache: bool  # then a cluster's workers can read its files themselves
    examples: int
    continues_series: bool
    needs_every_row: bool  # with fail_on, lost rows refuse a platform
    needs_every_platform: bool
    series: Sequence[Run]  # the stored runs that this one continues, the oldest first

    def earlier(self, name: str) -> EarlierRuns:
        """Return that platform in the baseline and its anchor, with this run's options set."""
        found = self.baseline.earlier(name)
        return replace(found, needs_every_row=self.needs_every_row, n_worst=self.examples)

    def missing_platforms(self, names: Collection[str], as_given: Collection[str]) -> list[Failure]:
        """Return a failure for each of the baseline's platforms that is not in `names`.

        There are none unless `needs_every_platform` is set, or if `as_given` overrides the doubt.
        """
        doubts = refusing_doubts(
            self.baseline.missing(names) if self.needs_every_platform else (), as_given
        )
        place = f"baseline {quoted(self.baseline.name, 200)}"
        return [Failure.from_doubts(str(each.platform), place, [each]) for each in doubts]


def choose_baseline(
    config: JobConfig,
    name: str,
    classes: Sequence[str],
    given: StoredRun | None,
    sweeps_platform: bool,
) -> ChosenBaseline | None:
    """Open the baseline: the `given` run, or else the folder or name in the settings.

    `name` is this run's model name. Return None if the baseline is that name and has no run yet.
    `sweeps_platform` says that a sweep varies `platform`, so this run need not have them all.
    """
    output, folder = Location.parse(config.output), None
    continues_series = given is None and config.baseline == name
    in_series: list[Run] = []
    try:
        if given is not None:
            baseline = Baseline.of(given, classes)
        elif runs.read_manifest(folder := Location.parse(str(config.baseline))):
            baseline, continues_series = Baseline.of(StoredRun.open(folder), classes), False
        elif named := _named(str(config.baseline), continues_series, output, classes):
            (baseline, in_series), folder = named, output
            if "drift" in (config.gates or ()) and not continues_series:
                raise InputError(
                    f"gates names drift, which is judged only if baseline is the run's own name, "
                    f"{quoted(name, 200)}. Give name and baseline the same value."
                )
        else:
            return None
    except OSError as error:
        raise InputError(redact(f"baseline cannot be read: {first_line(error)}.")) from None
    is_beside_cache = folder is not None and folder.is_within(output) and not config.cache
    is_gate = config.fail_on != "never"
    return ChosenBaseline(
        baseline,
        is_beside_cache,
        config.examples,
        continues_series,
        needs_every_row=is_gate,
        needs_every_platform=is_gate and not sweeps_platform,
        series=in_series,
    )


def _named(
    name: str, is_own: bool, output: Location, classes: Sequence[str]
) -> tuple[Baseline, list[Run]] | None:
    """Open the baseline that a name stands for.

    If it is this run's name, the baseline gets its anchors, and comes with the runs of its series.
    """
    history = history_in(output)
    named = [run for run in history.runs if run.name == name]
    chosen = series.baseline_among(named)
    in_series = series.series_around(chosen, named) if chosen and is_own else []
    since = chosen.run_id if chosen else ""
    if in_series:  # whose first run may be among the damaged ones
        since = "" if in_series[0].continues_series else in_series[0].run_id
    _check_history(name, named, history, since, output)
    if chosen is None:
        if named or not is_own:
            raise _no_baseline(name, named, history, output)
        return None

    def opened(run: Run) -> Baseline:
        return Baseline.of(StoredRun.open(output / "runs" / run.folder), classes, run is not chosen)

    anchors = series.anchors_in(in_series)
    distinct = {run.folder: run for run in (chosen, *anchors.values())}
    stored = {folder: opened(run) for folder, run in distinct.items()}
    counterparts = {each: stored[run.folder].platforms[each] for each, run in anchors.items()}
    baseline = stored[chosen.folder]
    # Where its input was in doubt, the anchor takes the baseline's place.
    trusted = {each: counterparts[each] for each in chosen.doubted if each in counterparts}
    baseline = replace(baseline, platforms=baseline.platforms | trusted, anchors=counterparts)
    return baseline, in_series and series.with_regressed(in_series, named)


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
