"""A comparison as the DataFrames that notebooks and writers start from. Times are in seconds, and sizes in bytes."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import pandas as pd

from perfkit.case import CASE, EAGER, Case, Key
from perfkit.comparison.answer import open_rows
from perfkit.comparison.build_names import UNNAMED
from perfkit.comparison.results import COMPARED, MOVED, Comparison, Row
from perfkit.metrics import OK
from perfkit.privacy import differ, shown, without_folders
from perfkit.records import Run
from perfkit.units import show
from perfkit.values import Level

SIDES = ("old", "new")
_FIGURES = ("eager", "compiled", "speedup", "compile")
_LEADING_METRICS = ("latency", "throughput", "speedup", "accuracy")  # the first that a backend has gives its verdict
FAILURES = ("broke", "removed", "fixed", "added", "still_failing")  # the most urgent first
CONFIRMATIONS = {
    "confirmed": "confirmed",
    "not_reproduced": "not reproduced",
    "confirmation_inconclusive": "inconclusive",
}


def wide(result: Comparison, leads: Iterable[Row] | None = None) -> pd.DataFrame:
    """One line for each of `leads`, which is by default one row of each case and compiled backend."""
    columns = [*CASE, "backend", "verdict", *(f"{name}_{side}" for name in _FIGURES for side in SIDES)]
    lines = []
    sizes: dict[str, list[Any]] = {"batch_size_old": [], "batch_size_new": []}
    for lead in _leads(result) if leads is None else leads:
        lines.append([*lead.case, lead.backend, lead.verdict, *_figures(result, lead)])
        for name, level in zip(sizes, (lead.before, lead.after), strict=True):
            sizes[name].append(level.batch_size if level else "")
    frame = pd.DataFrame(lines, columns=columns)
    frame = frame.astype(dict.fromkeys(columns[-2 * len(_FIGURES) :], float))
    return frame.assign(**{name: _batch_sizes(own) for name, own in sizes.items()})


def with_ratios(frame: pd.DataFrame) -> pd.DataFrame:
    """A wide frame with the four ratios. Below 1 is worse in each."""
    return frame.assign(
        speedup_ratio=frame["speedup_new"] / frame["speedup_old"],
        eager_ratio=frame["eager_old"] / frame["eager_new"],
        inductor_ratio=frame["compiled_old"] / frame["compiled_new"],
        compile_ratio=frame["compile_old"] / frame["compile_new"],
    )


def _leads(result: Comparison) -> list[Row]:
    """A case that ran only on eager has its eager row, so that no case is missing."""
    groups: dict[tuple[Case, str], list[Row]] = {}
    for row in result.results:
        groups.setdefault(row.case_and_backend, []).append(row)
    compiled = {case for case, backend in groups if backend != EAGER}
    return [
        min(rows, key=_leading) for (case, backend), rows in groups.items() if backend != EAGER or case not in compiled
    ]


def _leading(row: Row) -> tuple[bool, int]:
    place = _LEADING_METRICS.index(row.metric) if row.metric in _LEADING_METRICS else len(_LEADING_METRICS)
    return "metric_only" in row.flags, place


def _figures(result: Comparison, lead: Row) -> list[float | None]:
    rows = [result.sibling(lead, EAGER, "latency"), None, None, None]
    if lead.backend != EAGER:
        rows[1:] = [result.sibling(lead, lead.backend, name) for name in ("latency", "speedup", "compile_latency")]
    figures = [getattr(row, side, None) for row in rows for side in SIDES]
    if rows[0] is None:  # as when one side failed, and took eager's time with it
        figures[:2] = [
            time and speedup and time * speedup for time, speedup in zip(figures[2:4], figures[4:6], strict=True)
        ]
    return figures


def _batch_sizes(sizes: list[str]) -> pd.Series:
    """Integers, unless a source gives something else, such as a list."""
    if all(size.isdecimal() for size in sizes if size):
        return pd.Series([int(size) if size else None for size in sizes], dtype="Int64")
    return pd.Series([size or None for size in sizes], dtype=object)


def moved(result: Comparison, *verdicts: str) -> list[Row]:
    """The rows with these verdicts, largest first, but for a speedup that repeats its latency, and harmless doubts."""
    doubted = {row.key for row in open_rows(result)}
    rows = [
        row
        for row in result.having(*verdicts)
        if row.verdict != "inconclusive" or row.key in doubted or (row.flags and "not_slower" not in row.flags)
    ]
    repeats = {row.key._replace(metric="speedup") for row in rows if is_moved_latency(row)}
    return [row for row in rows if row.key not in repeats]


def is_moved_latency(row: Row) -> bool:
    return row.metric == "latency" and row.unit == "s" and row.verdict in MOVED


def measured_again(result: Comparison) -> list[Row]:
    rows = result.having(*COMPARED, *FAILURES, "incomparable")
    return [row for row in rows if CONFIRMATIONS.keys() & row.flags]


def details(rows: Iterable[Row]) -> pd.DataFrame:
    """Rows of any metric, with the columns that a reader needs."""
    figures = ["old", "new", "low", "high", "relative"]
    lines = [
        [*row.case, row.change, row.backend, row.metric, row.unit, row.verdict, evidence_in_words(row)]
        + [getattr(row, name) for name in figures]
        + [row.note, *(level.status if level else None for level in (row.before, row.after))]
        for row in rows
    ]
    columns = [*CASE, "change", "backend", "metric", "unit", "verdict", "evidence", *figures]  # a phone shows the first
    frame = pd.DataFrame(lines, columns=[*columns, "note", "old_status", "new_status"])
    return frame.astype(dict.fromkeys(["change", *figures], float))


def evidence_in_words(row: Row) -> str:
    outcome = [text for flag, text in CONFIRMATIONS.items() if flag in row.flags]
    estimated = row.verdict in (*MOVED, "inconclusive") and row.unit != "count"
    if estimated and row.evidence == "threshold":
        return ", ".join(["threshold, unconfirmed", *outcome])
    if row.verdict in COMPARED or outcome:
        return ", ".join([row.evidence, *outcome])
    return ""


def failing(result: Comparison) -> list[Row]:
    """One row for each case and backend whose status changed or is a failure, the newly broken first."""
    lead: dict[tuple[Case, str], Row] = {}
    for row in sorted(result.having(*FAILURES), key=lambda row: (FAILURES.index(row.verdict), row.metric != "latency")):
        if "metric_only" not in row.flags and (result.has_baseline or row.level.failed):
            lead.setdefault(row.case_and_backend, row)
    return list(lead.values())


def failures(result: Comparison) -> pd.DataFrame:
    lines = []
    for row in failing(result):
        sides = _outcome(row.before, row), _outcome(row.after, row)
        statuses = (level.status if level else "not run" for level in (row.before, row.after))
        about = [*row.case, row.backend, row.verdict, evidence_in_words(row)]
        lines.append([*about, *sides, row.record()["reason"], *statuses])
    columns = [*CASE, "backend", "verdict", "evidence", "baseline", "target", "reason", "old_status", "new_status"]
    frame = pd.DataFrame(lines, columns=columns)
    return frame if result.has_baseline else frame.assign(verdict="", baseline=None)


def _outcome(level: Level | None, row: Row) -> str:
    if level is None:
        return "not run"
    if level.status != OK or level.value is None:
        return level.status
    return show(level.value, row.unit)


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


def software(result: Comparison) -> pd.DataFrame:
    old, new = facts_of(result.baseline), facts_of(result.target)
    stored = _stored_facts(result.baseline), _stored_facts(result.target)
    lines = []
    for name in new | old:
        before, after = old.get(name) or None, new.get(name) or None
        differs = name not in ("run", "date") and before and after and differ(stored[0][name], stored[1][name])
        if before or after:
            lines.append([name, before, after, "differs" if differs else ""])
    frame = pd.DataFrame(lines, columns=["item", "baseline", "target", "target_note"])
    return frame if result.has_baseline else frame[["item", "target"]]


def samples(result: Comparison) -> pd.DataFrame:
    """Every timed block of the latencies that were compared, in both runs."""
    lines = []
    for row in result.timed():
        for run, level in (("baseline", row.before), ("target", row.after)):
            for process, rounds in level.samples.items() if level else ():
                about = [*row.case, row.backend, row.verdict, row.change, run, process]
                lines += [[*about, value, value / (row.old or math.nan)] for value in rounds.values()]
    return pd.DataFrame(lines, columns=[*CASE, "backend", "verdict", "change", "run", "process", "seconds", "ratio"])


def measured(levels: dict[Key, Level]) -> pd.DataFrame:
    """A run on its own: one line for each case and backend, with eager first."""
    metrics = ["latency", "throughput", "speedup", "compile_latency", "peak_memory", "gpu_peak_memory"]
    lines: dict[Case, dict[str, dict[str, Any]]] = {}
    for key, level in levels.items():
        if key.metric not in metrics:
            continue
        line = lines.setdefault(key.case, {}).setdefault(key.backend, key.case._asdict() | {"backend": key.backend})
        if level.usable:
            line[key.metric] = level.value
        if level.status != OK and key.metric in _LEADING_METRICS:
            line.setdefault("status", f"{level.status}: {level.reason}".removesuffix(": "))
    ordered = [own[name] for own in lines.values() for name in sorted(own, key=lambda name: (name != EAGER, name))]
    frame = pd.DataFrame(ordered, columns=[*CASE, "backend", *metrics, "status"])
    return frame.astype(dict.fromkeys(metrics, float) | {"status": object}).fillna({"status": ""})
