"""`ledger` and `accept`: find the ledger's file, read it and add to it."""

from __future__ import annotations

import contextlib
import datetime
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from perfkit.arguments import Location
from perfkit.disk import locked, write_all
from perfkit.errors import PerfkitError, suggest
from perfkit.formats.common import text
from perfkit.locations import locate
from perfkit.nights import config
from perfkit.nights.ledger import Event, Issue, dump, parse, replay


def ledger(*, ledger: Location = None) -> pd.DataFrame:
    """Every finding of the nightly job, the newest first. `ledger` is their file, or the config that names it.

    >>> perfkit.ledger().query("job == 'nightly'")
    """
    today = datetime.date.today().isoformat()
    names = ["id", "job", "kind", "since", "fixed", "why", "link", "text"]
    rows = [(issue.state(today), *(getattr(issue, name) for name in names)) for issue in issues_in(ledger)[::-1]]
    return pd.DataFrame(rows, columns=["state", *names])


def issues_in(ledger: Location) -> list[Issue]:
    return replay(_events(_existing(ledger)))


def accept(id: str, why: str, link: str = "", *, ledger: Location = None) -> Issue:
    """Keep a finding out of the nightly issue until it gets worse, update the site, and return the finding.

    Its `id` may be cut short. `why` and `link` are kept in the ledger.

    >>> perfkit.accept("3f2a", "The price of a correctness fix.")
    """
    if not why.strip():
        raise PerfkitError("--why is empty. Say why the finding is acceptable, for whoever reads the ledger later.")
    with editing(path := _existing(ledger)) as events:
        issues = {issue.id: issue for issue in replay(events)}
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
    setup = _config_of(ledger, path)
    if setup and setup.reports.is_dir():
        from perfkit.nights import site  # slow to import

        # While a night is at work it holds the lock, and will bring the site up to date at its end.
        with contextlib.suppress(BlockingIOError), locked(setup.store / ".nightly", wait=False):
            site.refresh(setup.reports, replay(_events(path)))
    return next(other for other in replay(events) if other.id == issue.id)


def _config_of(given: Location, ledger: Path) -> config.Config | None:
    """The config whose ledger this is: the one that was named, the workspace's, or one beside the ledger."""
    for path in [locate(given or config.DEFAULT), locate(config.DEFAULT), *sorted(ledger.parent.glob("*.toml"))]:
        with contextlib.suppress(PerfkitError):  # a TOML file of another kind
            if path.suffix == ".toml" and (setup := config.load_config(path)).ledger.resolve() == ledger.resolve():
                return setup
    return None


@contextlib.contextmanager
def editing(path: Path) -> Iterator[list[Event]]:
    """The ledger's events, to be added to. Writers take turns."""
    with locked(path.parent):
        events = _events(path)
        known = len(events)
        yield events
        if len(events) > known or not path.exists():
            write_all(path.parent, {path.name: dump(events)})


def _events(path: Path) -> list[Event]:
    try:
        return parse(text.load(path) if path.exists() and path.stat().st_size else "", str(path))
    except text.Refused as refusal:
        raise PerfkitError(f"{path}: {refusal}") from None


def _existing(given: Location) -> Path:
    """The ledger that is named, or the one that a named or default config file names."""
    path = locate(given or config.DEFAULT)
    if path.suffix == ".toml":
        path = config.load_config(path).ledger if given or path.exists() else locate(config.LEDGER)
    if not path.is_file():
        raise PerfkitError(f"There is no ledger at {path}. `perfkit nightly` makes one; name another with --ledger.")
    return path
