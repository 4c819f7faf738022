"""Which files of a folder, a glob or an archive are read, and what is said of those that give no results."""

from __future__ import annotations

import glob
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
from perfkit.units import listed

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
    found: dict[Path, None] = {}
    for match in matches:
        for path in _walk(match, [match.resolve()]) if os.path.isdir(match) else [match]:  # noqa: PTH112
            if os.path.isfile(path) or _is_out_of_reach(path):  # noqa: PTH113 (it never raises)
                found[path] = None
            if len(found) > MAX_FILES:
                raise PerfkitError(
                    f"{source} holds over {MAX_FILES:,} files, which is the limit. Name a smaller folder."
                )
    return without_side_files(list(found))


def _walk(folder: Path, walked: list[Path]) -> Iterator[Path]:
    """A link to a folder is followed, unless that folder is walked anyway or holds one that is."""
    unlisted: list[OSError] = []
    for parent, folders, names in os.walk(folder, onerror=unlisted.append):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__")))
        for path in (Path(parent, name) for name in sorted(names)):
            if path.name.lower().endswith(WANTED) or (_may_be_folder(path) and _is_out_of_reach(path)):
                yield path
        for link in filter(os.path.islink, (Path(parent, name) for name in folders)):
            target = link.resolve()
            if not any(target.is_relative_to(other) or other.is_relative_to(target) for other in walked):
                walked.append(target)
                yield from _walk(link, walked)
    yield from (Path(error.filename) for error in unlisted)


def hidden_from_glob(pattern: Path) -> list[Path]:
    """The folders on a glob's way that it could not look into."""
    on_the_way = [parent for parent in pattern.parents if glob.has_magic(str(parent))]
    matches = {Path(match) for parent in on_the_way for match in glob.glob(str(parent), recursive=True)}  # noqa: PTH207
    return sorted(path for path in matches if _may_be_folder(path) and _is_out_of_reach(path))


def _is_out_of_reach(path: Path) -> bool:
    """Whether it is a dangling link, or a folder that cannot be listed, or lies in one that cannot be entered."""
    if os.path.isdir(path):  # noqa: PTH112
        return not os.access(path, os.R_OK | os.X_OK)
    return not os.path.exists(path)  # noqa: PTH110


def _may_be_folder(path: Path) -> bool:
    return os.path.isdir(path) or not re.fullmatch(r"\.[a-z]+", path.suffix, re.IGNORECASE)  # noqa: PTH112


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
    empty = [part for part in parts if _is_empty(part)]
    refusals = refusals | {
        part.path: Unreadable(f"{part.path}: it lists no results. Check the job that wrote it.") for part in empty
    }
    incidental = [part for part in parts if part.run.details.source_text.incidental and not _is_empty(part)]
    main = [part for part in parts if not part.run.details.source_text.incidental]
    for_all = []
    if any(len(part.run.samples) for part in main):
        parts = main
        if names := listed(part.path.name for part in incidental):
            text = f"Skipped {names}, which seems to hold something else than the results beside it."
            for_all.append(Notice("unread_file", f"{text} To read it, name it alone."))
    suffixes = {part.path.suffix.lower() for part in parts if len(part.run.samples)}
    for part in incidental:  # a log that broke off looks like something else, beside whole ones
        if part.path.suffix.lower() in suffixes.intersection(LOGS):
            for_all += [notice for notice in part.run.notices if notice.code == "unread_results"]

    notices = {part.path: list(for_all) for part in parts}
    for path, refusal in refusals.items():
        if _should_hold_results(path, refusal, suffixes):
            for part in _of_same_run(path, parts):
                notices[part.path].append(Notice("unread_results", f"No results were read from {refusal}"))
        elif not (path.suffix.lower() in PROSE + LOGS and str(refusal).endswith("that wrote it.")):
            for own in notices.values():
                own.append(Notice("unread_file", f"Skipped {refusal}"))
    return [part._replace(run=replace(part.run, notices=(*part.run.notices, *notices[part.path]))) for part in parts]


def _is_empty(part: Part) -> bool:
    return part.run.samples.empty and not part.run.baseline and not part.run.details.source_text.versions_only


def _should_hold_results(path: Path, refusal: Refused, suffixes: set[str]) -> bool:
    """`suffixes` are those of the files beside it that do hold results."""
    if _SOMETHING_ELSE.fullmatch(path.name):
        return False
    if isinstance(refusal, Unreadable):
        return path.suffix.lower() in (*DATA, *suffixes) or _may_be_folder(path)
    return not isinstance(refusal, NotResults)


def _of_same_run(path: Path, parts: list[Part]) -> list[Part]:
    """The parts that a lost file belonged with, so that one bad night casts no doubt on the others in a folder.

    Where the paths give dates, those are the parts of its date, or else of the next date, or else of the last.
    """
    top = parts[0].top.absolute()

    def date_of(file: Path) -> str:
        return find_date(os.path.relpath(file, top))

    results = [part for part in parts if not part.run.details.source_text.versions_only]
    dates, date = {date_of(part.path) for part in results}, date_of(path)
    if any(part.run.baseline for part in results) or not results:
        return parts
    if date and all(dates):
        nearest = min((other for other in dates if other >= date), default=max(dates))
        return [part for part in results if date_of(part.path) == nearest]
    return [part for part in results if part.path.parent == path.parent] or parts
