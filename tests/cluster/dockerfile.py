"""Reads jobs/Dockerfile, which the tests cannot build."""

import shlex

from testkit.support import ROOT


def dockerfile():
    """Return each instruction's name and words, in order."""
    lines = (ROOT / "jobs/Dockerfile").read_text().replace("\\\n", " ").splitlines()
    return [(words[0], words[1:]) for line in lines if (words := shlex.split(line, comments=True))]
