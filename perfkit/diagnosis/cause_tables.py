"""The tables of an explanation and of a bisection, and TorchBench's result JSON for the latter."""

from __future__ import annotations

from typing import Any

from perfkit.comparison.results import Comparison, Supplement
from perfkit.diagnosis.causes import Cost, Diagnosis
from perfkit.reporting.markup import Cell, Table
from perfkit.units import MISSING, digits


def operators(diagnosis: Diagnosis) -> Table:
    largest = max((max(cost.old or 0, cost.new or 0) for cost in diagnosis.costs), default=0)
    scale, unit = (1e3, "ms") if largest > 2e-3 else (1e6, "µs")
    decimals = len(digits(largest * scale or 1).partition(".")[2]) + (largest * scale < 100)

    def line(cost: Cost) -> list[str | Cell]:
        share = diagnosis.share(cost)
        return [
            cost.name,
            *(MISSING if time is None else f"{time * scale:,.{decimals}f}" for time in (cost.old, cost.new)),
            f"{cost.extra * scale:+z,.{decimals}f}",
            MISSING if share is None else Cell(f"{share:z.0%}", tone="bad" * (share >= 0.25)),
            cost.remark,
        ]

    headings = ["Operator or kernel", f">Old ({unit})", f">New ({unit})", f">Extra ({unit})", ">Share of the slowdown"]
    return Table([*headings, "Note"], map(line, diagnosis.costs))


def counts(diagnosis: Diagnosis) -> Table:
    lines = (
        [name, str(old), Cell(str(new), "differs" * (old != new), "unsure" * (old != new))]
        for name, old, new in diagnosis.counts()
    )
    return Table(["In the compiled code", ">Old", ">New"], lines)  # type: ignore[arg-type]


def reasons(diagnosis: Diagnosis) -> Table:
    lines = [["New fallback", name] for name in diagnosis.new_fallbacks]
    for reason in dict.fromkeys(diagnosis.new.get("graph_breaks", [])):
        lines.append(["New graph break" if reason in diagnosis.new_breaks else "Graph break on both sides", reason])
    lines += [["Recompiled because", reason] for reason in diagnosis.new.get("recompiles", [])[:3]]
    return Table(["What", "Detail"], lines)


def phases(diagnosis: Diagnosis) -> Table:
    """Only where compiling is what got slower: one compilation a side is too little to read otherwise."""
    compiling = diagnosis.comparison.sibling(diagnosis.row, diagnosis.row.backend, "compile_latency")
    slower = compiling is not None and (compiling.verdict == "regression" or "uncertain" in compiling.flags)
    lines = (
        [name, f"{old:.2f}", f"{new:.2f}", f"{new - old:+z.2f}"] for name, old, new in diagnosis.phases() if slower
    )
    return Table(["Phase", ">Old (s)", ">New (s)", ">Extra (s)"], lines)


def diagnosis_record(diagnosis: Diagnosis) -> dict[str, Any]:
    names = ("name", "old", "new", "old_calls", "new_calls", "remark")
    return {
        "conclusion": diagnosis.conclusion._asdict(),
        "causes": [cause._asdict() for cause in diagnosis.causes],
        "operators": [
            {n: getattr(cost, n) for n in names} | {"share": diagnosis.share(cost)} for cost in diagnosis.costs
        ],
        "counts": [dict(zip(("name", "old", "new"), item, strict=True)) for item in diagnosis.counts()],
        "phases": [dict(zip(("name", "old", "new"), item, strict=True)) for item in diagnosis.phases()],
        "new_graph_breaks": diagnosis.new_breaks,
        "new_fallbacks": diagnosis.new_fallbacks,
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
