"""The store: a folder of runs, each a folder of Parquet and JSON that appears whole and never changes."""

from __future__ import annotations

import bisect
import datetime
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import msgspec
import pandas as pd
import pyarrow as pa

from perfkit.case import CASE, Case, cases_in
from perfkit.details import Details
from perfkit.disk import staging, write_all, write_through
from perfkit.errors import PerfkitError
from perfkit.locations import STORE, locate, workspace_root
from perfkit.records import COLUMNS, Notice, Run, find_date

StoreLike = str | os.PathLike[str] | None

FORMAT = 1
_LONGEST_FOLDER = 200
_RESERVED = ("latest", "rolling", "previous")  # words that name a run without being its name
_NO_SAMPLES = pd.DataFrame()


@dataclass(frozen=True)
class _RunFile:
    """run.json. Any key may be missing, and keys that a later release adds are passed over."""

    fingerprint: str = ""
    name: str = ""
    kind: str = "plain"
    origin: str = "imported"
    date: str = ""
    created: str = ""
    source: str = ""
    software: dict[str, Any] = field(default_factory=dict)
    commits: dict[str, Any] = field(default_factory=dict)
    machine: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    notices: tuple[Notice, ...] = ()
    details: dict[str, Any] = field(default_factory=dict)
    baseline: _RunFile | None = None

    def __post_init__(self) -> None:
        if self.date and find_date(self.date) != self.date:
            raise ValueError(f"the date {self.date!r} is not written as YYYY-MM-DD")
        if self.created and not find_date(self.created[:10]):
            raise ValueError(f"`created` is {self.created!r}, which does not start with a date")

    def header(self) -> Run:
        facts = {item.name: getattr(self, item.name) for item in fields(self) if item.name != "fingerprint"}
        facts["details"] = Details(self.details)
        facts["baseline"] = self.baseline.header() if self.baseline else None
        return Run(_NO_SAMPLES, **facts)


@dataclass(frozen=True)
class Entry:
    """A stored run, before its samples are read."""

    folder: Path
    header: Run  # all but the samples and the files
    stored_fingerprint: str = ""

    @classmethod
    def at(cls, folder: Path) -> Entry:
        try:
            stored = json.loads((folder / "run.json").read_text(encoding="utf-8"))
            if (format := stored.get("format", FORMAT)) > FORMAT:
                raise PerfkitError(
                    f"{folder} has store format {format}, and this version reads {FORMAT}. Upgrade perfkit."
                )
            file = msgspec.convert(stored, _RunFile)
            header = replace(file.header(), name=file.name or unquote(folder.name))
        except (OSError, ValueError, AttributeError, TypeError, msgspec.ValidationError) as error:
            raise _damaged(folder, f"run.json: {error}") from None
        if header.baseline is None and (folder / "baseline.parquet").exists():
            header = replace(header, baseline=Run(_NO_SAMPLES, "its baseline", header.kind, header.origin))
        return cls(folder, header, file.fingerprint)

    @property
    def name(self) -> str:
        return self.header.name

    @property
    def order(self) -> tuple[str, str]:
        """By the nightly's date, or else the day it was stored; then by the time it was stored."""
        return self.header.day, self.header.created

    @cached_property
    def fingerprint(self) -> str:
        return self.stored_fingerprint or self.open().fingerprint()

    def cases(self) -> set[Case]:
        return cases_in(self._table("summary", CASE))

    def path_of(self, file: str) -> Path:
        """Where one of the run's own `files` is kept."""
        return (self.folder / "samples.files" / _folder_name(file)).resolve()

    def summary(self) -> pa.Table:
        """As `Run.summary`, without reading the samples. A history reads a thousand, so it is no DataFrame yet."""
        return self._arrow_table("summary")

    def check(self) -> None:
        """Refuse a run whose tables are missing or cut short, without reading them."""
        self._table("samples", [])
        if self.header.baseline:
            self._table("baseline", [])

    def open(self) -> Run:
        baseline = self._side(self.header.baseline, "baseline") if self.header.baseline else None
        return replace(self._side(self.header, "samples"), baseline=baseline)

    def _side(self, header: Run, file: str) -> Run:
        try:
            files = {path.name: path.read_text("utf-8") for path in sorted(self.folder.glob(f"{file}.files/*"))}
        except (OSError, ValueError) as error:
            raise _damaged(self.folder, f"{file}.files: {error}") from None
        return replace(header, samples=self._table(file, list(COLUMNS)), files=files)

    def _table(self, name: str, columns: list[str] | None = None) -> pd.DataFrame:
        return self._arrow_table(name, columns).to_pandas()

    def _arrow_table(self, name: str, columns: list[str] | None = None) -> pa.Table:
        from pyarrow import parquet

        try:
            with pa.OSFile(os.fsencode(self.folder / f"{name}.parquet")) as file:
                table = parquet.ParquetFile(file, page_checksum_verification=True).read(columns, use_threads=False)
            return table if columns is None else table.select(columns)
        except (OSError, ValueError, KeyError) as error:
            raise _damaged(self.folder, f"{name}.parquet: {error}") from None


