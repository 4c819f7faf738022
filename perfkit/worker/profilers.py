"""Where a step's time goes: by operator, by Python function and by oneDNN kernel. Every figure is for one call."""

from __future__ import annotations

import contextlib
import cProfile
import ctypes
import json
import os
import re
import sysconfig
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter, process_time
from typing import Any, Callable

import torch

from . import INSIDE
from .stopwatch import Stopwatch

# Ranges that only hold other work. The operators directly inside them are the ones that count.
_SCOPES = re.compile(
    r"Torch-Compiled Region|CompiledFunction|## Call CompiledFxGraph|autograd::engine|Optimizer\.|ProfilerStep|"
    r"AOTDispatcher|Pregraph|forward$"
)
_STEP = "ProfilerStep"
_BUILT_IN = re.compile(r"<built-in method (?P<function>.*)>|<method '(?P<method>\w+)' of '(?P<type>.*)' objects>")
_RESUMED = re.compile(r"(?:torch_dynamo_resume_in_|<resume in )+(\w+?)(?:_at_\d+|>)+")  # after a graph break

Times = dict[str, list[Any]]  # a name -> its seconds, its number of calls, and whatever else is known of it


class Profilers:
    """`step` makes `calls_in_step` calls of the workload."""

    def __init__(self, step: Callable[[], Any], calls_in_step: int, device: str) -> None:
        self.step = step
        self.calls_in_step = calls_in_step
        self.gpu = device.startswith("cuda")

    def run(self, steps: int) -> None:
        for _ in range(steps):
            self.step()
        if self.gpu:
            torch.cuda.synchronize()

    def clocks(self, steps: int) -> dict[str, float]:
        """With no profiler running. The CPU time is that of all threads."""
        calls = steps * self.calls_in_step
        stopwatch, cpu = Stopwatch(), process_time()
        self.run(steps)
        reading = stopwatch.read()
        wall = reading.wall if self.gpu else reading.alone or reading.wall
        return {"wall": wall / calls, "cpu": (process_time() - cpu) / calls}

    def operators(self, steps: int, trace: bool) -> dict[str, Any]:
        """Each outermost operator or kernel, and under `inner` what it calls in turn.

        On a CPU they are those of the quickest step, since the profiler's clock runs on while another program does.
        """
        activities = [torch.profiler.ProfilerActivity.CPU]
        if self.gpu:
            activities.append(torch.profiler.ProfilerActivity.CUDA)
        with torch.profiler.profile(activities=activities, record_shapes=trace) as profiler:
            start = perf_counter()
            for _ in range(steps):
                with torch.profiler.record_function(_STEP):
                    self.step()
            if self.gpu:
                torch.cuda.synchronize()
            seconds = perf_counter() - start
        if self.gpu:
            calls = steps * self.calls_in_step
            found = {"seconds": seconds / calls, "operators": device_times(profiler.events(), calls), "inner": {}}
        else:
            found = _quickest_step(profiler.events(), self.calls_in_step)
        return found | {"trace": _chrome_trace(profiler) if trace else ""}

    def functions(self, steps: int) -> Times:
        """`file:function` -> its own seconds, its calls, whose code it is, and the function that calls it most."""
        calls = steps * self.calls_in_step
        profiler = cProfile.Profile()
        try:
            profiler.enable()
        except ValueError:  # the workload runs a profiler of its own
            return {}
        self.run(steps)
        profiler.disable()
        found: Times = {}
        callers: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for entry in profiler.getstats():
            name, origin = _identify(entry.code)
            times = found.setdefault(name, [0.0, 0.0, origin])
            times[0] += entry.inlinetime / calls
            times[1] += entry.callcount / calls
            for called in entry.calls or ():
                callers[_identify(called.code)[0]][name] += called.totaltime
        for name, times in found.items():
            times.append(max(callers[name], key=callers[name].__getitem__, default=""))
        return found

    def onednn(self) -> Times:
        """`primitive problem` -> its seconds, its calls, and the kernel that oneDNN chose, as ONEDNN_VERBOSE says."""
        mkldnn = torch.backends.mkldnn
        if self.gpu or not (mkldnn.is_available() and hasattr(mkldnn, "verbose")):
            return {}
        with _captured_output() as lines, mkldnn.verbose(mkldnn.VERBOSE_ON):
            self.run(1)
        found: Times = {}
        for line in lines:
            fields = line.partition(",exec,")[2].split(",")
            if line.startswith(("onednn_verbose", "dnnl_verbose")) and len(fields) > 5:
                _, primitive, kernel, *_, problem, milliseconds = fields
                with contextlib.suppress(ValueError):  # the workload printed into the line
                    seconds = float(milliseconds) * 1e-3
                    times = found.setdefault(f"{primitive} {problem}", [0.0, 0.0, kernel])
                    times[0] += seconds / self.calls_in_step
                    times[1] += 1 / self.calls_in_step
        return found


