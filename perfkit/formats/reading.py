"""`read`: turn files, folders, archives, globs and DataFrames into runs. `_detect` tells a format from the content.

To read a new format, give it a module here. List a table in `table_finding`, and a JSON document in _JSON_READERS.
"""

from __future__ import annotations

import contextlib
import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from perfkit.arguments import Assignments
from perfkit.case import CASE, KEY
from perfkit.errors import PerfkitError
from perfkit.formats import (
    database_v3,
    folders,
    harness_log,
    intel_versions,
    table_finding,
    table_runs,
    torch_benchmark,
    torchbench_issues,
    torchbench_results,
)
from perfkit.formats.common import containers, grids
from perfkit.formats.common.links import evidence_links
from perfkit.formats.common.sheets import heading_of
from perfkit.formats.common.text import NotResults, Refused, Unreadable, decode, json_values, read_bytes, yaml_value
from perfkit.formats.declarations import Declarations
from perfkit.formats.folders import DATA, LOGS, PROSE, WANTED
from perfkit.formats.merge import Part, merge
from perfkit.formats.table_roles import is_plain_header
from perfkit.formats.table_runs import ALWAYS_WORKS
from perfkit.locations import locate, where_it_looked
from perfkit.privacy import known_secrets, redact
from perfkit.records import Run

# A field that only this kind of JSON document has -> its reader.
_JSON_READERS: dict[str, Callable[[Any], Run]] = {
    "benchmarks": torchbench_results.pytest_benchmark,
    "metrics": torchbench_results.userbenchmark,
    "control_env": torchbench_results.regression_yaml,
    "result": torchbench_results.bisection,
}
_OTHER_TOOLS = {  # what their JSON holds near its start
    "Google Benchmark": r'"(real_time|cpu_time|num_cpus|mhz_per_cpu)"',
    "pyperf": r'"runs" *: *\[\s*\{\s*"(metadata|values|warmups)"',
    "asv": r'"(result_columns|commit_hash|env_name|param_names)"',
    "github-action-benchmark": r'BENCHMARK_DATA|"benches"',
}
_UNKNOWN = f"it is in no format that perfkit reads. {ALWAYS_WORKS}"
_DAMAGED = f"it is cut short, or in no format that perfkit reads. Check the job that wrote it. {ALWAYS_WORKS}"


def read(sources: Sequence[str | pd.DataFrame], one_date: bool = False, columns: Assignments = None) -> list[Run]:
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
    reader = _Reader(Declarations.parse(columns))
    runs = merge([part for source in sources for part in reader.parts(source)], one_date)
    if not runs:
        raise PerfkitError(f"{sources[0]} lists only package versions. Name the folder that holds it and its results.")
    runs = [_without_secrets(reader.declarations.applied(run)) for run in runs]
    return [replace(run, notices=run.notices + reader.declarations.unused()) for run in runs]


