"""Compile one case cold on both sides, and profile the two in alternating blocks."""

from __future__ import annotations

import json
import statistics
from typing import Any

from perfkit.measuring import startup
from perfkit.measuring.plan import Plan
from perfkit.measuring.redact import redact
from perfkit.measuring.trial import Restart, Trial
from perfkit.measuring.workers import Worker

ROUNDS, BLOCK, MOST_CALLS = 12, 0.03, 20  # BLOCK is in seconds
SLOW = 0.5  # seconds in a call past which fewer rounds must do


def inspect(plan: Plan, backend: str) -> list[dict[str, str]]:
    """For each side, the files that its run keeps: `inspection.json`, and `trace.json` if it could be profiled."""
    with startup.scratch_folder() as scratch, startup.fresh_workers(plan, scratch) as workers:
        for worker in workers:
            startup.describe(plan, worker)
        startup.warm_toolchain(plan, workers)
        return _Inspection(plan.recipes[0], workers, [[backend] for _ in workers], plan).look(backend)


class _Inspection(Trial):
    def look(self, backend: str) -> list[dict[str, str]]:
        reference = self.recipe.backends[backend]
        seen: dict[Worker, dict[str, Any]] = {worker: {} for worker in self.workers}
        blocks: dict[Worker, list[dict[str, Any]]] = {worker: [] for worker in self.workers}
        try:
            self._load(inspecting=True)
            opening = self._compile(cold=True)
            for worker in self._sides(backend):
                with self._asking(worker, backend):
                    seen[worker] = worker.call("inspect", backend=reference)
                    seen[worker]["compile_seconds"] = opening[worker, backend]["seconds"]
            # A step that recompiles on every call has no steady time to divide up.
            steady = {} if any(found.get("recompiling") for found in seen.values()) else self._warm_up()
            slowest = max(steady.values(), default=0.0)
            for number in range(0 if not steady else ROUNDS if slowest < SLOW else ROUNDS // 3):
                for worker in self._sides(backend):
                    with self._asking(worker, backend):
                        calls = 1 if number == 1 else min(max(1, round(BLOCK / slowest)), MOST_CALLS)
                        blocks[worker].append(worker.call("profile", backend=reference, calls=calls, trace=number == 1))
        except Restart:
            pass  # the paired timing will say what became of it
        finally:
            for worker in self.workers:
                worker.end()
        for worker, failed in self.failures.items():
            seen[worker] |= {"problem": failed[0]["reason"]} if failed else {}
        return [_files(seen[worker], blocks[worker], worker) for worker in self.workers]


def _files(seen: dict[str, Any], blocks: list[dict[str, Any]], worker: Worker) -> dict[str, str]:
    """The first block pays for starting the profiler, and the second is the single call of the trace."""
    timed = blocks[2:]
    names = dict.fromkeys(name for block in timed for name in block["operators"])
    seen["operators"] = {
        name: [statistics.median(block["operators"].get(name, (0, 0))[at] for block in timed) for at in (0, 1)]
        for name in names
    }
    rest = (block["seconds"] - sum(spent for spent, _ in block["operators"].values()) for block in timed)
    seen["outside"] = max(statistics.median(rest), 0.0) if timed else None
    files = {"inspection.json": json.dumps(seen), "trace.json": blocks[1]["trace"] if timed else ""}
    return {name: redact(text, worker.env) for name, text in files.items() if text}
