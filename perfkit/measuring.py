"""The verbs that measure: `run`, `ab` and `confirm`, and the listings that go with them."""

from __future__ import annotations

import datetime
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from perfkit import selection
from perfkit.analyse import compare as analysis
from perfkit.analyse.results import Comparison, fraction
from perfkit.analyse.stats import LOOKS
from perfkit.errors import PerfkitError
from perfkit.measure import cores as core_choice
from perfkit.measure import session, startup
from perfkit.measure.again import Replay
from perfkit.measure.journal import Journal
from perfkit.measure.matrix import expand
from perfkit.measure.plan import Plan, Recipe, Side, inductor_options, pairs
from perfkit.measure.workloads import SUITES, resolve
from perfkit.records import EAGER, Case, Notice, Run
from perfkit.selection import RunLike, StoreLike
from perfkit.store import Store

Workloads = str | Sequence[str]
Pairs = Mapping[str, Any] | Iterable[str] | str | None  # a dictionary, or NAME=VALUE texts
Cores = str | Sequence[int] | None

PROCESSES, TIMEOUT = 3, 1800.0
BUDGET, AB_COMPILES = 120.0, 6


def run(
    *workloads: Workloads,
    name: str | None = None,
    note: str = "",
    store: StoreLike = None,
    python: str | os.PathLike[str] | None = None,
    index_url: str | None = None,
    env: Pairs = None,
    processes: int = PROCESSES,
    compiles: int = 1,
    timeout: float = TIMEOUT,
    cores: Cores = None,
    resume: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Measure workloads and store the run.

    `settings` are the configuration, each a value or a list: backends, threads, mode, device, dtype, layout, shape,
    wrapper, freezing, batch_size, options, optimizers and torchbench. docs/measuring.md describes them.
    """
    side = _side(python, index_url, env, None, "--")
    plan = None
    if workloads or not resume:
        plan = Plan(
            _recipes(workloads, settings, side), (side,), processes, compiles, timeout, core_choice.parse(cores)
        )
    return _carry_out(plan, Store(store), name, resume, quiet, note)


def ab(
    *workloads: Workloads,
    name: str | None = None,
    note: str = "",
    store: StoreLike = None,
    python: str | os.PathLike[str] | None = None,
    baseline_python: str | os.PathLike[str] | None = None,
    target_python: str | os.PathLike[str] | None = None,
    index_url: str | None = None,
    baseline_index_url: str | None = None,
    target_index_url: str | None = None,
    env: Pairs = None,
    baseline_env: Pairs = None,
    target_env: Pairs = None,
    baseline_options: Pairs = None,
    target_options: Pairs = None,
    threshold: float | str | None = None,
    budget: float = BUDGET,
    processes: int = LOOKS[-1],
    compiles: int = AB_COMPILES,
    timeout: float = TIMEOUT,
    cores: Cores = None,
    resume: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> Comparison:
    """Compare two builds or settings in paired processes, store the result as one run, and return the comparison.

    `python`, `index_url`, `env` and `settings` hold for both sides. `budget` is in seconds for each case.
    """
    shared = pairs(env, "--env")
    sides = tuple(
        _side(build or python, index or index_url, shared | pairs(variables, f"{flag}env"), options, flag)
        for flag, build, index, variables, options in (
            ("--baseline-", baseline_python, baseline_index_url, baseline_env, baseline_options),
            ("--target-", target_python, target_index_url, target_env, target_options),
        )
    )
    plan = None
    if workloads or not resume:
        recipes = _recipes(workloads, settings, sides[1])
        plan = _paired_plan(recipes, sides, threshold, budget, processes, compiles, timeout, cores)
    return selection.compare(_carry_out(plan, Store(store), name, resume, quiet, note), store=store)


def confirm(
    baseline: RunLike,
    target: RunLike | None = None,
    *,
    name: str | None = None,
    store: StoreLike = None,
    baseline_python: str | None = None,
    target_python: str | None = None,
    index_url: str | None = None,
    baseline_env: Pairs = None,
    target_env: Pairs = None,
    torchbench: str | None = None,
    threshold: float | str | None = None,
    budget: float = BUDGET,
    timeout: float = TIMEOUT,
    cores: Cores = None,
    resume: bool = False,
    quiet: bool = False,
) -> Comparison:
    """Measure again, paired, the rows that a comparison flags. From then on the comparison shows the outcome."""
    old, new = selection.pair(baseline, target, Store(store))
    first = analysis.compare(old, new, threshold=threshold)
    flagged = analysis.flagged(first)
    if not flagged:
        return first
    before, after = Replay(old), Replay(new)
    cases = list(dict.fromkeys(row.case for row in flagged))
    sides = (
        before.side(
            cases, baseline_python, pairs(baseline_env, "--baseline-env"), index_url or "", "--baseline-python"
        ),
        after.side(cases, target_python, pairs(target_env, "--target-env"), index_url or "", "--target-python"),
    )
    recipes: dict[Case, Recipe] = {}
    with startup.catalog_of(sides[1]) as catalog:
        for case in cases:
            own = [row for row in flagged if row.case == case]
            recipe = after.recipe(case, [row.backend for row in own], own[0].level.batch_size, torchbench, catalog)
            options = {option: value for option, value in recipe.options.items() if option not in sides[1].options}
            recipes[case] = replace(
                recipe, options=options, freezing=recipe.freezing and "freezing" not in sides[1].options
            )
    compiles = AB_COMPILES if any(row.metric == "compile_latency" for row in flagged) else 0
    cores = cores or new.details.get("cores")
    plan = _paired_plan(tuple(recipes.values()), sides, threshold, budget, LOOKS[-1], compiles, timeout, cores)
    plan.details["confirms"] = {
        "runs": [old.fingerprint(), new.fingerprint()],
        "cases": [[list(case), list(recipe.case)] for case, recipe in recipes.items()],
    }
    check = _carry_out(plan, Store(store), name, resume, quiet, stem=f"confirm-{new.name}")
    return analysis.compare(old, new, check, threshold=threshold)


def cases(
    *workloads: Workloads, python: str | None = None, index_url: str | None = None, **settings: Any
) -> pd.DataFrame:
    """What `run` would measure, one row for each case."""
    recipes = _recipes(workloads, settings, _side(python, index_url, None, None, "--"))
    return pd.DataFrame(
        {
            **r.case._asdict(),
            "batch_size": r.batch_size or "",
            "freezing": "on" * r.freezing,
            "backends": ",".join(r.backends),
        }
        for r in recipes
    )


def workloads(pattern: str = "*", *, python: str | None = None, torchbench: str | None = None) -> pd.DataFrame:
    """The workloads that match `pattern`. A suite that cannot be listed has one row, whose note says why."""
    checkout = torchbench or os.environ.get("PERFKIT_TORCHBENCH", "")
    rows = []
    with startup.catalog_of(Side(python or "")) as catalog:
        for wanted in SUITES if pattern == "*" else [pattern]:
            try:
                rows += [(item.suite, item.model, "") for item in resolve(wanted, checkout, catalog)]
            except PerfkitError as error:
                if pattern != "*":
                    raise
                rows.append((wanted, "", str(error)))
    return pd.DataFrame(rows, columns=["suite", "model", "note"])


def _side(python: object, index_url: str | None, env: Pairs, options: Pairs, flag: str) -> Side:
    variables = {name: str(value) for name, value in pairs(env, f"{flag}env").items()}
    return Side(str(python or ""), variables, inductor_options(options, f"{flag}option"), index_url or "")


def _recipes(given: Sequence[Workloads], settings: Mapping[str, Any], side: Side) -> tuple[Recipe, ...]:
    names = [str(name) for item in given for name in (item if isinstance(item, (list, tuple)) else [item])]
    with startup.catalog_of(side) as catalog:
        return expand(names, settings, catalog)


def _paired_plan(
    recipes: tuple[Recipe, ...],
    sides: tuple[Side, ...],
    threshold: float | str | None,
    budget: float,
    processes: int,
    compiles: int,
    timeout: float,
    cores: Cores,
) -> Plan:
    if not budget > 0:
        raise PerfkitError(f"--budget must be above 0 seconds, not {budget}.")
    details = {} if threshold is None else {"threshold": fraction(threshold, "--threshold")}
    compiles = compiles if any(set(recipe.backends) != {EAGER} for recipe in recipes) else 0
    return Plan(recipes, sides, min(processes, LOOKS[-1]), compiles, timeout, core_choice.parse(cores), budget, details)


def _carry_out(
    plan: Plan | None, store: Store, name: str | None, resume: bool, quiet: bool, note: str = "", stem: str = ""
) -> Run:
    """Measure `plan`, or go on with an unfinished run, and store the result."""
    if plan and note:
        plan.details["note"] = note
    if resume:
        name = _resumable(store, name, plan)
    elif name in store.unfinished():
        raise PerfkitError(f"The run {name} is unfinished. Go on with --resume, or delete {store.journal(name)}.")
    if name is None:
        assert plan
        verb = "ab" if len(plan.sides) == 2 else "run"
        name = store.free_name(stem or f"{verb}-{datetime.datetime.now():%Y%m%d-%H%M%S}")
    store.require_free(name)
    with Journal(store.journal(name)) as journal:
        if resume and name in store.unfinished():
            begun = Journal.read_plan(journal.folder)
            if plan and (plan.recipes, plan.sides) != (begun.recipes, begun.sides):
                raise PerfkitError(
                    f"{name} was begun with other workloads or settings. Give only --resume and its --name."
                )
            plan = begun
        assert plan
        referee = session.Referee(LOOKS, analysis.undecided) if len(plan.sides) == 2 else None
        try:
            measured = session.measure(plan, journal, referee, quiet)
        except KeyboardInterrupt:
            kept = f"What {name} has measured is kept. Run the same command with --resume to go on."
            raise KeyboardInterrupt(kept if journal.entries else "Nothing had been measured.") from None
        baseline = measured.baseline and replace(measured.baseline, name=_side_name(measured.baseline, measured))
        notices = (Notice("note", plan.details["note"]),) if "note" in plan.details else ()
        saved = store.save(replace(measured, name=name, notices=notices, baseline=baseline))
        journal.discard()
    return saved


def _side_name(baseline: Run, target: Run) -> str:
    version = baseline.software["torch"]
    return "the baseline side" if version == target.software["torch"] else f"torch {version}"


def _resumable(store: Store, name: str | None, plan: Plan | None) -> str | None:
    """The run to go on with. With a plan and nothing of it begun, `--resume` simply starts."""
    unfinished = store.unfinished()
    if name is None and plan:
        begun = ((other, Journal.read_plan(store.journal(other))) for other in reversed(unfinished))
        return next((other for other, old in begun if (old.recipes, old.sides) == (plan.recipes, plan.sides)), None)
    if plan or name in unfinished:
        return name
    if name is None and unfinished:
        return unfinished[-1]
    others = f" Unfinished: {', '.join(unfinished)}." if unfinished else " Name the workloads to start one."
    raise PerfkitError(f"{store.path} has no unfinished run{f' called {name}' if name else ''}.{others}")
