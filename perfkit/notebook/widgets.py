"""The drop-down lists that the notebooks have in JupyterLab."""

from __future__ import annotations

import contextlib
import glob
from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd
from IPython import get_ipython
from IPython.display import display
from matplotlib import pyplot

from perfkit import api
from perfkit.comparison.narrowing import Only
from perfkit.comparison.thresholds import GivenThresholds
from perfkit.errors import PerfkitError, choose
from perfkit.notebook import kernel, loading
from perfkit.notebook.sections import shown
from perfkit.reporting import drawing, pieces
from perfkit.reporting.markup import one_line
from perfkit.reporting.styling import style
from perfkit.store import Store

PICKERS = ("baseline", "target", "runs", "suite")
RECENT = 20  # runs whose suites are offered
_LAYOUT = {"width": "max-content", "max_width": "100%"}
_NEXT = "To show your choice, use Run > Run Selected Cell and All Below in the next cell. Run All discards your choice."


@kernel.starts_notebook
def pickers(*names: str) -> Any:
    """Show the store's runs, and a list for each of `baseline`, `target`, `runs` and `suite` that is named.

    A choice sets the notebook's parameter. From here on, long tables sort and filter.
    """
    import ipywidgets

    parameters = get_ipython().user_ns
    kernel.dress()
    kernel.make_tables_sortable()
    store = Store(loading.store_of(parameters.get("store")))
    runs = api.runs(store=store.path).iloc[::-1]
    display(shown(pieces.quiet(f"The runs in {store.path}, newest first:")), style(runs))

    lists = {choose("A picker", name, PICKERS): _list_for(name, parameters, store) for name in names}
    said = ipywidgets.HTML()

    def picked(name: str) -> None:
        value = lists[name].value
        if name == "suite":
            others = {key: globs for key, globs in Only.parse(parameters.get("only")).globs.items() if key != "suite"}
            parameters["only"] = others | ({"suite": [glob.escape(value)]} if value else {}) or None
        else:
            parameters[name] = (list(value) if name == "runs" else value) or None
        said.value = pieces.dressed(_preview(parameters, names) + pieces.quiet(_NEXT))

    for name, widget in lists.items():
        widget.observe(lambda _, name=name: picked(name), "value")
    return ipywidgets.VBox([ipywidgets.HBox(list(lists.values()), layout={"flex_flow": "row wrap"}), said])


def _list_for(name: str, parameters: Mapping[str, Any], store: Store) -> Any:
    import ipywidgets

    stored = [entry.name for entry in reversed(store.entries)]
    if name == "runs":
        # So the oldest that is picked is the baseline.
        oldest_first = [(one_line(run), run) for run in reversed(stored)]
        return ipywidgets.SelectMultiple(options=oldest_first, description="Runs", layout=_LAYOUT)
    if name == "suite":
        options = [("all", ""), *((one_line(suite), suite) for suite in _suites(parameters.get("target"), store))]
        return ipywidgets.Dropdown(options=options, description="Suite", layout=_LAYOUT)
    options = [("the default", ""), *((one_line(run), run) for run in stored)]
    if name == "baseline":
        options.insert(1, ("rolling", "rolling"))
    given = parameters.get(name)
    if isinstance(given, str) and given in stored:
        return ipywidgets.Dropdown(options=options, value=given, description=name.capitalize(), layout=_LAYOUT)
    if given is not None:
        options.insert(0, ("as in the parameters", given))
    return ipywidgets.Dropdown(options=options, description=name.capitalize(), layout=_LAYOUT)


def _suites(target: Any, store: Store) -> list[str]:
    """Those of the target and of the latest runs. A run that cannot be opened is reported where it is used."""
    cases = set()
    for entry in store.entries[-RECENT:]:
        with contextlib.suppress(PerfkitError):
            cases |= entry.cases()
    if target is not None:
        with contextlib.suppress(PerfkitError):
            cases |= api.load(target, store=store.path).cases()
    return sorted({case.suite for case in cases} - {""})


def _preview(parameters: Mapping[str, Any], names: tuple[str, ...]) -> str:
    """The headline of what was picked, where that is a comparison of two runs."""
    if "baseline" not in names or (parameters.get("baseline") is None and parameters.get("target") is None):
        return ""
    options = {name: parameters.get(name) for name in ("only", *GivenThresholds._fields)}
    try:
        result = loading.comparison(parameters["baseline"], parameters["target"], parameters.get("store"), "", options)
    except PerfkitError as error:
        return pieces.quiet(str(error))
    return pieces.heading(f"{result.target.name}: {result.headline()}")


def browse(label: str, options: Mapping[str, Any], show: Callable[[Any], Any]) -> Any:
    """A drop-down list of the names in `options`, above what `show` makes of the value: a frame, a Styler or Axes."""
    import ipywidgets

    if not options:
        return None
    values = list(options.values())
    numbered = [(one_line(name), place) for place, name in enumerate(options)]
    choice = ipywidgets.Dropdown(options=numbered, description=label, layout=_LAYOUT)
    below = ipywidgets.HTML()

    def refresh(*_: Any) -> None:
        below.value = static_html(show(values[choice.value]))

    choice.observe(refresh, "value")
    refresh()
    return ipywidgets.VBox([choice, below])


def static_html(thing: Any) -> str:
    """A frame, a Styler, Axes or anything else with HTML, as HTML that needs no script."""
    if isinstance(thing, pd.DataFrame):
        thing = style(thing)
    if hasattr(thing, "figure"):
        body = drawing.figure_html(thing.figure)
        pyplot.close(thing.figure)  # or the cell would show it too
        return pieces.dressed(body)
    return pieces.dressed("") if thing is None else thing._repr_html_()
