"""What each operator and generated kernel costs on the two sides."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from perfkit.diagnosis.kernels import Kernel, KernelPair
from perfkit.diagnosis.side_profile import OperatorTime, SideProfile

OUTSIDE = "(Python, guards and dispatch)"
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
        remarks = []
        if self.unvectorised:
            remarks.append("no longer vectorised")
        if self.before and self.after and self.before.title != self.after.title:
            remarks.append(f"was {self.before.title}")
        if self.old_calls != self.new_calls:
            remarks.append(f"{self.old_calls} → {self.new_calls} calls")
        return "; ".join(remarks)


def total_extra(costs: Iterable[Cost]) -> float:
    return sum(cost.extra for cost in costs)


def costs_between(old: SideProfile, new: SideProfile, pairs: list[KernelPair]) -> list[Cost]:
    """The largest share of the slowdown first. Empty unless both sides could be profiled."""
    if old.outside is None or new.outside is None:
        return []
    old_times = dict(old.operators)
    new_times = dict(new.operators)
    costs = []
    seen = Counter[str]()
    for pair in pairs:
        seen[pair.title] += 1
        name = pair.title if seen[pair.title] == 1 else f"{pair.title} #{seen[pair.title]}"
        cost = _cost(name, _pop_kernel(old_times, pair.before), _pop_kernel(new_times, pair.after))
        costs.append(cost._replace(before=pair.before, after=pair.after))
    for name in new_times | old_times:  # what is left is no generated kernel
        costs.append(_cost(name, old_times.get(name), new_times.get(name)))
    costs.append(Cost(OUTSIDE, old.outside, new.outside))
    return sorted((cost for cost in costs if cost.old or cost.new), key=lambda cost: -cost.extra)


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
        cost = cost._replace(new=new.seconds, new_calls=round(new.calls))
    return cost
