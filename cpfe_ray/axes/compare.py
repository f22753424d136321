"""From the platforms' summaries to a report. The job and the library both end here."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from cpfe_ray import axes
from cpfe_ray.axes import assumptions, attribution, suspicions
from cpfe_ray.axes.advice import advise, more_rows
from cpfe_ray.axes.axis import Assessment
from cpfe_ray.axes.findings import findings
from cpfe_ray.axes.gates import idle_limits, outlook_of
from cpfe_ray.axes.pair import Pair
from cpfe_ray.axes.performance import performance
from cpfe_ray.axes.refits import fix_of
from cpfe_ray.axes.regression import Regression
from cpfe_ray.baseline.comparison import Absent, Met, Paired, Unpaired
from cpfe_ray.config import Settings
from cpfe_ray.notice import Notice, as_warning, blocking, overridden
from cpfe_ray.result import schema
from cpfe_ray.stats.summary import Summary
from cpfe_ray.stats.tokens import ClassTokens


@dataclass(frozen=True)
class Evidence:
    summary: Summary
    fingerprint: str
    tokens: Sequence[ClassTokens] | None = None
    intake: schema.Intake | None = None
    notices: Sequence[Notice] = ()
    versus: Met | None = None
    rows: schema.KeptRows = field(default_factory=schema.KeptRows)
    as_given: Sequence[str] = ()
    round: int | None = None  # of labelling; None outside the loop
    anchor: Paired | Unpaired | None = None  # the same object as `versus` if that is the anchor

    def compared(
        self, versus: Met, anchor: Paired | Unpaired | None = None, needs_every_row: bool = False
    ) -> "Evidence":
        """Return this evidence with the platform's comparisons with its baseline and anchor.

        Rows lost since the baseline refuse the platform if `needs_every_row`, and else only warn.
        """
        found = () if isinstance(versus, Absent) else versus.notices
        if not needs_every_row:
            found = [Notice(kind=each.kind, message=each.message) for each in found]
        return replace(self, versus=versus, anchor=anchor, notices=[*self.notices, *found])


def examined(
    platforms: Mapping[str, Evidence], reference: str, classes: Sequence[str]
) -> dict[str, Evidence]:
    """Add to each platform's notices those that its statistics give."""

    def notices(each: Evidence) -> Iterator[Notice]:
        summary, intake = each.summary, each.intake
        yield from suspicions.about_scores(summary, platforms[reference].summary, classes, intake)
        yield from suspicions.about_intake(intake, summary.n) if intake else ()
        yield from assumptions.notices(summary, classes)
        yield from each.notices

    return {
        name: replace(each, notices=[notice.about(name) for notice in notices(each)])
        for name, each in platforms.items()
    }


def compare(
    platforms: Mapping[str, Evidence],
    reference: str,
    classes: Sequence[str],
    settings: Settings,
    provenance: schema.Provenance,
    failed: Sequence[schema.FailedPlatform] = (),
    notices: Sequence[Notice] = (),
    model_name: str | None = None,
) -> schema.Document:
    """Judge platforms that have been `examined`, by the settings that `gates.settled` gives."""
    results: list[schema.Platform] = []
    on_reference: list[str] = []
    wanted = {reference: 0}  # more labels
    for name, pair in pairs(platforms, reference, classes, settings).items():
        assessed = {axis.name: axis.assess(pair) for axis in axes.judging(pair)}
        results.append(result := _platform(name, platforms[name], pair, assessed.values()))
        outlook, fix = outlook_of(pair, assessed), fix_of(pair)
        advice = advise(pair, outlook, assessed, fix)
        if not pair.is_reference:
            result.comparison = _comparison(assessed, outlook.status, fix, advice)
        elif outlook.status in ("fail", "inconclusive"):
            result.advice = advice
        on_reference += [check.on_reference for check in outlook.outside]
        if advice.action == "label" and not outlook.obstacle:
            wanted[name], there, _ = more_rows(pair, outlook)
            wanted[reference] = max(wanted[reference], there)
    document = schema.Document(
        name=model_name,
        reference=reference,
        classes=list(classes),
        settings=settings.model_dump(),
        platforms=results,
        failed=list(failed),
        warnings=[*notices, *idle_limits(settings), *_guessed_class(platforms, classes, settings)],
        provenance=provenance,
    )
    document.findings = [*findings(document, on_reference), *assumptions.said(document, wanted)]
    return document


def pairs(
    platforms: Mapping[str, Evidence], reference: str, classes: Sequence[str], settings: Settings
) -> dict[str, Pair]:
    """The reference comes first, with itself, for the axes that judge it too."""
    base, n_compared = platforms[reference].summary, len(platforms) - 1
    n_checks = sum(
        len(axis.checks(classes, settings)) * (n_compared + axis.judges_reference)
        for axis in axes.in_force(settings)
    )
    anchors = sum(
        each.anchor is not None and each.anchor is not each.versus for each in platforms.values()
    )
    n_checks += anchors * len(Regression().checks(classes, settings))
    found = {}
    for name, each in {reference: platforms[reference], **platforms}.items():
        sides = {name: each, reference: platforms[reference]}.values()
        found[name] = Pair(
            each.summary,
            base,
            classes,
            settings,
            n_compared,
            n_checks,
            each.tokens,
            reference,
            each.versus,
            each.anchor,
            max((side.round for side in sides if side.round), default=None),
            [doubt for side in sides for doubt in blocking(side.notices, side.as_given)],
        )
    return found


def _guessed_class(
    platforms: Mapping[str, Evidence], classes: Sequence[str], settings: Settings
) -> Iterator[Notice]:
    uses = ["threshold"] * (settings.threshold is not None)
    uses += ["a single column of scores"] * any(
        e.summary.from_one_column for e in platforms.values()
    )
    if uses and settings.positive is None:
        yield Notice(
            kind="unnamed_positive",
            message=f"The second class, {classes[1]}, was taken as the class of "
            f"{' and '.join(uses)}. Set positive to confirm or change that.",
        )


def _comparison(
    assessed: Mapping[str, Assessment],
    status: schema.Status,
    fix: schema.Fix,
    advice: schema.Advice,
) -> schema.Comparison:
    verdicts = {name: each.verdict for name, each in assessed.items()}
    for_ready = (each for name, each in verdicts.items() if axes.named(name).counts_for_ready)
    return schema.Comparison(
        **{key: value for each in assessed.values() for key, value in each.measurements.items()},
        large_gaps=[gap for each in assessed.values() for gap in each.large_gaps],
        axes=verdicts,
        ready=all(verdict.passed is not False for verdict in for_ready),
        status=status,
        fix=fix,
        advice=advice,
    )


def _platform(
    name: str, evidence: Evidence, pair: Pair, assessed: Collection[Assessment]
) -> schema.Platform:
    summary, tokens, intake, classes = pair.platform, pair.tokens, evidence.intake, pair.classes
    by_class = [attribution.class_attribution(each, pair.is_reference) for each in tokens or ()]
    return schema.Platform(
        name=name,
        fingerprint=evidence.fingerprint,
        performance=performance(summary, classes, pair.z),
        attribution=by_class or None,
        intake=intake,
        sampling=assumptions.sampling(summary),
        warnings=[as_warning(each, evidence.as_given) for each in evidence.notices],
        rows=evidence.rows,
        as_given=overridden(evidence.notices, evidence.as_given),
        doubts=[each.kind for each in blocking(evidence.notices, evidence.as_given)],
        round=pair.round or 1,
        **{key: value for each in assessed for key, value in each.own.items()},
    )
