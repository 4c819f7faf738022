"""`--try-options`: look for a setting that takes the slowdown away, by timing the target against itself."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pandas as pd

from perfkit.comparison.comparing import compare_runs
from perfkit.diagnosis.causes import Diagnosis
from perfkit.diagnosis.switches import Attempt, Options, OptionSearch, to_try
from perfkit.measuring import session, startup
from perfkit.measuring.plan import Plan
from perfkit.measuring.trial import Trial
from perfkit.measuring.workers import Worker
from perfkit.units import percent

WORTH_CHECKING = 0.2  # of the slowdown, that an option must seem to recover
LEAST_MOVE = 0.02  # and the least change in latency that one pair of processes can show
NEARLY_ALL = 0.9  # an option that recovers this much ends the search
MOST_CHECKED = 3


def search_options(diagnosis: Diagnosis, plan: Plan, budget: float, say: Callable[[str], None]) -> OptionSearch:
    """`plan` is the one that timed the two sides. `budget` is the seconds after which nothing more is screened."""
    old, new = diagnosis.old_profile.settings, diagnosis.new_profile.settings
    if diagnosis.row.verdict != "regression":
        return OptionSearch(skipped="the timing shows no slowdown to recover")
    if not new:
        return OptionSearch(skipped="the target compiles nothing, so Dynamo's and Inductor's settings have no effect")
    queue = to_try(old, new, (cause.kind for cause in diagnosis.causes), diagnosis.row.device)
    search = _Search(replace(plan, sides=(plan.sides[1],) * 2, compiles=0), diagnosis.row, say)
    screened: list[Attempt] = []
    checked: list[Attempt] = []
    while queue and budget > 0:  # screening stops at a seeming success, and goes on if fresh pairs reject it
        started = time.monotonic()
        attempts = search.screen(queue, budget)
        budget -= time.monotonic() - started
        screened += attempts
        promising = [one for one in attempts if search.helps(one)]
        for attempt in sorted(promising, key=lambda one: (len(one.options), one.change or 0))[:MOST_CHECKED]:
            checked.append(search.check(attempt.options))
            if not checked[-1].problem:
                return OptionSearch(screened, checked)
    return OptionSearch(screened, checked, [name for options in queue for name in options])


class _Search:
    """Both sides of `plan` are the target. `slowdown` is its row against the baseline."""

    def __init__(self, plan: Plan, slowdown: Any, say: Callable[[str], None]) -> None:
        self.plan = plan
        self.slowdown = slowdown
        self.say = say

    def recovered(self, change: float) -> float:
        """A target that takes 1.5 times the baseline's time recovers all with a change of -1/3."""
        return -change * (1 + self.slowdown.change) / self.slowdown.change

    def moves(self, attempt: Attempt) -> bool:
        return abs(attempt.recovers or 0) >= WORTH_CHECKING and abs(attempt.change or 0) >= LEAST_MOVE

    def helps(self, attempt: Attempt) -> bool:
        return self.moves(attempt) and (attempt.change or 0) < 0

    def with_options(self, options: Options) -> Plan:
        target = self.plan.sides[0]
        return replace(self.plan, sides=(target, replace(target, options=target.options | options)))

    def screen(self, queue: list[Options], budget: float) -> list[Attempt]:
        """Take sets of options off the queue. One that fails or moves the time, either way, is split in two."""
        attempts: list[Attempt] = []
        deadline = time.monotonic() + budget
        with startup.scratch_folder() as scratch, startup.fresh_workers(self.plan, scratch) as workers:
            startup.warm_toolchain(self.plan, workers)
            while queue and not (attempts and time.monotonic() > deadline):
                attempt = self.in_one_pair(queue.pop(0), workers, len(attempts))
                attempts.append(attempt)
                items = list(attempt.options.items())
                what = attempt.title if len(items) == 1 else f"{len(items)} options at once"
                self.say(f"Tried {what}: {attempt.problem or percent(attempt.change)}")
                if len(items) == 1 and (attempt.recovers or 0) >= NEARLY_ALL:
                    break
                if len(items) > 1 and (attempt.problem or self.moves(attempt)):
                    halves = [dict(items[: len(items) // 2]), dict(items[len(items) // 2 :])]
                    place = 0 if self.helps(attempt) else len(queue)
                    queue[place:place] = halves
        return attempts

    def in_one_pair(self, options: Options, workers: list[Worker], number: int) -> Attempt:
        plan = self.with_options(options)
        workers[1].side = plan.sides[1]  # options are set in each forked child, so one interpreter serves them all
        trial = Trial(plan.recipes[0], workers, plan, number)
        seconds = trial.latencies(self.slowdown.backend)
        if seconds is None:
            (failure, *_) = (failure for failures in trial.failures.values() for failure in failures)
            return Attempt(options, problem=f"it failed ({failure['reason']})")
        change = seconds[1] / seconds[0] - 1
        return Attempt(options, change, self.recovered(change))

    def check(self, options: Options) -> Attempt:
        """The best of many noisy timings flatters itself, so the figure comes from pairs that took no part in that."""
        self.say(f"Checking {Attempt(options).title} in fresh pairs.")
        run = session.measure_unstored(self.with_options(options), _open_latencies)
        assert run.baseline
        rows = compare_runs(run.baseline, run).frame
        row = next(rows[rows.metric == "latency"].itertuples())
        if pd.isna([row.change, row.low, row.high]).any():
            return Attempt(options, pairs=row.pairs, problem="it failed in fresh pairs")
        problem = ""
        if (rows.verdict == "broke").any() or row.outputs_differ:
            problem = "it changes the results"
        elif row.high >= 0 or self.recovered(row.change) < WORTH_CHECKING / 2:
            problem = "fresh pairs did not bear that out"
        recovers, least, most = map(self.recovered, (row.change, row.high, row.low))
        return Attempt(options, row.change, recovers, row.pairs, least, most, problem)


def _open_latencies(rows: pd.DataFrame) -> pd.DataFrame:
    """Those whose gain is neither proven nor ruled out."""
    return rows[(rows.metric == "latency") & (rows.verdict == "inconclusive") & ~(rows.high < 0)]
