"""Compile one case cold on both sides, and profile the two in alternating blocks."""

from __future__ import annotations

import functools
import json
import statistics
from collections.abc import Callable
from typing import Any

from perfkit.diagnosis.side_profile import OperatorTime
from perfkit.errors import PerfkitError
from perfkit.measuring import startup
from perfkit.measuring.plan import Plan, title_of
from perfkit.measuring.trial import Restart, Trial
from perfkit.measuring.workers import LONGEST_REASON, Worker
from perfkit.privacy import redact, without_folders

ROUNDS = 12  # each profiles one block of calls on each side
TRACE_ROUND = 1  # the single call of the trace. Round 0 pays for starting the profiler, and the later ones are timed
BLOCK = 0.03  # seconds
MOST_CALLS = 20  # in a block
SLOW = 0.5  # seconds in a call past which fewer rounds must do


def inspect(plan: Plan, backend: str) -> list[dict[str, str]]:
    """For each side, the files that its run keeps: `inspection.json`, and `trace.json` if it could be profiled."""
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
                        calls = 1 if tracing else min(max(1, round(BLOCK / slowest)), MOST_CALLS)
                        blocks[worker].append(worker.call("profile", backend=reference, calls=calls, trace=tracing))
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
    timed = blocks[TRACE_ROUND + 1 :]
    names = dict.fromkeys(name for block in timed for name in block["operators"])
    seen["operators"] = {name: _median_time(name, timed) for name in names}
    seen["outside"] = None
    if timed:
        seen["outside"] = max(statistics.median(_seconds_outside(block) for block in timed), 0.0)
    hide = functools.cache(lambda text: redact(text, worker.env))
    for name in ("graph_breaks", "recompiles"):
        if name in seen:
            seen[name] = [hide(reason)[:LONGEST_REASON] for reason in seen[name]]
    shared = _with_texts(seen, hide)
    if "code" in seen:
        shared["code"] = [redact(source, worker.env, only_long=True) for source in seen["code"]]
    files = {"inspection.json": json.dumps(shared)}
    if timed and blocks[TRACE_ROUND]["trace"]:
        trace = _with_texts(json.loads(blocks[TRACE_ROUND]["trace"]), lambda text: without_folders(hide(text)))
        files["trace.json"] = json.dumps(trace, separators=(",", ":"))
    return files


def _with_texts(document: Any, change: Callable[[str], str]) -> Any:
    """A JSON document with each of its texts changed. Its numbers must stay, whatever a variable's value is."""
    if isinstance(document, dict):
        return {name: _with_texts(value, change) for name, value in document.items()}
    if isinstance(document, (list, tuple)):
        return [_with_texts(item, change) for item in document]
    return change(document) if isinstance(document, str) else document


def _median_time(operator: str, blocks: list[dict[str, Any]]) -> OperatorTime:
    times = [OperatorTime(*block["operators"].get(operator, (0, 0))) for block in blocks]
    return OperatorTime(
        seconds=statistics.median(time.seconds for time in times),
        calls=statistics.median(time.calls for time in times),
    )


def _seconds_outside(block: dict[str, Any]) -> float:
    return float(block["seconds"] - sum(seconds for seconds, _ in block["operators"].values()))
