"""Runs a step in Ray Data: on each input file, or on each block of a user's own Dataset."""

import logging
import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import ray
import ray.data

from cpfe_ray.cluster import resources
from cpfe_ray.cluster.executor import Crash, Done, Step
from cpfe_ray.cluster.placement import off_gpu_nodes, off_model_nodes
from cpfe_ray.cluster.supervisor import STALL_SECONDS, NodeTimeout, supervised
from cpfe_ray.config import Cluster
from cpfe_ray.data.discover.sources import TableObject
from cpfe_ray.data.formats.arrow import STALE_METADATA_KEY
from cpfe_ray.data.formats.table import BATCH_ROWS
from cpfe_ray.errors import CodeError, InputError, JobError
from cpfe_ray.user_code import cause_of

_BLOCKS_PER_CPU = 32  # with more items than this, one task takes several
WHOLE_BLOCKS = {"batch_size": None, "batch_format": "pyarrow"}


def mapped(step: Step, items: Sequence[Any], options: Cluster) -> Iterator[Done]:
    """Run `step` on every item in Ray Data's tasks, and yield each result as it arrives."""
    with supervised() as supervisor:

        def apply(block: pa.Table) -> pa.Table:
            supervisor.count_attempt()
            results = [pickle.dumps(step(pickle.loads(item.as_py()))) for item in block["item"]]
            nodes = [resources.this_node()] * len(block)
            return pa.table({"index": block["index"], "result": results, "node": nodes})

        blocks = len(items) if options.wait_s else _BLOCKS_PER_CPU * resources.total_cpus()
        # There is no stall timeout here, as one large file may take any time to read.
        placed = WHOLE_BLOCKS | off_gpu_nodes(options)
        dataset = _dataset(items, blocks).map_batches(apply, **placed)
        keep_off_model_nodes(dataset)
        # Ray Data's budget leaves cores idle between short tasks. Only an autoscaler needs it.
        dataset.context.op_resource_reservation_enabled = bool(options.wait_s)
        for row in supervisor.rows(dataset, NodeTimeout(options)):
            yield Done(row["index"], pickle.loads(row["result"]), row["node"])


def configure(context: Any, stall_seconds: float) -> None:
    """Make Ray Data quiet, have it raise a step's own error, and set its timeout (-1 for none)."""
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    context.enable_progress_bars = False
    context.raise_original_map_exception = True
    context.execution_no_progress_timeout_s = stall_seconds


def keep_off_model_nodes(dataset: Any) -> None:
    """Keep all of a Dataset's work off the nodes that are reserved for model actors.

    Ray Data asks an autoscaler for nodes by this selector alone, and ignores those of its tasks.
    """
    execution = dataset.context.execution_options
    execution.label_selector = off_model_nodes() | (execution.label_selector or {})


def _dataset(items: Sequence[Any], blocks: int) -> Any:
    """Return a Dataset with one row for each pickled item, in at most `blocks` blocks."""
    # Ray's own timeout is off, as it sees progress only when a whole block is finished.
    configure(ray.data.DataContext.get_current(), stall_seconds=-1)
    rows: list[dict[str, Any]] = [
        {"index": index, "item": pickle.dumps(item)} for index, item in enumerate(items)
    ]
    # The largest items come first, so deal them round the blocks like cards.
    rows.sort(key=lambda row: row["index"] % blocks)
    return ray.data.from_items(rows, override_num_blocks=min(blocks, len(rows)))


def first_rows(source: TableObject, options: Cluster) -> pa.Table:
    with _opened(source, options) as dataset:
        return dataset.take_batch(BATCH_ROWS, batch_format="pyarrow")


def mapped_blocks(step: Step, source: TableObject, options: Cluster) -> Iterator[Done]:
    """Run `step` on every block of the Dataset, and yield the results in the Dataset's order."""
    with _opened(source, options) as dataset, supervised() as supervisor:
        metadata = _metadata(dataset)

        def apply(block: pa.Table) -> pa.Table:
            supervisor.count_attempt()
            block = block.replace_schema_metadata(metadata or block.schema.metadata)
            result = pickle.dumps(step(block))
            return pa.table({"result": [result], "node": [resources.this_node()]})

        checked = dataset.map_batches(apply, **WHOLE_BLOCKS, **off_gpu_nodes(options))
        rows = supervisor.rows(checked, NodeTimeout(options))
        for index, row in enumerate(rows):
            yield Done(index, pickle.loads(row["result"]), row["node"])


def _metadata(dataset: Any) -> dict[bytes, bytes] | None:
    """Return the Arrow metadata of the Dataset's source, which may hold the labels' names.

    Ray leaves it out of the blocks, and drops it from the schema after most transformations. In
    that case it is marked BEFORE_CHANGES, as the names may no longer fit the labels.
    """
    plan = dataset._logical_plan  # private, but Ray has no public way to see earlier steps
    steps = plan.dag.post_order_iter()
    by_step = [getattr(step.infer_schema(), "metadata", None) for step in steps]
    if by_step[-1] and len(plan.sources()) == 1:
        return by_step[-1]
    return next((each | {STALE_METADATA_KEY: b""} for each in by_step if each), None)


@contextmanager
def _opened(source: TableObject, options: Cluster) -> Iterator[Any]:
    """Yield the user's Dataset, ready to run. Any failure in reading it becomes an InputError."""
    resources.check_capacity(options, has_model=False)
    configure(ray.data.DataContext.get_current(), STALL_SECONDS + options.wait_s)
    if not isinstance(dataset := source.rows, ray.data.Dataset):
        raise InputError(
            f"it gave a {type(dataset).__name__}. Return a Ray Dataset, as ray.data.from_pandas "
            "and Ray's readers do."
        )
    configure(dataset.context, STALL_SECONDS + options.wait_s)
    keep_off_model_nodes(dataset)
    dataset.context.execution_options.preserve_order = True  # so that row numbers are repeatable
    try:
        with resources.translated_errors():
            yield dataset
    except Crash as crash:
        raise CodeError("reading it broke", str(crash)) from None
    except (InputError, JobError):
        raise
    except Exception as error:  # Ray's readers run code on the driver, which can raise anything
        raise CodeError("reading it broke", cause_of(error)) from error
