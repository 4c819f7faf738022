"""Measure one case once: one fresh process for each side, timed in alternating blocks."""

from __future__ import annotations

import contextlib
import hashlib
import json
import random
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from perfkit.case import EAGER
from perfkit.details import Recipe
from perfkit.measuring.interpreters import cache_folder
from perfkit.measuring.plan import Plan, for_worker, needs_compiler
from perfkit.measuring.workers import START_TIMEOUT, Failure, Worker
from perfkit.metrics import SKIPPED, UNSUPPORTED

BLOCK = 0.004  # seconds in one sample: long against the timer, short against the machine's drift
SAMPLING = 0.16  # seconds of samples to aim for, for each backend and side
MIN_ROUNDS, MAX_ROUNDS = 6, 40
PROBE_EVERY = 4  # rounds

SampleRow = dict[str, Any]


class Restart(Exception):
    """A process died, and took the state of its other backends with it."""


class Trial:
    """`backends` names, for each worker, the backends still to be measured on that side."""

    def __init__(self, recipe: Recipe, workers: Sequence[Worker], backends: Sequence[list[str]], plan: Plan):
        self.recipe = recipe
        self.workers = list(workers)
        self.plan = plan
        self.alive = dict(zip(workers, map(list, backends), strict=True))
        self.failures: dict[Worker, list[SampleRow]] = {worker: [] for worker in workers}
        self.rows: dict[Worker, list[SampleRow]] = {}
        self.batch_sizes = dict.fromkeys(workers, "")
        self.random = random.Random()
        self.compile_seconds = 0.0

    def run(self, cold: bool, first: bool) -> list[list[SampleRow]]:
        """The rows of each side. With `cold`, compilation starts from an empty cache and is timed.

        What does not vary from one process to the next, graph counts and accuracy, is taken only in the `first`.
        """
        while True:
            self.rows = {worker: [] for worker in self.workers}
            try:
                self._load()
                opening = self._compile(cold)
                steady = self._warm_up()
                self._sample(steady)
                self._finish(opening, steady, cold, first)
                return [self._result(worker) for worker in self.workers]
            except Restart:
                continue
            finally:
                for worker in self.workers:
                    worker.end()

    def _result(self, worker: Worker) -> list[SampleRow]:
        kept = [row for row in self.rows[worker] if row["backend"] in ("", *self.alive[worker])]
        shared = {**self.recipe.case._asdict(), "batch_size": self.batch_sizes[worker]}
        return [shared | row for row in kept + self.failures[worker]]

    def _add(self, worker: Worker, backend: str, metric: str, value: float | None, **more: Any) -> None:
        if value is not None:
            self.rows[worker].append({"backend": backend, "metric": metric, "value": value, **more})

    def _add_supported(self, worker: Worker, backend: str, metrics: dict[str, float], reasons: dict[str, str]) -> None:
        """A metric that has one of `reasons` gets a status, since its figure would be false."""
        for metric, value in metrics.items():
            if metric in reasons:
                row = {"backend": backend, "metric": metric, "status": UNSUPPORTED, "reason": reasons[metric]}
                self.rows[worker].append(row)
            else:
                self._add(worker, backend, metric, value)

    @contextlib.contextmanager
    def _asking(self, worker: Worker, backend: str) -> Iterator[None]:
        """Turn a failure into a status for `backend`, or for all of them if it is the workload's own."""
        try:
            yield
        except Failure as failure:
            affected = list(self.alive[worker]) if backend == EAGER else [backend]
            for lost in affected:
                self.alive[worker].remove(lost)
                cause = {"status": failure.status, "reason": failure.reason}
                log = "" if failure.status in (SKIPPED, UNSUPPORTED) else failure.log
                self.failures[worker].append({"backend": lost, "metric": "latency", "log": log, **cause})
            if failure.fatal and self.alive[worker]:
                raise Restart from None
        finally:
            worker.suspend()

    def _sides(self, backend: str) -> list[Worker]:
        """The sides that still have `backend`, in random order."""
        sides = [worker for worker in self.workers if backend in self.alive[worker]]
        return self.random.sample(sides, len(sides))

    def _load(self, inspecting: bool = False) -> None:
        sides = [worker for worker in self.workers if self.alive[worker]]
        for worker in sides:
            worker.begin(self.plan.timeout)
            cores = worker.cores
            main_cores = cores[:1] if worker.pins_threads else cores
            asked = worker.env.get("OMP_NUM_THREADS", "")
            threads = int(asked) if asked.isdecimal() and int(asked) else len(cores)
            if self.recipe.case.threads == "single":
                threads = 1
                main_cores = cores[-1:]
            case = for_worker(self.recipe, worker.side) | {"inspecting": inspecting}
            worker.send("load", case=case, threads=threads, all_cores=cores, main_cores=main_cores)
        for worker in sides:
            with self._asking(worker, EAGER):
                self.batch_sizes[worker] = worker.receive()

    def _cache(self, worker: Worker, *key: Any) -> Path:
        """A compile cache that no other side or case shares. If no compilation is timed, it outlives the run."""
        twins = [other for other in self.workers if other.side == worker.side]
        text = json.dumps([twins.index(worker), worker.executable, vars(worker.side), *key], sort_keys=True)
        lasting = not self.plan.compiles and "aot_inductor" not in key  # its package does not know when it is stale
        folder = cache_folder() / "kernels" if lasting else worker.scratch
        return folder / hashlib.sha256(text.encode()).hexdigest()[:16]

    def _compile(self, cold: bool) -> dict[tuple[Worker, str], dict[str, Any]]:
        """A timed compilation has the machine to itself. Warm caches are loaded on both sides at once."""
        if cold:
            self._start_cold()
        opening = {}
        for backend, reference in self.recipe.backends.items():
            sides = self._sides(backend)
            groups = [[side] for side in sides] if cold else [sides]
            for together in groups:
                for worker in together:
                    cache = self._cache(worker, self.recipe.case, reference)
                    worker.send("prepare", backend=reference, cache=str(cache))
                for worker in together:
                    with self._asking(worker, backend):
                        opening[worker, backend] = worker.receive()
                        if cold:
                            self.compile_seconds += opening[worker, backend]["seconds"]
        return opening

    def _start_cold(self) -> None:
        """Empty the cache of each compiled backend, and prime its toolchain."""
        for backend, reference in self.recipe.backends.items():
            if backend == EAGER:
                continue
            for worker in self._sides(backend):
                shutil.rmtree(self._cache(worker, self.recipe.case, reference), ignore_errors=True)
                with self._asking(worker, backend):
                    self._prime(worker, reference)

    def _prime(self, worker: Worker, reference: str) -> None:
        """Priming is not the case's own time, so it is charged to neither the timeout nor the budget."""
        settings = self.recipe.case._replace(suite="", model="")
        cache = self._cache(worker, settings, reference, self.recipe.options, self.recipe.freezing)
        left = worker.allowance
        granted = START_TIMEOUT if needs_compiler(self.recipe) and ":" not in reference else left
        worker.allowance = granted
        worker.call("prime", backend=reference, cache=str(cache))
        self.compile_seconds += granted - worker.allowance
        worker.allowance = left

    def _warm_up(self) -> dict[tuple[Worker, str], float]:
        steady = {}
        for backend, reference in self.recipe.backends.items():
            for worker in self._sides(backend):
                with self._asking(worker, backend):
                    steady[worker, backend] = worker.call("warm_up", backend=reference)
        return steady

    def _sample(self, steady: dict[tuple[Worker, str], float]) -> None:
        """Each round times one block of every backend on every side. Odd rounds mirror the round before."""
        loops = {}
        for (worker, backend), seconds in steady.items():
            slowest = max(steady.get((side, backend), 0.0) for side in self.workers)
            # Sides of like speed make the same number of calls in a block.
            per_call = slowest if slowest < 2 * seconds else seconds
            loops[worker, backend] = max(1, round(BLOCK / per_call))
        longest_block = max([BLOCK, *steady.values()])
        even_rounds = 2 * round(SAMPLING / longest_block / 2)
        rounds = min(MAX_ROUNDS, max(MIN_ROUNDS, even_rounds))
        order: list[tuple[Worker, str]] = []
        for number in range(rounds):
            if number % 2 == 0:
                order = self._random_order()
            else:
                order.reverse()
            for worker, backend in order:
                if backend in self.alive[worker]:
                    with self._asking(worker, backend):
                        reference = self.recipe.backends[backend]
                        seconds = worker.call("time", backend=reference, loops=loops[worker, backend])
                        self._add(worker, backend, "latency", seconds, round=number)
            if number % PROBE_EVERY == 1:
                self._probe(number)

    def _random_order(self) -> list[tuple[Worker, str]]:
        """The sides of one backend stay next to each other."""
        order = []
        for backend in self.random.sample(list(self.recipe.backends), len(self.recipe.backends)):
            order += [(worker, backend) for worker in self._sides(backend)]
        return order

    def _probe(self, number: int) -> None:
        for worker in self.workers:
            if self.alive[worker]:
                with self._asking(worker, EAGER):
                    self._add(worker, "", "probe", worker.call("probe"), round=number)

    def _finish(
        self, opening: dict[tuple[Worker, str], Any], steady: dict[tuple[Worker, str], float], cold: bool, first: bool
    ) -> None:
        memory = "gpu_peak_memory" if self.recipe.case.device == "cuda" else "peak_memory"
        for backend, reference in self.recipe.backends.items():
            for worker in self._sides(backend):
                with self._asking(worker, backend):
                    found = worker.call("finish", backend=reference)
                    opened = opening[worker, backend]
                    if found["peak_memory"] is None:
                        unknown = {"status": SKIPPED, "reason": "this system does not report a process's peak memory"}
                        self.rows[worker].append({"backend": backend, "metric": memory} | unknown)
                    else:
                        self._add(worker, backend, memory, found["peak_memory"])
                    metrics = {}
                    if cold and backend != EAGER:
                        extra = opened["seconds"] - opened["calls"] * steady[worker, backend]
                        metrics["compile_latency"] = max(extra, 0.0)
                    if first and opened["counts"]:
                        metrics |= opened["counts"]
                        metrics["recompiles"] = found["recompiles"]
                    self._add_supported(worker, backend, metrics, opened["unsupported"])
        if first and set(self.recipe.backends) != {EAGER}:
            for worker in self.workers:
                for backend in list(self.alive[worker]):
                    self._check(worker, backend)

    def _check(self, worker: Worker, backend: str) -> None:
        """The times are in by now, so a check that cannot be made costs only itself."""
        row = {"backend": backend, "metric": "accuracy"}
        outcome: SampleRow
        try:
            if not worker.child:
                raise Failure(SKIPPED, "the process died while accuracy was being checked", "", fatal=True)
            verdict = worker.call("accuracy", backend=self.recipe.backends[backend])
        except Failure as failure:
            outcome = {"status": SKIPPED, "reason": failure.reason}
        else:
            self._add(worker, backend, "rmse", verdict["rmse"])
            if verdict["problem"]:
                outcome = {"status": "fail_accuracy", "reason": verdict["problem"]}
            else:
                outcome = {"value": 1.0}
        if backend != EAGER:
            self.rows[worker].append(row | outcome)
