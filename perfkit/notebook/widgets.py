"""The lists from which runs are picked in JupyterLab."""

from __future__ import annotations

import contextlib
import glob
from typing import Any

from IPython import get_ipython
from IPython.display import display

from perfkit import api
from perfkit.comparison.narrowing import Only
from perfkit.errors import PerfkitError, choose
from perfkit.reporting.markup import one_line
from perfkit.reporting.styling import style
from perfkit.store import Store, StoreLike

PICKERS = ("baseline", "target", "runs", "suite")
RECENT = 20  # runs whose suites are offered
_NEXT = "To show your choice, use Run > Run Selected Cell and All Below in the next cell. Run All discards it."


def pickers(*names: str, store: StoreLike = None, among: list[str] | None = None) -> Any:
    """Show the store's runs, or those `among` them, and a list for each of `baseline`, `target`, `runs` and `suite`.

    A choice sets the notebook's variable of that name, and for a suite `only`.
    """
    import ipywidgets

    variables = get_ipython().user_ns
    runs = api.runs(store=store)
    if among is not None:
        runs = runs[runs["name"].isin(among)]
    display(style(runs.iloc[::-1].reset_index(drop=True)))
    oldest_first = [(one_line(name), name) for name in runs["name"][runs["cases"] != ""]]
    hint = ipywidgets.Label()

    def picked(change: Any) -> None:
        name = change.owner.description.lower()
        if name == "suite":
            only = Only.parse(variables.get("only")).globs | {"suite": [glob.escape(change.new)]}
            variables["only"] = {key: globs for key, globs in only.items() if globs != [""]} or None
        else:
            variables[name] = (list(change.new) if name == "runs" else change.new) or None
        hint.value = _NEXT

    lists = []
    for name in names:
        given = variables.get(name) if isinstance(variables.get(name), str) else ""
        kind, options = ipywidgets.Dropdown, [(given or "the default", given), *oldest_first[::-1]]
        if choose("A picker", name, PICKERS) == "runs":  # the oldest that is picked is the baseline
            kind, options = ipywidgets.SelectMultiple, oldest_first
        elif name == "suite":
            options = [("all", ""), *((one_line(suite), suite) for suite in _suites(Store(store)))]
        elif name == "baseline":
            options.insert(1, ("rolling", "rolling"))
        lists.append(kind(options=options, description=name.capitalize(), layout={"width": "max-content"}))
        lists[-1].observe(picked, "value")
    return ipywidgets.VBox([ipywidgets.HBox(lists, layout={"flex_flow": "row wrap"}), hint])


def _suites(store: Store) -> list[str]:
    """A run that cannot be opened is reported where it is used."""
    suites = set()
    for entry in store.entries[-RECENT:]:
        with contextlib.suppress(PerfkitError):
            suites |= {case.suite for case in entry.cases()}
    return sorted(suites - {""})
