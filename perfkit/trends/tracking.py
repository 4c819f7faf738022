"""`history`, `history_report` and `mark_bad`: choose the runs that make a history."""

from __future__ import annotations

import datetime
import itertools
import os
from dataclasses import replace
from pathlib import Path

import pandas as pd

from perfkit.arguments import Assignments, Location
from perfkit.comparison import earlier_runs, thresholds
from perfkit.comparison.narrowing import Only
from perfkit.comparison.selection import RunFinder, RunLike, is_results
from perfkit.comparison.thresholds import Threshold, fraction
from perfkit.errors import PerfkitError
from perfkit.formats.reading import read
from perfkit.locations import report_folder
from perfkit.records import Notice, require_date
from perfkit.reporting import publishing
from perfkit.store import Store, StoreLike
from perfkit.trends.history import History
from perfkit.trends.series import with_summaries
from perfkit.units import count, listed

_LEFT_OUT = {  # a run's origin -> why a history leaves it out
    "published": "a published report lists only the rows that it flagged",
    "paired": "a paired run compares two builds or settings, and is not a nightly run",
}


def history(
    source: RunLike | None = None,
    *,
    since: str | int | datetime.date | None = None,
    threshold: Threshold = None,
    only: Assignments = None,
    columns: Assignments = None,
    store: StoreLike = None,
) -> History:
    """The `History` of the store's runs, with their lasting changes of `threshold` or more from the date `since` on.

    `source` may be a stored run, for that run and those like it before it; or files or a DataFrame of dated results.
    `only` and `columns` are as for `compare`.

    >>> perfkit.history(since="2026-08-01", only={"suite": "torchbench"})
    """
    opened, narrowing = Store(store), Only.parse(only)
    problems: list[str] = []
    options = {
        "since": require_date(since, "--since"),
        "threshold": thresholds.STEP if threshold is None else fraction(threshold, "--threshold"),
    }
    if is_results(source, opened):
        runs = read([source if isinstance(source, pd.DataFrame) else str(source)], columns=columns)
        if len(runs) > 1 and not all(run.date for run in runs):
            undated = next(run.name for run in runs if not run.date)
            raise PerfkitError(f"{undated} has no date, so it has no place in a history. Put the date in its name.")
        notices = list(dict.fromkeys(notice for run in runs for notice in run.notices))
        return _narrowed(History.of(with_summaries(runs), notices=notices, **options), narrowing)
    entries, last = earlier_runs.nightlies(opened), []
    if source is not None:
        run = RunFinder(opened, read).one(source)
        entries, last = earlier_runs.alike(run, opened), [(run, run.summary())]
    elif not entries:
        raise PerfkitError(_why_no_history(opened))
    summaries = ((entry.header, summary) for entry, summary in earlier_runs.readable(reversed(entries), problems))
    found = _narrowed(History.of(itertools.chain(summaries, last), **options), narrowing)
    found.notices += [Notice("damaged_run", problem) for problem in [*opened.problems.values(), *problems]]
    if bad := [f"{name} ({why})" for name, why in opened.bad.items()]:
        found.notices.append(
            Notice("marked_bad", f"{count(len(bad), 'run')} marked bad and left out: {'; '.join(bad)}.")
        )
    return found


def _narrowed(whole: History, only: Only) -> History:
    if not only:
        return whole
    kept = only.keeps(whole.series).to_numpy()
    series = whole.series[kept].reset_index(drop=True)
    notices = [only.notice(series), *whole.notices]
    return replace(whole, series=series, values=whole.values[kept], states=whole.states[kept], notices=notices)


def _why_no_history(store: Store) -> str:
    advice = "Make one with `perfkit run` or `perfkit import`."
    if not store.entries:
        return f"{store.path} has no runs. {advice}"
    bad = store.bad
    reasons: dict[str, list[str]] = {}
    for entry in store.entries:
        reason = _LEFT_OUT.get(entry.header.origin, "a shard holds only a part of a run")
        reasons.setdefault("it is marked bad" if entry.name in bad else reason, []).append(entry.name)
    why = "; ".join(f"{listed(names)} ({reason})" for reason, names in reasons.items())
    return (
        f"{store.path} has {count(len(store.entries), 'run')}, but a history is made of whole runs, measured or "
        f"imported, and these do not count: {why}. {advice}"
    )


def mark_bad(run: RunLike, why: str = "", *, undo: bool = False, store: StoreLike = None) -> str:
    """Leave a stored run out of histories and baselines, or with `undo` take it back. Returns its name.

    >>> perfkit.mark_bad("tuesday", "A backup was running.")
    """
    opened = Store(store)
    name = str(run) if opened.find(str(run)) else RunFinder(opened, read).one(run).name
    if not opened.find(name):
        raise PerfkitError(f"{run} is not in {opened.path}, and only a stored run can be marked. See `perfkit runs`.")
    if undo and name not in opened.bad:
        raise PerfkitError(f"{name} is not marked bad. `perfkit runs` shows which are.")
    opened.mark(name, None if undo else why.strip() or "no reason given")
    return name


def history_report(
    source: str | os.PathLike[str] | None = None,
    *,
    notebook: Location = None,
    out: Location = None,
    issue: bool = True,
    since: str | int | datetime.date | None = None,
    threshold: Threshold = None,
    only: Assignments = None,
    columns: Assignments = None,
    store: StoreLike = None,
) -> Path:
    """Write the page of a history into `out`, with changes.csv beside it, and return the page's path.

    `notebook` makes the page, and `issue` adds issue.md. The other arguments are those of `history`.

    >>> perfkit.history_report(since="2026-08-01", out="reports/august")
    """
    from perfkit.reporting import notebooks  # papermill is slow to import

    found = history(source, since=since, threshold=threshold, only=only, columns=columns, store=store)
    parameters = {
        "target": None if source is None else str(source),
        "since": found.since or None,
        "threshold": threshold,
        "only": Only.parse(only).globs or None,
        "columns": columns,
        "store": str(Store(store).path),
    }
    folder = report_folder(out, "history")
    publishing.write_report(folder, notebooks.find(str(notebook or "history")), parameters, with_issue=issue)
    return folder / publishing.PAGE
