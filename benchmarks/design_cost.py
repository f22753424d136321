"""The library's time on a million rows with weights and groups, beside a plain sample's."""

import numpy as np

from benchmarks.common import median_seconds, show_ratio
from cpfe_ray import CPFEProtocol
from simulations.designs import REFERENCE


def main() -> None:
    rng = np.random.default_rng(0)
    plain = {name: REFERENCE.draw(rows, rows) for name, rows in (("a", 10_000), ("b", 1_000_000))}
    design = {"sample_weight": rng.uniform(1, 5, 10**6), "groups": rng.integers(10**5, size=10**6)}
    designed = plain | {"b": plain["b"] | design}
    runs = {"plain": plain, "designed": designed}
    seconds = median_seconds(
        {k: lambda d=d: CPFEProtocol(d, "a").run() for k, d in runs.items()}, 5
    )
    show_ratio("a million rows with weights and groups", *reversed(seconds.values()), "1x")


if __name__ == "__main__":
    main()
