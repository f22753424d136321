"""What is known about a transformers model before its weights are loaded."""

import re
from dataclasses import dataclass, field

from cpfe_ray.model.protocol import lower_if_all_caps
from cpfe_ray.model.transformers.checkpoint import Checkpoint
from cpfe_ray.model.transformers.tokenising import PlainTokenizer


@dataclass(frozen=True)
class ModelCard:
    """A checked description of a transformers model: its files, outputs and limits."""

    name: str
    base: Checkpoint
    adapter: Checkpoint | None
    tokenizer: Checkpoint
    tokenizer_fingerprint: str
    plain_tokenizer: PlainTokenizer | None  # None if workers must load it through transformers
    outputs: list[str] = field(hash=False)  # the outputs' names, in the order of the logits
    is_multi_label: bool | None  # None for an adapter whose files do not say
    has_undescribed_head: bool  # an adapter brings a head, but no config.json for it
    naming_fault: str | None  # why the config's class names were replaced by numbers
    max_length: int
    parameters: int
    trust_remote_code: bool
    # Keywords for `from_pretrained` that undo the config's choice of a kernel from the hub.
    implementations: dict[str, None] = field(hash=False)
    is_local_copy: bool  # the hub was down, so this machine's copy was used

    @property
    def checkpoints(self) -> list[Checkpoint]:
        return list(dict.fromkeys(filter(None, (self.adapter, self.base))))

    @property
    def revision(self) -> str:
        """Return a string that identifies the files of the base model and of any adapter."""
        return " on ".join(each.revision for each in self.checkpoints)

    @property
    def classes(self) -> list[str]:
        """Return the class names, or numbers as strings if the model does not name them."""
        labels = self.outputs
        if len(labels) == 1 or all(re.fullmatch(r"LABEL_\d+", label) for label in labels):
            return [str(index) for index in range(max(len(labels), 2))]
        return lower_if_all_caps(labels)
