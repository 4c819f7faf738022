"""`write` and `export`: every format that `--format` names, and the function that writes it.

To write a new format, list it in FORMATS if it holds a comparison, or in EXPORTS if it holds one run.
"""

from __future__ import annotations

import pkgutil
from pathlib import Path

from perfkit.arguments import Location
from perfkit.comparison.comparing import Comparison
from perfkit.comparison.selection import RunFinder, RunLike
from perfkit.comparison.side_by_side import SideBySide
from perfkit.disk import write_all
from perfkit.errors import PerfkitError, choose
from perfkit.formats.reading import read
from perfkit.locations import report_folder
from perfkit.store import Store, StoreLike

# A format -> its function from a comparison to text. Only the one that is asked for is imported.
FORMATS = {
    "table": "perfkit.reporting.writers:as_table",
    "json": "perfkit.reporting.writers:as_json",
    "csv": "perfkit.reporting.writers:as_csv",
    "markdown": "perfkit.reporting.issue:issue_text",
    "inductor": "perfkit.formats.output.intel_writer:write",
    "inductor-2023": "perfkit.formats.output.intel_writer:write_2023",
    "inductor-2024": "perfkit.formats.output.intel_writer:write_2024",
    "torchbench": "perfkit.formats.output.torchbench_issue_writer:write",
    "optim": "perfkit.formats.output.torchbench_issue_writer:write_optim",
    "blade": "perfkit.formats.output.bladedisc_writer:write_issue",
    "guilty-commits": "perfkit.formats.output.intel_writer:write_search_list",
    "regression-yaml": "perfkit.formats.output.torchbench_file_writer:write_regression_yaml",
    "bisection": "perfkit.formats.output.torchbench_file_writer:write_bisection",
}
# A format -> its function from a run to the relative path and the text of each file.
EXPORTS = {
    "dynamo": "perfkit.formats.output.dynamo_writer:export",
    "userbenchmark": "perfkit.formats.output.torchbench_file_writer:export_userbenchmark",
    "v3": "perfkit.formats.output.v3_writer:export",
    "v3-inductor": "perfkit.formats.output.dynamo_writer:export_records",
    "csv": "perfkit.formats.output.exporting:export_samples",
}


def write(comparison: Comparison | SideBySide, format: str = "table") -> str:
    """The comparison as text, in one of FORMATS. Several runs side by side have table, json, csv and markdown.

    >>> perfkit.write(perfkit.compare("monday", "tuesday"), "markdown")
    """
    if isinstance(comparison, SideBySide):
        choose("For several runs, --format", format, ("table", "json", "csv", "markdown"))
    writer = pkgutil.resolve_name(FORMATS[choose("--format", format, FORMATS)])
    return writer(comparison)


def export(run: RunLike, format: str, *, out: Location = None, store: StoreLike = None) -> list[Path]:
    """Write a run as `dynamo` CSV, `userbenchmark` JSON, `v3` or `v3-inductor` records, or perfkit's own `csv`.

    Returns the paths of the files, which are in the folder `out`.

    >>> perfkit.export("monday", "dynamo", out="dashboard")
    """
    exporter = pkgutil.resolve_name(EXPORTS[choose("--format", format, EXPORTS)])
    loaded = RunFinder(Store(store), read).one(run)
    if not (files := exporter(loaded)):
        raise PerfkitError(f"{loaded.name} has nothing that the {format} format can hold. Try --format csv.")
    return write_all(report_folder(out, f"{loaded.name}-{format}"), files)
