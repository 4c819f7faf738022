"""The verbs that work on results: find the runs that a user means, load, import, list and compare them."""

from __future__ import annotations

import datetime
import glob
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from perfkit.analyse import compare as analysis
from perfkit.analyse.matching import share_cases
from perfkit.analyse.results import Comparison
from perfkit.disk import turn
from perfkit.errors import PerfkitError, suggest
from perfkit.read import read
from perfkit.records import Notice, Run, days_between, find_date, require_date
from perfkit.store import Entry, Store
from perfkit.verbs import past

RunLike: TypeAlias = Run | Comparison | pd.DataFrame | str | int | datetime.date | os.PathLike[str]
StoreLike = str | os.PathLike[str] | None

_DATE_OR_NIGHTLY = re.compile(r"\d{4}([-_/.]?)\d\d\1\d\d|\d+\.\d+[\w.]*\.dev\d{8}(\+[\w.]+)?")


def load(run: RunLike = "latest", *, store: StoreLike = None) -> Run:
    """One run: by name, date, version or `latest` from the store, or from a file, folder, glob or DataFrame."""
    return _only(_resolve(run, Store(store)), run)


def compare(
    baseline: RunLike,
    target: RunLike | None = None,
    *,
    store: StoreLike = None,
    threshold: float | str | None = None,
    compile_threshold: float | str | None = None,
    memory_threshold: float | str | None = None,
    count_threshold: float | str | None = None,
) -> Comparison:
    """Compare a target with a baseline. Given one run, that is the target.

    Its baseline is then the one that it carries, else the latest earlier run with the same cases.
    Thresholds are fractions (0.07) or percentages ("7%").
    """
    opened = Store(store)
    old, new = pair(baseline, target, opened)
    result = analysis.compare(
        old,
        new,
        _confirmation(old, new, opened),
        past.habits(old, new, opened),
        threshold=threshold,
        compile_threshold=compile_threshold,
        memory_threshold=memory_threshold,
        count_threshold=count_threshold,
    )
    bad = (run.name for run in (old, new) if run.created and run.name in opened.bad)
    result.warnings += [Notice("marked_bad", f"{name} is marked bad: {opened.bad[name]}.") for name in bad]
    result.warnings += [Notice("damaged_run", problem) for problem in opened.problems.values()]
    return result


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
            f"That holds {len(found)} runs ({_names(found)}), so one --name or --date cannot fit them. "
            "Import them one at a time, or give neither."
        )
    stored = []
    with turn(opened.path / ".importing"):  # two imports of one file at once still make one run
        for run in (replace(run, date=day or run.date) for run in found):
            twin = opened.twin(run)
            stored.append(twin.open() if twin else opened.save(replace(run, name=name or opened.free_name(run.name))))
    return stored


def runs(*, store: StoreLike = None) -> pd.DataFrame:
    """The store's runs, oldest first. One that is unfinished or cannot be opened has a note that says so."""
    opened = Store(store)
    rows = []
    for entry in opened.entries:
        try:
            entry.check()
            size, note = (
                str(len(entry.cases())),
                f"Marked bad: {opened.bad[entry.name]}" if entry.name in opened.bad else "",
            )
        except PerfkitError as error:
            size, note = "", str(error)
        info = entry.info
        torch = info["software"].get("torch") or info["commits"].get("torch", "")[:10]
        rows.append((entry.name, info["date"], torch, info["origin"], size, note))
    rows += [(name, "", "", "", "", "Unfinished; go on with --resume.") for name in opened.unfinished()]
    rows += [(name, "", "", "", "", problem) for name, problem in opened.problems.items()]
    return pd.DataFrame(rows, columns=["name", "date", "torch", "origin", "cases", "note"])


def pair(baseline: RunLike, target: RunLike | None, store: Store) -> tuple[Run, Run]:
    """The baseline and the target. With no `target`, `baseline` is the target, as on the command line."""
    if target is not None:
        new = _only(_resolve(target, store), target)
        return _only(_resolve(baseline, store, like=new), baseline), new
    if isinstance(baseline, Comparison):
        return baseline.baseline, baseline.target
    *earlier, new = _resolve(baseline, store)
    if new.baseline:
        return new.baseline, new
    if old := next((run for run in reversed(earlier) if share_cases(run.cases(), new.cases())), None):
        if not (old.date and new.date):
            raise PerfkitError(
                f"{baseline} holds {old.name} and {new.name}, and no dates say which is newer. "
                "Name each: perfkit compare BASELINE TARGET."
            )
        assumed = Notice(
            "order_assumed", f"{old.name} and {new.name} have one date, so their order is that of their files."
        )
        return old, replace(new, notices=new.notices + (assumed,) * (old.date == new.date))
    if chosen := previous(new, store):
        return chosen.open(), new
    raise PerfkitError(
        f"{new.name} carries no baseline, and {store.path} has no earlier run of the same cases. "
        "Name one: perfkit compare BASELINE TARGET."
    )


def previous(run: Run, store: Store) -> Entry | None:
    """The latest earlier run with cases in common, from the same kind of machine if there is one."""
    entries = (entry for entry in store.newest_first() if entry.info["origin"] in ("measured", "imported", run.origin))
    candidates = sorted(past.earlier(run, entries), key=lambda entry: entry.info["machine"] != run.machine)
    return next(filter(_comparable_with(run), candidates), None)


