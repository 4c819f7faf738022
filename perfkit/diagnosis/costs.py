"""What each operator and generated kernel costs on the two sides."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from perfkit.diagnosis.kernel_structure import Structure, structural_changes
from perfkit.diagnosis.kernels import Kernel, KernelPair
from perfkit.diagnosis.side_profile import OperatorTime, SideProfile
from perfkit.worker import INSIDE

OUTSIDE = "(Python, guards and dispatch)"
GUARD_LOOKUP = "TorchDynamo Cache Lookup"  # the profiler's name for checking a frame's guards
TINY = 5e-6  # seconds; an operator that takes less is nearly all dispatch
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
    was: str = ""  # the baseline's name for the same operator
    shown_as: str = ""  # an operator around it that only one side shows to the profiler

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
        if self.old_calls != self.new_calls or self.was:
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
            return (self.new_calls > self.old_calls or bool(self.was)) and operator in _COPIES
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
        if self.was:
            remarks.append(f"was {self.was}")
        if self.shown_as:
            remarks.append(f"one side shows it inside {self.shown_as}")
        if self.old_calls != self.new_calls:
            remarks.append(f"{self.old_calls} → {self.new_calls} calls")
        return "; ".join(remarks)


def total_extra(costs: Iterable[Cost]) -> float:
    return sum(cost.extra for cost in costs)


def costs_between(old: SideProfile, new: SideProfile, pairs: list[KernelPair]) -> list[Cost]:
    """The largest share of the slowdown first. Empty unless both sides could be profiled."""
    if old.outside is None or new.outside is None:
        return []
    old_times, old_outside, old_wrappers = _unwrapped(old, new)
    new_times, new_outside, new_wrappers = _unwrapped(new, old)
    costs = []
    seen = Counter[str]()
    for pair in pairs:
        seen[pair.title] += 1
        name = pair.title if seen[pair.title] == 1 else f"{pair.title} #{seen[pair.title]}"
        cost = _cost(name, _pop_kernel(old_times, pair.before), _pop_kernel(new_times, pair.after))
        costs.append(cost._replace(before=pair.before, after=pair.after))
    for name, was in _renamed(old, new, old_times, new_times).items():
        costs.append(_cost(name, old_times.pop(was), new_times.pop(name))._replace(was=was))
    for name in new_times | old_times:  # what is left is no generated kernel
        cost = _cost(name, old_times.get(name), new_times.get(name))
        costs.append(cost._replace(shown_as=(old_wrappers | new_wrappers).get(name, "")))
    costs.append(Cost(OUTSIDE, old_outside, new_outside))
    return sorted((cost for cost in costs if cost.old or cost.new), key=lambda cost: -cost.extra)


def _unwrapped(side: SideProfile, other: SideProfile) -> tuple[dict[str, OperatorTime], float, dict[str, str]]:
    """A side's operators and its time outside them, as the other side would show them; and what was around which.

    An operator is taken apart if the other side lacks it, but runs its main content as often without it.
    """
    times, outside, wrappers = dict(side.operators), side.outside or 0.0, {}
    nothing = OperatorTime(0, 0)
    for name, whole in side.operators.items():
        content = {inner: time for inner, time in side.inside(name).items() if INSIDE not in inner}
        if name in other.operators or not content:
            continue
        main = max(content, key=lambda inner: content[inner].seconds)
        spare_calls = other.operators.get(main, nothing).calls - times.get(main, nothing).calls
        if round(spare_calls) < max(round(content[main].calls), 1):
            continue
        del times[name]
        for inner, time in content.items():
            before = times.get(inner, nothing)
            times[inner] = OperatorTime(before.seconds + time.seconds, before.calls + time.calls)
            wrappers[inner] = name
        outside += max(whole.seconds - sum(time.seconds for time in content.values()), 0.0)
    return times, outside, wrappers


def _renamed(
    old: SideProfile, new: SideProfile, old_times: dict[str, OperatorTime], new_times: dict[str, OperatorTime]
) -> dict[str, str]:
    """An operator that appeared -> the one that vanished, if that was called as often and with the same inputs."""
    vanished = [name for name in old_times if name not in new_times and name in old.inputs]
    found = {}
    for name in (name for name in new_times if name not in old_times and name in new.inputs):
        work = sorted(new.inputs[name]), round(new_times[name].calls)
        alike = [was for was in vanished if (sorted(old.inputs[was]), round(old_times[was].calls)) == work]
        if len(alike) == 1:
            found[name] = alike[0]
            vanished.remove(alike[0])
    return found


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
