"""Ask the build under test what it can do. PyTorch both adds and removes things, so a version number cannot say."""

from __future__ import annotations

import importlib
import sys
from typing import Any, Callable

from . import Refusal

GRAPH_COUNTS = ("graphs", "operators", "graph_breaks")
DYNAMO_COUNTERS = "torch._dynamo.utils.counters"
FRAME_COUNTER = "torch._dynamo.convert_frame.FRAME_COMPILE_COUNTER"


class Unsupported(Refusal):
    """The build lacks something that a backend or `explain` needs."""

    def __init__(self, reason: str) -> None:
        super().__init__("unsupported", reason)


def has(name: str) -> bool:
    """Whether a dotted name such as `torch.jit.script` exists. Modules on the way to it are imported."""
    first, *rest = name.split(".")
    found = importlib.import_module(first)
    for part in rest:
        if hasattr(found, part):
            found = getattr(found, part)
        elif hasattr(found, "__path__"):
            try:
                found = importlib.import_module(f"{found.__name__}.{part}")
            except ImportError:
                return False
        else:
            return False
    return True


def require(purpose: str, *names: str) -> None:
    for name in names:
        if not has(name):
            raise Unsupported(_lacks(name, purpose))


def _lacks(name: str, purpose: str) -> str:
    return f"this build of PyTorch has no {name}, which {purpose} needs"


def require_mode(mode: str) -> None:
    if not has("torch._inductor.list_mode_options"):
        return  # torch.compile will judge the mode itself
    modes = importlib.import_module("torch._inductor").list_mode_options()
    if mode not in modes:
        raise Unsupported(f"this build of PyTorch has no torch.compile mode {mode}, only {', '.join(modes)}")


def cache_clearer() -> Callable[[], Any] | None:
    """The function that empties Inductor's caches in memory, if Inductor is loaded and has one."""
    utils = sys.modules.get("torch._inductor.utils")
    return getattr(utils, "clear_caches", None) or getattr(utils, "clear_inductor_caches", None)


def _can_compile_cold() -> bool:
    """Early builds remember their first cache folder, and keep the kernels that they have loaded for good."""
    cache_dir = getattr(sys.modules.get("torch._inductor.utils"), "cache_dir", None)
    memoised = hasattr(cache_dir, "cache_clear")
    return not memoised and cache_clearer() is not None


def unsupported_metrics(uses_dynamo: bool, uses_inductor: bool) -> dict[str, str]:
    """Each metric that this build cannot give for a backend that has just compiled, with the reason."""
    reasons = {}
    if uses_inductor and not _can_compile_cold():
        reasons["compile_latency"] = "this build of PyTorch cannot empty Inductor's caches, so no compilation is cold"
    if uses_dynamo and not has(DYNAMO_COUNTERS):
        for metric in GRAPH_COUNTS:
            reasons[metric] = _lacks(DYNAMO_COUNTERS, "counting graphs")
    if uses_dynamo and not has(FRAME_COUNTER):
        reasons["recompiles"] = _lacks(FRAME_COUNTER, "noticing a recompilation")
    return reasons
