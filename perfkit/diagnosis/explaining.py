"""`perfkit explain`: time one case on two builds or settings, and look inside both."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from perfkit import api
from perfkit.bisection.driver import without_checkout
from perfkit.case import EAGER
from perfkit.comparison import thresholds
from perfkit.comparison.results import Comparison
from perfkit.comparison.selection import RunLike
from perfkit.comparison.stats import LOOKS
from perfkit.details import Details, Recipe
from perfkit.diagnosis.profiling import inspect
from perfkit.errors import PerfkitError
from perfkit.measuring import executing, measure, session
from perfkit.measuring.journal import Journal
from perfkit.measuring.measure import AB_COMPILES, BUDGET, TIMEOUT, Cores, Workloads
from perfkit.measuring.plan import Side, pairs, title_of
from perfkit.measuring.replay import Replay
from perfkit.store import Store, StoreLike

ENDS = ("baseline", "target")


def explain(
    *workloads: Workloads,
    runs: RunLike | Sequence[RunLike] | None = None,
    threshold: float | str | None = None,
    budget: float = 2.5 * BUDGET,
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
    opened, names = Store(store), measure.flat(workloads)
    if name:
        opened.require_free(name)
    details: dict[str, Any] = {"note": note} if note else {}
    if runs is None:
        sides = measure.sides_of(options)
        recipe = _one(measure.recipes_of(names, {"threads": "multiple"} | options, sides[1]))
        backend = list(recipe.backends)[-1]
    else:
        recipe, backend, sides, found = _from_runs(runs, names, store, options)
        details |= found
    recipe = replace(recipe, backends={backend: recipe.backends[backend]})  # all the time goes to the one in question
    plan = measure.paired_plan((recipe,), sides, threshold, budget, processes, 0, timeout or TIMEOUT, cores)
    if not quiet:
        print(f"Compiling and profiling {title_of(recipe)} on both sides.", file=sys.stderr)
    files = inspect(plan, backend)
    old, new = (json.loads(side["inspection.json"]).get("compile_seconds", 0.0) for side in files)
    if compiles is None:  # timing cold compilations is slow, so it is done only if this one gives a reason
        compiles = AB_COMPILES if backend != EAGER and old and new > old * (1 + thresholds.COMPILE) else 0
    plan = replace(plan, compiles=compiles, details=plan.details | details | {"explains": backend})
    with Journal(opened.workplace("explaining", str(os.getpid()))) as journal:
        try:
            journal.entries.clear()
            run = session.measure(plan, journal, executing.UNTIL_DECIDED, quiet)
        finally:
            journal.discard()
    assert run.baseline
    baseline = replace(run.baseline, files=files[0])
    if "search" in details:
        run, baseline = without_checkout(run), replace(without_checkout(baseline), name=details["parent"])
    run = replace(run, files=files[1], baseline=baseline)
    saved = opened.save(executing.with_name(run, name or opened.free_name(f"explain-{recipe.case.model}")))
    return api.compare(saved, store=store)


def _one(recipes: tuple[Recipe, ...]) -> Recipe:
    if len(recipes) > 1 or len(set(recipes[0].backends) - {EAGER}) > 1:
        listed = (
            "; ".join(title_of(recipe) for recipe in recipes[:3])
            if len(recipes) > 1
            else ", ".join(recipes[0].backends)
        )
        raise PerfkitError(f"explain looks into one case on one backend, and this names more ({listed}). Choose one.")
    return recipes[0]


def _from_runs(
    runs: Any, names: list[str], store: StoreLike, options: dict[str, Any]
) -> tuple[Recipe, str, tuple[Side, ...], dict[str, Any]]:
    """The recipe, the backend, the two sides, and what the new run keeps of a bisection."""
    given = {end: [options.pop(f"{end}_{what}", None) for what in ("python", "env", "index_url")] for end in ENDS}
    first, rows = measure.flagged_rows(runs, names, options, store, None)
    worse = (row for row in rows if row.metric != "speedup" and (row.harm > 0 or row.verdict == "broke"))
    row = min(worse, key=lambda row: (row.metric != "latency", row.backend == EAGER, -row.harm), default=None)
    if row is None:
        raise PerfkitError("That comparison flags no such row that got worse. Name a workload and two sides instead.")
    both, details, search = [first.baseline, first.target], Details(), first.target.details.search
    if search:
        steps = [step for step in search.steps if (step.key.case, step.key.backend) == row.case_and_backend]
        answers = [answer for answer in search.answers if (answer.key.case, answer.key.backend) == row.case_and_backend]
        blamed = [answer for answer in answers if answer.kind in ("culprit", "range")]
        if blamed:
            worst = max(blamed, key=lambda answer: answer.share)
            builds = search.builds[worst.left.id], search.builds[worst.right.id]
            both = [
                replace(run, details=run.details.adding(side=build.side, executable=build.executable))
                for run, build in zip(both, builds, strict=True)
            ]
            details = details.adding(search=replace(search, steps=steps, answers=answers), parent=worst.left.id)
    sides = []
    for run, (end, (python, env, index_url)) in zip(both, given.items(), strict=True):
        side = Replay(run).side([row.case], python, pairs(env, f"--{end}-env"), index_url or "", f"--{end}-python")
        checkout = side.env.get("PYTHONPATH", "").partition(os.pathsep)[0]
        if search and checkout and not Path(checkout).exists():
            raise PerfkitError(f"The search's checkout {checkout} is gone. Run the same `perfkit bisect` again.")
        sides.append(replace(side, expects={}) if search else side)
    recipe = measure.recipes_again(Replay(first.target), [row], options.get("torchbench"), sides[1])[row.case]
    return recipe, row.backend or EAGER, tuple(sides), details
