"""Look inside a compiled step: what Dynamo and Inductor made of it, and where its time goes."""

from __future__ import annotations

import contextlib
import json
import re
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from time import perf_counter
from typing import Any, Callable

import torch

from . import backends, capabilities

# Ranges that only hold other work. The operators directly inside them are the ones that count.
_SCOPES = re.compile(
    r"Torch-Compiled Region|CompiledFunction|## Call CompiledFxGraph|autograd::engine|Optimizer\.|ProfilerStep|"
    r"AOTDispatcher|Pregraph|forward$"
)
# Each phase of compiling is the time in one of Dynamo's timers, less that in the timers inside it.
_PHASES = {
    "Dynamo tracing": (["_compile.compile_inner"], ["OutputGraph.call_user_compiler"]),
    "AOTAutograd and graph passes": (
        ["OutputGraph.call_user_compiler", "compile_fx.<locals>.bw_compiler"],
        ["compile_fx_inner"],
    ),
    "Inductor lowering": (["compile_fx_inner"], ["GraphLowering.compile_to_module"]),
    "Inductor scheduling": (["Scheduler.__init__"], []),
    "code generation": (["GraphLowering.compile_to_module"], ["Scheduler.__init__", "PyCodeCache.load_by_key_path"]),
    "kernel compilation": (["PyCodeCache.load_by_key_path"], []),
}


def require_support(backend: str) -> None:
    """Without these, an explanation would say in good faith that nothing was compiled."""
    capabilities.require("`perfkit explain`", "torch.profiler.profile")
    if not backends.uses_dynamo(backend):
        return
    capabilities.require(
        "`perfkit explain`",
        capabilities.DYNAMO_COUNTERS,
        "torch._dynamo.utils.compilation_time_metrics",
        "torch._dynamo.utils.guard_failures",
    )
    if backends.is_inductor(backend):
        capabilities.require("`perfkit explain`", "torch._inductor.codecache.PyCodeCache.modules")


def forget() -> None:
    """Clear Dynamo's records of the toy models that primed the toolchain."""
    utils = sys.modules.get("torch._dynamo.utils")
    getattr(utils, "compilation_time_metrics", {}).clear()
    getattr(utils, "guard_failures", {}).clear()
    getattr(utils, "counters", {}).get("graph_break", {}).clear()


def phases() -> dict[str, float]:
    timers = getattr(sys.modules.get("torch._dynamo.utils"), "compilation_time_metrics", {})

    def total(names: list[str]) -> float:
        return sum(sum(timers.get(name, ())) for name in names)

    return {phase: max(total(outer) - total(inner), 0.0) for phase, (outer, inner) in _PHASES.items() if total(outer)}


def reasons() -> dict[str, list[str]]:
    """Why Dynamo broke the graph, and why it compiled again."""
    utils = sys.modules.get("torch._dynamo.utils")
    graph_breaks = []
    for text, times in getattr(utils, "counters", {}).get("graph_break", {}).items():
        graph_breaks += [_first_line(text)] * times
    recompiles = []
    for failures in getattr(utils, "guard_failures", {}).values():
        for failure in failures:
            line = _first_line(str(getattr(failure, "reason", failure)))
            guard = re.sub(r"^[\d/]+: ", "", line).split("  #")[0]
            if guard not in recompiles:
                recompiles.append(guard)
    return {"graph_breaks": graph_breaks, "recompiles": recompiles}


def _first_line(text: str) -> str:
    return text.strip().partition("\n")[0]


def generated(cache: str) -> list[str]:
    """The source of each module that Inductor wrote. Its C++ kernels are made to show in the profiler on the way."""
    codecache = sys.modules.get("torch._inductor.codecache")
    modules = getattr(getattr(codecache, "PyCodeCache", None), "modules", [])
    wrappers = {}  # by identity: a module is listed once for each time that it was loaded
    for module in modules:
        if module.__file__.startswith(cache) and hasattr(module, "call"):
            wrappers[id(module)] = module
    sources: list[str] = []
    for module in wrappers.values():
        text = Path(module.__file__).read_text()
        for name in re.findall(r"^(\w+) = async_compile\.cpp", text, re.MULTILINE):
            setattr(module, name, _announced(f"{len(sources)}/{name}", getattr(module, name)))
        sources.append(text)
    return sources


def _announced(name: str, kernel: Callable[..., Any]) -> Callable[..., Any]:
    announce = getattr(torch._C._profiler, "_RecordFunctionFast", torch.profiler.record_function)

    def call(*arguments: Any) -> Any:
        with announce(name):
            return kernel(*arguments)

    return call


def profile(step: Callable[[], Any], steps: int, calls_in_step: int, device: str, trace: bool) -> dict[str, Any]:
    """For one call: its seconds, and the seconds and count of each outermost operator or kernel."""
    calls = steps * calls_in_step
    gpu = device == "cuda"
    activities = [torch.profiler.ProfilerActivity.CPU]
    if gpu:
        activities.append(torch.profiler.ProfilerActivity.CUDA)
    with torch.profiler.profile(activities=activities) as profiler:
        start = perf_counter()
        for _ in range(steps):
            step()
        if gpu:
            torch.cuda.synchronize()
        seconds = perf_counter() - start
    operators: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
    for event in profiler.events():
        counted = _is_gpu_kernel(event) if gpu else _outermost(event)
        if counted:
            operators[event.name][0] += event.time_range.elapsed_us() * 1e-6 / calls
            operators[event.name][1] += 1 / calls
    return {"seconds": seconds / calls, "operators": operators, "trace": _trace(profiler) if trace else ""}


def _is_gpu_kernel(event: Any) -> bool:
    return str(event.device_type).endswith("CUDA") and not _SCOPES.match(event.name)


def _outermost(event: Any) -> bool:
    parent = event.cpu_parent
    while parent is not None and _SCOPES.match(parent.name):
        parent = parent.cpu_parent
    return parent is None and not _SCOPES.match(event.name)


def _trace(profiler: Any) -> str:
    """Only the events: the rest of the file names this machine and its folders."""
    with contextlib.suppress(OSError, ValueError), tempfile.TemporaryDirectory() as folder:
        profiler.export_chrome_trace(f"{folder}/trace.json")
        events = json.loads(Path(folder, "trace.json").read_text())["traceEvents"]
        return json.dumps({"traceEvents": events}, separators=(",", ":"))
    return ""
