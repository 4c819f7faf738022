"""Find PyTorch performance regressions, and tell the real ones from noise."""

from __future__ import annotations

import importlib
from typing import Any

__version__ = "0.1.0"

# Imported on first use, so that `perfkit --help` does not wait for pandas.
_PUBLIC = {
    "errors": ["PerfkitError"],
    "records": ["Run"],
    "analyse.results": ["Comparison"],
    "analyse.changes": ["find_steps"],
    "analyse.history": ["History"],
    "verbs.selection": ["load", "import_runs", "runs", "compare"],
    "verbs.measuring": ["run", "ab", "confirm", "cases", "workloads"],
    "verbs.executing": ["merge"],
    "verbs.tracking": ["history", "mark_bad", "ledger", "accept"],
    "verbs.nightly": ["nightly"],
    "verbs.bisecting": ["bisect"],
    "verbs.explaining": ["explain"],
    "verbs.sharing": ["report", "history_report", "export"],
    "verbs.starting": ["demo", "init"],
    "render.formats": ["write"],
}
__all__ = [name for names in _PUBLIC.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _PUBLIC.items():
        if name in names:
            return getattr(importlib.import_module(f"perfkit.{module}"), name)
    raise AttributeError(f"module 'perfkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
