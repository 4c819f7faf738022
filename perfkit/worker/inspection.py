"""Look inside a compiled step: what Dynamo and Inductor made of it."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path
from typing import Any, Callable

import torch

from . import DYNAMO, backends, capabilities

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


def settings() -> dict[str, Any]:
    """Dynamo's and Inductor's switches and numbers as they now stand, under the names that `--option` takes."""
    found = {}
    for prefix, module in ((DYNAMO, "torch._dynamo.config"), ("", "torch._inductor.config")):
        config = sys.modules.get(module)
        values = config.get_config_copy() if config and hasattr(config, "get_config_copy") else {}
        for name, value in values.items():
            is_word = isinstance(value, str) and re.fullmatch(r"[\w,-]{0,40}", value)  # and so no path
            if value is None or isinstance(value, (bool, int, float)) or is_word:
                found[prefix + name] = value
    return found


def start_trace_log(folder: Path) -> None:
    """As if TORCH_TRACE had been set from the start, but without what the toy models would have logged."""
    if capabilities.has("torch._logging._internal.LOG_TRACE_HANDLER"):
        os.environ["TORCH_TRACE"] = str(folder)
        torch._logging._internal.LOG_TRACE_HANDLER = None
        torch._logging._internal._init_logs()
        structured = sys.modules.get("torch._logging.structured")
        for written_once in ("INTERN_TABLE", "DUMPED_FILES"):
            getattr(structured, written_once, {}).clear()


def trace_log(folder: Path) -> str:
    return "".join(path.read_text(errors="replace") for path in sorted(folder.glob("*.log")))


def compile_errors() -> list[str]:
    """The first line of each error that has ended a compilation. Code that Dynamo does not support is no error."""
    compilations: Any = getattr(sys.modules.get("torch._dynamo.utils"), "get_compilation_metrics", list)()
    failed = [one for one in compilations if one.fail_type and "Unsupported" not in one.fail_type]
    return [" ".join(str(one.fail_reason).strip().splitlines()[:2]) for one in failed]
