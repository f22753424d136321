"""Runs a loaded classifier on token ids, in batches, with or without gradients."""

import re
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from transformers.modeling_layers import GradientCheckpointingLayer

from cpfe_ray.errors import InputError, JobError, first_line
from cpfe_ray.model.protocol import Inputs, Ragged, Saliency
from cpfe_ray.model.transformers.batching import (
    batches,
    default_budget,
    padded,
    takes_4d_mask,
    takes_token_types,
    token_positions,
)
from cpfe_ray.model.transformers.card import ModelCard
from cpfe_ray.model.transformers.describe import text_config
from cpfe_ray.model.transformers.device import device_for, device_name, ways_to_fit
from cpfe_ray.model.transformers.first_token import is_stock_encoder
from cpfe_ray.model.transformers.load import load_tokenizer, load_weights
from cpfe_ray.model.transformers.precision import InFloat32, fastest_kernels
from cpfe_ray.model.transformers.saliency import (
    class_logits,
    logits_and_gradients,
    probability_slope,
)
from cpfe_ray.model.transformers.state import default_torch_state, restoring_attributes
from cpfe_ray.model.transformers.tokenising import encode

_TRIAL_TEXTS = ["so it is " * 8, "so it is"]  # a long and a short text, to try the model on

_Tensors = tuple[torch.Tensor, ...]


