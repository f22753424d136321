"""Checks a GPU's scores and saliency against the CPU's, for DistilBERT and for small models of
other families. Needs only torch, transformers and accelerate. An argument names DistilBERT's
folder.
"""

import tempfile

import numpy as np
import torch
import transformers

from benchmarks.model import MODEL, load_texts
from cpfe_ray.errors import InputError
from cpfe_ray.model.transformers.describe import read_card
from cpfe_ray.model.transformers.device import device_for
from testkit.started import Scored, Started

FAMILIES = ("bert", "roberta", "gpt2", "llama", "deberta-v2", "modernbert")


def random_model(family: str, folder: str) -> str:
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    sizes = {"hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(
        family, vocab_size=len(tokenizer), pad_token_id=0, initializer_range=0.1, **sizes
    )
    torch.manual_seed(0)
    transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def gaps(found: Scored, exact: Scored) -> tuple[float, float]:
    """The relative error of the logits, and of the tokens' saliency."""

    def weights(scored: Scored) -> np.ndarray:
        return np.concatenate([text.relative for text in scored.saliency.values()])

    pairs = (found.logits, exact.logits), (weights(found), weights(exact))
    return tuple(np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in pairs)


def check(name: str, source: str, texts: list[str], targets: dict[int, int]) -> None:
    card = read_card(source)
    exact = Started(card).score(texts, targets)
    for precision, limit in (("float32", 1e-4), ("bfloat16", 0.2), ("float16", 0.05)):
        gpu = Started(card, precision, gpus=1)
        first, second = (gpu.score(texts, targets) for _ in range(2))
        logits, saliency = gaps(first, exact)
        print(
            f"{name}, {precision}: logits differ by {logits:.1e}, saliency by {saliency:.1e}; "
            f"between two runs, {max(gaps(first, second)):.1e}"
        )
        assert max(logits, saliency) < limit


def check_full_memory(texts: list[str], targets: dict[int, int]) -> None:
    gpu = Started(read_card(MODEL), gpus=1)
    exact = gpu.score(texts, targets)
    torch.cuda.empty_cache()
    total = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 3e8) / total)
    gap = max(gaps(gpu.score(texts, targets), exact))
    overflows = torch.cuda.memory_stats()["num_ooms"]
    print(f"with 300 MB free: {overflows} batches did not fit; results differ by {gap:.1e}")
    assert overflows and gap < 1e-4


def main() -> None:
    try:
        device_for(1)
    except InputError as error:
        raise SystemExit(f"No GPU was checked: {str(error).partition(', or set')[0]}.") from None
    versions = f"torch {torch.__version__}, transformers {transformers.__version__}"
    print(f"{torch.cuda.get_device_name()}, {versions}")
    texts, labels = load_texts()
    texts = [*texts[:2000], " ".join(texts[:200])]  # the last is cut to the model's limit
    targets = {row: int(labels[row]) for row in range(0, len(texts), 4)}
    check("distilbert", MODEL, texts, targets)
    for family in FAMILIES:
        with tempfile.TemporaryDirectory() as folder:
            check(family, random_model(family, folder), texts, targets)
    check_full_memory(texts, targets)


if __name__ == "__main__":
    main()
