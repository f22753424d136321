"""The model pass beside transformers.pipeline and fairscope, on a GPU if there is one.

Needs only torch, transformers and accelerate. Without fairscope and Captum, the saliency peer is
the same computation in plain autograd, one text at a time; without the public data, the demo texts
serve. An argument names a folder to load the model from.

It scores 2,500 sentiment texts of 21 tokens on average, or 24,360 on a GPU, and takes saliency on
every fifth. A time is five times the median of five turns, each on a fifth of the texts.

The manual's H100 figures are from Python 3.12, torch 2.11 and transformers 5.17. There DistilBERT's
weights had been rounded to 8 bits and stored as float32, which leaves its work the same.
"""

import gc
import sys
from collections import Counter
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from itertools import chain, cycle, islice
from pathlib import Path

import numpy as np
import torch
import transformers

from benchmarks import common
from benchmarks.common import show_ratio, timed
from cpfe_ray.model.outputs import TextSaliency
from cpfe_ray.model.transformers.describe import read_card
from cpfe_ray.model.transformers.first_token import first_token_parts
from cpfe_ray.model.transformers.precision import is_native
from testkit.public_data import public_data, read_rows
from testkit.started import Scored, Started

MODEL = sys.argv[1] if sys.argv[1:] else common.MODEL
ON_GPU = torch.cuda.is_available()
PEER_BATCH_SIZES = (32, 128, 512, 2048) if ON_GPU else (1, 4, 8, 16, 32, 64)
SALIENCY_STEP = 5  # the peer takes minutes on every text
TURNS = 5
TARGETS = {"float32": ("1.4x", "2x"), "bfloat16": ("4x", "5x"), "float16": ("none", "none")}


def load_texts() -> tuple[list[str], np.ndarray]:
    folder = public_data() / "sentiment"
    if not folder.is_dir():
        folder = Path(__file__).parents[1] / "cpfe_ray" / "demo" / "texts"
    rows = [row for path in sorted(folder.glob("*.csv")) for row in read_rows(path)]
    rows = list(np.random.default_rng(0).permutation(rows))  # so that the turns are alike
    rows = list(islice(cycle(rows), 24_360 if ON_GPU else 2500))  # five times the public texts
    return [row["text"] for row in rows], np.array(
        [row["label"] == "positive" for row in rows], int
    )


def matrix_rate(dtype: torch.dtype) -> float:
    """Operations a second in a product of the model's widest shape."""
    device, rows = ("cuda", 32_768) if ON_GPU else ("cpu", 2048)
    a, b = (torch.randn(n, 768, device=device).to(dtype) for n in (rows, 3072))
    out = a @ b.T

    def products() -> float:
        for _ in range(5):
            torch.mm(a, b.T, out=out)
        return out[0, 0].item()

    return 5 * 2 * rows * 768 * 3072 / min(timed(products)[0] for _ in range(5))


def linear_weights(module: torch.nn.Module) -> int:
    return sum(m.weight.numel() for m in module.modules() if isinstance(m, torch.nn.Linear))


def positive(parts: list[Scored]) -> np.ndarray:
    logits = np.concatenate([part.logits for part in parts])
    return torch.tensor(logits).double().softmax(1)[:, 1].numpy()


