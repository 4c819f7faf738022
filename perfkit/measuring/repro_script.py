"""A shell script that runs on another machine: it gets what it needs first, and says what it cannot get."""

from __future__ import annotations

import datetime
import functools
import importlib.metadata
import json
import os
import re
import shlex
from pathlib import Path
from typing import Any

from perfkit import __version__
from perfkit.bisection.builds import SHORT
from perfkit.case import Case
from perfkit.comparison import build_names
from perfkit.details import RecordedSide, Revision
from perfkit.locations import workspace_root
from perfkit.measuring.nightlies import PREFIX
from perfkit.measuring.plan import spell_options
from perfkit.measuring.replay import Replay
from perfkit.privacy import is_hidden, redact, screen, without_folders
from perfkit.records import Run, days_between, find_date
from perfkit.reporting.markup import one_line

TORCHBENCH = "https://github.com/pytorch/benchmark"
NIGHTLIES_KEPT = 55  # days; the index keeps about 60 versions
_FILE = re.compile(r"(?:^|(?<=[=,+]))(/[^,]+?\.py)(?=:)")  # in a workload, a backend or an optimizer


class Script:
    """Its methods give words that are quoted for the shell, and note what must come before the commands."""

    def __init__(self) -> None:
        self.variables: dict[str, str] = {}  # that the reader must set -> what to
        self.remarks: dict[str, None] = {}
        self.packages: dict[str, None] = {}  # to install beside perfkit
        self.preparations: dict[str, None] = {}
        self.body: list[str] = []
        self.root: Path | None = None  # the repository in which the script is run, if it compares revisions

    def lines(self) -> list[str]:
        opening = "# Get perfkit"
        if source := _source_of_perfkit():
            source = shlex.quote(source)
        else:
            opening += f". Set PERFKIT to a checkout or a wheel of version {__version__} or later"
            source = '"${PERFKIT:?}"'
        return [
            opening,
            " ".join(["pip install", source, *self.packages]),
            *self.preparations,
            *(_comment(f"Set {name} to {meaning}") for name, meaning in self.variables.items()),
            *map(_comment, self.remarks),
            *self.body,
        ]

    def comment(self, text: str) -> None:
        self.body.append(_comment(text))

    def shell(self, command: str) -> None:
        self.body.append(command)

    def add(self, verb: str, *words: str) -> None:
        """If `words` end with the name of a workload, that goes first where it can."""
        if "--" not in words and not (len(words) > 1 and _takes_value(words[-2])):
            words = (words[-1], *words[:-1])
        self.body.append(" ".join(["perfkit", verb, *words]))

    def variable(self, name: str, meaning: str) -> str:
        """The shell stops at the command until the variable is set."""
        self.variables[name] = meaning
        return f'"${{{name}:?}}"'

    def workload(self, name: str) -> list[str]:
        word = shlex.quote(self._portable(name))
        return ["--", word] if name.startswith("-") else [word]

    def statement(self, code: dict[str, Any]) -> list[str]:
        parts = [name for name in ("stmt", "setup", "reset", "cycle") if code[name]]
        return [word for name in parts for word in (f"--{name}", self.code(code[name]))]

    def code(self, text: str) -> str:
        shown = without_folders(redact(text))
        if shown != text:
            self.remarks["Fill in what reads <hidden> or …/ in the code"] = None
        return shlex.quote(shown)

    def revisions(self, baseline: Revision | None, target: Revision | None) -> list[str]:
        if not (baseline and target):
            return []
        words = ["--baseline-rev", baseline.commit[:SHORT]]
        if target.edited:
            self.remarks[f"The target was the working tree: {target.title}"] = None
        else:
            words += ["--target-rev", target.commit[:SHORT]]
        return words + self.repository(target)

    def repository(self, revision: Revision) -> list[str]:
        self.remarks["Run this at the top of a clone of the repository"] = None
        words = ["--repo", shlex.quote(revision.folder or ".")]
        if is_hidden(revision.build) or without_folders(revision.build) != revision.build:
            return [*words, "--build", self.variable("BUILD", f"the build command, {without_folders(revision.build)}")]
        return [*words, "--build", shlex.quote(revision.build)] if revision.build else words

    def _portable(self, text: str) -> str:
        """With each of the user's files as it is reached from the workspace, or else by its name alone."""

        def relative(match: re.Match[str]) -> str:
            path, root = Path(match[1]), self.root or workspace_root().resolve()
            name = str(path.relative_to(root)) if path.is_relative_to(root) and root != root.parent else path.name
            if not (self.root and path.is_relative_to(root)):
                self.remarks[f"You need {name}: get it from whoever measured this"] = None
            return name

        return _FILE.sub(relative, text)

    def settings(self, replay: Replay, case: Case, settings: dict[str, Any]) -> list[str]:
        words = []
        for name, value in settings.items():
            if name == "freezing":
                words.append("--freezing")
            elif name == "options":
                words += [word for option in spell_options(value) for word in ("--option", option)]
            elif name != "torchbench":
                flag = "--optimizer" if name == "optimizers" else f"--{name.replace('_', '-')}"
                words += [flag, self._portable(str(value))]
        if replay.needs_torchbench(case):
            self.preparations[f"git clone {TORCHBENCH}"] = None
            words += ["--torchbench", "benchmark"]
        return list(map(shlex.quote, words))

    def interpreters(self, baseline: Run, target: Run, packages: list[str]) -> list[str]:
        """Two sides that had one interpreter are about their settings, so perfkit's own will do for both."""
        if not _same_interpreter(baseline, target):
            return [*self.interpreter("baseline", baseline, packages), *self.interpreter("target", target, packages)]
        self.remarks[f"Both sides were measured with torch {target.software.get('torch', '')}".strip()] = None
        if "torchbench" in packages:
            self.remarks["The model needs its requirements: see benchmark/install.py"] = None
        else:
            self.packages |= dict.fromkeys(packages)
        return []

    def interpreter(self, end: str, run: Run, packages: list[str], flag_prefix: str = "") -> list[str]:
        """A requirement if pip can install the run's build, and else a variable."""
        prefix = flag_prefix or f"--{end}-"
        requirement, index_url = _requirement(run, packages)
        if requirement:
            index = [f"{prefix}index-url", shlex.quote(index_url)] if index_url else []
            return [f"{prefix}python", shlex.quote(requirement), *index]
        meaning = f"a python with {_build_in_words(end, run)}"
        if "torchbench" in packages:
            meaning += " and the model, which benchmark/install.py installs"
        elif packages:
            meaning += f" and {' and '.join(packages)}"
        return [f"{prefix}python", self.variable(f"{end.upper()}_PYTHON", meaning)]

    def variables_and_options(self, baseline: RecordedSide, target: RecordedSide) -> list[str]:
        words = []
        for name in baseline.env | target.env:
            if name == "PYTHONPATH" and target.revision:  # that of its checkout
                continue
            if baseline.env.get(name) == target.env.get(name):
                words += self._env("", name, target)
            else:
                words += self._env("baseline-", name, baseline) + self._env("target-", name, target)
        old, new = spell_options(baseline.options), spell_options(target.options)
        for option in dict.fromkeys(old + new):
            if option in old and option in new:
                words += ["--option", shlex.quote(option)]
            else:
                words += ["--baseline-option" if option in old else "--target-option", shlex.quote(option)]
        return words

    def _env(self, end: str, name: str, side: RecordedSide) -> list[str]:
        if name not in side.env:
            return []
        value = side.env[name] if side.screened else screen(name, side.env[name])
        if not is_hidden(value) and without_folders(value) == value:
            return [f"--{end}env", shlex.quote(f"{name}={value}")]
        was = "is not shared" if is_hidden(value) else f"was {without_folders(value)}"
        variable = re.sub(r"\W", "_", f"{end or 'shared-'}{name}", flags=re.ASCII).upper()
        return [f"--{end}env", shlex.quote(f"{name}=") + self.variable(variable, f"the value of {name}, which {was}")]


