"""`read`: turn files, folders, globs and DataFrames into runs. `_detect` tells each file's format from its content.

To read a new format, give it a module here. List a table in _TABLE_READERS, and a JSON document in _JSON_READERS.
"""

from __future__ import annotations

import contextlib
import glob
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from perfkit.case import CASE, KEY
from perfkit.errors import PerfkitError
from perfkit.formats import (
    bladedisc,
    database_v3,
    dynamo_csv,
    intel_report,
    intel_versions,
    perfkit_csv,
    torch_benchmark,
    torchbench_issues,
    torchbench_results,
)
from perfkit.formats.common import documents, sheets
from perfkit.formats.common.links import evidence_links
from perfkit.formats.common.sheets import Sheet, SheetLine
from perfkit.formats.common.text import NotResults, Refused, json_values, load, yaml_value
from perfkit.formats.merge import Part, merge
from perfkit.locations import locate, where_it_looked
from perfkit.records import Notice, Run

# Each has `recognises(header)` and `read(sheets, path)`. The first that recognises a header reads the file.
_TABLE_READERS: tuple[Any, ...] = (intel_versions, intel_report, bladedisc, perfkit_csv, dynamo_csv)
# A field that only this kind of JSON document has -> its reader.
_JSON_READERS = {
    "benchmarks": torchbench_results.pytest_benchmark,
    "metrics": torchbench_results.userbenchmark,
    "control_env": torchbench_results.regression_yaml,
    "result": torchbench_results.bisection,
}
_ALWAYS_WORKS = "A CSV with the columns name, value and unit always works."
_UNKNOWN = f"it is in no format that perfkit reads. {_ALWAYS_WORKS}"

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
    if measurements := [one for source in sources for one in torch_benchmark.measurements_in(source)]:
        return [torch_benchmark.read(measurements)]
    for source in sources:
        if not isinstance(source, (str, os.PathLike, pd.DataFrame)):
            raise PerfkitError(
                f"A {type(source).__name__} is not a run. Give a name, a path, a DataFrame, or Measurements of "
                "torch.utils.benchmark."
            )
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
    path = locate(source)
    if os.path.exists(path) and not path.is_dir():  # noqa: PTH110 (it does not raise on an overlong name)
        return [Part(run, path, path) for run in _parse(path)]
    matches = [path] if os.path.isdir(path) else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH112, PTH207
    if not matches:
        raise PerfkitError(f"{source} does not exist, and matches nothing.{where_it_looked(source)} Check the path.")
    top = Path(os.path.commonpath([match.absolute() for match in matches]))
    parts, passed_over = [], []
    for file in _files(matches, source):
        try:
            parts += [Part(run, file, top) for run in _parse(file)]
        except NotResults as refusal:
            if file.suffix.lower() not in _PROSE:
                passed_over.append(str(refusal))
    if not parts:
        why = passed_over[0] if passed_over else _ALWAYS_WORKS
        raise PerfkitError(f"{source} holds no results that perfkit reads. {why}")
    notices = tuple(Notice("unread_file", f"Skipped {reason}") for reason in passed_over)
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
        return _detect(load(path) if content is None else content, path)
    except Refused as refusal:
        raise type(refusal)(f"{path}: {refusal}") from None
    except OSError as error:
        raise PerfkitError(f"{path} cannot be read: {error.strerror}. Check its permissions.") from None


def _detect(text: str, path: Path) -> list[Run]:
    """The runs in `text`. `path` supplies what some formats keep only in their names."""
    try:
        if re.match(r"\s*(\{|\[\s*[\[{\]])", text):
            return [_sizes_apart(run) for run in _json(json_values(text), path)]
        if re.search(r"^ *(control|treatment)_env:", text, re.MULTILINE):
            return [torchbench_results.regression_yaml(yaml_value(text))]
        if torchbench_issues.recognises(text):
            return [_with_links(torchbench_issues.read(text, path.name), text)]
        if found := intel_versions.read_text(text):
            return [found]
        return _tables(text, path)
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f"the field {error} is missing" if isinstance(error, KeyError) else str(error)[:200]
        raise Refused(f"it is not laid out as its format should be: {cause}. Copy or write the file again.") from None


def _with_links(report: Run, text: str) -> Run:
    return replace(report, details=report.details.adding(links=evidence_links(text) or None))


