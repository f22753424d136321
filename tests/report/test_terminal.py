"""What the command says while it works, and when it is done."""

import time
from types import SimpleNamespace

from cpfe_ray import console, job, progress


def test_the_first_lines_are_the_pages(cli, score_files):
    outcome = cli("reference=a.csv", "platform=*.csv")
    (run,) = outcome.output.glob("runs/*")
    first = outcome.text.splitlines()[0]
    assert first == "Do not rely on this model on c without a fix. There is no verdict yet on b."
    assert f"<h1>{first}</h1>" in (run / "report.html").read_text()
    assert (run / "report.md").read_text().startswith(f"### {first}\n")
    assert outcome.text.count("To do: ") == 2


def test_a_slow_step_is_not_silent(cli, score_files, monkeypatch):
    publish = job.publish

    def slow_publish(*arguments):
        spoke, deadline = console.activity.last_spoke, time.monotonic() + 60
        while console.activity.last_spoke == spoke and time.monotonic() < deadline:
            time.sleep(0.01)
        publish(*arguments)

    monkeypatch.setattr(console, "_QUIET_SECONDS", 0.2)
    monkeypatch.setattr(job, "publish", slow_publish)
    assert "Working (0:00:" in cli("reference=a.csv", "platform=b.csv").text


def test_time_left_waits_for_a_rate_and_leaves_out_the_start(monkeypatch):
    clock, lines = [0], []
    monkeypatch.setattr(progress, "time", SimpleNamespace(perf_counter=lambda: clock[0]))
    with progress.Progress("Score", "texts") as stage:
        stage.start(1000)
        for clock[0] in (60, 63, 66, 69, 72):
            stage.advance(100)
            lines.append(console.activity.doing)
    assert not any("left" in line for line in lines[:-1])
    assert lines[-1] == "Score: 500 texts, about 0:00:15 left"
