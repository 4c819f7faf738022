"""What an explanation adds to the comparison of its two sides: tables, a diff and JSON."""

from __future__ import annotations

from typing import Any

from perfkit.comparison.results import Comparison, Supplement
from perfkit.diagnosis.causes import Diagnosis
from perfkit.diagnosis.costs import Cost
from perfkit.reporting.markup import Cell, Table
from perfkit.units import MISSING, digits

LARGE_SHARE = 0.25  # of the slowdown; such a line is marked
MOST_GUARDS = 3


def operators(diagnosis: Diagnosis) -> Table:
    largest = max((max(cost.old or 0, cost.new or 0) for cost in diagnosis.costs), default=0)
    unit = "ms" if largest > 2e-3 else "µs"
    scale = {"ms": 1e3, "µs": 1e6}[unit]
    decimals = len(digits(largest * scale or 1).partition(".")[2])
    if largest * scale < 100:
        decimals += 1

    def time(seconds: float | None) -> str:
        return MISSING if seconds is None else f"{seconds * scale:,.{decimals}f}"

    def line(cost: Cost) -> list[str | Cell]:
        extra = f"{cost.extra * scale:+z,.{decimals}f}"
        return [cost.name, time(cost.old), time(cost.new), extra, _share_cell(diagnosis.share(cost)), cost.remark]

    headings = ["Operator or kernel", f">Old ({unit})", f">New ({unit})", f">Extra ({unit})", ">Share of the slowdown"]
    return Table([*headings, "Note"], map(line, diagnosis.costs))


def _share_cell(share: float | None) -> Cell:
    if share is None:
        return Cell(MISSING)
    return Cell(f"{share:z.0%}", tone="bad" if share >= LARGE_SHARE else "")


def counts(diagnosis: Diagnosis) -> Table:
    lines: list[list[str | Cell]] = []
    for name, old, new in diagnosis.counts():
        cell = Cell(str(new)) if old == new else Cell(str(new), detail="differs", tone="unsure")
        lines.append([name, str(old), cell])
    return Table(["In the compiled code", ">Old", ">New"], lines)


def reasons(diagnosis: Diagnosis) -> Table:
    lines = [["New fallback", name] for name in diagnosis.new_fallbacks]
    for reason in dict.fromkeys(diagnosis.new_profile.graph_breaks):
        lines.append(["New graph break" if reason in diagnosis.new_breaks else "Graph break on both sides", reason])
    lines += [["Recompiled because", reason] for reason in diagnosis.new_profile.recompiles[:MOST_GUARDS]]
    return Table(["What", "Detail"], lines)


def phases(diagnosis: Diagnosis) -> Table:
    """Only where compiling is what got slower: one compilation a side is too little to read otherwise."""
    compiling = diagnosis.comparison.sibling(diagnosis.row, diagnosis.row.backend, "compile_latency")
    slower = compiling is not None and (compiling.verdict == "regression" or "uncertain" in compiling.flags)
    shown = diagnosis.phases() if slower else []
    lines = [[name, f"{old:.2f}", f"{new:.2f}", f"{new - old:+z.2f}"] for name, old, new in shown]
    return Table(["Phase", ">Old (s)", ">New (s)", ">Extra (s)"], lines)


def diagnosis_record(diagnosis: Diagnosis) -> dict[str, Any]:
    return {
        "conclusion": diagnosis.conclusion._asdict(),
        "causes": [cause._asdict() for cause in diagnosis.causes],
        "operators": [_cost_record(cost, diagnosis.share(cost)) for cost in diagnosis.costs],
        "counts": [count._asdict() for count in diagnosis.counts()],
        "phases": [phase._asdict() for phase in diagnosis.phases()],
        "new_graph_breaks": diagnosis.new_breaks,
        "new_fallbacks": diagnosis.new_fallbacks,
    }


def _cost_record(cost: Cost, share: float | None) -> dict[str, Any]:
    return {
        "name": cost.name,
        "old": cost.old,
        "new": cost.new,
        "old_calls": cost.old_calls,
        "new_calls": cost.new_calls,
        "remark": cost.remark,
        "share": share,
    }


class Explanation(Supplement):
    """What `explain` adds to the comparison of its two sides."""

    def __init__(self, diagnosis: Diagnosis) -> None:
        self.diagnosis = diagnosis

    @classmethod
    def of(cls, result: Comparison) -> Explanation | None:
        diagnosis = Diagnosis.of(result)
        return cls(diagnosis) if diagnosis else None

    def conclusion(self) -> str:
        return str(self.diagnosis.conclusion.text)

    def tables(self) -> dict[str, Table]:
        parts = {"Time by operator": operators, "Compiled code": counts, "Reasons": reasons, "Compile time": phases}
        return {title: part(self.diagnosis) for title, part in parts.items()}

    def code_diff(self) -> tuple[str, list[str]] | None:
        return next(self.diagnosis.diffs(), None)

    def json_fields(self) -> dict[str, Any]:
        return {"diagnosis": diagnosis_record(self.diagnosis)}

    def commands(self) -> dict[str, list[str]]:
        return {}  # there is nothing further to ask
