"""Property-based agreement with scikit-learn, fairscope and Fairlearn, under heavy ties."""

import numpy as np
import pytest
from fairlearn.metrics import MetricFrame, false_positive_rate
from fairscope import nlp as fairscope
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax
from sklearn.metrics import f1_score, roc_auc_score

import cpfe_ray
from testkit.support import STUDY_GATES, audit, numbers


@st.composite
def platforms(draw, min_classes=2):
    """Two platforms with every class present, unbalanced, and few distinct scores."""
    k = draw(st.integers(min_classes, 5))
    levels = draw(st.sampled_from([2, 3, 10, 10_000]))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))

    def one():
        n = draw(st.integers(0, 120))
        y = np.concatenate([np.arange(k), rng.choice(k, n, p=rng.dirichlet([0.5] * k))])
        weights = rng.integers(1, levels + 1, (len(y), k)) + np.eye(k)[y] * rng.integers(2)
        return {"y_true": y, "probs": weights / weights.sum(axis=1, keepdims=True)}

    return one(), one(), k


@given(platforms())
def test_discrimination_and_calibration(sides):
    a, _, k = sides
    y, probs = a["y_true"], a["probs"]
    aucs = [roc_auc_score(y == c, probs[:, c]) for c in range(k)]
    assert cpfe_ray.macro_auc(y, probs) == pytest.approx(np.mean(aucs), abs=1e-12)
    assert cpfe_ray.macro_f1(y, probs) == pytest.approx(
        f1_score(y, probs.argmax(1), average="macro")
    )
    for n_bins in (1, 5, 10):
        expected = fairscope.multiclass_ece(y, probs, n_bins)
        assert cpfe_ray.multiclass_ece(y, probs, n_bins) == pytest.approx(expected, abs=1e-12)
    performance = audit(a, a, n_boot=2).performance["b"]
    assert list(performance["class_auc"].values()) == pytest.approx(aucs)
    f1s = f1_score(y, probs.argmax(1), average=None)
    assert list(performance["class_f1"].values()) == pytest.approx(f1s)


@pytest.mark.slow
@given(platforms())
def test_equity(sides):
    a, b, k = sides
    equity = audit(a, b, n_boot=2).equity["b"]
    impacts = cpfe_ray.per_class_disparate_impact(a["probs"], b["probs"], k)
    theirs = fairscope.per_class_disparate_impact(a["probs"], b["probs"], k)
    arguments = a["y_true"], a["probs"], b["y_true"], b["probs"], k
    gaps = cpfe_ray.per_class_equalized_odds(*arguments)
    assert (impacts, gaps) == (equity["disparate_impact"], equity["equalized_odds"])
    assert gaps == pytest.approx(fairscope.per_class_equalized_odds(*arguments))
    y = np.concatenate([a["y_true"], b["y_true"]])
    predicted = np.concatenate([a["probs"], b["probs"]]).argmax(1)
    for c in range(k):
        assert impacts[c] == (pytest.approx(theirs[c]) if c in predicted else None)
    frame = MetricFrame(
        metrics=false_positive_rate,
        y_true=y == 0,
        y_pred=predicted == 0,
        sensitive_features=np.arange(len(y)) < len(a["y_true"]),
    )
    assert equity["fpr_gap"][0] == pytest.approx(frame.difference())


@pytest.mark.slow
@given(platforms(min_classes=3))
def test_ready_is_fairscopes(sides):
    a, b, k = sides
    if cpfe_ray.macro_auc(**a) > 0:
        theirs = fairscope.CPFEProtocol({"a": a, "b": b}, "a", k, n_boot=2).run()
        expected = theirs.deployment_readiness()["b"]
        verdict = audit(a, b, n_boot=2).deployment_readiness()["b"]
        assert verdict["ready"] == expected["ready"]
        assert verdict["axes"]["equity"]["value"] == expected["axes"]["equity"]["value"]


@pytest.mark.slow
@given(platforms(), st.randoms())
def test_row_order_changes_no_bit(sides, random):
    a, b, _ = sides
    order = random.sample(range(len(b["y_true"])), len(b["y_true"]))
    for kind in ("probs", "logits"):
        given_b = {"y_true": b["y_true"], kind: b["probs"]}
        shuffled = {key: values[order] for key, values in given_b.items()}
        options = {"n_boot": 70, "as_given": ["misnamed_scores", "swapped_labels"]}
        assert numbers(audit(a, given_b, **options)) == numbers(audit(a, shuffled, **options))


@pytest.mark.slow
@given(platforms())
def test_status_only_softens_pass_and_intervals_hold_their_values(sides):
    report = audit(*sides[:2], n_boot=64, tpr_gap_max=0.2, f1_drop_max=0.1, **STUDY_GATES)
    allowed = {True: {"pass", "inconclusive"}, False: {"fail", "inconclusive"}}
    for axis in report.to_dict()["platforms"][1]["axes"].values():
        unjudged = {"inconclusive" if axis["is_gate"] else "not_evaluated"}
        assert axis["status"] in allowed.get(axis["pass"], unjudged)

    def check(node):
        if isinstance(node, dict) and "low" in node:
            if node["value"] is None:
                assert node["reason"]
            elif node["low"] is not None:  # a p value has no interval
                assert node["low"] - 1e-9 <= node["value"] <= node["high"] + 1e-9
        elif isinstance(node, dict | list):
            for child in node.values() if isinstance(node, dict) else node:
                check(child)

    check(report.to_dict())


@pytest.mark.slow
@given(st.integers(2, 6), st.sampled_from([1, 30, 400]), st.integers(0, 1000))
def test_logits_rank_on_log_odds(k, scale, seed):
    rng = np.random.default_rng(seed)
    y, logits = np.arange(60) % k, scale * rng.normal(size=(60, k))
    odds = [logits[:, c] - logsumexp(np.delete(logits, c, 1), axis=1) for c in range(k)]
    side = {"y_true": y, "logits": logits}
    performance = audit(side, side, n_boot=2).performance["b"]
    expected = [roc_auc_score(y == c, odds[c]) for c in range(k)]
    assert list(performance["class_auc"].values()) == pytest.approx(expected)
    assert performance["ece"] == pytest.approx(fairscope.multiclass_ece(y, softmax(logits, axis=1)))


@given(*[st.dictionaries(st.text("abcde", max_size=2), st.integers(), min_size=1)] * 2)
def test_jaccard_is_fairscopes_with_ties_broken_by_token(a, b):
    in_token_order = dict(sorted(a.items())), dict(sorted(b.items()))
    assert cpfe_ray.jaccard_topk(a, b, 3) == fairscope.jaccard_topk(*in_token_order, 3)
