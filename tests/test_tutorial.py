"""The tutorial's commands run in a shell and print what it quotes, and the docs' links resolve."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from testkit.support import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
END_OF_STEP = "=== end of step ==="


def steps_of(page):
    """Return each shell block of a page, with the output that is quoted below it."""
    steps = []
    for language, block in CODE_BLOCK.findall((ROOT / "docs" / page).read_text()):
        if language == "sh":
            steps.append((block, []))
        elif language != "csv":
            steps[-1][1].extend(line for line in block.splitlines() if line)
    return steps


def pattern_for(quoted_lines):
    """Match these whole lines in this order. An ellipsis stands for any text within a line."""
    lines = (".*".join(map(re.escape, line.split("…"))) for line in quoted_lines)
    lines = (re.sub(r"(\\ ){2,}", " +", line) for line in lines)  # columns may be wider
    return re.compile(r"\n(?:.*\n)*?".join(f"^{line} *$" for line in lines), re.MULTILINE)


def assert_prints_what_it_quotes(page, n_steps, folder, home):
    programs, steps = Path(sys.executable).parent, steps_of(page)
    assert len(steps) == n_steps
    script = "trap 'echo \"exited with $?\"' ERR\n"
    script += "".join(f"{commands}echo '{END_OF_STEP}'\n" for commands, _ in steps)
    shell = subprocess.run(
        ["bash", "-c", script],
        cwd=folder,
        env=os.environ | {"HOME": str(home), "PATH": f"{programs}:{os.environ['PATH']}"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    *outputs, _ = shell.stdout.split(END_OF_STEP)
    for (commands, quoted_lines), output in zip(steps, outputs, strict=True):
        codes = re.findall(r"^exited with (\d+)$", output, re.MULTILINE)
        assert codes == re.findall(r"# exits with (\d+)", commands), output
        assert pattern_for(quoted_lines).search(output), output


def test_the_worked_examples_of_other_classifiers_print_what_they_quote(public_data, tmp_path):
    for name in ("intents", "answers", "multi_label"):
        shutil.copytree(
            public_data / name, tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile
        )
    assert_prints_what_it_quotes("classifiers.md", 5, tmp_path, tmp_path)


def test_the_tutorials_commands_print_what_it_quotes(tmp_path):
    assert_prints_what_it_quotes("tutorial.md", 6, ROOT, tmp_path)
    reports = tmp_path / "cpfe-tutorial/reports"
    pages = sorted(reports.glob("runs/*/report.html"))
    assert len(pages) == 5
    assert re.search(r"Order \d+: ", pages[0].read_text())  # the errors that examples=5 shows
    assert (reports / "index.html").is_file()


def prose_of(page):
    return CODE_BLOCK.sub("", page.read_text())


def anchors_of(page):
    """Return the anchors that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.*)$", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_lead_to_a_file_and_a_heading(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


def test_the_pages_that_messages_name_exist():
    sources = [*ROOT.glob("cpfe_ray/**/*.py"), *ROOT.glob("conf/**/*.yaml")]
    named = {name for file in sources for name in re.findall(r"docs/[\w-]+\.md", file.read_text())}
    assert "docs/inputs.md" in named
    assert [name for name in named if not (ROOT / name).is_file()] == []
