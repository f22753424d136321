"""The protocol in one process: the job's summarise and compare steps in a plain loop."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from cpfe_ray.axes.compare import Evidence, compare
from cpfe_ray.axes.gates import settled
from cpfe_ray.config import MAX_PLATFORMS, Settings
from cpfe_ray.data.arrays import (
    checked_groupings,
    checked_predictions,
    checked_scores,
    column_names,
    in_order,
)
from cpfe_ray.data.labels import check_classes, numbered_classes
from cpfe_ray.errors import InputError, listed, quoted
from cpfe_ray.report.views import CPFEReport
from cpfe_ray.result.rows import in_input_order
from cpfe_ray.result.schema import Provenance
from cpfe_ray.result.versions import versions
from cpfe_ray.stats.bootstrap import replicate_aucs
from cpfe_ray.stats.fingerprint import former_of_arrays
from cpfe_ray.stats.predictions import Predictions
from cpfe_ray.stats.scores import ScoreKind
from cpfe_ray.stats.summary import Grouping, summarise


class CPFEProtocol:
    """Compare each platform's predictions with the reference's, on axes 1 to 4.

    `platform_data` maps a name to `{"y_true": ..., "probs": ...}`, or `"logits"` for `"probs"`,
    with an optional `"slices": {column: values}`. Bad input raises `InputError`.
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
        rows: bool = True,
        examples: int = 0,
    ) -> None:
        given = {key: value for key, value in locals().items() if key in Settings.model_fields}
        if jaccard_min is None:
            del given["jaccard_min"]
        if examples:
            raise InputError("examples shows texts, and CPFEProtocol has none. Use audit.")
        _check_names(platform_data, reference)
        kind, scores = _scores(reference, platform_data[reference])
        if n_classes is None and classes is None:
            n_classes = max(
                checked_scores(f"platform {quoted(reference)}", scores, kind).shape[1], 2
            )
        self._classes, self._keeps_rows = _class_names(n_classes, classes), rows
        self._settings = settled(Settings.checked(given), self._classes, has_saliency=False)
        self._reference, reference_columns = reference, column_names(scores)
        self._platforms = {
            name: self._checked(name, data, reference_columns)
            for name, data in platform_data.items()
        }

    def run(self) -> CPFEReport:
        settings, evidence = self._settings, {}
        for name, (predictions, groupings) in self._platforms.items():
            summary, ranking = summarise(predictions, groupings, settings, name == self._reference)
            replicates = replicate_aucs(ranking, settings.seed, range(settings.n_boot))
            evidence[name] = Evidence(summary.with_replicates(replicates), predictions.fingerprint)
        reference, _ = self._platforms[self._reference]
        former = former_of_arrays(reference.labels, reference.scores)
        provenance = Provenance(versions=versions(), former_fingerprint=former)
        document = compare(evidence, self._reference, self._classes, settings, provenance)
        row_files = [
            partial(in_input_order, each.name, self._platforms[each.name][0], self._classes)
            for each in document.platforms
        ]
        return CPFEReport(document, row_files if self._keeps_rows else ())

    def _checked(
        self, name: str, data: Mapping[str, Any], reference_columns: list[str]
    ) -> tuple[Predictions, dict[str, Grouping]]:
        place = f"platform {quoted(name)}"
        kind, scores = _scores(name, data)
        scores = in_order(place, scores, self._classes, reference_columns)
        if "slice" in data:
            raise InputError(f'{place} has a key "slice". Call it "slices".')
        predictions = checked_predictions(place, data["y_true"], scores, kind, self._classes)
        groupings = checked_groupings(place, data.get("slices", {}), len(predictions))
        return replace(predictions, threshold=self._settings.threshold), groupings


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


def _scores(name: str, data: Mapping[str, Any]) -> tuple[ScoreKind, Any]:
    kinds: tuple[ScoreKind, ...] = ("probs", "logits")
    if isinstance(data, Mapping) and "y_true" in data:
        for kind in kinds:
            if data.get(kind) is not None:
                return kind, data[kind]
    raise InputError(f'platform {quoted(name)} must be a dict of "y_true" and "probs" or "logits".')
