"""The guide's commands run in a shell and print what it quotes, and the docs' links resolve.

In the guide, an `sh` block is run, and a `text` block is output of the `sh` block before it. A
`shell` block has placeholders for the reader's own files, and is not run.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from testkit.support import ROOT

GUIDE = ROOT / "docs/guide"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
FOLDERS_WITH_POINTERS = [
    "cpfe_ray",
    "conf",
    "jobs",
    "examples",
    "testkit",
    "simulations",
    "benchmarks",
]
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
END_OF_STEP = "=== end of step ==="

# For each page of the guide: its shell blocks, and the runs that they store.
STEPS_AND_RUNS = {
    "first-audit.md": (3, 2),
    "many-classes.md": (4, 5),
    "groups-and-thresholds.md": (3, 3),
    "labelling.md": (3, 3),
    "new-model.md": (3, 3),
    "nightly.md": (4, 7),
    "cluster.md": (1, 1),
}

# The jobs of many-classes.md, on real models' results.
ON_PUBLIC_DATA = """
```sh
cpfe-ray reference=router/val.parquet 'platform=router/*.parquet' name=router
```

```text
Do not rely on this model on bank without a fix. It passes on test.

Platform  Status     Accuracy  On val, for these classes  Most errors       Right on that class
val       reference  89%                                  oos (45 of 332)   55%
bank      FAIL       51%       79%                        oos (103 of 196)  36%
test      pass       82%       84%                        oos (585 of 983)  42%
```

```sh
cpfe-ray reference=router/val.parquet 'platform=router/*.parquet' name=cautious \
fallback=oos threshold=0.3
```

```text
bank      FAIL       66%  …
test      pass       87%  …
```

```sh
cpfe-ray reference=retrained/val.parquet platform=retrained/bank.parquet name=retrained \
baseline=router 'gates=[regression]'
```

```text
Against router: better on bank; no worse on val.
```

```sh
cpfe-ray reference=abortion platform=stance.csv
```

```sh
cpfe-ray reference=banking.parquet platform=hotels.parquet 'head=*'
```

```text
Run, worst first  hotels
existing  inconclusive on discrimination, equity, and past a limit; finds 20% (banking: 100%)
affirm    pass; finds 84% (banking: 75%)
In all: 24 inconclusive, 2 pass. The model looks too weak in 12 of 26 results, but there are too \
few labels to be sure.
```
"""


def steps_of(markdown):
    """Return each shell block of a page, with the output that is quoted below it."""
    steps = []
    for language, block in CODE_BLOCK.findall(markdown):
        if language == "sh":
            steps.append((block, []))
        elif language == "text":
            steps[-1][1].extend(line for line in block.splitlines() if line)
    return steps


def pattern_for(quoted_lines):
    """Match these whole lines in this order. An ellipsis stands for any text within a line."""
    lines = (".*".join(map(re.escape, line.split("…"))) for line in quoted_lines)
    lines = (re.sub(r"(\\ ){2,}", " +", line) for line in lines)  # columns may be wider
    return re.compile(r"\n(?:.*\n)*?".join(f"^{line} *$" for line in lines), re.MULTILINE)


def assert_prints_what_it_quotes(markdown, n_steps, folder, home):
    programs, steps = Path(sys.executable).parent, steps_of(markdown)
    assert len(steps) == n_steps
    shutil.copy(Path.home() / "ray_bootstrap_config.yaml", home)  # see testkit/isolation.py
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


@pytest.mark.slow
def test_the_worked_examples_of_other_classifiers_print_what_they_quote(public_data, tmp_path):
    for name in ("intents", "answers", "multi_label"):
        shutil.copytree(
            public_data / name, tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile
        )
    assert_prints_what_it_quotes(ON_PUBLIC_DATA, 5, tmp_path, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("page", sorted(page.name for page in GUIDE.glob("*.md")))
def test_the_guides_commands_print_what_it_quotes(page, tmp_path):
    markdown, (n_steps, n_runs) = (GUIDE / page).read_text(), STEPS_AND_RUNS[page]
    assert_prints_what_it_quotes(markdown, n_steps, ROOT, tmp_path)
    (reports,) = tmp_path.glob("desk/*/reports")
    pages = sorted(reports.glob("runs/*/report.html"))
    assert len(pages) == n_runs
    assert (reports / "index.html").is_file()
    shows_errors = re.search(r"Order \d+: ", pages[0].read_text()) is not None
    assert shows_errors == any("examples=5" in commands for commands, _ in steps_of(markdown))


def prose_of(page):
    return CODE_BLOCK.sub("", page.read_text())


def anchors_of(page):
    """Return the anchors that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.*)$", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(link, start):
    """Return whether a link from the file `start` names a file, and any heading in that file."""
    path, _, anchor = link.partition("#")
    target = start.parent / path if path else start
    return target.exists() and (not anchor or anchor in anchors_of(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_relative_links_lead_to_a_file_and_a_heading(page):
    links = re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose_of(page))
    assert [link for link in links if not leads_somewhere(link, page)] == []


def test_the_pages_and_headings_that_messages_and_comments_name_exist():
    pointers = {
        (pointer, str(file.relative_to(ROOT)))
        for folder in FOLDERS_WITH_POINTERS
        for file in (ROOT / folder).rglob("*")
        if file.is_file() and "__pycache__" not in file.parts
        for pointer in re.findall(r"docs/[\w/-]+\.md(?:#[\w-]+)?", file.read_text(errors="ignore"))
    }
    assert (
        sorted(each for each in pointers if not leads_somewhere(each[0], ROOT / "README.md")) == []
    )
    assert any(pointer.startswith("docs/reference/inputs.md") for pointer, _ in pointers)
