"""`history`, `history_report` and `mark_bad`: choose the runs that make a history."""

from __future__ import annotations

import itertools
import os
from pathlib import Path

import pandas as pd

from perfkit.comparison import earlier_runs, thresholds
from perfkit.comparison.selection import RunFinder, RunLike, is_results
from perfkit.comparison.thresholds import fraction
from perfkit.errors import PerfkitError
from perfkit.formats.reading import read
from perfkit.options import HistoryOptions, MarkBadOptions, takes
from perfkit.records import Notice, require_date
from perfkit.reporting.publishing import Folder, report_folder, write_page
from perfkit.store import Store
from perfkit.trends import change_list
from perfkit.trends.history import History
from perfkit.units import count


@takes(HistoryOptions)
def history(source: RunLike | None = None, *, opts: HistoryOptions) -> History:
    """The store's runs side by side, with their steps since a date.

    `source` may be a stored run, for that run and those like it before it; or files or a DataFrame of dated results.
    """
    opened = Store(opts.store)
    problems: list[str] = []
    options = {
        "since": require_date(opts.since, "--since"),
        "threshold": thresholds.STEP if opts.threshold is None else fraction(opts.threshold, "--threshold"),
    }
    if is_results(source, opened):
        runs = read([source if isinstance(source, pd.DataFrame) else str(source)])
        if len(runs) > 1 and not all(run.date for run in runs):
            undated = next(run.name for run in runs if not run.date)
            raise PerfkitError(f"{undated} has no date, so it has no place in a history. Put the date in its name.")
        notices = list(dict.fromkeys(notice for run in runs for notice in run.notices))
        return History.of(((run, run.summary()) for run in runs), notices=notices, **options)
    entries, last = earlier_runs.nightlies(opened), []
    if source is not None:
        run = RunFinder(opened, read).one(source)
        entries, last = earlier_runs.alike(run, opened), [(run, run.summary())]
    elif not entries:
        raise PerfkitError(f"{opened.path} has no runs. Make one with `perfkit run` or `perfkit import`.")
    summaries = ((entry.header, summary) for entry, summary in earlier_runs.readable(reversed(entries), problems))
    found = History.of(itertools.chain(summaries, last), **options)
    found.notices += [Notice("damaged_run", problem) for problem in [*opened.problems.values(), *problems]]
    if bad := [f"{name} ({why})" for name, why in opened.bad.items()]:
        found.notices.append(
            Notice("marked_bad", f"{count(len(bad), 'run')} marked bad and left out: {'; '.join(bad)}.")
        )
    return found


@takes(MarkBadOptions)
def mark_bad(run: RunLike, why: str = "", *, opts: MarkBadOptions) -> str:
    """Leave a stored run out of histories and baselines, or with `undo` take it back. Returns its name."""
    opened = Store(opts.store)
    name = str(run) if opened.find(str(run)) else RunFinder(opened, read).one(run).name
    if not opened.find(name):
        raise PerfkitError(f"{run} is not in {opened.path}, and only a stored run can be marked. See `perfkit runs`.")
    if opts.undo and name not in opened.bad:
        raise PerfkitError(f"{name} is not marked bad. `perfkit runs` shows which are.")
    opened.mark(name, None if opts.undo else why.strip() or "no reason given")
    return name


@takes(HistoryOptions)
def history_report(
    source: str | os.PathLike[str] | None = None,
    *,
    notebook: Folder = None,
    out: Folder = None,
    issue: bool = True,
    opts: HistoryOptions,
) -> Path:
    """Write the page of `perfkit.history(source)`, with changes.csv and issue.md beside it, and return its path."""
    found = history(source, **opts.given)
    files = {"changes.csv": change_list.write(found, "csv")}
    if issue:
        files["issue.md"] = change_list.write(found, "markdown")
    parameters = {
        "store": str(Store(opts.store).path),
        "target": str(source) if source else None,
        "threshold": opts.threshold,
        "since": found.since or None,
    }
    folder = report_folder(out, "history")
    return write_page(folder, str(notebook or "history"), parameters, "Performance history", files)
