"""Runs over time: which can be compared, and what changed between them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from cpfe_ray.result.accessors import headline_row, status_row
from cpfe_ray.result.migrations import FORMAT_1_RULES
from cpfe_ray.result.schema import Document
from cpfe_ray.storage.runs import run_time

PRECOMPUTED = "precomputed scores"
_WITHIN_A_SERIES = ("seed", "n_boot", *FORMAT_1_RULES)


@dataclass(frozen=True)
class Run:
    folder: str
    run_id: str
    model: str
    revision: str | None
    reference: str
    reference_fingerprint: str
    classes: list[str]
    settings: dict[str, Any]
    platforms: list[dict[str, Any]]
    format: int = 1

    @property
    def rules(self) -> dict[str, Any]:
        """What decides a status, beyond the settings that start a series of their own."""
        given = {key: self.settings.get(key, old) for key, old in FORMAT_1_RULES.items()}
        return given | {"format_1": self.format == 1}


@dataclass(frozen=True)
class Series:
    """One platform under one model and one set of settings, oldest run first."""

    model: str
    variant: str
    points: list[tuple[Run, dict[str, Any]]]

    @property
    def has_new_rules(self) -> bool:
        return len(self.points) > 1 and self.points[-1][0].rules != self.points[-2][0].rules

    @property
    def comparable(self) -> list[dict[str, Any]]:
        """The last two rows that were judged by today's rules."""
        return [row for run, row in self.points if run.rules == self.points[-1][0].rules][-2:]

    @property
    def changes(self) -> list[tuple[str, str, str]]:
        """Each status that differs between those, as (what, before, now)."""
        run, rows = self.points[-1][0], self.comparable
        before, now = (
            {"overall": r["status"]} | _gate_statuses(run, r) for r in (rows[0], rows[-1])
        )
        return [
            (what, before[what], status)
            for what, status in now.items()
            if before.get(what, status) != status
        ]


@dataclass(frozen=True)
class Family:
    """Runs with the same classes and the same reference rows."""

    runs: list[Run]
    platforms: dict[str, list[Series]]


def for_index(document: Document) -> dict[str, Any]:
    """What the index needs of a run. The manifest holds it, so the index reads no report."""
    former = document.provenance.former_fingerprint
    return {"headline": _headline(document), "former_fingerprint": former}


def runs_of(manifests: Sequence[tuple[str, dict[str, Any]]]) -> list[Run]:
    """From folders' names and manifests. Version 0.1's runs get the fingerprint that a later run
    found for the same reference rows, so that their history goes on.
    """
    runs = [Run(folder, each["run_id"], **each["headline"]) for folder, each in manifests]
    current = {
        manifest.get("former_fingerprint"): run.reference_fingerprint
        for (_, manifest), run in zip(manifests, runs, strict=True)
    }
    return [
        replace(run, reference_fingerprint=current.get(stored, stored))
        for run in runs
        if (stored := run.reference_fingerprint)
    ]


def _headline(document: Document) -> dict[str, Any]:
    model = document.provenance.model
    settings: dict[str, Any] = dict(document.settings)
    if model and document.provenance.config:
        attribution = document.provenance.config["attribution"]
        settings |= {"precision": model.precision, "max_length": model.max_length}
        settings |= {f"attribution.{key}": value for key, value in attribution.items()}
    return {
        "model": model.name if model else PRECOMPUTED,
        "revision": model.revision if model else None,
        "reference": document.reference,
        "reference_fingerprint": document.platforms[0].fingerprint,
        "classes": document.classes,
        "settings": settings,
        "format": document.schema_version,
        "platforms": [headline_row(p) | status_row(p) for p in document.platforms]
        + [{"platform": failed.name, "status": "error"} for failed in document.failed],
    }


def families(newest_first: Sequence[Run]) -> list[Family]:
    grouped = defaultdict(list)
    for run in newest_first:
        grouped[run.reference, run.reference_fingerprint, tuple(run.classes)].append(run)
    return [_family(members) for members in grouped.values()]


def index_rows(newest_first: Sequence[Run]) -> list[dict[str, Any]]:
    return [
        {
            "run_id": run.run_id,
            "time": run_time(run.run_id),
            "model": run.model,
            "revision": run.revision,
            "precision": run.settings.get("precision"),
            "reference": run.reference,
            "reference_fingerprint": run.reference_fingerprint,
            "classes": "|".join(run.classes),
            **row,
        }
        for run in newest_first
        for row in run.platforms
    ]


def axes_to_blame(run: Run, row: dict[str, Any]) -> list[str]:
    """The gates that gave a platform its status, unless it passed."""
    return [name for name, s in _gate_statuses(run, row).items() if s == row["status"] != "pass"]


def _gate_statuses(run: Run, row: dict[str, Any]) -> dict[str, str]:
    return {name: row[key] for name in run.rules["gates"] if (key := f"{name}_status") in row}


def _family(newest_first: list[Run]) -> Family:
    varied = [
        key
        for key in dict.fromkeys(key for run in newest_first for key in run.settings)
        if key not in _WITHIN_A_SERIES and len({r.settings.get(key) for r in newest_first}) > 1
    ]
    points: dict[str, dict[tuple[str, str], list[Any]]] = defaultdict(lambda: defaultdict(list))
    for run in reversed(newest_first):
        variant = ", ".join(f"{key}={run.settings.get(key)}" for key in varied)
        for row in run.platforms:
            points[row["platform"]][run.model, variant].append((run, row))
    return Family(
        newest_first,
        {
            platform: [Series(*key, series) for key, series in sorted(by_model.items())]
            for platform, by_model in points.items()
        },
    )
