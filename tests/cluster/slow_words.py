"""The command with a model that starts at once and scores slowly, which leaves time for a fault."""

import os
import sys
import time
from pathlib import Path

from ray import cloudpickle

from cpfe_ray import job, run
from cpfe_ray.steps import plan, read, score
from testkit import word_models
from testkit.support import wait_for
from tests.cluster import barrier


class SlowWords(word_models.ExplainedWords):
    parameters = int(os.environ.get("PARAMETERS", 0))
    started = os.environ.get("STARTED")  # a file that shows that an actor has loaded the model

    def bundle_bytes(self, gpus):
        return int(os.environ.get("BUNDLE_BYTES", 0))

    def start(self, gpus):
        if self.started:
            Path(self.started).touch()
        return f"{gpus:g} GPU"

    def score(self, inputs):
        time.sleep(len(inputs["text"]) / 1500)
        return super().score(inputs)


if __name__ == "__main__":
    cloudpickle.register_pickle_by_value(word_models)  # workers cannot import the tests
    plan.model_of = lambda *_: SlowWords()
    if SlowWords.started:
        score.SMALL_INPUT_BYTES = 0
    if "READ_ONCE_STARTED" in os.environ:
        job.read = lambda *given: wait_for(Path(SlowWords.started).exists) and read.read(*given)
    if "BARRIER" in os.environ:
        barrier.install(Path(os.environ["BARRIER"]))
    sys.exit(run.main())
