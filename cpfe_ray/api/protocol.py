"""`CPFEProtocol`: the audit of arrays of scores, in this process."""

import difflib
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cpfe_ray.api.array_platform import DictReader, MonitoredArrays, scores_in
from cpfe_ray.api.arrays import checked_scores, column, column_names
from cpfe_ray.api.report import CPFEReport
from cpfe_ray.config import Settings, pop_own_thresholds, without_unset
from cpfe_ray.data.classes import classes_of_labels
from cpfe_ray.data.validate.decision import Decision
from cpfe_ray.data.validate.labels import check_classes, class_order, numbered_classes
from cpfe_ray.data.validate.slices import refuse_unused
from cpfe_ray.errors import InputError, faults_in, listed, quoted
from cpfe_ray.garbage import rarely_collected
from cpfe_ray.judge.evidence import (
    Evidence,
    PlatformArrays,
    Rules,
    evaluate_platform,
    with_input_notices,
)
from cpfe_ray.judge.gates import resolve_settings
from cpfe_ray.limits import MAX_PLATFORMS
from cpfe_ray.notice import refusal, refusing_doubts
from cpfe_ray.runs.baseline.run import Baseline
from cpfe_ray.runs.platform import KeptRows
from cpfe_ray.runs.provenance import Provenance
from cpfe_ray.runs.rows import file_name, to_parquet
from cpfe_ray.runs.stored import File, StoredRun
from cpfe_ray.runs.traffic import TRAFFIC_FILE, StoredTraffic, Survey
from cpfe_ray.stats.predictions import Predictions
from cpfe_ray.stats.sample import as_weighted
from cpfe_ray.stats.summary import bootstrapped
from cpfe_ray.stats.traffic import ALONE, measure_traffic
from cpfe_ray.steps.conclude import conclude, traffic_file


class CPFEProtocol:
    """Compare each platform's predictions with the reference's, on axes 1 to 4.

    `platform_data` maps a name to `{"y_true": ..., "probs": ...}`, or `"logits"` for `"probs"`,
    or `"y_pred"` for a model that gives only answers.
    It may also have `"slices": {column: values}`, `"ids"`, and how the rows were drawn:
    `"sample_weight"`, `"groups"`, and `"unlabelled"`, the scores of the other rows. A platform that
    has only `"unlabelled"` is monitored: it gets the figures that need no labels.
    With `baseline`, an earlier report, the model is also compared with that one.
    `settings` are those of the command that judge scores, such as `alpha`, `gates` and the limits.
    Bad input raises `InputError`.
    """

    def __init__(
        self,
        platform_data: Mapping[str, Mapping[str, Any]],
        reference: str,
        n_classes: int | None = None,
        *,
        classes: Sequence[str] | None = None,
        name: str | None = None,
        baseline: CPFEReport | None = None,
        rows: bool = True,
        **settings: Any,
    ) -> None:
        _check_keywords(settings)
        _check_names(platform_data, reference)
        are_listed = classes is not None
        with faults_in(f"platform {quoted(reference)}"):
            kind, scores = scores_in(platform_data[reference])
            if n_classes is None and classes is None and kind == "answers":
                classes = _classes_of_labels(platform_data[reference]["y_true"])
            elif n_classes is None and classes is None:
                n_classes = max(checked_scores(scores, kind).shape[1], 2)
        own_classes, columns = _class_names(n_classes, classes), column_names(scores)
        own = pop_own_thresholds(settings, platform_data)
        checked = Settings.checked(without_unset(settings))
        # A data frame's columns say what the classes are, even where those are only numbered.
        are_names = len(columns) == len(own_classes) and not class_order(columns, own_classes)
        names = columns if classes is None and are_names else own_classes
        decision = Decision.of(names, checked, are_listed, own.values())
        classes = decision.with_new_class(own_classes)
        self._name, self._keeps_rows = None if name is None else str(name), rows
        self._baseline = None if baseline is None else _as_baseline(baseline, classes)
        if self._baseline:
            self._baseline.require_shared_platform(platform_data)
            checked = checked.changed(baseline=self._baseline.name)
        read = {}
        for key, data in platform_data.items():
            own_decision = decision.overridden(own.get(key))
            with faults_in(f"platform {quoted(key)}"):
                reader = DictReader(classes, own_decision, columns, kind, checked.slices)
                read[key] = reader.read(data)
        self._platforms = {key: p for key, p in read.items() if isinstance(p, PlatformArrays)}
        self._monitored = {key: p for key, p in read.items() if isinstance(p, MonitoredArrays)}
        used = list(dict.fromkeys(entry for p in self._platforms.values() for entry in p.slices))
        refuse_unused(checked.slices or (), used)
        self._settings = resolve_settings(checked.changed(slices=used or None), classes, decision)
        self._rules = Rules(reference, classes, self._settings, checked.gates is None)
        for key, platform in read.items():
            for notice in platform.notices:
                warnings.warn(str(notice.about(key)), stacklevel=2)

    @rarely_collected()
    def run(self) -> CPFEReport:
        """Evaluate every platform, and return the report."""
        evidence = {name: self._evaluate(name) for name in self._platforms}
        evidence |= {name: self._monitor(name) for name in self._monitored}
        evidence = with_input_notices(evidence, self._rules)
        _refuse_doubtful(evidence)
        document = conclude(evidence, self._rules, Provenance(), self._name, self._baseline)
        files: dict[str, File] = {TRAFFIC_FILE: partial(traffic_file, evidence)}
        for index, platform in enumerate(document.platforms if self._keeps_rows else ()):
            platform.rows = KeptRows(has_ids="id" in self._platforms[platform.name].keys)
            files[file_name(index)] = partial(self._row_file, platform.name, evidence)
        return CPFEReport(StoredRun(document, files))

    def _evaluate(self, name: str) -> Evidence:
        platform, settings = self._platforms[name], self._settings
        earlier = self._baseline.earlier(name) if self._baseline else None
        load = partial(replace, platform, as_given=settings.as_given)
        evidence, ranking = evaluate_platform(
            load, settings, name == self._rules.reference, earlier
        )
        summary = evidence.summary and bootstrapped(evidence.summary, ranking, settings)
        return replace(evidence, summary=summary, survey=self._survey(_all_rows(platform)))

    def _monitor(self, name: str) -> Evidence:
        rows, threshold, notices = self._monitored[name]
        evidence = Evidence(threshold=threshold, notices=notices, survey=self._survey(rows()))
        evidence = replace(evidence, as_given=self._settings.as_given)
        return evidence.held_to(self._baseline.earlier(name), False) if self._baseline else evidence

    def _survey(self, parts: Iterable[Predictions]) -> Survey:
        has_positive = self._settings.positive is not None
        return Survey(StoredTraffic(measure_traffic(((rows, {}) for rows in parts), has_positive)))

    def _row_file(self, name: str, evidence: Mapping[str, Evidence]) -> bytes:
        """Return a platform's rows as Parquet. Rows without ids get their positions as ids."""
        platform, classes = self._platforms[name], self._rules.classes
        rows = as_weighted(platform.rows.in_input_order(), evidence[name].sampling)
        return to_parquet(name, platform.keys.get("id", rows.input_rows), rows, classes, {})


