"""The verbs that follow results over time: `history`, `mark_bad`, `ledger` and `accept`."""

from __future__ import annotations

import contextlib
import datetime
import os
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from perfkit.analyse import ledger as lines
from perfkit.analyse.changes import SMALLEST
from perfkit.analyse.history import History
from perfkit.analyse.ledger import Event
from perfkit.analyse.results import fraction
from perfkit.disk import turn, write_all
from perfkit.errors import PerfkitError, suggest
from perfkit.read import read, text
from perfkit.records import Notice, require_date
from perfkit.store import Store
from perfkit.units import count
from perfkit.verbs import config, past, selection
from perfkit.verbs.selection import RunLike, StoreLike

PathLike = str | os.PathLike[str] | None


def history(
    source: RunLike | None = None,
    *,
    since: str | int | datetime.date | None = None,
    store: StoreLike = None,
    threshold: float | str | None = None,
) -> History:
    """The store's runs side by side, with their steps since a date.

    `source` may be a stored run, for that run and those like it before it; or files or a DataFrame of dated results.
    """
    opened, problems = Store(store), list[str]()
    options = {
        "since": require_date(since, "--since"),
        "threshold": SMALLEST if threshold is None else fraction(threshold, "--threshold"),
    }
    if selection.is_results(source, opened):
        runs = read([source if isinstance(source, pd.DataFrame) else str(source)])
        if len(runs) > 1 and not all(run.date for run in runs):
            undated = next(run.name for run in runs if not run.date)
            raise PerfkitError(f"{undated} has no date, so it has no place in a history. Put the date in its name.")
        notices = list(dict.fromkeys(notice for run in runs for notice in run.notices))
        return History.of(((run.describe(), run.summary()) for run in runs), notices=notices, **options)
    entries, last = past.nightlies(opened), []
    if source is not None:
        run = selection.load(source, store=store)
        entries, last = past.alike(run, opened), [(run.describe(), run.summary())]
    elif not entries:
        raise PerfkitError(f"{opened.path} has no runs. Make one with `perfkit run` or `perfkit import`.")
    summaries = ((entry.info, summary) for entry, summary in past.readable(reversed(entries), problems))
    found = History.of((item for part in (summaries, last) for item in part), **options)
    found.notices += [Notice("damaged_run", problem) for problem in [*opened.problems.values(), *problems]]
    if bad := [f"{name} ({why})" for name, why in opened.bad.items()]:
        found.notices.append(
            Notice("marked_bad", f"{count(len(bad), 'run')} marked bad and left out: {'; '.join(bad)}.")
        )
    return found


def mark_bad(run: RunLike, why: str = "", *, undo: bool = False, store: StoreLike = None) -> str:
    """Leave a stored run out of histories and baselines, or with `undo` take it back. Returns its name."""
    opened = Store(store)
    name = str(run) if opened.find(str(run)) else selection.load(run, store=store).name
    if not opened.find(name):
        raise PerfkitError(f"{run} is not in {opened.path}, and only a stored run can be marked. See `perfkit runs`.")
    if undo and name not in opened.bad:
        raise PerfkitError(f"{name} is not marked bad. `perfkit runs` shows which are.")
    opened.mark(name, None if undo else why.strip() or "no reason given")
    return name


def ledger(*, ledger: PathLike = None) -> pd.DataFrame:
    """Every finding of the nightly job, the newest first."""
    events = _events(_existing(ledger))
    today = datetime.date.today().isoformat()
    names = ["id", "job", "kind", "since", "fixed", "why", "link", "text"]
    rows = [(issue.state(today), *(getattr(issue, name) for name in names)) for issue in lines.replay(events)[::-1]]
    return pd.DataFrame(rows, columns=["state", *names])


def accept(id: str, why: str, link: str = "", *, ledger: PathLike = None) -> lines.Issue:
    """Keep a finding out of the nightly issue until it gets worse. The start of its ID is enough."""
    if not why.strip():
        raise PerfkitError("--why is empty. Say why the finding can stay, for whoever reads the ledger later.")
    with editing(path := _existing(ledger)) as events:
        issues = {issue.id: issue for issue in lines.replay(events)}
        matches = [issue for known, issue in issues.items() if id and known.startswith(id.lower())]
        if len(matches) != 1:
            hint = suggest(id, issues) or " `perfkit ledger` lists them."
            raise PerfkitError(f"{path} has {len(matches) or 'no'} findings whose ID starts with {id!r}.{hint}")
        issue = matches[0]
        if issue.fixed:
            raise PerfkitError(f"{issue.id} was fixed on {issue.fixed}, so there is nothing to accept.")
        # On the day of its last event, so that it counts from what was seen, whatever this machine's clock says.
        day = max(event.date for event in events if event.id == issue.id)
        events.append(Event(issue.id, day, "accepted", {"why": why, "link": link, "on": str(datetime.date.today())}))
    return next(other for other in lines.replay(events) if other.id == issue.id)


@contextlib.contextmanager
def editing(path: Path) -> Iterator[list[Event]]:
    """The ledger's events, to be added to. Writers take turns."""
    with turn(path.parent):
        events = _events(path)
        known = len(events)
        yield events
        if len(events) > known or not path.exists():
            write_all(path.parent, {path.name: lines.dump(events)})


def _events(path: Path) -> list[Event]:
    try:
        return lines.parse(text.load(path) if path.exists() and path.stat().st_size else "", str(path))
    except text.Refused as refusal:
        raise PerfkitError(f"{path}: {refusal}") from None


def _existing(given: PathLike) -> Path:
    """The ledger that is named, or the one that a named or default config file names."""
    path = Path(given or config.DEFAULT).expanduser()
    if path.suffix == ".toml":
        path = config.load(path).ledger if given or path.exists() else Path(config.LEDGER)
    if not path.is_file():
        raise PerfkitError(f"There is no ledger at {path}. `perfkit nightly` makes one; name another with --ledger.")
    return path
