"""`load` and `compare`: the core, with the readers, the store and the features handed to it.

What only some comparisons need is imported when it is needed, so that a plain one starts quickly.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, overload

import pandas as pd

from perfkit.arguments import Assignments
from perfkit.comparison import earlier_runs
from perfkit.comparison.across_backends import across_backends, is_across_backends
from perfkit.comparison.comparing import Comparison, Supplement, compare_runs
from perfkit.comparison.narrowing import Only
from perfkit.comparison.selection import RunFinder, RunLike, confirmation_of, names_of
from perfkit.comparison.side_by_side import SideBySide
from perfkit.comparison.thresholds import GivenThresholds, Threshold
from perfkit.disk import locked
from perfkit.errors import PerfkitError
from perfkit.formats.declarations import Declarations
from perfkit.formats.reading import read
from perfkit.records import Notice, Run, require_date, table
from perfkit.store import Store, StoreLike

if TYPE_CHECKING:
    from perfkit.trends.recent_runs import RecentRuns


def finder(store: StoreLike, columns: Assignments = None) -> RunFinder:
    return RunFinder(Store(store), functools.partial(read, columns=columns))


def load(run: RunLike = "latest", *, store: StoreLike = None, columns: Assignments = None) -> Run:
    """One run: by name, date, version or `latest` from the store, or from a file, folder, glob or DataFrame.

    It also takes what `torch.utils.benchmark` gives: a Measurement, a list of them, or a Compare. `columns` says what
    a table's columns are, and `store` is the folder of stored runs.

    >>> perfkit.load("results.csv", columns={"tps": "higher"}).summary()
    """
    return finder(store, columns).one(run)


@overload
def compare(
    baseline: RunLike,
    target: RunLike | None = None,
    *,
    threshold: Threshold = None,
    compile_threshold: Threshold = None,
    memory_threshold: Threshold = None,
    count_threshold: Threshold = None,
    only: Assignments = None,
    baseline_backend: str | None = None,
    target_backend: str | None = None,
    columns: Assignments = None,
    store: StoreLike = None,
) -> Comparison: ...
@overload
def compare(
    baseline: RunLike,
    target: RunLike,
    third: RunLike,
    /,
    *more: RunLike,
    threshold: Threshold = None,
    compile_threshold: Threshold = None,
    memory_threshold: Threshold = None,
    count_threshold: Threshold = None,
    only: Assignments = None,
    baseline_backend: str | None = None,
    target_backend: str | None = None,
    columns: Assignments = None,
    store: StoreLike = None,
) -> SideBySide: ...
def compare(
    baseline: RunLike,
    target: RunLike | None = None,
    *more: RunLike,
    threshold: Threshold = None,
    compile_threshold: Threshold = None,
    memory_threshold: Threshold = None,
    count_threshold: Threshold = None,
    only: Assignments = None,
    baseline_backend: str | None = None,
    target_backend: str | None = None,
    columns: Assignments = None,
    store: StoreLike = None,
) -> Comparison | SideBySide:
    """The `Comparison` of a target with a baseline; for three or more runs, a `SideBySide` of each against the first.

    Runs are as for `load`. Given one, that is the target, and its baseline is the one that it carries, else the latest
    earlier run with the same cases. A threshold is the smallest change that matters, as 0.07 or "7%". `only` narrows
    to some cases. `baseline_backend` and `target_backend` set one backend against another. One table that holds three
    or more builds gives a `SideBySide` too.

    >>> result = perfkit.compare("monday", "tuesday", threshold="5%", only={"suite": "torchbench"})
    >>> result.answer, result.rows
    """
    thresholds = {
        "threshold": threshold,
        "compile_threshold": compile_threshold,
        "memory_threshold": memory_threshold,
        "count_threshold": count_threshold,
    }

    def compared(old: RunLike, new: RunLike | None, only: Assignments) -> list[Comparison]:
        return _compared(old, new, thresholds, Only.parse(only), baseline_backend, target_backend, columns, store)

    first, *later = [run for run in (baseline, target, *more) if run is not None]
    if isinstance(first, SideBySide) and not later:
        return SideBySide([compared(comparison, None, only)[0] for comparison in first.comparisons])
    if len(later) > 1:
        whole = SideBySide([compared(first, run, None)[0] for run in later])
        return whole.where(**Only.parse(only).globs)
    results = compared(first, later[0] if later else None, only)
    return results[0] if len(results) == 1 else SideBySide(results)


def alone(run: Run, store: Store, only: Assignments = None) -> Comparison:
    """A run on its own, as the comparison with an empty one."""
    return replace(compare_runs(Run(table([])), run), store=store.path).where(**Only.parse(only).globs)


def _compared(
    baseline: RunLike,
    target: RunLike | None,
    thresholds: Mapping[str, Threshold],
    only: Only,
    baseline_backend: str | None,
    target_backend: str | None,
    columns: Assignments,
    store: StoreLike,
) -> list[Comparison]:
    """There are several only for a table of three or more builds."""
    runs, given = finder_and_thresholds(baseline, store, thresholds, columns)
    passed_on = baseline if isinstance(baseline, Comparison) and target is None else None
    if passed_on and not passed_on.has_baseline:
        return [passed_on.where(**only.globs)]
    if target is None and not passed_on and (baseline_backend or target_backend):
        run = runs.one(baseline)
        pairs = [(run, run)]
    else:
        pairs = runs.pairs(baseline, target)
    results = []
    for old, new in pairs:
        if columns and (old.created or new.created or passed_on):  # these were read without them
            carried, declared = new.baseline is old, Declarations.parse(columns)
            new = declared.applied(new)
            old = new.baseline if carried and new.baseline else declared.applied(old)
        result = compare_in(runs.store, *across_backends(old, new, baseline_backend, target_backend), given)
        if passed_on:
            result = result.where(**passed_on.only.globs)
        results.append(result.where(**only.globs))
    return results


def finder_and_thresholds(
    first: RunLike, store: StoreLike, thresholds: Mapping[str, Threshold], columns: Assignments = None
) -> tuple[RunFinder, GivenThresholds]:
    """A comparison that is passed on keeps its store and the thresholds that it was given, so it keeps its answer."""
    stated = {name: value for name, value in thresholds.items() if value is not None}
    if isinstance(first, Comparison):
        return finder(store or first.store, columns), GivenThresholds.parse(**{**first.given.as_options(), **stated})
    return finder(store, columns), GivenThresholds.parse(**stated)


def compare_in(
    store: Store, old: Run, new: Run, given: GivenThresholds, confirmed: bool = True, recent: RecentRuns | None = None
) -> Comparison:
    """Compare two runs with all that the store knows of them. Every route to a comparison ends here.

    Without `confirmed`, a paired run that confirms it is left out. `recent` saves reading the earlier runs again.
    """
    confirmation = confirmation_of(old, new, store) if confirmed else None
    carries_baseline = new.origin in ("paired", "published") and new.baseline is old
    if carries_baseline or is_across_backends(old):
        recent = None  # it has no place among the nights
    elif recent is None and earlier_runs.alike(new, store):
        from perfkit.trends.recent_runs import RecentRuns

        recent = RecentRuns(new, store, given)
    result = compare_runs(old, new, given, past=recent.past(old) if recent else None, confirmation=confirmation)

    bad = store.bad
    marked = [run.name for run in (old, new) if run.created and run.name in bad]
    notices = [Notice("marked_bad", f"{name} is marked bad: {bad[name]}.") for name in marked]
    notices += [Notice("damaged_run", problem) for problem in (store.problems | store.passed_over).values()]
    return replace(
        result,
        notices=(*result.notices, *notices),
        store=store.path,
        ranges=recent.ranges(result) if recent else {},
        supplements_of=supplements_of,
    )


def supplements_of(result: Comparison) -> list[Supplement]:
    """What the features add to a comparison. Where two disagree, the first counts."""
    if is_across_backends(result.baseline):
        return []  # no build differs, so there is no commit to look for
    details = result.target.details
    found: list[Supplement | None] = []
    if details.explains:
        from perfkit.diagnosis.cause_tables import Explanation

        found.append(Explanation.of(result))
    if result.target.baseline is result.baseline and details.measurement:
        from perfkit.diagnosis.reproducers import ShrinkReport, StatementScripts

        found.append(ShrinkReport(result) if details.shrinks else StatementScripts(result))
    if result.searched:
        from perfkit.bisection.search_report import SearchReport

        found.append(SearchReport(result))
    if details.source_text.bisection:
        from perfkit.bisection.audit import Audit

        found.append(Audit(result))
    return [supplement for supplement in [*found, _Commands(result)] if supplement]


class _Commands(Supplement):
    """The commands that measure rows again."""

    def __init__(self, result: Comparison) -> None:
        self.result = result

    def settling_command(self, rows: pd.DataFrame) -> str:
        from perfkit.measuring.repro_commands import settling_command

        return settling_command(self.result, rows)

    def commands(self, most: int | None = None) -> dict[str, list[str]]:
        from perfkit.measuring.repro_commands import commands

        return commands(self.result, most)

    def why_no_commands(self) -> str:
        from perfkit.measuring.repro_commands import why_no_commands

        return why_no_commands(self.result)


def import_runs(
    *sources: RunLike,
    name: str | None = None,
    date: str | None = None,
    columns: Assignments = None,
    store: StoreLike = None,
) -> list[Run]:
    """Store results made elsewhere, and return the runs. Those that are stored already are not stored again.

    `sources` and `columns` are as for `load`. `name` and `date` are for sources that hold one run.

    >>> perfkit.import_runs("logs/*.csv", name="monday", date="2026-08-24")
    """
    opened = Store(store)
    day = require_date(date, "--date")
    named = [str(one) if isinstance(one, (int, os.PathLike)) else one for one in sources]
    found = read(named, one_date=bool(day), columns=columns)
    if len(found) > 1 and (name or day):
        raise PerfkitError(
            f"That holds {len(found)} runs ({names_of(found)}), so one --name or --date cannot fit them. "
            "Import them one at a time, or give neither."
        )
    stored = []
    with locked(opened.path / ".importing"):  # two imports of one file at once still make one run
        for run in found:
            run = replace(run, date=day or run.date)
            if twin := opened.twin(run):
                stored.append(twin.open())
            else:
                stored.append(opened.save(replace(run, name=name or opened.free_name(run.name))))
    return stored


def runs(*, store: StoreLike = None) -> pd.DataFrame:
    """The store's runs, oldest first. One that is unfinished or cannot be opened has a note that says so.

    >>> perfkit.runs().query("origin == 'paired'")
    """
    opened = Store(store)
    bad = opened.bad
    rows = []
    for entry in opened.entries:
        size = ""
        note = f"Marked bad: {bad[entry.name]}" if entry.name in bad else ""
        try:
            entry.check()
            size = str(len(entry.cases()))
        except PerfkitError as error:
            note = str(error)
        run = entry.header
        torch = run.software.get("torch") or run.commits.get("torch", "")[:10]
        rows.append((run.name, run.date, torch, run.origin, size, note))
    rows += [(name, "", "", "", "", "Unfinished; go on with --resume, or resume=True.") for name in opened.unfinished()]
    rows += [(name, "", "", "", "", problem) for name, problem in opened.problems.items()]
    return pd.DataFrame(rows, columns=["name", "date", "torch", "origin", "cases", "note"])
