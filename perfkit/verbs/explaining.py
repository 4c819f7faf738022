"""`perfkit explain`: time one case on two builds or settings, and look inside both."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from perfkit.analyse import trail
from perfkit.analyse.compare import COMPILE_THRESHOLD
from perfkit.analyse.results import Comparison
from perfkit.analyse.stats import LOOKS
from perfkit.errors import PerfkitError
from perfkit.measure import session
from perfkit.measure.again import Replay
from perfkit.measure.inspection import inspect
from perfkit.measure.journal import Journal
from perfkit.measure.plan import Recipe, Side, pairs
from perfkit.records import EAGER, Run
from perfkit.store import Store
from perfkit.verbs import executing, measuring, selection
from perfkit.verbs.measuring import AB_COMPILES, BUDGET, TIMEOUT, Cores, Workloads
from perfkit.verbs.selection import RunLike, StoreLike


def explain(
    *workloads: Workloads,
    runs: RunLike | Sequence[RunLike] | None = None,
    threshold: float | str | None = None,
    budget: float = BUDGET,
    processes: int = LOOKS[-1],
    compiles: int | None = None,
    timeout: float | None = None,
    cores: Cores = None,
    name: str | None = None,
    note: str = "",
    store: StoreLike = None,
    quiet: bool = False,
    **options: Any,
) -> Comparison:
    """Say why one case is slower, store what was seen, and return the comparison, whose `diagnosis` holds it.

    `options` are the sides and settings of `ab`. With `runs`, the case is the worst that their comparison flags, among
    `workloads` if any are named. For a bisection, that is between its culprit and the culprit's parent.
    """
    opened, names = Store(store), measuring.flat(workloads)
    if name:
        opened.require_free(name)
    details: dict[str, Any] = {"note": note} if note else {}
    if runs is None:
        sides = measuring.sides_of(options)
        recipe = _one(measuring.recipes_of(names, {"threads": "multiple"} | options, sides[1]))
        backend = list(recipe.backends)[-1]
    else:
        recipe, backend, sides, found = _from_runs(runs, names, store, options)
        details |= found
    recipe = replace(recipe, backends={n: spec for n, spec in recipe.backends.items() if n in (EAGER, backend)})
    plan = measuring.paired_plan((recipe,), sides, threshold, budget, processes, 0, timeout or TIMEOUT, cores)
    if not quiet:
        print(f"Compiling and profiling {recipe.title()} on both sides.", file=sys.stderr)
    files = inspect(plan, backend)
    old, new = (json.loads(side["inspection.json"]).get("compile_seconds", 0.0) for side in files)
    if compiles is None:  # timing cold compilations is slow, so it is done only if this one gives a reason
        compiles = AB_COMPILES if backend != EAGER and old and new > old * (1 + COMPILE_THRESHOLD) else 0
    plan = replace(plan, compiles=compiles, details=plan.details | details | {"explains": backend})
    with Journal(opened.workplace("explaining", str(os.getpid()))) as journal:
        try:
            journal.entries.clear()
            run = session.measure(plan, journal, executing.REFEREE, quiet)
        finally:
            journal.discard()
    assert run.baseline
    run = replace(run, files=files[1], baseline=replace(run.baseline, files=files[0]))
    if "search" in details:
        run = replace(_without_checkout(run), baseline=replace(_without_checkout(run.baseline), name=details["parent"]))  # type: ignore[arg-type]
    saved = opened.save(executing.named(run, name or opened.free_name(f"explain-{recipe.case.model}")))
    return selection.compare(saved, store=store)


def _one(recipes: tuple[Recipe, ...]) -> Recipe:
    if len(recipes) > 1 or len(set(recipes[0].backends) - {EAGER}) > 1:
        listed = (
            "; ".join(recipe.title() for recipe in recipes[:3]) if len(recipes) > 1 else ", ".join(recipes[0].backends)
        )
        raise PerfkitError(f"explain looks into one case on one backend, and this names more ({listed}). Choose one.")
    return recipes[0]


def _without_checkout(run: Run) -> Run:
    return replace(run, settings={name: value for name, value in run.settings.items() if name != "PYTHONPATH"})


def _from_runs(
    runs: Any, names: list[str], store: StoreLike, options: dict[str, Any]
) -> tuple[Recipe, str, tuple[Side, ...], dict[str, Any]]:
    first, rows = measuring.flagged_rows(runs, names, store, None)
    rows = sorted(
        (r for r in rows if r.metric != "speedup"), key=lambda r: (r.metric != "latency", r.backend == EAGER, -r.harm)
    )
    if not rows or rows[0].harm <= 0 and not any(row.verdict == "broke" or row.harm > 0 for row in rows):
        raise PerfkitError("That comparison flags no such row that got worse. Name a workload and two sides instead.")
    row = next(row for row in rows if row.harm > 0 or row.verdict == "broke")
    both, details = [first.baseline, first.target], {}
    search = first.target.details.get("search", {})
    blamed = [
        a for a in search.get("answers", []) if trail.key_of(a)[:2] == row.key[:2] and a["kind"] in ("culprit", "range")
    ]
    if blamed:
        answer = max(blamed, key=lambda answer: answer["share"])
        builds = [search["builds"][answer[end]["id"]] for end in ("left", "right")]
        both = [
            replace(run, details=run.details | build, software={}, commits={})
            for run, build in zip(both, builds, strict=True)
        ]
        own = {part: [r for r in search[part] if trail.key_of(r)[:2] == row.key[:2]] for part in ("steps", "answers")}
        details = {"search": search | own | {"builds": {}}, "parent": answer["left"]["id"]}
    sides = tuple(
        Replay(run).side(
            [row.case],
            options.get(f"{end}_python"),
            pairs(options.get(f"{end}_env"), f"--{end}-env"),
            options.get("index_url") or "",
            f"--{end}-python",
        )
        for run, end in zip(both, ("baseline", "target"), strict=True)
    )
    if blamed:
        sides = tuple(replace(side, expects={}) for side in sides)
    recipe = measuring.recipes_again(Replay(first.target), [row], options.get("torchbench"), sides[1])[row.case]
    return recipe, row.backend or EAGER, sides, details
