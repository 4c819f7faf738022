"""`load`, `compare` and `report`: the core, with the features plugged into it.

The core imports no feature. It is handed the readers, what earlier runs say and the supplements here.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from perfkit.bisection.audit import Audit
from perfkit.bisection.search_report import SearchReport
from perfkit.comparison.comparing import compare_runs
from perfkit.comparison.results import Comparison
from perfkit.comparison.selection import RunFinder, RunLike, confirmation_of, names_of
from perfkit.comparison.thresholds import GivenThresholds, Threshold
from perfkit.diagnosis.cause_tables import Explanation
from perfkit.disk import locked
from perfkit.errors import PerfkitError
from perfkit.formats.reading import read
from perfkit.measuring.repro_commands import ReproCommands
from perfkit.options import CompareOptions, ImportOptions, ReportOptions, ThresholdOptions, takes
from perfkit.records import Notice, Run, require_date
from perfkit.reporting.publishing import Report, publish, report_folder
from perfkit.store import Store, StoreLike
from perfkit.trends.recent_runs import RecentRuns

SUPPLEMENTS = (Explanation.of, SearchReport.of, Audit.of, ReproCommands)


def finder(store: StoreLike) -> RunFinder:
    return RunFinder(Store(store), read)


def load(run: RunLike = "latest", *, store: StoreLike = None) -> Run:
    """One run: by name, date, version or `latest` from the store, or from a file, folder, glob or DataFrame."""
    return finder(store).one(run)


@takes(CompareOptions)
def compare(baseline: RunLike, target: RunLike | None = None, *, opts: CompareOptions) -> Comparison:
    """Compare a target with a baseline. Given one run, that is the target.

    Its baseline is then the one that it carries, else the latest earlier run with the same cases.
    Thresholds are fractions (0.07) or percentages ("7%").
    """
    runs, given = finder_and_thresholds(baseline, opts.store, opts.given_of(ThresholdOptions))
    return compare_in(runs.store, *runs.pair(baseline, target), given)


def finder_and_thresholds(
    first: RunLike, store: StoreLike, thresholds: Mapping[str, Threshold]
) -> tuple[RunFinder, GivenThresholds]:
    """A comparison that is passed on keeps its store and the thresholds that it was given, so it keeps its answer."""
    stated = {name: value for name, value in thresholds.items() if value is not None}
    if isinstance(first, Comparison):
        return finder(store or first.store), GivenThresholds.parse(**{**first.given.as_options(), **stated})
    return finder(store), GivenThresholds.parse(**stated)


def compare_in(
    store: Store, old: Run, new: Run, given: GivenThresholds, confirmed: bool = True, recent: RecentRuns | None = None
) -> Comparison:
    """Compare two runs with all that the store knows of them. Every route to a comparison ends here.

    Without `confirmed`, a paired run that confirms it is left out. `recent` saves reading the earlier runs again.
    """
    confirmation = confirmation_of(old, new, store) if confirmed else None
    if new.origin in ("paired", "published") and new.baseline is old:
        recent = None  # it carries its own baseline, and has no place among the nights
    else:
        recent = recent or RecentRuns(new, store, given)
    past = recent.past(old) if recent else None
    result = compare_runs(old, new, given, confirmation=confirmation, past=past, supplements=SUPPLEMENTS)
    result.store = store.path.absolute()
    if recent:
        result.ranges = recent.ranges(result)
    bad = store.bad
    for run in (old, new):
        if run.created and run.name in bad:
            result.warnings.append(Notice("marked_bad", f"{run.name} is marked bad: {bad[run.name]}."))
    result.warnings += [Notice("damaged_run", problem) for problem in store.problems.values()]
    return result


@takes(ReportOptions)
def report(baseline: RunLike, target: RunLike | None = None, *, opts: ReportOptions) -> Report:
    """Write report.html, report.ipynb, issue.md and comparison.csv. Runs and thresholds are as for `compare`."""
    runs, given = finder_and_thresholds(baseline, opts.store, opts.given_of(ThresholdOptions))
    old, new = runs.pair(baseline, target)
    named: dict[str, RunLike] = {}
    if target is not None:
        named = {"baseline": baseline, "target": target}
    elif new.baseline is old or Path(opts.notebook or "").stem == "history":
        named = {"target": baseline}  # otherwise one path may hold both runs, and only a history wants them all
    folder = report_folder(opts.out, new.name)
    return publish(compare_in(runs.store, old, new, given), runs.store, folder, opts.notebook, named)


@takes(ImportOptions)
def import_runs(*sources: RunLike, opts: ImportOptions) -> list[Run]:
    """Store results made elsewhere. Results that are stored already are returned as they are, not stored again."""
    opened = Store(opts.store)
    day = require_date(opts.date, "--date")
    found = read(
        [source if isinstance(source, pd.DataFrame) else str(source) for source in sources], one_date=bool(day)
    )
    if len(found) > 1 and (opts.name or day):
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
                stored.append(opened.save(replace(run, name=opts.name or opened.free_name(run.name))))
    return stored


def runs(*, store: StoreLike = None) -> pd.DataFrame:
    """The store's runs, oldest first. One that is unfinished or cannot be opened has a note that says so."""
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
    rows += [(name, "", "", "", "", "Unfinished; go on with --resume.") for name in opened.unfinished()]
    rows += [(name, "", "", "", "", problem) for name, problem in opened.problems.items()]
    return pd.DataFrame(rows, columns=["name", "date", "torch", "origin", "cases", "note"])
