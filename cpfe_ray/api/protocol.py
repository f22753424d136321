"""The protocol in one process: the job's summarise and compare steps in a plain loop."""

import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from cpfe_ray.api.array_platform import Given, scores_in
from cpfe_ray.api.arrays import checked_scores, column_names
from cpfe_ray.axes.compare import Evidence, compare, examined
from cpfe_ray.axes.gates import settled
from cpfe_ray.baseline.comparison import Absent, Counterpart, Met
from cpfe_ray.config import MAX_PLATFORMS, Settings
from cpfe_ray.data.validate.labels import check_classes, class_order, numbered_classes
from cpfe_ray.data.validate.positive import Positive
from cpfe_ray.errors import InputError, listed, quoted
from cpfe_ray.notice import refusal, refusing
from cpfe_ray.report.views import CPFEReport, as_baseline
from cpfe_ray.result.rows import in_input_order
from cpfe_ray.result.schema import KeptRows, Provenance
from cpfe_ray.result.versions import versions
from cpfe_ray.stats.bootstrap import replicate_aucs
from cpfe_ray.stats.sampling import as_weighted
from cpfe_ray.stats.summary import summarise

_NOT_FOR_ARRAYS = {
    "examples": "examples shows texts, and CPFEProtocol has none. Use audit.",
    "to_label": "to_label writes a file for the job to read back. Use audit.",
    "labels": 'labels is a file for the job. Use audit, or give "y_true" and "sample_weight".',
    "unlabelled": "unlabelled is a key of each platform's dict here, and holds those rows' scores.",
}


class CPFEProtocol:
    """Compare each platform's predictions with the reference's, on axes 1 to 4.

    `platform_data` maps a name to `{"y_true": ..., "probs": ...}`, or `"logits"` for `"probs"`.
    It may also have `"slices": {column: values}`, `"ids"`, and how the rows were drawn:
    `"sample_weight"`, `"groups"`, and `"unlabelled"`, the scores of the other rows.
    With `baseline`, an earlier report, the model is also compared with that one.
    Bad input raises `InputError`.
    """

    def __init__(
        self,
        platform_data: Mapping[str, Mapping[str, Any]],
        reference: str,
        n_classes: int | None = None,
        *,
        classes: Sequence[str] | None = None,
        n_bins: int = 10,
        alpha: float = 0.05,
        n_boot: int = 2000,
        delta_auc_pct_max: float = 30.0,
        seed: int = 0,
        ece_max: float = 0.10,
        disparate_impact_min: float = 0.80,
        tpr_gap_max: float | None = None,
        f1_drop_max: float | None = None,
        auc_min: float | None = 0.55,
        adjusted_f1_drop_max: float | None = 0.10,
        recall_min: float | Mapping[Any, float] | None = None,
        precision_min: float | Mapping[Any, float] | None = None,
        equity_on: Literal["adjusted", "raw", "both"] = "adjusted",
        jaccard_min: float | None = None,
        gates: Sequence[str] | None = None,
        threshold: float | None = None,
        positive: str | int | None = None,
        as_given: Sequence[str] = (),
        name: str | None = None,
        baseline: CPFEReport | None = None,
        regression_margin: float = 0.02,
        rows: bool = True,
        examples: int = 0,
        to_label: None = None,
        labels: None = None,
        unlabelled: None = None,
    ) -> None:
        options = dict(locals())
        for key in (key for key in _NOT_FOR_ARRAYS if np.any(options[key])):
            raise InputError(_NOT_FOR_ARRAYS[key])
        given = {key: value for key, value in options.items() if key in Settings.model_fields}
        if jaccard_min is None:
            del given["jaccard_min"]
        _check_names(platform_data, reference)
        kind, scores = scores_in(reference, platform_data[reference])
        if n_classes is None and classes is None:
            n_classes = max(
                checked_scores(f"platform {quoted(reference)}", scores, kind).shape[1], 2
            )
        self._classes, self._keeps_rows = _class_names(n_classes, classes), rows
        self._name = None if name is None else str(name)
        self._baseline = None if baseline is None else as_baseline(baseline, self._classes)
        if self._baseline:
            self._baseline.check_shares(platform_data)
            given["baseline"] = self._baseline.name
        self._reference, columns = reference, column_names(scores)
        settings = Settings.checked(given | {"as_given": as_given or []})
        # A data frame's columns say what the classes are, even where those are only numbered.
        are_names = len(columns) == len(self._classes) and not class_order(columns, self._classes)
        names = columns if classes is None and are_names else self._classes
        chosen = Positive.of(names, settings.positive, settings.threshold, classes is not None)
        self._settings = settled(settings, self._classes, chosen.name_in(self._classes), False)
        self._platforms = {
            name: Given.checked(name, data, self._classes, columns, chosen)
            for name, data in platform_data.items()
        }
        for key, platform in self._platforms.items():
            for notice in platform.notices:
                warnings.warn(str(notice.about(key)), stacklevel=2)

    def run(self) -> CPFEReport:
        settings, evidence, row_files = self._settings, {}, {}
        baseline = self._baseline
        for name, given in self._platforms.items():
            rows = given.predictions
            summary, ranking = summarise(
                rows, given.groupings, settings, name == self._reference, given.others
            )
            if ranking:
                replicates = replicate_aucs(ranking, settings.seed, range(settings.n_boot))
                summary = summary.with_replicates(replicates)
            evidence[name] = Evidence(
                summary,
                rows.fingerprint,
                notices=given.notices,
                rows=KeptRows(has_ids=given.ids is not None),
                as_given=settings.as_given,
            )
            if baseline:
                met = _meet(given, baseline.platforms.get(name), settings.n_bins)
                evidence[name] = evidence[name].compared(met)
            kept = as_weighted(rows, summary.sampling)
            row_files[name] = partial(in_input_order, name, kept, self._classes, given.ids)
        evidence = examined(evidence, self._reference, self._classes)
        _refuse_doubtful(evidence)
        provenance = Provenance(versions=versions())
        provenance.baseline_run = baseline.run_id if baseline else None
        notices = baseline.notices(evidence, ()) if baseline else []
        document = compare(
            evidence, self._reference, self._classes, settings, provenance, [], notices, self._name
        )
        files = [row_files[each.name] for each in document.platforms]
        return CPFEReport(document, files if self._keeps_rows else ())


def _refuse_doubtful(evidence: Mapping[str, Evidence]) -> None:
    problems = [
        f"platform {quoted(name)}: {refusal(doubts)}"
        for name, each in evidence.items()
        if (doubts := refusing(each.notices, each.as_given))
    ]
    if problems:
        raise InputError(*problems)


def _meet(given: Given, theirs: Counterpart | None, n_bins: int) -> Met:
    if theirs is None:
        return Absent()
    now = given.predictions.in_input_order()
    keys = {} if given.ids is None else {"id": pa.chunked_array([given.ids[now.input_rows]])}
    return theirs.meet(now, keys, given.others, n_bins)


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
