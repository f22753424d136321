"""How much memory the tasks of one platform may take, which Ray's scheduler is told."""

from cpfe_ray.config import MAX_CLASSES_WITH_A_DESIGN
from cpfe_ray.data.failure import Failure
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.data.validate.design_columns import too_many_classes

_WORKER_BYTES, _MEMORY_STEP = 400 << 20, 128 << 20


def summary_memory(n_rows: int, n_classes: int) -> int:
    """Bytes that summarising a platform may take. Ray's scheduler is told this."""
    return _with_worker(n_rows * (80 + 28 * n_classes))


def versus_memory(n_rows: int, baseline_rows: int, n_classes: int) -> int:
    return _with_worker(n_rows * (260 + 32 * n_classes) + baseline_rows * (100 + 24 * n_classes))


def replicate_memory(n_rows: int, n_classes: int) -> int:
    return _with_worker(n_rows * (72 + 4 * n_classes))


def _with_worker(data_bytes: int) -> int:
    # In steps, because Ray leases workers separately for each distinct request.
    return -(-(_WORKER_BYTES + data_bytes) // _MEMORY_STEP) * _MEMORY_STEP


def too_large(platform: PlatformRows, n_classes: int, memory: float) -> Failure | None:
    if n_classes > MAX_CLASSES_WITH_A_DESIGN and not platform.is_plain:
        return platform.failure(too_many_classes(n_classes))
    need = memory_for(platform, n_classes)
    if need <= memory:
        return None
    return platform.failure(
        f"its {platform.tally.rows:,} rows need {need / 2**30:.1f} GiB on one worker, and the "
        f"largest node offers {memory / 2**30:.1f} GiB. Sample the platform, or add a larger node."
    )


def memory_for(platform: PlatformRows, n_classes: int) -> int:
    return summary_memory(platform.tally.rows * (1 if platform.is_plain else 3), n_classes)
