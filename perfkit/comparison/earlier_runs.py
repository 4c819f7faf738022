"""The stored runs that came before a run, and what they say of it. Only their summaries are read."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import pandas as pd
import pyarrow as pa

from perfkit.case import CASE, KEY, cases_in
from perfkit.comparison.common_causes import is_outage
from perfkit.comparison.joining import share_cases
from perfkit.errors import PerfkitError
from perfkit.grouping import group_numbers
from perfkit.metrics import OK
from perfkit.privacy import shown
from perfkit.records import COLUMNS, MOST_COMPILE_THREADS, Run
from perfkit.store import Entry, Store

ROLLING = re.compile(r"rolling(?::([1-9]\d{0,3}))?")
_NEWEST = "9"  # sorts after every date
_INCIDENTAL = ("OMP_PLACES", "CXX", "visible_gpus")  # these differ between equal nodes and builds
WINDOW = 7  # the runs of a rolling baseline


def settings_of(run: Run, metric: str = "latency") -> str:
    """What a run must share with another for their series to be the same, besides each row's hardware."""
    machine = {} if run.origin in ("measured", "paired") else run.machine
    facts = {name: shown(value) for name, value in (machine | run.screened_settings).items() if name not in _INCIDENTAL}
    for name, value in _usual_settings(run).items():
        if facts.get(name) == value:
            del facts[name]
    if metric == "compile_latency" and run.compiled_serially:
        facts["compile_threads"] = "1"
    return json.dumps(facts, sort_keys=True)


def _usual_settings(run: Run) -> dict[str, str]:
    """Older runs do not record these, and their series must not end because of that."""
    cores = str(run.machine.get("cores", ""))
    threads = min(int(cores), MOST_COMPILE_THREADS) if cores.isdecimal() else cores
    return {"remote_caches": "off", "compile_threads": str(threads)}


def nightlies(store: Store) -> list[Entry]:
    """The runs that make a history, newest first."""
    return [entry for entry in store.newest_first() if entry.header.origin in ("measured", "imported")]


def same_job(entry: Entry, job: str) -> bool:
    """Results that were imported by hand count for every job. What was measured by hand counts for none."""
    if entry.header.details.job:
        return entry.header.details.job == job
    return entry.header.origin == "imported"


def earlier(target: Run, entries: Iterable[Entry]) -> list[Entry]:
    """Those of `entries` that came before `target`, and are neither a copy of it nor another nightly job's."""
    order, job = (target.day or _NEWEST, target.created or _NEWEST), target.details.job
    found = [e for e in entries if e.order < order and (not job or same_job(e, job))]
    fingerprint = target.fingerprint() if found and not target.created else ""
    return [entry for entry in found if entry.fingerprint != fingerprint]


def alike(target: Run, store: Store) -> list[Entry]:
    """The earlier runs with the target's settings, newest first."""
    settings = settings_of(target)
    return earlier(target, (entry for entry in nightlies(store) if settings_of(entry.header) == settings))


def summaries(
    target: Run, entries: list[Entry], most: int, problems: list[str] | None = None
) -> list[tuple[Entry, pa.Table]]:
    """The newest `most` of `entries` that share cases and hardware with the target, oldest first."""
    found: list[tuple[Entry, pa.Table]] = []
    cases, hardware = target.cases(), set(target.samples["hardware"])
    last_names, is_alike = None, False
    for entry, summary in readable(entries, problems):
        names = summary.select([*CASE, "hardware"])
        if last_names is None or not names.equals(last_names):  # most nights have those of the night before
            last_names, own = names, names.to_pandas()
            is_alike = not cases or bool(hardware & set(own["hardware"].unique())) and share_cases(cases_in(own), cases)
        if is_alike:
            found.insert(0, (entry, summary))
        if len(found) == most:
            break
    return found


def readable(entries: Iterable[Entry], problems: list[str] | None = None) -> Iterator[tuple[Entry, pa.Table]]:
    """A damaged run must not hide the ones behind it."""
    for entry in entries:
        try:
            yield entry, entry.summary()
        except PerfkitError as error:
            if problems is not None:
                problems.append(str(error))


def rolling_baseline(word: str, target: Run, store: Store) -> Run:
    match = ROLLING.fullmatch(word)
    assert match
    problems: list[str] = []
    nights = summaries(target, alike(target, store), int(match[1] or WINDOW), problems)
    window = [(entry, summary.to_pandas()) for entry, summary in nights]
    store.passed_over |= {problem: problem for problem in problems}
    if len(window) % 2 == 0:
        window = window[1:]  # an odd number, so that the median is one night's value
    worked = [int((summary["status"] == OK).sum()) for _, summary in window]
    middle_first = [*range(len(window) // 2, len(window)), *range(len(window) // 2)]
    for place in sorted(middle_first, key=lambda place: is_outage(worked[place], max(worked))):
        entry = window[place][0]
        try:
            return _medians(entry.open(), [summary for _, summary in window], [e.header.date for e, _ in window])
        except PerfkitError as error:
            store.passed_over[entry.name] = str(error)
    raise PerfkitError(
        f"{store.path} has no run before {target.name} of the same cases, machine and settings, so there is no "
        "rolling baseline. Name a run instead."
    )


def _medians(middle: Run, summaries: list[pd.DataFrame], dates: list[str]) -> Run:
    """`summaries` are oldest first, and `middle` is the run in their middle.

    The result has that run's build, which lies on the same side of a step as the median does. A series that worked on
    most nights keeps its values, so that one bad night does not hide the next.
    """
    if len(summaries) == 1:
        return middle
    rows = pd.concat([summary.assign(process=night) for night, summary in enumerate(summaries)], ignore_index=True)
    key = group_numbers(rows, KEY)
    good = rows["status"] == OK
    last = rows["process"] == len(summaries) - 1
    working = (good & last).groupby(key).transform("any") | (2 * good.groupby(key).transform("sum") >= len(summaries))
    rows = rows[good & working | last & ~working]
    probes = middle.samples[middle.samples["metric"] == "probe"]
    rows = rows.assign(**{name: default for name, default in COLUMNS.items() if name not in rows})[list(COLUMNS)]
    span = f", {dates[0]} to {dates[-1]}" if all(dates) else ""
    return replace(
        middle,
        samples=pd.concat([rows, probes], ignore_index=True),
        name=f"the median of {len(summaries)} runs{span}",
        created="",
        notices=(),
        details=middle.details.adding(nights=len(summaries)),
        baseline=None,
    )
