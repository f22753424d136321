"""Puts a judged document into words. Every sentence is made from what the document stores."""

from cpfe_ray.report.wording.advice import observed, todo
from cpfe_ray.report.wording.checks import reason
from cpfe_ray.report.wording.findings import findings
from cpfe_ray.runs.document import Document


def put_in_words(document: Document) -> None:
    """Fill in a document's sentences: each axis's reason, each platform's advice, the findings."""
    for platform in document.all_platforms:
        for verdict in platform.axes.values():
            verdict.reason = reason(document, platform, verdict)
        if advice := platform.advice:
            advice.observed = observed(document, platform, advice)
            advice.todo = todo(document, platform, advice)
    document.findings = findings(document)
