"""The tables of an explanation and of a bisection, and TorchBench's result JSON for the latter."""

from __future__ import annotations

import json
from typing import Any

from perfkit.analyse import trail
from perfkit.analyse.diagnosis import Cost, Diagnosis
from perfkit.analyse.results import Comparison
from perfkit.errors import PerfkitError
from perfkit.records import metric_info
from perfkit.render.labels import Labeller
from perfkit.render.markup import Cell, Table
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


def steps(result: Comparison) -> Table:
    found = result.target.details["search"]["steps"] if result.searched else []
    several = len({trail.key_of(step) for step in found}) > 1
    stages = {"ends": "the two ends", "step": "narrowing", "check": "confirming"}

    def line(step: trail.Record) -> list[str]:
        key = trail.key_of(step)
        name = result.name(key.case, key.backend, metric_info(key.metric).title) * several
        change = trail.moved(step, metric_info(key.metric).unit)
        return [name, stages[step["stage"]], step["left"]["id"], step["right"]["id"], change, str(step["pairs"] or "")]

    return Table(["Test", "Step", "From", "To", ">Change (95% interval)", ">Pairs"], map(line, found))


def sections(result: Comparison) -> dict[str, Table]:
    """What the terminal and the issue add for an explanation or a bisection."""
    found = {"The search": steps(result)}
    if diagnosis := result.diagnosis:
        parts = {"Time by operator": operators, "Compiled code": counts, "Reasons": reasons, "Compile time": phases}
        found = {title: part(diagnosis) for title, part in parts.items()} | found
    return {title: table for title, table in found.items() if table}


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


def bisection_record(result: Comparison) -> dict[str, Any] | None:
    """The result JSON that the target holds or stands for. perfkit's own has more fields than TorchBench's."""
    if not result.searched:
        return result.target.details.get("bisection")
    search, label = result.target.details["search"], _test_names(result)
    groups: dict[str, dict[Any, dict[str, Any]]] = {"result": {}, "drift": {}, "unsettled": {}}
    for answer in sorted(search["answers"], key=lambda answer: answer["right"]["place"]):
        entry: dict[str, Any] = {}
        for number, end in enumerate((answer["left"], answer["right"]), 1):
            entry |= {f"commit{number}": end["id"], f"commit{number}_time": end["time"], f"commit{number}_digest": {}}
        entry |= {"exact": answer["kind"] == "culprit", "candidates": answer["candidates"], "tests": {}}
        entry = groups.get(answer["kind"], groups["result"]).setdefault((entry["commit1"], entry["commit2"]), entry)
        name = label[trail.key_of(answer)]
        entry["tests"][name] = {field: answer[field] for field in ("change", "low", "high", "share")}
        for number, side in enumerate(("old", "new"), 1):
            entry[f"commit{number}_digest"] |= {name: answer[side]} if answer[side] is not None else {}
    return {
        **{end: search[end]["commit"] or search[end]["id"] for end in ("start", "end")},
        "threshold": round(100 * result.thresholds.latency, 6),
        "timeout": round(search["timeout"] / 60, 6),
        "torchbench_branch": "",
        **{name: list(entries.values()) for name, entries in groups.items()},
        "outcome": search["outcome"],
        "headline": trail.headline(result),
        "skipped": search["skipped"],
    }


def _test_names(result: Comparison) -> dict[Any, str]:
    """TorchBench's name for each test of a search."""
    label = Labeller(row.case for row in result.results)
    tests = map(trail.key_of, result.target.details["search"]["steps"])
    return {key: label(*key, suffix=key.metric != "latency") for key in tests}


def bisection(result: Comparison) -> str:
    if not (record := bisection_record(result)):
        raise PerfkitError(f"{result.target.name} holds no bisection. Make one with `perfkit bisect`.")
    return json.dumps(record, indent=2, allow_nan=False) + "\n"
