"""One case in one process. Each public method of Bench answers the request of the same name."""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import statistics
import sys
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter
from typing import Any

import torch

from . import (
    AS_IS,
    Refusal,
    backends,
    capabilities,
    checkout,
    checks,
    environment,
    gpu,
    graphs,
    growth,
    inspection,
    outputs,
    user_files,
    workloads,
)
from .profilers import Profilers
from .stopwatch import Reading, Stopwatch, page_faults, total
from .subject import USE_AS_IS, Subject, TimedCall
from .tensors import tensors

OPENING_CALLS = 3  # Dynamo and TorchScript's profiling executor may compile on any of these
WARM_BLOCK = 0.002  # seconds in one warm-up sample
WARM_WINDOW = 5  # warm-up ends when a window of this many samples is no faster than the one before
WARM_GAIN = 0.02
WARM_LIMIT = 2.0  # seconds
LONG_CALL = 0.05  # seconds; such a call is warm once it takes as long as the one before,
LONG_TOLERANCE = 0.1  # give or take this share
NEARLY_WARM = 1.5  # times what a call took in an earlier process
SETTLING_CALLS = 12  # at most, before a screen
REFILL = 0.001  # untimed work before a block, which refills the caches and wakes the threads
BUSY = 0.985  # a call that spends less of its time than this on the CPU waits for something
GROWTH_BLOCKS, GROWTH_LIMIT = 12, 3.0  # and seconds, for a second look at a time that seems to grow
TRACE_LOGS = "torch_trace"  # a folder in the cache
MAX_RECOMPILES = 5  # below Dynamo's limit of 8, past which it silently runs eager


@dataclass
class Runner:
    subject: Subject
    calls: list[TimedCall]
    step: TimedCall  # all the calls once, with their resets
    cache: str
    traced: bool = False  # Dynamo compiled something of it
    given: list[float] = field(default_factory=list)  # a digest of its inputs and weights, before any call
    is_random: bool = False
    blocks: list[float] = field(default_factory=list)  # the seconds of a call in each
    steps: int = 0  # that those blocks have made
    recompiles: int = 0
    seconds: float = 0.0  # one steady step
    is_warm: bool = False  # without a warm-up
    results: Any = None  # of its second call
    first_results: Any = None  # only where the two sides are compared
    is_in_place: bool = False  # it returns one of its inputs or weights
    recording_bytes: int = 0  # the GPU memory that its second call took
    # Of the blocks that were timed on the wall clock:
    busy: float = 0.0  # the largest share of any one that its thread spent on the CPU
    wall_seconds: float = 0.0
    waited_seconds: float = 0.0  # off the CPU, in those in which the thread went to sleep