def _json(values: list[Any], path: Path) -> list[Run]:
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    if not items or not all(isinstance(item, dict) for item in items):
        raise NotResults(_UNKNOWN if items else "it holds no records. Check the job that wrote it.")
    if any(map(database_v3.recognises, items)):
        return database_v3.read(items, path)
    if "commit1" in items[0]:
        return [torchbench_results.bisection({"result": items})]
    reader = next((reader for field, reader in _JSON_READERS.items() if field in items[0]), None)
    if reader is None:
        raise NotResults(_UNKNOWN)
    return [reader(item) for item in items]


def _sizes_apart(run: Run) -> Run:
    """One model at several batch sizes is several cases, not reruns of one."""
    sized = run.samples[run.samples["batch_size"] != ""]
    if run.baseline or sized.empty or sized.groupby(KEY)["batch_size"].nunique().max() == 1:
        return run
    several = run.samples.groupby(CASE)["batch_size"].transform("nunique") > 1
    named = (run.samples["variant"] + ", batch=" + run.samples["batch_size"]).str.removeprefix(", ")
    return replace(run, samples=run.samples.assign(variant=named.where(several, run.samples["variant"])))


def _reader(header: list[str]) -> Any:
    return next((reader for reader in _TABLE_READERS if reader.recognises(header)), None)


def _tables(text: str, path: Path) -> list[Run]:
    if re.search(r"_new\b|\binductor\b", text, re.IGNORECASE) and re.search(r"[|\t<]|_new +\w", text):
        found, after = sheets.split(documents.lines(text), intel_report.recognises, "|", prose=True)
        if any(intel_report.is_results(sheet.header) for sheet in found):
            runs = [_with_links(run, text) for run in intel_report.read(found, path, after)]
            return _reported(runs, found, after, path)
    delimiter = next((candidate for candidate in sheets.DELIMITERS if _has_header(text, candidate)), None)
    if delimiter is None:
        return _headless(text, path)
    found, after = sheets.split(sheets.delimited(text, delimiter), _reader, delimiter, prose=False)
    reader = _reader(found[0].header)
    if other := next((sheet for sheet in found if _reader(sheet.header) is not reader), None):
        raise Refused(f"a table of another kind starts at {other.heading.quote()}. Save each in a file of its own.")
    return _reported(reader.read(found, path), found, after, path)


def _has_header(text: str, delimiter: str) -> bool:
    top = itertools.islice(sheets.delimited(text, delimiter), sheets.HEADER_WITHIN)
    with contextlib.suppress(Refused):  # with the wrong delimiter, anything may look broken
        return any(sheets.split([line], _reader, delimiter, prose=False)[0] for line in top)
    return False


def _headless(text: str, path: Path) -> list[Run]:
    for delimiter in sheets.DELIMITERS:
        if re.match(rf'\s*"?(?:{"|".join(dynamo_csv.DEVICES)})"? *{re.escape(delimiter)}', text, re.IGNORECASE):
            lines = list(sheets.delimited(text, delimiter))
            if header := dynamo_csv.assumed_header(lines):
                found = [Sheet(SheetLine(0, header), lines, delimiter=delimiter)]
                return _reported(dynamo_csv.read(found, path), found, [], path)
    if re.match(r"dev\W+name\W+batch_size\W", text, re.IGNORECASE):
        raise NotResults(
            "it has no speedup or accuracy column, so it is one of the harness's side files. Name the main CSV."
        )
    if re.search(r"^start:", text, re.MULTILINE) and re.search(r"^end:", text, re.MULTILINE):
        raise NotResults("it configures a bisection, and holds no results. Name the bisection's result JSON.")
    for delimiter in sheets.DELIMITERS:  # a fault that hid the header is more use than "unknown format"
        if re.match(rf'\W*(dev|name|model)"?{re.escape(delimiter)}', text, re.IGNORECASE):
            list(sheets.delimited(text, delimiter))
    raise NotResults(_UNKNOWN)


def _reported(runs: list[Run], found: list[Sheet], after: list[SheetLine], path: Path) -> list[Run]:
    """Add a notice of every line that looks like data and was not read."""
    loose = [line for line in [*(line for sheet in found for line in sheet.before), *after] if line.looks_like_data()]
    unread = loose + [
        line for sheet in found for line in sheet.unread if not re.fullmatch(r"[-:]*", "".join(line.cells))
    ]
    if unread and all(run.samples.empty and not run.details.source_text.versions_only for run in runs):
        raise Refused(
            f"none of its rows fits its header, such as {unread[0].quote()}. Check the delimiter and columns."
        )
    return [replace(run, notices=run.notices + sheets.unread_notice(unread, path.name)) for run in runs]
