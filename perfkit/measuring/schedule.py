"""Decide which trials the next pass over a plan's cases holds.

Every case is screened with a few pairs. After that only open rows are measured, from a budget that all cases share.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from perfkit.case import KEY, case_of
from perfkit.comparison.paired_stats import Forecast
from perfkit.details import Recipe
from perfkit.measuring.journal import TrialRecord
from perfkit.measuring.plan import Plan, is_short
from perfkit.metrics import OK

MIN_PAIRS = 3  # even past the budget: two pairs can agree by luck, or share a bias
CASE_LIMIT = 4  # no case takes more than this many budgets from the pool
PATIENCE = 12  # after this many pairs, a case that is too noisy to be cleared is given up
SUSPECT_PAIRS = 6  # a case that seems to have regressed gets this many, whatever they cost
NEARLY_SETTLED = 3  # and if it lacks no more than this many, it may overdraw the pool
OVERDRAFT = 2  # to this many times its size
MIN_SCREENS, MOST_SCREENS = 2, 4  # pairs; a case that the screen has not cleared by then gets processes of its own
MOST_PAIRS_AFTER_SCREEN = 8  # what they leave open is near the threshold, and `--extend` can go on


class ScheduledTrial(NamedTuple):
    recipe: int  # its place in the plan
    backends: list[str]
    cold: bool
    first: bool  # the case has had no trial before
    forecasts: Mapping[str, Forecast]  # of the latencies that have one, by backend
    known: Mapping[str, float]  # the seconds of a call in the case's first pair, by backend
    is_screen: bool = False  # it shares its processes with other cases


@dataclass
class _CaseState:
    """How far one case has come."""

    index: int
    recipe: Recipe
    records: list[TrialRecord]
    open_rows: list[Any]  # of `_open_rows`

    @property
    def spent(self) -> float:
        return _spent(self.records)

    @property
    def own_pairs(self) -> int:
        """Without those of the run that this one extends."""
        return sum(not record.inherited for record in self.records)

    @property
    def next_cost(self) -> float:
        return self.records[-1].seconds

    @property
    def known_seconds(self) -> dict[str, float]:
        """Empty unless the run is paired: only there does a side that is less warm have the other as its match."""
        seconds: dict[str, float] = {}
        if self.records and len(self.records[0].rows) == 2:
            for row in itertools.chain(*self.records[0].rows):
                if row["metric"] == "latency" and row.get("status", OK) == OK:
                    seconds[row["backend"]] = min(row["value"], seconds.get(row["backend"], math.inf))
        return seconds

    @property
    def suspect(self) -> bool:
        return any(row.suspect for row in self.open_rows)

    @property
    def may_be_slower(self) -> bool:
        return any(row.metric == "latency" and not row.not_slower for row in self.open_rows)

    @property
    def pairs_lacking(self) -> float:
        """For the row that matters most and is nearest to its verdict."""
        return min(row.pairs_lacking for row in self.open_rows if row.suspect == self.suspect)


def trials_of_pass(plan: Plan, earlier: Sequence[TrialRecord], unsettled: pd.DataFrame | None) -> list[ScheduledTrial]:
    """`unsettled` has the rows of a comparison that need more pairs.

    It is None where no stopping rule has been asked: every case then goes on to `plan.processes`.
    """
    records, rows = defaultdict(list), defaultdict(list)
    for record in counted(earlier):
        records[record.recipe].append(record)
    if unsettled is not None:
        for row in _open_rows(unsettled).itertuples():
            rows[case_of(row)].append(row)
    trials, waiting = [], []
    for index, recipe in enumerate(plan.recipes):
        case = _CaseState(index, recipe, records[index], rows[recipe.case])
        if plan.screens and is_short(recipe):
            if all(record.is_screen for record in case.records):
                trials += _while_screened(case, plan)
                continue
            if _is_done_after_screen(case):
                continue
        backends = _working_backends(case)
        if len(case.records) >= plan.processes or not backends:
            continue
        may_compile = sum(record.cold for record in case.records) < plan.compiles
        if unsettled is None or len(case.records) < MIN_PAIRS:
            trials.append(ScheduledTrial(index, backends, may_compile, not case.records, {}, case.known_seconds))
            continue
        case.open_rows = [
            row
            for row in case.open_rows
            if row.backend in backends and (may_compile or row.metric != "compile_latency")
        ]
        if case.open_rows and not _is_hopeless(case, plan):
            waiting.append(case)
    trials += [_further_trial(case) for case in _affordable(waiting, plan, _spent(earlier))]
    return sorted(trials, key=lambda trial: trial.recipe)


def counted(records: Sequence[TrialRecord]) -> list[TrialRecord]:
    """A case that has had processes of its own is judged by those alone, since the screen chose it for its figures."""
    has_own = {record.recipe for record in records if not record.is_screen}
    return [record for record in records if not (record.is_screen and record.recipe in has_own)]


def _while_screened(case: _CaseState, plan: Plan) -> list[ScheduledTrial]:
    """The screen goes on until it clears the case. One that seems slower, fails or stays unsure leaves it."""
    backends = list(case.recipe.backends)
    failed = [any(row.get("status", OK) != OK for row in rows) for record in case.records[-1:] for rows in record.rows]
    is_screened = len(case.records) >= (min(MIN_SCREENS, plan.processes) if len(plan.sides) == 2 else plan.processes)
    seems_slower = any(row.suspect and row.least_harm > 0 for row in case.open_rows)
    is_last = len(case.records) >= min(MOST_SCREENS, plan.processes)
    if any(failed) or seems_slower or (case.may_be_slower and len(case.records) >= MOST_SCREENS):
        return [ScheduledTrial(case.index, backends, False, True, {}, {})]
    if is_screened and (is_last or not case.open_rows):
        return []
    return [ScheduledTrial(case.index, backends, False, False, {}, {}, is_screen=True)]


def _is_done_after_screen(case: _CaseState) -> bool:
    if any(row.least_harm > row.limit for row in case.open_rows):  # all that it lacks is a verdict
        return False
    return case.own_pairs >= MOST_PAIRS_AFTER_SCREEN or (len(case.records) >= MIN_PAIRS and not case.may_be_slower)


def _open_rows(unsettled: pd.DataFrame) -> pd.DataFrame:
    """A row is `suspect` if its estimate is a regression."""
    return unsettled[
        [*KEY, "pairs", "pairs_needed", "pair_spread", "disputed", "least_harm", "limit", "not_slower"]
    ].assign(
        suspect=unsettled.harm > unsettled.limit,
        pairs_lacking=(unsettled.pairs_needed - unsettled.pairs).fillna(math.inf),
    )


def _is_hopeless(case: _CaseState, plan: Plan) -> bool:
    too_noisy = len(case.records) + case.pairs_lacking > plan.processes
    return case.own_pairs >= PATIENCE and too_noisy and not case.suspect


def _spent(records: Sequence[TrialRecord]) -> float:
    return sum(record.seconds for record in records if not record.inherited)


def _affordable(waiting: list[_CaseState], plan: Plan, spent: float) -> list[_CaseState]:
    """Suspects are served first, and then the cases that are cheapest to settle."""
    pool = plan.budget * len(plan.recipes)
    chosen = []
    for case in sorted(waiting, key=lambda case: (not case.suspect, case.pairs_lacking * case.next_cost)):
        limit = pool
        if case.suspect and case.pairs_lacking <= NEARLY_SETTLED:
            limit = OVERDRAFT * pool
        fits = spent + case.next_cost <= limit and case.spent + case.next_cost <= CASE_LIMIT * plan.budget
        if fits or not case.own_pairs or (case.suspect and len(case.records) < SUSPECT_PAIRS):
            chosen.append(case)
            spent += case.next_cost
    return chosen


def _further_trial(case: _CaseState) -> ScheduledTrial:
    """Of the backends that are still open."""
    rows = case.open_rows
    backends = [name for name in case.recipe.backends if any(row.backend == name for row in rows)]
    cold = any(row.metric == "compile_latency" for row in rows)
    forecasts = {
        row.backend: Forecast(
            None if pd.isna(row.pairs_needed) else int(row.pairs_needed), row.pair_spread, row.disputed
        )
        for row in rows
        if row.metric == "latency" and row.pairs > 1
    }
    return ScheduledTrial(case.index, backends, cold, False, forecasts, case.known_seconds)


def _working_backends(case: _CaseState) -> list[str]:
    """A backend that has failed on either side is not tried again."""
    failed = set()
    for record in case.records:
        for rows in record.rows:
            failed |= {row["backend"] for row in rows if row["metric"] == "latency" and row.get("status", OK) != OK}
    return [name for name in case.recipe.backends if name not in failed]


def least_passes(plan: Plan) -> int:
    """Before the first look at a paired run's verdicts."""
    return MIN_SCREENS if plan.screens else MIN_PAIRS


def passes_to_come(plan: Plan, process: int, open_ended: bool) -> int:
    """How many passes are sure to follow this one."""
    sure = min(plan.processes, least_passes(plan)) if open_ended else plan.processes
    return max(sure - process - 1, 0)
