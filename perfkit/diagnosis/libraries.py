"""Inside a library: an operator's inputs, the operators that it calls in turn, and the kernels that oneDNN chose."""

from __future__ import annotations

from typing import NamedTuple

from perfkit.diagnosis.costs import Cost
from perfkit.diagnosis.side_profile import PrimitiveTime, SideProfile

MAIN = 0.5  # the share of an operator's extra time that something inside it must hold to be named


class PrimitiveCost(NamedTuple):
    """One problem that oneDNN is given, on the two sides."""

    name: str
    before: PrimitiveTime | None
    after: PrimitiveTime | None

    @property
    def extra(self) -> float:
        return (self.after.seconds if self.after else 0.0) - (self.before.seconds if self.before else 0.0)

    @property
    def has_other_kernel(self) -> bool:
        return bool(self.before and self.after and self.before.kernel != self.after.kernel)

    def clause(self) -> str:
        assert self.before and self.after
        kernel = self.after.kernel
        what = f"the reference kernel {kernel}" if "ref" in kernel.replace(":", "_").split("_") else kernel
        return f"where oneDNN's {self.name.partition(' ')[0]} now runs {what} in place of {self.before.kernel}"


def primitive_costs(old: SideProfile, new: SideProfile) -> list[PrimitiveCost]:
    """The most extra time first."""
    costs = [PrimitiveCost(name, old.onednn.get(name), new.onednn.get(name)) for name in new.onednn | old.onednn]
    return sorted(costs, key=lambda cost: -cost.extra)


def callees(side: SideProfile, operator: str) -> dict[str, float]:
    """The seconds in each operator that `operator` calls, at any depth. One comes before those that it calls."""
    found: dict[str, float] = {}
    for (*around, name), seconds in side.inside(operator):
        if name not in around:
            found[name] = found.get(name, 0.0) + seconds
    return found


def inputs_of(side: SideProfile, operator: str) -> str:
    """Those with which it takes the most time."""
    return next(iter(side.inputs.get(operator, [])), "")


def change_inside(cost: Cost, old: SideProfile, new: SideProfile) -> str:
    """A clause on what an operator that both sides have now does otherwise. Empty if nothing was seen."""
    before, after = inputs_of(old, cost.name), inputs_of(new, cost.name)
    if before and after and after not in old.inputs[cost.name]:
        return f"whose inputs were {before}"
    old_callees, new_callees = callees(old, cost.name), callees(new, cost.name)
    gained = [name for name, seconds in new_callees.items() if name not in old_callees and seconds >= MAIN * cost.extra]
    lost = [
        name for name, seconds in old_callees.items() if name not in new_callees and seconds >= MAIN * (cost.old or 0)
    ]
    if gained:
        return f"which now calls {gained[0]}" + (f" in place of {lost[0]}" if lost else "")
    return f"which no longer calls {lost[0]}" if lost else ""
