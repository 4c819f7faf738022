"""`run` and `ab`, the listings that go with them, and the steps from arguments to a plan."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from perfkit import api
from perfkit.arguments import Assignments, Cores, Lines, Location, Values
from perfkit.case import EAGER
from perfkit.comparison.build_names import code_title
from perfkit.comparison.comparing import Comparison
from perfkit.comparison.headline import SAME_SIDES
from perfkit.comparison.selection import RunLike
from perfkit.comparison.stats import MOST_PAIRS
from perfkit.comparison.thresholds import GivenThresholds, Threshold
from perfkit.details import Recipe
from perfkit.errors import PerfkitError
from perfkit.measuring import cores as core_choice
from perfkit.measuring import executing, extending, startup
from perfkit.measuring.catalog import SUITES, resolve
from perfkit.measuring.dry_run import Preview, cases_table, is_dry_run
from perfkit.measuring.executing import Distribution
from perfkit.measuring.matrix import SETTINGS, expand, settings_in
from perfkit.measuring.own_code import Code
from perfkit.measuring.plan import (
    AB_COMPILES,
    BUDGET,
    BUILD_TIMEOUT,
    MANY,
    TIMEOUT,
    Plan,
    Side,
    inductor_options,
    is_short,
)
from perfkit.measuring.sides import (
    SIDE_KEYWORDS,
    Workloads,
    at_revisions,
    named_workloads,
    own_side,
    own_workload,
    pairing_of,
    recipes_of,
    refuse_given,
    side_of,
)
from perfkit.privacy import refuse_secrets
from perfkit.records import Run
from perfkit.store import Store, StoreLike

# With `extend`, the stored run decides these.
_STORED = (
    *(*SETTINGS, *Code._fields, *SIDE_KEYWORDS, "cores", "shard", "executor", "jobs", "slurm"),
    *("python", "baseline_python", "target_python", "index_url", "baseline_index_url", "target_index_url"),
)


def run(
    *workloads: Workloads,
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
    processes: int = 3,
    compiles: int = 1,
    timeout: float = TIMEOUT,
    cores: Cores = None,
    name: str | None = None,
    note: str = "",
    store: StoreLike = None,
    quiet: bool = False,
    resume: bool = False,
    shard: str | None = None,
    executor: str | None = None,
    jobs: int | None = None,
    slurm: Assignments = None,
    details: Mapping[str, Any] | None = None,
) -> Run:
    """Measure workloads, and return the stored `Run`. `perfkit run --help` describes each keyword, as a flag.

    The workload: a name, a function or module with its `inputs`, or `stmt` with its `setup`.
    The cases: `backends` to `optimizers` each take a value or a list, and every combination is measured.
    The build: `python`, `index_url` and `env`.
    How much: `processes` for each case, of which `compiles` time a cold compile.
    Where: `shard`, `executor`, `jobs` and `slurm` spread the work over machines.
    What is stored with the run: its `name`, and a `note` for its reports.

    >>> perfkit.run("torchvision/resnet18", dtype=["float32", "bfloat16"], name="monday").summary()
    >>> perfkit.run(model, inputs=(x,), backends="eager,inductor")
    """
    settings = settings_in(locals())
    side = side_of(python, index_url, env)
    distribution = _distribution(shard, executor, jobs, slurm)
    plan = None
    if workloads or stmt or not resume or is_dry_run():
        recipes = recipes_of(named_workloads(workloads, Code(stmt, setup, reset, cycle, inputs)), settings, side)
        plan = Plan(
            recipes,
            (side,),
            processes,
            compiles,
            timeout,
            core_choice.parse(cores),
            details=dict(details or {}),
            screens=_has_many_short(recipes),
        )
        plan = _checked(plan, note)
        if is_dry_run():
            raise _preview(plan, shard, [])
    return executing.execute_plan(plan, Store(store), name, resume, quiet, distribution, [side])


def ab(
    *workloads: Workloads,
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
    budget: float = BUDGET,
    processes: int = MOST_PAIRS,
    compiles: int = AB_COMPILES,
    timeout: float = TIMEOUT,
    cores: Cores = None,
    name: str | None = None,
    note: str = "",
    store: StoreLike = None,
    quiet: bool = False,
    resume: bool = False,
    extend: RunLike | None = None,
    shard: str | None = None,
    executor: str | None = None,
    jobs: int | None = None,
    slurm: Assignments = None,
) -> Comparison:
    """Measure two sides in paired processes, store them as one run, and return their `Comparison`.

    The keywords of `run` hold for both sides. `perfkit ab --help` describes each keyword, as a flag.

    Where the sides differ: `baseline` and `target` are each one's own workload, which may be a function or a module.
    `baseline_python`, `target_env` and the like are its own build and settings. `baseline_rev` and `target_rev` are
    revisions of the git `repo`, which the command `build` builds.
    How much: up to `processes` pairs and `budget` seconds for each case, until a change of `threshold` is shown or
    ruled out. With `extend`, a stored run gets more pairs.

    >>> perfkit.ab("micro", baseline_python="torch==2.13.0").answer
    >>> perfkit.ab(baseline=old_model, target=new_model, inputs=(x,)).rows
    """
    arguments = locals()
    given = GivenThresholds.parse(threshold=threshold)
    code = Code(stmt, setup, reset, cycle, inputs)
    shared = side_of(python, index_url, env)
    sides: tuple[Side, ...] = (
        own_side("baseline", shared, baseline_python, baseline_index_url, baseline_env, baseline_options),
        own_side("target", shared, target_python, target_index_url, target_env, target_options),
    )
    if extend is not None and workloads:
        raise PerfkitError("--extend measures the stored run's cases. Leave out the workloads.")
    if extend is not None and not resume:
        refuse_given(arguments, _STORED, "--extend uses the stored run's workloads and settings.")
        extended = extending.extend(
            api.load(extend, store=store),
            Store(store),
            name=name,
            note=note,
            given=given,
            budget=budget,
            processes=processes,
            compiles=compiles,
            timeout=timeout,
            envs=[side.env for side in sides],
            quiet=quiet,
        )
        return api.compare(extended, store=store, threshold=threshold)
    distribution = _distribution(shard, executor, jobs, slurm)
    plan = None
    if workloads or stmt or target or target_stmt or not resume or is_dry_run():
        own = [
            own_workload("baseline", baseline, baseline_stmt, code),
            own_workload("target", target, target_stmt, code),
        ]
        pairing = pairing_of(workloads, code, settings_in(arguments), sides, own)
        recipes, sides, same_sides = at_revisions(pairing, repo, baseline_rev, target_rev, build, build_timeout)
        plan = paired_plan(recipes, sides, given.threshold, budget, processes, compiles, timeout, cores, note)
        if is_dry_run():
            raise _preview(plan, shard, [f"{SAME_SIDES} {same_sides}"] if same_sides else [])
        if same_sides:
            plan.details["same_sides"] = same_sides
            if not quiet:
                print(f"{SAME_SIDES} {same_sides}", file=sys.stderr)
    stored = executing.execute_plan(plan, Store(store), name, resume, quiet, distribution, sides)
    return api.compare(stored, store=store)


def _preview(plan: Plan, shard: str | None, warnings: list[str]) -> Preview:
    table = cases_table(plan.recipes, shard)
    titles = zip(("Baseline", "Target"), map(code_title, plan.sides), strict=False)
    return Preview(table, [*warnings, *(f"{end}: {title}" for end, title in titles if title), f"{len(table)} in all."])


def cases(
    *workloads: Workloads,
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
    shard: str | None = None,
) -> pd.DataFrame:
    """What `run` would measure with these arguments, one row for each case.

    >>> perfkit.cases("micro", mode="inference,training", threads="single")
    """
    settings = settings_in(locals())
    named = named_workloads(workloads, Code(stmt, setup, reset, cycle, inputs))
    return cases_table(recipes_of(named, settings, side_of(python, index_url)), shard)


def workloads(pattern: str = "*", *, python: Location = None, torchbench: Location = None) -> pd.DataFrame:
    """The workloads that match `pattern`, in the interpreter `python` and the checkout `torchbench`.

    A suite that cannot be listed has one row, whose note says why.

    >>> perfkit.workloads("timm/resnet*")
    """
    checkout = str(torchbench or os.environ.get("PERFKIT_TORCHBENCH", ""))
    patterns = [*SUITES, "ops"] if pattern == "*" else [pattern]
    rows: list[tuple[str, ...]] = []
    with startup.catalog_of(side_of(python)) as catalog:
        for wanted in patterns:
            try:
                if wanted.partition("/")[0] == "ops":
                    rows += dict.fromkeys((*one.case[:2], "") for one in expand([wanted], {}, catalog))
                else:
                    rows += [(item.suite, item.model, "") for item in resolve(wanted, checkout, catalog)]
            except PerfkitError as error:
                if pattern != "*":
                    raise
                rows.append((wanted, "", str(error)))
    return pd.DataFrame(rows, columns=["suite", "model", "note"])


def _distribution(shard: str | None, executor: str | None, jobs: int | None, slurm: Assignments) -> Distribution:
    return Distribution(shard, "local" if executor is None else executor, jobs, inductor_options(slurm, "--slurm"))


def paired_plan(
    recipes: tuple[Recipe, ...],
    sides: tuple[Side, ...],
    threshold: float | None,
    budget: float,
    processes: int,
    compiles: int,
    timeout: float,
    cores: Cores,
    note: str = "",
) -> Plan:
    """`threshold` is a fraction, or None if none was given."""
    if threshold is None and all(recipe.threshold for recipe in recipes):
        threshold = min(recipe.threshold or 0 for recipe in recipes)
    details = {} if threshold is None else {"threshold": threshold}
    if all(set(recipe.backends) == {EAGER} for recipe in recipes):
        compiles = 0
    processes = min(processes, MOST_PAIRS)
    plan = Plan(
        recipes,
        sides,
        processes,
        compiles,
        timeout,
        core_choice.parse(cores),
        budget,
        details,
        _has_many_short(recipes),
    )
    return _checked(plan, note)


def _checked(plan: Plan, note: str) -> Plan:
    """The new plan with its note. It is refused if that or its code holds a secret."""
    if note:
        plan.details["note"] = note
    texts = [plan.details.get("note", "")]
    for code in [*map(vars, plan.recipes), *(side.workload for side in plan.sides)]:
        texts += [code.get(part, "") for part in ("stmt", "setup", "reset", "cycle")]
    refuse_secrets("\n".join(dict.fromkeys(texts)))
    return plan


def _has_many_short(recipes: Sequence[Recipe]) -> bool:
    return sum(map(is_short, recipes)) > MANY