def is_results(given: object, store: Store) -> bool:
    """Whether `given` is a DataFrame, or names files of results, as against a stored run."""
    if isinstance(given, pd.DataFrame):
        return True
    if not isinstance(given, (str, os.PathLike)) or (isinstance(given, str) and store.find(given)):
        return False
    path = Path(given).expanduser()
    exists = os.path.exists(path) or glob.glob(str(path), recursive=True)  # noqa: PTH110, PTH207
    return bool(given and given != "latest" and exists and not _is_run_folder(path))


def _is_run_folder(path: Path) -> bool:
    return all(os.path.isfile(path / name) for name in ("run.json", "samples.parquet"))  # noqa: PTH113


def newest_like(baseline: RunLike, store: Store) -> Run:
    """The latest other run that has cases in common with `baseline`."""
    old = _only(_resolve(baseline, store), baseline)
    others = (entry for entry in store.newest_first() if entry.name != old.name)
    if chosen := next(filter(_comparable_with(old), others), None):
        return chosen.open()
    raise PerfkitError(f"{store.path} has no other run of the cases in {old.name}. Name a target.")


def _comparable_with(run: Run) -> Callable[[Entry], bool]:
    cases = run.cases()

    def comparable(entry: Entry) -> bool:
        try:
            entry.check()
            return not cases or share_cases(entry.cases(), cases)
        except PerfkitError:  # a damaged run must not hide the ones behind it
            return False

    return comparable


def _resolve(given: RunLike, store: Store, like: Run | None = None) -> list[Run]:
    """Oldest first. Of several stored runs with one date or version, the latest that suits `like` is meant."""
    if isinstance(given, (Run, Comparison)):
        return [given if isinstance(given, Run) else given.target]
    if isinstance(given, pd.DataFrame):
        return read([given])
    if isinstance(given, float):
        raise PerfkitError(f"A run was named by the number {given}. papermill's -p converts text; use -r to keep it.")
    text = str(given)
    if not isinstance(given, os.PathLike) and (entry := store.find(text)):
        return [entry.open()]
    if past.ROLLING.fullmatch(text) and not isinstance(given, os.PathLike):
        if like is None:
            raise PerfkitError(f"{text} is a baseline. Name the target after it, as in `{text} latest`.")
        return [past.rolling_baseline(text, like, store)]
    if is_results(given if isinstance(given, os.PathLike) else text, store):
        return read([text])
    if _is_run_folder(Path(text).expanduser()):
        return [Entry.at(Path(text).expanduser()).open()]
    found = list(store.newest_first()) if text == "latest" else _by_version_or_date(text, store)
    if not found:
        raise PerfkitError(f"{store.path} has no runs. Make one with `perfkit run` or `perfkit import`.")
    if like:
        found = [entry for entry in found if entry.name != like.name] or found
        found = list(filter(_comparable_with(like), found)) or found
    found.sort(key=lambda entry: entry.name.startswith("example-"))  # the user's own runs come first
    if text != "latest":
        found.sort(key=lambda entry: (entry.name in store.bad, entry.info["origin"] == "paired"))
    return [found[0].open()]


def _by_version_or_date(text: str, store: Store) -> list[Entry]:
    entries = list(store.newest_first(with_bad=True))
    versions = {entry.name: entry.info["software"].get("torch", "") for entry in entries}
    if found := [
        entry for entry in entries if text and text in (versions[entry.name], versions[entry.name].split("+")[0])
    ]:
        return found
    if not _DATE_OR_NIGHTLY.fullmatch(text):
        hint = suggest(text, versions) or " `perfkit runs` lists the runs."
        raise PerfkitError(f"{text!r} is not a file or folder, nor a run, date or version in {store.path}.{hint}")
    if not (date := find_date(text)):
        raise PerfkitError(f"{text} is not a date in the calendar. Write it as YYYY-MM-DD.")
    dated = [entry for entry in entries if entry.info["date"]]
    if found := [entry for entry in dated if entry.info["date"] == date]:
        return found
    nearest = sorted(dated, key=lambda entry: abs(days_between(entry.info["date"], date)))[:3]
    listed = ", ".join(f"{entry.info['date']} ({entry.name})" for entry in nearest)
    advice = f"The nearest: {listed}." if nearest else "It has no dated runs; add one with `perfkit import --date`."
    raise PerfkitError(f"{store.path} has no run of {date}. {advice}")


def _confirmation(old: Run, new: Run, store: Store) -> Run | None:
    checks = [entry for entry in store.entries if "confirms" in entry.info["details"]]
    runs = [old.fingerprint(), new.fingerprint()] if checks else []
    own = [entry for entry in checks if entry.info["details"]["confirms"]["runs"] == runs]
    return max(own, key=lambda entry: entry.info["created"]).open() if own else None


def _only(found: list[Run], given: RunLike) -> Run:
    if len(found) > 1:
        what = "The DataFrame" if isinstance(given, pd.DataFrame) else given
        raise PerfkitError(
            f"{what} holds {len(found)} runs ({_names(found)}). Name one of them, or `perfkit import` them all."
        )
    return found[0]


def _names(found: Iterable[Run]) -> str:
    names = [run.name for run in found]
    return ", ".join(names[:4]) + (", ..." if len(names) > 4 else "")
