"""A user's own Ray Dataset, read block by block where Ray puts it."""

import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import ray.data

from cpfe_ray.cluster import resources
from cpfe_ray.cluster.datasets import STALL_SECONDS, WHOLE_BLOCKS, configure
from cpfe_ray.cluster.executor import Crash, Done
from cpfe_ray.cluster.node_wait import Patience
from cpfe_ray.cluster.placement import off_gpu_nodes
from cpfe_ray.cluster.supervisor import supervised
from cpfe_ray.config import Cluster
from cpfe_ray.data.discover.sources import TableObject
from cpfe_ray.data.formats.arrow import BEFORE_CHANGES
from cpfe_ray.data.formats.table import BATCH_ROWS
from cpfe_ray.errors import CodeError, InputError, JobError
from cpfe_ray.user_code import cause_of


def first_rows(held: TableObject, options: Cluster) -> pa.Table:
    with _opened(held, options) as dataset:
        return dataset.take_batch(BATCH_ROWS, batch_format="pyarrow")


def mapped(step: Callable[[pa.Table], Any], held: TableObject, options: Cluster) -> Iterator[Done]:
    with _opened(held, options) as dataset, supervised() as supervisor:
        metadata = _metadata(dataset)

        def apply(block: pa.Table) -> pa.Table:
            supervisor.count_attempt()
            block = block.replace_schema_metadata(metadata or block.schema.metadata)
            return pa.table(
                {"result": [pickle.dumps(step(block))], "node": [resources.this_node()]}
            )

        checked = dataset.map_batches(apply, **WHOLE_BLOCKS, **off_gpu_nodes(options))
        rows = supervisor.rows(checked, Patience(options))
        for index, row in enumerate(rows):
            yield Done(index, pickle.loads(row["result"]), row["node"])


def _metadata(dataset: Any) -> dict[bytes, bytes] | None:
    """It may name the labels. Ray leaves it out of the blocks, and forgets it after most steps."""
    plan = dataset._logical_plan
    by_step = [
        getattr(step.infer_schema(), "metadata", None) for step in plan.dag.post_order_iter()
    ]
    if by_step[-1] and len(plan.sources()) == 1:
        return by_step[-1]
    return next((each | {BEFORE_CHANGES: b""} for each in by_step if each), None)


@contextmanager
def _opened(held: TableObject, options: Cluster) -> Iterator[Any]:
    """Whatever goes wrong with the Dataset is raised as an InputError."""
    resources.check_capacity(options, has_model=False)
    configure(ray.data.DataContext.get_current(), STALL_SECONDS + options.wait_s)
    if not isinstance(dataset := held.rows, ray.data.Dataset):
        raise InputError(
            f"it gave a {type(dataset).__name__}. Return a Ray Dataset, as ray.data.from_pandas "
            "and Ray's readers do."
        )
    configure(dataset.context, STALL_SECONDS + options.wait_s)
    dataset.context.execution_options.preserve_order = True  # so that rows have numbers
    try:
        with resources.plain_errors():
            yield dataset
    except Crash as crash:
        raise CodeError("reading it broke", str(crash)) from None
    except (InputError, JobError):
        raise
    except Exception as error:  # Ray's readers also plan on the driver
        raise CodeError("reading it broke", cause_of(error)) from error
