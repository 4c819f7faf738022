"""The cache of environments, builds and compiled kernels: where it is, what it holds, and its limit on size."""

from __future__ import annotations

import contextlib
import datetime
import os
import re
import secrets
import shutil
import sys
import time
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from perfkit.disk import locked
from perfkit.errors import PerfkitError
from perfkit.formats.common.quantities import split_quantity, unit_inside
from perfkit.units import count, show

CACHE_LIMIT = "50GB"
DAY = 24 * 3600.0
DESCRIPTION = "installed"  # a file in an environment, written last, that says what it holds
_KINDS = {"environments": 1, "builds": 2, "kernels": 1}  # a folder of the cache -> how deep its items lie


class CachedItem(NamedTuple):
    kind: str
    what: str
    bytes: int
    used: float  # when it was last used
    path: Path


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "perfkit"
    return Path(os.environ.get("PERFKIT_CACHE") or default).absolute()


def hash_key() -> bytes:
    """The key for the hashes of hidden values. Only this user can read it."""
    file, former = cache_folder() / "hash-key", cache_folder() / "hidden-values"
    with locked(cache_folder()):
        file.touch(mode=0o600)
        if not file.stat().st_size:  # an earlier release's key keeps its runs' hashes of use
            file.write_bytes((former / "key").read_bytes() if (former / "key").exists() else secrets.token_bytes(32))
        shutil.rmtree(former, ignore_errors=True)
        return file.read_bytes()


def _delete_hidden_values() -> None:
    """An earlier release kept them in clear."""
    if (cache_folder() / "hidden-values").exists():
        hash_key()


def cache(*, prune: bool = False, limit: str | None = None) -> pd.DataFrame:
    """What the cache holds, the most recently used first. With `prune`, `removed` says what went to meet `limit`.

    >>> perfkit.cache(prune=True, limit="20GB")
    """
    if limit is not None and not prune:
        raise PerfkitError("--limit goes with --prune. To change the limit for good, set PERFKIT_CACHE_LIMIT.")
    _delete_hidden_values()
    items = _items()
    removed = _prune(items, size_limit(limit), spared_seconds=0) if prune else []
    rows = [
        (item.kind, item.what, item.bytes, str(datetime.date.fromtimestamp(item.used)), item in removed, str(item.path))
        for item in reversed(items)
    ]
    return pd.DataFrame(rows, columns=["kind", "what", "bytes", "last_used", "removed", "path"])


def note_use(path: str | Path) -> None:
    """Mark the item that holds `path`, if there is one, as used now."""
    with contextlib.suppress(ValueError, KeyError, IndexError, OSError):
        parts = Path(path).relative_to(cache_folder()).parts
        os.utime(cache_folder().joinpath(*parts[: 1 + _KINDS[parts[0]]]))


def note_growth() -> None:
    (cache_folder() / "pruned").unlink(missing_ok=True)


def keep_within_limit(limit: float) -> None:
    """Once a day, and after `note_growth`. What was used within a day stays: a run may still need it."""
    _delete_hidden_values()
    stamp = cache_folder() / "pruned"
    if stamp.exists() and stamp.stat().st_mtime > time.time() - DAY:
        return
    stamp.parent.mkdir(parents=True, exist_ok=True)
    stamp.touch()
    if removed := _prune(_items(), limit, spared_seconds=DAY):
        freed = show(sum(item.bytes for item in removed), "B")
        print(f"Removed {count(len(removed), 'old item')} ({freed}) from {cache_folder()}.", file=sys.stderr)


def size_limit(given: str | int | None = None) -> float:
    text = str(os.environ.get("PERFKIT_CACHE_LIMIT") or CACHE_LIMIT if given is None else given).strip()
    number, written = split_quantity(text)
    unit, scale = unit_inside(written)
    if text != "0" and not (unit == "B" and re.fullmatch(r"\d+(\.\d+)?", number)):
        raise PerfkitError(f"The cache's limit cannot be {text!r}. Give --limit or PERFKIT_CACHE_LIMIT as in 20GB.")
    return float(number) * scale


def _items() -> list[CachedItem]:
    """The least recently used first."""
    found = []
    for kind, depth in _KINDS.items():
        for path in cache_folder().glob(kind + "/*" * depth):
            with contextlib.suppress(OSError):  # another perfkit may be removing it
                if path.is_dir() and path.suffix != ".installing":
                    described = path / DESCRIPTION
                    what = described.read_text(errors="replace") if described.is_file() else ""
                    found.append(CachedItem(kind, what or path.name, _size(path), path.stat().st_mtime, path))
    return sorted(found, key=lambda item: item.used)


def _size(folder: Path) -> int:
    return sum(Path(parent, name).lstat().st_size for parent, _, names in os.walk(folder) for name in names)


def _prune(items: list[CachedItem], limit: float, spared_seconds: float) -> list[CachedItem]:
    """One that is being installed or built is locked, and stays."""
    total = sum(item.bytes for item in items)
    removed = []
    for item in items:
        if total <= limit or item.used > time.time() - spared_seconds:
            break
        lock = item.path.with_suffix(".installing") if item.kind == "environments" else item.path
        with contextlib.suppress(BlockingIOError), locked(lock, wait=False):
            for mark in (DESCRIPTION, "built"):  # first, so that what a kill leaves is not taken for whole
                (item.path / mark).unlink(missing_ok=True)
            shutil.rmtree(item.path, ignore_errors=True)
            total -= item.bytes
            removed.append(item)
    return removed
