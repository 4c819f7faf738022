"""What each operator and generated kernel costs on the two sides."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from perfkit.diagnosis.kernel_structure import Structure, structural_changes
from perfkit.diagnosis.kernels import Kernel, KernelPair
from perfkit.diagnosis.side_profile import OperatorTime, SideProfile

OUTSIDE = "(Python, guards and dispatch)"
UNSEEN = "(not seen by the profiler)"
GUARD_LOOKUP = "TorchDynamo Cache Lookup"  # the profiler's name for checking a frame's guards
TINY = 5e-6  # seconds; an operator that takes less is nearly all dispatch
QUANTILES = (0.2, 0.5, 0.8)  # of the rounds' ratios; of ten rounds, the outer two are a 90% interval of the median
_COPIES = {"clone", "copy", "contiguous", "to", "to_copy"}


class Cost(NamedTuple):
    """One operator or generated kernel, in one call on each side."""

    name: str
    old: float | None  # seconds; None where that side does not have it
    new: float | None
    old_calls: int = 0
    new_calls: int = 0
    before: Kernel | None = None
    after: Kernel | None = None

    @property
    def is_overhead(self) -> bool:
        """Its time goes to Python and dispatch, and not to computing."""
        if self.name in (OUTSIDE, GUARD_LOOKUP):
            return True
        sides = ((self.old, self.old_calls), (self.new, self.new_calls))
        return not (self.before or self.after) and all(seconds < TINY * calls for seconds, calls in sides if seconds)

    @property
    def structural_changes(self) -> dict[str, str]:
        if not (self.before and self.after):
            return {}
        return structural_changes(Structure.of(self.before.source), Structure.of(self.after.source))

    @property
    def extra(self) -> float:
        return (self.new or 0.0) - (self.old or 0.0)

    @property
    def unvectorised(self) -> bool:
        if not (self.before and self.after and self.before.vectorised):
            return False
        if not self.after.vectorised:
            return True
        return self.after.vector_loops < self.before.vector_loops and not self.rearranged

    @property
    def rearranged(self) -> bool:
        """It appeared, vanished, is called another number of times, or does other work."""
        if self.old_calls != self.new_calls:
            return True
        if not (self.before and self.after):
            return False
        if self.before.operators and self.after.operators and self.before.operators != self.after.operators:
            return True
        return self.before.stores != self.after.stores

    @property
    def copies_more(self) -> bool:
        if self.after is None:
            operator = self.name.rpartition("::")[2].strip("_")
            return self.new_calls > self.old_calls and operator in _COPIES
        if self.before is None:
            return self.after.only_copies
        if self.after.only_copies and not self.before.only_copies:
            return True
        gained = self.after.operators - self.before.operators
        return bool(gained) and gained <= _COPIES

    @property
    def remark(self) -> str:
        if self.old is None:
            return "appeared"
        if self.new is None:
            return "vanished"
        remarks = [] if self.extra else ["no clear change"]
        if self.unvectorised:
            remarks.append("no longer vectorised")
        if self.before and self.after and self.before.title != self.after.title:
            remarks.append(f"was {self.before.title}")
        if self.old_calls != self.new_calls:
            remarks.append(f"{self.old_calls} → {self.new_calls} calls")
        return "; ".join(remarks)

    def scaled(self, old_factor: float, new_factor: float) -> Cost:
        """One that has not changed stays so."""
        if not self.extra:
            new_factor = old_factor
        return self._replace(old=self.old and self.old * old_factor, new=self.new and self.new * new_factor)


def total_extra(costs: Iterable[Cost]) -> float:
    return sum(cost.extra for cost in costs)


def totals(costs: list[Cost]) -> tuple[float, float]:
    return sum(cost.old or 0.0 for cost in costs), sum(cost.new or 0.0 for cost in costs)


def remainder(name: str, costs: list[Cost], old: float, new: float) -> Cost:
    """What `costs` leave of a call that takes `old` and `new` seconds."""
    old_total, new_total = totals(costs)
    return Cost(name, max(0.0, round(old - old_total, 12)), max(0.0, round(new - new_total, 12)))


def profiled_costs(old: SideProfile, new: SideProfile, pairs: list[KernelPair]) -> list[Cost]:
    """Empty unless both sides could be profiled."""
    if old.outside is None or new.outside is None:
        return []
    old_times, new_times = dict(old.operators), dict(new.operators)
    costs = []
    seen = Counter[str]()
    for pair in pairs:
        seen[pair.title] += 1
        name = pair.title if seen[pair.title] == 1 else f"{pair.title} #{seen[pair.title]}"
        cost = _cost(name, _pop_kernel(old_times, pair.before), _pop_kernel(new_times, pair.after))
        costs.append(cost._replace(before=pair.before, after=pair.after))
    for name in new_times | old_times:  # what is left is no generated kernel
        costs.append(_cost(name, old_times.get(name), new_times.get(name)))
    outside = [OperatorTime(side.outside or 0.0, 0, side.outside_rounds) for side in (old, new)]
    costs.append(Cost(OUTSIDE, old.outside, _paired_seconds(*outside)))
    costs = [cost for cost in costs if cost.old or cost.new]
    if not (old.wall and new.wall):
        return costs
    # One factor for both sides keeps each ratio. It is the largest with which neither side exceeds its call.
    factor = min((side.wall / total for side, total in zip((old, new), totals(costs), strict=True) if total), default=1)
    return [cost.scaled(factor, factor) for cost in costs]


def _paired_seconds(old: OperatorTime, new: OperatorTime) -> float:
    """The target's seconds, by the ratios within rounds; the baseline's unless the rounds agree on a change."""
    if not (old.rounds and all(old.rounds) and len(old.rounds) == len(new.rounds)):
        return new.seconds
    low, ratio, high = np.quantile(np.divide(new.rounds, old.rounds), QUANTILES)
    return old.seconds if low <= 1 <= high else old.seconds * float(ratio)


def _pop_kernel(times: dict[str, OperatorTime], kernel: Kernel | None) -> OperatorTime | None:
    """Take out a kernel's time, under whichever of its names the profiler used."""
    if kernel is None:
        return None
    module, _, bare = kernel.name.partition("/")
    for name in (kernel.name, bare, f"graph_{module}_{bare}", f"graph_0_{bare}"):
        if name in times:
            return times.pop(name)
    return None


def _cost(name: str, old: OperatorTime | None, new: OperatorTime | None) -> Cost:
    """A side whose number of calls rounds to 0 does not have it."""
    cost = Cost(name, old=None, new=None)
    if old and round(old.calls):
        cost = cost._replace(old=old.seconds, old_calls=round(old.calls))
    if new and round(new.calls):
        seconds = _paired_seconds(old, new) if old and cost.old else new.seconds
        cost = cost._replace(new=seconds, new_calls=round(new.calls))
    return cost
