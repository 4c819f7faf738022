"""The screen: a quick look at one short case, in processes that it shares with many others."""

from __future__ import annotations

import contextlib
from typing import Any

from perfkit.measuring.plan import for_worker
from perfkit.measuring.trial import Restart, SampleRow, Trial
from perfkit.measuring.workers import Worker
from perfkit.metrics import SCREEN

BLOCK = 0.0001  # seconds. A shared machine changes its speed within milliseconds, so the turns are short and many.
SAMPLING = 0.002  # seconds for each side
LEAST_ROUNDS, MOST_ROUNDS = 4, 12


class Screening(Trial):
    """It gives a latency and nothing else."""

    def run(self, *_: Any, **__: Any) -> list[list[SampleRow]]:
        (backend,) = self.recipe.backends
        self.rows = {worker: [] for worker in self.workers}
        with contextlib.suppress(Restart):  # the failure is on record, and the next case starts a new process
            if seconds := self._open(backend):
                self._take_turns(backend, max(seconds))
        self._add(self.workers[-1], "", SCREEN, 1.0)
        return [self._result(worker) for worker in self.workers]

    def _open(self, backend: str) -> list[float]:
        """The seconds of a call on each side that has the case."""
        for worker in self.workers:
            if not worker.child:
                worker.begin()
            worker.allowance = worker.timeout = self.plan.timeout
        seconds = []
        for together in self._untimed_groups(backend):
            for worker in together:
                worker.send("open_briefly", case=for_worker(self.recipe, worker.side), **self._placement(worker))
            for worker in together:
                with self._asking(worker, backend):
                    seconds.append(worker.receive())
        return seconds

    def _take_turns(self, backend: str, slowest: float) -> None:
        loops = max(1, round(BLOCK / slowest))
        rounds = min(max(2 * round(SAMPLING / max(slowest, BLOCK) / 2), LEAST_ROUNDS), MOST_ROUNDS)
        sides = self._sides(backend)
        for number in range(rounds):
            for worker in sides:
                if self.alive[worker]:
                    with self._asking(worker, backend):
                        self._add(worker, backend, "latency", worker.call("glance", loops=loops), round=number)

    def _rest(self, worker: Worker) -> None:
        """One thread that waits for a request does not spin, and stopping it would take longer than its turn."""
        if self.recipe.case.threads != "single":
            worker.suspend()
