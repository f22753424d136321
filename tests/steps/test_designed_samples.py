"""Weights, groups and unlabelled rows in the job's files."""

import numpy as np
import pandas as pd
import pytest

import cpfe_ray
from testkit.populations import Population, taken
from testkit.support import (
    CLASSES,
    audit,
    from_confusion,
    numbers,
    score_frame,
    stored,
    text_frame,
    warnings_of,
)
from testkit.word_models import ExplainedWords

RUN = "reference=a.csv", "platform=b.csv", "n_boot=200"


@pytest.fixture
def sides():
    found = {}
    for seed, name in enumerate("ab"):
        side = Population((0.5, 0.3, 0.2), 1.5).draw_groups((10,) * 300, seed)
        side["sample_weight"] = np.random.default_rng(seed).integers(1, 5, 3000) / 2
        found[name] = side
    return found


def frame_of(side, labelled=None):
    frame = score_frame(side).assign(w=side["sample_weight"], author=side["groups"])
    if labelled is not None:
        frame.loc[~labelled, ["label", "w"]] = None
    return frame


def save(frames, folder):
    for name, frame in frames.items():
        frame.to_csv(folder / f"{name}.csv", index=False)


@pytest.mark.parametrize("on_ray", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_job_and_the_library_agree_to_the_bit(cli, sides, tmp_path, on_ray, request):
    if on_ray:
        request.getfixturevalue("shared_ray")
    labelled = (np.arange(3000) % 3 == 0) & (np.arange(3000) < 2000)
    save({name: frame_of(side, labelled) for name, side in sides.items()}, tmp_path)
    design = "columns.weight=w", "columns.group=author", "unlabelled=true"
    ours = cli(*RUN, *design, f"cluster={'embedded' if on_ray else 'in_process'}").report
    given = (
        taken(side, labelled)
        | {"unlabelled": {key: side[key][~labelled] for key in ("probs", "groups")}}
        for side in sides.values()
    )
    theirs = audit(*given, classes=CLASSES)
    assert numbers(ours) == numbers(theirs)
    assert ours.rows().weight.tolist() == theirs.rows().weight.tolist()
    found = stored(ours, "b")
    assert (found["intake"]["rows_read"], found["intake"]["unlabelled"]) == (3000, 2333)
    assert found["sampling"]["groups"] == 200
    assert not found["warnings"]
    assert "667 labelled rows in 200 groups" in ours._repr_html_()


def test_a_suites_unlabelled_rows_may_be_in_files_of_their_own(cli, sides, tmp_path):
    frames = {name: score_frame(side) for name, side in sides.items()}
    save({"a": frames["a"], "b": frames["b"][:500].assign(text=range(500))}, tmp_path)
    (tmp_path / "rest").mkdir()
    frames["b"][500:].drop(columns="label").to_csv(tmp_path / "rest/b.csv", sep=";", index=False)
    (tmp_path / "suite").mkdir()
    (tmp_path / "suite/mine.yaml").write_text(
        "reference: a\nplatforms:\n  a: a.csv\n  b: {path: b.csv, unlabelled: rest}"
    )
    a, b = ({key: side[key] for key in ("y_true", "probs")} for side in sides.values())
    b = taken(b, np.arange(500)) | {"unlabelled": b["probs"][500:]}
    ours = cli("--config-dir", tmp_path, "suite=mine", "n_boot=200").report
    assert numbers(ours) == numbers(audit(a, b, classes=CLASSES))


def test_dropped_rows_count_as_labelled_in_the_scaling_and_are_then_left_out():
    reference = score_frame(from_confusion([[40, 10], [10, 40]]), ["x", "y"])
    pool = score_frame(from_confusion([[50, 350], [0, 0]]), ["x", "y"]).assign(label=None)
    spam = reference[40:50].assign(label="spam")  # predicted as y
    frames = {"a": reference, "b": pd.concat([reference, *[spam] * 5, pool])}
    report = cpfe_ray.audit(frames, "a", unlabelled=True, label_map={"spam": None})
    # x: 100 rows, 50 of them labelled. y: 450 rows and 100 labelled, of which half are spam.
    assert report.rows().query("platform == 'b'").weight.unique().tolist() == [2, 4.5]
    assert report.equity["b"]["disparate_impact"][0] == pytest.approx(100 / 325 / 0.5)
    assert "550 rows read = 100 evaluated + 400 unlabelled + 50 left out" in repr(
        warnings_of(report, "b")
    )


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("w", -1, 'row 7): its weight "-1" is not a finite number from 0 up'),
        ("w", "inf", 'row 7): its weight "inf" is not'),
        ("w", "", "row 7): its weight is missing"),
        ("w", "1,250", "could mark thousands or decimals"),
        ("author", " ", "row 7): its group is empty"),
    ],
)
def test_a_bad_weight_or_group_is_refused_with_its_row(cli, sides, tmp_path, column, cell, message):
    frames = {name: frame_of(side).astype(object) for name, side in sides.items()}
    frames["b"].loc[5, column] = cell
    save(frames, tmp_path)
    outcome = cli(*RUN, "columns.weight=w", "columns.group=author")
    outcome.assert_refused('platform "b"', "b.csv", message)


