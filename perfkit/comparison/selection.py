"""Choose runs: find the ones that a user means, and a baseline for a target that was named alone."""

from __future__ import annotations

import datetime
import numbers
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from perfkit.comparison import earlier_runs
from perfkit.comparison.comparing import Comparison
from perfkit.comparison.joining import share_cases
from perfkit.errors import PerfkitError, suggest
from perfkit.locations import is_there, locate, where_it_looked
from perfkit.records import Notice, Run, days_between, find_date
from perfkit.store import Entry, Store

RunLike: TypeAlias = Run | Comparison | pd.DataFrame | str | int | datetime.date | os.PathLike[str]

_DATE_OR_NIGHTLY = re.compile(r"\d{4}([-_/.]?)\d\d\1\d\d|\d+\.\d+[\w.]*\.dev\d{8}(\+[\w.]+)?")


class NoBaseline(PerfkitError):
    """A target was named alone, and there is nothing to compare it with."""

    def __init__(self, message: str, target: Run | None = None) -> None:
        super().__init__(message)
        self.target = target


@dataclass(frozen=True)
class RunFinder:
    store: Store
    read: Callable[[Sequence[str | pd.DataFrame]], list[Run]]  # turns files and DataFrames into runs

    def one(self, given: RunLike, like: Run | None = None) -> Run:
        found = self._resolve(given, like)
        if len(found) > 1:
            what = "The DataFrame" if isinstance(given, pd.DataFrame) else given
            raise PerfkitError(
                f"{what} holds {len(found)} runs ({names_of(found)}). Name one of them, or `perfkit import` them all."
            )
        return found[0]

    def pair(self, baseline: RunLike, target: RunLike | None) -> tuple[Run, Run]:
        """The baseline and the target. With no `target`, `baseline` is the target, as on the command line."""
        return self.pairs(baseline, target)[-1]

    def pairs(self, baseline: RunLike, target: RunLike | None) -> list[tuple[Run, Run]]:
        """As `pair`, but a table of three or more builds gives each later one with the first."""
        if target is not None:
            new = self.one(target)
            old = self.one(baseline, like=new)
            if not earlier_runs.ROLLING.fullmatch(baseline if isinstance(baseline, str) else ""):
                _require_plain_tables(old, new)
            return [(old, new)]
        if isinstance(baseline, Comparison):
            return [(baseline.baseline, baseline.target)]
        runs = self._resolve(baseline)
        if len(runs) > 2 and runs[0].column_roles and len({run.source for run in runs}) == 1:
            carried = [(run.baseline, run) for run in runs if run.baseline]
            if len(carried) == len(runs) - 1:
                return carried
            if len({run.software.get("torch") for run in runs}) == len(runs) and not any(run.date for run in runs):
                return [(runs[0], run) for run in runs[1:]]
        return [self._last_with_baseline(baseline, runs)]

    def _last_with_baseline(self, baseline: RunLike, runs: list[Run]) -> tuple[Run, Run]:
        *earlier, new = runs
        if new.baseline:
            return new.baseline, new
        if old := next((run for run in reversed(earlier) if share_cases(run.cases(), new.cases())), None):
            by_version = len({old.software.get("torch"), new.software.get("torch"), None}) == 3
            if not (old.date and new.date or by_version):
                raise PerfkitError(
                    f"{baseline} holds {old.name} and {new.name}, and no dates say which is newer. "
                    "Name each: `perfkit compare BASELINE TARGET`."
                )
            if old.date == new.date and not by_version:
                text = f"{old.name} and {new.name} have the same date, so they are taken in file order."
                new = replace(new, notices=(*new.notices, Notice("order_assumed", text)))
            return old, new
        if chosen := previous(new, self.store):
            return chosen.open(), new
        if self.store.passed_over:
            raise PerfkitError(" ".join(self.store.passed_over.values()))
        lack = f"{new.name} carries no baseline"
        if new.column_roles:
            lack = f"No two sides were recognised in {new.source}"
        raise NoBaseline(
            f"{lack}, and {self.store.path} has no earlier run of the same cases. {new.column_roles}".strip()
            + " To name a baseline: `perfkit compare BASELINE TARGET`. `perfkit report RUN` shows a run on its own.",
            new,
        )

    def newest_like(self, baseline: RunLike) -> Run:
        """The latest other run that has cases in common with `baseline`."""
        old = self.one(baseline)
        others = (entry for entry in self.store.newest_first() if entry.name != old.name)
        if chosen := next(filter(_comparable_with(old, self.store), others), None):
            return chosen.open()
        raise PerfkitError(f"{self.store.path} has no other run of the cases in {old.name}. Name a target.")

    def _resolve(self, given: RunLike, like: Run | None = None) -> list[Run]:
        """Oldest first. Of several stored runs with one date or version, the latest that suits `like` is meant."""
        if isinstance(given, (Run, Comparison)):
            return [given if isinstance(given, Run) else given.target]
        if not isinstance(given, (str, numbers.Number, datetime.date, os.PathLike)):
            return self.read([given])
        if isinstance(given, float):
            raise PerfkitError(
                f"A run was named by the number {given}. papermill's -p turns names into numbers; use -r instead."
            )
        text, store, is_path = str(given), self.store, isinstance(given, os.PathLike)
        if not is_path and (entry := store.find(text)):
            return [entry.open()]
        if not is_path and earlier_runs.ROLLING.fullmatch(text):
            if like is None:
                raise PerfkitError(f"{text} can only be a baseline. Name the target after it, as in `{text} latest`.")
            return [earlier_runs.rolling_baseline(text, like, store)]
        if is_results(given if is_path else text, store):
            return self.read([text])
        if _is_run_folder(locate(text)):
            return [Entry.at(locate(text)).open()]
        return [_best_entry(text, store, like).open()]


