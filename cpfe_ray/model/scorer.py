"""Scores texts in batches, with gradients in the same pass for those sampled for saliency."""

import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch

from cpfe_ray.errors import InputError, JobError, first_line
from cpfe_ray.model.batching import Encoded, batches, encode, padded, takes_token_types
from cpfe_ray.model.card import ModelCard
from cpfe_ray.model.load import load
from cpfe_ray.model.precision import arithmetic, halve_body
from cpfe_ray.model.saliency import TextSaliency, TokenNames, logits_and_gradients, two_or_more
from cpfe_ray.model.sparse_attention import attention_restored, is_sparse

_BATCH_TOKENS = {"cpu": 1024, "cuda": 32_768}
_CHUNK_TEXTS = 4096  # the next chunk is tokenised while this one is computed
_PROBE = "so it is"

_Output = tuple[list[Encoded], tuple[torch.Tensor, ...]]


@dataclass(frozen=True)
class Scored:
    logits: np.ndarray
    truncated: np.ndarray
    saliency: dict[int, TextSaliency]


class Scorer:
    def __init__(
        self,
        card: ModelCard,
        precision: str = "float32",
        use_gpu: bool = False,
        batch_tokens: int | None = None,
    ) -> None:
        self.device = torch.device("cuda" if use_gpu and torch.cuda.is_available() else "cpu")
        self.model, self.tokenizer = load(card)
        self._card = card
        self._arithmetic = arithmetic(precision, self.device)
        self._budget = batch_tokens or _BATCH_TOKENS[self.device.type]
        self._names = TokenNames(self.tokenizer)
        self._pad_id = getattr(self.model.config, "pad_token_id", None)
        self._token_types = takes_token_types(self.model)
        # Tried before rounding can hide the harm.
        self._may_pad = not is_sparse(self.model) and self._padding_is_harmless()
        if precision != "float32":
            halve_body(self.model, getattr(torch, precision))
        self.model.to(self.device)
        if precision != "float32":
            self._check_it_runs(precision)

    @property
    def device_name(self) -> str:
        return torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "cpu"

    def score(self, texts: Sequence[str], targets: Mapping[int, int] | None = None) -> Scored:
        """Logits for every text, and for each row in `targets` its saliency for that class."""
        targets = targets or {}
        torch.manual_seed(0)  # Reformer's attention draws random numbers even in evaluation
        scored = Scored(
            np.full((len(texts), len(self._card.labels)), np.nan, np.float32),
            np.zeros(len(texts), bool),
            {},
        )
        for chunk in self._encoded_chunks(texts, targets):
            usable = [text for text in chunk if text.ids]
            with attention_restored(self.model):  # once is enough: a chunk's texts only get shorter
                outputs = [
                    output
                    for batch in batches(usable, self._budget, self._may_pad)
                    for output in self._run_or_split(batch, targets)
                ]
            # Results are fetched only now, so the device never waits for the host between batches.
            for batch, tensors in outputs:
                self._collect(scored, batch, [tensor.cpu().numpy() for tensor in tensors])
        return scored

    def _encoded_chunks(
        self, texts: Sequence[str], targets: Mapping[int, int]
    ) -> Iterator[list[Encoded]]:
        longest_first = sorted(range(len(texts)), key=lambda row: -len(texts[row]))
        groups = [[row for row in longest_first if (row in targets) == t] for t in (True, False)]
        chunks = [g[i : i + _CHUNK_TEXTS] for g in groups for i in range(0, len(g), _CHUNK_TEXTS)]
        with ThreadPoolExecutor(1) as pool:
            limit = self._card.max_length
            yield from pool.map(lambda rows: encode(self.tokenizer, texts, rows, limit), chunks)

    def _run_or_split(self, batch: list[Encoded], targets: Mapping[int, int]) -> list[_Output]:
        size = len(batch) * len(batch[0].ids)
        if size <= self._budget or len(batch) == 1:
            try:
                return [(batch, self._run(batch, targets))]
            except torch.OutOfMemoryError:
                if len(batch) == 1:
                    raise JobError(
                        f"one text of {size:,} tokens does not fit the device's memory. Lower "
                        "inference.max_length, or raise cluster.gpus_per_actor."
                    ) from None
                self._budget = size // 2
        # Outside the handler, whose traceback would keep the failed batch's tensors alive.
        halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
        return [output for half in halves for output in self._run_or_split(half, targets)]

    def _padded(self, batch: list[Encoded]) -> dict[str, np.ndarray]:
        pad_id = self._pad_id
        if pad_id is None:
            # A decoder pools its last token that is not padding, so pad with one that ends no text.
            pad_id = min(set(range(len(batch) + 1)) - {text.ids[-1] for text in batch})
            self.model.config.pad_token_id = pad_id
        return padded(batch, pad_id, self._token_types)

    def _run(self, batch: list[Encoded], targets: Mapping[int, int]) -> tuple[torch.Tensor, ...]:
        inputs = {name: self._to_device(array) for name, array in self._padded(batch).items()}
        with self._arithmetic, torch.no_grad():
            if batch[0].row in targets:
                classes = self._to_device(np.array([targets[text.row] for text in batch], np.int64))
                return logits_and_gradients(self.model, inputs, classes)
            return (two_or_more(self.model(**inputs).logits),)

    def _to_device(self, array: np.ndarray) -> torch.Tensor:
        tensor = torch.from_numpy(array)
        if self.device.type == "cpu":
            return tensor
        return tensor.pin_memory().to(self.device, non_blocking=True)

    def _collect(self, scored: Scored, batch: list[Encoded], arrays: list[np.ndarray]) -> None:
        rows = [text.row for text in batch]
        scored.logits[rows] = arrays[0]
        scored.truncated[rows] = [text.truncated for text in batch]
        if arrays[1:]:
            for text, log_odds, norms in zip(batch, arrays[1], arrays[2], strict=True):
                scored.saliency[text.row] = self._names.summarise(text.ids, norms, log_odds)

    def _check_it_runs(self, precision: str) -> None:
        try:
            self.score([_PROBE])
        except RuntimeError as error:
            if not re.search("dtype|Half|BFloat16", str(error)):
                raise  # a device's fault may pass, so the job tries again
            raise InputError(
                f"this model cannot run in {precision}: {first_line(error).rstrip('.')}. "
                "Set inference.precision=float32."
            ) from None

    def _padding_is_harmless(self) -> bool:
        """Some heads pool the last position, or all of them. Those get batches of equal lengths."""
        probe = encode(self.tokenizer, [_PROBE, f"{_PROBE} " * 8], [0, 1], self._card.max_length)
        if len(probe[0].ids) == len(probe[1].ids):  # both were cut, so neither would be padded
            return False

        def last_logits(batch: list[Encoded]) -> torch.Tensor:
            inputs = {name: torch.from_numpy(array) for name, array in self._padded(batch).items()}
            return self.model(**inputs).logits[-1]

        together, alone = last_logits(probe), last_logits(probe[1:])
        return bool((together - alone).abs().max() <= 1e-3 * alone.abs().max())
