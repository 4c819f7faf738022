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
from perfkit.reporting.publishing import Report, name_of, publish, report_folder, shows_one_run
from perfkit.store import Store, StoreLike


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

    `notebook` is one of perfkit's or the path of your own, and `parameters` are those that you added to it. The other
    arguments are those of `compare`. A run for which there is no baseline gets the page of one run, as any run does
    with `notebook="overview"`.

    >>> perfkit.report("monday", "tuesday", out="reports/tuesday").path
    """
    named: list[Any] = [run for run in (baseline, target, *more) if run is not None]
    result: Comparison | SideBySide
    if len(named) == 1 and not isinstance(baseline, (Comparison, SideBySide)) and shows_one_run(notebook):
        result = alone(load(baseline, store=store, columns=columns), Store(store), only)
        name = f"{name_of(result)}-overview"  # so it does not replace the run's comparison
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
        name = name_of(result)
    first = result.comparisons[0] if isinstance(result, SideBySide) else result
    holds_both = len(named) == 1 and first.has_baseline and first.target.baseline is not first.baseline
    if len(named) == 1 and isinstance(result, SideBySide):
        named = []
    if columns or is_across_backends(first.baseline) or (holds_both and Path(notebook or "").stem != "history"):
        named = []  # a path would mean more than the run, and only a history wants all that it holds
    folder = report_folder(out, name)
    return publish(result, Store(first.store), folder, notebook, named, own_parameters=parameters)
