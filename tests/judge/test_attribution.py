"""The attribution status, from overlaps and re-splits that are set by hand."""

from dataclasses import replace

import numpy as np
import pytest

from cpfe_ray.config import Settings
from cpfe_ray.judge.evidence import Evidence, Rules
from cpfe_ray.runs.provenance import Provenance
from cpfe_ray.runs.traffic import StoredTraffic, Survey
from cpfe_ray.stats.tokens import ClassTokens
from cpfe_ray.stats.traffic import measure_traffic
from cpfe_ray.steps.conclude import conclude
from testkit.support import from_confusion, sample_of, summary_of


def tokens(overlap, as_low=0, texts=100):
    """`as_low` of the 999 re-splits overlap no more than the platforms do."""
    resplits = None if overlap is None else np.where(np.arange(999) < as_low, overlap, 0.6)
    return ClassTokens(texts, ["word"], overlap, resplits)


def verdict(by_class, rows=100, platforms=1):
    sample = sample_of(from_confusion(np.diag([100, rows])))
    survey = Survey(StoredTraffic(measure_traffic([(sample.rows, {})], has_positive=False)))
    own = Evidence(summary_of(sample), tokens=by_class, survey=survey)
    rules = Rules("0", ["no", "yes"], Settings(gates=["attribution"]))
    report = {str(number): replace(own) for number in range(platforms + 1)}
    return conclude(report, rules, Provenance(), None, None).platforms[1].axes["attribution"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("by_class", "options", "passed", "status", "reason"),
    [
        ([tokens(0.1), tokens(0.3)], {}, True, "pass", "overlap by 0.20"),
        ([tokens(0.1), tokens(0.2)], {}, False, "fail", "overlap by 0.15"),
        ([tokens(0.1, as_low=49)] * 2, {}, False, "fail", "(limit: 0.2)"),
        ([tokens(0.1, as_low=50)] * 2, {}, False, "inconclusive", "(p = 0.051)"),
        ([tokens(0.1, as_low=9)] * 2, {"platforms": 10}, False, "inconclusive", "(p = 0.01)"),
        ([tokens(0.1)] * 2, {"platforms": 500}, False, "fail", "chance alone gives 0.60"),
        ([tokens(0.5)] * 2, {"rows": 9}, True, "inconclusive", "yes has 9 examples"),
        ([tokens(0.5, texts=9)] * 2, {}, True, "inconclusive", "max_texts is below 10"),
        ([tokens(0.5), tokens(None)], {}, True, "inconclusive", "no overlap to measure for yes"),
        ([tokens(None)] * 2, {}, None, "inconclusive", "no class has scored tokens"),
        (None, {}, None, "inconclusive", "it needs a model"),
    ],
)
def test_status(by_class, options, passed, status, reason):
    found = verdict(by_class, **options)
    assert (found.passed, found.status) == (passed, status)
    assert reason in found.reason
