"""The first screen's sentences on what goes wrong on a platform, and on what to do."""

from collections.abc import Iterable, Iterator

from cpfe_ray.errors import listed, texts_of
from cpfe_ray.report.wording.checks import Fact, sentences
from cpfe_ray.report.wording.phrases import joined, percent
from cpfe_ray.runs.document import Document
from cpfe_ray.runs.platform import Platform
from cpfe_ray.runs.verdicts import Advice, Check, Doubt, Remedy
from cpfe_ray.storage.runs import run_date

_MOST_SENTENCES = 2  # on the whole platform; its worst slices get one each
_NOTABLE, _LARGE = 0.01, 0.10  # a loss since the baseline, and one beside the reference
_FEW_ERRORS = 20
_RARER = 0.8  # a class is much rarer at this fraction of its share on the reference
_RETRAIN = "Retrain, with labelled texts from this platform."
_AT_REFERENCES_RATE = "flagging {flags}, as on {reference}, it would find about {finds}."
_READ_MORE = "To settle it, give each run about {here:,} rows, as by reading several days at once."
STEPS = {
    "nothing": "Nothing.",
    "await_next_run": "Nothing: a later run can be compared with this one.",
    "use_usual_gates": "No gate of this run judges that. For advice, run with the usual gates.",
    "check_gates": "Check gates: none of them could be evaluated here.",
    "check_label_meaning": "Its labels may mean something else than the model's classes, so check "
    "how they were defined. If they mean the same, retrain with labelled texts from this platform.",
    "remove_obstacle": "{fix}",
    "keep_baseline": "Keep the model of {baseline}, or accept the change.",
    "keep_anchor": "Go back to the model of {baseline}'s anchor, or accept the change.",
    "apply_remedy": "",
    "retrain": _RETRAIN,
    "retrain_only": f"{_RETRAIN} Another threshold is unlikely to help: {_AT_REFERENCES_RATE}",
    "retrain_or_move_threshold": f"{_RETRAIN} Or first try another threshold, which fpr_max can "
    f"choose: {_AT_REFERENCES_RATE}",
    "retrain_within_budget": _RETRAIN + " Held to flagging at most {flags}, it would find {finds}.",
    "retrain_for_slices": "Retrain, with more labelled texts from the slices that fail. Until "
    "then, have people review its answers there.",
    "recalibrate": "Recalibrate its scores for this platform, and choose the threshold again.",
    "move_limit": "Retrain, or move the limit: it is too close for labels to settle.",
    "label_to_pass": "Label about {rows}. They would probably give a pass.{how}",
    "label_to_decide": "{mend}Label about {rows}.{use}{how}",
    "label_some": "{mend}A verdict may take over {most:,} labelled rows. Label up to {rows}, and "
    "audit again.{use}{how}",
    "label_drift": "To learn whether the model is still right, label {here:,} rows.",
    "draw_rows": "To learn whether the model is right here, draw rows with to_label.",
    "answer_failure": "Mend that, and show it on a night with {here:,} labels or more, which "
    "to_label can draw. Or accept it.",
    "answer_drift": "Mend that, and show it on a night with {here:,} rows or more. Or accept it.",
    "accept_drift": "Its labels give it a pass, so you can accept the new traffic.",
    "check_left_out": "Check its files. Its warnings say why rows were left out.",
    "see_other_axes": "Check its other axes, which today's labels judge.",
    "read_new_words": "Read texts with those words. If the model may misjudge them, label rows.",
    "check_files": "Check that its files are whole: it has under half of the rows it had then.",
    "watch": "More such rows are unlikely to settle it. Watch the next runs, or label some rows.",
    "read_more": _READ_MORE,
    "read_more_and_restart": f"{_READ_MORE} The origin is too small as well, so accept "
    "the first large one. That also accepts any failure on other platforms.",
}
_IF_TOO_WEAK = {
    "precision": "If that is too few, review its flags, or give fpr_max a rate below today's.",
    "recall": "If it must find more, try a lower threshold.",
}
_OUTCOMES = {
    "pass": "It would then pass",
    "inconclusive": "It would then need more labels for a verdict",
    "fail": "It would still fail",
}


def observed(document: Document, platform: Platform, advice: Advice) -> list[str]:
    """Return a sentence or two on the whole platform, and then one on each of its worst slices."""
    whole = [check for check in advice.causes if not check.slice]
    in_slices = [check for check in advice.causes if check.slice]

    def said(checks: Iterable[Check], asides: Iterable[Fact] = ()) -> list[str]:
        return sentences(document, platform, [*map(Fact.of, checks), *asides])

    if advice.doubt:  # what is unsettled, and any failure on an axis that it is not about
        failed = said(check for check in whole if check.status == "fail")[:1]
        check = next((each for each in (*whole, *in_slices) if each.doubts), None)
        unsettled = _unsettled(said([check] if check else []), check, advice.doubt)
        found = [*failed, *unsettled] if platform.status == "fail" else [*unsettled, *failed]
        in_slices = [each for each in in_slices if each is not check]
    else:
        found = said(whole, _asides(document, platform))[:_MOST_SENTENCES]
    found += [*_failing_classes(document, platform), *_most_errors(document, platform, advice)]
    held = list(still_failing(document, platform.name))
    news = (each for each in (*found, *said(in_slices)) if each not in " ".join(held))
    return [*held, *news, *advice.notes]


