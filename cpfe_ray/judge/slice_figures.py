"""Turns a slice's summary into the form that a report stores."""

import math
from typing import Any

from cpfe_ray.runs import schema
from cpfe_ray.stats.ranking import macro
from cpfe_ray.stats.slice_aucs import SLICE_AUCS
from cpfe_ray.stats.slices import SliceSummary
from cpfe_ray.stats.summary import MIN_CLASS_EXAMPLES

_FEW_ROWS = 100


def stored_slice(
    summary: SliceSummary, status: schema.Status, rows_needed: int | None, regressed: bool, z: float
) -> schema.Slice:
    """Return a slice's status and figures, with intervals at the critical value `z`."""
    sizes, auc, reason = summary.class_sizes, macro(summary.aucs[0]), None
    if not sizes.all():
        reason = "one true class, so no AUC or F1"
        if auc is not None:
            reason = "AUC and F1 cover the classes present"
    return schema.Slice(
        column=summary.name.column,
        value=summary.name.value,
        n=summary.n,
        macro_auc=auc,
        macro_f1=summary.macro_f1,
        ece=summary.ece,
        small=summary.n < _FEW_ROWS or bool(sizes.min() < MIN_CLASS_EXAMPLES),
        reason=reason,
        groups=summary.groups,
        status=status,
        rows_needed=rows_needed,
        regressed=regressed,
        classes=[_stored_class(summary, index, z) for index in range(len(sizes))],
    )


def _stored_class(summary: SliceSummary, index: int, z: float) -> schema.SliceClass:
    figures: dict[str, Any] = dict(zip(SLICE_AUCS, summary.aucs[:, index].tolist(), strict=True))
    for measure in ("recall", "fpr"):
        figures[f"rest_{measure}"] = float(summary.rest_rates[measure][index])
        if rate := summary.rates[measure][index]:
            value, low, high, *_ = rate.interval(z)
            figures |= {measure: value, f"{measure}_low": low, f"{measure}_high": high}
    if precision := summary.rates["precision"][index]:
        figures["precision"] = precision.value
    own, rest = int(summary.class_sizes[index]), int(summary.rest.class_sizes[index])
    lacks = {
        "the slice has no example of this class": not own,
        "the slice has no other class": own == summary.n,
        "the rest has no example of this class": not rest,
        "the rest has no other class": rest == summary.rest.n,
        "the class is never predicted in the slice": not precision,
    }
    return schema.SliceClass(
        n=own,
        reason="; ".join(reason for reason, holds in lacks.items() if holds) or None,
        **{name: value for name, value in figures.items() if not math.isnan(value)},
    )
