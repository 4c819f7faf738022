"""Find PyTorch performance regressions, and tell the real ones from noise."""

from __future__ import annotations

import functools
import importlib
from typing import Any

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
            return _checked(getattr(importlib.import_module(f"perfkit.{module}"), name))
    raise AttributeError(f"module 'perfkit' has no attribute {name!r}")


@functools.cache
def _checked(member: Any) -> Any:
    """A class as it is; a function with its keywords checked."""
    from perfkit.calling import public

    return member if isinstance(member, type) else public(member, "perfkit")


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext perfkit` gives the cell magic `%%perfkit`."""
    from perfkit.notebook.magic import perfkit_magic

    shell.register_magic_function(perfkit_magic, "cell", "perfkit")


def __dir__() -> list[str]:
    return __all__ + _MODULES