def still_failing(document: Document, name: str) -> Iterator[str]:
    """Yield a sentence on the failures of a platform that earlier nights left in force, if any."""
    if failures := [each for each in document.open_failures if each.platform == name]:
        axes, first = joined([each.axis for each in failures]), failures[0]
        why = first.reason.partition(". ")[0].rstrip(".")
        # A run of an earlier format began its reason with any check, even one that passed.
        quote = f": “{why}.”" if first.checks else "."
        yield f"It has been failing on {axes} since {run_date(first.since)}{quote}"


def _unsettled(said: list[str], check: Check | None, doubt: Doubt) -> list[str]:
    """Return what is `said` of an unsettled check, if that is of use, and why it is unsettled."""
    is_past = check and not check.inside
    if doubt.cause:
        why = f"It cannot be judged{'' if doubt.action else ' yet'}: {doubt.cause}."
        return [*said, why] if is_past else [why]
    side = "past" if is_past else "within"
    return [*said, f"That is {side} the limit, but there are too few labels to be sure."]


def todo(document: Document, platform: Platform, advice: Advice) -> str:
    """Return the sentences on what to do about a platform."""
    (here, there), index = advice.rows, document.positive or 0
    rows = [f"{here:,} more rows here"] if here else []
    rows += [f"{there:,} more rows on {document.reference}"] if there else []
    flags, finds = advice.flags_and_finds or (None, None)
    past = next((check for check in advice.causes if check.doubts and not check.inside), None)
    step = STEPS[advice.step].format(
        mend=f"{_mend(document, past)} " if past else "",
        use=" New labels can both settle the verdict and train the model." if past else "",
        most=advice.most_rows,
        here=here,
        rows=" and ".join(rows),
        how=_how_to_draw([(platform, here), (document.platforms[0], there)]),
        fix=advice.doubt and advice.doubt.fix,
        reference=document.reference,
        baseline=document.settings.get("baseline"),
        flags=f"{percent(flags)} of {texts_of(document.classes[1 - index])}",
        finds=f"{percent(finds)} of {texts_of(document.classes[index])}",
    )
    if advice.step == "nothing" and (weak := weak_rates(document, platform)):
        return _IF_TOO_WEAK[weak[0]]
    if not (remedy := advice.remedy):
        return step
    what = "its scores" if remedy.bias else "only its confidence"
    refit = f"{what}, with the numbers in its section of the report"
    effect = _effect(document, platform, remedy)
    if step:
        return f"{step} Meanwhile, you can refit {refit}: {effect}."
    step = f"Use a threshold of {remedy.threshold} here" if remedy.threshold else f"Refit {refit}"
    outcome = _OUTCOMES[str(remedy.status)]
    if remedy.recalls and (platform.slices or platform.versus):
        outcome += ", leaving aside slices and any baseline. Audit it again to judge those"
    return f"{step}: {effect}. {outcome}."


def _mend(document: Document, check: Check) -> str:
    """Return the fix for an estimate that is past its limit, though it is not yet shown to be."""
    if check.against in ("baseline", "anchor"):
        return f"Keep the model of {document.settings['baseline']} for now."
    return "Recalibrate its scores for this platform." if check.measure == "ece" else _RETRAIN


def _failing_classes(document: Document, platform: Platform) -> Iterator[str]:
    """Yield a sentence that names the failing classes among many, if there are several."""
    failed = (check for check in platform.checks if check.status == "fail" and not check.slice)
    topics = dict.fromkeys(check.topic for check in failed)
    names = [document.classes[at] for rate, at in topics if rate == "recall" and at is not None]
    if document.has_many_classes and names[1:]:
        yield f"It misses too many texts of {len(names):,} classes: {listed(names, 8)}."


def _most_errors(document: Document, platform: Platform, advice: Advice) -> Iterator[str]:
    """Yield a sentence on the class with most errors, where its part of them stands out."""
    errors, n_present = platform.errors, sum(map(any, platform.confusion))
    if document.positive is not None or platform.role != "labelled" or n_present < 2:
        return
    is_at_fault = any(not c.inside and c.measure != "ece" for c in advice.causes)
    is_most = max(errors) > max(sum(errors) / 2, _FEW_ERRORS)
    stands_out = (is_at_fault or is_most) if document.has_many_classes else is_at_fault and is_most
    if stands_out and max(errors) > 1:
        index, share = most_errors(platform, "its ")
        yield f"{share} errors are {texts_of(document.classes[index])}."


