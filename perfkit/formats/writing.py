"""`write` and `export`: every format that `--format` names, and the function that writes it."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from perfkit.comparison.results import Comparison
from perfkit.comparison.selection import RunFinder, RunLike
from perfkit.disk import write_all
from perfkit.errors import PerfkitError, choose
from perfkit.formats import inductor, signals
from perfkit.formats.exports import EXPORTS
from perfkit.formats.reading import read
from perfkit.reporting import writers
from perfkit.reporting.issue import issue_text
from perfkit.reporting.publishing import Folder, report_folder
from perfkit.store import Store, StoreLike

FORMATS: dict[str, Callable[[Comparison], str]] = {
    "table": writers.as_table,
    "json": writers.as_json,
    "csv": writers.as_csv,
    "markdown": issue_text,
    "inductor": inductor.write,
    "inductor-2023": lambda result: inductor.write(result, "2023"),
    "inductor-2024": lambda result: inductor.write(result, "2024"),
    "torchbench": signals.torchbench,
    "optim": signals.optim,
    "blade": signals.blade,
    "bisection": signals.bisection,
}


def write(comparison: Comparison, format: str = "table") -> str:
    """The comparison as text, in one of FORMATS."""
    return FORMATS[choose("--format", format, FORMATS)](comparison)


def export(run: RunLike, format: str, *, out: Folder = None, store: StoreLike = None) -> list[Path]:
    """Write a run as `dynamo` CSV, `userbenchmark` JSON, database `v3` records or perfkit's own `csv`."""
    exporter = EXPORTS[choose("--format", format, EXPORTS)]
    loaded = RunFinder(Store(store), read).one(run)
    if not (files := exporter(loaded)):
        raise PerfkitError(f"{loaded.name} has nothing that the {format} format can hold. Try --format csv.")
    return write_all(report_folder(out, f"{loaded.name}-{format}"), files)
