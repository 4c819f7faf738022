"""What differs between two runs besides PyTorch itself, to be stated before any verdict."""

from __future__ import annotations

import re

from perfkit.comparison.results import Comparison
from perfkit.metrics import SKIPPED
from perfkit.privacy import differ, shown, without_folders
from perfkit.records import Notice, Run, days_between
from perfkit.units import count, listed

STALE_DAYS = 14


def warnings(baseline: Run, target: Run) -> list[Notice]:
    found = list(dict.fromkeys([*target.notices, *baseline.notices]))
    paired = target.origin == "paired" and target.baseline is baseline
    if baseline.date and target.date and not paired:
        age = days_between(baseline.date, target.date)
        if age > STALE_DAYS:
            text = f"The baseline is {age} days older than the target, so these changes may be old. Use a newer one."
            found.append(Notice("stale_baseline", text))
        elif age < 0:
            text = f"The baseline is {count(-age, 'day')} newer than the target. Were the two swapped?"
            found.append(Notice("baseline_is_newer", text))
    for run in (baseline, target) if target.baseline is not baseline else ():
        if run.baseline and run.origin == "imported":
            text = f"{run.name} holds two sides, and only its target is used here. Name it alone to compare the two."
            found.append(Notice("side_unused", text))
    groups = {
        "The hardware differs": _differences(baseline.machine, target.machine),
        "Settings differ": _differences(_settings(baseline, target), _settings(target, baseline), unset="not set"),
        "Other software differs": _companion_differences(baseline, target),
    }
    found += [
        Notice("environment_changed", f"{title}: {'; '.join(items)}.") for title, items in groups.items() if items
    ]
    if target.details.search:
        for id, reason in target.details.search.skipped.items():
            found.append(Notice("skipped", f"The search skipped {id}: {reason.rstrip('.')}."))
    skipped = target.samples[(target.samples["status"] == SKIPPED) & (target.samples["reason"] != "")]
    for (metric, reason), rows in skipped.groupby(["metric", "reason"], sort=False):
        what = "Accuracy was not checked for" if metric == "accuracy" else "Skipped"
        found.append(Notice("skipped", f"{what} {count(len(rows), 'result')}: {reason}."))
    return found


def assumed_directions(result: Comparison) -> list[Notice]:
    rows = [row for row in result.results if row.level.direction_assumed and row.change]
    names = [row.case.model if row.metric == "value" else row.metric for row in rows]
    if not names:
        return []
    text = f"It is not known which way is better for {listed(names, 8)}, so lower is assumed and a fall is not cleared."
    return [Notice("direction_assumed", f"{text} Say which with --column NAME=higher or NAME=lower.")]


def lost_repeats(result: Comparison) -> list[Notice]:
    """A warning for each side on which some repeats of a result failed or are blank, while others worked."""
    found = []
    sides = {"baseline": [row.before for row in result.results], "target": [row.after for row in result.results]}
    for side, levels in sides.items():
        named = []
        for row, level in zip(result.results, levels, strict=True):
            if level and level.lost_repeats:
                name = result.name(row.case, row.backend, "" if row.metric == "latency" else row.title)
                share = f"{len(level.lost_repeats)} of {len(level.lost_repeats) + len(level.samples)}"
                named.append(f"{name}, {share} ({listed(level.lost_repeats)})")
        if named:
            text = f"Some repeats of the {side} failed or are blank: {listed(named, separator='; ')}."
            found.append(Notice("lost_repeats", f"{text} The others are compared."))
    return found


def _settings(run: Run, other: Run) -> dict[str, str]:
    """With what an older run did not record."""
    implied = {}
    if run.details.measurement and "remote_caches" in other.settings:
        implied["remote_caches"] = "off"
        if run.compiled_serially or run.machine.get("cores") == "1":
            implied["compile_threads"] = "1"
    return implied | run.screened_settings


def _companion_differences(baseline: Run, target: Run) -> list[str]:
    """Versions where both runs give one, else commits, which two sources may cut to different lengths."""
    old, new = _versions(baseline), _versions(target)
    for name in baseline.commits.keys() & target.commits.keys() - (old.keys() & new.keys()) - {"torch", "searched"}:
        old[name], new[name] = baseline.commits[name][:7], target.commits[name][:7]
    return sorted(_differences(old, new))


def _versions(run: Run) -> dict[str, str]:
    found = {name: version for name, version in run.software.items() if name != "torch"}
    if build := re.search(r"\+(cu\d+|rocm[\d.]+|xpu|cpu)", run.software.get("torch", "")):
        found["CUDA build"] = build[1]
    return found


def _differences(old: dict[str, str], new: dict[str, str], unset: str = "") -> list[str]:
    """A fact that only one run records is a difference only if `unset` says how to read its absence."""
    if not (old and new):
        return []
    found = []
    for name in old | new:
        before, after = old.get(name, unset), new.get(name, unset)
        if before and after and differ(before, after):
            found.append(without_folders(shown(f"{name} {before} → {after}")))
    return found
