"""A week of the recipe in docs/guide/nightly.md, with a real model and a real bucket."""

import io
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd

from cpfe_ray import CPFEReport
from testkit.support import DISTILBERT, ROOT

DEMO = {path.stem: pd.read_csv(path) for path in (ROOT / "cpfe_ray/demo/texts").glob("*.csv")}
OUTPUT = "s3://audits/week/out"


def night_of(source, day):
    """600 texts, each of two of the demo's that have the same label."""
    rows = DEMO[source]
    pairs = rows.merge(rows, on="label").sample(600, random_state=day)
    return pairs.assign(text=pairs.text_x + " " + pairs.text_y)


def test_a_week_of_nights(s3, tmp_path):
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "MODEL": DISTILBERT,
        "REFERENCE": "s3://audits/week/films.csv",
        "TRAFFIC": "s3://audits/week/traffic",
        "OUTPUT": OUTPUT,
    }

    def run(*command):
        quick = ["cluster=in_process", "attribution.enabled=false"]
        options = {"cwd": tmp_path, "env": environment, "capture_output": True, "text": True}
        done = subprocess.run([*command, *quick], timeout=300, **options)
        return done.returncode, done.stdout + done.stderr

    s3.put("audits/week/films.csv", DEMO["films"].to_csv(index=False).encode())
    nights = []
    for day in range(1, 8):
        rows = night_of("clinic" if day == 6 else "products", day)
        s3.put(
            f"audits/week/traffic/2027-03-0{day}/shop.csv", rows.text.to_csv(index=False).encode()
        )
        nights.append(run(ROOT / "jobs/nightly.sh", f"2027-03-0{day}"))
        if day == 6:
            drifted = CPFEReport.load(OUTPUT)
    assert [code for code, _ in nights] == [0, 0, 0, 0, 0, 3, 0], nights
    assert ["New words" in text for _, text in nights] == [day == 6 for day in range(1, 8)]
    words = drifted.drift["shop"]["words"]
    assert words
    for word in words:
        clinic, products = (
            DEMO[name].text.str.contains(rf"(?i)\b{word}\b").mean()
            for name in ("clinic", "products")
        )
        assert clinic > 1.5 * products
    assert f"New words: {', '.join(words)}." in nights[5][1]
    with s3.files.open_input_stream("audits/week/out/index.html") as index:
        assert index.read().count(b'<rect class="fail"') == 1

    _, drawn = run(*shlex.split(re.search(r"^(cpfe-ray .*)$", nights[5][1], re.M)[1]))
    with s3.files.open_input_stream(re.search(r"labels=s3://(\S+)", drawn)[1]) as file:
        sheet = pd.read_csv(io.BytesIO(file.read()))
    truth = night_of("clinic", 6).set_index("text").label
    sheet.assign(label=truth[sheet.text].values).to_csv(tmp_path / "filled.csv", index=False)
    code, text = run(ROOT / "jobs/nightly.sh", "2027-03-06", "labels=filled.csv")
    judged = CPFEReport.load(OUTPUT)
    assert (code, judged.deployment_readiness()["shop"]["status"]) in [(0, "pass"), (3, "fail")], (
        text
    )
    assert judged.performance["shop"]["n"] == len(sheet) == 400
    assert run(ROOT / "jobs/nightly.sh", "2027-03-08")[0] == 2  # a day that has no traffic
