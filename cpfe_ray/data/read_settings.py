"""Holds the settings that reading needs from the whole run."""

from dataclasses import dataclass, field

from cpfe_ray.data.validate.positive import Positive


@dataclass(frozen=True)
class ReadSettings:
    """The settings that apply alike to every file that a run reads."""

    classes: list[str]
    has_model: bool
    slices: list[str]
    is_dry_run: bool = False
    keeps_texts: bool = False  # beside scores, for weak spots, examples or new words
    head: str | None = None  # the output of a multi-label model that is audited
    is_labelling: bool = False  # `to_label` or `labels` is set, so any row may get a label
    positive: Positive = field(default_factory=Positive)
