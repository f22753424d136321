"""What a report says about the run as a whole, the most important first."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from cpfe_ray.errors import counted, listed
from cpfe_ray.limits import MIN_CLASS_EXAMPLES
from cpfe_ray.report.wording.advice import still_failing
from cpfe_ray.report.wording.checks import Fact, clause
from cpfe_ray.report.wording.headline import has_news_on_baseline, headline
from cpfe_ray.report.wording.phrases import MOST_NAMED, kind_of_text, percent, some, where
from cpfe_ray.runs.document import Document
from cpfe_ray.runs.platform import Platform, Slice
from cpfe_ray.storage.runs import run_time

_SLICES_THAT = {"fail": "failing", "inconclusive": "unsettled", "pass": "passing"}


def findings(document: Document) -> list[str]:
    """Return the answer, and then the sentences that follow the platforms on the first screen."""
    return [
        headline(document),
        *(baseline_findings(document) if has_news_on_baseline(document) else ()),
        *_overrides(document),
        *_reference(document),
        *_unjudged(document),
        *_drift(document),
        *_series(document),
        *filter(None, [" ".join(_slices(document))]),
        *_weak_spots(document),
        *_method(document),
    ]


def _overrides(document: Document) -> Iterator[str]:
    for kind in dict.fromkeys(kind for p in document.all_platforms for kind in p.as_given):
        names = listed((p.name for p in document.all_platforms if kind in p.as_given), MOST_NAMED)
        yield f"Doubtful input on {names} was let through by as_given=[{kind}]: see the warning."


def _reference(document: Document) -> Iterator[str]:
    """Yield a sentence on the limits that a platform misses, and the reference would miss too."""
    checks = (c for p in document.platforms for c in p.checks if c.reference_misses_limit)
    facts = dict.fromkeys(
        Fact(check.measure, None, check.figures[1], limit=check.limit)
        for check in checks
        if check.figures and check.class_index is None and not check.inside
    )
    if shared := listed((clause(document, document.platforms[0], f) for f in facts), 3, "; "):
        yield f"The model falls short on {document.reference}, the reference: {shared}."


def _unjudged(document: Document) -> Iterator[str]:
    """Yield sentences on what the verdicts leave out: scores, and absent or rare classes."""
    compared = document.platforms[1:]
    if names := [p.name for p in document.platforms if p.estimates["ece"].value is None]:
        there = "" if len(names) == len(document.platforms) else f" on {some(names)}"
        yield f"There are only answers{there}, and no scores, so there is no AUC or calibration."
    if absent := [f"{listed(p.absent_classes)} on {p.name}" for p in compared if p.absent_classes]:
        yield f"Classes that do not occur were left out: {listed(absent, MOST_NAMED, '; ')}."
    passing = [p for p in compared if p.status == "pass" and document.has_many_classes]
    if rare := {p.name: found for p in passing if (found := rare_classes(p))[0]}:
        shares, counts = zip(*rare.values(), strict=True)
        how_many = " to ".join(f"{each:,}" for each in sorted({min(counts), max(counts)}))
        yield (
            f"A pass can miss a loss on a class with under {MIN_CLASS_EXAMPLES} examples. On "
            f"{some(list(rare))}, {how_many} of the {len(document.classes):,} classes have so few, "
            f"and hold {'up to ' * (len(set(shares)) > 1)}{percent(max(shares))} of the rows."
        )


def rare_classes(platform: Platform) -> tuple[float, int]:
    """Return the share of a platform's rows in classes with few examples, and their number."""
    classes = zip(platform.confusion, platform.by_class["recall"], strict=True)
    rare = [sum(row) for row, recall in classes if (recall.n or 0) < MIN_CLASS_EXAMPLES]
    return sum(rare) / platform.n, len(rare)


def _drift(document: Document) -> Iterator[str]:
    drifted = [platform for platform in document.all_platforms if platform.has_drifted]
    for platform in [each for each in drifted if not each.is_judged_on_drift][:MOST_NAMED]:
        yield f"Traffic has drifted on {platform.name}. {platform.axes['drift'].reason}"


def _series(document: Document) -> Iterator[str]:
    """Yield sentences on the failures of platforms without results, and on how failures end."""
    evaluated = {platform.name for platform in document.all_platforms}
    absent = [each.platform for each in document.open_failures if each.platform not in evaluated]
    for name in list(dict.fromkeys(absent))[:MOST_NAMED]:
        yield f"{name} has no results in this run. {' '.join(still_failing(document, name))}"
    if document.provenance.accepts_series:
        but = f", except on {some(list(dict.fromkeys(absent)))}" if absent else ""
        yield f"This run accepts every failure so far{but}. Later nights are compared with it."
        if names := listed(f"{each.axis} on {each.platform}" for each in document.accepted):
            yield f"Those of earlier nights were: {names}."
    elif document.provenance.continues_series and (document.open_failures or document.new_failures):
        yield (
            "A failure stays in force until you accept it, or until a night with at least half as "
            "many rows is back within the limit. That takes labels, or for drift the same model "
            "and threshold."
        )