def _require_plain_tables(old: Run, new: Run) -> None:
    """Refuse two tables whose figures would be set against each other by a guess."""
    if new.column_roles and new.origin == "published":
        raise PerfkitError(
            f"{new.source} gives only changes. Compare it alone, or give --column NAME=value. {new.column_roles}"
        )
    for bare, other in ((old, new), (new, old)):
        stated = {text.partition(",")[0] for code, text in other.notices if code == "unit_assumed"}
        for text in (text for code, text in bare.notices if code == "unit_assumed" and not bare.created):
            metric = text.partition(",")[0].removeprefix("No unit is given for ")
            if text.partition(",")[0] not in stated and other.column_roles and (other.samples.metric == metric).any():
                flag = text.partition("To say otherwise, give ")[2]
                raise PerfkitError(f"{other.name} gives a unit for {metric}, and {bare.name} gives none. Give {flag}")


def previous(run: Run, store: Store) -> Entry | None:
    """The latest earlier run with cases in common, from the same kind of machine if there is one."""
    entries = (entry for entry in store.newest_first() if entry.header.origin in ("measured", "imported", run.origin))
    candidates = sorted(earlier_runs.earlier(run, entries), key=lambda entry: entry.header.machine != run.machine)
    return next(filter(_comparable_with(run, store), candidates), None)


def confirmation_of(old: Run, new: Run, store: Store) -> Run | None:
    """The latest A/B run that measured again what the comparison of these two flags."""
    checks = [(entry, confirms) for entry in store.entries if (confirms := entry.header.details.confirms)]
    if not checks:
        return None
    runs = [old.fingerprint(), new.fingerprint()]
    own = [entry for entry, confirms in checks if confirms.runs == runs]
    return max(own, key=lambda entry: entry.header.created).open() if own else None


def is_results(given: object, store: Store) -> bool:
    """Whether `given` is a DataFrame, or names files of results, as against a stored run."""
    if isinstance(given, pd.DataFrame):
        return True
    if not isinstance(given, (str, os.PathLike)) or (isinstance(given, str) and store.find(given)):
        return False
    path = locate(given)
    return bool(given and given != "latest" and is_there(path) and not _is_run_folder(path))


def names_of(runs: Iterable[Run]) -> str:
    names = [run.name for run in runs]
    return ", ".join(names[:4]) + (", ..." if len(names) > 4 else "")


def _is_run_folder(path: Path) -> bool:
    return all(os.path.isfile(path / name) for name in ("run.json", "samples.parquet"))  # noqa: PTH113


def _comparable_with(run: Run, store: Store) -> Callable[[Entry], bool]:
    cases = run.cases()

    def comparable(entry: Entry) -> bool:
        try:
            entry.check()
            return not cases or share_cases(entry.cases(), cases)
        except PerfkitError as error:  # a damaged run must not hide the ones behind it
            store.passed_over[entry.name] = f"{entry.name} was passed over. {error}"
            return False

    return comparable


def _best_entry(text: str, store: Store, like: Run | None) -> Entry:
    """The stored run that `latest`, a version or a date means."""
    found = list(store.newest_first()) if text == "latest" else _by_version_or_date(text, store)
    if not found:
        raise PerfkitError(f"{store.path} has no runs. Make one with `perfkit run` or `perfkit import`.")
    if like:
        found = [entry for entry in found if entry.name != like.name] or found
        found = list(filter(_comparable_with(like, store), found)) or found
    found.sort(key=lambda entry: entry.name.startswith("example-"))  # the user's own runs come first
    if text != "latest":
        bad = store.bad
        found.sort(key=lambda entry: (entry.name in bad, entry.header.origin == "paired"))
    return found[0]


def _by_version_or_date(text: str, store: Store) -> list[Entry]:
    entries = list(store.newest_first(with_bad=True))
    versions = {entry.name: entry.header.software.get("torch", "") for entry in entries}
    found = [entry for entry in entries if text in (versions[entry.name], versions[entry.name].partition("+")[0])]
    if text and found:
        return found
    if not _DATE_OR_NIGHTLY.fullmatch(text):
        hint = suggest(text, versions) or " `perfkit runs` lists the runs."
        looked = where_it_looked(text)
        raise PerfkitError(
            f"{text!r} is not a run, date or version in {store.path}, nor a file or folder.{looked}{hint}"
        )
    if not (date := find_date(text)):
        raise PerfkitError(f"{text} is not a date in the calendar. Write it as YYYY-MM-DD.")
    dated = [entry for entry in entries if entry.header.date]
    if found := [entry for entry in dated if entry.header.date == date]:
        return found
    nearest = sorted(dated, key=lambda entry: abs(days_between(entry.header.date, date)))[:3]
    listed = ", ".join(f"{entry.header.date} ({entry.name})" for entry in nearest)
    advice = f"The nearest: {listed}." if nearest else "It has no dated runs; add one with `perfkit import --date`."
    raise PerfkitError(f"{store.path} has no run of {date}. {advice}")
