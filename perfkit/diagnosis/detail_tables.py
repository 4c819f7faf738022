"""The tables that look inside Python, a kernel and a library, and those of settings.

Each is empty for a comparison that has no explanation, and for one whose run did not record it.
"""

from __future__ import annotations

import pandas as pd

from perfkit.comparison.comparing import Comparison
from perfkit.diagnosis import libraries
from perfkit.diagnosis.kernel_structure import Structure
from perfkit.diagnosis.switches import setting_differences
from perfkit.reporting.columns import Look, table
from perfkit.units import listed, show

MOST_DESCRIBED = 3  # kernels or operators, the costliest first
MOST_CALLEES = 4
_CALLS = {"old_calls": Look("Old calls", "{:,.4g}"), "new_calls": Look("New calls", "{:,.4g}")}
_TIMES = {"old": Look("Old", "s"), "new": Look("New", "s"), "extra": Look("Extra", "s")}


def _compared(old: str, new: str) -> list[str]:
    return [old, new, "" if old == new else "differs"]


def clocks(result: Comparison) -> pd.DataFrame:
    """The paired time of a call, beside the CPU time of as many threads as the profiled processes kept busy."""
    lines = []
    if diagnosis := result.diagnosis:
        for name, side in (("baseline", diagnosis.old_profile), ("target", diagnosis.new_profile)):
            if side.wall:
                lines.append([name, side.wall, side.cpu, side.cpu / side.wall])
    times = {"wall": Look("Wall time", "s"), "cpu": Look("CPU time", "s")}
    return table(lines, side="Side", **times, busy=Look("Threads busy", "{:.1f}"))


def functions(result: Comparison) -> pd.DataFrame:
    """Each Python function's own seconds and its calls, in one call under cProfile; the most extra time first."""
    costs = result.diagnosis.functions if result.diagnosis else []
    lines = (
        [cost.function, cost.file, cost.part, cost.old, cost.new, cost.extra, cost.old_calls, cost.new_calls]
        for cost in costs
    )
    frame = table(lines, function="Function", function_note=None, part="Part", **_TIMES, **_CALLS)
    return frame.astype(dict.fromkeys([*_TIMES, *_CALLS], float))


def kernel_traits(result: Comparison) -> pd.DataFrame:
    """The parallel regions, loops, vector width and maths functions of the kernels that lost the most time."""
    costs = result.diagnosis.costs if result.diagnosis else []
    lines = []
    for cost in [cost for cost in costs if cost.before and cost.after][:MOST_DESCRIBED]:
        old, new = Structure.of(cost.before.source), Structure.of(cost.after.source)
        if old.outline or new.outline:
            lines += [[cost.name, name, *_compared(old.traits()[name], text)] for name, text in new.traits().items()]
    return table(lines, kernel="Kernel", trait="What", old=None, new=None, new_note=None)


def operator_details(result: Comparison) -> pd.DataFrame:
    """The inputs of the operators that lost the most time, and the operators that those call in turn."""
    diagnosis = result.diagnosis
    costs = [cost for cost in diagnosis.costs if cost.name in diagnosis.new_profile.inputs] if diagnosis else []
    lines = []
    for cost in costs[:MOST_DESCRIBED]:
        sides = diagnosis.old_profile, diagnosis.new_profile
        inputs = [listed(sorted(side.inputs.get(cost.name, [])), separator="; ") for side in sides]
        lines.append([cost.name, "inputs", *_compared(*inputs)])
        callees = [libraries.callees(side, cost.name) for side in sides]
        if any(callees):
            differs = "" if callees[0].keys() == callees[1].keys() else "differs"
            lines.append([cost.name, "calls", *map(_costliest, callees), differs])
    return table(lines, operator="Operator", trait="What", old=None, new=None, new_note=None)


def _costliest(callees: dict[str, float]) -> str:
    names = sorted(callees, key=lambda name: -callees[name])
    return listed((f"{name} ({show(callees[name], 's')})" for name in names), MOST_CALLEES) or "nothing"


def onednn_kernels(result: Comparison) -> pd.DataFrame:
    """The kernel that oneDNN chose for each problem, with its seconds in one call; the most extra time first."""
    diagnosis = result.diagnosis
    lines = []
    for cost in libraries.primitive_costs(diagnosis.old_profile, diagnosis.new_profile) if diagnosis else []:
        kernels = [side.kernel if side else "not run" for side in (cost.before, cost.after)]
        seconds = [side.seconds if side else None for side in (cost.before, cost.after)]
        lines.append([*cost.name.split(" ", 1), *_compared(*kernels), *seconds, cost.extra])
    names = {"primitive": "Primitive", "primitive_note": None, "old_kernel": "Old kernel", "new_kernel": "New kernel"}
    return table(lines, **names, new_kernel_note=None, **_TIMES).astype(dict.fromkeys(_TIMES, float))


def compiler_settings(result: Comparison) -> pd.DataFrame:
    """Dynamo's and Inductor's settings that differ between the sides, and the target's new switches that are on."""
    diagnosis = result.diagnosis
    found = setting_differences(diagnosis.old_profile.settings, diagnosis.new_profile.settings) if diagnosis else []
    lines = (
        [one.name, "new" if one.is_new else "changed", "" if one.is_new else repr(one.old), repr(one.new)]
        for one in found
    )
    return table(lines, setting="Setting", kind="Kind", old=None, new=None)


def options_tried(result: Comparison) -> pd.DataFrame:
    """What `--try-options` timed: the target with some options, against the target as it is."""
    search = result.diagnosis.option_search if result.diagnosis else None
    attempts = [*search.checked, *search.screened] if search else []
    lines = ([one.title, one.pairs, one.change, one.recovers, one.problem] for one in attempts)
    figures = {"change": Look("Change", "%"), "recovers": Look("Share recovered", "{:z.0%}")}
    frame = table(lines, options="Options", pairs="Pairs", **figures, note=None)
    return frame.astype(dict.fromkeys(figures, float))