class Store:
    def __init__(self, path: StoreLike = None) -> None:
        named = path or os.environ.get("PERFKIT_STORE")
        self.path = Path(os.path.abspath(locate(named) if named else workspace_root() / STORE))  # noqa: PTH100 (links stay)
        if self.path.exists() and not self.path.is_dir():
            raise PerfkitError(f"The store {self.path} is a file. Name a folder with --store or PERFKIT_STORE.")
        self.problems: dict[str, str] = {}  # the name of each run that cannot be opened -> why
        self.passed_over: dict[str, str] = {}  # the same for those whose tables turned out to be damaged
        self._entries: list[Entry] | None = None

    @property
    def entries(self) -> list[Entry]:
        """Oldest first, as they were when first asked for, with those that this object has saved since."""
        if self._entries is None:
            self._entries = self._scan()
        return self._entries

    def _scan(self) -> list[Entry]:
        """A run that cannot be opened goes to `problems`, and hides no other."""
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
        """The stored run that holds the same results, if there is one, and that was read as wholly."""
        fingerprint = run.fingerprint() if self.entries else ""
        twins = (entry for entry in self.entries if entry.fingerprint == fingerprint)
        return next((entry for entry in twins if _was_read_whole(entry.header) == _was_read_whole(run)), None)

    def require_free(self, name: str) -> None:
        if not name.strip() or name in _RESERVED or not name.isprintable():
            raise PerfkitError(f"A run cannot be called {name!r}. Choose another --name.")
        if (self.path / _folder_name(name)).exists() or self.find(name):
            raise PerfkitError(
                f"{self.path} already has a run called {name}, and runs never change. Choose another --name."
            )

    def free_name(self, wanted: str) -> str:
        """`wanted`, with a number after it if it is taken."""
        taken = {*_RESERVED, *(entry.name for entry in self.entries), *self.problems, *self.unfinished()}
        name, number = wanted, 1
        while name in taken:
            number += 1
            name = f"{wanted}-{number}"
        return name

    def save(self, run: Run) -> Run:
        self.require_free(run.name)
        run = replace(run, created=run.created or datetime.datetime.now(datetime.UTC).isoformat())
        self.path.mkdir(parents=True, exist_ok=True)
        with staging(self.path) as scratch:
            folder = scratch / "run"
            folder.mkdir()
            info = {"format": FORMAT, "fingerprint": run.fingerprint(), **run.describe()}
            write_through(folder / "run.json", json.dumps(info, indent=1).encode() + b"\n")
            write_through(folder / "summary.parquet", _parquet(run.summary()))
            for name, side in (("samples", run), ("baseline", run.baseline)):
                if side:
                    write_through(folder / f"{name}.parquet", _parquet(side.samples))
                    for file, text in side.files.items():
                        write_through(folder / f"{name}.files" / _folder_name(file), text.encode())
            try:
                folder.rename(self.path / _folder_name(run.name))
            except OSError:
                self._entries = None
                self.require_free(run.name)  # another writer got there first
                raise
        if self._entries is not None:
            bisect.insort(self._entries, Entry.at(self.path / _folder_name(run.name)), key=lambda entry: entry.order)
        return run

    @property
    def bad(self) -> dict[str, str]:
        """The name of each run that is marked bad -> why."""
        return {unquote(path.name): path.read_text("utf-8", "replace").strip() for path in self.path.glob(".bad/[!.]*")}

    def mark(self, name: str, why: str | None) -> None:
        """Mark a run bad, or with None take the mark off. The mark lies beside the run, which never changes."""
        if why is None:
            (self.path / ".bad" / _folder_name(name)).unlink(missing_ok=True)
        else:
            write_all(self.path / ".bad", {_folder_name(name): why + "\n"})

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
        A night that a job imported again, because a file came late, is only its last import.
        """
        names, bad = {entry.name for entry in self.entries}, self.bad
        nights = set()
        for entry in reversed(self.entries):
            details = entry.header.details
            if details.job and entry.header.origin == "imported":
                if (details.job, entry.header.date) in nights:
                    continue
                nights.add((details.job, entry.header.date))
            hidden = details.confirms or details.shard or details.stands_for in names
            if not hidden and (with_bad or entry.name not in bad):
                yield entry


def _was_read_whole(run: Run) -> bool:
    return "unread_results" not in dict(run.notices)


def _parquet(frame: pd.DataFrame) -> bytes:
    return bytes(frame.to_parquet(index=False, compression="zstd", write_page_checksum=True))


def _damaged(folder: Path, cause: str) -> PerfkitError:
    return PerfkitError(f"The run in {folder} is damaged ({cause}). Restore the folder from a copy, or delete it.")


def _folder_name(name: str) -> str:
    """A name is text, never a path: it cannot leave the store or hide in it."""
    safe = quote(name, safe="+=@")
    if safe.startswith("."):
        safe = "%2E" + safe.removeprefix(".")
    if len(safe) > _LONGEST_FOLDER:
        raise PerfkitError(f"The name {name[:40]}... is too long for a folder. Choose a shorter --name.")
    return safe