@pytest.mark.slow
def test_what_cannot_be_estimated_is_refused(cli, sides, tmp_path):
    a, b = map(frame_of, sides.values())
    save({"a": a, "b": b.assign(w=0)}, tmp_path)
    cli(*RUN, "columns.weight=w").assert_refused("all 3,000 rows are left out", "a weight of 0")
    save({"a": a.drop(columns="label"), "b": b}, tmp_path)
    cli(*RUN, "unlabelled=true").assert_refused("none of its 3,000 rows has a label", "to_label")
    save({"a": a, "b": frame_of(sides["b"], sides["b"]["probs"].argmax(1) != 2)}, tmp_path)
    cli(*RUN, "unlabelled=true").assert_refused("no labelled row is predicted as sad")


def test_a_column_like_an_authors_is_noticed_where_it_repeats(sides):
    a, b = map(frame_of, sides.values())
    frames = {"a": a.assign(author=range(3000)), "b": b.rename(columns={"author": "Thread ID"})}
    report = cpfe_ray.audit(frames, "a", n_boot=64)
    assert not warnings_of(report, "a")
    assert "300 values in 3,000 rows" in warnings_of(report, "b")["unnamed_groups"]
    assert stored(report, "b")["sampling"]["groups"] == 300


def test_repeated_texts_as_groups_give_the_error_of_one_row_each(public_data):
    folder = public_data / "exports"
    frame = pd.read_csv(folder / "repeated_rows.csv")
    frames = {"a": frame, "b": frame.copy()}
    by_default = cpfe_ray.audit(frames, "a")
    assert "were grouped" in warnings_of(by_default, "b")["repeated_texts"]
    report = cpfe_ray.audit(frames, "a", columns={"group": "text"})
    assert report.performance["b"]["macro_auc_se"] == pytest.approx(0.049, abs=0.002)
    assert by_default.significance["b"] == pytest.approx(report.significance["b"])
    assert "repeated_texts" not in warnings_of(report, "b")


def test_attribution_takes_the_labelled_texts_and_says_so(run_job, tmp_path):
    a, b = text_frame(300, 0), text_frame(300, 1)
    save({"a": a, "b": b[:100]}, tmp_path)
    plain = run_job(ExplainedWords())
    save({"b": b.assign(label=b.label[:100])}, tmp_path)
    report = run_job(ExplainedWords(), unlabelled=True, examples=3)
    assert report.attribution == plain.attribution
    reason = report.deployment_readiness()["b"]["axes"]["attribution"]["reason"]
    assert "without weights or groups" in reason
    assert len(report.rows()) == 400


def test_only_the_reference_may_lack_a_named_column_and_an_unnamed_one_is_noticed(sides):
    a, b = map(frame_of, sides.values())
    plain, columns = a.drop(columns=["w", "author"]), {"weight": "w", "group": "author"}
    report = cpfe_ray.audit({"a": plain, "b": b}, "a", columns=columns, n_boot=200)
    reference = {key: sides["a"][key] for key in ("y_true", "probs")}
    assert numbers(report) == numbers(audit(reference, sides["b"], classes=CLASSES))
    assert "no weight or group column" in warnings_of(report, "a")["absent_design"]
    with pytest.raises(ValueError, match=r'platform "b".*no "w" column'):
        cpfe_ray.audit({"a": a, "b": plain}, "a", columns=columns)
    frames = {"a": plain, "b": b.assign(Weight=b.w, label=b.label[:2000])}
    found = warnings_of(cpfe_ray.audit(frames, "a", n_boot=64), "b")
    assert "columns.weight" in found["unnamed_weights"]
    assert "unlabelled=true" in found["left_out"]