def _all_rows(platform: PlatformArrays) -> Iterator[Predictions]:
    """Yield all of a platform's rows. Weights are dropped where the unlabelled rows are given."""
    yield replace(platform.rows, weights=None) if platform.others else platform.rows
    for part in platform.others() if platform.others else ():
        is_loose = platform.rows.groups is not None and part.groups is None
        yield replace(part, groups=np.full(len(part), ALONE, np.uint64)) if is_loose else part


def _check_keywords(settings: Mapping[str, Any]) -> None:
    """Refuse a keyword that is no setting of the protocol, and suggest the one that was meant."""
    if isinstance(settings.get("slices"), Mapping):
        raise InputError(
            'the values of slices go in each platform\'s dict, under the key "slices".'
        )
    if unknown := [key for key in settings if key not in Settings.model_fields]:
        known = [*Settings.model_fields, "n_classes", "classes", "name", "rows"]
        close = difflib.get_close_matches(unknown[0], known, n=1, cutoff=0.8)
        advice = (
            "Weights and unlabelled rows are keys of each platform's dict. Use audit for "
            "the job's other settings."
        )
        if close:
            advice = f"Did you mean {close[0]}?"
        raise InputError(f"{quoted(unknown[0])} is not a setting of CPFEProtocol. {advice}")


def _as_baseline(report: object, classes: Sequence[str]) -> Baseline:
    if not isinstance(report, CPFEReport):
        raise InputError("baseline must be a CPFEReport, such as CPFEReport.load(folder) gives.")
    return Baseline.of(report._stored, classes)


def _refuse_doubtful(evidence: Mapping[str, Evidence]) -> None:
    problems = [
        f"platform {quoted(name)}: {refusal(doubts)}"
        for name, each in evidence.items()
        if (doubts := refusing_doubts(each.notices, each.as_given))
    ]
    if problems:
        raise InputError(*problems)


def _classes_of_labels(y_true: Any) -> list[str]:
    labels = pd.Series(column("y_true", y_true, np.size(y_true))).dropna()
    return classes_of_labels(Counter(map(str, labels)), {})


def _class_names(n_classes: Any, classes: Sequence[str] | None) -> list[str]:
    names = numbered_classes(n_classes) if classes is None else [str(name) for name in classes]
    if n_classes not in (None, len(names)):
        raise InputError(f"classes has {len(names)} names, but n_classes is {n_classes}.")
    check_classes(names)
    return names


def _check_names(platform_data: Mapping[str, Any], reference: str) -> None:
    if not isinstance(platform_data, Mapping) or not all(isinstance(n, str) for n in platform_data):
        raise InputError("platform_data must be a dict whose keys, the platforms' names, are str.")
    if reference not in platform_data:
        raise InputError(
            f"reference {quoted(reference)} is not one of the platforms ({listed(platform_data)})."
        )
    if len(platform_data) < 2:
        raise InputError("there is only the reference. Add a platform to compare with it.")
    if len(platform_data) > MAX_PLATFORMS:
        raise InputError(f"there are more than {MAX_PLATFORMS:,} platforms. Split the audit.")
