"""Real routers, answers and heads, against figures from pandas and scikit-learn."""

import json
import re

import pandas as pd
import pytest

from cpfe_ray import InputError, audit
from cpfe_ray.report.html import render_report
from testkit.support import advice_of, axes_of, first_screen, status_of, stored

pytestmark = pytest.mark.slow


def expected_in(folder):
    return json.loads((folder / "expected.json").read_text())


def page_of(report):
    return re.sub(r"<style.*?</style>|<[^>]+>", " ", render_report(report._document), flags=re.S)


def routed(folder, *names, **settings):
    platforms = {name: folder / f"{name}.parquet" for name in ("val", *names)}
    return audit(platforms, "val", n_boot=64, **settings)


def assert_accuracies(report, name, expected):
    found = stored(report, name)["estimates"]
    assert found["accuracy"]["value"] == pytest.approx(expected["accuracy"], abs=1e-5)
    if at_mix := expected.get("reference_accuracy_at_this_mix"):
        assert found["reference_accuracy"]["value"] == pytest.approx(at_mix, abs=1e-5)


def holds_up(report, name):
    return {axes_of(report, name)[axis]["status"] for axis in ("discrimination", "equity")} == {
        "pass"
    }


@pytest.fixture(scope="module")
def intents(public_data):
    return public_data / "intents"


@pytest.fixture(scope="module")
def router(intents):
    return routed(intents / "router", "test", "bank")


def test_two_halves_of_one_test_set_pass(intents):
    rows = pd.read_parquet(intents / "banking77.parquet").sample(frac=1, random_state=0)
    report = audit({"a": rows[:1540], "b": rows[1540:]}, "a", n_boot=64)
    assert status_of(report) == "pass"
    accuracy = report.to_dataframe().accuracy.mean()
    assert accuracy == pytest.approx(expected_in(intents)["banking77"]["accuracy"], abs=1e-5)


@pytest.mark.parametrize("name", ["test", "bank"])
def test_the_routers_figures(intents, router, name):
    expected, rows = expected_in(intents), router.rows().query("platform == @name")
    assert_accuracies(router, "val", expected["router/val"])
    assert_accuracies(router, name, expected := expected[f"router/{name}"])
    confusion = pd.DataFrame(stored(router, name)["confusion"], router.classes, router.classes)
    assert len(rows) == expected["rows"]
    for label, errors in expected["classes_with_most_errors"].items():
        assert confusion.loc[label].drop(label).sum() == errors
    for label, predicted, count in expected["largest_confusions"]:
        assert confusion.loc[label, predicted] == count
    most = expected["classes_with_most_errors"]["oos"]
    assert f"{most} of its {expected['errors']} errors are oos texts" in first_screen(router)


def test_another_source_fails_and_its_red_cell_names_the_check(router):
    assert (status_of(router, "test"), status_of(router, "bank")) == ("pass", "fail")
    assert "It is right on 51% of texts" in advice_of(router, "bank")["observed"]
    page = page_of(router)
    assert re.search(r"FAIL\s+Drop in accuracy", page)


def test_each_domain_is_judged_on_its_own_classes_in_a_short_report(intents):
    rows = pd.read_parquet(intents / "router/test.parquet")
    platforms = {"val": intents / "router/val.parquet", **dict(list(rows.groupby("domain")))}
    report = audit(platforms, "val", n_boot=64)
    for name, expected in expected_in(intents)["router/test"]["by_domain"].items():
        assert_accuracies(report, name, expected)
        assert holds_up(report, name) == (name != "out_of_scope")
    assert "restaurant" not in str(advice_of(report, "banking"))
    assert len(page_of(report).split()) < 15_000  # with every section unfolded


def test_unsure_texts_fall_back_to_out_of_scope(intents):
    report = routed(intents / "router", "test", fallback="oos", threshold=0.3)
    expected = expected_in(intents)["router/test"]["with_fallback_oos_below_0.3"]
    assert_accuracies(report, "test", expected)
    assert report.metrics()["test/recall/oos"] == pytest.approx(expected["recall_oos"])