class _Reader:
    def __init__(self, declarations: Declarations) -> None:
        self.declarations = declarations

    def parts(self, source: str | pd.DataFrame) -> list[Part]:
        if isinstance(source, pd.DataFrame):
            path = Path("DataFrame")
            with _naming(path):
                return [Part(run, path, path) for run in self._of_frame(source, path)]
        path = locate(source)
        if os.path.exists(path) and not path.is_dir():  # noqa: PTH110 (it does not raise on an overlong name)
            files = list(_unpacked(path))
            if len(files) == 1 and path not in files[0][0].parents:
                return [Part(run, files[0][0], files[0][0]) for run in self._parse(*files[0])]
            return self._of_many(files, path, source)
        matches = [path] if os.path.isdir(path) else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH112, PTH207
        if not matches:
            raise PerfkitError(
                f"{source} does not exist, and matches nothing.{where_it_looked(source)} Check the path."
            )
        top = Path(os.path.commonpath([match.absolute() for match in matches]))
        named = folders.files_in(matches, source)
        if any(file.suffix.lower() not in LOGS and os.path.isfile(file) for file in named):  # noqa: PTH113
            named = [file for file in named if file.suffix.lower() not in LOGS or file in matches]
        return self._of_many(((file, None) for file in [*named, *folders.hidden_from_glob(path)]), top, source)

    def _of_many(self, files: Iterable[tuple[Path, bytes | None]], top: Path, source: str) -> list[Part]:
        """A file with no content is on the disk. One with no results gets a warning; a wrong one is refused."""
        parts: list[Part] = []
        refusals: dict[Path, Refused] = {}
        packed = set()
        for file, content in files:
            try:
                members = list(_unpacked(file)) if content is None else [(file, content)]
            except Refused as refusal:
                refusals[file] = refusal
                continue
            for inner, data in members:
                if file.name.lower().endswith(containers.SUFFIXES):
                    packed.add(inner)
                try:
                    parts += [Part(run, inner, top) for run in self._parse(inner, data)]
                except Refused as refusal:
                    if not isinstance(refusal, NotResults) and inner not in packed:
                        raise
                    is_just_text = isinstance(refusal, NotResults) and ALWAYS_WORKS in str(refusal)
                    if not (is_just_text and inner.suffix.lower() in PROSE + LOGS):
                        refusals[inner] = refusal
        if packed:  # an archive of the files beside it adds nothing
            loose = {(part.path.name, part.run.fingerprint()) for part in parts if part.path not in packed}
            parts = [
                one for one in parts if one.path not in packed or (one.path.name, one.run.fingerprint()) not in loose
            ]
        if not parts:
            why = min(refusals.values(), key=lambda refusal: isinstance(refusal, NotResults), default=ALWAYS_WORKS)
            raise PerfkitError(f"{source} holds no results that perfkit reads. {why}")
        return folders.with_notices(parts, refusals)

    def _parse(self, path: Path, data: bytes) -> list[Run]:
        with _naming(path):
            if data.startswith(b"\xd0\xcf\x11\xe0"):
                raise Unreadable("it is an .xls or a protected workbook. Save it as .xlsx or CSV.")
            if not data.startswith((b"PAR1", b"PK\x03\x04")):
                return self._detect(decode(data), path)
            try:
                cells = grids.parquet_frame(data) if data.startswith(b"PAR1") else grids.of_workbook(data)
            except (*containers.DAMAGE, ValueError, KeyError, TypeError, SyntaxError) as error:
                raise Refused(f"it is damaged or cut short ({error}). Copy or write the file again.") from None
            return self._of_frame(cells, path)

    def _of_frame(self, cells: pd.DataFrame | grids.Grid, path: Path) -> list[Run]:
        if isinstance(cells, pd.DataFrame):
            sheets = table_finding.Tables([grids.sheet_of(cells)] if len(cells.columns) else [], [])
        else:
            sheets = table_finding.in_grid(cells)
        if not sheets.sheets:
            raise Unreadable(f"it holds no table. {ALWAYS_WORKS}")
        return table_runs.read(sheets, path, self.declarations)

    def _detect(self, text: str, path: Path) -> list[Run]:
        """The runs in `text`. `path` supplies what some formats keep only in their names."""
        try:
            if re.match(r"\s*(\{|\[\s*[\[{\]]|window\.BENCHMARK_DATA)", text):
                return self._json(text, path)
            if "_env:" in text and re.search(r"^ *(control|treatment)_env:", text, re.MULTILINE):
                return [torchbench_results.regression_yaml(yaml_value(text))]
            if torchbench_issues.recognises(text):
                return [_with_links(torchbench_issues.read(text, path.name), text)]
            if found := intel_versions.read_text(text):
                return [found]
            is_log = harness_log.recognises(text)
            sheets = table_finding.in_text(text if not is_log or "_new" in text else "")
            if table_runs.is_intels_report(sheets):
                return [_with_links(run, text) for run in table_runs.read(sheets, path, self.declarations)]
            if is_log:
                return [_with_links(harness_log.read(text, path), text)]
            runs = table_runs.read(sheets, path, self.declarations)
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
            cause = f"the field {error} is missing" if isinstance(error, KeyError) else str(error)[:200]
            raise Refused(
                f"it is not laid out as its format should be: {cause}. Copy or write the file again."
            ) from None
        if not runs and re.search(r"^start:", text, re.MULTILINE) and re.search(r"^end:", text, re.MULTILINE):
            raise NotResults("it configures a bisection, and holds no results. Name the bisection's result JSON.")
        if not runs:
            raise Unreadable(_DAMAGED) if _belies_its_suffix(text, path) else NotResults(_UNKNOWN)
        return runs

    def _json(self, text: str, path: Path) -> list[Run]:
        start = text[:20_000]
        is_known = re.search(r'"(stats|metrics?|machine_info|commit1)"', start)
        for tool, form in () if is_known else _OTHER_TOOLS.items():
            if re.search(form, start):
                raise NotResults(f"it holds the results of {tool}, which perfkit does not read. {ALWAYS_WORKS}")
        items = [item for value in json_values(text) for item in (value if isinstance(value, list) else [value])]
        if not any(items):
            raise Unreadable("it holds no records. Check the job that wrote it.")
        if not all(isinstance(item, dict) for item in items):
            raise NotResults(_UNKNOWN)
        if any(map(database_v3.recognises, items)):
            return [_sizes_apart(run) for run in database_v3.read(items, path)]
        if "commit1" in items[0]:
            return [torchbench_results.bisection({"result": items})]
        is_row = "model" in items[0] or ("environ" not in items[0] and (len(items) > 1 or start.lstrip()[0] == "["))
        for field, reader in _JSON_READERS.items():
            if isinstance(items[0].get(field), (dict, list)) and not (field == "metrics" and is_row):
                return [_sizes_apart(reader(item)) for item in items]
        frame = grids.json_frame(items)
        if len(frame) < 2 and not is_plain_header(
            [heading_of(str(name)) for name in frame.columns], frame.index.inferred_type != "string"
        ):
            raise NotResults(_UNKNOWN)  # such as settings
        return self._of_frame(frame, path)


