"""The library beside fairscope, on one core, warm."""

import os

import numpy as np
from fairscope import nlp as fairscope

import cpfe_ray
from benchmarks.common import show_ratio, timed
from simulations.verdicts import BALANCED
from testkit.public_data import study

PEER_REPLICATES = 10
REPEATS = 500  # about half a minute, like the peer's one call, so that both meet the same drift


def main() -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    data = study()
    sides = [values for platform in data.values() for values in platform.values()]
    cpfe_ray.CPFEProtocol(data, "reddit", 4).run()

    ours, a = timed(lambda: cpfe_ray.bootstrap_macro_auc_test(*sides, random_state=0), REPEATS)
    theirs, b = timed(lambda: fairscope.bootstrap_macro_auc_test(*sides, random_state=0))
    np.testing.assert_allclose(a["delta"], b["delta"])
    np.testing.assert_allclose(a["se"], b["se"], rtol=0.06)
    show_ratio("bootstrap, study data", ours, theirs, "300x")

    ours, report = timed(lambda: cpfe_ray.CPFEProtocol(data, "reddit", 4).run(), REPEATS)
    theirs, peer = timed(lambda: fairscope.CPFEProtocol(data, "reddit", 4).run())
    for key, value in peer.performance["twitter"].items():
        np.testing.assert_allclose(report.performance["twitter"][key], value)
    show_ratio("whole protocol, study data", ours, theirs, "100x")

    sides = [values for seed in (0, 1) for values in BALANCED.draw(1_000_000, seed).values()]
    ours, a = timed(lambda: cpfe_ray.bootstrap_macro_auc_test(*sides, random_state=0), 3)
    # Two run lengths separate the peer's fixed cost from its cost a replicate.
    fixed, _ = timed(lambda: fairscope.bootstrap_macro_auc_test(*sides, 2, 0))
    longer, b = timed(lambda: fairscope.bootstrap_macro_auc_test(*sides, 2 + PEER_REPLICATES, 0))
    np.testing.assert_allclose(a["delta"], b["delta"])
    np.testing.assert_allclose(a["se"], b["se"], rtol=0.6)  # the peer's rests on 12 replicates
    theirs = fixed + (longer - fixed) / PEER_REPLICATES * 1998
    show_ratio("bootstrap, 1,000,000 x 4 a side (peer scaled)", ours, theirs, "200x")


if __name__ == "__main__":
    main()
