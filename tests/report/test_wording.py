"""Sentences are made from records, so no name can change anything but itself."""

import html
import re

import pytest

from cpfe_ray.report.markdown import render_markdown
from testkit.populations import Population
from testkit.support import audit, from_confusion

ORDINARY = "zebra"
GOOD = from_confusion([[950, 50], [50, 950]], 0.95)
CASES = {
    "misses a class": (GOOD, from_confusion([[950, 50], [500, 500]], 0.72), {}),
    "misses a floor": (GOOD, from_confusion([[950, 50], [400, 600]], 0.77), {"recall_min": 0.97}),
    "has none of a class": (GOOD, from_confusion([[300, 20], [0, 0]], 0.94), {}),
    "has few of a class": (GOOD, from_confusion([[300, 20], [2, 4]], 0.93), {"equity_on": "raw"}),
    "needs a refit": (*(Population((0.5, 0.5), 1.5, s).draw(4000, s) for s in (1, 4)), {}),
}


def everything_said(case, name):
    reference, platform, settings = CASES[case]
    report = audit(reference, platform, classes=["calm", name], n_boot=64, **settings)
    page = html.unescape(html.unescape(report._repr_html_()))
    markdown = render_markdown(report._document).replace("`", "")
    said = "\n".join([repr(report), markdown, page, str(report.deployment_readiness())])
    return re.sub("([ ─])+", r"\1", said)  # a table's columns are as wide as its names


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("name", ["temperature", "refit", "a, b and c", "x; limit: 5).", "{}"])
def test_a_class_name_changes_no_sentence_but_for_itself(case, name):
    usual = everything_said(case, ORDINARY)
    assert ORDINARY in usual
    assert re.sub(r"\\(.)", r"\1", everything_said(case, name)) == re.sub(
        r"\\(.)", r"\1", usual.replace(ORDINARY, name)
    )


@pytest.mark.parametrize("case", CASES)
def test_refitting_is_explained_only_where_a_refit_is_given(case):
    said = everything_said(case, "temperature")
    gives_refit = "in its section of the report" in said
    assert ("<b>To refit,</b> replace" in said) == gives_refit
    assert gives_refit == (case == "needs a refit") or case == "has few of a class"
