"""Why one case got slower: divide the slowdown among its operators, and name a cause only if it holds most of it."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from perfkit.comparison.comparing import Comparison
from perfkit.diagnosis import kernels, libraries
from perfkit.diagnosis.costs import GUARD_LOOKUP, UNSEEN, Cost, profiled_costs, remainder, total_extra
from perfkit.diagnosis.eager_costs import OUTSIDE_OPERATORS, REPLAY_FILE, OperatorReplay
from perfkit.diagnosis.functions import FunctionCost, extra_by_part, function_costs, where_in_python
from perfkit.diagnosis.kernels import KernelPair
from perfkit.diagnosis.side_profile import SideProfile
from perfkit.diagnosis.switches import OptionSearch
from perfkit.metrics import OK
from perfkit.units import count, listed, percent, show, slower_by

ENOUGH = 0.5  # the share of a slowdown that a cause must hold to be named
WORTH_LISTING = 0.1  # and to be listed among the lesser causes
MOST_OPERATORS = 2  # that are causes by themselves
LEAST_SEEN = 0.25  # of the timed slowdown, that the profiler must see for its shares to mean anything
BREAK_SECONDS = 1e-3  # the most Python that one graph break is taken to cost, where the operators cost no more
IDLER = 0.7  # CPU time over wall time that falls to this share of what it was shows threads that wait


class CompilePhase(NamedTuple):
    name: str
    old: float  # seconds
    new: float


class CodeCount(NamedTuple):
    """How many of something the compiled code has."""

    name: str
    old: int
    new: int


class CodeDiff(NamedTuple):
    name: str
    lines: list[str]


class Cause(NamedTuple):
    kind: str  # such as vectorisation, python or operator; none if no cause stands out
    text: str
    share: float | None = None  # of the slowdown


@dataclass
class Diagnosis:
    comparison: Comparison
    row: Any  # the latency that was looked into, as `itertuples` gives it
    old: dict[str, Any]  # each side's inspection.json; `old_profile` and `new_profile` are records, scaled to `row`
    new: dict[str, Any]

    def __post_init__(self) -> None:
        self.old_profile = SideProfile.read(self.old).lasting(self.row.old)
        self.new_profile = SideProfile.read(self.new).lasting(self.row.new)

    @classmethod
    def of(cls, result: Comparison) -> Diagnosis | None:
        old = result.baseline.files.get("inspection.json")
        new = result.target.files.get("inspection.json")
        backend = result.target.details.explains
        if not (old and new and backend and result.target.baseline is result.baseline):
            return None
        rows = result.frame
        row = next(rows[(rows.backend == backend) & (rows.metric == "latency")].itertuples(), None)
        return cls(result, row, json.loads(old), json.loads(new)) if row else None

    @cached_property
    def compiling(self) -> Any:
        """The row of the same backend's compile latency, or None."""
        rows = self.comparison.frame
        rows = rows[(rows.backend_id == self.row.backend_id) & (rows.metric == "compile_latency")]
        return next(rows.itertuples(), None)

    @cached_property
    def option_search(self) -> OptionSearch | None:
        """What `--try-options` found."""
        return OptionSearch.of(self.comparison.target)

    @cached_property
    def functions(self) -> list[FunctionCost]:
        return function_costs(self.old_profile.functions, self.new_profile.functions)

    @cached_property
    def pairs(self) -> list[KernelPair]:
        return kernels.match(kernels.kernels(self.old_profile.code), kernels.kernels(self.new_profile.code))

    @cached_property
    def replay(self) -> OperatorReplay | None:
        """None for a case that compiles something."""
        text = self.comparison.target.files.get(REPLAY_FILE)
        return msgspec.json.decode(text, type=OperatorReplay) if text else None

    @cached_property
    def costs(self) -> list[Cost]:
        """The largest share of the slowdown first. Empty unless both sides could be replayed or profiled."""
        if self.replay and not self.replay.problem:
            costs = self.replay.costs(self.old_profile, self.new_profile, self.row.old, self.row.new)
        else:
            costs = profiled_costs(self.old_profile, self.new_profile, self.pairs)
        return sorted(costs, key=lambda cost: -cost.extra)

    def whole_call(self) -> list[tuple[Cost, float | None]]:
        """Each cost with its share, and then what a profile lacks of the paired time, which has no share."""
        lines = [(cost, self.share(cost)) for cost in self.costs]
        unseen = remainder(UNSEEN, self.costs, self.row.old, self.row.new)
        if lines and self.old_profile.wall and round(unseen.extra, 9):
            lines.append((unseen, None))
        return lines

    def share(self, *costs: Cost) -> float | None:
        """Of the slowdown that was seen, and at most all of it. None where there is no slowdown to share."""
        if self.row.verdict == "regression" and self._is_seen:
            return max(min(total_extra(costs) / total_extra(self.costs), 1.0), -1.0)
        return None

    @cached_property
    def _is_seen(self) -> bool:
        timed = 0.0 if math.isnan(self.row.change) else self.row.old * self.row.change
        return total_extra(self.costs) > max(LEAST_SEEN * timed, 0.0)

    @cached_property
    def new_breaks(self) -> list[str]:
        gained = Counter(self.new_profile.graph_breaks) - Counter(self.old_profile.graph_breaks)
        return list(gained.elements())

    @cached_property
    def new_fallbacks(self) -> list[str]:
        """The costliest first."""
        gained = kernels.fallbacks(self.new_profile.code) - kernels.fallbacks(self.old_profile.code)
        return sorted(gained, key=lambda name: -total_extra(cost for cost in self.costs if cost.name == name))

    def phases(self) -> list[CompilePhase]:
        """Those of one cold compilation; the one that grew most first."""
        if not (self.old_profile.phases or self.new_profile.phases):
            return []
        old = _phase_seconds(self.old_profile)
        new = _phase_seconds(self.new_profile)
        found = [CompilePhase(name, old.get(name, 0.0), new.get(name, 0.0)) for name in old | new]
        return sorted(found, key=lambda phase: phase.old - phase.new)

    def counts(self) -> Iterator[CodeCount]:
        """Nothing unless both sides were compiled."""
        if self.old_profile.phases and self.new_profile.phases:
            old = _code_counts(self.old_profile)
            new = _code_counts(self.new_profile)
            for name in old:
                yield CodeCount(name, old[name], new[name])

    def diffs(self) -> Iterator[CodeDiff]:
        """What differs in the generated code: each kernel, the costliest first, and then the code that calls them.

        If the structure of the costliest kernel changed, the lines that show it come before all.
        """
        hottest = next((cost for cost in self.costs if cost.before or cost.after), None)
        if hottest and hottest.structural_changes:
            yield CodeDiff(f"{hottest.name}, in outline", KernelPair(hottest.before, hottest.after).outline_diff())
        named = [(cost.name, KernelPair(cost.before, cost.after)) for cost in self.costs if cost.before or cost.after]
        if not named:
            named = [(pair.title, pair) for pair in self.pairs]
        for name, pair in named:
            lines = pair.diff()
            if lines:
                yield CodeDiff(name, lines)
        lines = kernels.diff(kernels.calls(self.old_profile.code), kernels.calls(self.new_profile.code))
        if lines:
            yield CodeDiff("The code that calls the kernels", lines)

    @cached_property
    def causes(self) -> list[Cause]:
        """Those with some share of the slowdown, the largest first. Of two with all of it, the more exact."""
        found = [cause for cause in self._candidates() if cause.share is not None and cause.share >= WORTH_LISTING]
        return sorted(found, key=lambda cause: -(cause.share or 0))

    def _cause(self, kind: str, costs: list[Cost], text: str) -> Cause:
        share = self.share(*costs)
        own, rival = total_extra(costs), max((cost.extra for cost in self.costs if cost not in costs), default=0.0)
        if share and rival >= own / 2 > 0:  # something else got faster, so each would seem to hold all of it
            share = min(share, own / (own + rival))
        amount = f"{share or 0:.0%}"
        if amount == "100%":
            amount = "All"
        return Cause(kind, f"{amount} of the slowdown {text}.", share)

    def _candidates(self) -> Iterator[Cause]:
        scalar = [cost for cost in self.costs if cost.unvectorised]
        if scalar:
            yield self._cause("vectorisation", scalar, _vectorisation_text(scalar))

        # A break, a fallback or a copy regroups the kernels around it, so the first of these is charged with them.
        overhead = [cost for cost in self.costs if self._is_python(cost)]
        rearranged = [cost for cost in self.costs if cost.rearranged and cost not in scalar + overhead]
        copies = [cost for cost in rearranged if cost.copies_more]
        regrouped = [cost for cost in rearranged if not cost.copies_more]
        fallbacks = [cost for cost in regrouped if cost.name in self.new_fallbacks]
        charged = []
        more_breaks = len(self.new_profile.graph_breaks) - len(self.old_profile.graph_breaks)
        gone_kernels = [cost for cost in regrouped if cost.before]
        replaces_library = not gone_kernels and any(cost.new is None for cost in regrouped)
        if more_breaks > 0:
            is_plausible = total_extra(overhead) <= more_breaks * BREAK_SECONDS + 10 * max(total_extra(regrouped), 0)
            charged = regrouped + overhead if is_plausible else regrouped
            yield self._cause("graph_break", charged, _graph_break_text(self.new_breaks))
        elif _large_enough(fallbacks, regrouped) and not replaces_library:
            charged = regrouped
            yield self._cause("fallback", charged, _fallback_text(fallbacks))
        elif _large_enough(copies, regrouped):
            copies += regrouped
        if copies:
            yield self._cause("copy", copies, f"comes from extra copying, most of all in {copies[0].name}")

        explained = scalar + copies + charged
        if overhead and overhead[0] not in explained:
            yield self._cause("python", overhead, self._python_text(overhead))
        operators = [cost for cost in self.costs if cost.name != OUTSIDE_OPERATORS]
        yield from self._inside_operators([cost for cost in operators if cost not in explained + overhead])

    def _is_python(self, cost: Cost) -> bool:
        """What the replay leaves over may be an operator that is slow only in its place, so a profile must agree."""
        if cost.name != OUTSIDE_OPERATORS:
            return cost.is_overhead and cost.name not in self.new_fallbacks
        seen = (self.new_profile.outside or 0.0) - (self.old_profile.outside or 0.0)
        if self.replay and self.replay.left_out:  # the profiler counts a custom operator's Python as the operator
            seen = sum(extra_by_part(self.functions).values())
        return seen >= LEAST_SEEN * cost.extra

    def _inside_operators(self, costs: list[Cost]) -> Iterator[Cause]:
        """Kernels that changed in the same way are one cause. So are the operators that oneDNN runs otherwise."""
        by_kind: dict[str, list[Cost]] = {}
        others = []
        for cost in costs:
            changes = {} if cost.rearranged else cost.structural_changes
            if changes:
                by_kind.setdefault(next(iter(changes)), []).append(cost)
            else:
                others.append(cost)
        for kind, changed in by_kind.items():
            yield self._cause(kind, changed, _structure_text(changed))

        primitives = libraries.primitive_costs(self.old_profile, self.new_profile)
        switched = [one for one in primitives if one.has_other_kernel]
        slower = [cost for cost in others if not cost.after and cost.extra > 0]
        if switched and slower and sum(one.extra for one in switched) >= ENOUGH * total_extra(slower):
            host = min(slower, key=lambda cost: abs(cost.extra - switched[0].extra))  # oneDNN does not say
            yield self._cause("library_kernel", slower, f"is in {self._with_inputs(host)}, {switched[0].clause()}")
            others = [cost for cost in others if cost not in slower]

        appeared = [cost for cost in others if cost.old is None]
        vanished = [cost for cost in reversed(others) if cost.new is None]
        if appeared and vanished:  # what is new costs only what it takes beyond what it replaces
            new, old = (listed((cost.name for cost in own), most=2) for own in (appeared, vanished))
            yield self._cause("operator", appeared + vanished, f"comes from running {new} in place of {old}")
            others = [cost for cost in others if cost not in appeared + vanished]
        for cost in others[:MOST_OPERATORS]:
            yield self._cause("operator", [cost], self._operator_text(cost))

    def _python_text(self, overhead: list[Cost]) -> str:
        guards = next((cost for cost in overhead if cost.name == GUARD_LOOKUP), None)
        if guards and guards.extra >= ENOUGH * total_extra(overhead):
            return f"is in checking Dynamo's guards, which went from {show(guards.old, 's')} to {show(guards.new, 's')}"
        where = where_in_python(self.functions)
        if not where:
            return "is outside all operators, in Python, guards and dispatch"
        old, new = (kernels.graph_inputs(side.code) for side in (self.old_profile, self.new_profile))
        if new > old > 0:
            where += f", and the compiled code takes {new} inputs instead of {old}"
        return f"is in Python, {where}{self._idling()}"

    def _with_inputs(self, cost: Cost) -> str:
        inputs = libraries.inputs_of(self.new_profile, cost.name)
        return f"{cost.name} on {inputs}" if inputs else cost.name

    def _operator_text(self, cost: Cost) -> str:
        if not cost.old:
            return f"is in {self._with_inputs(cost)}, which is new"
        clauses = [libraries.change_inside(cost, self.old_profile, self.new_profile)]
        if cost.new_calls > cost.old_calls:
            clauses.append(f"which is called {cost.new_calls} times instead of {cost.old_calls}")
        clauses.append(f"which went from {show(cost.old, 's')} to {show(cost.new, 's')}")
        return f"is in {self._with_inputs(cost)}, {', and '.join(filter(None, clauses))}{self._idling()}"

    def _idling(self) -> str:
        old, new = (side.cpu / side.wall if side.wall else 0.0 for side in (self.old_profile, self.new_profile))
        if self.row.device == "cpu" and new < IDLER * old:
            return f"; the call now keeps {new:.1f} threads busy instead of {old:.1f}"
        return ""

    @cached_property
    def conclusion(self) -> Cause:
        row = self.row
        name = f"{row.model} on {row.backend}"
        if self.new_profile.recompiling and not self.old_profile.recompiling:
            guards = self.new_profile.recompiles
            guard = guards[0] if guards else "TORCH_LOGS=recompiles shows which"
            text = f"{name} now recompiles on every call, because a guard keeps failing: {guard}."
            return Cause("recompilation", text)
        sides = [("target", row.new_status, row.new_reason), ("baseline", row.old_status, row.old_reason)]
        for side, status, reason in sides:
            if isinstance(status, str) and status != OK:
                text = f"{name} has no time on the {side} side ({status}: {reason.rstrip('.')})."
                return Cause("failure", text)
        if row.verdict == "regression":
            return self._why_slower(f"{name} is {slower_by(row.change)}.")
        if self.compiling and self.compiling.verdict == "regression":
            return self._why_slower_to_compile(f"{name} is {slower_by(self.compiling.change)} to compile.")
        text = f"{name} moved by {percent(row.change)}, so there is no slowdown to explain."
        if row.verdict == "inconclusive":
            text = f"{name} moved by {percent(row.change)}, but the timing is too uncertain to call that a slowdown."
        if self.new_breaks:
            text += f" It does have {count(len(self.new_breaks), 'new graph break')}."
        return Cause("none", text)

    def _why_slower(self, opening: str) -> Cause:
        largest = self.causes[0] if self.causes else None
        if largest and (largest.share or 0) >= ENOUGH:
            return largest._replace(text=f"{opening} {largest.text}")
        problem = self.new_profile.problem or self.old_profile.problem
        if problem:
            return Cause("none", f"{opening} It could not be profiled: {problem.rstrip('.')}.")
        if not self._is_seen:
            return Cause("none", f"{opening} No cause stands out: the profiler saw too little of that slowdown.")
        text = f"{opening} No single cause stands out."
        worst = self.costs[0]
        if worst.name == OUTSIDE_OPERATORS and not self._is_python(worst):
            text += f" {self.share(worst):.0%} of the slowdown shows neither in an operator on its own nor in Python."
        if largest:
            text += f" The largest part: {largest.text}"
        return Cause("none", text)

    def _why_slower_to_compile(self, opening: str) -> Cause:
        phases = self.phases()
        total = sum(phase.new - phase.old for phase in phases)
        if total > 0:
            worst = phases[0]
            share = (worst.new - worst.old) / total
            if share >= ENOUGH:
                times = f"from {show(worst.old, 's')} to {show(worst.new, 's')}"
                return Cause(
                    "compile_phase", f"{opening} {min(share, 1):.0%} of that is in {worst.name}, {times}.", share
                )
        return Cause("none", f"{opening} No single phase stands out.")