def _quickest_step(events: list[Any], calls: int) -> dict[str, Any]:
    """`calls` is the number of calls in a step."""
    steps = [event.time_range for event in events if event.name == _STEP]
    if not steps:  # the workload runs a profiler of its own
        return {"seconds": 0.0, "operators": {}, "inner": {}}
    step = min(steps, key=lambda span: span.elapsed_us())
    outermost: Times = defaultdict(lambda: [0.0, 0.0])
    inner: Times = defaultdict(lambda: [0.0, 0.0])
    for event in events:
        if step.start <= event.time_range.start < step.end and not _SCOPES.match(event.name):
            path = _path(event)
            times = (inner if len(path) > 1 else outermost)[INSIDE.join(path)]
            times[0] += event.time_range.elapsed_us() * 1e-6 / calls
            times[1] += 1 / calls
    return {"seconds": step.elapsed_us() * 1e-6 / calls, "operators": outermost, "inner": inner}


def device_times(events: list[Any], calls: int) -> Times:
    """A kernel counts for the outermost ATen operator that launched it. Any other goes by its own name."""
    found: Times = defaultdict(lambda: [0.0, 0.0])

    def add(name: str, microseconds: float, launches: int) -> None:
        found[name][0] += microseconds * 1e-6 / calls
        found[name][1] += launches / calls

    for event in events:
        if str(event.device_type).endswith("CUDA"):
            if not (_SCOPES.match(event.name) or getattr(event, "is_user_annotation", False)):
                add(event.name, event.time_range.elapsed_us(), 1)
        elif path := [name for name in _path(event) if "::" in name]:
            add(path[0], 0.0, int(path == [event.name]))
            for kernel in event.kernels:
                add(path[0], kernel.duration, 0)
                add(kernel.name, -kernel.duration, -1)
    return {name: times for name, times in found.items() if times[0] > 1e-9 and times[1] > 1e-9}


def _path(event: Any) -> list[str]:
    """The operators that it runs within, from the outermost down to itself."""
    names = []
    while event is not None:
        if not _SCOPES.match(event.name):
            names.append(event.name)
        event = event.cpu_parent
    return names[::-1]


def _chrome_trace(profiler: Any) -> str:
    """Only the events: the rest of the file names this machine and its folders."""
    with contextlib.suppress(OSError, ValueError), tempfile.TemporaryDirectory() as folder:
        profiler.export_chrome_trace(f"{folder}/trace.json")
        events = json.loads(Path(folder, "trace.json").read_text())["traceEvents"]
        return json.dumps({"traceEvents": events}, separators=(",", ":"))
    return ""


def _identify(code: Any) -> tuple[str, str]:
    """A function's name without lines, folders or hashes, so that another build gives the same; and its origin."""
    if isinstance(code, str):
        parts = _BUILT_IN.fullmatch(code)
        name = (parts["function"] or f"{parts['type']}.{parts['method']}") if parts else code
        name = re.sub(r"^[a-z0-9]{40,}\b", "<generated>", name).removeprefix("builtins.").rstrip(".")
        return f":{name}", "built-in"
    function = _RESUMED.sub(r"\1", code.co_name)
    file, origin = _place(code.co_filename)
    return f"{file}:{function}", origin


def _place(file: str) -> tuple[str, str]:
    path = Path(file)
    torch_folder = Path(torch.__file__).parent
    if file.startswith("<eval_with_key>") or re.fullmatch(r"[a-z0-9]{40,}", path.stem):
        return "<generated>", "generated"
    if file.startswith(("<statement", "<setup")):
        return re.sub(r" \d+", "", file), "user"
    if path.is_relative_to(torch_folder):
        return str(path.relative_to(torch_folder.parent)), "library"
    if path.parent == Path(__file__).parent:
        return "perfkit", "python"
    if "-packages/" in file:
        return file.rpartition("-packages/")[2], "library"
    if file.startswith("<") or path.is_relative_to(sysconfig.get_path("stdlib")):
        return path.name, "python"
    return (f"{path.parent.name}/{path.name}" if path.stem == "__init__" else path.name), "user"


@contextlib.contextmanager
def _captured_output() -> Iterator[list[str]]:
    """The lines that C code writes to standard output. The list is filled when the block ends."""
    lines: list[str] = []
    with tempfile.TemporaryFile() as file:
        before = os.dup(1)
        os.dup2(file.fileno(), 1)
        try:
            yield lines
        finally:
            ctypes.CDLL(None).fflush(None)
            os.dup2(before, 1)
            os.close(before)
        file.seek(0)
        lines += file.read().decode(errors="replace").splitlines()
