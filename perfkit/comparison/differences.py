"""The warnings of a comparison, and what each run was measured with."""

from __future__ import annotations

import re

import pandas as pd

from perfkit.case import Namer
from perfkit.comparison.build_names import UNNAMED
from perfkit.comparison.common_causes import MOST_DRIFT
from perfkit.comparison.verdicts import shift_in
from perfkit.metrics import SKIPPED, metric_info
from perfkit.privacy import differ, shown, without_folders
from perfkit.records import Notice, Run, days_between
from perfkit.units import count, listed, slower_by

STALE_DAYS = 14


def of_runs(baseline: Run, target: Run) -> list[Notice]:
    """What differs between two runs besides PyTorch itself, and what their readers and workers warned of."""
    found = list(dict.fromkeys([*target.notices, *baseline.notices]))
    if all("read_anew" in dict(run.notices) for run in (baseline, target)):  # both were read by the same rule
        found = [notice for notice in found if notice.code != "read_anew"]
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


def of_rows(rows: pd.DataFrame, name: Namer) -> list[Notice]:
    return [*_lost_repeats(rows, name), *_assumed_directions(rows), *_common_shift(rows)]


def _assumed_directions(rows: pd.DataFrame) -> list[Notice]:
    is_assumed = rows.direction_unknown & (rows.change.abs() > 0)
    if not is_assumed.any():
        return []
    names = listed(rows.metric.mask(rows.metric == "value", rows.model)[is_assumed].unique(), 8)
    text = f"It is not known which way is better for {names}, so lower is assumed and a fall is not cleared."
    return [Notice("direction_assumed", f"{text} Say which with --column NAME=higher or NAME=lower.")]


def _lost_repeats(rows: pd.DataFrame, name: Namer) -> list[Notice]:
    """A warning for each side on which some repeats of a result failed or are blank, while others worked."""
    found = []
    for title, side in (("baseline", "old"), ("target", "new")):
        if not rows[f"{side}_lost"].any():
            continue
        named = []
        for row in rows[rows[f"{side}_lost"] > 0].itertuples():
            lost, kept, statuses = (getattr(row, f"{side}_{part}") for part in ("lost", "repeats", "lost_to"))
            metric = "" if row.metric == "latency" else metric_info(row.metric).title
            named.append(f"{name(row, row.backend, metric)}, {lost:.0f} of {lost + kept:.0f} ({statuses or 'blank'})")
        text = f"Some repeats of the {title} failed or are blank: {listed(named, separator='; ')}."
        found.append(Notice("lost_repeats", f"{text} The others are compared."))
    return found


def _common_shift(rows: pd.DataFrame) -> list[Notice]:
    shift = shift_in(rows)
    if not shift:
        return []
    if (rows.evidence[rows.is_timing] == "paired").mean() > 1 / 2:
        cause = "it is not machine drift, as both sides took turns on one machine"
    elif 1 / (1 + MOST_DRIFT) <= 1 + shift <= 1 + MOST_DRIFT:
        cause = "suspect the machine or a setting"
    else:
        cause = "that is too large for machine drift, so look for one cause in the build or a setting"
    return [Notice("common_shift", f"Nearly everything got {slower_by(shift)} together: {cause}.")]


def software(baseline: Run, target: Run) -> pd.DataFrame:
    """A row for each version or setting that either run records, with a note where they differ."""
    old, new = _stored_facts(baseline), _stored_facts(target)
    shown_old, shown_new = facts_of(baseline), facts_of(target)
    lines = []
    for name in new | old:
        before, after = shown_old.get(name) or None, shown_new.get(name) or None
        differs = name not in ("run", "date") and before and after and differ(old[name], new[name])
        if before or after:
            lines.append([name, before, after, "differs" if differs else ""])
    return pd.DataFrame(lines, columns=["item", "baseline", "target", "target_note"])


def facts_of(run: Run) -> dict[str, str]:
    """What a run was measured with, as far as its source says."""
    return {name: without_folders(str(shown(value))) for name, value in _stored_facts(run).items()}


def _stored_facts(run: Run) -> dict[str, str]:
    versions = dict(sorted(run.software.items(), key=lambda item: item[0] != "torch"))
    commits = {f"{name} commit": commit for name, commit in run.commits.items()}
    for name, commit in run.details.source_text.main_commits().items():
        if commit != run.commits.get(name):
            commits[f"{name} commit on main"] = commit
    commits = dict(sorted(commits.items(), key=lambda item: (not item[0].startswith("torch "), item[0])))
    own_name = "" if run.origin == "published" or run.name in UNNAMED else run.name
    facts = {"run": own_name, "date": run.date, **versions, **commits, **run.machine, **run.screened_settings}
    return {name.replace("instruction_set", "instruction set"): value for name, value in facts.items()}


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