def most_errors(platform: Platform, whose: str = "") -> tuple[int, str]:
    """Return the class with most errors, and its part of them, as in "5 of 9" or "56% of"."""
    errors = platform.errors
    most, total = max(errors), sum(errors)
    is_weighted = platform.sampling and (platform.sampling.has_weights or platform.unlabelled)
    if is_weighted:
        return errors.index(most), f"{percent(most / total)} of {whose or 'all'}".strip()
    return errors.index(most), f"{most:,.0f} of {whose}{total:,.0f}"


def weak_rates(document: Document, platform: Platform) -> list[str]:
    """Return which of the positive class's precision and recall are below a half."""
    if (index := document.positive) is None or platform.role != "labelled":
        return []
    values = ((rate, platform.by_class[rate][index].value) for rate in _IF_TOO_WEAK)
    return [rate for rate, value in values if value is not None and value < 0.5]


def more_errors(document: Document, platform: Platform) -> Iterator[Fact]:
    """Yield any clear rise in false flags or misses since the baseline, even within the limits."""
    if (index := document.positive) is None or not platform.versus:
        return
    versus = platform.versus.deciding
    for rate, worse in (("fpr", 1), ("recall", -1)):
        ends = versus.classes[document.classes[index]][rate].ends
        now = platform.by_class[rate][index]
        if ends and now.value is not None and min(worse * end for end in ends) > _NOTABLE:
            against = "anchor" if versus.anchor_run else "baseline"
            yield Fact(rate, index, now.value, now.value - ends[0], against=against)


def _asides(document: Document, platform: Platform) -> Iterator[Fact]:
    """Yield low or fallen rates that are worth a sentence although they miss no limit."""
    yield from more_errors(document, platform)
    weak, losses = weak_rates(document, platform), []
    # Among many classes, some always look worse by chance. Their alarms allow for that.
    is_compared = platform.role == "labelled" and not document.has_many_classes
    for rate in _IF_TOO_WEAK if is_compared else ():
        sides = zip(platform.by_class[rate], document.platforms[0].by_class[rate], strict=True)
        for index, (here, there) in enumerate(sides):
            is_of_interest = rate == "recall" or document.positive in (None, index)
            if not (here.ends and there.ends and is_of_interest):
                continue
            loss = there.ends[0] - here.ends[0]
            is_weak = index == document.positive and rate in weak
            if is_weak or (loss > _LARGE and here.ends[2] < there.ends[1]):
                fact = Fact(rate, index, here.ends[0], there.ends[0])
                losses.append((not is_weak, -loss, _with_rarity(document, platform, fact)))
    yield from (fact for *_, fact in sorted(losses))


def _with_rarity(document: Document, platform: Platform, fact: Fact) -> Fact:
    """Return the fact, adding to a low precision that its class is much rarer here, if it is."""
    if fact.measure != "precision":
        return fact
    index = fact.class_index or 0
    here, there = (sum(p.confusion[index]) / p.n for p in (platform, document.platforms[0]))
    remark = f"as only {percent(here)} of texts are {document.classes[index]}"
    return fact if here > _RARER * there else fact._replace(remark=remark)


def _effect(document: Document, platform: Platform, remedy: Remedy) -> str:
    """Return a clause on the rates that a remedy would give, beside today's."""
    if not remedy.recalls:
        return "that would change none of its answers"
    both = zip(remedy.recalls, platform.by_class["recall"], strict=True)
    recalls = [(new or 0, old.value or 0) for new, old in both]

    def moved(rates: tuple[float, float], index: int | None = None) -> str:
        texts = "texts" if index is None else texts_of(document.classes[index])
        return f"{percent(rates[0])} of {texts} (now {percent(rates[1])})"

    if (index := document.positive) is not None:
        new, old = recalls[1 - index]
        flagged = moved((1 - new, 1 - old), 1 - index)
        return f"it would find {moved(recalls[index], index)}, and wrongly flag {flagged}"
    index = min(range(len(recalls)), key=lambda at: recalls[at][0] - recalls[at][1])
    accuracies = remedy.accuracy or 0, platform.estimates["accuracy"].value or 0
    return f"it would be right on {moved(accuracies)}, and on {moved(recalls[index], index)}"


def _how_to_draw(asked: list[tuple[Platform, int]]) -> str:
    """Return a sentence on where so many further rows should come from, or "" if none is needed."""
    designed = [(platform, more) for platform, more in asked if more and platform.sampling]
    for platform, more in designed:
        if 0 < 1.1 * platform.unlabelled < more:  # `more` was rounded up
            return f" Only {platform.unlabelled:,} are left on {platform.name}, so collect more."
    if any(platform.groups for platform, _ in designed):
        return " Take them from further groups."
    return " Draw them as before." if any(not each.unlabelled for each, _ in designed) else ""
