"""With the released gates, the statuses against those of version 0.1 itself."""

import json
import pickle

import numpy as np
import pytest

from cpfe_ray import CPFEProtocol
from tests.release import run_in, unpack_release
from tests.support import RELEASED_GATES, simulate

PROGRAM = """
import json, pickle
from cpfe_ray import CPFEProtocol
cases = pickle.load(open("cases.pickle", "rb"))
print(json.dumps([CPFEProtocol(**case).run().deployment_readiness() for case in cases]))
"""


def random_case(seed):
    rng = np.random.default_rng(seed)
    k, skill = int(rng.integers(2, 5)), rng.uniform(0.5, 3)

    def side():
        mix = rng.dirichlet(np.full(k, rng.choice([1, 10, 1000]))) + 1e-6
        rows, change = rng.choice([15, 100, 1000, 6000]), rng.choice([1, 1, 0.7, 0.1])
        drawn = simulate(rows, k, skill * change, rng.integers(10**9), mix / mix.sum())
        logits = np.log(drawn["probs"]) * rng.choice([1, 1, 3]) + rng.normal(
            0, rng.choice([0, 1]), k
        )
        return {"y_true": drawn["y_true"], "logits": logits}

    limits = {
        "delta_auc_pct_max": 10,
        "ece_max": 0.2,
        "disparate_impact_min": 0.6,
        "f1_drop_max": 0.1,
        "tpr_gap_max": 0.2,
        "alpha": 0.2,
    }
    chosen = {key: value for key, value in limits.items() if rng.random() < 0.3}
    data = {name: side() for name in "abcd"[: rng.integers(2, 5)]}
    return {"platform_data": data, "reference": "a", "n_classes": k, "n_boot": 64, **chosen}


def has_rare_class(case, name):
    sides = (case["platform_data"][each]["y_true"] for each in ("a", name))
    return any(np.bincount(labels, minlength=case["n_classes"]).min() < 10 for labels in sides)


@pytest.mark.slow
def test_the_same_platforms_fail_and_all_that_passed_still_pass(tmp_path):
    release = unpack_release(tmp_path / "release")
    if release is None:
        pytest.skip("this checkout has no history")
    cases = [random_case(seed) for seed in range(100)]
    (tmp_path / "cases.pickle").write_bytes(pickle.dumps(cases))
    seen = set()
    for case, released in zip(
        cases, json.loads(run_in(release, tmp_path, "-c", PROGRAM)), strict=True
    ):
        gated, default = (CPFEProtocol(**case, **given).run() for given in (RELEASED_GATES, {}))
        for name, old in released.items():
            new, today = gated.deployment_readiness()[name], default.deployment_readiness()[name]
            for before, now in [(old, new), *((v, new["axes"][k]) for k, v in old["axes"].items())]:
                change = before["status"], now["status"]
                # A rare class no longer hides a failure.
                if not (has_rare_class(case, name) and change == ("inconclusive", "fail")):
                    seen.add(change)
            assert old["ready"] == new["ready"] == today["ready"]
            for axis, verdict in old["axes"].items():
                for key in ("pass", "value", "threshold", "source"):
                    assert verdict[key] == new["axes"][axis][key] == today["axes"][axis][key]
    unchanged = {(status, status) for status in ("pass", "fail", "inconclusive", "not_evaluated")}
    assert seen == unchanged | {("inconclusive", "pass")}
