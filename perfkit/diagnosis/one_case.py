"""The one case, and its two sides, that `explain` and `shrink` look into."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import pandas as pd

from perfkit import api
from perfkit.arguments import Values
from perfkit.bisection.driver import without_checkout
from perfkit.case import EAGER, Case, case_of
from perfkit.comparison.comparing import Comparison
from perfkit.comparison.selection import RunLike
from perfkit.comparison.thresholds import GivenThresholds
from perfkit.details import Details, Recipe, SearchRecord, Stretch
from perfkit.errors import PerfkitError
from perfkit.measuring import executing, measure
from perfkit.measuring.dry_run import is_dry_run, paired_preview
from perfkit.measuring.flagged_cases import flagged_rows, recipes_again, replayed_side, with_caveats
from perfkit.measuring.hidden_values import kept_apart
from perfkit.measuring.matrix import settings_in
from perfkit.measuring.own_code import Code
from perfkit.measuring.plan import TIMEOUT, Plan, Side, title_of
from perfkit.measuring.replay import Replay
from perfkit.measuring.sides import (
    SIDE_KEYWORDS,
    Named,
    at_revisions,
    named_workloads,
    own_side,
    own_workload,
    pairing_of,
    refuse_given,
    side_of,
)
from perfkit.records import Run
from perfkit.store import Store, StoreLike

_ENDS = ("baseline", "target")
_OF_A_SIDE = ("python", "index_url", "env", "options")


class OneCase(NamedTuple):
    recipe: Recipe
    backend: str
    sides: tuple[Side, ...]
    details: Details  # the new run's note, and what it keeps of a bisection
    parent: str  # the ID of the point before a bisection's culprit, or empty


def case_and_plan(arguments: Mapping[str, Any]) -> tuple[OneCase, Plan]:
    """From the arguments of `explain` or `shrink`. The plan times the case's one backend, and no compilation."""
    given = SimpleNamespace(**arguments)
    if given.name:
        Store(given.store).require_free(given.name)
    code = Code(*(arguments[name] for name in Code._fields))
    shared = side_of(given.python, given.index_url, given.env)
    sides = tuple(own_side(end, shared, *(arguments[f"{end}_{name}"] for name in _OF_A_SIDE)) for end in _ENDS)
    settings = settings_in(arguments)
    if given.runs is None:
        own = [own_workload(end, arguments[end], arguments[f"{end}_stmt"], code) for end in _ENDS]
        pairing = pairing_of(given.workloads, code, settings, sides, own)
        revisions = given.repo, given.baseline_rev, given.target_rev, given.build, given.build_timeout
        recipes, sides, same_sides = at_revisions(pairing, *revisions)
        recipe = _only_recipe(recipes, given.threads)
        details = Details().adding(same_sides=same_sides, note=given.note)
        case = OneCase(recipe, list(recipe.backends)[-1], sides, details, "")
    else:
        recorded = ("python", "index_url", "env", *SIDE_KEYWORDS)
        refuse_given(arguments, recorded, "--from takes each side's settings from the stored runs.")
        case = _from_runs(given.runs, named_workloads(given.workloads, code), settings, sides, given.store, given.note)
    recipe = replace(case.recipe, backends={case.backend: case.recipe.backends[case.backend]})
    threshold = GivenThresholds.parse(threshold=given.threshold).threshold
    effort = given.budget, given.processes, 0, given.timeout or TIMEOUT, given.cores
    plan = measure.paired_plan((recipe,), case.sides, threshold, *effort, case.details.note)
    if is_dry_run():
        raise paired_preview(plan.recipes, plan.sides, case.details.note)
    return case, replace(plan, details=plan.details | case.details.stored)


def stored(run: Run, case: OneCase, name: str | None, verb: str, store: StoreLike) -> Comparison:
    """Store the paired run of `case`, by default under the `verb` and its model's name."""
    assert run.baseline
    if case.details.search:
        run = replace(without_checkout(run), baseline=replace(without_checkout(run.baseline), name=case.parent))
    opened = Store(store)
    saved = opened.save(executing.with_name(run, name or opened.free_name(f"{verb}-{case.recipe.case.model}")))
    executing.keep_out_of_git(saved, opened)
    return api.compare(saved, store=store)


