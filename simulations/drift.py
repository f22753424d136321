"""How often drift is called where there is none, and caught where there is, beside Evidently.

Run as `python -m simulations.drift`, or name parts: whole_reports, on_the_limit, creep, words,
beside_evidently. The last needs `make evidently`. Every platform is judged as one of 20.

The first night flags 4% of its texts. `on_the_limit` has 50,000 rows a night. `beside_evidently`
gives both tools the same nights, which `drift_nights.CASES` lists with their numbers of trials.
`words` compares random halves of the public sentiment texts, 400 times.
"""

import json
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from cpfe_ray.config import Settings
from cpfe_ray.judge.axes.drift import Drift
from cpfe_ray.judge.evidence import Evidence
from cpfe_ray.judge.gates import judge_axis
from cpfe_ray.judge.pair import Pair
from cpfe_ray.runs.traffic import Past, StoredTraffic, Survey
from cpfe_ray.stats.predictions import EMPTY, Predictions
from cpfe_ray.stats.summary import Sizes
from cpfe_ray.stats.traffic import Traffic, measure_traffic
from cpfe_ray.stats.word_table import count_words
from simulations.drift_nights import CASES, Case, night
from simulations.weak_spots import real_texts
from testkit.populations import shown, trials
from testkit.support import ROOT

PLATFORMS = 20
STATUSES = {"drifted": "fail", "inconclusive": "inconclusive", "steady": "pass"}
_ANY = Sizes(np.ones(2), None)
# Four checks on each platform, and seven of the reference against its baseline.
REPORT = Pair(_ANY, _ANY, ["0", "1"], Settings(positive="1"), 0, 4 * PLATFORMS + 7, "monitored")


def traffic(
    scores: np.ndarray, groups: np.ndarray | None = None, busiest: float | None = None
) -> Traffic:
    labels = np.full(len(scores), EMPTY)
    rows = Predictions.from_scores(labels, scores[:, None], "probs", groups=groups)
    return measure_traffic([(rows, {})], True, busiest)


def status(before: Traffic, now: Traffic) -> str:
    survey = Survey(StoredTraffic(now), Past("", StoredTraffic(before)))
    pair = replace(REPORT, evidence=Evidence(survey=survey))
    return judge_axis(pair, Drift().assess(pair)).status


def in_groups(
    rows: int, n_groups: int, flagged: float, seed: list[int], busiest: float | None
) -> Traffic:
    """Groups of very uneven sizes. Half of a group's rows have one and the same score."""
    rng = np.random.default_rng([*seed, 2])
    sizes = rng.lognormal(0, 1.5, n_groups)
    group = rng.choice(n_groups, rows, p=sizes / sizes.sum())
    shared, own = night(n_groups, flagged, [*seed, 3]), night(rows, flagged, seed)
    hashes = rng.integers(1, 2**63, n_groups, dtype=np.uint64)
    return traffic(np.where(rng.random(rows) < 0.5, shared[group], own), hashes[group], busiest)


def _two_nights(rows: int, n_groups: int, flagged: float, shift: float, seed: list[int]) -> str:
    if not n_groups:
        first = traffic(night(rows, 0.04, [*seed, 0]))
        return status(first, traffic(night(rows, flagged, [*seed, 1], shift)))
    first = in_groups(rows, n_groups, 0.04, [*seed, 0], None)
    return status(first, in_groups(rows, n_groups, flagged, [*seed, 1], first.busiest))


def _report(rows: int, n_groups: int, flagged: float, shift: float, trial: int) -> dict[str, float]:
    found = [_two_nights(rows, n_groups, flagged, shift, [trial, at]) for at in range(PLATFORMS)]
    return {"reports with a drift": "fail" in found, "steady": found.count("pass") / PLATFORMS}


def whole_reports() -> None:
    designs = [(1000, 0, 400), (20_000, 0, 200), (1_000_000, 0, 60)]
    designs += [(20_000, n_groups, 200) for n_groups in (30, 300, 3000)]
    for rows, n_groups, count in designs:
        found = trials(partial(_report, rows, n_groups, 0.04, 0), count)
        print(f"unchanged, {rows:,} rows, {n_groups or 'no'} groups: {shown(found)}", flush=True)


def on_the_limit() -> None:
    for name, flagged, shift in (("4% to 5%", 0.05, 0), ("scores move by 0.10", 0.04, 0.1309)):
        found = trials(partial(_report, 50_000, 0, flagged, shift), 200)
        print(f"{name}, 50,000 rows: {shown(found)}", flush=True)


def _creep(rows: int, trial: int) -> dict[str, float]:
    first = traffic(night(rows, 0.04, [trial, 0]))
    for day in range(1, 200):
        if status(first, traffic(night(rows, 0.04 * 1.01**day, [trial, day]))) == "fail":
            break
    return {"day": day}


def creep() -> None:
    for rows in (5000, 100_000):
        days = trials(partial(_creep, rows), 40)["day"]
        median, latest = (
            f"night {d:.0f} ({0.04 * 1.01**d:.1%})" for d in (np.median(days), days.max())
        )
        print(f"flags grow by 1% of themselves a night, {rows:,} rows: {median}, at worst {latest}")


def _words(rows: int, trial: int) -> dict[str, float]:
    texts, rng = sorted(set(real_texts()[0])), np.random.default_rng(trial)
    order, alone = rng.permutation(len(texts)), np.arange(rows)
    first, later = ([texts[at] for at in part[:rows]] for part in np.array_split(order, 2))
    before, _ = count_words(pa.array(first), alone, None, 1)
    planted = [f"{text} zyzzyva" if at < 0.03 * rows else text for at, text in enumerate(later)]
    false, true = (count_words(pa.array(each), alone, before, 0.05)[1] for each in (later, planted))
    return {"a false word": bool(false), "a word in 3% of texts is named": "zyzzyva" in true}


def words() -> None:
    for rows in (300, 1000, 2000):
        print(
            f"{rows:,} texts, one platform: {shown(trials(partial(_words, rows), 400))}", flush=True
        )


def _case(case: Case, trial: int) -> dict[str, float]:
    found = status(*map(traffic, case.nights(trial)))
    return {word: found == each for word, each in STATUSES.items()}


def beside_evidently() -> None:
    command = [ROOT / ".venv/evidently/bin/python", "-m", "simulations.drift_evidently"]
    theirs = json.loads(
        subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    )
    for case, rate in zip(CASES, theirs, strict=True):
        ours = shown(trials(partial(_case, case), case.trials))
        print(f"{case.name}, {case.rows:,} rows: {ours}; Evidently drifted {rate:.1%}", flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or (
        "whole_reports",
        "on_the_limit",
        "creep",
        "words",
        "beside_evidently",
    ):
        globals()[part]()
