"""From a notebook's parameters to what it shows. With none given, each notebook shows a tracked example."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from perfkit import api
from perfkit.arguments import Assignments
from perfkit.comparison.comparing import Comparison
from perfkit.comparison.selection import NoBaseline
from perfkit.comparison.side_by_side import SideBySide
from perfkit.comparison.thresholds import GivenThresholds, Threshold
from perfkit.errors import PerfkitError
from perfkit.notebook import kernel
from perfkit.records import Notice
from perfkit.reporting import handover
from perfkit.shipped import EXAMPLES
from perfkit.store import Store, StoreLike
from perfkit.trends import tracking
from perfkit.trends.history import History

EXAMPLE_HISTORY = EXAMPLES / "example-history.csv"
EXAMPLE_RUNS = 4  # of the example history, to stand side by side
SYNTHETIC = Notice("synthetic", "This example is synthetic: random numbers with planted changes. Nothing was measured.")


def store_of(store: Any) -> Path:
    """Outside any workspace, the examples are the store."""
    path = Store(None if store is None else str(store)).path
    return path if _is_named(store) or path.is_dir() else EXAMPLES


def _is_named(store: Any) -> bool:
    return store is not None or bool(os.environ.get("PERFKIT_STORE"))


def comparison(baseline: Any, target: Any, store: Any, example: str, options: dict[str, Any]) -> Comparison:
    """With no `target`: the latest run that shares cases with `baseline`; with neither, `example`."""
    if handed := handover.subject_named(Comparison, {"baseline": baseline, "target": target, "store": store} | options):
        return handed
    folder = store_of(store)
    if baseline is not None:
        runs = [baseline, api.finder(folder).newest_like(baseline) if target is None else target]
    elif target is not None or _is_named(store):
        runs = ["latest" if target is None else target]
    else:
        runs, folder = [example], EXAMPLES
    try:
        return api.compare(*runs, store=folder, **options)
    except NoBaseline as lack:
        assert lack.target
        return api.alone(lack.target, Store(folder), options.get("only"))


def _compare_options(arguments: dict[str, Any]) -> dict[str, Any]:
    """The keywords of `perfkit.compare` that a notebook sets, but for the store."""
    names = (*GivenThresholds._fields, "only", "baseline_backend", "target_backend", "columns")
    return {name: arguments[name] for name in names if arguments[name] is not None}


@kernel.starts_notebook
def load_comparison(
    baseline: Any = None,
    target: Any = None,
    *,
    example: str = "example-inductor",
    threshold: Threshold = None,
    compile_threshold: Threshold = None,
    memory_threshold: Threshold = None,
    count_threshold: Threshold = None,
    only: Assignments = None,
    baseline_backend: str | None = None,
    target_backend: str | None = None,
    columns: Assignments = None,
    store: StoreLike = None,
) -> Comparison:
    """As `perfkit.compare`, but either run may be None, and a run with no baseline is shown on its own."""
    kernel.dress()
    return comparison(baseline, target, store, example, _compare_options(locals()))


@kernel.starts_notebook
def load_run(target: Any = None, *, store: Any = None, only: Any = None) -> Comparison:
    """One run on its own, as a comparison with no baseline. With no `target`: the latest, or else the example."""
    kernel.dress()
    handed = handover.subject_named(Comparison, {"target": target, "store": store, "only": only})
    if handed and not handed.has_baseline:
        return handed
    folder = store_of(store)
    if target is None and not _is_named(store):
        target, folder = "example-inductor", EXAMPLES
    return api.alone(api.load("latest" if target is None else target, store=folder), Store(folder), only)


@kernel.starts_notebook
def load_runs(
    runs: Any = None,
    *,
    threshold: Threshold = None,
    compile_threshold: Threshold = None,
    memory_threshold: Threshold = None,
    count_threshold: Threshold = None,
    only: Assignments = None,
    baseline_backend: str | None = None,
    target_backend: str | None = None,
    columns: Assignments = None,
    store: StoreLike = None,
) -> SideBySide:
    """Several runs, each against the first. With none: some nights of the synthetic example."""
    kernel.dress()
    options = _compare_options(locals())
    if handed := handover.subject_named(SideBySide, {"runs": runs, "store": store} | options):
        return handed
    if runs is None:
        nights = api.read([str(EXAMPLE_HISTORY)])
        runs = [nights[place * (len(nights) - 1) // (EXAMPLE_RUNS - 1)] for place in range(EXAMPLE_RUNS)]
        runs[0] = replace(runs[0], notices=(SYNTHETIC,))
    if not isinstance(runs, (list, tuple)) or len(runs) < 2:
        raise PerfkitError(f'`runs` cannot be {runs!r}. Give a list of two or more, such as ["monday", "tuesday"].')
    result = api.compare(*runs, store=store_of(store), **options)
    return result if isinstance(result, SideBySide) else SideBySide([result])


@kernel.starts_notebook
def load_investigation(target: Any = None, *, store: Any = None) -> Comparison:
    """A run of `explain` or `bisect`. With no `target`: the latest in the store that is named, else the example."""
    kernel.dress()
    if target is None and _is_named(store):
        runs = (entry.header for entry in reversed(Store(store_of(store)).entries))
        target = next((run.name for run in runs if run.details.explains or run.details.search), None)
    return comparison(None, target, store, "example-explanation", {})


@kernel.starts_notebook
def load_history(
    target: Any = None, *, since: Any = None, store: Any = None, threshold: Any = None, only: Any = None
) -> History:
    """As `perfkit.history`. With no `target` and no store, a synthetic example."""
    kernel.dress()
    options = {"since": since, "threshold": threshold, "only": only}
    history = handover.subject_named(History, {"target": target, "store": store} | options)
    if history is None:
        source = EXAMPLE_HISTORY if target is None and not _is_named(store) else target
        history = tracking.history(source, store=store_of(store), **options)
    if str(history.asked.get("source")) == str(EXAMPLE_HISTORY) and SYNTHETIC not in history.notices:
        history.notices.append(SYNTHETIC)
    return history
