"""How much memory the tasks of one platform may take, which Ray's scheduler is told."""

from collections.abc import Iterable

from cpfe_ray.data.failure import Failure
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.limits import MAX_SEARCHED_ROWS

_WORKER_BYTES, _MEMORY_STEP = 400 << 20, 128 << 20


def evaluation_memory(platform: PlatformRows, n_classes: int, earlier_rows: int = 0) -> int:
    """Return the bytes that evaluating a platform may take, with `earlier_rows` to compare with."""
    rows = platform.tally.rows
    alone = summary_memory(rows if platform.is_plain else 3 * rows, n_classes)
    return max(alone, matching_memory(rows, earlier_rows, n_classes)) if earlier_rows else alone


def matching_memory(n_rows: int, earlier_rows: int, n_classes: int) -> int:
    """Return the bytes that comparing a platform's rows with an earlier run's may take."""
    return _with_worker(n_rows * (260 + 32 * n_classes) + earlier_rows * (100 + 24 * n_classes))


def summary_memory(n_rows: int, n_classes: int) -> int:
    return _with_worker(n_rows * (80 + 28 * n_classes))


def search_memory(platform: PlatformRows, n_classes: int) -> int:
    """Return the bytes that the search for a platform's weak spots may take."""
    row_bytes = sum(shard.size for shard in platform.shards) // platform.tally.staged
    n_rows = min(platform.tally.rows, MAX_SEARCHED_ROWS)
    return _with_worker(n_rows * (4 * row_bytes + 32 * n_classes))


def holding_memory(platforms: Iterable[PlatformRows], n_classes: int = 0) -> int:
    """Return the bytes that a task may take to hold the ids and scores of any one platform."""
    most_rows = max((platform.tally.staged for platform in platforms), default=0)
    return _with_worker(most_rows * (100 + 24 * n_classes))


def replicate_memory(n_rows: int, n_classes: int) -> int:
    return _with_worker(n_rows * (72 + 4 * n_classes))


def _with_worker(data_bytes: int) -> int:
    # In steps, because Ray leases workers separately for each distinct request.
    return -(-(_WORKER_BYTES + data_bytes) // _MEMORY_STEP) * _MEMORY_STEP


def too_large(platform: PlatformRows, n_classes: int, memory: float) -> Failure | None:
    """Return a failure if evaluating the platform would need more than `memory` bytes."""
    need = evaluation_memory(platform, n_classes)
    if need <= memory:
        return None
    return platform.failure(
        f"its {platform.tally.rows:,} rows need {need / 2**30:.1f} GiB on one worker, and the "
        f"largest node offers {memory / 2**30:.1f} GiB. Sample the platform, or add a larger node."
    )