def _belies_its_suffix(text: str, path: Path) -> bool:
    """Whether a text that holds no results is not even the table, the JSON or the container that its name says."""
    if path.suffix.lower() not in (".csv", ".tsv"):
        return path.suffix.lower() in DATA and path.suffix.lower() not in (".yaml", ".yml")
    lines = text[:100_000].strip().split("\n")[:100]
    is_list = not any(" " in line.strip() for line in lines)
    is_table = any(all(delimiter in line for line in lines if line) for delimiter in grids.DELIMITERS)
    return len(lines) < 2 or not (is_list or is_table)


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        raise type(refusal)(f"{path}: {refusal}") from None
    except OSError as error:
        if isinstance(error, PermissionError) or not path.is_symlink():
            raise Unreadable(f"{path}: it cannot be read ({error.strerror}). Check its permissions.") from None
        cause = f"it is a link to {path.readlink()}, which is not there"
        raise Unreadable(f"{path}: {cause}. Restore that, or delete the link.") from None


def _unpacked(path: Path) -> Iterator[tuple[Path, bytes]]:
    """The file itself, or the files of an archive that a folder's reader would look at."""
    with _naming(path):
        data = read_bytes(path)
        if not containers.is_archive(data):
            yield path, data
            return
        members = dict(containers.Unpacker().members(path, data, WANTED))
    kept = folders.without_side_files([inner for inner in members if "__MACOSX" not in inner.parts])
    kept = [inner for inner in kept if inner.suffix.lower() not in LOGS] or kept
    yield from ((inner, members.pop(inner)) for inner in sorted(kept))


def _without_secrets(run: Run) -> Run:
    """A harness's error may quote a token."""
    samples = run.samples
    for column in ("reason", "log"):
        if hidden := {text: redact(text) for text in samples[column].unique() if known_secrets(text)}:
            samples = samples.replace({column: hidden})
    return replace(run, samples=samples, baseline=run.baseline and _without_secrets(run.baseline))


def _with_links(report: Run, text: str) -> Run:
    return replace(report, details=report.details.adding(links=evidence_links(text) or None))


def _sizes_apart(run: Run) -> Run:
    """One model at several batch sizes is several cases, not reruns of one."""
    sized = run.samples[run.samples["batch_size"] != ""]
    if run.baseline or sized.empty or sized.groupby(KEY)["batch_size"].nunique().max() == 1:
        return run
    several = run.samples.groupby(CASE)["batch_size"].transform("nunique") > 1
    named = (run.samples["variant"] + ", batch=" + run.samples["batch_size"]).str.removeprefix(", ")
    return replace(run, samples=run.samples.assign(variant=named.where(several, run.samples["variant"])))
