"""Find PyTorch performance regressions, and tell the real ones from noise."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # for editors and type checkers, which cannot follow `__getattr__`
    from perfkit import notebook as notebook
    from perfkit import plots as plots
    from perfkit.api import compare as compare
    from perfkit.api import import_runs as import_runs
    from perfkit.api import load as load
    from perfkit.api import report as report
    from perfkit.api import runs as runs
    from perfkit.bisection.bisecting import bisect as bisect
    from perfkit.comparison.results import Comparison as Comparison
    from perfkit.comparison.side_by_side import SideBySide as SideBySide
    from perfkit.diagnosis.explaining import explain as explain
    from perfkit.errors import PerfkitError as PerfkitError
    from perfkit.formats.writing import export as export
    from perfkit.formats.writing import write as write
    from perfkit.measuring.cache import cache as cache
    from perfkit.measuring.confirming import confirm as confirm
    from perfkit.measuring.demo import demo as demo
    from perfkit.measuring.executing import merge as merge
    from perfkit.measuring.measure import ab as ab
    from perfkit.measuring.measure import cases as cases
    from perfkit.measuring.measure import run as run
    from perfkit.measuring.measure import workloads as workloads
    from perfkit.nights.job import nightly as nightly
    from perfkit.nights.ledger_file import accept as accept
    from perfkit.nights.ledger_file import ledger as ledger
    from perfkit.records import Run as Run
    from perfkit.reporting.styling import style as style
    from perfkit.trends.changes import find_steps as find_steps
    from perfkit.trends.history import History as History
    from perfkit.trends.tracking import history as history
    from perfkit.trends.tracking import history_report as history_report
    from perfkit.trends.tracking import mark_bad as mark_bad
    from perfkit.workspace import init as init

__version__ = "0.1.0"

# Imported on first use, so that `perfkit --help` does not wait for pandas.
_PUBLIC = {
    "errors": ["PerfkitError"],
    "records": ["Run"],
    "comparison.results": ["Comparison"],
    "comparison.side_by_side": ["SideBySide"],
    "reporting.styling": ["style"],
    "trends.changes": ["find_steps"],
    "trends.history": ["History"],
    "api": ["load", "import_runs", "runs", "compare", "report"],
    "measuring.measure": ["run", "ab", "cases", "workloads"],
    "measuring.confirming": ["confirm"],
    "measuring.cache": ["cache"],
    "measuring.executing": ["merge"],
    "trends.tracking": ["history", "history_report", "mark_bad"],
    "nights.ledger_file": ["ledger", "accept"],
    "nights.job": ["nightly"],
    "bisection.bisecting": ["bisect"],
    "diagnosis.explaining": ["explain"],
    "measuring.demo": ["demo"],
    "workspace": ["init"],
    "formats.writing": ["write", "export"],
}
_MODULES = ["notebook", "plots"]
__all__ = [name for names in _PUBLIC.values() for name in names]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"perfkit.{name}")
    for module, names in _PUBLIC.items():
        if name in names:
            return getattr(importlib.import_module(f"perfkit.{module}"), name)
    raise AttributeError(f"module 'perfkit' has no attribute {name!r}")


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext perfkit` gives the cell magic `%%perfkit`."""
    from perfkit.notebook.magic import perfkit_magic

    shell.register_magic_function(perfkit_magic, "cell", "perfkit")


def __dir__() -> list[str]:
    return __all__ + _MODULES
