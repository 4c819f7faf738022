"""What an explanation adds to the comparison of its two sides: tables, a diff and JSON."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import pandas as pd

from perfkit.comparison.comparing import Comparison, Supplement
from perfkit.comparison.findings import Finding
from perfkit.diagnosis import detail_tables
from perfkit.diagnosis.causes import Diagnosis
from perfkit.diagnosis.costs import Cost
from perfkit.records import Notice
from perfkit.reporting.columns import Look, table
from perfkit.reporting.writers import finite

MOST_GUARDS = 3
MOST_DETAILS = 8  # rows of a table of details, in the terminal and the issue

# Each table is empty for a comparison that has no explanation.


def operators(result: Comparison) -> pd.DataFrame:
    """The seconds that each operator and kernel takes in one call, and its share of the slowdown."""
    costs = result.diagnosis.whole_call() if result.diagnosis else []
    frame = table(
        ([cost.name, cost.old, cost.new, cost.extra, share, cost.remark] for cost, share in costs),
        name="Operator or kernel",
        old=Look("Old", "s"),
        new=Look("New", "s"),
        extra=Look("Extra", "s"),
        share=Look("Share of the slowdown", "{:z.0%}"),
        note=None,
    )
    return frame.astype(dict.fromkeys(("old", "new", "extra", "share"), float))


def code_counts(result: Comparison) -> pd.DataFrame:
    """How many graphs, kernels, loops and so on each side's compiled code has."""
    counts = result.diagnosis.counts() if result.diagnosis else []
    lines = ([name, old, new, "" if old == new else "differs"] for name, old, new in counts)
    return table(lines, name="In the compiled code", old=None, new=None, new_note=None)


def reasons(result: Comparison) -> pd.DataFrame:
    """The fallbacks, graph breaks and failing guards of the target."""
    lines = []
    if diagnosis := result.diagnosis:
        lines += [["New fallback", name] for name in diagnosis.new_fallbacks]
        for reason in dict.fromkeys(diagnosis.new_profile.graph_breaks):
            lines.append(["New graph break" if reason in diagnosis.new_breaks else "Graph break on both sides", reason])
        lines += [["Recompiled because", reason] for reason in diagnosis.new_profile.recompiles[:MOST_GUARDS]]
    return table(lines, what="What", detail="Detail")


def phases(result: Comparison) -> pd.DataFrame:
    """Compile time by phase. Only where compiling got slower: one compilation a side is too little otherwise."""
    lines = []
    if diagnosis := result.diagnosis:
        compiling = diagnosis.compiling
        if compiling and (compiling.verdict == "regression" or compiling.uncertain):
            lines = [[name, old, new, new - old] for name, old, new in diagnosis.phases()]
    seconds = {
        "old": Look("Old (s)", "{:.2f}"),
        "new": Look("New (s)", "{:.2f}"),
        "extra": Look("Extra (s)", "{:+z.2f}"),
    }
    return table(lines, phase="Phase", **seconds)


_DETAILS = {  # by their names in JSON
    "clocks": detail_tables.clocks,
    "functions": detail_tables.functions,
    "kernel_traits": detail_tables.kernel_traits,
    "operator_details": detail_tables.operator_details,
    "onednn_kernels": detail_tables.onednn_kernels,
    "compiler_settings": detail_tables.compiler_settings,
}


def diagnosis_record(diagnosis: Diagnosis) -> dict[str, Any]:
    search = diagnosis.option_search
    return {
        "conclusion": diagnosis.conclusion._asdict(),
        "causes": [cause._asdict() for cause in diagnosis.causes],
        "operators": [_cost_record(cost, share) for cost, share in diagnosis.whole_call()],
        "counts": [count._asdict() for count in diagnosis.counts()],
        "phases": [phase._asdict() for phase in diagnosis.phases()],
        "new_graph_breaks": diagnosis.new_breaks,
        "new_fallbacks": diagnosis.new_fallbacks,
        **{name: list(map(finite, part(diagnosis.comparison).to_dict("records"))) for name, part in _DETAILS.items()},
        "option_search": search and asdict(search) | {"text": search.text(), "python": search.python()},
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

    def findings(self) -> list[Finding]:
        search = self.diagnosis.option_search
        return [Finding("workaround", search.text(), [])] if search else []

    def warnings(self) -> list[Notice]:
        caveat = self.diagnosis.replay.caveat() if self.diagnosis.replay else ""
        return [Notice("not_replayed", caveat)] if caveat else []

    def tables(self) -> dict[str, pd.DataFrame]:
        """Of the details, only those that bear on a cause. The notebook has them all."""
        result = self.diagnosis.comparison
        kinds = {cause.kind for cause in self.diagnosis.causes}
        details = {"Wall and CPU time": detail_tables.clocks(result)}
        if "python" in kinds:
            details["Python functions, under cProfile"] = detail_tables.functions(result)
        if kinds & {"operator", "library_kernel"}:
            details["Inside the operators"] = detail_tables.operator_details(result)
        for title, frame, note in (
            ("Inside the kernels", detail_tables.kernel_traits(result), "new_note"),
            ("Kernels that oneDNN chose", detail_tables.onednn_kernels(result), "new_kernel_note"),
        ):
            details[title] = frame[frame[note] == "differs"].drop(columns=note)
        settings = detail_tables.compiler_settings(result)
        return {
            "Time by operator": operators(result),
            **{title: frame.head(MOST_DETAILS) for title, frame in details.items()},
            "Compiled code": code_counts(result),
            "Reasons": reasons(result),
            "Compile time": phases(result),
            "Compiler settings that changed": settings[settings["kind"] == "changed"].drop(columns="kind"),
        }

    def code_diff(self) -> tuple[str, list[str]] | None:
        return next(self.diagnosis.diffs(), None)

    def json_fields(self) -> dict[str, Any]:
        return {"diagnosis": diagnosis_record(self.diagnosis)}

    def culprit(self) -> str:
        search = self.diagnosis.comparison.target.details.search
        culprits = [answer for answer in search.answers if answer.kind == "culprit"] if search else []
        if not culprits:
            return ""
        largest = max(culprits, key=lambda answer: answer.share)
        return f"It came in with {largest.among.removesuffix('s')} {largest.right.id}."
