"""Where a notebook starts: check its parameters, find its runs, and return the page that its cells show."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from IPython import get_ipython

from perfkit import api
from perfkit.bisection.bisection_page import BisectionPage
from perfkit.diagnosis.investigation import Investigation
from perfkit.options import ThresholdOptions, public, takes
from perfkit.records import Notice
from perfkit.reporting import parameters
from perfkit.reporting.page import Page
from perfkit.shipped import EXAMPLES
from perfkit.store import Store
from perfkit.trends import tracking
from perfkit.trends.history_page import HistoryPage

__all__ = ["HistoryPage", "Investigation", "Page", "history", "investigation", "page"]

SYNTHETIC = Notice("synthetic", "This example is synthetic: random numbers with planted changes. Nothing was measured.")


@public
@takes(ThresholdOptions)
def page(
    baseline: Any = None, target: Any = None, store: Any = None, *, example: str, opts: ThresholdOptions
) -> BisectionPage:
    """With no `target`: the latest run that shares cases with `baseline`; with neither, `example`."""
    store, unnamed = _start(store, baseline is None and target is None)
    if unnamed:
        store = Store(EXAMPLES)
        target = example
    elif target is None:
        target = "latest" if baseline is None else api.finder(store.path).newest_like(baseline)
    runs = (target,) if baseline is None else (baseline, target)
    return BisectionPage(api.compare(*runs, store=store.path, **opts.given))


@public
def investigation(target: Any = None, store: Any = None) -> Investigation:
    """With no `target`: the latest explanation or bisection in the store that is named, else the example."""
    store, unnamed = _start(store, target is None)
    if unnamed:
        store = Store(EXAMPLES)
        target = "example-investigation"
    elif target is None:
        target = _latest_investigation(store)
    return Investigation(api.compare(target, store=store.path))


@public
def history(target: Any = None, since: Any = None, store: Any = None, threshold: Any = None) -> HistoryPage:
    """With no `target`: the whole of the store that is named, else the example."""
    store, unnamed = _start(store, target is None)
    source = EXAMPLES / "example-history.csv" if unnamed else target
    found = tracking.history(source, since=since, store=store.path, threshold=threshold)
    if unnamed:
        found.notices.append(SYNTHETIC)
    return HistoryPage(found)


def _latest_investigation(store: Store) -> str:
    for entry in reversed(store.entries):
        if entry.header.details.explains or entry.header.details.search:
            return entry.name
    return "latest"


def _start(store: Any, no_run: bool) -> tuple[Store, bool]:
    """The store, and whether the parameters name nothing at all."""
    if shell := get_ipython():
        parameters.refuse_unknown(shell.user_ns.get("In", []))
    if store is not None or os.environ.get("PERFKIT_STORE"):
        return Store(None if store is None else str(store)), False
    # JupyterLab starts a kernel in the notebook's folder.
    for folder in (Path("data"), Path("../data")):
        if folder.is_dir():
            return Store(folder), no_run
    return Store(EXAMPLES), no_run
