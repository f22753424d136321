"""Runs the steps that carry rows, which are reading and scoring, as Ray Datasets."""

import logging
import pickle
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import ray
import ray.data

from cpfe_ray.cluster import resources
from cpfe_ray.cluster.executor import Crash, Done, Flow
from cpfe_ray.cluster.placement import off_gpu_nodes, off_model_nodes
from cpfe_ray.cluster.sizing import TASK_CPUS, actor_pool, gpus_per_actor
from cpfe_ray.cluster.supervisor import Supervisor, supervised
from cpfe_ray.cluster.timeouts import NodeTimeout
from cpfe_ray.config import Cluster
from cpfe_ray.errors import InputError, first_line

STALL_SECONDS = 1800  # long enough to download and load a large model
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
        for row in supervisor.rows(dataset, NodeTimeout(options)):
            yield Done(row["index"], pickle.loads(row["result"]), row["node"])


def streamed(flow: Flow, bundles: Sequence[Sequence[Any]], options: Cluster) -> Iterator[Done]:
    """Send every bundle through a loading task, a model actor and a storing task, and yield each
    result as it arrives.
    """
    resources.check_capacity(options, has_model=True)
    try:
        ray.cloudpickle.dumps(flow)
    except Exception as error:  # pickling a user's object can raise anything
        raise InputError(
            f"the model cannot be sent to Ray's workers: {first_line(error)}. Name a function that "
            "makes it, as package.module:name, or run in process."
        ) from None
    nodes = resources.worker_nodes()
    # Otherwise an autoscaler would start GPU nodes for actors that use no GPU.
    spares_model_nodes = options.wait_s and not gpus_per_actor(options, nodes.values())
    if spares_model_nodes:
        nodes = resources.task_nodes()
    pool = actor_pool(options, flow.parameters, nodes.values(), resources.free_resources(nodes))
    size, loaders = min(pool.size, len(bundles)), pool.loaders(sum(map(len, bundles)))
    with supervised() as supervisor:
        dataset = (
            _dataset(bundles, len(bundles))
            .map_batches(
                _load,
                fn_args=(flow.load, supervisor),
                compute=ray.data.TaskPoolStrategy(size=loaders),
                num_cpus=TASK_CPUS,
                **WHOLE_BLOCKS,
            )
            .map_batches(
                ModelActor,
                fn_constructor_args=(flow, pool.gpus, supervisor),
                batch_size=1,
                batch_format="pyarrow",
                compute=ray.data.ActorPoolStrategy(
                    size=size, max_tasks_in_flight_per_actor=2 if pool.gpus else 1
                ),
                num_cpus=pool.reserved_cpus,
                num_gpus=pool.gpus,
                memory=pool.reserved_memory or None,
                runtime_env={"env_vars": {"OMP_NUM_THREADS": str(max(int(pool.cores), 1))}},
            )
            .map_batches(
                _store,
                fn_args=(flow.store, supervisor),
                compute=ray.data.TaskPoolStrategy(size=max(size, loaders)),
                num_cpus=TASK_CPUS,
                **WHOLE_BLOCKS,
            )
        )
        if spares_model_nodes:
            keep_off_model_nodes(dataset)
        node_timeout = NodeTimeout(options, actor_resource="GPU" if pool.gpus else "CPU")
        for row in supervisor.rows(dataset, node_timeout, STALL_SECONDS + options.wait_s):
            yield Done(row["index"], pickle.loads(row["result"]), row["node"], row["device"])


def _load(block: pa.Table, load: Callable[[Any], pa.Table], supervisor: Supervisor) -> pa.Table:
    supervisor.count_attempt()
    return with_rows(block, load(pickle.loads(block["item"][0].as_py())))


def _store(block: pa.Table, store: Callable[..., Any], supervisor: Supervisor) -> pa.Table:
    supervisor.count_attempt()
    result = store(pickle.loads(block["item"][0].as_py()), rows_of(block))
    return block.drop_columns(["item", "rows"]).append_column("result", [[pickle.dumps(result)]])


class ModelActor:
    """A Ray actor that holds one copy of the model, and runs it on one bundle at a time."""

    def __init__(self, flow: Flow, gpus: float, supervisor: Supervisor) -> None:
        supervisor.enrol()
        self._flow, self._node = flow, resources.this_node()
        self._start = partial(flow.start, gpus, supervisor.pulse)
        self._is_restarted = ray.get_runtime_context().was_current_actor_reconstructed
        self._device: str | None = None

    def __call__(self, block: pa.Table) -> pa.Table:
        # These two checks are not in __init__, as Ray loses the cause of an error raised there.
        if self._is_restarted:
            raise Crash("The actor that ran the model died, as when memory runs out")
        self._device = self._device or self._start()
        block = block.append_column("node", [[self._node]]).append_column(
            "device", [[self._device]]
        )
        return with_rows(block.drop_columns("rows"), self._flow.run(rows_of(block)))


def with_rows(block: pa.Table, rows: pa.Table) -> pa.Table:
    """Return a one-row block with a bundle's rows nested in its `rows` column, without a copy.

    Ray demands a fixed batch size of an actor with a GPU. With one bundle to a row, the order in
    which blocks arrive cannot change the model's batches, and so the last bits of its scores.
    """
    nested = pa.LargeListArray.from_arrays([0, len(rows)], rows.to_struct_array().combine_chunks())
    return block.append_column("rows", nested)


def rows_of(block: pa.Table) -> pa.Table:
    """Return the bundle's rows that `with_rows` nested in a block."""
    return pa.Table.from_struct_array(block["rows"][0].values)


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
