"""Data that the tests make for themselves, and ways to run the command."""

import os
import secrets
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from scipy.special import softmax

from cpfe_ray import CPFEProtocol, CPFEReport
from cpfe_ray.config import Settings
from cpfe_ray.stats.predictions import Predictions
from cpfe_ray.stats.sample import Sample
from cpfe_ray.stats.summary import bootstrapped, summarise

ROOT = Path(__file__).resolve().parent.parent
DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
CLASSES = ["calm", "glad", "sad"]
STUDY_GATES = {
    "jaccard_min": 0.2,
    "equity_on": "raw",
    "auc_min": None,
    "adjusted_f1_drop_max": None,
}
COMMAND = [sys.executable, "-m", "cpfe_ray.run"]


@dataclass
class Outcome:
    code: int
    text: str
    output: Path

    @property
    def report(self):
        assert self.code in (0, 3, 4), self.text
        return CPFEReport.load(self.output)

    def assert_refused(self, *phrases):
        assert self.code == 2, self.text
        assert "Traceback" not in self.text
        assert not self.output.exists()
        for phrase in phrases:
            assert phrase in self.text, self.text


def unavailable(reason):
    """Skip for want of a server or a browser, except in CI, which must have them."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def simulate(n, k, skill, seed=0, mix=None):
    """A calibrated model: its probabilities are the true posterior of Gaussian evidence."""
    rng = np.random.default_rng(seed)
    mix = np.full(k, 1 / k) if mix is None else np.asarray(mix)
    y = rng.choice(k, n, p=mix)
    evidence = rng.normal(size=(n, k)) + skill * np.eye(k)[y]
    return {"y_true": y, "probs": softmax(skill * evidence + np.log(mix), axis=1)}


def rival(platform, noise, seed=0):
    """Another model's scores for the same rows: the more noise, the worse."""
    shake = noise * np.random.default_rng([seed, 1]).normal(size=platform["probs"].shape)
    return platform | {"probs": softmax(np.log(platform["probs"]) + shake, axis=1)}


def sample_of(side):
    weights, groups = side.get("sample_weight"), side.get("groups")
    rows = Predictions.from_scores(
        side["y_true"], side["probs"], "probs", weights=weights, groups=groups
    )
    return Sample.of(rows.in_content_order())


def summary_of(sample, settings=None):
    settings = settings or Settings(n_boot=64)
    return bootstrapped(*summarise(sample, settings), settings)


def from_confusion(counts, confidence=0.95):
    counts = np.asarray(counts)
    k = len(counts)
    y, predicted = np.divmod(np.repeat(np.arange(k * k), counts.ravel()), k)
    rest = (1 - confidence) / (k - 1)
    return {"y_true": y, "probs": np.where(np.eye(k, dtype=bool)[predicted], confidence, rest)}


def audit(reference, platform, **options):
    scores = np.asarray(reference.get("probs", reference.get("logits")))
    k = scores.shape[1] if scores.ndim > 1 else 2
    options.setdefault("n_boot", 200)
    return CPFEProtocol({"a": reference, "b": platform}, "a", k, **options).run()


def axes_of(report, name="b"):
    return report.deployment_readiness()[name]["axes"]


def stored(report, name):
    return next(p for p in report.to_dict()["platforms"] if p["name"] == name)


def warnings_of(report, name):
    return {each["kind"]: each["message"] for each in stored(report, name)["warnings"]}


def numbers(report):
    """Every result, without where it came from, and without what only texts can give."""
    others = {"name", "intake", "fingerprint", "rows", "warnings", "weak_spots"}
    found = {p.name: p.model_dump(exclude=others) for p in report._document.platforms}
    for by_class in (each["by_class"] for each in found.values()):  # texts may group the traffic
        by_class["share"] = [share["value"] for share in by_class.get("share", ())]
    return found


def own_figures(report, name):
    """What a platform's rows show by themselves, whatever it is compared with."""
    found = stored(report, name)
    return [
        *(found[key] for key in ("n", "confusion", "reliability", "recalibration", "slices")),
        *(found["estimates"][key] for key in ("macro_auc", "macro_f1", "accuracy", "ece")),
        *(found["by_class"][key] for key in ("recall", "precision", "fpr", "f1", "auc")),
    ]


def status_of(report, name="b"):
    return report.deployment_readiness()[name]["status"]


def first_screen(report):
    return " ".join(repr(report).split())


def advice_of(report, name="b"):
    advice = stored(report, name)["advice"]
    return advice | {"observed": " ".join(advice["observed"])}


def work(report):
    """The shards and the texts that the model was given."""
    provenance = report.to_dict()["provenance"]
    (stage,) = (stage for stage in provenance["stages"] if stage["name"] == "score")
    return provenance["model"]["shards_scored"], stage["count"]


def executor_of(report):
    return report.to_dict()["provenance"]["executor"]


def assert_agree_to_rounding(report, other):
    for name, row in report.performance.items():
        for key in ("macro_auc", "macro_f1", "ece"):
            assert row[key] == pytest.approx(other.performance[name][key], abs=1e-5)
        assert report.attribution[name]["top_tokens"] == other.attribution[name]["top_tokens"]


def score_frame(platform, classes=CLASSES):
    frame = pd.DataFrame(platform["probs"], columns=[f"prob_{name}" for name in classes])
    frame.insert(0, "label", np.array(classes)[platform["y_true"]])
    return frame


def text_frame(n, seed=0, words_each=12):
    rng = np.random.default_rng(seed)
    vocabulary = "good bad film phone day rain lovely awful the a very not quite slow bright old"
    lengths = rng.integers(3, words_each + 1, n)
    texts = [" ".join(rng.choice(vocabulary.split(), size)) for size in lengths]
    return pd.DataFrame({"text": texts, "label": rng.choice(["negative", "positive"], n)})


def start_command(folder, *arguments, command=None, **environment):
    with (folder / "log.txt").open("w") as log:
        return subprocess.Popen(
            [*(command or COMMAND), *map(str, arguments)],
            cwd=folder,
            env=os.environ | environment,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )


def finish_command(process, folder):
    try:
        code = process.wait(timeout=600)
    finally:
        process.kill()
    return Outcome(code, (folder / "log.txt").read_text(), folder / "reports")


def run_command(folder, *arguments, **environment):
    return finish_command(start_command(folder, *arguments, **environment), folder)


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)
    return result


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def free_ports(count):
    """Each with the port 10,000 above it free too, which SeaweedFS takes for gRPC."""

    def is_free(port):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                return False
            return True

    candidates = range(20_000 + secrets.randbelow(1500), 22_500)
    free = (port for port in candidates if is_free(port) and is_free(port + 10_000))
    return [next(free) for _ in range(count)]
