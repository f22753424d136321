"""Makes a whole document from the platforms' evidence. The job and `CPFEProtocol` both call it."""

from collections.abc import Mapping, Sequence

from cpfe_ray.data.failure import Failure
from cpfe_ray.judge.document import judged
from cpfe_ray.judge.evidence import Evidence, Rules
from cpfe_ray.notice import Notice
from cpfe_ray.report.wording import put_in_words
from cpfe_ray.runs import traffic
from cpfe_ray.runs.baseline.run import Baseline
from cpfe_ray.runs.document import Document, FailedPlatform
from cpfe_ray.runs.provenance import Provenance


def conclude(
    evidence: Mapping[str, Evidence],
    rules: Rules,
    provenance: Provenance,
    name: str | None,
    baseline: Baseline | None,
    notices: Sequence[Notice] = (),
    failures: Sequence[Failure] = (),
) -> Document:
    """Judge the platforms, and put the results in words. `name` is the model's, if it has one."""
    document = judged(evidence, rules, provenance)
    failed = [FailedPlatform(name=f.name, cause=f.stored, doubts=list(f.doubts)) for f in failures]
    document.name, document.failed = name, failed
    if baseline:
        provenance.baseline_run = baseline.run_id
        provenance.continues_series = baseline.continues_series
        provenance.accepts_series = baseline.series is not None and not baseline.continues_series
        if baseline.series and provenance.accepts_series:
            left = document.open_failures = baseline.series.only({f.name for f in failed}).failures
            document.accepted = [each for each in baseline.series.failures if each not in left]
        names = {*evidence, *(each.name for each in failed)}
        notices = [*notices, *baseline.notices(names, rules.settings.as_given)]
    document.warnings[:0] = notices
    put_in_words(document)
    return document


def traffic_file(evidence: Mapping[str, Evidence]) -> bytes:
    return traffic.to_parquet({name: e.survey.now for name, e in evidence.items() if e.survey})
