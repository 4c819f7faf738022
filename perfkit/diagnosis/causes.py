"""Why one case got slower: divide the slowdown among its operators, and name a cause only if it holds most of it."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from perfkit.comparison.results import Comparison, Row
from perfkit.diagnosis import kernels
from perfkit.diagnosis.kernels import Kernel
from perfkit.units import count, percent, show

ENOUGH = 0.5  # the share of a slowdown that a cause must hold to be named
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
        return not self.after.vectorised or (self.after.vector_loops < self.before.vector_loops and not self.rearranged)

    @property
    def rearranged(self) -> bool:
        """It appeared, vanished, is called another number of times, or does other work."""
        if self.before and self.after and self.old_calls == self.new_calls:
            other = self.before.operators and self.after.operators and self.before.operators != self.after.operators
            return bool(other) or self.before.stores != self.after.stores
        return self.old_calls != self.new_calls

    @property
    def copies_more(self) -> bool:
        if self.after is None:
            return self.new_calls > self.old_calls and self.name.rpartition("::")[2].strip("_") in _COPIES
        gained = self.after.operators - (self.before.operators if self.before else set())
        return (
            self.after.only_copies
            and not (self.before and self.before.only_copies)
            or bool(self.before and gained and gained <= _COPIES)
        )

    @property
    def remark(self) -> str:
        if self.old is None or self.new is None:
            return "appeared" if self.old is None else "vanished"
        renamed = self.before and self.after and self.before.title != self.after.title
        said = ["no longer vectorised"] * self.unvectorised
        said += [f"was {self.before.title}"] if renamed and self.before else []
        return "; ".join(said + [f"{self.old_calls} → {self.new_calls} calls"] * (self.old_calls != self.new_calls))


class Cause(NamedTuple):
    kind: str  # vectorisation, graph_break, fallback, copy, operator, recompilation, compile_phase, failure or none
    text: str
    share: float | None = None  # of the slowdown


@dataclass
class Diagnosis:
    comparison: Comparison
    row: Row  # the latency that was looked into
    old: dict[str, Any]  # each side's inspection
    new: dict[str, Any]

    @classmethod
    def of(cls, result: Comparison) -> Diagnosis | None:
        files = [side.files.get("inspection.json") for side in (result.baseline, result.target)]
        backend = result.target.details.get("explains")
        row = next((row for row in result.results if (row.backend, row.metric) == (backend, "latency")), None)
        if not (row and files[0] and files[1] and result.target.baseline is result.baseline):
            return None
        return cls(result, row, json.loads(files[0]), json.loads(files[1]))

    @cached_property
    def pairs(self) -> list[tuple[Kernel | None, Kernel | None]]:
        return kernels.match(*(kernels.kernels(side.get("code", [])) for side in (self.old, self.new)))

    @cached_property
    def costs(self) -> list[Cost]:
        """The largest share of the slowdown first. Empty unless both sides could be profiled."""
        if self.old["outside"] is None or self.new["outside"] is None:
            return []
        left = [dict(side["operators"]) for side in (self.old, self.new)]

        def take(side: int, *names: str) -> tuple[float | None, int]:
            found = next((left[side].pop(name) for name in names if name in left[side]), None)
            return (found[0], round(found[1])) if found and round(found[1]) else (None, 0)

        costs, seen = [], Counter[str]()
        for pair in self.pairs:
            (old, before), (new, after) = (
                take(
                    side,
                    kernel.name,
                    bare := kernel.name.partition("/")[2],
                    f"graph_{kernel.name.replace('/', '_')}",
                    f"graph_0_{bare}",
                )
                if kernel
                else (None, 0)
                for side, kernel in enumerate(pair)
            )
            title = next(kernel.title for kernel in pair[::-1] if kernel)
            seen[title] += 1
            costs.append(Cost(f"{title} #{seen[title]}" if seen[title] > 1 else title, old, new, before, after, *pair))
        for name in list(left[1] | left[0]):
            (old, before), (new, after) = take(0, name), take(1, name)
            costs.append(Cost(name, old, new, before, after))
        costs.append(Cost(OUTSIDE, self.old["outside"], self.new["outside"]))
        return sorted((cost for cost in costs if cost.old or cost.new), key=lambda cost: -cost.extra)

    def share(self, *costs: Cost) -> float | None:
        """Of the slowdown that the profiler saw. None where the timing shows no slowdown to share."""
        total = sum(cost.extra for cost in self.costs)
        return sum(cost.extra for cost in costs) / total if total > 0 and self.row.verdict == "regression" else None

    @cached_property
    def new_breaks(self) -> list[str]:
        return list((Counter(self.new.get("graph_breaks")) - Counter(self.old.get("graph_breaks"))).elements())

    @cached_property
    def new_fallbacks(self) -> list[str]:
        """The costliest first."""
        gained = kernels.fallbacks(self.new.get("code", [])) - kernels.fallbacks(self.old.get("code", []))
        return sorted(gained, key=lambda name: -sum(cost.extra for cost in self.costs if cost.name == name))

    def phases(self) -> list[tuple[str, float, float]]:
        """Name, old and new seconds of one cold compilation; the one that grew most first."""
        sides = [dict(side.get("phases", {})) for side in (self.old, self.new)]
        for own, side in zip(sides, (self.old, self.new), strict=True):
            own["everything else"] = max(side.get("compile_seconds", 0) - sum(own.values()), 0.0)
        found = [(name, sides[0].get(name, 0.0), sides[1].get(name, 0.0)) for name in sides[0] | sides[1]]
        return sorted(found, key=lambda phase: phase[1] - phase[2]) if len(found) > 1 else []

    def counts(self) -> Iterator[tuple[str, int, int]]:
        def of(side: dict[str, Any]) -> dict[str, int]:
            code = side.get("code", [])
            return {
                "graphs": len(code),
                "generated kernels": len(found := kernels.kernels(code)),
                "vectorised kernels": sum(kernel.vectorised for kernel in found),
                "calls that fall back to ATen or a library": kernels.fallbacks(code).total(),
                "graph breaks": len(side.get("graph_breaks", [])),
                "recompilations in the first calls": side.get("recompiled", 0),
            }

        old, new = of(self.old), of(self.new)
        return ((name, old[name], new[name]) for name in old if self.old.get("phases") and self.new.get("phases"))

    def diffs(self) -> Iterator[tuple[str, list[str]]]:
        """What differs in the generated code: each kernel, the costliest first, and then the code that calls them."""
        named = [(c.name, c.before, c.after) for c in self.costs if c.before or c.after]
        named = named or [(next(k.title for k in pair[::-1] if k), *pair) for pair in self.pairs]
        sources = [(name, [kernels.plain(k.source) if k else [] for k in pair]) for name, *pair in named]
        sources.append(("The calls", [kernels.calls(side.get("code", [])) for side in (self.old, self.new)]))
        return ((name, lines) for name, sides in sources if (lines := list(kernels.diff(*sides))))

    @cached_property
    def causes(self) -> list[Cause]:
        """Those with some share of the slowdown, the largest first."""
        found = [cause for cause in self._candidates() if cause.share is not None and cause.share >= 0.1]
        return sorted(found, key=lambda cause: -(cause.share or 0))

    def _candidates(self) -> Iterator[Cause]:
        def cause(kind: str, costs: list[Cost], text: str) -> Cause:
            share = self.share(*costs)
            return Cause(kind, f"{min(share or 0, 1):.0%} of the slowdown {text}.".replace("100%", "All", 1), share)

        scalar = [cost for cost in self.costs if cost.unvectorised]
        moved = [cost for cost in self.costs if cost.rearranged and not cost.unvectorised]
        copies = [cost for cost in moved if cost.copies_more]
        if scalar:
            which = f"one kernel, {scalar[0].name}, which is" if len(scalar) == 1 else f"{len(scalar)} kernels that are"
            worst = f"; the worst is {scalar[0].name}" * (len(scalar) > 1)
            yield cause("vectorisation", scalar, f"is in {which} no longer vectorised{worst}")
        fallen = [c for c in moved if c.name in self.new_fallbacks and c not in copies]
        # A break, a fallback or a copy regroups the kernels around it, so the first of these is charged with them.
        regrouped = [cost for cost in moved if cost not in copies]

        def weighs(own: list[Cost]) -> bool:
            return bool(own) and sum(cost.extra for cost in own) >= sum(cost.extra for cost in regrouped) / 5

        if len(self.new.get("graph_breaks", [])) > len(self.old.get("graph_breaks", [])):
            regrouped += [cost for cost in self.costs if cost.name == OUTSIDE]
            reasons = list(dict.fromkeys(self.new_breaks))
            what = "a new graph break" if len(reasons) == 1 else f"{len(reasons)} new graph breaks, such as"
            yield cause("graph_break", regrouped, f"comes with {what}: {reasons[0].rstrip('.')}")
        elif weighs(fallen):
            which = fallen[0].name + f" (with {', '.join(cost.name for cost in fallen[1:4])})" * (len(fallen) > 1)
            yield cause("fallback", regrouped, f"comes from {which}, which now falls back instead of being compiled")
        elif weighs(copies):
            copies += regrouped
        else:
            regrouped = []
        if copies:
            yield cause("copy", copies, f"comes from extra copying, most of all in {copies[0].name}")
        named = [*scalar, *copies, *regrouped]
        for cost in [cost for cost in self.costs if cost not in named][:2]:
            how = f"went from {show(cost.old, 's')} to {show(cost.new, 's')}" if cost.old else "is new"
            what = (
                "outside all operators, in Python, guards and dispatch" if cost.name == OUTSIDE else f"in {cost.name}"
            )
            yield cause("operator", [cost], f"is {what}, which {how}")

    @cached_property
    def conclusion(self) -> Cause:
        row, compiling = self.row, self.comparison.sibling(self.row, self.row.backend, "compile_latency")
        name = f"{row.case.model} on {row.backend}"
        if self.new.get("recompiling") and not self.old.get("recompiling"):
            guard = next(iter(self.new["recompiles"]), "TORCH_LOGS=recompiles shows which")
            return Cause(
                "recompilation", f"{name} now recompiles on every call, because a guard keeps failing: {guard}."
            )
        if failed := next((side for side in (row.after, row.before) if side and side.status != "ok"), None):
            side = "target" if failed is row.after else "baseline"
            return Cause(
                "failure", f"{name} has no time on the {side} side ({failed.status}: {failed.reason.rstrip('.')})."
            )
        if row.verdict == "regression":
            opening = f"{name} is {percent(row.change).lstrip('+')} slower."
            if self.causes and (self.causes[0].share or 0) >= ENOUGH:
                return self.causes[0]._replace(text=f"{opening} {self.causes[0].text}")
            if problem := self.new.get("problem") or self.old.get("problem"):
                return Cause("none", f"{opening} It could not be profiled: {problem.rstrip('.')}.")
            largest = f" At most, {self.causes[0].text}" if self.causes else ""
            return Cause("none", f"{opening} No single cause stands out.{largest}")
        if compiling and compiling.verdict == "regression":
            opening = f"{name} takes {percent(compiling.change).lstrip('+')} longer to compile."
            total = sum(new - old for _, old, new in self.phases())
            for phase, old, new in self.phases()[:1]:
                if total > 0 and (share := (new - old) / total) >= ENOUGH:
                    text = f"{min(share, 1):.0%} of that is in {phase}, from {show(old, 's')} to {show(new, 's')}."
                    return Cause("compile_phase", f"{opening} {text}", share)
            return Cause("none", f"{opening} No single phase stands out.")
        found = "no slowdown could be shown" if row.verdict == "inconclusive" else "there is no slowdown to explain"
        breaks = f" It does have {count(len(self.new_breaks), 'new graph break')}." * bool(self.new_breaks)
        return Cause("none", f"{name} moved by {percent(row.change)}, so {found}.{breaks}")
