"""Measure one case once: one fresh process for each side, timed in alternating blocks."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import json
import math
import random
import shutil
import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from perfkit.case import AS_IS, EAGER
from perfkit.comparison.paired_stats import Forecast, pair
from perfkit.details import Recipe
from perfkit.measuring import interleaving, rounds
from perfkit.measuring.cache import cache_folder, note_use
from perfkit.measuring.plan import Plan, for_worker, is_short, needs_compiler
from perfkit.measuring.workers import START_TIMEOUT, Failure, Worker, begin_all, end_all
from perfkit.metrics import DOUBT, INTERLEAVED, SKIPPED, UNSUPPORTED

PROBE_EVERY = 4  # rounds
HEAP_SHIFT = 1 << 20  # bytes; a block of one to two times this is larger than any hole in the heap

GPU_TAKEN = "busy or unavailable"  # CUDA's words for a GPU that admits one process, and has one

SampleRow = dict[str, Any]


class Restart(Exception):
    """A process died, and took the state of its other backends with it."""


class Trial:
    """`process` numbers the pass that the trial is part of. `known` has the seconds of a call in an earlier pair."""

    def __init__(
        self,
        recipe: Recipe,
        workers: Sequence[Worker],
        plan: Plan,
        process: int = 0,
        known: Mapping[str, float] | None = None,
    ) -> None:
        self.recipe = recipe
        self.workers = list(workers)
        self.plan = plan
        self.process = process
        self.known = known or {}
        self.alive = {worker: list(recipe.backends) for worker in workers}  # the backends that have not failed
        self.failures: dict[Worker, list[SampleRow]] = {worker: [] for worker in workers}
        self.rows: dict[Worker, list[SampleRow]] = {}
        self.batch_sizes = dict.fromkeys(workers, "")
        self.random = random.Random()
        self.started = time.monotonic()
        self.compile_seconds = 0.0

    def run(self, cold: bool, first: bool, overhead: float, forecasts: Mapping[str, Forecast]) -> list[list[SampleRow]]:
        """The rows of each side. With `cold`, compilation starts from an empty cache and is timed.

        What does not vary from one process to the next, graph counts and accuracy, is taken only in the `first`.
        `overhead` is what the workers' start cost; with `forecasts` it says how many rounds are worth taking.
        """
        sides = self._measure(cold, first, overhead, forecasts)
        failures = (failure for own in self.failures.values() for failure in own)
        if len(self.workers) == 2 and any(map(_is_crowded_out, failures)):
            return self._one_after_the_other(cold, first, overhead)
        return sides

    def _one_after_the_other(self, cold: bool, first: bool, overhead: float) -> list[list[SampleRow]]:
        """A suspended side keeps its memory and its GPU, so a lack of those counts only against one that is alone."""
        why = "the two sides do not fit in memory together"
        if any(GPU_TAKEN in failure["reason"] for own in self.failures.values() for failure in own):
            why = "the GPU is in exclusive-process mode, and the two sides cannot share it"
        rows = {}
        for worker in self.random.sample(self.workers, 2):
            trial = Trial(self.recipe, [worker], self.plan, self.process)
            (rows[worker],) = trial.run(cold, first, overhead, {})
            self.compile_seconds += trial.compile_seconds
        sides = [rows[worker] for worker in self.workers]
        if not any(_is_crowded_out(row) for own in sides for row in own):
            reason = f"{why}, so they were timed one after the other"
            doubt = {"backend": list(self.recipe.backends)[-1], "metric": DOUBT, "value": 1.0, "label": "one_at_a_time"}
            sides[1].append(self.recipe.case._asdict() | doubt | {"reason": reason})
        return sides

    def _measure(
        self, cold: bool, first: bool, overhead: float, forecasts: Mapping[str, Forecast]
    ) -> list[list[SampleRow]]:
        # What the same code returns on the same build may vary, as `torch.empty` does, but that is no doubt of a time.
        comparing = first and self.workers[0].side != self.workers[-1].side
        while True:
            self.rows = {worker: [] for worker in self.workers}
            try:
                self._load(comparing=comparing)
                opening = self._compile(cold)
                steady = self._warm_up()
                self._sample(steady, self.seconds() + overhead, forecasts)
                self._finish(opening, cold, first)
                self._note_doubts()
                if comparing:
                    self._compare_outputs()
                if first and set(self.recipe.backends) - {EAGER, AS_IS}:
                    self._check_accuracy()
                return [self._result(worker) for worker in self.workers]
            except Restart:
                continue
            finally:
                end_all(self.workers)

    def latencies(self, backend: str) -> tuple[float, float] | None:
        """The seconds of a call on each side, from this one pair. None if a side fails."""
        sides = self.run(cold=False, first=False, overhead=0.0, forecasts={})
        if any(self.failures.values()):
            return None
        old = statistics.median(row["value"] for row in sides[0] if row["metric"] == "latency")
        effects = self.effects(backend, INTERLEAVED) or self.effects(backend, "latency")
        return old, old * math.exp(pair(effects).effect)

    def seconds(self) -> float:
        """What it has cost so far, compilation aside."""
        return time.monotonic() - self.started - self.compile_seconds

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
        """Turn a failure into a status for `backend`, or for all that it spoils. With no backend, it spoils all."""
        try:
            yield
        except Failure as failure:
            affected = [backend] if backend else list(self.alive[worker])
            if backend == EAGER:  # the others compile the same call, but for as-is
                affected = [name for name in self.alive[worker] if name != AS_IS]
            for lost in affected:
                self.alive[worker].remove(lost)
                cause = {"status": failure.status, "reason": failure.reason}
                log = "" if failure.status in (SKIPPED, UNSUPPORTED) else failure.log
                self.failures[worker].append({"backend": lost, "metric": "latency", "log": log, **cause})
            if failure.fatal and self.alive[worker]:
                raise Restart from None
        finally:
            self._rest(worker)

    def _rest(self, worker: Worker) -> None:
        worker.suspend()

    def _sides(self, backend: str) -> list[Worker]:
        """The sides that still have `backend`, in random order."""
        sides = [worker for worker in self.workers if backend in self.alive[worker]]
        return self.random.sample(sides, len(sides))

    def _untimed_groups(self, backend: str) -> list[list[Worker]]:
        """The sides that may make untimed calls at once. Those with a thread on every core would fight for them."""
        sides = self._sides(backend)
        if self.recipe.case.threads == "single" and self.recipe.case.device == "cpu":
            return [sides]
        return [[side] for side in sides]

    def _load(self, inspecting: bool = False, comparing: bool = False) -> None:
        sides = [worker for worker in self.workers if self.alive[worker]]
        # Where tensors lie changes a time by several percent. It differs between pairs, so that they share no luck,
        # and not between the sides of one, so that it cancels as far as they are alike.
        heap_shift = self.random.randrange(HEAP_SHIFT, 2 * HEAP_SHIFT)
        begin_all(sides, self.plan.timeout)
        for worker in sides:
            case = for_worker(self.recipe, worker.side)
            case |= {"inspecting": inspecting, "comparing": comparing, "heap_shift": heap_shift}
            worker.send("load", case=case, **self._placement(worker))
        for worker in sides:
            with self._asking(worker, ""):
                self.batch_sizes[worker] = worker.receive()

    def _placement(self, worker: Worker) -> dict[str, Any]:
        """How many threads it has, and on which cores the main one is timed."""
        cores = worker.cores
        main_cores = cores[:1] if worker.pins_threads else cores
        asked = worker.env.get("OMP_NUM_THREADS", "")
        threads = int(asked) if asked.isdecimal() and int(asked) else len(cores)
        if self.recipe.case.threads == "single":
            threads = 1
            turn = self.process if len(self.workers) > 1 else 0  # pairs must not all share one core's quirks
            main_cores = [cores[-1 - turn % len(cores)]]
        return {"threads": threads, "all_cores": cores, "main_cores": main_cores}

    def _cache(self, worker: Worker, *key: Any) -> Path:
        """A compile cache that no other side or case shares. If no compilation is timed, it outlives the run."""
        twins = [other for other in self.workers if other.side == worker.side]
        text = json.dumps([twins.index(worker), worker.executable, asdict(worker.side), *key], sort_keys=True)
        lasting = not self.plan.compiles and "aot_inductor" not in key  # its package does not know when it is stale
        folder = cache_folder() / "kernels" if lasting else worker.scratch
        own = folder / hashlib.sha256(text.encode()).hexdigest()[:16]
        note_use(own)
        return own

    def _compile(self, cold: bool) -> dict[tuple[Worker, str], dict[str, Any]]:
        """A timed compilation has the machine to itself. Any other is made, or loaded, on both sides at once."""
        if cold:
            self._start_cold()
        opening = {}
        for backend, reference in self.recipe.backends.items():
            caches = {worker: self._cache(worker, self.recipe.case, reference) for worker in self._sides(backend)}
            compiling = backend != EAGER and not all(cache.exists() for cache in caches.values())
            if backend == EAGER or (backend == AS_IS and not cold):
                groups = self._untimed_groups(backend)
            elif cold:
                groups = [[worker] for worker in caches]
            else:
                groups = [list(caches)]
            with self._uncharged() if compiling else contextlib.nullcontext():
                for together in groups:
                    for worker in together:
                        known = 0.0 if cold else self._long_call(backend)
                        worker.send("prepare", backend=reference, cache=str(caches[worker]), known_seconds=known)
                    for worker in together:
                        with self._asking(worker, backend):
                            opening[worker, backend] = worker.receive()
        return opening

    def _long_call(self, backend: str) -> float:
        """Its seconds, if it is so long that a call or two warm it up. CUDA graphs need all the opening calls."""
        seconds = self.known.get(backend, 0.0)
        return seconds if self.recipe.case.device == "cpu" and seconds >= interleaving.SHORTEST_CALL else 0.0

    @contextlib.contextmanager
    def _uncharged(self) -> Iterator[None]:
        """The budget is for measuring, and does not pay for compiling."""
        started = time.monotonic()
        try:
            yield
        finally:
            self.compile_seconds += time.monotonic() - started

    def _start_cold(self) -> None:
        """Empty the cache of each compiled backend, and prime its toolchain, which the timeout does not count."""
        settings = self.recipe.case._replace(suite="", model="")
        for backend, reference in self.recipe.backends.items():
            if backend == EAGER:
                continue
            left = {worker: worker.allowance for worker in self._sides(backend)}
            for worker in left:
                shutil.rmtree(self._cache(worker, self.recipe.case, reference), ignore_errors=True)
                if needs_compiler(self.recipe) and ":" not in reference:
                    worker.allowance = START_TIMEOUT
                cache = self._cache(worker, settings, reference, self.recipe.options, self.recipe.freezing)
                worker.send("prime", backend=reference, cache=str(cache))
            for worker, allowance in left.items():
                with self._uncharged(), self._asking(worker, backend):
                    worker.receive()
                    worker.allowance = allowance

    def _warm_up(self) -> dict[tuple[Worker, str], float]:
        steady = {}
        for backend, reference in self.recipe.backends.items():
            for worker in self._sides(backend):
                with self._asking(worker, backend):
                    steady[worker, backend] = worker.call("warm_up", backend=reference)
        return steady

    def _sample(self, steady: dict[tuple[Worker, str], float], setup: float, forecasts: Mapping[str, Forecast]) -> None:
        """`setup` is the seconds that it took to get here."""
        loops = {}
        for (worker, backend), seconds in steady.items():
            slowest = max(steady.get((side, backend), 0.0) for side in self.workers)
            loops[worker, backend] = rounds.loops_for(seconds, slowest)

        def wants_more(backend: str, metric: str, taken: int) -> bool:
            calls = [steady[worker, backend] for worker in self._sides(backend)]
            if len(calls) < 2:
                return metric == "latency" and taken < rounds.unpaired_rounds(steady.values())
            if taken < (rounds.MIN_TURNS if metric == "latency" else rounds.MIN_INTERLEAVED):
                return True
            effects = self.effects(backend, metric)
            if not effects:
                return False
            spread = forecasts[backend].spread if backend in forecasts else rounds.USUAL_SPREAD
            round_seconds = sum(max(seconds, rounds.BLOCK) for seconds in calls)
            so_far = pair(effects)
            wanted = rounds.paired_rounds(so_far, round_seconds, setup / len(self.recipe.backends), spread)
            if backend not in forecasts:
                wanted = min(wanted, rounds.enough_to_settle(so_far, round_seconds, self.plan.threshold))
            if self.plan.screens and is_short(self.recipe):
                wanted = min(wanted, rounds.MOST_ROUNDS_AFTER_SCREEN)
            return taken < wanted

        backends = list(self.recipe.backends)
        for taken in range(0, rounds.FIRST_ROUNDS, 2):
            self._take_two_turns(loops, taken, backends)
        for backend in self.recipe.backends:
            is_long = all(steady[worker, backend] >= interleaving.SHORTEST_CALL for worker in self._sides(backend))
            if is_long and self._only_computes(backend):
                disputed = backend in forecasts and forecasts[backend].disputed
                for taken in range(rounds.MIN_INTERLEAVED if disputed else rounds.MAX_PAIRED):
                    if not wants_more(backend, INTERLEAVED, taken):
                        break
                    self._interleave(backend, taken)
                if not disputed:
                    backends.remove(backend)
        for taken in itertools.count(rounds.FIRST_ROUNDS, step=2):
            backends = [backend for backend in backends if wants_more(backend, "latency", taken)]
            if not backends:
                break
            self._take_two_turns(loops, taken, backends)

    def effects(self, backend: str, metric: str) -> list[float]:
        """Of the rounds so far."""
        old, new = (
            {row["round"]: row["value"] for row in rows if (row["backend"], row["metric"]) == (backend, metric)}
            for rows in self.rows.values()
        )
        return [math.log(new[number] / old[number]) for number in old if old[number] and new.get(number)]

    def _take_two_turns(self, loops: dict[tuple[Worker, str], int], start: int, backends: list[str]) -> None:
        """Two rounds, the second mirroring the first. A round times a block of each backend on each side."""
        order = [(backend, self._sides(backend)) for backend in self.random.sample(backends, len(backends))]
        for number in (start, start + 1):
            for backend, sides in order:
                self._time_blocks(backend, sides, loops, number)
            if number % PROBE_EVERY == 1:
                self._probe(number)
            order = [(backend, sides[::-1]) for backend, sides in reversed(order)]

    def _time_blocks(
        self, backend: str, sides: list[Worker], loops: dict[tuple[Worker, str], int], number: int
    ) -> None:
        """On a shared core the scheduler can fall into step with the blocks, and interrupt those of one side only.

        So what other programs took is left out, but of both sides or neither, lest the slower get the kinder clock.
        """
        times = {}
        for worker in sides:
            if backend in self.alive[worker]:
                with self._asking(worker, backend):
                    if found := worker.call(
                        "time", backend=self.recipe.backends[backend], loops=loops[worker, backend]
                    ):
                        times[worker] = found
        clock = "alone" if all(found["alone"] for found in times.values()) else "wall"
        for worker, found in times.items():
            self._add(worker, backend, "latency", found[clock], round=number)

    def _only_computes(self, backend: str) -> bool:
        """A CPU clock does not see a call sleep, or wait for a disk, a lock or a GPU."""
        answers = []
        for worker in self._sides(backend):
            with self._asking(worker, backend):
                answers.append(worker.call("only_computes", backend=self.recipe.backends[backend]))
        return answers == [True, True]

    def _interleave(self, backend: str, number: int) -> None:
        sides = self._sides(backend)
        interleaving.interleave(sides, self.recipe.backends[backend])
        for worker in sides:
            with self._asking(worker, backend):
                self._add(worker, backend, INTERLEAVED, worker.receive(), round=number)

    def _probe(self, number: int) -> None:
        for worker in self.workers:
            if self.alive[worker]:
                with self._asking(worker, ""):
                    self._add(worker, "", "probe", worker.call("probe"), round=number)

    def _finish(self, opening: dict[tuple[Worker, str], Any], cold: bool, first: bool) -> None:
        for backend, reference in self.recipe.backends.items():
            for together in self._untimed_groups(backend):
                for worker in together:
                    worker.send("finish", backend=reference)
                for worker in together:
                    with self._asking(worker, backend):
                        self._add_final(worker, backend, opening[worker, backend] | worker.receive(), cold, first)

    def _add_final(self, worker: Worker, backend: str, found: dict[str, Any], cold: bool, first: bool) -> None:
        memory = "gpu_peak_memory" if self.recipe.case.device != "cpu" else "peak_memory"
        if found["peak_memory"] is None:
            unknown = {"status": SKIPPED, "reason": "this system does not report a process's peak memory"}
            self.rows[worker].append({"backend": backend, "metric": memory} | unknown)
        else:
            self._add(worker, backend, memory, found["peak_memory"])
        metrics = {}
        if cold and backend != EAGER and (backend != AS_IS or found["counts"]):
            metrics["compile_latency"] = max(found["seconds"] - found["calls"] * found["steady"], 0.0)
        if first and found["counts"]:
            metrics |= found["counts"]
            metrics["recompiles"] = found["recompiles"]
        self._add_supported(worker, backend, metrics, found["unsupported"])

    def _note_doubts(self) -> None:
        for backend, reference in self.recipe.backends.items():
            for worker in self._sides(backend):
                with self._asking(worker, backend):
                    for kind, text in worker.call("doubts", backend=reference).items():
                        self._add(worker, backend, DOUBT, 1.0, label=kind, reason=text)

    def _compare_outputs(self) -> None:
        """The times are in by now, so a comparison that cannot be made costs only itself."""
        for backend, reference in self.recipe.backends.items():
            if len(self._sides(backend)) < 2:
                continue
            baseline, target = self.workers
            path = target.scratch / "outputs.pt"
            label = "outputs_differ"
            try:
                baseline.call("save_outputs", backend=reference, path=str(path))
                text = target.call("compare_outputs", backend=reference, path=str(path))
            except Failure as failure:
                label, text = "outputs_unchecked", f"the two sides' results could not be compared ({failure.reason})"
            finally:
                path.unlink(missing_ok=True)
                for worker in self.workers:
                    worker.suspend()
            if text:
                self._add(target, backend, DOUBT, 1.0, label=label, reason=text)
            if not (baseline.child and target.child):
                return

    def _check_accuracy(self) -> None:
        for backend, reference in self.recipe.backends.items():
            if backend == AS_IS:  # it has no eager form to be checked against
                continue
            for together in self._untimed_groups(backend):
                for worker in together:
                    if worker.child:
                        worker.send("accuracy", backend=reference)
                for worker in together:
                    self._add_accuracy(worker, backend)

    def _add_accuracy(self, worker: Worker, backend: str) -> None:
        """The times are in by now, so a check that cannot be made costs only itself."""
        row = {"backend": backend, "metric": "accuracy"}
        outcome: SampleRow
        try:
            if not worker.child:
                raise Failure(SKIPPED, "the process died while accuracy was being checked", "", fatal=True)
            verdict = worker.receive()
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


def _is_crowded_out(row: SampleRow) -> bool:
    return row.get("status") == "out_of_memory" or GPU_TAKEN in row.get("reason", "")
