"""Random years of the nightly recipe, played against a small model of the rules."""

import random
import re
import shutil
from dataclasses import dataclass, field

import pandas as pd
import pytest

from tests.nights import REFERENCE, Nightly, as_texts, labelled, traffic

RIGHT, FEW = labelled(traffic(2400, 0.3, 1), 1), labelled(traffic(1000, 0.3, 2), 2)
# By kind of night: the table, its share of flags, and whether its labels find the model right.
NIGHTS = {
    "quiet": (traffic(2400, 0.3, 3), 0.3, None),
    "small": (traffic(1000, 0.3, 4), 0.3, None),
    "tiny": (traffic(20, 0.3, 5), 0.3, None),
    "drifted": (traffic(2400, 0.7, 6), 0.7, None),
    "right": (RIGHT, 0.3, True),
    "right, but few": (FEW, 0.3, True),
    "wrong": (
        RIGHT.assign(label=RIGHT.label.mask(RIGHT.index % 3 == 0, 1 - RIGHT.label)),
        0.3,
        False,
    ),
}
TABLES = {kind: as_texts(table) for kind, (table, *_) in NIGHTS.items()}
TABLES["unreadable"] = pd.DataFrame({"body": ["no text column"]})
SCORERS = [
    (f"model=tests.nights:{model}_model", f"threshold={threshold}")
    for model in ("first", "second")
    for threshold in (0.5, 0.501)
]


@dataclass
class Rules:
    """What the documented rules remember of one platform."""

    origins: dict = field(default_factory=dict)  # the flags and rows of each scorer's first night
    expected_rows: int = 0
    labels: tuple = (0, 0)
    drifted_from: set = field(default_factory=set)  # scorers
    drift_rows: int = 0
    wrong_rows: int = 0

    @property
    def is_failing(self):
        return bool(self.drifted_from or self.wrong_rows)

    def refuses(self, kind, as_given):
        if kind == "unreadable":
            return True
        table, _, is_right = NIGHTS[kind]
        lost_labels = is_right is None and min(self.labels) >= 100
        return not as_given and (len(table) < self.expected_rows / 10 or lost_labels)

    def night(self, kind, scorer, as_given):
        table, flags, is_right = NIGHTS[kind]
        rows, origin = len(table), self.origins.get(scorer)
        has_moved = origin and origin[0] != flags
        if (
            origin
            and not has_moved
            and self.drifted_from == {scorer}
            and 2 * rows >= self.drift_rows
        ):
            self.drifted_from, self.drift_rows = set(), 0
        is_a_gate = not is_right or self.drifted_from
        if has_moved and is_a_gate:
            self.drifted_from.add(scorer)
            self.drift_rows = max(self.drift_rows, rows)
        if is_right is False or (is_right and 2 * rows >= self.wrong_rows):
            self.wrong_rows = 0 if is_right else rows
        if not origin or as_given:
            self.expected_rows = rows
        self.origins.setdefault(scorer, (flags, rows))
        self.labels = self.labels[1], rows * (is_right is not None)


class Year:
    """Does each thing both to the product and to the rules, and holds the two to one exit code."""

    def __init__(self, cli):
        quick = "cluster=in_process", "weak_spots=false", "n_boot=16"
        lenient = "regression_margin=0.1", "regression_class_margin=null", "fpr_ratio_max=null"
        self.nightly = Nightly(cli, *quick, *lenient, reference=as_texts(REFERENCE))
        self.rules, self.scorer = {"forum": Rules(), "chat": Rules()}, SCORERS[0]
        self.run(dict.fromkeys(self.rules, "quiet"))

    def run(self, kinds, *more, accepts=None):
        tables = {name: TABLES[kind] for name, kind in kinds.items()}
        if accepts:
            outcome = self.nightly.accept(accepts)
        else:
            outcome = self.nightly(*self.scorer, *more, **tables)
        assert outcome.code == self.expected(kinds, bool(more), bool(accepts)), outcome.text
        return outcome

    def expected(self, kinds, as_given, accepts):
        usable = {n: kind for n, kind in kinds.items() if not self.rules[n].refuses(kind, as_given)}
        for name, kind in usable.items():
            self.rules[name] = Rules() if accepts else self.rules[name]
            self.rules[name].night(kind, self.scorer, as_given)
        is_red = any(each.is_failing for each in self.rules.values())
        for name in usable if accepts else ():
            self.rules[name].wrong_rows = 0
        return 2 if not usable else 4 if len(usable) < len(kinds) else 3 * is_red

    def follow_the_messages(self):
        """Run an honest night and whatever it suggests, until such a night is green."""
        honest = dict.fromkeys(self.rules, "quiet")
        for _ in range(4):
            if (outcome := self.run(honest)).code == 0:
                return
            if outcome.code == 3:
                self.run(honest, accepts=outcome)
            else:
                self.run(honest, re.search(r"'(as_given=\S+)'", outcome.text)[1])
        pytest.fail(f"it stays red: {outcome.text}")

    def play(self, rng):
        if rng.random() < 0.1:
            self.scorer = rng.choice(SCORERS)
        if rng.random() < 0.3:
            for run in self.nightly.runs[: -rng.choice([1, 3])]:
                shutil.rmtree(run)
        kinds = {name: rng.choice([*TABLES, "quiet", "quiet"]) for name in self.rules}
        if rng.random() < 0.05:
            return self.follow_the_messages()
        outcome = self.run(kinds)
        if "To accept all this" in outcome.text and rng.random() < 0.25:
            self.run(kinds, accepts=outcome)
        elif any(each.is_failing for each in self.rules.values()) and rng.random() < 0.1:
            assert self.nightly(*self.scorer, "baseline=null", forum=TABLES["quiet"]).code == 2
        return None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "nights"),
    [(0, 20), (1, 20), *(pytest.param(seed, 365, marks=pytest.mark.slow) for seed in (2, 3))],
)
def test_no_failure_is_forgotten_and_every_red_night_can_be_made_green(cli, seed, nights):
    year, rng = Year(cli), random.Random(seed)
    for _ in range(nights):
        year.play(rng)
    year.follow_the_messages()
