"""`audit`: the whole job, called from Python."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Any, Literal, overload

import numpy as np

from cpfe_ray import console, job
from cpfe_ray.api.report import CPFEReport
from cpfe_ray.cluster.choice import cluster_settings
from cpfe_ray.cluster.executor import Executor
from cpfe_ray.config import JobConfig, pop_own_thresholds, without_unset
from cpfe_ray.data.discover.sources import TableObject
from cpfe_ray.errors import InputError, listed, quoted
from cpfe_ray.garbage import rarely_collected
from cpfe_ray.report.terminal import show_warnings
from cpfe_ray.runs.stored import StoredRun
from cpfe_ray.steps.plan import Plan, make_plans
from cpfe_ray.steps.publish import publish
from cpfe_ray.storage import runs
from cpfe_ray.storage.location import Location
from cpfe_ray.storage.scratch import scratch

_ONLY_FOR_THE_COMMAND = {
    "suite": "give the platforms as a dict",
    "platform": "give the platforms as a dict",
    "dry_run": "bad input raises InputError before the model runs",
    "fail_on": "read the report's statuses instead",
}


@overload
def audit(
    platforms: Mapping[str, Any],
    reference: str,
    model: Any = None,
    *,
    head: list[Any] | Literal["*"],
    **settings: Any,
) -> dict[str, CPFEReport]: ...
@overload
def audit(
    platforms: Mapping[str, Any],
    reference: str,
    model: Any = None,
    *,
    to_label: int,
    **settings: Any,
) -> CPFEReport | None: ...
@overload
def audit(
    platforms: Mapping[str, Any], reference: str, model: Any = None, **settings: Any
) -> CPFEReport: ...
def audit(
    platforms: Mapping[str, Any], reference: str, model: Any = None, **settings: Any
) -> CPFEReport | dict[str, CPFEReport] | None:
    """Compare each platform with the reference, as the command does.

    `platforms` maps names to data frames or paths. `model` is an object with `classes_` and
    `predict_proba` or `predict`, or any value of the command's `model`; without one, the tables
    hold scores or answers. `settings` are the command's, with a dict for a section:
    `columns={"text": "body"}`. `baseline` may also be what an earlier call returned. Nothing is
    stored unless `output` is given. Bad input raises `InputError`.

    If `head` is a list or "*", it returns a dict of reports by head. With `to_label` and no labels
    yet, it writes the rows to label and returns None.
    """
    if not isinstance(platforms, Mapping):
        raise InputError("platforms must be a dict from names to data frames or paths.")
    if not isinstance(reference, str | int):
        raise InputError(f"reference must be one of the platforms' names ({listed(platforms)}).")
    model = _as_builtin(model)
    settings = {key: _as_builtin(value) for key, value in settings.items()}
    if isinstance(baseline := _stored(settings.get("baseline")), StoredRun):
        settings["baseline"] = baseline.document.model_name
    elif baseline:
        del settings["baseline"]
    elif (named := settings.get("baseline")) and not settings.get("output"):
        _check_is_folder(str(named))
    live = None if isinstance(model, str) else model
    platforms = {str(name): _as_builtin(rows) for name, rows in platforms.items()}
    frames, thresholds = _frames(platforms), pop_own_thresholds(settings, platforms)
    with scratch() as folder, console.heartbeat(), rarely_collected():
        values = _checked(settings) | {"reference": reference}
        values["model"] = model if live is None else None
        entries = {
            name: {"path": str(frames.get(name, rows)), "threshold": thresholds.get(name)}
            for name, rows in platforms.items()
        }
        suite = {"platforms": entries}
        config = JobConfig.checked({"output": str(folder), "suite": suite} | values)
        if config.to_label and "output" not in values:
            raise InputError("to_label writes a file. Give output, the folder for it.")
        plans = make_plans(config, live, frames, baseline)
        with job.executor_of(plans) as executor:
            found = {h: _report(p, executor, "output" in values) for h, p in job.each_head(plans)}
    return found[None] if None in found else {str(h): each for h, each in found.items() if each}


def _stored(baseline: Any) -> StoredRun | dict[str, StoredRun] | None:
    """Return the run of a baseline that is a report, or the runs of a dict of reports by head."""
    if isinstance(baseline, Mapping) and all(isinstance(r, CPFEReport) for r in baseline.values()):
        return {head: report._stored for head, report in baseline.items()}
    return baseline._stored if isinstance(baseline, CPFEReport) else None


def _report(plan: Plan, executor: Executor, is_stored: bool) -> CPFEReport | None:
    if not is_stored:
        plan.shown_config["output"] = None
    with runs.new_run(plan.output) as folder:
        outcome = job.evaluate(plan, executor, folder)
        document, saved = outcome.document, outcome.saved
        console.show_to_label(outcome.to_label)
        if document is None:
            return None
        show_warnings(document)
        checksums = saved.checksums.items()
        files = {name: partial(runs.read_file, folder, name, each) for name, each in checksums}
        if not is_stored:
            in_memory = {name: partial(bytes, read()) for name, read in files.items()}
            return CPFEReport(StoredRun(document, in_memory), saved.examples)
        publish(document, folder, saved.checksums, saved.examples)
    console.say(f"Report: {folder}/report.html")
    stored = StoredRun(document.changed(run_id=folder.name), files)
    return CPFEReport(stored, saved.examples)


def _check_is_folder(baseline: str) -> None:
    if not runs.read_manifest(Location.parse(baseline)):
        raise InputError(
            f"baseline {quoted(baseline, 200)} is no run's folder. Give one, or a CPFEReport; or "
            "give output, in which a name is looked up."
        )


def _as_builtin(value: Any) -> Any:
    """Return a NumPy vector as a list and a path as a string, and anything else as it is."""
    if isinstance(value, np.ndarray) and value.ndim == 1:  # such as a model's classes_
        return value.tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _frames(platforms: Mapping[str, Any]) -> dict[str, TableObject]:
    """Wrap each platform that is not a path in a TableObject. Those with one frame share one."""
    held = {
        id(rows): TableObject("a data frame", partial(lambda rows: rows, rows))
        for rows in platforms.values()
    }
    return {name: held[id(rows)] for name, rows in platforms.items() if not isinstance(rows, str)}


def _checked(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings as the job takes them, or refuse any that only the command has."""
    for key in settings.keys() & _ONLY_FOR_THE_COMMAND.keys():
        raise InputError(f"{key} is a setting of the command alone: {_ONLY_FOR_THE_COMMAND[key]}.")
    return without_unset(settings) | {"cluster": _cluster(settings.get("cluster") or "in_process")}


def _cluster(choice: Any) -> Any:
    """Return the settings for a bundled cluster's name, or for a dict (by default, on Ray)."""
    if isinstance(choice, Mapping):
        return {"mode": "ray", **choice}
    return cluster_settings(str(choice))