def test_one_intent_of_a_softmax_is_no_head(intents):
    with pytest.raises(InputError, match="single_label_head"):
        routed(intents / "router", "test", head="oos")


def test_the_retrained_router_is_better(intents):
    old = routed(intents / "router", "bank")
    new = routed(intents / "retrained", "bank", baseline=old, gates=["regression"])
    for name in ("val", "bank"):
        assert_accuracies(new, name, expected_in(intents)[f"retrained/{name}"])
        assert new.versus[name]["status"] == "pass"
    assert (new.versus["bank"]["fixed"], new.versus["bank"]["broken"]) == (187, 0)
    assert "better on bank" in first_screen(new)


def test_600_rows_to_label_serve_151_classes(intents, cli):
    rows = pd.read_parquet(intents / "router/test.parquet").rename_axis("key").reset_index()
    rows.drop(columns="label").to_parquet("new.parquet")
    pd.read_parquet(intents / "router/val.parquet").rename_axis("key").to_parquet(
        "val.parquet", index=True
    )
    run = "reference=val.parquet", "platform=new.parquet", "columns.id=key", "n_boot=64"
    (file,) = (cli(*run, "to_label=600").output / "to_label").iterdir()
    sheet = pd.read_csv(file)
    assert len(sheet) == 600
    sheet.assign(label=rows.label[sheet.id].values).to_csv("filled.csv", index=False)
    found = cli(*run, "labels=filled.csv").report
    found = stored(found, "new")["estimates"]["accuracy"]
    truth = expected_in(intents)["router/test"]["accuracy"]
    assert truth - 0.07 < found["low"] < truth < found["high"] < truth + 0.07


def test_a_model_that_learned_english_is_better(public_data, cli):
    folder, reports = public_data / "languages", {}
    for name, more in (("indonesian_only", []), ("all_languages", ["baseline=indonesian_only"])):
        run = "reference=indonesian", f"platform={folder / name}.csv", f"name={name}", "n_boot=64"
        reports[name] = cli(*run, *more).report
        for language, accuracy in expected_in(folder)[name].items():
            assert_accuracies(reports[name], language, {"accuracy": accuracy})
    new = reports["all_languages"]
    statuses = pd.Series({name: each["status"] for name, each in new.versus.items()})
    assert (statuses["english"], stored(new, "english")["versus"]["is_better"]) == ("pass", True)
    assert 3 <= (statuses == "inconclusive").sum() == (statuses != "pass").sum() <= 5


def test_published_answers_and_the_same_as_scores(public_data, cli):
    file = public_data / "answers/stance.csv"
    report = cli("reference=abortion", f"platform={file}", "n_boot=64").report
    for name, expected in expected_in(file.parent).items():
        assert {key: report.performance[name][key] for key in expected} == pytest.approx(
            expected, abs=1e-5
        )
    rows = pd.read_csv(file)
    pd.get_dummies(rows, "prob", columns=["prediction"], dtype=int).to_csv("hard.csv", index=False)
    hard = cli("reference=abortion", "platform=hard.csv", "n_boot=64").report
    assert hard.to_dataframe().status.equals(report.to_dataframe().status)
    assert all(advice_of(hard, name)["action"] != "refit" for name in hard.deployment_readiness())


def test_26_heads_in_one_command_and_one_table(public_data, cli):
    folder = public_data / "multi_label"
    files = f"reference={folder}/banking.parquet", f"platform={folder}/hotels.parquet"
    outcome = cli(*files, "head=*", "n_boot=64")
    assert (outcome.code, outcome.text.count("Run, worst first")) == (0, 1)
    assert len(outcome.text.splitlines()) < 80
    runs = [json.loads(file.read_text()) for file in outcome.output.glob("runs/*/report.json")]
    found = {name: {} for name in ("banking", "hotels")}
    for run in runs:
        for platform in run["platforms"]:
            (_, flagged), (missed, hit) = platform["confusion"]
            counts = {"examples": missed + hit, "found": hit, "wrongly_flagged": flagged}
            found[platform["name"]][run["classes"][1]] = counts
    assert found == expected_in(folder)
    assert "There is no verdict yet on hotels" in (outcome.output / "index.html").read_text()
