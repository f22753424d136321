"""How the library's time grows with the classes, on 200,000 rows against a reference of 20,000."""

import resource
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np

from benchmarks.common import in_turns, timed
from cpfe_ray import CPFEProtocol

CLASSES = (20, 200, 1000)


def platform(rows: int, classes: int, seed: int, has_groups: bool) -> dict[str, np.ndarray]:
    """Works in place, so that the peak of memory is the audit's and not this function's."""
    rng = np.random.default_rng(seed)
    labels, scores = rng.integers(classes, size=rows), rng.standard_normal((rows, classes))
    scores[np.arange(rows), labels] += 3.8
    scores *= 3
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=1, keepdims=True)
    design = {
        "sample_weight": rng.uniform(1, 5, rows),
        "groups": rng.integers(rows // 50, size=rows),
    }
    return {"y_true": labels, "probs": scores} | (design if has_groups else {})


def audit(classes: int, has_groups: bool) -> tuple[float, float]:
    """The seconds, once warm, and the peak of memory in GB."""
    small = {name: platform(2000, 4, seed, has_groups) for seed, name in enumerate("ab")}
    CPFEProtocol(small, "a").run()
    reference, rows = (
        platform(20_000, classes, 0, has_groups),
        platform(200_000, classes, 1, has_groups),
    )
    seconds, report = timed(lambda: CPFEProtocol({"a": reference, "b": rows}, "a").run())
    right = rows["probs"].argmax(axis=1) == rows["y_true"]
    expected = np.average(right, weights=rows.get("sample_weight"))
    np.testing.assert_allclose(report.performance["b"]["accuracy"], expected)
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def in_new_process(*arguments) -> tuple[float, float]:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(audit, *arguments).result()


def main() -> None:
    for has_groups in (False, True):
        runs = in_turns({k: partial(in_new_process, k, has_groups) for k in CLASSES}, 3)
        medians = {k: np.median(each, axis=0) for k, each in runs.items()}
        for k, (seconds, peak) in medians.items():
            print(
                f"{k:,} classes, {'with groups' if has_groups else 'plain'}: {seconds:.1f} s = "
                f"{seconds / medians[CLASSES[0]][0]:.1f}x (target at most {k // CLASSES[0]}x), "
                f"in {peak:.1f} GB"
            )


if __name__ == "__main__":
    main()
