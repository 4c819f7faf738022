"""Inside Python: what each function costs on the two sides, and which part of the system it belongs to."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from perfkit.diagnosis.side_profile import FunctionTime
from perfkit.units import count, show

GUARDS = "guards"
WRAPPERS = "compiled wrappers"
DISPATCH = "operator dispatch"
OWN = "your code"
LIBRARIES = "libraries"
COMPUTING = "operators and kernels"  # their time is the operator table's business
_WHERE = {
    GUARDS: "in Dynamo's guards",
    WRAPPERS: "in the wrappers around the compiled code",
    DISPATCH: "in the dispatch of operators",
    OWN: "in the workload's own code",
    LIBRARIES: "in library code",
}
_PARTS = {  # by how a function's name starts; the first that fits counts
    GUARDS: ("<string>:guard", "<string>:___", "<string>:<lambda>", "torch/_dynamo/guards.py", "torch/_guards.py"),
    WRAPPERS: ("torch/_dynamo/", "torch/_functorch/", "torch/_inductor/", "torch/_compile.py", "<generated>:"),
    DISPATCH: ("torch/_ops.py", "torch/_library/", "torch/library.py", "torch/overrides.py", "torch/utils/_python_d"),
}
HEAVY = 20e-6  # seconds; one of torch's built-in functions that takes longer is computing, and no overhead
MAIN = 0.5  # the share of the extra time that a part, or a function within it, must hold to be named alone


class FunctionCost(NamedTuple):
    """One Python function, in one call of the workload on each side."""

    function: str
    file: str  # empty for a built-in one
    part: str
    old: float | None  # its own seconds under cProfile; None where that side does not call it
    new: float | None
    old_calls: float
    new_calls: float

    @property
    def extra(self) -> float:
        return (self.new or 0.0) - (self.old or 0.0)

    @property
    def title(self) -> str:
        return f"{self.function} in {self.file}" if self.file else self.function

    def change(self) -> str:
        if round(self.new_calls) > round(self.old_calls):
            return f"{count(round(self.new_calls), 'call')} of {self.title}, against {round(self.old_calls) or 'none'}"
        return f"{self.title}, from {show(self.old, 's')} to {show(self.new, 's')}"


def function_costs(old: dict[str, FunctionTime], new: dict[str, FunctionTime]) -> list[FunctionCost]:
    """The most extra time first. Empty unless both sides have a profile."""
    if not (old and new):
        return []
    moved = _moved(old, new)
    costs = []
    for name in [*new, *(name for name in old if name not in new and name not in moved.values())]:
        before, after = old.get(moved.get(name, name)), new.get(name)
        file, _, function = name.rpartition(":")
        part = _part(name, new if after else old)
        if file != "perfkit" and not function.startswith("_lsprof"):
            seconds = (before.seconds if before else None), (after.seconds if after else None)
            calls = (before.calls if before else 0), (after.calls if after else 0)
            costs.append(FunctionCost(function, file, part, *seconds, *calls))
    return sorted(costs, key=lambda cost: -cost.extra)


def _moved(old: dict[str, FunctionTime], new: dict[str, FunctionTime]) -> dict[str, str]:
    """The new name -> the old one, of a function that is now in another file and is the only one so called."""

    def alone(own: dict[str, FunctionTime], other: dict[str, FunctionTime]) -> dict[str, str]:
        names = [name for name in own if name not in other]
        times = Counter(name.rpartition(":")[2] for name in names)
        return {name.rpartition(":")[2]: name for name in names if times[name.rpartition(":")[2]] == 1}

    gone, come = alone(old, new), alone(new, old)
    return {name: gone[function] for function, name in come.items() if function in gone}


def _part(name: str, functions: dict[str, FunctionTime]) -> str:
    """A helper, such as a built-in function, belongs to the part that calls it."""
    own = functions[name]
    if name.startswith((":torch.", ":<generated>")) and own.seconds > HEAVY * own.calls:
        return COMPUTING
    passed: list[str] = []
    while name in functions and name not in passed:
        for part, starts in _PARTS.items():
            if name.startswith(starts):
                return part
        if functions[name].origin == "user":
            return LIBRARIES if any(functions[one].origin == "library" for one in passed) else OWN
        passed.append(name)
        name = functions[name].caller
    return LIBRARIES


def extra_by_part(costs: list[FunctionCost]) -> dict[str, float]:
    """The largest first."""
    extras = {part: sum(cost.extra for cost in costs if cost.part == part) for part in _WHERE}
    return dict(sorted(extras.items(), key=lambda item: -item[1]))


def where_in_python(costs: list[FunctionCost]) -> str:
    """Such as `in Dynamo's guards: 96 calls of ...`. Empty if the profile shows no extra time."""
    extras = extra_by_part(costs)
    grown = sum(extra for extra in extras.values() if extra > 0)
    part = next(iter(extras))
    if not grown:
        return ""
    if extras[part] < MAIN * grown:
        return "but in no one part of it"
    where = _WHERE[part]
    if part == DISPATCH and any(cost.file == "torch/_library/custom_ops.py" and cost.extra > 0 for cost in costs):
        where = "in the dispatch of custom operators"
    leaders = [cost for cost in costs if cost.part == part and cost.extra > 0][:2]
    if leaders[0].extra >= MAIN * extras[part]:
        return f"{where}: {leaders[0].change()}"
    return f"{where}; the largest items are {', and '.join(cost.change() for cost in leaders)}"
