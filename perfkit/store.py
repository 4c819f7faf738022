"""The store: a folder of runs, each a folder of Parquet and JSON that appears whole and never changes."""

from __future__ import annotations

import datetime
import json
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import pandas as pd

from perfkit.errors import PerfkitError
from perfkit.records import CASE, COLUMNS, Case, Notice, Run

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
        return {Case(*row) for row in self._table("samples", CASE).drop_duplicates().itertuples(index=False)}

    def open(self) -> Run:
        def side(info: dict[str, Any], file: str, baseline: Run | None = None) -> Run:
            notices = tuple(Notice(*notice) for notice in info["notices"])
            return Run(self._table(file, list(COLUMNS)), **{**info, "notices": notices, "baseline": baseline})

        info = {name: value for name, value in self.info.items() if name not in ("format", "fingerprint")}
        return side(info, "samples", side(info["baseline"], "baseline") if info["baseline"] else None)

    def _table(self, name: str, columns: list[str]) -> pd.DataFrame:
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
        if not name.strip() or name == "latest" or not name.isprintable():
            raise PerfkitError(f"A run cannot be called {name!r}. Choose another --name.")
        if (self.path / _folder_name(name)).exists() or self.find(name):
            raise PerfkitError(
                f"{self.path} already has a run called {name}, and runs never change. Choose another --name."
            )

    def free_name(self, wanted: str) -> str:
        """`wanted`, with a number after it if it is taken."""
        taken = {"latest", *(entry.name for entry in self.entries), *self.problems, *self.unfinished()}
        names = (wanted if number == 1 else f"{wanted}-{number}" for number in range(1, len(taken) + 2))
        return next(name for name in names if name not in taken)

    def save(self, run: Run) -> Run:
        self.require_free(run.name)
        run = replace(run, created=run.created or datetime.datetime.now(datetime.UTC).isoformat())
        self.path.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".writing-", dir=self.path) as staging:
            folder = Path(staging, "run")
            folder.mkdir()
            info = {"format": FORMAT, "fingerprint": run.fingerprint(), **run.describe()}
            _write(folder / "run.json", json.dumps(info, indent=1).encode() + b"\n")
            for name, side in (("samples", run), ("baseline", run.baseline)):
                if side:
                    _write(folder / f"{name}.parquet", side.samples.to_parquet(index=False, compression="zstd"))
            try:
                folder.rename(self.path / _folder_name(run.name))
            except OSError:
                self.require_free(run.name)  # another writer got there first
                raise
        vars(self).pop("entries", None)
        return run

    def journal(self, name: str) -> Path:
        """Where a run keeps its progress until it is finished."""
        return self.path / ".unfinished" / _folder_name(name)

    def unfinished(self) -> list[str]:
        """The names of the runs that can be resumed, oldest first."""
        plans = sorted(self.path.glob(".unfinished/*/plan.json"), key=lambda path: path.stat().st_mtime)
        return [
            name
            for name in (unquote(plan.parent.name) for plan in plans)
            if not (self.path / _folder_name(name)).exists()
        ]

    def newest_first(self) -> Iterator[Entry]:
        """The runs that `latest`, a date or a version can mean. A confirmation is reached through what it confirms."""
        return (entry for entry in reversed(self.entries) if "confirms" not in entry.info["details"])


def _damaged(folder: Path, cause: str) -> PerfkitError:
    return PerfkitError(f"The run in {folder} is damaged ({cause}). Restore the folder from a copy, or delete it.")


def _folder_name(name: str) -> str:
    """A name is text, never a path: it cannot leave the store or hide in it."""
    safe = quote(name, safe="+=@")
    safe = "%2E" + safe[1:] if safe.startswith(".") else safe
    if len(safe) > _LONGEST_FOLDER:
        raise PerfkitError(f"The name {name[:40]}... is too long for a folder. Choose a shorter --name.")
    return safe


def _write(path: Path, data: bytes) -> None:
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
