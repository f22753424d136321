"""Which earlier run the `baseline` setting means."""

from collections.abc import Sequence
from dataclasses import dataclass

from cpfe_ray.config import JobConfig
from cpfe_ray.errors import InputError, first_line, listed, quoted
from cpfe_ray.redaction import redact
from cpfe_ray.report.index import past_runs
from cpfe_ray.report.views import CPFEReport, as_baseline
from cpfe_ray.result.baseline import Baseline
from cpfe_ray.storage import runs
from cpfe_ray.storage.location import Location


@dataclass(frozen=True)
class Comparing:
    """The settings of the step that meets the baseline's rows."""

    baseline: Baseline
    is_beside_cache: bool  # then a cluster's workers can read its files themselves
    threshold: float | None
    n_bins: int
    examples: int


def comparing(
    config: JobConfig, name: str, classes: Sequence[str], given: CPFEReport | None
) -> Comparing | None:
    """`given` stands in for the setting. None where this run is the first of its own baseline."""
    output, folder = Location.parse(config.output), None
    if given is None:
        try:
            folder = _folder(str(config.baseline), name, output)
        except OSError as error:
            raise InputError(redact(f"baseline cannot be read: {first_line(error)}.")) from None
        if folder is None:
            return None
        given = CPFEReport._at(folder)
    is_beside_cache = folder is not None and folder.is_within(output) and not config.cache
    baseline = as_baseline(given, classes)
    return Comparing(baseline, is_beside_cache, config.threshold, config.n_bins, config.examples)


def _folder(baseline: str, own_name: str, output: Location) -> Location | None:
    if runs.read_manifest(place := Location.parse(baseline)):
        return place
    past = past_runs(output)
    named = [run for run in past if run.name == baseline]
    # Running a failed job again must not turn it green, nor a platform's bad night excuse it.
    if good := [run for run in named if not run.has_regressed]:
        return output / "runs" / next((run for run in good if run.is_whole), good[0]).folder
    shown = f"baseline {quoted(baseline, 200)}"
    if named:
        raise InputError(
            f"{shown} failed on regression in all its runs. To compare with one all the same, give "
            f"its folder, such as {output / 'runs' / named[0].folder}."
        )
    if baseline == own_name:
        return None
    names = listed(dict.fromkeys(quoted(run.name, 200) for run in past), 30)
    there = f"The names there are {names}." if past else "It has no runs: audit that model first."
    raise InputError(
        f"{shown} is neither a run's folder (<output>/runs/<run id>) nor the name of a run in "
        f"{output}. {there}"
    )