def _phase_seconds(side: SideProfile) -> dict[str, float]:
    rest = side.compile_seconds - sum(side.phases.values())
    return side.phases | {"everything else": max(rest, 0.0)}


def _code_counts(side: SideProfile) -> dict[str, int]:
    generated = kernels.kernels(side.code)
    return {
        "graphs": len(side.code),
        "inputs of the graphs": kernels.graph_inputs(side.code),
        "generated kernels": len(generated),
        "vectorised kernels": sum(1 for kernel in generated if kernel.vectorised),
        "calls that fall back to ATen or a library": kernels.fallbacks(side.code).total(),
        "graph breaks": len(side.graph_breaks),
        "recompilations in the first calls": side.recompiled,
    }


def _large_enough(own: list[Cost], regrouped: list[Cost]) -> bool:
    """To be charged with the regrouped kernels, a cause must itself cost a fifth of what they do."""
    return bool(own) and total_extra(own) >= total_extra(regrouped) / 5


def _vectorisation_text(scalar: list[Cost]) -> str:
    if len(scalar) == 1:
        return f"is in one kernel, {scalar[0].name}, which is no longer vectorised"
    return f"is in {len(scalar)} kernels that are no longer vectorised; the worst is {scalar[0].name}"


def _graph_break_text(new_breaks: list[str]) -> str:
    distinct = len(set(new_breaks))
    what = "a new graph break" if distinct == 1 else f"{distinct} new graph breaks, such as"
    return f"comes with {what}: {new_breaks[0].rstrip('.')}"


def _fallback_text(fallbacks: list[Cost]) -> str:
    which, *others = (cost.name for cost in fallbacks)
    if others:
        which += f" (with {', '.join(others[:3])})"
    return f"comes from {which}, which now falls back instead of being compiled"


def _structure_text(changed: list[Cost]) -> str:
    clauses = ", and ".join(changed[0].structural_changes.values())
    if len(changed) == 1:
        return f"is in the kernel {changed[0].name}, {clauses}"
    return f"is in {len(changed)} kernels that changed alike; the worst is {changed[0].name}, {clauses}"
