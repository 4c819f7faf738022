"""A real git repository of a small torch library, with slowdowns planted in it as real extra work."""

import os
import subprocess
from pathlib import Path

SOURCE = '''"""A small torch library. Release {number}."""

import torch

PASSES = {passes!r}
VERSION = "0.{number}"


class Smoother(torch.nn.Module):
    def __init__(self, name):
        super().__init__()
        self.passes = PASSES[name]
        self.layer = torch.nn.Linear(96, 96)

    def forward(self, x):
        for _ in range(self.passes):
            y = torch.tanh(self.layer(x))
        {extra}
        return y
'''
WORKLOADS = """import torch
import tinynet


def first():
    return tinynet.Smoother("first"), (torch.randn(64, 96),)


def second():
    return tinynet.Smoother("second"), (torch.randn(64, 96),)
"""
BUILD = "python -m py_compile tinynet/__init__.py"


def git(folder, *arguments):
    people = {f"GIT_{role}_{field}": "perfkit" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL")}
    command = ["git", "-C", str(folder), "-c", "commit.gpgsign=false", *arguments]
    return subprocess.run(command, env=os.environ | people, capture_output=True, text=True, check=True).stdout.strip()


def make(folder, commits=64, first=None, second=None, unbuildable=(), extra=None, passes=20):
    """Returns each commit's hash. `first` and `second` map a commit to the passes that it adds to that workload.

    Of 20 passes, 2 more are 10% more work. `extra` maps a commit to a line that `forward` has from then on.
    """
    folder = Path(folder)
    (folder / "tinynet").mkdir(parents=True)
    git(folder, "init", "--quiet", "--initial-branch=main")
    (folder / "bench.py").write_text(WORKLOADS)
    counts, line, hashes = {"first": passes, "second": passes}, "pass", []
    for number in range(commits):
        for name, planted in (("first", first), ("second", second)):
            counts[name] += (planted or {}).get(number, 0)
        line = (extra or {}).get(number, line)
        source = SOURCE.format(number=number, passes=counts, extra=line) + "def unfinished(\n" * (number in unbuildable)
        (folder / "tinynet" / "__init__.py").write_text(source)
        git(folder, "add", "--all")
        git(folder, "commit", "--quiet", "--message", f"Release 0.{number}")
        hashes.append(git(folder, "rev-parse", "HEAD"))
    return hashes
