"""What differs between two runs besides PyTorch itself, to be stated before any verdict."""

from __future__ import annotations

import re

from perfkit.records import SKIPPED, Notice, Run, days_between
from perfkit.units import count

STALE_DAYS = 14


def warnings(baseline: Run, target: Run) -> list[Notice]:
    found = list(dict.fromkeys([*target.notices, *baseline.notices]))
    if baseline.date and target.date and target.baseline is not baseline or target.origin == "published":
        age = days_between(baseline.date, target.date) if baseline.date and target.date else 0
        if age > STALE_DAYS:
            text = f"The baseline is {age} days older than the target, so these changes may be old news. Refresh it."
            found.append(Notice("stale_baseline", text))
        elif age < 0:
            text = f"The baseline is {count(-age, 'day')} newer than the target. Were the two swapped?"
            found.append(Notice("baseline_is_newer", text))
    groups = {
        "The hardware differs": _differences(baseline.machine, target.machine),
        "Settings differ": _differences(baseline.settings, target.settings, unset="not set"),
        "Other software differs": _differences(_companions(baseline), _companions(target)),
    }
    found += [Notice("environment_changed", f"{title}: {'; '.join(items)}.") for title, items in groups.items() if items]
    skipped = target.samples[(target.samples["status"] == SKIPPED) & (target.samples["reason"] != "")]
    for (metric, reason), rows in skipped.groupby(["metric", "reason"], sort=False):
        what = "Accuracy was not checked for" if metric == "accuracy" else "Skipped"
        found.append(Notice("skipped", f"{what} {count(len(rows), 'result')}: {reason}."))
    return found


def _companions(run: Run) -> dict[str, str]:
    found = run.commits | run.software
    if build := re.search(r"\+(cu\d+|rocm[\d.]+|xpu|cpu)", run.software.get("torch", "")):
        found["CUDA or other build of torch"] = build[1]
    return {name: value for name, value in found.items() if name != "torch"}


def _differences(old: dict[str, str], new: dict[str, str], unset: str = "") -> list[str]:
    """A fact that only one run records is a difference only if `unset` says how to read its absence."""
    if not (old and new):
        return []
    values = {name: (old.get(name, unset), new.get(name, unset)) for name in old | new}
    return [f"{name} {before} → {after}" for name, (before, after) in values.items() if before != after and before and after]
