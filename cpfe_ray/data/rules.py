"""The settings that hold for every file of a run."""

from dataclasses import dataclass, field

from cpfe_ray.data.validate.positive import Positive


@dataclass(frozen=True)
class Rules:
    classes: list[str]
    has_model: bool
    slices: list[str]
    only_checks: bool = False
    keeps_texts: bool = False  # even beside scores
    head: str | None = None
    is_labelling: bool = False  # with to_label or labels, any row may get a label
    positive: Positive = field(default_factory=Positive)
