"""What goes wrong on a platform, and the one thing to do about it."""

import math
from collections.abc import Mapping, Sequence

from cpfe_ray.axes.axis import Assessment
from cpfe_ray.axes.checks import Outlook, Todo, round_up
from cpfe_ray.axes.pair import Pair
from cpfe_ray.axes.plain import percent
from cpfe_ray.notice import Notice
from cpfe_ray.result.schema import WORST_FIRST, Advice, Fix

_TROUBLES = 3
_LEAST_GAIN = 0.01  # in accuracy, for a refit to be worth the work
_WOULD = {"pass": "pass", "inconclusive": "be inconclusive", "fail": "fail"}


def advise(
    pair: Pair,
    outlook: Outlook,
    assessed: Mapping[str, Assessment],
    fix: Fix,
    notices: Sequence[Notice],
) -> Advice:
    if grave := next((notice for notice in notices if notice.severity == "grave"), None):
        todo = Todo("check", f"Check the labels and scores of {grave.platform}: see the warning.")
    else:
        todo = _todo(pair, outlook, fix)
    return Advice(observed=_observed(pair, outlook, assessed), action=todo.action, todo=todo.text)


def _observed(pair: Pair, outlook: Outlook, assessed: Mapping[str, Assessment]) -> list[str]:
    troubles = list(dict.fromkeys(check.trouble for check in outlook.outside))[:_TROUBLES]
    notes = [note for each in assessed.values() for note in each.notes]
    for name, each in assessed.items():
        if name not in (pair.settings.gates or ()) and each.verdict.status == "fail":
            notes.append(Outlook.of(pair, each.checks).outside[0].trouble)
    if outlook.status == "inconclusive":
        troubles.append(
            "That is past a limit, but not yet for certain."
            if troubles
            else "These rows are too few to show that it is within every limit."
        )
    harms = [harm for each in assessed.values() for harm in each.harms]
    return list(filter(None, dict.fromkeys([*harms, *troubles, *notes])))


def _todo(pair: Pair, outlook: Outlook, fix: Fix) -> Todo:
    gives = ""
    if fix.status and fix.accuracy is not None:
        gives = f"it would be right on {percent(fix.accuracy)} and {_WOULD[fix.status]}"
        if WORST_FIRST.index(fix.status) > WORST_FIRST.index(outlook.status):
            return Todo("refit", f"Refit its scores with {_numbers(fix)}: {gives}.")
    if outlook.status == "inconclusive":
        todo = _settling(pair, outlook)
    elif outlook.status == "fail":
        todo = Todo("retrain", "Retrain, with labelled texts from this platform.")
    else:
        todo = Todo("nothing", "Nothing.")
    if not _clearly_gains(pair):
        return todo
    return todo._replace(text=f"{todo.text} Refitted with {_numbers(fix)}, {gives}.")


def _settling(pair: Pair, outlook: Outlook) -> Todo:
    if not outlook.doubts:
        return Todo("check", "Check gates: none of them could be evaluated here.")
    if outlook.rows is None:
        too_close = "Retrain, or move the limit: it is too close for more labels to settle."
        return next((d.todo for d in outlook.doubts if d.todo), Todo("retrain", too_close))
    sides = zip(outlook.rows, (pair.platform, pair.reference), strict=True)
    here, there = (round_up(max(rows - side.n, 10)) if rows > side.n else 0 for rows, side in sides)
    parts = [f"{here:,} more rows here"] if here else []
    parts += [f"{there:,} more {'' if here else 'rows '}on {pair.reference_name}"] if there else []
    likely = "confirm a failure" if outlook.outside else "give a pass"
    return Todo("label", f"Label about {' and '.join(parts)}. They would probably {likely}.")


def _clearly_gains(pair: Pair) -> bool:
    """McNemar's test, on the rows where the refitted model differs."""
    refit = pair.platform.refit
    if isinstance(refit, str):
        return False
    noise = pair.z * math.sqrt(refit.mended + refit.broken)
    return refit.mended - refit.broken > max(noise, _LEAST_GAIN * pair.platform.n)


def _numbers(fix: Fix) -> str:
    if not fix.bias or len(fix.bias) > 6:
        return "the temperature and bias in report.fixes"
    bias = ", ".join(f"{round(each, 2) + 0.0:g}" for each in fix.bias)
    return f"temperature {fix.temperature:.3g} and bias [{bias}]"
