"""`perfkit explain`: time one case on two builds or settings, and look inside both."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec

from perfkit import api
from perfkit.bisection.driver import without_checkout
from perfkit.case import EAGER
from perfkit.comparison import thresholds
from perfkit.comparison.comparing import compare_runs
from perfkit.comparison.results import Comparison, Row
from perfkit.details import Details, Recipe, SearchRecord, Stretch
from perfkit.diagnosis.causes import Diagnosis
from perfkit.diagnosis.profiling import inspect
from perfkit.diagnosis.standalone import SCRIPT, standalone_script
from perfkit.diagnosis.switches import SEARCH_FILE
from perfkit.diagnosis.workarounds import search_options
from perfkit.errors import PerfkitError
from perfkit.measuring import executing, measure, session
from perfkit.measuring.dry_run import Preview, paired_preview
from perfkit.measuring.flagged_cases import flagged_rows, recipes_again, replayed_side
from perfkit.measuring.journal import Journal
from perfkit.measuring.plan import Side, title_of
from perfkit.measuring.replay import Replay
from perfkit.measuring.sides import Named, Workloads, named_workloads, pairing_of
from perfkit.options import (
    AB_COMPILES,
    TIMEOUT,
    CaseSettings,
    CodeOptions,
    ExplainOptions,
    PairOptions,
    RowFilters,
    declared,
    takes,
)
from perfkit.records import Run
from perfkit.store import Store

# With `runs`, these replace what the runs recorded. The other options of a side are refused.
_REPLACEABLE = (
    "baseline_python",
    "target_python",
    "baseline_env",
    "target_env",
    "baseline_index_url",
    "target_index_url",
)


@takes(ExplainOptions)
def explain(*workloads: Workloads, opts: ExplainOptions) -> Comparison:
    """Say why one case is slower, store what was seen, and return the comparison, whose `diagnosis` holds it.

    The sides and settings are those of `ab`. With `runs`, the case is the worst that their comparison flags, among
    `workloads` if any are named. For a bisection, that is between its culprit and the culprit's parent.
    """
    opened = Store(opts.store)
    threshold = opts.parse_threshold().threshold
    recipe, backend, sides, details, parent = _case_to_explain(workloads, opts)
    timeout = opts.timeout or TIMEOUT
    plan = measure.paired_plan((recipe,), sides, threshold, opts.budget, opts.processes, 0, timeout, opts.cores)

    def say(text: str) -> None:
        if not opts.quiet:
            print(text, file=sys.stderr)

    say(f"Compiling and profiling {title_of(recipe)} on both sides.")
    files = inspect(plan, backend)
    seen = [json.loads(side["inspection.json"]) for side in files]
    old, new = (side.get("compile_seconds", 0.0) for side in seen)
    compiles = opts.compiles
    if compiles is None:  # timing cold compilations is slow, so it is done only if this one gives a reason
        seems_slower = backend != EAGER and old and new > old * (1 + thresholds.COMPILE)
        compiles = AB_COMPILES if seems_slower else 0
    details = details.adding(note=opts.note, explains=backend)
    plan = replace(plan, compiles=compiles, details=plan.details | details)
    with Journal(opened.workplace("explaining", str(os.getpid()))) as journal:
        try:
            journal.entries.clear()
            run = session.measure(plan, journal, quiet=opts.quiet)
        finally:
            journal.discard()
    assert run.baseline
    baseline = replace(run.baseline, files=files[0])
    if details.search:
        run = without_checkout(run)
        baseline = replace(without_checkout(baseline), name=parent)
    if script := standalone_script(plan, backend, seen, [side.software["torch"] for side in (baseline, run)]):
        files[1][SCRIPT] = script
    run = replace(run, files=files[1], baseline=baseline)
    if opts.try_options and (diagnosis := Diagnosis.of(compare_runs(baseline, run))):
        search = search_options(diagnosis, plan, opts.options_budget, say)
        run = replace(run, files=run.files | {SEARCH_FILE: msgspec.json.encode(search).decode()})
    saved = opened.save(executing.with_name(run, opts.name or opened.free_name(f"explain-{recipe.case.model}")))
    executing.keep_out_of_git(saved, opened)
    return api.compare(saved, store=opts.store)


@takes(ExplainOptions)
def preview(*workloads: Workloads, opts: ExplainOptions) -> Preview:
    opts.parse_threshold()
    case = _case_to_explain(workloads, opts, build=False)
    return paired_preview([case.recipe], case.sides)


def _case_to_explain(workloads: Sequence[Workloads], opts: ExplainOptions, build: bool = True) -> _FlaggedCase:
    if opts.name:
        Store(opts.store).require_free(opts.name)
    if "options_budget" in opts.given and not (opts.try_options and opts.options_budget > 0):
        raise PerfkitError("--options-budget goes with --try-options, and must be above 0 seconds.")
    if opts.runs is None:
        recipes, sides, same_sides = pairing_of(workloads, opts, opts.given_of(CaseSettings, RowFilters), build)
        if opts.threads is None and any(recipe.case.threads == "multiple" for recipe in recipes):
            recipes = tuple(recipe for recipe in recipes if recipe.case.threads == "multiple")
        recipe = _only_recipe(recipes)
        case = _FlaggedCase(recipe, list(recipe.backends)[-1], sides, Details().adding(same_sides=same_sides), "")
    else:
        case = _from_runs(named_workloads(workloads, opts), opts)
    backends = {case.backend: case.recipe.backends[case.backend]}  # all the time goes to the one in question
    return case._replace(recipe=replace(case.recipe, backends=backends))


def _only_recipe(recipes: tuple[Recipe, ...]) -> Recipe:
    if len(recipes) > 1:
        listed = "; ".join(title_of(recipe) for recipe in recipes[:3])
    elif len(set(recipes[0].backends) - {EAGER}) > 1:
        listed = ", ".join(recipes[0].backends)
    else:
        return recipes[0]
    raise PerfkitError(f"explain looks into one case on one backend, and this names more ({listed}). Choose one.")


class _FlaggedCase(NamedTuple):
    recipe: Recipe
    backend: str
    sides: tuple[Side, ...]
    details: Details  # what the new run keeps of a bisection
    parent: str  # the ID of the point before a bisection's culprit, or empty


def _from_runs(names: list[Named], opts: ExplainOptions) -> _FlaggedCase:
    given = opts.given_of(CaseSettings, RowFilters, PairOptions)
    settings = {name: value for name, value in given.items() if name not in (*_REPLACEABLE, *declared(CodeOptions))}
    first, rows = flagged_rows(opts.runs, names, settings, opts.store, thresholds.GivenThresholds())
    row = _worst(rows)
    old, new = first.baseline, first.target
    details = Details()
    parent = ""
    search = new.details.search
    if search:
        search = _search_of(row, search)
        blamed = [answer for answer in search.answers if answer.kind in ("culprit", "range")]
        if blamed:
            largest = max(blamed, key=lambda answer: answer.share)
            parent = largest.left.id
            old = _as_measured_at(old, search, parent)
            new = _as_measured_at(new, search, largest.right.id)
            details = details.adding(search=search, parent=parent)
    sides = [
        replayed_side(old, [row.case], "baseline", opts.baseline_python, opts.baseline_env, opts.baseline_index_url),
        replayed_side(new, [row.case], "target", opts.target_python, opts.target_env, opts.target_index_url),
    ]
    if search:
        for side in sides:
            _require_checkout(side)
        sides = [replace(side, expects={}) for side in sides]
    recipe = recipes_again(Replay(first.target), [row], opts.torchbench, sides[1])[row.case]
    return _FlaggedCase(recipe, row.backend or EAGER, tuple(sides), details, parent)


def _worst(rows: list[Row]) -> Row:
    """Latency comes before other metrics, and a compiled backend before eager."""
    worse = [row for row in rows if row.metric != "speedup" and (row.harm > 0 or row.verdict == "broke")]
    if not worse:
        raise PerfkitError("No matching case got worse in that comparison. Name a workload and two builds instead.")
    return min(worse, key=lambda row: (row.metric != "latency", row.backend == EAGER, -row.harm))


def _search_of(row: Row, search: SearchRecord) -> SearchRecord:
    """The search, with only the steps and answers about the row's case and backend."""

    def is_about_row(stretch: Stretch) -> bool:
        return stretch.key.case == row.case and stretch.key.backend == row.backend

    steps = [step for step in search.steps if is_about_row(step)]
    answers = [answer for answer in search.answers if is_about_row(answer)]
    return replace(search, steps=steps, answers=answers)


def _as_measured_at(run: Run, search: SearchRecord, point_id: str) -> Run:
    build = search.builds[point_id]
    return replace(run, details=run.details.adding(side=build.side, executable=build.executable))


def _require_checkout(side: Side) -> None:
    checkout = side.env.get("PYTHONPATH", "").partition(os.pathsep)[0]
    if checkout and not Path(checkout).exists():
        raise PerfkitError(f"The search's checkout {checkout} is gone. Run the same `perfkit bisect` again.")
