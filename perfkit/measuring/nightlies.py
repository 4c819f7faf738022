"""`nightly:2026-08-22 torchvision`: from a date to the versions that the index has for it."""

from __future__ import annotations

import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from perfkit.errors import PerfkitError
from perfkit.privacy import redact
from perfkit.records import days_between, find_date

PREFIX = "nightly:"
INDEX = "https://download.pytorch.org/whl"
COMPANION_DAYS = 3  # a day's torchvision may have been built on an earlier day's torch
REASON_LINES = 20  # of an installer's output; when a build fails, ten follow its reason
_PROGRESS = re.compile(r"\s*($|━|Collecting |Downloading |Obtaining |Using cached |Requirement already |\[notice\])")
_BUILT_ON_TORCH = ("torchvision", "torchaudio", "torchtext", "torchcodec")


class Install(NamedTuple):
    """One call of pip."""

    requirements: list[str]
    index_url: str  # empty for pip's own
    advice: str  # if it fails


class DatedBuild(NamedTuple):
    date: str
    index_url: str
    packages: list[str]

    @classmethod
    def parse(cls, name: str, index_url: str) -> DatedBuild:
        """`nightly:DATE`, then `+cu130` or the like for another build than the CPU's, then other packages."""
        first, *packages = name.replace(",torch", " torch").split()
        day, _, platform = first.removeprefix(PREFIX).partition("+")
        if not (find_date(day) and len(day) <= 10 and re.fullmatch(r"[\w.]*", platform)):
            raise PerfkitError(f"{first} names no nightly. Write nightly:2026-08-22, or nightly:2026-08-22+cu130.")
        names = [re.split(r"[^\w-]", package)[0] for package in packages]
        if "timm" in names and "torchvision" not in names:  # or pip would bring a release, and its torch
            packages.append("torchvision")
        return cls(find_date(day), index_url or f"{pytorch_index()}/nightly/{platform or 'cpu'}", packages)

    def installs(self, python: Path) -> list[Install]:
        """`python` is the new environment's, so only versions that it can install count."""
        versions = self._listed(python, "torch")
        if self.date not in versions:
            raise PerfkitError(self._gone(versions))
        torch = f"torch=={versions[self.date]}"
        pinned = [name for name in self.packages if name.startswith(_BUILT_ON_TORCH) and name not in _BUILT_ON_TORCH]
        companions = pinned + [self._companion(python, name) for name in self.packages if name in _BUILT_ON_TORCH]
        advice = "A companion may have no build on that day's torch. Try the day before or after." if companions else ""
        steps = [Install([torch, *companions], self.index_url, advice)]
        if others := [name for name in self.packages if not name.startswith(_BUILT_ON_TORCH)]:
            steps.append(Install([torch, *others], "", "Check the names after the date."))
        return steps

    def _companion(self, python: Path, name: str) -> str:
        """A range of days, from which pip takes the version that pins this torch."""
        versions = self._listed(python, name)
        near = [day for day in sorted(versions) if -1 <= days_between(self.date, day) <= COMPANION_DAYS]
        if not near:
            raise PerfkitError(redact(f"{self.index_url} has no {name} of about {self.date}. Try another day."))
        first, last = (versions[day].partition("+")[0] for day in (near[0], near[-1]))
        return f"{name}>={first},<={last}"

    def _listed(self, python: Path, name: str) -> dict[str, str]:
        """A day -> its version. Around a release a day may have two, and the higher is that of main."""
        command = [str(python), "-m", "pip", "index", "versions", "--pre", "--index-url", self.index_url, name]
        done = subprocess.run(command, capture_output=True, text=True)
        listed = re.search(r"^Available versions: (.*)", done.stdout, re.MULTILINE)
        found = {find_date(one): one for one in reversed(listed[1].split(", ") if listed else []) if ".dev" in one}
        found.pop("", None)
        if not found:
            raise PerfkitError(
                redact(f"{self.index_url} lists no nightly of {name} for this Python and system. ")
                + "Check the network, and the build after the + or --index-url."
                + (f"\n{installers_reason(done)}" if done.returncode else "")
            )
        return found

    def _gone(self, versions: dict[str, str]) -> str:
        days = sorted(versions)
        nearest = [*[day for day in days if day < self.date][-1:], *[day for day in days if day > self.date][:1]]
        text = (
            f"{redact(self.index_url)} has no nightly of {self.date}; it has those from {days[0]} to {days[-1]}. "
            f"The nearest: {' and '.join(PREFIX + day for day in nearest)}."
        )
        releases = _releases()
        around = [
            *[one for one in releases if one[0] <= self.date][-1:],
            *[one for one in releases if one[0] > self.date][:1],
        ]
        if not around:
            return f"{text} Or name a release, as in torch==2.13.0."
        return f"{text} The releases around it: {' and '.join(f'torch=={version} ({day})' for day, version in around)}."


def pytorch_index() -> str:
    return (os.environ.get("PERFKIT_TORCH_INDEX") or INDEX).rstrip("/")


def installers_reason(done: subprocess.CompletedProcess[str]) -> str:
    """The end of its output, indented and without secrets. pip tells on stdout what it discards, and what conflicts."""
    lines = [line for line in redact(f"{done.stdout}\n{done.stderr}").splitlines() if not _PROGRESS.match(line)]
    return "\n".join(f"  {line}" for line in lines[-REASON_LINES:] or ["no message"])


def _releases() -> list[tuple[str, str]]:
    """The day and version of each feature release, oldest first. Empty if pip's index does not give days (PEP 700)."""
    import requests

    index = (os.environ.get("PIP_INDEX_URL") or "https://pypi.org/simple").rstrip("/")
    days: dict[str, str] = {}
    try:
        reply = requests.get(f"{index}/torch/", headers={"Accept": "application/vnd.pypi.simple.v1+json"}, timeout=20)
        for file in reply.json()["files"]:
            if (version := re.match(r"torch-(\d+\.\d+\.0)-", file["filename"])) and (day := file["upload-time"][:10]):
                days[version[1]] = min(days.get(version[1], day), day)
    except (OSError, ValueError, KeyError, TypeError):
        return []
    return sorted((day, version) for version, day in days.items())
