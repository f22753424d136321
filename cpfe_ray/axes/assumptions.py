"""What a report says of a sample with weights, groups or unlabelled rows."""

from collections.abc import Iterator, Mapping, Sequence

from cpfe_ray.errors import counted, listed
from cpfe_ray.notice import NoPass, Notice
from cpfe_ray.result import schema
from cpfe_ray.stats.summary import Summary


def sampling(summary: Summary) -> schema.Sampling | None:
    found = summary.sampling
    return schema.Sampling.model_validate(found, from_attributes=True) if found else None


def said(document: schema.Document, wanted: Mapping[str, int]) -> Iterator[str]:
    """`wanted` has the further labels that the advice asks for, by platform."""
    if rows := sum(min(wanted.get(p.name, 0), p.unlabelled) for p in document.platforms):
        yield f"Your unlabelled rows can supply {rows:,} of the labels asked for: see to_label."
    if names := listed((p.name for p in document.platforms if p.unlabelled), 4):
        yield (
            f"The figures for {names} use unlabelled rows too. They assume that the labelled rows "
            "were drawn at random within each predicted class, or are weighted to be."
        )


def notices(summary: Summary, classes: Sequence[str]) -> Iterator[Notice]:
    found = summary.sampling
    if found is None:
        return

    def named(indices: Sequence[int]) -> str:
        return listed((classes[index] for index in indices), 6)

    if found.has_few_heavy_rows:
        yield Notice(
            kind="heavy_weights",
            message=f"A few rows carry much of the weight, so the {summary.n:,} labelled rows have "
            f"an effective sample size of {found.effective_rows:,.0f}. Check that a weight is the "
            "inverse of the row's chance of being labelled, or label more rows like the heaviest.",
        )
    if found.unlike:
        yield NoPass(
            kind="unlike_unlabelled",
            message=f"Among rows predicted as {named(found.unlike)}, the labelled ones have "
            "clearly other scores than the rest. So they are not a random sample of these rows, "
            "as when the traffic has changed since they were labelled.",
            cause="the labelled rows are unlike the rest",
            action="label",
            fix="Label a fresh random sample, and use it in place of these labels.",
        )
    if found.misweighted:
        yield NoPass(
            kind="misweighted",
            message=f"By the weights, rows predicted as {named(found.misweighted)} are a clearly "
            "other share of the platform than by the count of all rows, which was used.",
            cause="the weights do not fit the unlabelled rows",
            action="label",
            fix="Label a fresh random sample. If the unlabelled rows are not all the rest, or a "
            "large random sample of it, leave them out instead.",
        )
    if found.unseen:
        yield Notice(
            kind="unused_unlabelled",
            message=f"No labelled row is predicted as {named(found.unseen)}, though other rows "
            "are. So only the labelled rows were used, with their weights.",
        )
    if found.has_loose_rows:
        yield NoPass(
            kind="ungrouped_unlabelled",
            message=f"The {counted(found.unlabelled, 'unlabelled row')} have no groups, so they "
            "count as independent, and the intervals of equity may be too narrow.",
            cause="the unlabelled rows have no groups",
            fix='Give "unlabelled" as a dict of their scores and their "groups".',
        )
