"""The model pass beside transformers.pipeline and fairscope, on a GPU if there is one.

Needs only torch and transformers. Without fairscope and Captum, the saliency peer is the same
computation in plain autograd, one text at a time; without the public data, the demo texts serve.
"""

from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
import transformers

from benchmarks.common import MODEL, public_data, read_rows, show_ratio, timed
from cpfe_ray.model.card import read_card
from cpfe_ray.model.first_token import first_token_parts
from cpfe_ray.model.precision import is_native
from cpfe_ray.model.scorer import Scored, Scorer

ON_GPU = torch.cuda.is_available()
PEER_BATCH_SIZES = (32, 128, 512, 2048) if ON_GPU else (1, 4, 8, 16, 32, 64)
SALIENCY_STEP = 1 if ON_GPU else 5  # the peer takes minutes on every text


def load_texts() -> tuple[list[str], np.ndarray]:
    folder = public_data() / "sentiment"
    if not folder.is_dir():
        folder = Path(__file__).parents[1] / "cpfe_ray" / "demo" / "texts"
    rows = [row for path in sorted(folder.glob("*.csv")) for row in read_rows(path)]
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


def positive(scored: Scored) -> np.ndarray:
    return torch.tensor(scored.logits).double().softmax(1)[:, 1].numpy()


def pipeline_time(texts: list[str], expected: np.ndarray) -> float:
    pipeline = transformers.pipeline("text-classification", MODEL, device=0 if ON_GPU else -1)
    pipeline(texts[:32])
    sample = (
        texts
        if ON_GPU
        else [texts[i + j] for i in range(0, len(texts) - 64, 640) for j in range(64)]
    )
    trials = {
        size: timed(lambda s=size: pipeline(sample, batch_size=s))[0] for size in PEER_BATCH_SIZES
    }
    best = min(trials, key=trials.get)
    seconds, answers = timed(lambda: pipeline(texts, batch_size=best))
    found = [a["score"] if a["label"] == "POSITIVE" else 1 - a["score"] for a in answers]
    np.testing.assert_allclose(found, expected, atol=1e-3)
    print(f"the pipeline's best batch size is {best}")
    return seconds


def plain_saliency(model, tokenizer, text: str, target: int) -> dict[str, float]:
    ids = tokenizer(text, return_tensors="pt")["input_ids"].to(model.device)
    embedded = model.get_input_embeddings()(ids)
    probability = model(inputs_embeds=embedded).logits.softmax(1)[0, target]
    norms = torch.autograd.grad(probability, embedded)[0][0].norm(dim=1).tolist()
    return dict(zip(tokenizer.convert_ids_to_tokens(ids[0]), norms, strict=True))


def peer_saliency_time(texts: list[str], labels: list[int], ours: Scored) -> float:
    peer = plain_saliency
    if find_spec("fairscope") and find_spec("captum") and not ON_GPU:  # it has no GPU path
        from fairscope.nlp import token_saliency as peer
    model = transformers.AutoModelForSequenceClassification.from_pretrained(MODEL).eval()
    model.to("cuda" if ON_GPU else "cpu")
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    pairs = list(zip(texts, labels, strict=True))
    seconds, answers = timed(lambda: [peer(model, tokenizer, *pair) for pair in pairs])
    ratios = [
        answers[row][token] / (relative * text.mean)
        for row, text in ours.saliency.items()
        for token, count, relative in zip(text.tokens, text.occurrences, text.relative, strict=True)
        if count == 1
    ]
    np.testing.assert_allclose(np.quantile(ratios, [0.001, 0.999]), 1, rtol=0.01)
    print(f"the saliency peer is {peer.__module__}.{peer.__name__}, on {len(texts):,} texts")
    return seconds


def quality(scored: Scored, labels: np.ndarray) -> tuple[float, float]:
    """AUC and ECE."""
    p = positive(scored)
    wins = np.sign(p[labels == 1, None] - p[labels == 0]).mean() / 2 + 0.5
    confidence = np.maximum(p, 1 - p)
    gaps = np.bincount(
        np.minimum(10 * confidence, 9).astype(int), ((p > 0.5) == labels) - confidence
    )
    return wins, np.abs(gaps).sum() / len(p)


def top_tokens(scored: Scored, labels: list[int]) -> set[tuple[int, str]]:
    excess = Counter(), Counter()
    for row, text in scored.saliency.items():
        for token, count, relative in zip(
            text.tokens, text.occurrences, text.relative, strict=True
        ):
            excess[labels[row]][token] += relative - count
    return {(label, token) for label in (0, 1) for token, _ in excess[label].most_common(10)}


def measure(precision: str, texts: list[str], labels: np.ndarray) -> dict:
    scorer = Scorer(read_card(MODEL), precision, use_gpu=ON_GPU)
    scorer.score(texts[:64], {0: 0})
    seconds, scored = timed(lambda: scorer.score(texts))
    targets = labels[::SALIENCY_STEP].tolist()
    salient = timed(lambda: scorer.score(texts[::SALIENCY_STEP], dict(enumerate(targets))))
    tokens = sum(map(len, scorer.tokenizer(texts)["input_ids"]))
    skipped = sum(map(linear_weights, first_token_parts(scorer.model))) * (tokens - len(texts))
    operations = 2 * (linear_weights(scorer.model.base_model) * tokens - skipped)
    multiplied_in = precision if is_native(precision, scorer.device) else "float32"
    rate = matrix_rate(getattr(torch, multiplied_in))
    auc, ece = quality(scored, labels)
    print(
        f"{precision} on {scorer.device_name}: {tokens / seconds:,.0f} tokens/s, "
        f"{operations / seconds / rate:.0%} of the {multiplied_in} matrix-product rate "
        f"({rate / 1e9:,.0f} GFLOP/s); AUC {auc:.5f}, ECE {ece:.5f}"
    )
    return {
        "inference": (seconds, scored),
        "saliency": salient,
        "top": top_tokens(salient[1], targets),
    }


def main() -> None:
    texts, labels = load_texts()
    print(f"{len(texts):,} texts, {torch.get_num_threads()} threads")
    full = measure("float32", texts, labels)
    exact = positive(full["inference"][1])
    peers = {
        "inference": pipeline_time(texts, exact),
        "saliency": peer_saliency_time(
            texts[::SALIENCY_STEP], labels[::SALIENCY_STEP].tolist(), full["saliency"][1]
        ),
    }
    for precision, targets in (("float32", "1.4x 2x"), ("bfloat16", "4x 5x"), ("float16", "- -")):
        result = full if precision == "float32" else measure(precision, texts, labels)
        for (work, theirs), target in zip(peers.items(), targets.split(), strict=True):
            show_ratio(f"{work}, {precision}", result[work][0], theirs, target)
        moved = np.abs(positive(result["inference"][1]) - exact).max()
        kept = len(result["top"] & full["top"])
        print(f"{precision}: probabilities move by up to {moved:.4f}; {kept} of 20 top tokens stay")


if __name__ == "__main__":
    main()