class Bench:
    describe = staticmethod(environment.describe)
    option_names = staticmethod(environment.option_names)

    def __init__(self) -> None:
        self.runners: dict[str, Runner] = {}
        self.references: tuple[list[Any], list[Any] | None, bool] | None = None
        self.probe_buffers = bytearray(1 << 20), bytearray(1 << 20)

    def catalog(self, suite: str, checkout: str) -> dict[str, list[str]]:
        """`suite` may be the path of a user's file."""
        if suite.endswith(".py"):
            return {"listed": user_files.factories(suite), "accepted": []}
        return workloads.catalog(suite, checkout)

    def unpickle(self, file: str, name: str) -> None:
        workloads.unpickle(file, name)

    def load(self, case: dict[str, Any], threads: int, all_cores: list[int], main_cores: list[int]) -> str:
        """Build the workload and return its batch size. The main thread is timed on `main_cores`."""
        self.case = case
        self.on_gpu = case["device"] == "cuda"
        self.generator = torch.cuda if self.on_gpu else torch
        self.main_cores = main_cores
        _pin(all_cores)
        torch.set_num_threads(threads)
        if case["revision"]:
            checkout.enter(case["revision"])
        if self.on_gpu:
            gpu.select(case)
        backends.configure(case)
        self.padding = bytearray(case.get("heap_shift", 0))
        self.workload = workloads.build(case)
        if case["mode"]:  # a case of as-is alone has none
            torch.set_grad_enabled(case["mode"] == "training")
        self.all_cores = all_cores
        inputs = [tensor for tensor in tensors(self.workload.inputs) if tensor.dim()]
        if case["mode"] == "optimizer":
            return ""
        if case["batch_size"]:
            return str(case["batch_size"])
        has_own_workload = "title" in case  # the first dimension may then mean something else on the other side
        return str(len(inputs[0])) if inputs and not has_own_workload else ""

    def open_briefly(self, case: dict[str, Any], **placement: Any) -> float:
        """For the screen: build a statement in place of the last one, and return the seconds of a call.

        A young heap grows for several calls, so it calls until two in a row have touched no new memory.
        """
        if hasattr(self, "workload"):
            self.workload.variables.clear()  # its tensors
        torch.set_grad_enabled(True)
        self.load(case, **placement)
        torch.set_grad_enabled(AS_IS in case["backends"])
        faults = [page_faults()]
        while len(faults) <= SETTLING_CALLS and faults.count(faults[-1]) <= 2:
            seconds = self.timed(self.workload.model, 1).wall
            faults.append(page_faults())
        _pin(self.main_cores)
        return seconds

    def glance(self, loops: int) -> float:
        """The seconds of one call, over one block."""
        self.workload.model()  # the other side has emptied the caches, which would hide part of a slowdown
        reading = self.timed(self.workload.model, loops)
        is_alone = self.case["device"] == "cpu" and torch.get_num_threads() == 1
        return (reading.alone if is_alone and reading.alone else reading.wall) / loops

    def capture(self, backend: str, whole: bool) -> dict[str, Any]:
        """The ATen operators of a call that is not the first. What the workload compiles itself runs eagerly."""
        subject = Subject(self.workload, self.case, backend)
        call = subject.calls()[0]
        set_stance = getattr(torch.compiler, "set_stance", contextlib.nullcontext)  # from torch 2.6
        with set_stance("force_eager"):
            for _ in range(2):
                if subject.reset:
                    subject.reset()
                graph = graphs.capture(call, whole)
        return graph

    def prime(self, backend: str, cache: str) -> None:
        """Compile a toy model with this case's settings, so that one-time costs are not billed to the case."""
        _pin(self.all_cores)  # the compile threads start here, and inherit it
        backends.use_cache(cache)
        backends.aot_package().unlink(missing_ok=True)
        with contextlib.suppress(Exception):
            toy_case = self.case | {"stmt": "", "backends": {}}
            if backend != AS_IS:
                Subject(backends.primer(), toy_case, backend).calls()[0]()
            if self.on_gpu and backends.is_inductor(backend):
                gpu.wait_for_compile_pool()
        if "torch._dynamo" in sys.modules:
            torch._dynamo.reset()  # or Dynamo would see the toy's shapes change, and compile the case as dynamic

    def prepare(self, backend: str, cache: str, known_seconds: float = 0.0) -> dict[str, Any]:
        """Compile, make the opening calls, and return their time, Dynamo's counts and what the build lacks.

        A long call whose time is known from an earlier process is warm as soon as it takes about that long.
        """
        _pin(self.all_cores)
        backends.use_cache(cache)
        if self.case.get("inspecting"):
            inspection.forget()
            inspection.start_trace_log(Path(cache, TRACE_LOGS))
        subject = Subject(self.workload, self.case, backend)
        comparing = self.case.get("comparing")
        given = outputs.digest(subject.built.given()) if comparing else []
        counts_before = backends.graph_counts()
        skips_before = gpu.cudagraph_skips()
        frames_before = backends.frames_compiled()
        errors_before = inspection.compile_errors()
        workloads.seed()
        random_state = self.generator.get_rng_state()
        start = perf_counter()
        calls = subject.calls()
        step = subject.step(calls)
        with backends.while_tracing(backend, self.case):
            returned = subject.step(calls, outputs.snapshot if self.on_gpu and comparing else None)()
        counts = {name: number - counts_before[name] for name, number in backends.graph_counts().items()}
        if not counts["graphs"] and (errors := inspection.compile_errors()[len(errors_before) :]):
            raise Refusal("error", f"nothing was compiled, and Dynamo's suppress_errors hid why: {errors[0]}")
        frames = backends.frames_compiled()
        runner = Runner(subject, calls, step, cache, frames > frames_before, given)
        paused = perf_counter()
        if comparing:
            runner.first_results = outputs.snapshot(returned)
            runner.is_in_place = outputs.is_among(returned, subject.built.given() + tensors(subject.inputs))
        del returned
        start += perf_counter() - paused
        if known_seconds:
            runner.seconds, runner.is_warm = known_seconds * len(calls), True
            for _ in range(OPENING_CALLS - 1):
                if self.timed(step, 1).wall < NEARLY_WARM * runner.seconds:
                    break
        else:
            start += self.second_and_third_call(runner)
            runner.is_random = not torch.equal(random_state, self.generator.get_rng_state())
        if self.on_gpu:
            counts["cudagraph_skips"] = gpu.cudagraph_skips() - skips_before
        seconds = perf_counter() - start
        self.recompiled(runner, since=frames)
        self.runners[backend] = runner
        uses_dynamo = backends.uses_dynamo(backend)
        uses_inductor = backends.is_inductor(backend)
        unsupported = capabilities.unsupported_metrics(uses_dynamo, uses_inductor)
        traced = runner.traced or "recompiles" in unsupported  # with no frame counter, assume that it did
        if not traced:
            if uses_dynamo and any(other.traced for other in self.runners.values()):
                raise Refusal("skipped", f"the workload is compiled already. {USE_AS_IS}")
            if uses_dynamo and uses_inductor:
                raise Refusal("not_compiled", "torch.compile traced nothing. Is TORCHDYNAMO_DISABLE set?")
            counts = {}
        return {"seconds": seconds, "calls": OPENING_CALLS, "counts": counts, "unsupported": unsupported}

    def second_and_third_call(self, runner: Runner) -> float:
        """Returns the seconds that it spent on keeping the second call's results."""
        peak = gpu.PeakMemory() if self.on_gpu else None  # this call records a CUDA graph; replays allocate nothing
        returned = runner.subject.step(runner.calls, outputs.snapshot if self.on_gpu else None)()
        if peak:
            runner.recording_bytes = peak.read()
        paused = perf_counter()
        runner.results = outputs.snapshot(returned)
        del returned  # a CUDA graph that is replayed while its last outputs are held is recorded again
        third = perf_counter()
        runner.step()
        self.synchronize()
        runner.seconds = perf_counter() - third
        return third - paused

    def warm_up(self, backend: str) -> float:
        """Run until calls stop getting faster; return the time of one step."""
        _pin(self.main_cores)
        runner = self.runners[backend]
        if runner.is_warm:
            return runner.seconds
        deadline = perf_counter() + WARM_LIMIT
        samples: list[float] = []
        while not samples or (perf_counter() < deadline and not _steady(samples, opening=runner.seconds)):
            loops = max(1, round(WARM_BLOCK / samples[-1])) if samples else 1
            started = perf_counter()
            if times := self.block(runner, loops):
                step_seconds = (times["alone"] or times["wall"]) * len(runner.calls)
                samples.append((perf_counter() - started) / loops if runner.subject.reset else step_seconds)
        runner.seconds = statistics.median(samples[-WARM_WINDOW:])
        return runner.seconds

    def time(self, backend: str, loops: int) -> dict[str, Any] | None:
        """Seconds per call over `loops` steps, both `wall` and `alone`; None if Dynamo compiled during them."""
        runner = self.runners[backend]
        if runner.seconds < LONG_CALL:  # a longer one does not feel cold caches
            self.block(runner, max(1, round(REFILL / runner.seconds)))
        return self.block(runner, loops)

    def only_computes(self, backend: str) -> bool:
        """Whether the main thread's CPU clock has kept up with the wall clock, so that it can stand in for it."""
        runner = self.runners[backend]
        seldom_waits = runner.waited_seconds <= (1 - BUSY) * runner.wall_seconds
        return self.case["device"] == "cpu" and runner.busy >= BUSY and seldom_waits

    def cpu_time(self, backend: str) -> float | None:
        """One call on the main thread's CPU clock, which does not count the time for which it is suspended."""
        runner = self.runners[backend]
        reading = self.timed_calls(runner, 1)
        return reading.thread / len(runner.calls) if reading else None

    def block(self, runner: Runner, loops: int) -> dict[str, Any] | None:
        reading = self.timed_calls(runner, loops)
        if reading is None:
            return None
        runner.busy = max(runner.busy, reading.thread / reading.wall)
        runner.wall_seconds += reading.wall
        if reading.slept:  # otherwise it only made way for another program
            runner.waited_seconds += reading.wall - reading.thread
        others_work_on = self.case["device"] != "cpu" or torch.get_num_threads() > 1  # while this thread is held up
        calls = loops * len(runner.calls)
        alone = None if others_work_on or not reading.alone else reading.alone / calls
        runner.blocks.append(alone or reading.wall / calls)
        return {"wall": reading.wall / calls, "alone": alone}

    def timed_calls(self, runner: Runner, loops: int) -> Reading | None:
        frames = backends.frames_compiled()
        runner.steps += loops
        gc.disable()
        if reset := runner.subject.reset:
            readings = []
            for call in runner.calls * loops:
                reset()
                readings.append(self.timed(call, 1))
            reading = total(readings)
        else:
            reading = self.timed(runner.step, loops)
        gc.enable()
        return None if self.recompiled(runner, since=frames) else reading

    def timed(self, call: TimedCall, loops: int) -> Reading:
        self.synchronize()
        stopwatch = Stopwatch()
        for _ in range(loops):
            call()
        self.synchronize()
        return stopwatch.read()

    def recompiled(self, runner: Runner, since: int) -> bool:
        compiled = backends.frames_compiled() - since
        if not compiled:
            return False
        runner.recompiles += compiled
        if runner.recompiles >= MAX_RECOMPILES:
            raise Refusal(
                "recompiling", "it keeps recompiling, so it has no steady latency. Try TORCH_LOGS=recompiles."
            )
        return True

    def synchronize(self) -> None:
        if self.on_gpu:
            torch.cuda.synchronize()

    def probe(self) -> float:
        """Time a fixed piece of work that owes nothing to PyTorch: it moves only when the machine does."""
        source, copy = self.probe_buffers
        stopwatch = Stopwatch()
        total = 0.0
        for index in range(10_000):
            total += index * 0.5
        for _ in range(4):
            copy[:] = source
        reading = stopwatch.read()
        return reading.wall if torch.get_num_threads() > 1 else reading.alone or reading.wall

    def inspect(self, backend: str) -> dict[str, Any]:
        """What compiling made of the step, just after its opening calls."""
        runner = self.runners[backend]
        inspection.require_support(backend)
        found = {"phases": inspection.phases(), "code": inspection.generated(runner.cache), **inspection.reasons()}
        if runner.traced:
            found |= {"settings": inspection.settings(), "log": inspection.trace_log(Path(runner.cache, TRACE_LOGS))}
        frames = backends.frames_compiled()
        runner.step()
        always = runner.recompiles >= OPENING_CALLS - 1 and backends.frames_compiled() > frames
        return found | {"recompiled": runner.recompiles, "recompiling": always}

    def profile(self, backend: str, steps: int, profiled: int, trace: bool) -> dict[str, Any]:
        """One block of `steps` on the clocks alone, and one of `profiled` steps under each profiler."""
        runner = self.runners[backend]
        profilers = Profilers(runner.step, len(runner.calls), self.case["device"])
        profilers.run(1)  # refills the caches
        found = profilers.clocks(steps) | profilers.operators(profiled, trace)
        return found | {"functions": profilers.functions(profiled), "onednn": profilers.onednn()}

    def doubts(self, backend: str) -> dict[str, str]:
        """What makes its times mean something else than they seem to, by kind."""
        runner = self.runners[backend]
        found = {}
        if backend == "eager" and runner.traced:
            found["compiles_itself"] = f"it calls torch.compile itself, so this is not eager's time. {USE_AS_IS}"
        if growth.rises(runner.blocks, growth.SUSPECT) and self.keeps_growing(runner):
            first, last = growth.ends(runner.blocks)
            found["growing"] = (
                f"its time keeps growing, from {1e3 * first:.3g} ms a call to {1e3 * last:.3g} ms, so no two timings "
                "are of the same work. If it fills a cache, give it a reset"
            )
        if backend == AS_IS and self.case["options"] and not runner.traced:
            found["option_unused"] = "nothing was compiled, so the options have no effect. Add --backends inductor"
        if self.case["revision"] and (name := checkout.stray_module(self.case["revision"])):
            found["wrong_checkout"] = (
                f"it imported {name} from the working tree or an installed copy, and not from the revision, so that "
                "code was not compared. Name the folder that holds it with --repo"
            )
        return found

    def keeps_growing(self, runner: Runner) -> bool:
        """The machine may have slowed down instead. So it makes as many calls again, each block set against a probe."""
        if growth.rises(runner.blocks, *growth.PLAIN):
            return True
        seconds = max(runner.seconds, runner.blocks[-1] * len(runner.calls))
        loops = max(1, round(min(runner.steps, GROWTH_LIMIT / seconds) / GROWTH_BLOCKS))
        plain, against_probe = [], []
        for _ in range(GROWTH_BLOCKS):
            if self.block(runner, loops):
                plain.append(runner.blocks[-1])
                against_probe.append(runner.blocks[-1] / min(self.probe(), self.probe()))
        return growth.rises(plain, growth.CONFIRMED) and growth.rises(against_probe, growth.CONFIRMED, steadily=0.5)

    def save_outputs(self, backend: str, path: str) -> None:
        torch.save(self.outputs_of(backend), path)

    def compare_outputs(self, backend: str, path: str) -> str:
        return outputs.difference(self.outputs_of(backend), torch.load(path, weights_only=True), self.case)

    def outputs_of(self, backend: str) -> dict[str, Any]:
        runner = self.runners[backend]
        return {
            "results": runner.results,
            "first_results": runner.first_results,
            "is_in_place": runner.is_in_place,
            "given": runner.given,
            "is_random": runner.is_random,
        }

    def finish(self, backend: str) -> dict[str, Any]:
        """The metrics that are taken after timing, since taking them disturbs the allocator."""
        _pin(self.all_cores)
        runner = self.runners[backend]
        extra = checks.peak_bytes(runner.step, self.case["device"])
        peak = None if extra is None else max(extra, runner.recording_bytes) + runner.subject.held_bytes()
        return {"peak_memory": peak, "recompiles": runner.recompiles, "steady": runner.seconds}

    def accuracy(self, backend: str) -> dict[str, Any]:
        _pin(self.all_cores)
        with gpu.deterministic() if self.on_gpu else contextlib.nullcontext():
            return self.judged(backend)

    def judged(self, backend: str) -> dict[str, Any]:
        if self.references is None:
            self.references = self.reference_results()
        eager, exact, is_random = self.references
        results = self.runners[backend].results
        if is_random and backends.is_inductor(backend):
            # Inductor draws its own random numbers. Compile again with eager's, for this check alone.
            torch._dynamo.reset()
            backends.use_cache(str(Path(self.runners[backend].cache, "accuracy")))
            with importlib.import_module("torch._inductor.config").patch(fallback_random=True):
                results = self.second_call(backend)
        elif self.on_gpu:  # the timed calls were not deterministic
            if backends.uses_dynamo(backend):
                torch._dynamo.reset()
            backends.use_cache(str(Path(self.runners[backend].cache, "accuracy")))
            results = self.second_call(backend)
        return checks.judge(results, eager, exact, checks.tolerance(self.case))

    def reference_results(self) -> tuple[list[Any], list[Any] | None, bool]:
        """Eager's results, the float64 ones, and whether the model draws random numbers."""
        workloads.seed()
        state = self.generator.get_rng_state()
        eager = self.second_call("eager")
        is_random = not torch.equal(state, self.generator.get_rng_state())
        again = (
            self.runners["eager"].results if "eager" in self.runners and not self.on_gpu else self.second_call("eager")
        )
        if checks.judge(again, eager, eager, checks.tolerance(self.case))["problem"]:
            raise Refusal("skipped", "two eager runs differ, so accuracy cannot be judged")
        try:
            return eager, self.second_call("eager", float64=True), is_random
        except Exception:
            return eager, None, is_random

    def second_call(self, backend: str, float64: bool = False) -> list[Any]:
        subject = Subject(self.workload, self.case, backend, float64)
        workloads.seed()
        step = subject.step(subject.calls(), outputs.snapshot if self.on_gpu else None)
        with backends.while_tracing(backend, self.case):
            step()
        return outputs.snapshot(step())


def _steady(samples: list[float], opening: float) -> bool:
    """`opening` is the time of the last call before `samples`."""
    if samples[-1] >= LONG_CALL:
        return abs([opening, *samples][-2] / samples[-1] - 1) <= LONG_TOLERANCE
    if len(samples) < 2 * WARM_WINDOW:
        return False
    earlier, later = samples[-2 * WARM_WINDOW : -WARM_WINDOW], samples[-WARM_WINDOW:]
    return statistics.median(later) > (1 - WARM_GAIN) * statistics.median(earlier)


def _pin(cores: list[int]) -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, cores)
