"""`run` and `ab`, the listings that go with them, and the steps from options to a plan."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from perfkit import api
from perfkit.case import EAGER
from perfkit.comparison.results import Comparison
from perfkit.comparison.stats import MOST_PAIRS
from perfkit.details import Recipe
from perfkit.errors import PerfkitError
from perfkit.measuring import cores as core_choice
from perfkit.measuring import executing, extending, startup
from perfkit.measuring.catalog import SUITES, resolve
from perfkit.measuring.dry_run import cases_table
from perfkit.measuring.executing import Distribution
from perfkit.measuring.matrix import expand
from perfkit.measuring.plan import Plan, Side, inductor_options, pairs
from perfkit.measuring.shards import Shard
from perfkit.options import (
    AbOptions,
    Assignments,
    CaseSettings,
    CasesOptions,
    DistributionOptions,
    Location,
    RunOptions,
    SideOptions,
    WorkloadsOptions,
    takes,
)
from perfkit.records import Run
from perfkit.store import Store

Workloads = str | Sequence[str]


@takes(RunOptions)
def run(*workloads: Workloads, details: Mapping[str, Any] | None = None, opts: RunOptions) -> Run:
    """Measure workloads and store the run.

    The options from `backends` to `optimizers` each take a value or a list, and every combination is measured.
    `shard`, `executor`, `jobs` and `slurm` spread the work over machines. `details` are stored with the run.
    """
    side = side_of(opts.python, opts.index_url, opts.env)
    distribution = _distribution(opts)
    plan = None
    if workloads or not opts.resume:
        recipes = recipes_of(workloads, opts.given_of(CaseSettings), side)
        cores = core_choice.parse(opts.cores)
        plan = Plan(recipes, (side,), opts.processes, opts.compiles, opts.timeout, cores, details=dict(details or {}))
        if opts.note:
            plan.details["note"] = opts.note
    return executing.execute_plan(plan, Store(opts.store), opts.name, opts.resume, opts.quiet, distribution)


@takes(AbOptions)
def ab(*workloads: Workloads, opts: AbOptions) -> Comparison:
    """Compare two builds or settings in paired processes, store the result as one run, and return the comparison.

    Each side may have its own `python`, `index_url`, `env` and `options`, as `baseline_python`, `target_env` and so
    on. Without that prefix they hold for both, as the other settings of `run` do. With `extend`, a stored run
    says all that, and gets more pairs.
    """
    if opts.extend is not None and workloads:
        raise PerfkitError("--extend measures the stored run's cases. Leave out the workloads.")
    if opts.extend is not None and not opts.resume:
        return api.compare(extending.extend(opts), store=opts.store, threshold=opts.threshold)
    sides = sides_of(opts)
    distribution = _distribution(opts)
    plan = None
    if workloads or not opts.resume:
        threshold = opts.parse_threshold().threshold
        recipes = recipes_of(workloads, opts.given_of(CaseSettings), sides[1])
        plan = paired_plan(
            recipes, sides, threshold, opts.budget, opts.processes, opts.compiles, opts.timeout, opts.cores
        )
        if opts.note:
            plan.details["note"] = opts.note
    stored = executing.execute_plan(plan, Store(opts.store), opts.name, opts.resume, opts.quiet, distribution)
    return api.compare(stored, store=opts.store)


@takes(CasesOptions)
def cases(*workloads: Workloads, opts: CasesOptions) -> pd.DataFrame:
    """What `run` would measure, one row for each case."""
    recipes = recipes_of(workloads, opts.given_of(CaseSettings), side_of(opts.python, opts.index_url))
    if opts.shard:
        number, of = Shard.parse(opts.shard)
        recipes = recipes[number - 1 :: of]
    return cases_table(recipes)


@takes(WorkloadsOptions)
def workloads(pattern: str = "*", *, opts: WorkloadsOptions) -> pd.DataFrame:
    """The workloads that match `pattern`. A suite that cannot be listed has one row, whose note says why."""
    checkout = str(opts.torchbench or os.environ.get("PERFKIT_TORCHBENCH", ""))
    patterns = SUITES if pattern == "*" else [pattern]
    rows = []
    with startup.catalog_of(side_of(opts.python)) as catalog:
        for wanted in patterns:
            try:
                rows += [(item.suite, item.model, "") for item in resolve(wanted, checkout, catalog)]
            except PerfkitError as error:
                if pattern != "*":
                    raise
                rows.append((wanted, "", str(error)))
    return pd.DataFrame(rows, columns=["suite", "model", "note"])


def side_of(
    python: Location,
    index_url: str | None = None,
    env: Assignments = None,
    options: Assignments = None,
    flag_prefix: str = "--",
) -> Side:
    variables = {name: str(value) for name, value in pairs(env, f"{flag_prefix}env").items()}
    return Side(str(python or ""), variables, inductor_options(options, f"{flag_prefix}option"), index_url or "")


def sides_of(opts: SideOptions) -> tuple[Side, ...]:
    """The baseline and the target."""
    shared_env = pairs(opts.env, "--env")
    baseline = side_of(
        opts.baseline_python or opts.python,
        opts.baseline_index_url or opts.index_url,
        shared_env | pairs(opts.baseline_env, "--baseline-env"),
        opts.baseline_options,
        "--baseline-",
    )
    target = side_of(
        opts.target_python or opts.python,
        opts.target_index_url or opts.index_url,
        shared_env | pairs(opts.target_env, "--target-env"),
        opts.target_options,
        "--target-",
    )
    return baseline, target


def _distribution(opts: DistributionOptions) -> Distribution:
    executor = "local" if opts.executor is None else opts.executor
    return Distribution(opts.shard, executor, opts.jobs, inductor_options(opts.slurm, "--slurm"))


def workload_names(workloads: Sequence[Workloads]) -> list[str]:
    """Arguments that are names or lists of names, as one list."""
    names: list[str] = []
    for item in workloads:
        if isinstance(item, (list, tuple)):
            names.extend(map(str, item))
        else:
            names.append(str(item))
    return names


def recipes_of(given: Sequence[Workloads], settings: Mapping[str, Any], side: Side) -> tuple[Recipe, ...]:
    with startup.catalog_of(side) as catalog:
        return expand(workload_names(given), settings, catalog)


def paired_plan(
    recipes: tuple[Recipe, ...],
    sides: tuple[Side, ...],
    threshold: float | None,
    budget: float,
    processes: int,
    compiles: int,
    timeout: float,
    cores: str | Sequence[int] | None,
) -> Plan:
    """`threshold` is a fraction, or None if none was given."""
    details = {} if threshold is None else {"threshold": threshold}
    if all(set(recipe.backends) == {EAGER} for recipe in recipes):
        compiles = 0
    processes = min(processes, MOST_PAIRS)
    return Plan(recipes, sides, processes, compiles, timeout, core_choice.parse(cores), budget, details)