class Scorer:
    """A transformer loaded onto its device, which scores tokenised texts in batches."""

    def __init__(
        self,
        card: ModelCard,
        precision: str,
        gpus: float | None,
        batch_tokens: int | None,
        has_heads: bool = False,
    ) -> None:
        """Load the model. With `has_heads`, each logit is read as a sigmoid of its own."""
        self.device = device_for(gpus)
        self.device_name = device_name(self.device, precision)
        self._precision = precision
        self._ways_to_fit = partial(ways_to_fit, self.device, gpus, precision)
        self._budget = batch_tokens or default_budget(self.device.type == "cuda")
        self._n_classes, self._has_heads = len(card.classes), has_heads
        self.is_compiled = False
        trial = encode(card.plain_tokenizer or load_tokenizer(card), _TRIAL_TEXTS, card.max_length)
        try:
            self.model = load_weights(card, getattr(torch, precision), self.device)
            self._pad_id = getattr(text_config(self.model), "pad_token_id", None)
            self._token_types = takes_token_types(self.model)
            self._takes_4d_mask = takes_4d_mask(self.model)
            self._may_pad = self._padding_is_harmless(trial)
        except torch.OutOfMemoryError:
            raise JobError(
                f"the model's weights do not fit the device's memory. {self._ways_to_fit()}"
            ) from None
        if precision != "float32":
            self._check_it_runs(trial, precision)

    def compile_layers(self) -> None:
        """Have torch compile the model's layers when they next run, unless it is of BERT's kind.

        Newer architectures spend most of their time in small operations, which compiling fuses.
        """
        if is_stock_encoder(self.model):
            return
        for part in self.model.modules():
            if isinstance(part, GradientCheckpointingLayer):  # the base class of every stock layer
                part.compile(dynamic=True)
                self.is_compiled = True

    def run(
        self, inputs: Inputs, targets: np.ndarray | None, pulse: Callable[[], None] = lambda: None
    ) -> Saliency:
        """Return the texts' logits and, if there are `targets`, their tokens' saliency.

        A text without tokens scores NaN. `pulse` is called after each batch.
        """
        ids = inputs["input_ids"]
        lengths = ids.lengths
        outputs: list[tuple[np.ndarray, _Tensors]] = []
        with (
            default_torch_state(self.device),
            restoring_attributes(self.model),
            fastest_kernels(self._precision, self.device),
            torch.no_grad(),
        ):
            for rows in self._batches(ids):
                outputs += self._run_or_split(inputs, rows, int(lengths[rows[0]]), targets)
                pulse()
        logits = np.full((len(lengths), self._n_classes), np.nan, np.float32)
        weights, log_odds = np.zeros(len(ids.values), np.float32), np.zeros(len(lengths))
        # Results are fetched only now, so the device never waits for the host between batches.
        for rows, tensors in outputs:
            logits[rows], *gradients = (tensor.cpu().numpy() for tensor in tensors)
            if gradients:
                mask, tokens = token_positions(ids.offsets, rows)
                log_odds[rows], norms = gradients
                weights[tokens] = norms[:, : mask.shape[1]][mask]  # a model may pad further
        return Saliency(logits, Ragged(weights, ids.offsets), probability_slope(log_odds))

    def _batches(self, ids: Ragged) -> Iterator[np.ndarray]:
        """Yield the row numbers of each batch.

        BART and T5 raise unless all of a batch's texts have the same number of end tokens, so a
        text that itself holds `</s>` is batched apart.
        """
        config, ends = self.model.config, np.zeros(len(ids.lengths))
        if config.is_encoder_decoder:
            is_end = np.isin(ids.values, getattr(config, "eos_token_id", -1))
            ends = np.diff(np.append(0, is_end.cumsum())[ids.offsets])
        for count in np.unique(ends):
            yield from batches(ids.lengths * (ends == count), self._budget, self._may_pad)

    def _run_or_split(
        self, inputs: Inputs, rows: np.ndarray, width: int, targets: np.ndarray | None
    ) -> Iterator[tuple[np.ndarray, _Tensors]]:
        """Yield the rows and outputs of a batch, in smaller batches if memory runs out."""
        size = len(rows) * width
        if size <= self._budget or len(rows) == 1:
            try:
                yield rows, self._run_batch(inputs, rows, targets)
                return
            except torch.OutOfMemoryError:
                if len(rows) == 1:
                    ways = ["lower inference.max_length"]
                    if targets is not None:
                        ways.append("set attribution.enabled=false")
                    raise JobError(
                        f"one text of {size:,} tokens does not fit the device's memory. "
                        + self._ways_to_fit(*ways)
                    ) from None
                self._budget = size // 2
        # Retry outside the handler, whose traceback keeps the failed batch's tensors alive.
        for half in np.array_split(rows, 2):
            longest = len(inputs["input_ids"].row(half[0]))
            yield from self._run_or_split(inputs, half, longest, targets)

    def _run_batch(self, inputs: Inputs, rows: np.ndarray, targets: np.ndarray | None) -> _Tensors:
        arrays = self._padded(inputs, rows)
        batch: dict[str, Any] = {name: self._to_device(each) for name, each in arrays.items()}
        if self._takes_4d_mask:
            # transformers would ask the device whether anything is padded, and wait for the answer.
            mask = batch["attention_mask"].bool()[:, None, None]
            mask = mask.expand(-1, -1, mask.shape[-1], -1)
            batch["attention_mask"] = None if arrays["attention_mask"].all() else mask
        if self.is_compiled and targets is None:
            try:
                return (class_logits(self.model(**batch).logits),)
            except torch.OutOfMemoryError:
                raise
            except Exception:  # as without a C compiler; a fault of the model's own recurs below
                self.is_compiled = False
        with torch.compiler.set_stance("force_eager"):  # too few texts get gradients to compile for
            if targets is None:
                return (class_logits(self.model(**batch).logits),)
            classes = self._to_device(targets[rows].astype(np.int64))
            return logits_and_gradients(self.model, batch, classes, self._has_heads)

    def _padded(self, inputs: Inputs, rows: np.ndarray) -> dict[str, np.ndarray]:
        pad_id, ids = self._pad_id, inputs["input_ids"]
        if pad_id is None:
            # A decoder pools its last token that is not padding, so pad with one that ends no text.
            last = ids.values[ids.offsets[rows + 1] - 1].tolist()
            pad_id = min(set(range(len(rows) + 1)) - set(last))
            self.model.config.pad_token_id = text_config(self.model).pad_token_id = pad_id
        return padded(inputs, rows, pad_id, self._token_types)

    def _to_device(self, array: np.ndarray) -> torch.Tensor:
        tensor = torch.from_numpy(array)
        if self.device.type == "cpu":
            return tensor
        return tensor.pin_memory().to(self.device, non_blocking=True)

    def _check_it_runs(self, trial: Inputs, precision: str) -> None:
        """Run the model on the test inputs `trial`, and refuse it if it fails in this precision."""
        try:
            self.run(trial, None)
        except RuntimeError as error:
            if not re.search("dtype|Half|BFloat16", str(error)):
                raise  # a device's fault may be transient, so the job tries again
            raise InputError(
                f"this model cannot run in {precision}: {first_line(error).rstrip('.')}. "
                "Set inference.precision=float32."
            ) from None

    def _padding_is_harmless(self, trial: Inputs) -> bool:
        """Return whether a text of `trial` gets the same logits with padding as without.

        It does not if the head pools the last position or all of them, or if the model swaps its
        modules to suit a batch's length. Such models get batches of equal lengths.
        """
        if len(set(trial["input_ids"].lengths)) == 1:  # both were truncated, so nothing is padded
            return False

        def last_logits(*rows: int) -> torch.Tensor:
            arrays = self._padded(trial, np.array(rows))
            batch = {name: self._to_device(array) for name, array in arrays.items()}
            return self.model(**batch).logits[-1]

        parts = list(self.model.modules())
        without_noise = nullcontext() if self._precision == "float32" else InFloat32()
        with default_torch_state(self.device), restoring_attributes(self.model), without_noise:
            together, alone = last_logits(0, 1), last_logits(1)
            is_unchanged = list(self.model.modules()) == parts
        return is_unchanged and bool((together - alone).abs().max() <= 1e-3 * alone.abs().max())
