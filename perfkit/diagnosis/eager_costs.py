"""What each operator of an eager workload costs: each side's own calls, times their paired seconds."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from perfkit.diagnosis.costs import Cost, remainder, totals
from perfkit.diagnosis.operator_times import NotCaptured, capture, replayed
from perfkit.diagnosis.side_profile import SideProfile
from perfkit.measuring.plan import Plan
from perfkit.units import listed

REPLAY_FILE = "replay.json"
OUTSIDE_OPERATORS = "(outside operators)"
MOST_THRESHOLD = 0.5  # an operator that seems this much slower always gets processes of its own


@dataclass(frozen=True)
class OperatorReplay:
    # An operator -> the seconds that one call of the workload spends in it on each side, and then its calls on each
    operators: dict[str, tuple[float, float, int, int]] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)  # the operators with a call that could not be timed again
    problem: str = ""  # why the workload could not be captured

    @classmethod
    def measure(cls, plan: Plan, row: Any) -> OperatorReplay:
        """`row` is the workload's paired latency."""
        try:
            graphs = capture(plan)
        except NotCaptured as error:
            return cls(problem=str(error).rstrip("."))
        threshold = min(row.change / 2, MOST_THRESHOLD) if row.verdict == "regression" else MOST_THRESHOLD
        counts = [graph.distinct_calls().set_index("signature").calls for graph in graphs]
        left_out = [name for graph in graphs for name in graph.left_out]
        return cls.of(replayed(graphs, plan, threshold), counts, left_out)

    @classmethod
    def of(cls, times: pd.DataFrame, counts: list[pd.Series], left_out: list[str]) -> OperatorReplay:
        """`times` is as `replayed` gives it. `counts` has each side's number of calls, by signature."""
        old_calls, new_calls = (times.signature.map(side).fillna(0).astype(int) for side in counts)
        is_timed = (times.old.notna() | (old_calls == 0)) & (times.new.notna() | (new_calls == 0))
        has_changed = (times.low > 0) | (times.high < 0) | times.old.isna()
        new = times.new.where(has_changed, times.old)
        calls = times.assign(old=old_calls * times.old, new=new_calls * new, old_calls=old_calls, new_calls=new_calls)
        sums = calls[is_timed].groupby("operator")[["old", "new", "old_calls", "new_calls"]].sum()
        operators = {name: tuple(figures) for name, *figures in sums.itertuples()}
        return cls(operators, sorted({*left_out, *times.operator[~is_timed]}))

    def costs(self, baseline: SideProfile, target: SideProfile, old: float, new: float) -> list[Cost]:
        """They add up to `old` and `new`, the seconds of the workload's call."""
        costs = [
            Cost(name, old_seconds or None, new_seconds or None, old_calls, new_calls)
            for name, (old_seconds, new_seconds, old_calls, new_calls) in self.operators.items()
        ]
        old_total, new_total = totals(costs)
        new_factor = self._level(target, new, new_total)
        old_factor = min(self._level(baseline, old, old_total), new_factor)
        costs = [cost.scaled(old_factor, new_factor) for cost in costs]
        return [*costs, remainder(OUTSIDE_OPERATORS, costs, old, new)]

    def _level(self, side: SideProfile, latency: float, replayed_seconds: float) -> float:
        """The factor that undoes a change in the machine's speed between the timing and the replay.

        The profile says how much of a call is in operators, but it counts those that the replay left out too.
        """
        if not replayed_seconds:
            return 1.0
        profiled = sum(time.seconds for time in side.operators.values())
        if self.left_out or not profiled:
            return min(latency / replayed_seconds, 1.0)
        return latency * profiled / (profiled + (side.outside or 0.0)) / replayed_seconds

    def caveat(self) -> str:
        """A sentence on what was not timed again, or nothing."""
        if self.problem:
            return f"The workload could not be captured as a graph ({self.problem}), so its operators were profiled."
        if self.left_out:
            return f"A script cannot call {listed(self.left_out)}, so that time counts as outside operators."
        return ""
