"""A script that shows an explanation's slowdown, and needs only torch."""

from __future__ import annotations

import contextlib
import pprint
import string
import tokenize
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from perfkit.measuring.cores import ALLOCATOR
from perfkit.measuring.plan import Plan, Side, for_worker
from perfkit.privacy import is_harmless, redact
from perfkit.worker import ci_settings

SCRIPT = "repro.py"
_TEMPLATE = Path(__file__).with_name("repro.py.template")
_CASE = ("device", "mode", "dtype", "layout", "shape", "threads", "batch_size")


def standalone_script(plan: Plan, backend: str, seen: Sequence[Mapping[str, Any]], versions: Sequence[str]) -> str:
    """`seen` is each side's inspection. Empty unless the workload is a file or a statement that a script can time."""
    recipe = plan.recipes[0]
    reference = recipe.backends[backend]
    if ":" in reference or reference in ("jit", "aot_inductor") or recipe.case.mode == "optimizer":
        return ""
    if ":" in recipe.case.device or ci_settings(reference) is not None:
        return ""
    if any(side.revision for side in plan.sides):  # they differ in code that the script would not hold
        return ""
    workloads = [_workload(for_worker(recipe, side), own) for side, own in zip(plan.sides, seen, strict=True)]
    if not all(source for source, _ in workloads):
        return ""
    sources = [
        redact(source, side.env, only_long=True) for (source, _), side in zip(workloads, plan.sides, strict=True)
    ]
    sides = {}
    for name, side, (_, factory), version in zip(("baseline", "target"), plan.sides, workloads, versions, strict=True):
        sides[name] = {"torch": version, "factory": factory, "options": _options(plan, side), "env": _env(side)}
    case = for_worker(recipe, plan.sides[1])
    return string.Template(_TEMPLATE.read_text("utf-8")).substitute(
        baseline_source=_literal(sources[0]),
        target_source="BASELINE_SOURCE" if sources[0] == sources[1] else _literal(sources[1]),
        sides=pprint.pformat(sides, sort_dicts=False, width=110),
        case=pprint.pformat({"backend": reference} | {name: case[name] for name in _CASE}, sort_dicts=False),
        allocator=ALLOCATOR,
    )


def _workload(case: Mapping[str, Any], seen: Mapping[str, Any]) -> tuple[str, str]:
    """The source of a module, and the name of the function in it that builds the workload."""
    if case["stmt"] and "sources" in seen:
        parts = ["import torch", case["setup"]]
        built = "model=statement"
        if reset := seen["sources"]["reset"]:
            parts += [reset, "_reset = statement\n_reset()"]
            built += ", reset=_reset"
        if case["cycle"]:
            built += f", cycle=[(item,) for item in {case['cycle']}]"
        parts += [seen["sources"]["statement"], f"def _workload():\n    return dict({built})"]
        return "\n\n".join(filter(None, parts)) + "\n", "_workload"
    if case["file"].endswith(".py"):
        with contextlib.suppress(OSError), tokenize.open(case["file"]) as file:
            return file.read(), case["model"]
    return "", ""


def _options(plan: Plan, side: Side) -> dict[str, Any]:
    recipe = plan.recipes[0]
    options = recipe.options | side.options
    if recipe.case.wrapper == "cpp":
        options["cpp_wrapper"] = True
    if recipe.freezing and recipe.case.mode == "inference":
        options["freezing"] = True
    return options


def _env(side: Side) -> dict[str, str | None]:
    """A value that may be a secret is left for whoever runs the script to give."""
    return {name: value if is_harmless(name, value) else None for name, value in side.env.items()}


def _literal(source: str) -> str:
    for quotes in ("'''", '"""'):
        if quotes not in source:
            return f"r{quotes}\n{source}\n{quotes}"
    return repr(source)