def _only_recipe(recipes: tuple[Recipe, ...], threads: Values) -> Recipe:
    if threads is None and any(recipe.case.threads == "multiple" for recipe in recipes):
        recipes = tuple(recipe for recipe in recipes if recipe.case.threads == "multiple")
    if len(recipes) > 1:
        listed = "; ".join(title_of(recipe) for recipe in recipes[:3])
    elif len(set(recipes[0].backends) - {EAGER}) > 1:
        listed = ", ".join(recipes[0].backends)
    else:
        return recipes[0]
    raise PerfkitError(f"This looks into one case on one backend, and that names more ({listed}). Choose one.")


def _from_runs(
    runs: RunLike | Sequence[RunLike],
    names: list[Named],
    settings: Mapping[str, Any],
    given: Sequence[Side],
    store: StoreLike,
    note: str,
) -> OneCase:
    """The interpreter, environment and index of each side in `given` replace those that its run recorded."""
    first, rows = flagged_rows(runs, names, settings, store, GivenThresholds())
    worst = _clearest(rows)
    row = next(worst.itertuples())
    case = case_of(row)
    old, new = first.baseline, first.target
    details = Details().adding(note=with_caveats(note, new, worst))
    parent = ""
    search = new.details.search
    if search:
        search = _search_of(case, row.backend, search)
        blamed = [answer for answer in search.answers if answer.kind in ("culprit", "range")]
        if blamed:
            largest = max(blamed, key=lambda answer: answer.share)
            parent = largest.left.id
            old = _as_measured_at(old, search, parent)
            new = _as_measured_at(new, search, largest.right.id)
            details = details.adding(search=search, parent=parent)
    sides = [
        replayed_side(old, [case], "baseline", given[0].python, given[0].env, given[0].index_url),
        replayed_side(new, [case], "target", given[1].python, given[1].env, given[1].index_url),
    ]
    if search:
        for side in sides:
            _require_checkout(side)
        sides = [replace(side, expects={}) for side in sides]
    recipe = recipes_again(Replay(first.target), worst, settings.get("torchbench"), sides[1])[case]
    return OneCase(recipe, row.backend or EAGER, kept_apart(sides), details, parent)


def _clearest(rows: pd.DataFrame) -> pd.DataFrame:
    """One row with a verdict: a latency before other metrics, then the one whose interval is furthest from 0.

    Of two that are equally clear, the compiled backend's comes first.
    """
    worse = rows[(rows.metric != "speedup") & rows.verdict.isin(["regression", "broke"])]
    if worse.empty:
        raise PerfkitError(
            "No matching case is a regression in that comparison. Settle a noisy one with `perfkit confirm`, or name a "
            "workload and two builds instead."
        )
    least = worse.least_harm.fillna(worse.harm).fillna(0)
    order = pd.DataFrame({"is_other": worse.metric != "latency", "gain": -least, "is_eager": worse.backend == EAGER})
    return worse.loc[order.sort_values(list(order), kind="stable").index[:1]]


def _search_of(case: Case, backend: str, search: SearchRecord) -> SearchRecord:
    """The search, with only the steps and answers about one case and backend."""

    def is_about_it(stretch: Stretch) -> bool:
        return stretch.key.case == case and stretch.key.backend == backend

    steps = [step for step in search.steps if is_about_it(step)]
    answers = [answer for answer in search.answers if is_about_it(answer)]
    return replace(search, steps=steps, answers=answers)


def _as_measured_at(run: Run, search: SearchRecord, point_id: str) -> Run:
    build = search.builds[point_id]
    return replace(run, details=run.details.adding(side=build.side, executable=build.executable))


def _require_checkout(side: Side) -> None:
    checkout = side.env.get("PYTHONPATH", "").partition(os.pathsep)[0]
    if checkout and not Path(checkout).exists():
        raise PerfkitError(f"The search's checkout {checkout} is gone. Run the same `perfkit bisect` again.")
