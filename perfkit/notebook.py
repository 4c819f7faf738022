"""Where a notebook starts: check its parameters, find its runs, and return the page that its cells show."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from IPython import get_ipython

from perfkit import selection
from perfkit.render import parameters
from perfkit.render.page import Page
from perfkit.store import Store

_PACKAGE = Path(__file__).parent
# In the package when it was installed from a wheel, beside it in a checkout.
EXAMPLES = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent / "data"


def page(baseline: Any = None, target: Any = None, store: Any = None, *, example: str, **thresholds: Any) -> Page:
    """With no `target`: the latest run that shares cases with `baseline`; with neither, `example`."""
    if shell := get_ipython():
        parameters.refuse_unknown(shell.user_ns.get("In", []))
    if store is None and not os.environ.get("PERFKIT_STORE"):  # JupyterLab starts a kernel in the notebook's folder
        store = next((folder for folder in (Path("data"), Path("../data")) if folder.is_dir()), EXAMPLES)
        if baseline is None and target is None:
            store, target = EXAMPLES, example
    opened = Store(None if store is None else str(store))
    if target is None:
        target = "latest" if baseline is None else selection.newest_like(baseline, opened)
    runs = (target,) if baseline is None else (baseline, target)
    return Page(selection.compare(*runs, store=opened.path, **thresholds))
