"""The store: a folder of runs, each a folder of Parquet and JSON that appears whole and never changes."""

from __future__ import annotations

import bisect
import datetime
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import pandas as pd

from perfkit.disk import staging, write_all, write_through
from perfkit.errors import PerfkitError
from perfkit.records import CASE, COLUMNS, Case, Notice, Run, cases_in

FORMAT = 1
_LONGEST_FOLDER = 200


@dataclass(frozen=True)
class Entry:
    """A stored run, before its samples are read."""

    folder: Path
    info: dict[str, Any]

    @classmethod
    def at(cls, folder: Path) -> Entry:
        try:
            info = json.loads((folder / "run.json").read_text(encoding="utf-8"))
            if info["format"] > FORMAT:
                raise PerfkitError(
                    f"{folder} has store format {info['format']}, and this version reads {FORMAT}. Upgrade perfkit."
                )
            expected = {"format", "fingerprint", *Run(pd.DataFrame()).describe()}
            if expected != set(info):
                raise KeyError(", ".join(sorted(expected ^ set(info))))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise _damaged(folder, f"run.json: {type(error).__name__}: {error}") from None
        return cls(folder, info)

    @property
    def name(self) -> str:
        return str(self.info["name"])

    @property
    def order(self) -> tuple[str, str]:
        """By the nightly's date, or else the day it was stored; then by the time it was stored."""
        return self.info["date"] or self.info["created"][:10], self.info["created"]

    def cases(self) -> set[Case]:
        return cases_in(self._table("summary", CASE))

    def summary(self) -> pd.DataFrame:
        """As `Run.summary`, without reading the samples."""
        return self._table("summary")

    def check(self) -> None:
        """Refuse a run whose tables are missing or cut short, without reading them."""
        for name in ("samples", "baseline")[: 1 + bool(self.info["baseline"])]:
            self._table(name, [])

    def open(self) -> Run:
        def side(info: dict[str, Any], file: str, baseline: Run | None = None) -> Run:
            notices = tuple(Notice(*notice) for notice in info["notices"])
            try:
                files = {path.name: path.read_text("utf-8") for path in sorted(self.folder.glob(f"{file}.files/*"))}
            except (OSError, ValueError) as error:
                raise _damaged(self.folder, f"{file}.files: {error}") from None
            facts: dict[str, Any] = {**info, "notices": notices, "baseline": baseline, "files": files}
            return Run(self._table(file, list(COLUMNS)), **facts)

        info = {name: value for name, value in self.info.items() if name not in ("format", "fingerprint")}
        return side(info, "samples", side(info["baseline"], "baseline") if info["baseline"] else None)

    def _table(self, name: str, columns: list[str] | None = None) -> pd.DataFrame:
        try:
            with (self.folder / f"{name}.parquet").open("rb") as file:
                return pd.read_parquet(file, columns=columns)
        except (OSError, ValueError) as error:
            raise _damaged(self.folder, f"{name}.parquet: {error}") from None


