"""Holds the settings that reading needs from the whole run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from cpfe_ray.data.validate.decision import Decision
from cpfe_ray.data.validate.labels import spelling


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
    decision: Decision = field(default_factory=Decision)
    other_heads: Sequence[str] = ()  # that the command audits, each in a run of its own

    @property
    def heads(self) -> list[str]:
        """The outputs of a multi-label model that share the file's columns, if any."""
        return [self.head, *self.other_heads] if self.head else []

    @property
    def model_classes(self) -> list[str]:
        """The classes that have scores, which a new fallback does not."""
        return self.decision.without_new_class(self.classes)

    def own_part_of(self, label_map: Mapping[str, str | None]) -> dict[str, str | None]:
        """Return `label_map` for this head, which counts any other head's label as a negative."""
        others = set(map(spelling, self.other_heads))
        return {k: self.classes[0] if spelling(to) in others else to for k, to in label_map.items()}
