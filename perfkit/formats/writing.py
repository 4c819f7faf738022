"""`write` and `export`: every format that `--format` names, and the function that writes it.

To write a new format, list it in FORMATS if it holds a comparison, or in EXPORTS if it holds one run.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from perfkit.comparison.results import Comparison
from perfkit.comparison.selection import RunFinder, RunLike
from perfkit.comparison.side_by_side import SideBySide
from perfkit.disk import write_all
from perfkit.errors import PerfkitError, choose
from perfkit.formats import (
    bladedisc,
    database_v3,
    dynamo_export,
    intel_report,
    perfkit_csv,
    torchbench_issues,
    torchbench_results,
)
from perfkit.formats.common.exporting import Files
from perfkit.formats.reading import read
from perfkit.records import Run
from perfkit.reporting import several_runs, writers
from perfkit.reporting.issue import issue_text
from perfkit.reporting.publishing import Folder, report_folder
from perfkit.store import Store, StoreLike

FORMATS: dict[str, Callable[[Comparison], str]] = {
    "table": writers.as_table,
    "json": writers.as_json,
    "csv": writers.as_csv,
    "markdown": issue_text,
    "inductor": intel_report.write,
    "inductor-2023": lambda result: intel_report.write(result, "2023"),
    "inductor-2024": lambda result: intel_report.write(result, "2024"),
    "torchbench": torchbench_issues.write,
    "optim": torchbench_issues.write_optim,
    "blade": bladedisc.write_issue,
    "guilty-commits": intel_report.write_search_list,
    "regression-yaml": torchbench_results.write_regression_yaml,
    "bisection": torchbench_results.write_bisection,
}
EXPORTS: dict[str, Callable[[Run], Files]] = {
    "dynamo": dynamo_export.export,
    "userbenchmark": torchbench_results.export_userbenchmark,
    "v3": database_v3.export,
    "v3-inductor": dynamo_export.export_records,
    "csv": perfkit_csv.export,
}


def write(comparison: Comparison | SideBySide, format: str = "table") -> str:
    """The comparison as text, in one of FORMATS. Several runs side by side have table, json, csv and markdown.

    >>> perfkit.write(perfkit.compare("monday", "tuesday"), "markdown")
    """
    if isinstance(comparison, SideBySide):
        return several_runs.FORMATS[choose("For several runs, --format", format, several_runs.FORMATS)](comparison)
    return FORMATS[choose("--format", format, FORMATS)](comparison)


def export(run: RunLike, format: str, *, out: Folder = None, store: StoreLike = None) -> list[Path]:
    """Write a run as `dynamo` CSV, `userbenchmark` JSON, `v3` or `v3-inductor` records, or perfkit's own `csv`.

    Returns the paths of the files, which are in the folder `out`.

    >>> perfkit.export("monday", "dynamo", out="dashboard")
    """
    exporter = EXPORTS[choose("--format", format, EXPORTS)]
    loaded = RunFinder(Store(store), read).one(run)
    if not (files := exporter(loaded)):
        raise PerfkitError(f"{loaded.name} has nothing that the {format} format can hold. Try --format csv.")
    return write_all(report_folder(out, f"{loaded.name}-{format}"), files)