class Store:
    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = Path(path or os.environ.get("PERFKIT_STORE") or "data").expanduser()
        if self.path.exists() and not self.path.is_dir():
            raise PerfkitError(f"The store {self.path} is a file. Name a folder with --store or PERFKIT_STORE.")
        self.problems: dict[str, str] = {}  # the name of each run that cannot be opened -> why

    @cached_property
    def entries(self) -> list[Entry]:
        """Oldest first. A run that cannot be opened goes to `problems`, and hides no other."""
        found = []
        for folder in sorted(self.path.iterdir()) if self.path.is_dir() else ():
            if not folder.name.startswith(".") and any((folder / f).exists() for f in ("run.json", "samples.parquet")):
                try:
                    found.append(Entry.at(folder))
                except PerfkitError as error:
                    self.problems[unquote(folder.name)] = str(error)
        return sorted(found, key=lambda entry: entry.order)

    def find(self, name: str) -> Entry | None:
        found = next((entry for entry in self.entries if entry.name == name), None)
        if found is None and name in self.problems:
            raise PerfkitError(self.problems[name])
        return found

    def twin(self, run: Run) -> Entry | None:
        """The stored run that holds the same results, if there is one."""
        fingerprint = run.fingerprint()
        return next((entry for entry in self.entries if entry.info["fingerprint"] == fingerprint), None)

    def require_free(self, name: str) -> None:
        if not name.strip() or name in ("latest", "rolling", "previous") or not name.isprintable():
            raise PerfkitError(f"A run cannot be called {name!r}. Choose another --name.")
        if (self.path / _folder_name(name)).exists() or self.find(name):
            raise PerfkitError(
                f"{self.path} already has a run called {name}, and runs never change. Choose another --name."
            )

    def free_name(self, wanted: str) -> str:
        """`wanted`, with a number after it if it is taken."""
        taken = {
            "latest",
            "rolling",
            "previous",
            *(entry.name for entry in self.entries),
            *self.problems,
            *self.unfinished(),
        }
        names = (wanted if number == 1 else f"{wanted}-{number}" for number in range(1, len(taken) + 2))
        return next(name for name in names if name not in taken)

    def save(self, run: Run) -> Run:
        self.require_free(run.name)
        run = replace(run, created=run.created or datetime.datetime.now(datetime.UTC).isoformat())
        self.path.mkdir(parents=True, exist_ok=True)
        with staging(self.path) as scratch:
            folder = scratch / "run"
            folder.mkdir()
            info = {"format": FORMAT, "fingerprint": run.fingerprint(), **run.describe()}
            write_through(folder / "run.json", json.dumps(info, indent=1).encode() + b"\n")
            write_through(folder / "summary.parquet", run.summary().to_parquet(index=False, compression="zstd"))
            for name, side in (("samples", run), ("baseline", run.baseline)):
                if side:
                    write_through(folder / f"{name}.parquet", side.samples.to_parquet(index=False, compression="zstd"))
                    for file, text in side.files.items():
                        write_through(folder / f"{name}.files" / _folder_name(file), text.encode())
            try:
                folder.rename(self.path / _folder_name(run.name))
            except OSError:
                vars(self).pop("entries", None)
                self.require_free(run.name)  # another writer got there first
                raise
        if "entries" in vars(self):
            bisect.insort(self.entries, Entry.at(self.path / _folder_name(run.name)), key=lambda entry: entry.order)
        return run

    @cached_property
    def bad(self) -> dict[str, str]:
        """The name of each run that is marked bad -> why."""
        return {unquote(path.name): path.read_text("utf-8", "replace").strip() for path in self.path.glob(".bad/[!.]*")}

    def mark(self, name: str, why: str | None) -> None:
        """Mark a run bad, or with None take the mark off. The mark lies beside the run, which never changes."""
        if why is None:
            (self.path / ".bad" / _folder_name(name)).unlink(missing_ok=True)
        else:
            write_all(self.path / ".bad", {_folder_name(name): why + "\n"})
        vars(self).pop("bad", None)

    def workplace(self, kind: str, name: str) -> Path:
        """A private folder for the state of something that is under way."""
        return self.path / f".{kind}" / _folder_name(name)

    def journal(self, name: str) -> Path:
        """Where a run keeps its progress until it is finished."""
        return self.workplace("unfinished", name)

    def unfinished(self) -> list[str]:
        """The names of the runs that can be resumed, oldest first."""
        plans = sorted(self.path.glob(".unfinished/*/plan.json"), key=lambda path: path.stat().st_mtime)
        return [
            name
            for name in (unquote(plan.parent.name) for plan in plans)
            if not (self.path / _folder_name(name)).exists()
        ]

    def newest_first(self, with_bad: bool = False) -> Iterator[Entry]:
        """The runs that `latest`, a date or a version can mean.

        A confirmation is reached through what it confirms, and a shard through the run that it is merged into.
        """
        names = {entry.name for entry in self.entries}
        for entry in reversed(self.entries):
            details = entry.info["details"]
            hidden = "confirms" in details or "shard" in details or details.get("stands_for") in names
            if not hidden and (with_bad or entry.name not in self.bad):
                yield entry


def _damaged(folder: Path, cause: str) -> PerfkitError:
    return PerfkitError(f"The run in {folder} is damaged ({cause}). Restore the folder from a copy, or delete it.")


def _folder_name(name: str) -> str:
    """A name is text, never a path: it cannot leave the store or hide in it."""
    safe = quote(name, safe="+=@")
    safe = "%2E" + safe[1:] if safe.startswith(".") else safe
    if len(safe) > _LONGEST_FOLDER:
        raise PerfkitError(f"The name {name[:40]}... is too long for a folder. Choose a shorter --name.")
    return safe