def in_parts(contenders: dict, rows: int) -> tuple[dict, dict]:
    """Each does a part of the rows in turn, so that a machine's drifting speed slows all alike.
    The time for all the rows is that of the median turn, scaled up.
    """
    seconds, results = ({name: [] for name in contenders} for _ in range(2))
    for turn in range(TURNS):
        part = slice(rows * turn // TURNS, rows * (turn + 1) // TURNS)
        for name, work in contenders.items():
            gc.freeze()  # or each would pay for searching the others' results
            taken, result = timed(partial(work, part))
            seconds[name].append(taken)
            results[name].append(result)
    return {name: TURNS * np.median(each) for name, each in seconds.items()}, results


def best_pipelines(texts: list[str]) -> dict[str, Callable]:
    """The two batch sizes that are fastest on a sample, which is too small to choose one."""
    pipeline = transformers.pipeline("text-classification", MODEL, device=0 if ON_GPU else -1)
    pipeline(texts[:32])
    sample = (
        texts[: len(texts) // 2]
        if ON_GPU
        else [text for i, text in enumerate(texts) if i % 640 < 64]
    )

    def at(size: int, rows: list[str]) -> Callable:
        return lambda part: pipeline(rows[part], batch_size=size)

    seconds, _ = in_parts({size: at(size, sample) for size in PEER_BATCH_SIZES}, len(sample))
    return {f"batch size {size}": at(size, texts) for size in sorted(seconds, key=seconds.get)[:2]}


def plain_saliency(model, tokenizer, text: str, target: int) -> dict[str, float]:
    ids = tokenizer(text, return_tensors="pt")["input_ids"].to(model.device)
    embedded = model.get_input_embeddings()(ids)
    probability = model(inputs_embeds=embedded).logits.softmax(1)[0, target]
    norms = torch.autograd.grad(probability, embedded)[0][0].norm(dim=1).tolist()
    return dict(zip(tokenizer.convert_ids_to_tokens(ids[0]), norms, strict=True))


def peer_saliency(texts: list[str], labels: list[int]) -> Callable:
    peer = plain_saliency
    if find_spec("fairscope") and find_spec("captum") and not ON_GPU:  # it has no GPU path
        from fairscope.nlp import token_saliency as peer
    model = transformers.AutoModelForSequenceClassification.from_pretrained(MODEL).eval()
    model.to("cuda" if ON_GPU else "cpu")
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    pairs = list(zip(texts, labels, strict=True))
    peer(model, tokenizer, *pairs[0])
    print(f"the saliency peer is {peer.__module__}.{peer.__name__}, on {len(texts):,} texts")
    return lambda part: [peer(model, tokenizer, *pair) for pair in pairs[part]]


def quality(p: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """AUC and ECE."""
    negatives = np.sort(p[labels == 0])
    below = [np.searchsorted(negatives, p[labels == 1], side) for side in ("left", "right")]
    wins = np.mean(below) / len(negatives)
    confidence = np.maximum(p, 1 - p)
    gaps = np.bincount(
        np.minimum(10 * confidence, 9).astype(int), ((p > 0.5) == labels) - confidence
    )
    return wins, np.abs(gaps).sum() / len(p)


def top_tokens(texts: list[TextSaliency], labels: list[int]) -> set[tuple[int, str]]:
    excess = Counter(), Counter()
    for row, text in enumerate(texts):
        for token, count, relative in zip(
            text.tokens, text.occurrences, text.relative, strict=True
        ):
            excess[labels[row]][token] += relative - count
    return {(label, token) for label in (0, 1) for token, _ in excess[label].most_common(10)}


def show_rate(precision: str, scorer: Started, texts: list[str], seconds: float) -> None:
    tokens = sum(map(len, scorer.tokenizer(texts)["input_ids"]))
    skipped = sum(map(linear_weights, first_token_parts(scorer.model))) * (tokens - len(texts))
    operations = 2 * (linear_weights(scorer.model.base_model) * tokens - skipped)
    multiplied_in = precision if is_native(precision, scorer.device) else "float32"
    rate = matrix_rate(getattr(torch, multiplied_in))
    if ON_GPU:  # where tokenising, which the job spreads over CPU tasks, is much of the time
        inputs = scorer.transformer.prepare(texts)
        seconds, _ = timed(partial(scorer.transformer.score, inputs), TURNS)
    print(
        f"  {tokens / seconds:,.0f} tokens/s on {scorer.device_name}, "
        f"{operations / seconds / rate:.0%} of the {multiplied_in} matrix-product rate "
        f"({rate / 1e9:,.0f} GFLOP/s)"
    )


def inference(scorers: dict[str, Started], texts: list[str], labels: np.ndarray) -> None:
    ours = {name: lambda part, s=scorer: s.score(texts[part]) for name, scorer in scorers.items()}
    peers = best_pipelines(texts)
    seconds, results = in_parts(peers | ours, len(texts))
    peer = min(peers, key=seconds.get)
    print("the pipeline: " + ", ".join(f"{seconds[name]:.1f} s at {name}" for name in peers))
    exact, answers = positive(results["float32"]), chain(*results[peer])
    found = [a["score"] if a["label"] == "POSITIVE" else 1 - a["score"] for a in answers]
    np.testing.assert_allclose(found, exact, atol=1e-3)
    for name, scorer in scorers.items():
        show_ratio(f"inference, {name}", seconds[name], seconds[peer], TARGETS[name][0])
        show_rate(name, scorer, texts, seconds[name])
        p = positive(results[name])
        auc, ece = quality(p, labels)
        print(f"  AUC {auc:.5f}, ECE {ece:.5f}; probabilities move {np.abs(p - exact).max():.4f}")


def saliency(scorers: dict[str, Started], texts: list[str], labels: list[int]) -> None:
    def score(scorer: Started, part: slice) -> list[TextSaliency]:
        by_row = scorer.score(texts[part], dict(enumerate(labels[part]))).saliency
        return [by_row[row] for row in sorted(by_row)]

    ours = {name: partial(score, scorer) for name, scorer in scorers.items()}
    seconds, parts = in_parts({"peer": peer_saliency(texts, labels), **ours}, len(texts))
    results = {name: list(chain(*each)) for name, each in parts.items()}
    ratios = [
        answer[token] / (relative * text.mean)
        for answer, text in zip(results["peer"], results["float32"], strict=True)
        for token, count, relative in zip(text.tokens, text.occurrences, text.relative, strict=True)
        if count == 1
    ]
    np.testing.assert_allclose(np.quantile(ratios, [0.001, 0.999]), 1, rtol=0.01)
    for name in scorers:
        show_ratio(f"saliency, {name}", seconds[name], seconds["peer"], TARGETS[name][1])
        kept = top_tokens(results[name], labels) & top_tokens(results["float32"], labels)
        print(f"  {len(kept)} of 20 top tokens stay")


def main() -> None:
    texts, labels = load_texts()
    print(f"{len(texts):,} texts, {torch.get_num_threads()} threads")
    scorers = {name: Started(read_card(MODEL), name, gpus=None) for name in TARGETS}
    for scorer in scorers.values():
        scorer.score(texts[:64], {0: 0})
    inference(scorers, texts, labels)
    saliency(scorers, texts[::SALIENCY_STEP], labels[::SALIENCY_STEP].tolist())


if __name__ == "__main__":
    main()
