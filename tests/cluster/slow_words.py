"""The command with a model that starts at once and scores slowly, which leaves time for a fault."""

import os
import sys
import time
from pathlib import Path

from ray import cloudpickle

from cpfe_ray import run
from cpfe_ray.steps import plan
from testkit import word_models
from tests.cluster import barrier


class SlowWords(word_models.ExplainedWords):
    parameters = int(os.environ.get("PARAMETERS", 0))

    def bundle_bytes(self, gpus):
        return int(os.environ.get("BUNDLE_BYTES", 0))

    def start(self, gpus):
        return f"{gpus:g} GPU"

    def score(self, inputs):
        time.sleep(len(inputs["text"]) / 1500)
        return super().score(inputs)


if __name__ == "__main__":
    cloudpickle.register_pickle_by_value(word_models)  # workers cannot import the tests
    plan.model_of = lambda *_: SlowWords()
    if "BARRIER" in os.environ:
        barrier.install(Path(os.environ["BARRIER"]))
    sys.exit(run.main())
