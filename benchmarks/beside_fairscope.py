"""The default command beside a script that uses fairscope, on the study's scores."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.command import median_of, run_command
from benchmarks.common import show_ratio, timed
from testkit.isolation import keep_ray_on_loopback
from testkit.public_data import public_data

PEER_SCRIPT = """
import sys, pandas
from fairscope.nlp import CPFEProtocol
data = {}
for name, frame in zip("ab", map(pandas.read_csv, sys.argv[1:])):
    data[name] = {"y_true": frame.label.values, "probs": frame.filter(like="prob_").values}
print(CPFEProtocol(data, "a", 4).run().significance["b"]["z"])
"""


def main() -> None:
    keep_ray_on_loopback()
    a, b = (public_data() / "study" / "bert" / f"{name}.csv" for name in ("reddit", "twitter"))
    with tempfile.TemporaryDirectory() as folder:
        runs = [run_command(Path(folder), f"reference={a}", f"platform={b}") for _ in range(5)]
        our_z = runs[-1].report.significance["twitter"]["z"]
    peer, z = timed(lambda: subprocess.check_output([sys.executable, "-c", PEER_SCRIPT, a, b]), 3)
    np.testing.assert_allclose(our_z, float(z), rtol=0.06)
    show_ratio("the default command, beside a fairscope script", median_of(runs), peer, "10x")


if __name__ == "__main__":
    main()
