"""The table of measures: what each is called, how it is shown, and what it says of a model."""

from typing import NamedTuple

PERCENT, POINTS = "percent", "points"  # two formats besides Python's own


class Measure(NamedTuple):
    """The words and the format of one measure.

    `says` is a clause for a reader who knows no statistics, and `says_of_positive` replaces it for
    the positive class. Both may use the fields that `report/wording/checks.py` fills in.
    """

    title: str
    spec: str = ".3f"
    more_is_better: bool | None = None
    says: str = ""
    says_of_positive: str = ""
    compares: str = ""  # the measure whose two values this one compares, and is told by


def _comparisons(rate: str, title: str, more_is_better: bool | None) -> dict[str, Measure]:
    return {
        f"{rate}_ratio": Measure(f"{title}, as a ratio", ".2f", more_is_better, compares=rate),
        f"{rate}_change": Measure(
            f"Change in {title.lower()}", "+.3f", more_is_better, compares=rate
        ),
    }


_OVERALL = "averaged over the classes, it does {figure} {trend} than on {other}"
_SINCE = "is {figure} {trend} than that of {other}"
MEASURES = {
    "accuracy": Measure("Accuracy", PERCENT, True, "it is right on {figure} of texts"),
    "adjusted_accuracy": Measure("Accuracy", PERCENT, True, "it is right on {figure} of texts"),
    "macro_auc": Measure(
        "Macro AUC",
        PERCENT,
        True,
        "where a coin gets 50%, it tells the classes apart {figure} of the time",
    ),
    "macro_f1": Measure("Macro F1", ".3f", True),
    "ece": Measure("ECE", POINTS, False, "its confidence is {figure}"),
    "delta_auc_pct": Measure("Change in AUC, %", "+.1f", True, compares="macro_auc"),
    "f1_drop": Measure("Drop in F1", POINTS, False, _OVERALL),
    "adjusted_f1_drop": Measure("Adjusted drop in F1", POINTS, False, _OVERALL),
    "accuracy_drop": Measure("Drop in accuracy", POINTS, False, compares="adjusted_accuracy"),
    "mean_recall": Measure(
        "Mean recall", PERCENT, True, "averaged over the classes, it is right on {figure} of texts"
    ),
    "reference_accuracy": Measure("The reference's accuracy at this mix", PERCENT),
    "fallback_share": Measure("Share that gets the fallback", PERCENT, False),
    "accuracy_change": Measure("Change in accuracy", POINTS, True, f"its accuracy {_SINCE}"),
    "macro_auc_change": Measure("Change in macro AUC", POINTS, True, f"its macro AUC {_SINCE}"),
    "macro_f1_change": Measure("Change in macro F1", POINTS, True, f"its macro F1 {_SINCE}"),
    "p_adjusted": Measure("Adjusted p of the change in AUC", ".2g", compares="macro_auc"),
    "jaccard": Measure(
        "Overlap of top tokens",
        ".2f",
        True,
        "the words that matter most overlap by {figure} with those on {other}",
    ),
    "distance": Measure("Distance of scores", ".3f", False, "its scores have moved by {figure}"),
    "left_out": Measure(
        "Share of rows left out", PERCENT, False, "{figure} of its rows are left out"
    ),
    "distance_from_reference": Measure("Distance of scores from the reference's", ".3f"),
    "recall": Measure(
        "Recall",
        PERCENT,
        True,
        "it is right on {figure} of {texts}",
        "it finds {figure} of {texts}",
    ),
    "precision": Measure(
        "Precision",
        PERCENT,
        True,
        "when it answers {name}, it is right {figure} of the time",
        "{figure} of its flags are right",
    ),
    "fpr": Measure(
        "False positive rate",
        PERCENT,
        False,
        "it answers {name} for {figure} of the other classes' texts",
        "it wrongly flags {figure} of {other_texts}",
    ),
    "f1": Measure("F1", ".3f", True),
    "auc": Measure("AUC", ".3f", True),
    "share": Measure(
        "Share of predictions",
        PERCENT,
        None,
        "it answers {name} for {figure} of texts",
        "it flags {figure} of texts",
    ),
    **_comparisons("adjusted_accuracy", "Accuracy at the same mix", True),
    **_comparisons("recall", "Recall", True),
    **_comparisons("precision", "Adjusted precision", True),
    **_comparisons("fpr", "False positive rate", False),
    **_comparisons("share", "Share of predictions", None),
    **_comparisons("left_out", "Share of rows left out", False),
    "tpr_gap": Measure("TPR gap", "+.3f", compares="recall"),
    "disparate_impact": Measure("DI, raw", ".2f", True),
    "disparate_impact_adjusted": Measure("DI, adjusted", ".2f", True),
    "equalized_odds": Measure("TPR gap", ".2f", False),
    "fpr_gap": Measure("FPR gap", ".2f", False),
}
HEADLINE = "macro_auc", "macro_f1", "accuracy", "ece"  # these are compared with a baseline's
RATES = "recall", "precision", "fpr"  # and so are these, for each class


def measure_of(key: str) -> Measure:
    """Return a measure's record. One that only a stored run knows is named by its key."""
    return MEASURES.get(key) or Measure(key.replace("_", " ").capitalize())
