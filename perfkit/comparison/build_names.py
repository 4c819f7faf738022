"""What to call a run's build for a reader who has never seen the run, and where its commits are."""

from __future__ import annotations

import datetime
import re
from typing import Any

from perfkit.privacy import differ, shown, without_folders
from perfkit.records import Run, find_date
from perfkit.units import listed

PYTORCH = "https://github.com/pytorch/pytorch"
UNNAMED = ("the baseline side", "its baseline")  # how a baseline that has no name of its own is stored
_HASH = re.compile(r"[0-9a-f]{6,40}")
_INCIDENTAL = ("OMP_PLACES", "CXX", "compile_threads", "remote_caches")


def baseline_title(baseline: Run, target: Run) -> str:
    if baseline.name in UNNAMED:
        return build_title(baseline, target) or "the baseline"
    return baseline.name


def target_title(baseline: Run, target: Run) -> str:
    """A published report is stored under the name of its file, which says nothing."""
    if code := code_of(target):
        return code
    if target.origin == "published":
        return build_title(target, baseline) or "the new build"
    return target.name


def code_title(side: Any) -> str:
    """The workload or the revision that a side had for its own. Empty if both sides ran the same code."""
    parts = [side.workload.get("title"), side.revision and side.revision.title]
    return " in ".join(filter(None, parts))


def code_of(run: Run) -> str:
    return code_title(run.details.measurement.side) if run.details.measurement else ""


def build_title(run: Run, other: Run) -> str:
    """Such as `the 2023-08-22 nightly`, or `torch 2.13.0 with cpp.simdlen=1`. Empty if nothing is known."""
    version = run.software.get("torch", "")
    if version and version == other.software.get("torch") and main_commit(run) == main_commit(other):
        if own := own_settings(run, other):
            return f"torch {version} with {listed(own)}"
        if lacking := own_settings(other, run):
            return f"torch {version} without {listed(lacking)}"
        return f"torch {version}"
    if day := nightly_date(run):
        return f"the {day} nightly"
    if version and version != other.software.get("torch"):
        return f"torch {version}"
    return f"commit {main_commit(run)[:10]}" if main_commit(run) else ""


def own_settings(run: Run, other: Run) -> list[str]:
    """As NAME=VALUE, the settings of `run` that `other` lacks or has another value for."""
    others = other.screened_settings
    return [
        without_folders(shown(f"{name}={value}"))
        for name, value in run.screened_settings.items()
        if name not in _INCIDENTAL and (name not in others or differ(value, others[name]))
    ]


def nightly_date(run: Run) -> str:
    """Empty unless its build is known to be a nightly. The date of a measured run may be only that of measuring."""
    version = run.software.get("torch", "")
    if ".dev" in version:
        return find_date(version)
    return run.date if run.origin == "published" and run.kind != "blade" and not version else ""


def main_commit(run: Run) -> str:
    """PyTorch's commit on main if the source gives it, and else the build's own, which a bisection traces to main."""
    return run.details.source_text.main_commits().get("torch") or run.commits.get("torch", "")


def commit_link(commit: str) -> str:
    return f"{PYTORCH}/commit/{commit}" if _HASH.fullmatch(commit) else ""


def range_of_commits(first: str, last: str) -> tuple[str, str]:
    """As `commit_range`, for two hashes."""
    if not (_HASH.fullmatch(first) and _HASH.fullmatch(last)) or first.startswith(last) or last.startswith(first):
        return "", ""
    return f"{first[:10]}...{last[:10]}", f"{PYTORCH}/compare/{first}...{last}"


def commit_range(good: Run, bad: Run) -> tuple[str, str]:
    """The text and the address of PyTorch's commits between two runs. Both are empty if there are none to show."""
    if main_commit(good) and main_commit(good) == main_commit(bad):
        return "", ""
    first, last = _comparable_commit(good), _comparable_commit(bad)
    if first and last:
        return range_of_commits(first, last)
    since, until = nightly_date(good), nightly_date(bad)
    if first and until:
        return f"main up to {until}", f"{PYTORCH}/commits/main?until={until}"
    if not since or not (until or last):
        return "", ""
    if last:
        return f"main from {_day_before(since)} to {last[:10]}", f"{PYTORCH}/commits/{last}?since={_day_before(since)}"
    since, until = _day_before(min(since, until)), max(since, until)
    return f"main from {since} to {until}", f"{PYTORCH}/commits/main?since={since}&until={until}"


def _comparable_commit(run: Run) -> str:
    """A hash whose history has the pull requests. Empty if none is known.

    A nightly's wheel records only its commit on the nightly branch, which has one commit a day and none of main's.
    Published reports have traced that commit to main.
    """
    is_traced = run.origin == "published" or "torch" in run.details.source_text.main_commits()
    if nightly_date(run) and not is_traced:
        return ""
    return main_commit(run) if _HASH.fullmatch(main_commit(run)) else ""


def _day_before(day: str) -> str:
    """A nightly is cut early on its day, from a commit that has passed its tests, usually one of the day before."""
    return str(datetime.date.fromisoformat(day) - datetime.timedelta(1))
