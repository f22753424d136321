"""Every setting, with its type and its default.

To add one, add a field here and a row to docs/reference/settings.md.
"""

import difflib
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    StrictBool,
    Tag,
    ValidationError,
)
from pydantic_core import PydanticCustomError

from cpfe_ray.errors import InputError, listed, quoted
from cpfe_ray.redaction import without_uri_credentials

PACKAGE = Path(__file__).resolve().parent
# Hydra's files are inside the package once it is installed, and beside it in a checkout.
CONF = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parent / "conf"


# YAML and Hydra turn a name such as 2024 or true into a number or a boolean.
Name = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, int | float) else v)]
Names = Annotated[
    list[Name], BeforeValidator(lambda v: [v] if isinstance(v, str | int | float) else v)
]
LabelMap = dict[Name, Name | None]
Share = Annotated[float, Field(ge=0, le=1)]
Threshold = Annotated[float, Field(gt=0, lt=1)]
ByClass = Annotated[
    Annotated[Share, Tag("number")] | Annotated[dict[Name, Share | None], Tag("map")],
    Discriminator(lambda value: "map" if isinstance(value, Mapping) else "number"),
]
DoubtKind = Literal[
    "training_rows",
    "rejected_rows",
    "unread_pair",
    "sorted_scores",
    "misnamed_scores",
    "label_names",
    "swapped_labels",
    "other_predictions",
    "moved_rows",
    "adapter_head",
    "single_label_head",
    "missing_platforms",
    "missing_rows",
    "shared_rows",
    "copied_files",
    "too_good",
    "unread_files",
    "missing_slices",
    "unnamed_weights",
    "ungrouped_unlabelled",
]
NameOrMap = Annotated[
    Annotated[Name, Tag("single")] | Annotated[dict[Name, Name], Field(min_length=2), Tag("map")],
    Discriminator(lambda value: "map" if isinstance(value, Mapping) else "single"),
]
NameOrList = Annotated[
    Annotated[Name, Tag("single")] | Annotated[list[Name], Field(min_length=1), Tag("list")],
    Discriminator(lambda value: "list" if isinstance(value, list | tuple) else "single"),
]
AsGiven = Annotated[list[DoubtKind], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
_PATH_AS_ENTRY = BeforeValidator(lambda v: {"path": v} if isinstance(v, str) else v or {})
_UNION_TAGS = ("number", "single", "map", "list")
# Marks a field where setting any value, even the default, differs from leaving it out.
TRACK_IF_SET = object()


def _refuse_credentials(name: str) -> str:
    if without_uri_credentials(name) != name:
        raise PydanticCustomError("name", "A name is stored as it is, so leave credentials out")
    return name


def _require_one_path(value: object) -> object:
    if isinstance(value, str | int | float):
        return value
    raise PydanticCustomError("path", "Give the path of one file: the latest holds every label")


def _require_one_threshold(value: object) -> object:
    if isinstance(value, Mapping):
        advice = "Give one number, or one for each platform in a suite"
        raise PydanticCustomError("threshold", advice)
    return value


class Section(BaseModel):
    """A group of settings that cannot be changed once made, and that refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def changed(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> Self:
        """Return the validated settings, or raise an InputError that names one faulty key."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            # A misspelt key also leaves the right one missing, so report the misspelling.
            fault = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
            key = ".".join(str(part) for part in fault["loc"] if part not in _UNION_TAGS)
            if fault["type"] == "extra_forbidden":
                raise InputError(unknown_key(key)) from None
            value = "" if fault["type"] == "missing" else f" is {quoted(fault['input'])}"
            is_percent = fault.get("ctx") == {"le": 1} or str(fault["input"]).endswith("%")
            hint = " Give a percentage as a share, such as 0.02 for 2%." * is_percent
            raise InputError(f"{key}{value}: {fault['msg']}.{hint}") from None


class Settings(Section):
    """The settings that turn predictions into a report, shared by the job and the library."""

    n_boot: int = Field(2000, ge=2, le=1_000_000)
    n_bins: int = Field(10, ge=1, le=1_000)
    alpha: float = Field(0.05, ge=1e-6, lt=1)
    seed: int = Field(0, ge=0, lt=2**63)
    delta_auc_pct_max: float = Field(30.0, ge=0, le=100)
    ece_max: Share = 0.10
    disparate_impact_min: float = Field(0.80, gt=0, le=1)
    jaccard_min: Annotated[Share, TRACK_IF_SET] = 0.20  # setting it makes attribution a gate
    tpr_gap_max: Share | None = None
    f1_drop_max: Share | None = None
    auc_min: Share | None = 0.55
    adjusted_f1_drop_max: Share | None = 0.10
    accuracy_drop_max: Share = 0.10
    recall_min: ByClass | None = None
    precision_min: ByClass | None = None
    fpr_max: ByClass | None = None
    review_share: float | None = Field(None, gt=0, le=1)
    fpr_ratio_max: float | None = Field(2.0, ge=1)
    equity_on: Literal["adjusted", "raw"] = "adjusted"
    gates: Names | None = Field(None, min_length=1)
    threshold: Annotated[Threshold | None, BeforeValidator(_require_one_threshold)] = None
    fallback: Name | None = Field(None, min_length=1)
    positive: Name | None = None  # if unset, planning fills in the obvious positive class
    slices: Names | None = None  # if unset, planning fills in the suite's
    as_given: AsGiven = []
    baseline: Name | None = Field(None, min_length=1)  # planning puts its model's name here
    regression_margin: Share = 0.02
    regression_class_margin: Share | None = 0.05
    drift_max: float = Field(0.10, gt=0, le=1)

    @property
    def fpr_budget(self) -> float | None:
        """Return the limit that `fpr_max` sets for the positive class, or None if it sets none."""
        if self.positive is None:
            return None
        return self.fpr_max.get(self.positive) if isinstance(self.fpr_max, dict) else self.fpr_max

    @property
    def limits_false_flags(self) -> bool:
        """Return whether `fpr_ratio_max` is on, and has a positive class to apply to."""
        return self.positive is not None and self.fpr_ratio_max is not None

    def is_chosen(self, key: str) -> bool:
        """Return whether a limit is on, and has another value than its default."""
        return getattr(self, key) not in (None, Settings.model_fields[key].default)


# The limits that are on by default, and that null turns off.
NULL_TURNS_OFF = tuple(
    name
    for name, field in Settings.model_fields.items()
    if field.default is not None and NoneType in get_args(field.annotation)
)


class Attribution(Section):
    """The `attribution.*` settings: how the tokens that drive predictions are compared."""

    enabled: bool = True
    top_k: int = Field(10, ge=1, le=1_000)
    max_texts: int = Field(1000, ge=1, le=100_000)
    aggregation: Literal["excess", "mean"] = "excess"


class Inference(Section):
    """The `inference.*` settings: how a transformers model is loaded and run."""

    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    max_length: int | None = Field(None, ge=4)
    trust_remote_code: bool = False
    batch_tokens: int | None = Field(None, ge=1)


class Cluster(Section):
    """The `cluster.*` settings: where the work runs. None of them changes what is computed."""

    mode: Literal["auto", "in_process", "ray"] = "auto"
    address: str | None = None
    cpus: int | None = Field(None, ge=1)
    actors: int | None = Field(None, ge=1)
    gpus_per_actor: float | None = Field(None, ge=0, le=1)
    replicate_chunks: int | None = Field(None, ge=1)
    wait_s: float = Field(0, ge=0)


class Columns(Section):
    """The `columns.*` settings: the names that the user's table has for each kind of column."""

    text: Name = "text"
    text_pair: Name | None = None
    label: Name = "label"
    platform: Literal[False] | Name = Field("platform", union_mode="left_to_right")
    id: Name | None = None
    weight: Name | None = None
    group: Literal[False] | Name | None = Field(None, union_mode="left_to_right")
    prediction: Name = "prediction"
    prob: NameOrMap | None = None
    logit: NameOrMap | None = None

    @property
    def of_content(self) -> list[str]:
        """Return the text column's name, then those of the answers and of any scores set."""
        scores = self.prob or self.logit or {}
        named = [scores] if isinstance(scores, str) else scores.values()
        return [self.text, self.prediction, *named]


class ReadOptions(Section):
    """The `read.*` settings: a file's format, and the details needed to parse it."""

    format: Literal["csv", "jsonl", "json", "parquet", "arrow", "xlsx"] | None = None
    separator: str | None = Field(None, pattern=r"^([^\r\n]|tab|\\t)$")
    quote: str | None = Field(None, pattern=r"^([^\r\n]|none|double)$")
    escape: str | None = Field(None, pattern=r"^([^\r\n]|backslash)$")
    names: Names | None = None
    encoding: str = "utf-8-sig"
    sheet: Name | None = None


class FileOptions(Section):
    """The settings for reading a platform, which a run, a suite or one platform may set."""

    columns: Columns = Columns()
    read: ReadOptions = ReadOptions()
    label_map: LabelMap = {}
    unlabelled: bool | None = None
    as_given: AsGiven = []

    def overlaid(self, other: "FileOptions") -> "FileOptions":
        """Return these options combined with `other`, which wins wherever it sets a value."""
        return FileOptions(
            columns=self.columns.changed(**other.columns.model_dump(exclude_unset=True)),
            read=self.read.changed(**other.read.model_dump(exclude_unset=True)),
            label_map=self.label_map | other.label_map,
            unlabelled=self.unlabelled if other.unlabelled is None else bool(other.unlabelled),
            as_given=[*self.as_given, *other.as_given],
        )


class SuitePlatform(FileOptions):
    """One entry under a suite's `platforms`: where its rows are, and how to read them."""

    path: Name | None = None
    dataset: Name | None = None
    threshold: Threshold | None = None  # in place of the run's
    unlabelled: StrictBool | Name | None = None  # type: ignore[assignment]


class Subject(FileOptions):
    """The settings that say what is audited. A suite may set them, and the command line wins."""

    model: Name | None = None
    head: NameOrList | None = None
    positive: Name | None = None
    classes: Names | None = None
    reference: Name | None = None
    slices: Names | None = None


class Suite(Subject):
    """The contents of a suite file: named platforms, and the settings that they share."""

    description: str | None = None
    platforms: dict[Name, Annotated[SuitePlatform, _PATH_AS_ENTRY]] = {}


class JobConfig(Subject, Settings):
    """Every setting of one run of the command or of `audit`."""

    suite: Suite = Suite()
    platform: Names | None = None
    name: Annotated[Name, Field(min_length=1), AfterValidator(_refuse_credentials)] | None = None
    output: Name = "reports"
    cache: Name | None = None
    attribution: Attribution = Attribution()
    inference: Inference = Inference()
    cluster: Cluster = Cluster()
    fail_on: Literal["never", "fail", "inconclusive"] = "never"
    dry_run: bool = False
    rows: bool = True
    weak_spots: bool = True
    examples: int = Field(0, ge=0, le=100)
    to_label: int = Field(0, ge=0, le=1_000_000)  # about what a spreadsheet holds
    labels: Annotated[Name, BeforeValidator(_require_one_path)] | None = None

    def chosen(self, key: str) -> Any:
        """Return a setting that a suite may set too. The command line's value wins."""
        return getattr(self.suite if getattr(self, key) is None else self, key)

    @property
    def file_options(self) -> FileOptions:
        return self.suite.overlaid(self)

    @property
    def settings(self) -> Settings:
        """Return only the fields of `Settings`, remembering which of them the user set."""
        return Settings(**self.model_dump(include=set(Settings.model_fields), exclude_unset=True))


def without_unset(values: Mapping[str, Any], section: str = "") -> dict[str, Any]:
    """Return the values without the nulls that mean "use the default", at any depth.

    A null stays where it has a meaning: it drops a label in `label_map`, is a platform without a
    path in a suite, and turns off a limit that is on by default.
    """
    return {
        key: without_unset(value, key) if isinstance(value, dict) else value
        for key, value in values.items()
        if value is not None or section in ("label_map", "platforms") or key in NULL_TURNS_OFF
    }


def unknown_key(key: str) -> str:
    """Return the error message for a key that is no setting, with the closest known key."""
    section: type[Section] = JobConfig
    setting, guide = key, "docs/reference/settings.md"
    if in_suite := re.fullmatch(r"suite\.(platforms\..+?\.)?((?:columns\.|read\.)?[^.]+)", key):
        section = SuitePlatform if in_suite[1] else Suite
        setting, guide = in_suite[2], "docs/reference/inputs.md"
    known = []
    for name, field in section.model_fields.items():
        inner = getattr(field.annotation, "model_fields", {})
        known += [name, *(f"{name}.{part}" for part in inner)]
    close = difflib.get_close_matches(setting, known, n=1)
    hint = f" Did you mean {close[0]}?" if close else ""
    if setting in JobConfig.model_fields and in_suite:
        hint = f" Give {setting} on the command line."
    return f"{quoted(key, 80)} is not a setting.{hint} {guide} lists the settings."


def pop_own_thresholds(settings: dict[str, Any], names: Collection[str]) -> dict[str, float | None]:
    """Take `threshold` out of the settings and return it, if it is a dict by platform."""
    if not isinstance(settings.get("threshold"), Mapping):
        return {}
    given = {str(name): value for name, value in settings.pop("threshold").items()}
    for name in given.keys() - names:
        raise InputError(
            f"threshold names {quoted(name)}, which is not one of the platforms ({listed(names)})."
        )
    return {name: Settings.checked({"threshold": value}).threshold for name, value in given.items()}
