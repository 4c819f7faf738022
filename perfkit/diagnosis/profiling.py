"""Compile one case cold on both sides, and profile the two in alternating blocks."""

from __future__ import annotations

import functools
import json
import statistics
from collections.abc import Callable
from typing import Any

from perfkit.diagnosis import traces
from perfkit.errors import PerfkitError
from perfkit.measuring import startup
from perfkit.measuring.plan import Plan, title_of
from perfkit.measuring.trial import Restart, Trial
from perfkit.measuring.workers import LONGEST_REASON, Worker
from perfkit.privacy import redact, without_folders

ROUNDS = 12  # each profiles one block of calls on each side
TRACE_ROUND = 1  # the single call of the trace. Round 0 pays for starting the profiler, and the later ones are timed
BLOCK = 0.03  # seconds
MOST_CALLS = 20  # in a block under a profiler
SLOW = 0.5  # seconds in a call past which fewer rounds must do


def inspect(plan: Plan, backend: str) -> list[dict[str, str]]:
    """For each side, the files that its run keeps: `inspection.json`, and the traces that could be taken."""
    with startup.scratch_folder() as scratch, startup.fresh_workers(plan, scratch) as workers:
        for worker in workers:
            startup.describe(plan, worker)
        startup.warm_toolchain(plan, workers)
        return _Inspection(plan.recipes[0], workers, plan).look(backend)


class _Inspection(Trial):
    def look(self, backend: str) -> list[dict[str, str]]:
        reference = self.recipe.backends[backend]
        seen: dict[Worker, dict[str, Any]] = {worker: {} for worker in self.workers}
        blocks: dict[Worker, list[dict[str, Any]]] = {worker: [] for worker in self.workers}
        try:
            self._load(inspecting=True)
            self._require_loaded()
            opening = self._compile(cold=True)
            for worker in self._sides(backend):
                with self._asking(worker, backend):
                    seen[worker] = worker.call("inspect", backend=reference)
                    seen[worker]["compile_seconds"] = opening[worker, backend]["seconds"]
            # A step that recompiles on every call has no steady time to divide up.
            recompiling = any(found.get("recompiling") for found in seen.values())
            steady = {} if recompiling else self._warm_up()
            slowest = max(steady.values(), default=0.0)
            rounds = ROUNDS if slowest < SLOW else ROUNDS // 3
            if not steady:
                rounds = 0
            for number in range(rounds):
                tracing = number == TRACE_ROUND
                for worker in self._sides(backend):
                    with self._asking(worker, backend):
                        steps = max(1, round(BLOCK / steady[worker, backend]))
                        profiled = 1 if tracing else min(max(1, round(BLOCK / slowest)), MOST_CALLS)
                        block = worker.call("profile", backend=reference, steps=steps, profiled=profiled, trace=tracing)
                        blocks[worker].append(block)
        except Restart:
            pass  # the paired timing will say what became of it
        finally:
            for worker in self.workers:
                worker.end()
        for worker, failed in self.failures.items():
            if failed:
                seen[worker]["problem"] = failed[0]["reason"]
        return [_files(seen[worker], blocks[worker], worker) for worker in self.workers]

    def _require_loaded(self) -> None:
        """Without the baseline there is nothing to explain a change from. A target that newly crashes is a result."""
        for side, worker in zip(("baseline", "target"), self.workers, strict=True):
            for failure in self.failures[worker]:
                if side == "baseline" or failure["status"] == "not_installed":
                    raise PerfkitError(
                        f"The {side} cannot build {title_of(self.recipe)} in {worker.executable}: "
                        f"{failure['reason'].rstrip('.')}. Fix that, or name another build with --{side}-python."
                    )


def _files(seen: dict[str, Any], blocks: list[dict[str, Any]], worker: Worker) -> dict[str, str]:
    hide = functools.cache(lambda text: redact(text, worker.env))

    def hide_in_code(text: str) -> str:
        return redact(text, worker.env, only_long=True)

    files = {}
    if log := seen.pop("log", ""):
        files[traces.TORCH_TRACE] = traces.rewritten_log(log, lambda text: without_folders(hide_in_code(text)))
    timed = blocks[TRACE_ROUND + 1 :]
    seen |= _summary(timed) if timed else {"operators": {}, "outside": None}
    if timed and blocks[TRACE_ROUND]["trace"]:
        trace = json.loads(blocks[TRACE_ROUND]["trace"])
        seen["inputs"] = traces.inputs(trace)
        trace = _with_texts(trace, lambda text: without_folders(hide(text)))
        files["trace.json"] = json.dumps(trace, separators=(",", ":"))
    for name in ("graph_breaks", "recompiles"):
        if name in seen:
            seen[name] = [hide(reason)[:LONGEST_REASON] for reason in seen[name]]
    code = {name: seen.pop(name) for name in ("code", "functions", "onednn", "inputs") if name in seen}
    return files | {"inspection.json": json.dumps(_with_texts(seen, hide) | _with_texts(code, hide_in_code))}


def _summary(blocks: list[dict[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {clock: statistics.median(block[clock] for block in blocks) for clock in ("wall", "cpu")}
    for kind in ("operators", "inner", "functions", "onednn"):
        found[kind] = _median_times([block[kind] for block in blocks])
    for name, times in found["operators"].items():
        times.append([block["operators"].get(name, [0.0])[0] for block in blocks])
    # What the profiler itself costs lies outside the operators, and differs between builds. So it is left out.
    under_profiler = [block["seconds"] - _in_operators(block) for block in blocks]
    without_profiler = found["wall"] - min(map(_in_operators, blocks))
    usual = statistics.median(under_profiler)
    outside = max(min(usual, without_profiler), 0.0)
    if outside:
        found["outside_rounds"] = [seconds * outside / usual for seconds in under_profiler]
    return found | {"outside": outside}


def _with_texts(document: Any, change: Callable[[str], str]) -> Any:
    """A JSON document with each of its texts changed. Its numbers must stay, whatever a variable's value is."""
    if isinstance(document, dict):
        return {name: _with_texts(value, change) for name, value in document.items()}
    if isinstance(document, (list, tuple)):
        return [_with_texts(item, change) for item in document]
    return change(document) if isinstance(document, str) else document


def _median_times(blocks: list[dict[str, list[Any]]]) -> dict[str, list[Any]]:
    """Each name's median seconds and calls, and then whatever else the last block that has it says."""
    found = {}
    for name, (_, _, *rest) in {name: times for block in blocks for name, times in block.items()}.items():
        seconds, calls = zip(*(block.get(name, [0, 0])[:2] for block in blocks), strict=True)
        if statistics.median(calls):
            found[name] = [statistics.median(seconds), statistics.median(calls), *rest]
    return found


def _in_operators(block: dict[str, Any]) -> float:
    return float(sum(seconds for seconds, _ in block["operators"].values()))
