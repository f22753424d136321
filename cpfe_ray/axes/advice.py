"""What goes wrong on a platform, and the one thing to do about it."""

import math
from collections.abc import Mapping

from cpfe_ray.axes.axis import Assessment
from cpfe_ray.axes.checks import Outlook, Todo, few_groups, round_up
from cpfe_ray.axes.pair import Pair
from cpfe_ray.axes.plain import percent
from cpfe_ray.axes.refits import temperature_alone
from cpfe_ray.result.schema import WORST_FIRST, Advice, Fix

_TROUBLES = 3
_LEAST_GAIN = 0.01  # in accuracy, for a refit to be worth the work
_MANY_ROWS, _MOST_GROWTH = 5000, 10  # the most that one round of labelling asks for
_OTHER_MEANING = (
    "Its labels may mean something else than the model's classes, so check how they were defined. "
    "If they mean the same, retrain with labelled texts from this platform."
)
_WOULD = {"pass": "pass", "inconclusive": "need more labels for a verdict", "fail": "fail"}


def advise(
    pair: Pair,
    outlook: Outlook,
    assessed: Mapping[str, Assessment],
    fix: Fix,
) -> Advice:
    if pair.platform.swap and outlook.status in ("fail", "inconclusive"):
        todo = Todo("check", _OTHER_MEANING)
    elif outlook.status == "not_evaluated":
        todo = Todo("nothing", "Nothing: a later run can be compared with this one.")
    elif outlook.status == "fail" and (own := [c.todo for c in outlook.outside if c.todo]):
        todo = own[0]
    else:
        todo = _todo(pair, outlook, fix)
    return Advice(observed=_observed(pair, outlook, assessed), action=todo.action, todo=todo.text)


def _observed(pair: Pair, outlook: Outlook, assessed: Mapping[str, Assessment]) -> list[str]:
    harms = [harm for each in assessed.values() for harm in each.harms]
    outside = sorted(outlook.outside, key=lambda check: check.todo is None)
    troubles = list(dict.fromkeys(check.trouble for check in outside))[:_TROUBLES]
    notes = [note for each in assessed.values() for note in each.notes]
    for name, each in assessed.items():
        if name not in (pair.settings.gates or ()) and each.verdict.status == "fail":
            notes.append(Outlook.of(pair, each.checks).outside[0].trouble)
    shared = {check.trouble for check in outlook.outside if check.on_reference}
    if obstacle := outlook.obstacle:
        troubles.append(f"It cannot be judged: {obstacle.text}.")
    elif few := few_groups(pair):
        troubles.append(f"It cannot be judged yet: {few[0].text}.")
    elif outlook.doubts and not troubles:
        troubles.append("These rows are too few to show that it is within every limit.")
    elif outlook.doubts:
        troubles.append(
            "That is not yet certain."
            if shared
            else "That is past the limit, but not yet for certain."
        )
    said = list(filter(None, dict.fromkeys([*harms, *troubles, *notes])))
    return [
        f"{sentence[:-1]}, past the limit as on the reference." if sentence in shared else sentence
        for sentence in said
        if not any(other.startswith(f"{sentence[:-2]}; limit") for other in said)
    ]


def _todo(pair: Pair, outlook: Outlook, fix: Fix) -> Todo:
    def gain(refit: Fix) -> int:
        return WORST_FIRST.index(refit.status or "fail") - WORST_FIRST.index(outlook.status)

    # Where nothing is past a limit, a better status is the fit's luck.
    if outlook.outside and not pair.is_reference:
        best = fix
        if fix.status != "pass" and (alone := temperature_alone(pair)).status == "pass":
            best = alone
        if gain(best) > 0:
            return Todo("refit", f"Refit its scores with {_numbers(best)}: {_gives(best)}.")
    if outlook.status == "inconclusive":
        todo = _settling(pair, outlook)
    elif outlook.status == "fail":
        kept = "" if pair.settings.threshold is None else " Or try another threshold, or none."
        todo = Todo("retrain", f"Retrain, with labelled texts from this platform.{kept}")
    else:
        todo = Todo("nothing", "Nothing.")
    if gain(fix) > 0 or (gain(fix) == 0 and _clearly_gains(pair)):
        return todo._replace(text=f"{todo.text} Refitted with {_numbers(fix)}, {_gives(fix)}.")
    return todo


