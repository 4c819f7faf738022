"""Read: turn files, folders, globs and DataFrames of results into runs."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from perfkit.errors import PerfkitError
from perfkit.formats import files
from perfkit.formats.common import text
from perfkit.formats.merge import Part, merge
from perfkit.records import Notice, Run

MAX_FILES = 20_000
_DATA = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".yaml", ".yml")
_PROSE = (".txt", ".md", ".html", ".htm")  # these may well be something else, so they are passed over in silence
# What the harnesses write beside their results.
_SIDE_FILES = re.compile(
    r".*_(compilation_metrics|graph_breaks)\.csv|(passrate|geomean|comp_time|memory)\.csv|gh_.*\.txt"
)


def read(sources: Sequence[str | pd.DataFrame], one_date: bool = False) -> list[Run]:
    """The runs that `sources` hold, oldest first. With `one_date`, dates in file names do not tell runs apart."""
    if not sources:
        raise PerfkitError("Nothing was named to read. Give a file, a folder or a glob.")
    parts = [part for source in sources for part in _parts(source)]
    runs = merge(parts, one_date)
    if not runs:
        raise PerfkitError(f"{sources[0]} lists only package versions. Name the folder that holds it and its results.")
    return runs


def _parts(source: str | pd.DataFrame) -> list[Part]:
    if isinstance(source, pd.DataFrame):
        named_index = any(name is not None for name in source.index.names)
        path = Path("DataFrame")
        return [Part(run, path, path) for run in _parse(path, source.to_csv(index=named_index))]
    path = Path(source).expanduser()
    if os.path.exists(path) and not path.is_dir():  # noqa: PTH110 (it does not raise on an overlong name)
        return [Part(run, path, path) for run in _parse(path)]
    matches = [path] if os.path.isdir(path) else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH112, PTH207
    if not matches:
        raise PerfkitError(f"{source} does not exist, and matches nothing. Check the path.")
    top = Path(os.path.commonpath([match.absolute() for match in matches]))
    parts, passed_over = [], []
    for file in _files(matches, source):
        try:
            parts += [Part(run, file, top) for run in _parse(file)]
        except text.NotResults as refusal:
            passed_over += [str(refusal)] * (file.suffix.lower() not in _PROSE)
    if not parts:
        why = f" {passed_over[0]}" if passed_over else " docs/formats.md lists what it reads."
        raise PerfkitError(f"{source} holds no results that perfkit reads.{why}")
    notices = tuple(Notice("unread_file", f"Passed over {reason}") for reason in passed_over)
    return [part._replace(run=replace(part.run, notices=part.run.notices + notices)) for part in parts]


def _files(matches: list[Path], source: str) -> list[Path]:
    def walk(folder: Path) -> Iterator[Path]:
        for parent, folders, names in os.walk(folder):
            # BladeDISC keeps the inputs of its summary in json/.
            folders[:] = sorted(
                n for n in folders if not n.startswith((".", "__")) and not (n == "json" and "summary.csv" in names)
            )
            yield from (Path(parent, name) for name in sorted(names) if name.lower().endswith(_DATA + _PROSE))

    found: dict[Path, None] = {}
    for file in (file for match in matches for file in (walk(match) if match.is_dir() else [match])):
        if file.is_file() and not file.name.startswith((".", "~$")) and not _SIDE_FILES.fullmatch(file.name):
            found[file] = None
        if len(found) > MAX_FILES:
            raise PerfkitError(f"{source} holds over {MAX_FILES:,} files, which is the limit. Name a smaller folder.")
    # The dynamo harness repeats each CSV as JSON.
    return [file for file in found if not (file.suffix == ".json" and file.with_suffix(".csv") in found)]


def _parse(path: Path, content: str | None = None) -> list[Run]:
    try:
        return files.parse(text.load(path) if content is None else content, path)
    except text.Refused as refusal:
        raise type(refusal)(f"{path}: {refusal}") from None
    except OSError as error:
        raise PerfkitError(f"{path} cannot be read: {error.strerror}. Check its permissions.") from None
