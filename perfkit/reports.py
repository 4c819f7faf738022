"""`report`: a comparison, and then its notebook."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from perfkit.api import alone, compare, load
from perfkit.arguments import Assignments, Location
from perfkit.comparison.across_backends import is_across_backends
from perfkit.comparison.comparing import Comparison
from perfkit.comparison.selection import NoBaseline, RunLike
from perfkit.comparison.side_by_side import SideBySide
from perfkit.comparison.thresholds import Threshold
from perfkit.locations import report_folder
from perfkit.reporting import notebooks
from perfkit.reporting.publishing import Report, publish, suited_notebook
from perfkit.store import Store, StoreLike

LONGEST_NAME = 120  # of the folder of a narrowed report


def report(
    baseline: RunLike,
    target: RunLike | None = None,
    *more: RunLike,
    out: Location = None,
    notebook: Location = None,
    parameters: Assignments = None,
    threshold: Threshold = None,
    compile_threshold: Threshold = None,
    memory_threshold: Threshold = None,
    count_threshold: Threshold = None,
    only: Assignments = None,
    baseline_backend: str | None = None,
    target_backend: str | None = None,
    columns: Assignments = None,
    store: StoreLike = None,
) -> Report:
    """Write report.html, report.ipynb, issue.md and comparison.csv into `out`, and return the `Report`.

    It runs the workspace's copy of a notebook, if there is one. `notebook` is a name or a path, and `parameters` are
    those that you added to it. The other arguments are those of `compare`. A run for which there is no baseline gets
    the page of one run, as any run does with `notebook="overview"`.

    >>> perfkit.report("monday", "tuesday", out="reports/tuesday").path
    """
    named: list[Any] = [run for run in (baseline, target, *more) if run is not None]
    result: Comparison | SideBySide
    shows_one_run = notebook and b"notebook.on_its_own(" in notebooks.find(str(notebook)).read_bytes()
    if len(named) == 1 and not isinstance(baseline, (Comparison, SideBySide)) and shows_one_run:
        result = alone(load(baseline, store=store, columns=columns), Store(store), only)
        name = f"{_folder_name(result)}-overview"  # so it does not replace the run's comparison
    else:
        try:
            result = compare(
                *named,
                threshold=threshold,
                compile_threshold=compile_threshold,
                memory_threshold=memory_threshold,
                count_threshold=count_threshold,
                only=only,
                baseline_backend=baseline_backend,
                target_backend=target_backend,
                columns=columns,
                store=store,
            )
        except NoBaseline as lack:
            assert lack.target
            result = alone(lack.target, Store(store), only)
        name = _folder_name(result)
    first = result.comparisons[0] if isinstance(result, SideBySide) else result
    holds_both = len(named) == 1 and first.has_baseline and first.target.baseline is not first.baseline
    if len(named) == 1 and isinstance(result, SideBySide):
        named = []
    if columns or is_across_backends(first.baseline) or (holds_both and Path(notebook or "").stem != "history"):
        named = []  # a path would mean more than the run, and only a history wants all that it holds
    path = notebooks.find(str(notebook or suited_notebook(result)))
    return publish(result, Store(first.store), report_folder(out, name), path, named, parameters)


def _folder_name(result: Comparison | SideBySide) -> str:
    """A narrowed report, or one of several runs, does not replace a run's own."""
    if isinstance(result, SideBySide):
        return f"{_folder_name(result.comparisons[-1])}-of-{len(result.runs)}"
    return f"{result.target.name}-{result.only}"[:LONGEST_NAME] if result.only else result.target.name
