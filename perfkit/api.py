"""`load`, `compare` and `report`: the core, with the features plugged into it.

The core imports no feature. It is handed the readers, the noise of earlier runs and the supplements here.
"""

from __future__ import annotations

import os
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
from perfkit.records import Notice, Run, require_date
from perfkit.reporting.publishing import Folder, Report, publish, report_folder
from perfkit.store import Store, StoreLike
from perfkit.trends.history import noise_before

SUPPLEMENTS = (Explanation.of, SearchReport.of, Audit.of, ReproCommands)


def finder(store: StoreLike) -> RunFinder:
    return RunFinder(Store(store), read)


def load(run: RunLike = "latest", *, store: StoreLike = None) -> Run:
    """One run: by name, date, version or `latest` from the store, or from a file, folder, glob or DataFrame."""
    return finder(store).one(run)


def compare(
    baseline: RunLike,
    target: RunLike | None = None,
    *,
    store: StoreLike = None,
    threshold: Threshold = None,
    compile_threshold: Threshold = None,
    memory_threshold: Threshold = None,
    count_threshold: Threshold = None,
) -> Comparison:
    """Compare a target with a baseline. Given one run, that is the target.

    Its baseline is then the one that it carries, else the latest earlier run with the same cases.
    Thresholds are fractions (0.07) or percentages ("7%").
    """
    given = GivenThresholds.parse(
        threshold=threshold,
        compile_threshold=compile_threshold,
        memory_threshold=memory_threshold,
        count_threshold=count_threshold,
    )
    runs = finder(store)
    return compare_in(runs.store, *runs.pair(baseline, target), given)


def compare_in(store: Store, old: Run, new: Run, given: GivenThresholds) -> Comparison:
    """Compare two runs with all that the store knows of them. Every route to a comparison ends here."""
    confirmation, noise = confirmation_of(old, new, store), noise_before(old, new, store)
    result = compare_runs(old, new, given, confirmation=confirmation, noise=noise, supplements=SUPPLEMENTS)
    bad = store.bad
    for run in (old, new):
        if run.created and run.name in bad:
            result.warnings.append(Notice("marked_bad", f"{run.name} is marked bad: {bad[run.name]}."))
    result.warnings += [Notice("damaged_run", problem) for problem in store.problems.values()]
    return result


def report(
    baseline: RunLike,
    target: RunLike | None = None,
    *,
    notebook: str | os.PathLike[str] | None = None,
    out: Folder = None,
    store: StoreLike = None,
    **thresholds: Threshold,
) -> Report:
    """Write report.html, report.ipynb, issue.md and comparison.csv. Runs and thresholds are as for `compare`."""
    if isinstance(baseline, Comparison) and target is None:
        thresholds = {**GivenThresholds(*baseline.thresholds).as_options(), **thresholds}
    given, runs = GivenThresholds.parse(**thresholds), finder(store)
    old, new = runs.pair(baseline, target)
    named: dict[str, RunLike] = {}
    if target is not None:
        named = {"baseline": baseline, "target": target}
    elif new.baseline is old or Path(notebook or "").stem == "history":
        named = {"target": baseline}  # otherwise one path may hold both runs, and only a history wants them all
    folder = report_folder(out, new.name)
    return publish(compare_in(runs.store, old, new, given), runs.store, folder, notebook, named)


def import_runs(
    *sources: RunLike, name: str | None = None, date: str | None = None, store: StoreLike = None
) -> list[Run]:
    """Store results made elsewhere. Results that are stored already are returned as they are, not stored again."""
    opened, day = Store(store), require_date(date, "--date")
    found = read(
        [source if isinstance(source, pd.DataFrame) else str(source) for source in sources], one_date=bool(day)
    )
    if len(found) > 1 and (name or day):
        raise PerfkitError(
            f"That holds {len(found)} runs ({names_of(found)}), so one --name or --date cannot fit them. "
            "Import them one at a time, or give neither."
        )
    stored = []
    with locked(opened.path / ".importing"):  # two imports of one file at once still make one run
        for run in (replace(run, date=day or run.date) for run in found):
            twin = opened.twin(run)
            stored.append(twin.open() if twin else opened.save(replace(run, name=name or opened.free_name(run.name))))
    return stored


def runs(*, store: StoreLike = None) -> pd.DataFrame:
    """The store's runs, oldest first. One that is unfinished or cannot be opened has a note that says so."""
    opened = Store(store)
    rows, bad = [], opened.bad
    for entry in opened.entries:
        size, note = "", f"Marked bad: {bad[entry.name]}" if entry.name in bad else ""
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
