"""The screen: a quick look at one short case, in processes that it shares with the other cases of its name.

It shares them with no more than those, since one operator can hide another's slowdown for as long as a process lives.
In torch 2.14.1 with AVX-512, `expm1` takes 15 times as long until `pow` has run once.
"""

from __future__ import annotations

import contextlib
import random
from typing import Any

from perfkit.measuring.plan import Plan, for_worker
from perfkit.measuring.schedule import ScheduledTrial
from perfkit.measuring.trial import Restart, SampleRow, Trial
from perfkit.measuring.workers import Worker, begin_all
from perfkit.metrics import SCREEN

BLOCK = 0.0001  # seconds. A shared machine changes its speed within milliseconds, so the turns are short and many.
SAMPLING = 0.002  # seconds for each side
LEAST_ROUNDS, MOST_ROUNDS = 4, 8


def in_order(trials: list[ScheduledTrial], plan: Plan) -> list[ScheduledTrial]:
    """The screen's come first, by name. Within a name each pass has another order, so that no case is always last."""
    screens = [trial for trial in trials if trial.is_screen]
    screens.sort(key=lambda trial: (plan.recipes[trial.recipe].case.model, random.random()))
    return screens + [trial for trial in trials if not trial.is_screen]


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
        name = self.recipe.case.model
        begin_all([worker for worker in self.workers if not worker.child or worker.screened != name])
        for worker in self.workers:
            worker.screened = name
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