def _settling(pair: Pair, outlook: Outlook) -> Todo:
    if not outlook.doubts:
        return Todo("check", "Check gates: none of them could be evaluated here.")
    if outlook.obstacle and outlook.obstacle.todo:
        return outlook.obstacle.todo
    sizes = pair.platform.n, pair.reference.n
    if outlook.rows is None and min(sizes) >= _MANY_ROWS:
        return Todo("retrain", "Retrain, or move the limit: it is too close for labels to settle.")
    here, there, is_capped = more_rows(pair, outlook)
    parts = [f"{here:,} more rows here"] if here else []
    parts += [f"{there:,} more {'' if here else 'rows '}on {pair.reference_name}"] if there else []
    if is_capped:
        then = "Then audit again, as it may need more"
    elif not outlook.outside:
        then = "They would probably give a pass"
    elif all(any(doubt.is_noise for doubt in check.doubts) for check in outlook.outside):
        then = "They would show whether that is chance"
    else:
        then = "They would probably confirm a failure"
    return Todo("label", f"Label about {' and '.join(parts)}. {then}.{_how(pair, here, there)}")


def more_rows(pair: Pair, outlook: Outlook) -> tuple[int, int, bool]:
    """To label here and on the reference, and whether that is less than seems to be needed: a few
    rows often land near a limit by chance, and then ask for far too many.
    """
    needs_reference = any(doubt.reference_growth > 1 for doubt in outlook.doubts)
    wanted = outlook.rows or (1e12, 1e12 * needs_reference)
    sides = list(zip(wanted, (pair.platform.n, pair.reference.n), strict=True))
    scale = min(1, *(max(_MOST_GROWTH * n, _MANY_ROWS) / max(rows, 1) for rows, n in sides))
    here, there = (round_up(10 * math.ceil(max(scale * rows - n, 0) / 10)) for rows, n in sides)
    return here, there, scale < 1


def _how(pair: Pair, here: int, there: int) -> str:
    """The count holds for rows that are drawn as those so far were."""
    sides = ("here", pair.platform, here), (f"on {pair.reference_name}", pair.reference, there)
    asked = [(where, side.sampling, more) for where, side, more in sides if more and side.sampling]
    for where, sampling, more in asked:
        if 0 < 1.1 * sampling.unlabelled < more:  # which was rounded up
            return f" Only {sampling.unlabelled:,} are left unlabelled {where}, so collect more."
    if any(sampling.groups for _, sampling, _ in asked):
        return " Take them from further groups."
    return " Draw them as before." if any(not each.unlabelled for _, each, _ in asked) else ""


def _clearly_gains(pair: Pair) -> bool:
    refit = pair.platform.refit
    if isinstance(refit, str):
        return False
    gain = refit.rates.accuracy - pair.platform.accuracy
    return gain > max(pair.z * refit.gain_error, _LEAST_GAIN)


def _gives(fix: Fix) -> str:
    return f"it would be right on {percent(fix.accuracy or 0)} and {_WOULD[fix.status or 'fail']}"


def _numbers(fix: Fix) -> str:
    if fix.bias is None:
        return f"temperature {fix.temperature:.3g} and no bias"
    if len(fix.bias) > 6:
        return "the temperature and bias in report.fixes"
    bias = ", ".join(f"{round(each, 2) + 0.0:g}" for each in fix.bias)
    return f"temperature {fix.temperature:.3g} and bias [{bias}]"
