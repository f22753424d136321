"""Nights of unlabelled traffic, and a series of runs that watches them."""

import re
import shlex
import shutil
from pathlib import Path
from string import ascii_lowercase

import numpy as np
import pandas as pd

import cpfe_ray

SERIES = {"name": "prod", "baseline": "prod", "unlabelled": True, "n_boot": 64}
_VOCABULARY = np.array([f"w{a}{b}" for a in ascii_lowercase[:20] for b in ascii_lowercase[:20]])


def traffic(n, flagged, seed=0):
    """Scores of which exactly this share are flags."""
    rng = np.random.default_rng(seed)
    is_flag = rng.permutation(n) < round(flagged * n)
    return pd.DataFrame(
        {"prob": np.where(is_flag, 1, 0) + (1 - 2 * is_flag) * rng.beta(1, 9, n) / 2}
    )


def labelled(frame, seed=0):
    """With labels for which the scores are calibrated."""
    return frame.assign(label=1 * (np.random.default_rng(seed).random(len(frame)) < frame.prob))


def with_texts(frame, seed=0, **planted):
    """With random texts, to which each planted word is added in that share of the rows."""
    rng, n = np.random.default_rng(seed), len(frame)
    texts = pd.Series([" ".join(words) for words in rng.choice(_VOCABULARY, (n, 8))])
    for word, share in planted.items():
        texts = texts.mask(rng.permutation(n) < share * n, texts + f" {word}")
    return frame.assign(text=texts)


REFERENCE = labelled(traffic(3000, 0.3, 99))


def watch(output, platforms, **settings):
    return cpfe_ray.audit(
        {"ref": REFERENCE, **platforms}, "ref", output=output, **SERIES | settings
    )


def shop(n_broken=0):
    """A labelled platform with texts and slices. The first `n_broken` French rows are misjudged."""
    frame = with_texts(labelled(traffic(1200, 0.4, 7), 7), 7).assign(lang=["en", "en", "fr"] * 400)
    is_broken = (frame.lang == "fr") & (frame.index < 3 * n_broken)
    frame["text"] = frame.text.mask(frame.lang == "fr", frame.text + " bonjour")
    return frame.assign(prob=frame.prob.mask(is_broken, 0.9 - 0.8 * frame.label))


class Reader:
    """A model that reads each text's score from the text."""

    classes_ = (0, 1)

    def __init__(self, revision):
        self.revision = revision

    def predict_proba(self, texts):
        scores = np.array(texts, float)
        return np.column_stack([1 - scores, scores])


first_model, second_model = Reader("1"), Reader("2")


def as_texts(frame):
    """For a Reader."""
    return frame.drop(columns="prob").assign(text=frame.prob.map("{:.12f}".format))


class Nightly:
    """The recipe of docs/guide/nightly.md, in the working directory."""

    def __init__(self, cli, *settings, reference=REFERENCE):
        self.cli, self.settings = cli, settings
        reference.to_csv("ref.csv", index=False)

    def __call__(self, *more, **platforms):
        """Run on a folder that holds these platforms' files, and no others."""
        shutil.rmtree("day", ignore_errors=True)
        Path("day").mkdir()
        for name, frame in platforms.items():
            frame.to_csv(f"day/{name}.csv", index=False)
        typed = (f"{key}={value}" for key, value in SERIES.items())
        files = "reference=ref.csv", "platform=day/*.csv"
        return self.cli(*files, *typed, "fail_on=fail", *self.settings, *more)

    def accept(self, outcome):
        """Run the last command that an outcome's text gives."""
        return self.cli(*shlex.split(re.findall(r"cpfe-ray (.*)", outcome.text)[-1]))

    @property
    def runs(self):
        return sorted(Path("reports/runs").iterdir())
