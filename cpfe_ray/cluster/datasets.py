"""Reads the input files as a Ray Dataset."""

import logging
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa
import ray
import ray.data

from cpfe_ray.cluster import resources
from cpfe_ray.cluster.executor import Done
from cpfe_ray.cluster.placement import off_gpu_nodes, off_model_nodes
from cpfe_ray.cluster.supervisor import supervised
from cpfe_ray.cluster.timeouts import NodeTimeout
from cpfe_ray.config import Cluster

_BLOCKS_PER_CPU = 32  # with more items than this, one task takes several
WHOLE_BLOCKS = {"batch_size": None, "batch_format": "pyarrow"}


def mapped(step: Callable[[Any], Any], items: Sequence[Any], options: Cluster) -> Iterator[Done]:
    """Run `step` on every item in Ray Data's tasks, and yield each result as it arrives."""
    with supervised() as supervisor:

        def apply(block: pa.Table) -> pa.Table:
            supervisor.count_attempt()
            results = [pickle.dumps(step(pickle.loads(item.as_py()))) for item in block["item"]]
            nodes = [resources.this_node()] * len(block)
            return pa.table({"index": block["index"], "result": results, "node": nodes})

        blocks = len(items) if options.wait_s else _BLOCKS_PER_CPU * resources.total_cpus()
        # There is no stall timeout here, as one large file may take any time to read.
        dataset = _dataset(items, blocks).map_batches(
            apply, **WHOLE_BLOCKS, **off_gpu_nodes(options)
        )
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
