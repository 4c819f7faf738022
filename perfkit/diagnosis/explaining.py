"""`perfkit explain`: time one case on two builds or settings, and look inside both."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import pandas as pd

from perfkit import api
from perfkit.arguments import Assignments, Cores, Lines, Location, Values
from perfkit.bisection.driver import without_checkout
from perfkit.case import EAGER, Case, case_of
from perfkit.comparison import thresholds
from perfkit.comparison.comparing import Comparison, compare_runs
from perfkit.comparison.selection import RunLike
from perfkit.comparison.stats import MOST_PAIRS
from perfkit.comparison.thresholds import GivenThresholds, Threshold
from perfkit.details import Details, Recipe, SearchRecord, Stretch
from perfkit.diagnosis.causes import Diagnosis
from perfkit.diagnosis.profiling import inspect
from perfkit.diagnosis.standalone import SCRIPT, standalone_script
from perfkit.diagnosis.switches import SEARCH_FILE
from perfkit.diagnosis.workarounds import search_options
from perfkit.errors import PerfkitError
from perfkit.measuring import executing, measure, session
from perfkit.measuring.dry_run import is_dry_run, paired_preview
from perfkit.measuring.flagged_cases import flagged_rows, recipes_again, replayed_side
from perfkit.measuring.hidden_values import kept_apart
from perfkit.measuring.journal import Journal
from perfkit.measuring.matrix import settings_in
from perfkit.measuring.own_code import Code
from perfkit.measuring.plan import AB_COMPILES, BUILD_TIMEOUT, TIMEOUT, Plan, Side, title_of
from perfkit.measuring.replay import Replay
from perfkit.measuring.sides import (
    SIDE_KEYWORDS,
    Named,
    Workloads,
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

OPTIONS_BUDGET = 300.0  # seconds


def explain(
    *workloads: Workloads,
    runs: RunLike | Sequence[RunLike] | None = None,
    suite: Values = None,
    model: Values = None,
    variant: Values = None,
    try_options: bool = False,
    options_budget: float = OPTIONS_BUDGET,
    stmt: Lines = None,
    setup: Lines = None,
    reset: Lines | Callable[..., Any] = None,
    cycle: str | Sequence[Any] | None = None,
    inputs: Any = None,
    backends: Values = None,
    mode: Values = None,
    device: Values = None,
    dtype: Values = None,
    threads: Values = None,
    shape: Values = None,
    wrapper: Values = None,
    layout: Values = None,
    freezing: Values = None,
    batch_size: Values = None,
    harness: Values = None,
    options: Assignments | Sequence[Mapping[str, Any]] = None,
    optimizers: Values = None,
    torchbench: Location = None,
    python: Location = None,
    index_url: str | None = None,
    env: Assignments = None,
    baseline: Workloads | None = None,
    target: Workloads | None = None,
    baseline_stmt: Lines = None,
    target_stmt: Lines = None,
    baseline_python: Location = None,
    target_python: Location = None,
    baseline_index_url: str | None = None,
    target_index_url: str | None = None,
    baseline_env: Assignments = None,
    target_env: Assignments = None,
    baseline_options: Assignments = None,
    target_options: Assignments = None,
    baseline_rev: str | None = None,
    target_rev: str | None = None,
    repo: Location = None,
    build: str = "",
    build_timeout: float = BUILD_TIMEOUT,
    threshold: Threshold = None,
    budget: float = 300.0,
    processes: int = MOST_PAIRS,
    compiles: int | None = None,
    timeout: float | None = None,
    cores: Cores = None,
    name: str | None = None,
    note: str = "",
    store: StoreLike = None,
    quiet: bool = False,
) -> Comparison:
    """Say why one case is slower, store what was seen, and return the `Comparison`, whose `diagnosis` holds it.

    The sides and settings are those of `ab`. `perfkit explain --help` describes each keyword, as a flag.

    With `runs`, the case is the worst that their comparison flags, among those that `workloads`, `suite`, `model`,
    `variant` and the settings name. For a bisection, that is between its culprit and the culprit's parent.
    `try_options` spends up to `options_budget` seconds looking for a compiler setting that takes the slowdown away.

    >>> perfkit.explain(runs=["monday", "tuesday"]).headline()
    >>> perfkit.explain("micro/mlp", baseline_python="torch==2.13.0", try_options=True)
    """
    arguments = locals()
    opened = Store(store)
    given = GivenThresholds.parse(threshold=threshold)
    if name:
        opened.require_free(name)
    if options_budget != OPTIONS_BUDGET and not (try_options and options_budget > 0):
        raise PerfkitError("--options-budget goes with --try-options, and must be above 0 seconds.")
    code = Code(stmt, setup, reset, cycle, inputs)
    shared = side_of(python, index_url, env)
    sides: tuple[Side, ...] = (
        own_side("baseline", shared, baseline_python, baseline_index_url, baseline_env, baseline_options),
        own_side("target", shared, target_python, target_index_url, target_env, target_options),
    )
    if runs is None:
        own = [
            own_workload("baseline", baseline, baseline_stmt, code),
            own_workload("target", target, target_stmt, code),
        ]
        pairing = pairing_of(workloads, code, settings_in(arguments), sides, own)
        recipes, sides, same_sides = at_revisions(pairing, repo, baseline_rev, target_rev, build, build_timeout)
        recipe = _only_recipe(recipes, threads)
        case = _FlaggedCase(recipe, list(recipe.backends)[-1], sides, Details().adding(same_sides=same_sides), "")
    else:
        recorded = ("python", "index_url", "env", *SIDE_KEYWORDS)
        refuse_given(arguments, recorded, "--from takes each side's settings from the stored runs.")
        case = _from_runs(runs, named_workloads(workloads, code), settings_in(arguments), sides, store)
    in_question = {case.backend: case.recipe.backends[case.backend]}  # all the time goes to this backend
    recipe = replace(case.recipe, backends=in_question)
    plan = measure.paired_plan((recipe,), case.sides, given.threshold, budget, processes, 0, timeout or TIMEOUT, cores)
    if is_dry_run():
        raise paired_preview(plan.recipes, plan.sides)
    plan = replace(plan, details=plan.details | case.details.adding(note=note, explains=case.backend).stored)
    run = _inspected_run(plan, case, compiles, options_budget if try_options else None, opened, quiet)
    saved = opened.save(executing.with_name(run, name or opened.free_name(f"explain-{recipe.case.model}")))
    executing.keep_out_of_git(saved, opened)
    return api.compare(saved, store=store)


def _inspected_run(
    plan: Plan, case: _FlaggedCase, compiles: int | None, options_budget: float | None, store: Store, quiet: bool
) -> Run:
    """The paired run of `plan`, with what was seen inside both sides. With `options_budget`, settings are tried too."""
    backend = case.backend

    def say(text: str) -> None:
        if not quiet:
            print(text, file=sys.stderr)

    say(f"Compiling and profiling {title_of(case.recipe)} on both sides.")
    files = inspect(plan, backend)
    seen = [json.loads(side["inspection.json"]) for side in files]
    old, new = (side.get("compile_seconds", 0.0) for side in seen)
    if compiles is None:  # timing cold compilations is slow, so it is done only if this one gives a reason
        seems_slower = backend != EAGER and old and new > old * (1 + thresholds.COMPILE)
        compiles = AB_COMPILES if seems_slower else 0
    plan = replace(plan, compiles=compiles)
    with Journal(store.workplace("explaining", str(os.getpid()))) as journal:
        try:
            journal.entries.clear()
            run = session.measure(plan, journal, quiet=quiet)
        finally:
            journal.discard()
    assert run.baseline
    baseline = replace(run.baseline, files=files[0])
    if case.details.search:
        run = without_checkout(run)
        baseline = replace(without_checkout(baseline), name=case.parent)
    if script := standalone_script(plan, backend, seen, [side.software["torch"] for side in (baseline, run)]):
        files[1][SCRIPT] = script
    run = replace(run, files=files[1], baseline=baseline)
    if options_budget and (diagnosis := Diagnosis.of(compare_runs(baseline, run))):
        search = search_options(diagnosis, plan, options_budget, say)
        run = replace(run, files=run.files | {SEARCH_FILE: msgspec.json.encode(search).decode()})
    return run


def _only_recipe(recipes: tuple[Recipe, ...], threads: Values) -> Recipe:
    if threads is None and any(recipe.case.threads == "multiple" for recipe in recipes):
        recipes = tuple(recipe for recipe in recipes if recipe.case.threads == "multiple")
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


def _from_runs(
    runs: RunLike | Sequence[RunLike],
    names: list[Named],
    settings: Mapping[str, Any],
    given: Sequence[Side],
    store: StoreLike,
) -> _FlaggedCase:
    """The interpreter, environment and index of each side in `given` replace those that its run recorded."""
    first, rows = flagged_rows(runs, names, settings, store, GivenThresholds())
    worst = _worst(rows)
    row = next(worst.itertuples())
    case = case_of(row)
    old, new = first.baseline, first.target
    details = Details()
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
    return _FlaggedCase(recipe, row.backend or EAGER, kept_apart(sides), details, parent)


def _worst(rows: pd.DataFrame) -> pd.DataFrame:
    """One row. Latency comes before other metrics, and a compiled backend before eager."""
    worse = rows[(rows.metric != "speedup") & ((rows.harm > 0) | (rows.verdict == "broke"))]
    if worse.empty:
        raise PerfkitError("No matching case got worse in that comparison. Name a workload and two builds instead.")
    order = pd.DataFrame(
        {"is_other": worse.metric != "latency", "is_eager": worse.backend == EAGER, "gain": -worse.harm.fillna(0)}
    )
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