def _slices(document: Document) -> Iterator[str]:
    ranked = sorted(((p, s) for p in document.platforms for s in p.slices), key=lambda e: e[1].rank)
    if not ranked:
        return
    counts = Counter[str | None](each.status for _, each in ranked)
    tally = [f"{counts[key]:,} {word}" for key, word in _SLICES_THAT.items() if counts[key]]
    yield f"There are {counted(len(ranked), 'slice')}: {some(tally)}."
    for claim, chosen in (
        ("It fails", [entry for entry in ranked if entry[1].status == "fail"]),
        ("It has become worse", [entry for entry in ranked if entry[1].regressed]),
    ):
        if names := listed((f"{where(s.column, s.value)} on {p.name}" for p, s in chosen), 3, "; "):
            yield f"{claim} {names}."
    # A slice that is most of its platform is no group in need of labels.
    unsettled = ((p, s) for p, s in ranked if s.status == "inconclusive" and 2 * s.n <= p.n)
    for platform, worst in unsettled:
        if fact := _against_rest(worst):
            yield f"Labels are most needed on {platform.name}: {clause(document, platform, fact)}."
            if rows := worst.rows_needed:
                yield f"About {rows:,} rows in that slice would settle it; it has {worst.n:,}."
            break


def _against_rest(part: Slice) -> Fact | None:
    figures = part.classes[part.worst_class]
    if figures.recall.value is None or figures.rest_recall is None:
        return None
    rates = figures.recall.value, figures.rest_recall
    return Fact("recall", part.worst_class, *rates, against="rest", slice=(part.column, part.value))


def _weak_spots(document: Document) -> Iterator[str]:
    """Yield a sentence on the strongest weak spot, and one on that of the worst failed platform."""
    spots = {p.name: s.found[0] for p in document.platforms if (s := p.weak_spots) and s.found}
    strongest = sorted(spots, key=lambda name: spots[name].p_adjusted)[:1]
    failed = [p.name for p in document.worst_first if p.status == "fail" and p.name in spots][:1]
    for name in dict.fromkeys(strongest + failed):
        spot = spots[name]
        yield (
            f"A weak spot on {name}: it is wrong on {percent(spot.error_rate)} of "
            f"{kind_of_text(spot.label, spot.kind, spot.value)}, against "
            f"{percent(spot.rest_error_rate)} of the others."
        )


def _method(document: Document) -> Iterator[str]:
    """Yield sentences on any threshold, rounds of labelling, and unlabelled rows."""
    threshold = document.settings["threshold"]
    own = [f"{p.threshold} on {p.name}" for p in document.all_platforms if p.threshold is not None]
    if own or threshold is not None:
        name = document.settings["positive"] or document.classes[1]
        is_everywhere = len(own) == len(document.all_platforms)
        fallback = document.settings.get("fallback")
        usual = threshold or (0 if fallback else "over 0.5")
        rest = "" if is_everywhere else f"; elsewhere {usual}"
        limits = f"{listed(own, MOST_NAMED)}{rest}" if own else threshold
        if fallback:
            yield f"A text falls back to {fallback} where every probability is below {limits}."
        else:
            yield f"A text counts as {name} where that class's probability is at least {limits}."
    if later := [p for p in document.platforms if p.round > 1]:
        level = 100 * (1 - min(p.alpha for p in later))
        yield (
            f"The labels of {some([p.name for p in later])} came in several rounds, each a further "
            f"chance to pass by luck. The intervals there are widened for that, up to {level:.4g}%."
        )
    reference, *others = document.platforms
    asked = [(p, p.advice.rows) for p in others if p.advice and p.advice.action == "label"]
    rows = sum(min(here, p.unlabelled) for p, (here, _) in asked)
    if rows := rows + min(max((there for _, (_, there) in asked), default=0), reference.unlabelled):
        yield f"Your unlabelled rows can supply {rows:,} of the labels asked for: see to_label."
    if names := listed((p.name for p in document.platforms if p.unlabelled), MOST_NAMED):
        yield (
            f"The figures for {names} use unlabelled rows too. They assume that the labelled rows "
            "were drawn at random within each predicted class, or are weighted to be."
        )


def baseline_findings(document: Document) -> Iterator[str]:
    """Yield a sentence on each anchor that decided a status, and on rows that were not matched."""
    compared = [(p, p.versus.deciding) for p in document.platforms if p.versus]
    baseline, by_anchor = document.settings["baseline"], defaultdict(list)
    for platform, versus in compared:
        if versus.anchor_run:
            by_anchor[versus.anchor_run].append(platform.name)
    for run, names in list(by_anchor.items())[:MOST_NAMED]:
        yield (
            f"On {some(names)}, the loss shows only over several runs, so the verdict and the "
            f"figures are against the anchor: the run of {run_time(run)}."
        )
    if causes := {p.name: why for p, v in compared if (why := v.unpaired_because)}:
        name, why = next(iter(causes.items()))
        example = f" (on {name})" * (len(set(causes.values())) > 1)
        yield (
            f"The comparison is unpaired on {some(list(causes))}, as {why}{example}. That needs "
            "more labels, and a difference may come from the rows and not the model."
        )
    if changed := {p.name: v.relabelled for p, v in compared if v.relabelled}:
        yield (
            f"{counted(sum(changed.values()), 'label')} changed since the baseline's run, on "
            f"{some(list(changed))}. Both models are judged on today's."
        )
    if left := {p.name: p.n - v.n for p, v in compared if 0 < v.n < p.n}:
        yield (
            f"The comparison leaves out {counted(sum(left.values()), 'row')} of "
            f"{some(list(left))} that the baseline lacks."
        )
    if {p.status_on("regression") for p, v in compared if v.paired} - {"pass"} == {"inconclusive"}:
        yield f"For a verdict, label more rows, and audit {baseline} on them as well as this model."
