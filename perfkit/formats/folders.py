"""Which files of a folder, a glob or an archive are read, and what is said of those that give no results."""

# ruff: noqa: PTH110, PTH112, PTH207 (unlike those of Path, the tests of os.path never raise)
from __future__ import annotations

import glob
import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.formats.common import containers
from perfkit.formats.common.text import NotResults, Refused, Unreadable
from perfkit.formats.merge import Part
from perfkit.records import Notice, find_date

MAX_FILES = 20_000
DATA = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".yaml", ".yml", *containers.SUFFIXES)
PROSE = (".txt", ".md", ".html", ".htm")  # these may well be something else, so they are passed over in silence
LOGS = (".log", ".out")  # they repeat the files beside them, so they are read only where there are none
WANTED = DATA + PROSE + LOGS
# What the harnesses write beside their results.
_SIDE_FILES = re.compile(
    r".*_(compilation_metrics|graph_breaks)\.csv|(passrate|geomean|comp_time|memory)\.csv|gh_.*\.txt|"
    r"(passrate|guilty_commit_search)_\w+\.(csv|json)"
)
_SOMETHING_ELSE = re.compile(r"(readme|notes|config|settings|stderr|errors?)\.\w+", re.IGNORECASE)


def files_in(matches: list[Path], source: str) -> list[Path]:
    """The files to read. Dangling links and folders that cannot be listed are among them, to be refused by name."""
    walks = (_walk(match, [match.resolve()]) if os.path.isdir(match) else [match] for match in matches)
    files = list(itertools.islice(itertools.chain.from_iterable(walks), MAX_FILES + 1))
    if len(files) > MAX_FILES:
        raise PerfkitError(f"{source} holds over {MAX_FILES:,} files, which is the limit. Name a smaller folder.")
    return without_side_files(list(dict.fromkeys(files)))


def _walk(folder: Path, walked: list[Path]) -> Iterator[Path]:
    """A link to a folder is followed, unless that folder is walked anyway or holds one that is."""
    try:
        entries = sorted(os.scandir(str(folder)), key=lambda entry: (os.path.isdir(entry), entry.name))
    except OSError:
        yield folder
        return
    for path in (Path(entry) for entry in entries if not entry.name.startswith((".", "__"))):
        if not os.path.isdir(path):
            is_lost = not os.path.exists(path)
            if path.name.lower().endswith(WANTED) and (is_lost or path.is_file()) or is_lost and _may_be_folder(path):
                yield path
        elif not path.is_symlink():
            yield from _walk(path, walked)
        elif not any(path.resolve().is_relative_to(other) or other.is_relative_to(path.resolve()) for other in walked):
            walked.append(path.resolve())
            yield from _walk(path, walked)


def hidden_from_glob(pattern: Path) -> list[Path]:
    """The folders on a glob's way that it could not look into."""
    on_the_way = [str(parent) for parent in pattern.parents if glob.has_magic(str(parent))]
    matches = {Path(match) for parent in on_the_way for match in glob.glob(parent, recursive=True)}
    return sorted(path for path in matches if _may_be_folder(path) and not os.access(path, os.R_OK))


def _may_be_folder(path: Path) -> bool:
    return os.path.isdir(path) or not path.suffix[1:].isalpha()


def without_side_files(files: list[Path]) -> list[Path]:
    known = set(files)

    def is_side_file(file: Path) -> bool:
        repeats_csv = file.suffix == ".json" and file.with_suffix(".csv") in known  # as the dynamo harness writes
        feeds_summary = any(one.name == "json" and one.with_name("summary.csv") in known for one in file.parents)
        return (
            repeats_csv or feeds_summary or file.name.startswith((".", "~$")) or bool(_SIDE_FILES.fullmatch(file.name))
        )

    return [file for file in files if not is_side_file(file)]


def with_notices(parts: list[Part], refusals: dict[Path, Refused]) -> list[Part]:
    """The parts that are results, with a notice of each file that gave none.

    That is `unread_results`, which keeps the answer from `not_worse`, if the file should have held some.
    """
    refusals = dict(refusals)
    main = [part for part in parts if not part.run.details.source_text.incidental]
    suffixes = {part.path.suffix.lower() for part in main if len(part.run.samples)}
    for part in parts:
        source = part.run.details.source_text
        if part.run.samples.empty and not part.run.baseline and not source.versions_only:
            refusals[part.path] = Unreadable(f"{part.path}: it lists no results. Check the job that wrote it.")
        elif source.incidental and suffixes:
            cause = "it seems to hold something else than the results beside it. To read it, name it alone."
            refusals[part.path] = NotResults(f"{part.path}: {cause}")
            if part.path.suffix.lower() in LOGS and (cut_short := dict(part.run.notices).get("unread_results")):
                refusals[part.path] = Unreadable(f"{part.path}: {cut_short}")
    parts = main if suffixes else parts
    suffixes = {part.path.suffix.lower() for part in parts if len(part.run.samples)}

    notices: dict[Path, list[Notice]] = {part.path: [] for part in parts}
    for path, refusal in refusals.items():
        if _should_hold_results(path, refusal, suffixes):
            for other in _of_same_run(path, parts):
                notices[other].append(Notice("unread_results", f"No results were read from {refusal}"))
        elif not (path.suffix.lower() in PROSE + LOGS and str(refusal).endswith("that wrote it.")):
            for other in notices:
                notices[other].append(Notice("unread_file", f"Skipped {refusal}"))
    return [part._replace(run=replace(part.run, notices=(*part.run.notices, *notices[part.path]))) for part in parts]


def _should_hold_results(path: Path, refusal: Refused, suffixes: set[str]) -> bool:
    """`suffixes` are those of the files beside it that do hold results."""
    if _SOMETHING_ELSE.fullmatch(path.name):
        return False
    if isinstance(refusal, Unreadable):
        return path.suffix.lower() in (*DATA, *suffixes) or _may_be_folder(path)
    return not isinstance(refusal, NotResults)


def _of_same_run(path: Path, parts: list[Part]) -> list[Path]:
    """The files that a lost one belonged with, so that one bad night casts no doubt on the others in a folder.

    Where the paths give dates, those are the files of its date, or else of the next date, or else of the last.
    """
    files = [part.path for part in parts if not part.run.details.source_text.versions_only]
    if not files or any(part.run.baseline for part in parts):
        return [part.path for part in parts]
    date, *dates = (find_date(os.path.relpath(file, parts[0].top)) for file in (path, *files))
    if date and all(dates):
        nearest = min((other for other in dates if other >= date), default=max(dates))
        return [file for file, other in zip(files, dates, strict=True) if other == nearest]
    return [file for file in files if file.parent == path.parent] or files
