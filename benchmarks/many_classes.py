"""The library's time and memory on 200,000 rows of 1,000 classes, against 20,000 as the reference.

Run as `python -m benchmarks.many_classes plain`, or with `designed` for weights and groups.
"""

import resource
import sys
import time

import numpy as np

from cpfe_ray import CPFEProtocol

CLASSES = 1000


def platform(rows: int, seed: int, is_designed: bool) -> dict[str, np.ndarray]:
    """Works in place, so that the peak of memory is the audit's and not this function's."""
    rng = np.random.default_rng(seed)
    labels, scores = rng.integers(CLASSES, size=rows), rng.standard_normal((rows, CLASSES))
    scores[np.arange(rows), labels] += 3.8
    scores *= 3
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=1, keepdims=True)
    design = {
        "sample_weight": rng.uniform(1, 5, rows),
        "groups": rng.integers(rows // 50, size=rows),
    }
    return {"y_true": labels, "probs": scores} | (design if is_designed else {})


def main(kind: str = "plain") -> None:
    data = {"a": platform(20_000, 0, kind != "plain"), "b": platform(200_000, 1, kind != "plain")}
    start = time.process_time()
    report = CPFEProtocol(data, "a").run()
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    rows = data["b"]
    right = rows["probs"].argmax(axis=1) == rows["y_true"]
    expected = np.average(right, weights=rows.get("sample_weight"))
    np.testing.assert_allclose(report.performance["b"]["accuracy"], expected)
    print(f"{kind}: {seconds:.0f} CPU-seconds, and {peak / 1e6:.1f} GB with the caller's 1.8")


if __name__ == "__main__":
    main(*sys.argv[1:])
