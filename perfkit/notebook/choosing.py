"""Which runs a notebook's parameters mean. With none given, each notebook shows a tracked example."""

from __future__ import annotations

import ast
import itertools
import os
from dataclasses import replace
from typing import Any

from IPython import get_ipython

from perfkit import api
from perfkit.errors import PerfkitError
from perfkit.records import Notice
from perfkit.reporting.parameters import NAMING, defaults, require_known
from perfkit.shipped import EXAMPLES
from perfkit.store import Store, StoreLike

EXAMPLE_HISTORY = EXAMPLES / "example-history.csv"
EXAMPLE_RUNS = 4  # of the example history, to stand side by side
SYNTHETIC = Notice("synthetic", "This example is synthetic: random numbers with planted changes. Nothing was measured.")


def check_parameters() -> None:
    """Refuse a name that papermill was given by mistake. It only warns, and would report on the wrong runs."""
    shell = get_ipython()
    if shell is None or shell.parent_header.get("content", {}).get("allow_stdin", True):
        return  # someone can type, so a cell that looks like papermill's is their own
    for declaring, injected in itertools.pairwise(shell.user_ns["In"]):
        if injected.startswith("# Parameters\n") and NAMING & (declared := defaults(ast.parse(declaring))).keys():
            require_known(defaults(ast.parse(injected)), declared)


def choose_runs(baseline: Any, target: Any, store: StoreLike, example: str = "example-inductor") -> list[Any]:
    """The arguments of `perfkit.compare`.

    With no `target`, that is the latest run with the baseline's cases. With no `baseline` either, it is the latest run
    of a store that is named, or else the example.
    """
    if target is None and baseline is not None:
        target = api.finder(store).newest_like(baseline)
    elif target is None:
        target = "latest" if _is_named(store) else EXAMPLES / example
    return [target] if baseline is None else [baseline, target]


def choose_several(runs: Any) -> list[Any]:
    """`runs`, or else some nights of the synthetic example."""
    if runs is None:
        nights = api.read([str(EXAMPLE_HISTORY)])
        first, *later = (nights[place * (len(nights) - 1) // (EXAMPLE_RUNS - 1)] for place in range(EXAMPLE_RUNS))
        return [replace(first, notices=(SYNTHETIC,)), *later]
    if not isinstance(runs, (list, tuple)) or len(runs) < 2:
        raise PerfkitError(f'`runs` cannot be {runs!r}. Give a list of two or more, such as ["monday", "tuesday"].')
    return list(runs)


def choose_history(target: Any, store: StoreLike) -> Any:
    """The source of `perfkit.history`. With no `target` and no store, the synthetic example."""
    return EXAMPLE_HISTORY if target is None and not _is_named(store) else target


def choose_investigation(target: Any, store: StoreLike) -> Any:
    """`target`, or else the latest explanation or bisection of a store that is named, or else the example."""
    if target is not None:
        return target
    if not _is_named(store):
        return EXAMPLES / "example-explanation"
    if not (names := investigations(store)):
        raise PerfkitError(f"{Store(store).path} has no run of `perfkit explain` or `perfkit bisect`. Make one first.")
    return names[-1]


def investigations(store: StoreLike) -> list[str]:
    """The names of the store's explanations and bisections, oldest first."""
    runs = (entry.header for entry in Store(store).entries)
    return [run.name for run in runs if run.details.explains or run.details.search]


def _is_named(store: StoreLike) -> bool:
    return store is not None or bool(os.environ.get("PERFKIT_STORE"))
