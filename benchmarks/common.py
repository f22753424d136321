"""What the benchmarks share. It imports nothing beyond NumPy, so it can go to a GPU machine."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The median wall time, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


def in_turns(contenders: dict[Any, Callable[[], Any]], turns: int) -> dict[Any, list[Any]]:
    """Each one's results. They alternate, so that a machine's drifting speed slows all alike."""
    results = [[work() for work in contenders.values()] for _ in range(turns)]
    return dict(zip(contenders, map(list, zip(*results, strict=True)), strict=True))


def median_seconds(contenders: dict[Any, Callable[[], Any]], turns: int) -> dict[Any, float]:
    timers = {name: lambda work=work: timed(work)[0] for name, work in contenders.items()}
    return {name: float(np.median(times)) for name, times in in_turns(timers, turns).items()}


def show_ratio(work: str, ours: float, theirs: float, target: str) -> None:
    print(f"{work}: {ours:.3f} s beside {theirs:.3f} s = {theirs / ours:.2f}x (target {target})")


def narrow_model(folder: Path, source: str = MODEL) -> str:
    """DistilBERT's tokenizer, and so its batches, with a network that a CPU runs quickly."""
    import torch
    import transformers

    config = transformers.AutoConfig.from_pretrained(source, dim=32, hidden_dim=64, n_heads=2)
    config.n_layers = 2
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(source).save_pretrained(folder)
    return str(folder)
