"""Rows that are plainly not independent are grouped without being asked."""

import numpy as np
import pytest

import cpfe_ray
from cpfe_ray.cluster import memory
from testkit.populations import Population
from testkit.support import score_frame, simulate, status_of, stored, warnings_of

SIDE = Population((0.5, 0.3, 0.2), 1.5).draw_groups((50,) * 40, 1)
AUTHORS = np.char.add("writer ", SIDE["groups"].astype(str))


def of(platform, **columns):
    frames = {"a": score_frame(simulate(2000, 3, 1.5)), "b": platform}
    return cpfe_ray.audit(frames, "a", n_boot=200, columns=columns)


def groups_of(report):
    return (stored(report, "b")["sampling"] or {}).get("groups")


def test_an_authors_column_gives_the_numbers_that_naming_it_gives():
    frame = score_frame(SIDE).assign(author=AUTHORS)
    report, named, plain = of(frame), of(frame, group="author"), of(frame, group=False)
    assert (report.performance, report.significance) == (named.performance, named.significance)
    assert "grouped" in warnings_of(report, "b")["unnamed_groups"]
    assert plain.performance == of(score_frame(SIDE)).performance
    assert report.performance["b"]["macro_auc_se"] > 2 * plain.performance["b"]["macro_auc_se"]


@pytest.mark.parametrize("cell", [" ", "[deleted]", "Anonymous"])
def test_an_empty_cell_or_a_placeholder_is_a_group_of_its_own(cell):
    authors = np.where(np.arange(2000) < 100, cell, AUTHORS)
    assert groups_of(of(score_frame(SIDE).assign(user_id=authors))) == 38 + 100


@pytest.mark.parametrize(("texts", "groups"), [(np.arange(2000) // 4, 500), (range(2000), None)])
def test_a_column_of_under_15_values_gives_way_to_repeated_texts(texts, groups):
    assert (
        groups_of(of(score_frame(SIDE).assign(speaker=np.arange(2000) % 14, text=texts))) == groups
    )


@pytest.mark.parametrize("text", ["[redacted]", "see the ticket"])
def test_a_stand_in_for_every_text_hides_no_failure(text):
    assert status_of(of(score_frame(simulate(2000, 3, 0.3, 1)).assign(text=text))) == "fail"


def test_rows_too_many_to_group_are_evaluated_but_do_not_pass(monkeypatch):
    a, b = (score_frame(simulate(3000, 3, 2, seed)) for seed in range(2))
    frames = {"a": a, "b": b.assign(author=np.arange(3000) // 10)}
    monkeypatch.setattr(memory, "summary_memory", lambda rows, _: 1 if rows <= 3000 else 1 << 50)
    for group, status in ((None, "inconclusive"), (False, "pass")):
        settings = {"gates": "calibration", "n_boot": 2, "columns": {"group": group}}
        assert status_of(cpfe_ray.audit(frames, "a", **settings)) == status


@pytest.mark.slow
def test_rows_of_over_200_classes_are_grouped_like_any_others():
    classes = [f"c{index}" for index in range(201)]
    a, b = (score_frame(simulate(3000, 201, 6, seed), classes) for seed in range(2))
    frames = {"a": a, "b": b.assign(author=np.arange(3000) // 10)}
    report = cpfe_ray.audit(frames, "a", gates="calibration", n_boot=2)
    assert (status_of(report), stored(report, "b")["sampling"]["groups"]) == ("pass", 300)
