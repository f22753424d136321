"""Which executor a run gets."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from cpfe_ray.cluster import session
from cpfe_ray.cluster.executor import Executor
from cpfe_ray.cluster.in_process import InProcess
from cpfe_ray.cluster.on_ray import OnRay
from cpfe_ray.cluster.staging import staged
from cpfe_ray.config import Cluster
from cpfe_ray.data.discover.sources import TableObject
from cpfe_ray.errors import InputError
from cpfe_ray.storage.location import Location

# Where two cores win back Ray's start, at 2,000 replicates; benchmarks.executors measures it.
RAY_PAYS_FROM_BYTES = 170_000_000


@dataclass(frozen=True)
class Demand:
    """What is known of a run's work before any row is read."""

    has_model: bool
    plain_bytes: float  # of plain text that would take as long, at 2,000 replicates
    cache: Location
    needs: Mapping[Location, str]  # what to tell the user if some node cannot see each file


def refuse_in_process(options: Cluster, reason: str) -> None:
    if options.mode == "in_process":
        raise InputError(
            f"{reason}, which needs Ray, and cluster=in_process starts none. Set cluster=embedded."
        )


def refuse_client(options: Cluster, reason: str) -> None:
    if session.is_client(options) and options.mode != "in_process":
        raise InputError(
            f"{reason} needs Ray Data, which cannot run through a ray:// address. Submit the job "
            "with make submit, or run it on a node of the cluster; see docs/operations.md."
        )


def first_rows(dataset: TableObject, options: Cluster) -> pa.Table:
    """Before there is an executor, whose Ray this will be."""
    session.connect(options)
    from cpfe_ray.cluster import given_datasets

    return given_datasets.first_rows(dataset, options)


def runs_in_process(options: Cluster, demand: Demand) -> bool:
    if options.mode == "in_process":
        for key in ("address", "cpus", "actors", "wait_s"):
            if getattr(options, key):
                raise InputError(
                    f"cluster.{key} is a setting of Ray, which cluster=in_process does not start. "
                    "Leave it out, or set cluster=embedded."
                )
        return True
    is_small = not demand.has_model and demand.plain_bytes < RAY_PAYS_FROM_BYTES
    return options.mode == "auto" and is_small and not session.configured_address(options)


@contextmanager
def open_executor(options: Cluster, demand: Demand) -> Iterator[Executor]:
    in_process = runs_in_process(options, demand)
    with staged(demand.cache, bool(session.address(options)) and not in_process) as staging:
        if in_process:
            yield InProcess(staging, options.gpus_per_actor)
        else:
            yield OnRay(options, staging, demand.has_model, demand.needs)
