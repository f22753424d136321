"""Chooses whether a run executes in this process or on Ray, and opens that executor."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from cpfe_ray.cluster import session
from cpfe_ray.cluster.executor import Executor
from cpfe_ray.cluster.in_process import InProcess
from cpfe_ray.cluster.on_ray import OnRay
from cpfe_ray.cluster.staging import staged
from cpfe_ray.config import CONF, Cluster
from cpfe_ray.data.discover.sources import TableObject
from cpfe_ray.errors import InputError, listed, quoted
from cpfe_ray.storage.location import Location

# From this size, Ray's start is worth it, to keep the rows out of the driver and to run all of
# Python's work on every core. See benchmarks.executors.
RAY_PAYS_FROM_BYTES = 170_000_000
# Actors use many cores better than one model's threads do, but take ten seconds or more to start.
RAY_PAYS_FROM_MODEL_SECONDS = 120


@dataclass(frozen=True)
class Demand:
    """The size of a run's work and the files that it needs, as known before any row is read."""

    model_seconds: float | None  # roughly, on one core or GPU; None without a model
    equivalent_bytes: float  # the uncompressed text that would take as long at 2,000 replicates
    cache: Location
    required_files: Mapping[Location, str]  # each with the error for a node that lacks it


def refuse_in_process(options: Cluster, reason: str) -> None:
    """Raise an InputError if Ray is turned off. `reason` says what in the run needs Ray."""
    if options.mode == "in_process":
        raise InputError(
            f"{reason}, which needs Ray, and cluster=in_process starts none. Set cluster=embedded."
        )


def refuse_client(options: Cluster, reason: str) -> None:
    """Raise an InputError if the address is ray://. `reason` names what cannot run there."""
    if session.is_client(options) and options.mode != "in_process":
        raise InputError(
            f"{reason} cannot be used through a ray:// address. Submit the job with make submit, "
            "or run it on a node of the cluster; see docs/reference/operations.md."
        )


def first_rows(dataset: TableObject, options: Cluster) -> pa.Table:
    """Return the first batch of a user's Ray Dataset, on a connection that the executor reuses."""
    session.connect(options)
    from cpfe_ray.cluster import datasets

    return datasets.first_rows(dataset, options)


def runs_in_process(options: Cluster, equivalent_bytes: float, model_seconds: float | None) -> bool:
    """Return whether to run without Ray: if `options` say so, or by default for a small run."""
    if options.mode == "in_process":
        for key in ("address", "actors", "wait_s"):
            if getattr(options, key):
                raise InputError(
                    f"cluster.{key} is a setting of Ray, which cluster=in_process does not start. "
                    "Leave it out, or set cluster=embedded."
                )
        return True
    if options.mode != "auto" or session.configured_address(options):
        return False
    if model_seconds is not None and (options.actors or options.wait_s):
        return False
    is_quick = (model_seconds or 0) < RAY_PAYS_FROM_MODEL_SECONDS
    return is_quick and equivalent_bytes < RAY_PAYS_FROM_BYTES


@contextmanager
def open_executor(options: Cluster, demand: Demand) -> Iterator[Executor]:
    """Yield the run's executor with a staging folder, which is removed afterwards."""
    in_process = runs_in_process(options, demand.equivalent_bytes, demand.model_seconds)
    is_shared = bool(session.address(options)) and not in_process
    with staged(demand.cache, is_shared) as staging:
        if in_process:
            yield InProcess(staging, options.gpus_per_actor, options.cpus)
        else:
            yield OnRay(options, staging, demand.model_seconds is not None, demand.required_files)


def cluster_settings(name: str) -> Any:
    """Return, as a dict, the settings that `cluster=<name>` changes on the command line."""
    from omegaconf import OmegaConf  # here, as workers import this module too

    files = {file.stem: file for file in sorted(CONF.glob("cluster/*.yaml"))}
    if name not in files:
        raise InputError(f"cluster is {quoted(name)}. Give one of {listed(files)}, or a dict.")
    return OmegaConf.to_object(OmegaConf.load(files[name]))