def _takes_value(word: str) -> bool:
    return word.startswith("--") and word != "--freezing"


def _comment(text: str) -> str:
    return f"# {one_line(text)}"


def _source_of_perfkit() -> str:
    """Where pip gets this perfkit, if that is a place that others can reach. PERFKIT_INSTALL says it outright."""
    return os.environ.get("PERFKIT_INSTALL") or _installed_from()


@functools.cache
def _installed_from() -> str:
    try:
        origin = json.loads(importlib.metadata.distribution("perfkit").read_text("direct_url.json") or "{}")
    except importlib.metadata.PackageNotFoundError:
        return ""
    if not re.fullmatch(r"https://[^@?]+", origin.get("url", "")):
        return ""
    if "vcs_info" in origin:
        return f"{origin['vcs_info']['vcs']}+{origin['url']}@{origin['vcs_info']['commit_id']}"
    return str(origin["url"])


def _same_interpreter(baseline: Run, target: Run) -> bool:
    old, new = baseline.details.measurement, target.details.measurement
    if not (old and new):
        return False
    if old.side.revision and new.side.revision and old.side.revision.build:  # which may make an interpreter for each
        return True
    if old.executable != new.executable:
        return False
    same_version = baseline.software.get("torch") == target.software.get("torch")
    return same_version and baseline.commits.get("torch") == target.commits.get("torch")


def _requirement(run: Run, packages: list[str]) -> tuple[str, str]:
    """For pip, and the index that has it. Both are empty if no public index is known to have all that it takes."""
    requirement, index_url = Replay(run).requirement(run.cases() if len(run.samples) else (), packages)
    is_old = (
        requirement.startswith(PREFIX)
        and days_between(find_date(requirement), str(datetime.date.today())) > NIGHTLIES_KEPT
    )
    return ("", "") if is_old or "torchbench" in packages else (requirement, index_url)


def _build_in_words(end: str, run: Run) -> str:
    if version := run.software.get("torch"):
        return f"torch {version}"
    if day := build_names.nightly_date(run):
        return f"the torch nightly of {day}"
    if commit := build_names.main_commit(run):
        return f"torch at commit {commit[:10]}"
    return f"the {end} build of torch"
