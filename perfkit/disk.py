"""Write files so that a kill, a full disk or a second writer leaves each one whole."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

_ABANDONED = 3600  # seconds after which a staging folder can only be that of a writer that was killed


@contextlib.contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """A hidden folder inside `folder`, from which things can be renamed into place."""
    folder.mkdir(parents=True, exist_ok=True)
    for left in folder.glob(".writing-*"):
        with contextlib.suppress(OSError):
            if left.stat().st_mtime < time.time() - _ABANDONED:
                shutil.rmtree(left)
    with tempfile.TemporaryDirectory(prefix=".writing-", dir=folder) as path:
        try:
            yield Path(path)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(folder)) from None


def write_through(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def write_all(folder: Path, files: Mapping[str, str]) -> list[Path]:
    """No file is put in place until all are whole. One that would not change is left alone."""
    encoded = {folder / name: text.encode(errors="replace") for name, text in files.items()}
    changed = {path: data for path, data in encoded.items() if not (path.is_file() and path.read_bytes() == data)}
    if changed:
        with staging(folder) as scratch:
            for index, data in enumerate(changed.values()):
                write_through(scratch / str(index), data)
            for index, path in enumerate(changed):
                path.parent.mkdir(parents=True, exist_ok=True)
                (scratch / str(index)).replace(path)
    return list(encoded)


@contextlib.contextmanager
def locked(folder: Path, wait: bool = True) -> Iterator[int]:
    """Hold `folder` against other processes, and yield the descriptor that a child can inherit the lock by.

    The lock is on the folder itself, so it leaves no file among a user's own, and ends with its holders however they
    end. Without `wait`, a folder that is held raises BlockingIOError.
    """
    import filelock  # slow to import, and commands that only read take no lock

    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        if not filelock.lock_descriptor(descriptor, blocking=wait):
            raise BlockingIOError(f"{folder} is locked")
        yield descriptor
    finally:
        os.close(descriptor)


def as_text(data: bytes) -> str:
    """A user's file, as UTF-8, UTF-16, UTF-32 or else Windows-1252. Raises UnicodeError if it is none of them."""
    import charset_normalizer

    # With no chunk to judge by, the first encoding that fits is taken. Its statistics misread a short table.
    encodings = [json.detect_encoding(data).removesuffix("-sig"), "cp1252"]
    matches = charset_normalizer.from_bytes(
        data, steps=1, chunk_size=0, cp_isolation=encodings, preemptive_behaviour=False
    )
    if not matches:
        raise UnicodeError("it is not text, or its encoding is damaged")
    return str(matches[0])
