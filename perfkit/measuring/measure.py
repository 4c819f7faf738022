"""`run` and `ab`, the listings that go with them, and the steps from options to a plan."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from perfkit import api
from perfkit.case import EAGER
from perfkit.comparison.build_names import code_title
from perfkit.comparison.headline import SAME_SIDES
from perfkit.comparison.results import Comparison
from perfkit.comparison.stats import MOST_PAIRS
from perfkit.details import Recipe
from perfkit.errors import PerfkitError
from perfkit.measuring import cores as core_choice
from perfkit.measuring import executing, extending, startup
from perfkit.measuring.catalog import SUITES, resolve
from perfkit.measuring.dry_run import Preview, cases_table
from perfkit.measuring.executing import Distribution
from perfkit.measuring.plan import Plan, Side, inductor_options
from perfkit.measuring.shards import Shard
from perfkit.measuring.sides import Workloads, named_workloads, pairing_of, recipes_of, side_of
from perfkit.options import (
    AbOptions,
    CaseSettings,
    CasesOptions,
    DistributionOptions,
    RunOptions,
    WorkloadsOptions,
    takes,
)
from perfkit.records import Run
from perfkit.store import Store


@takes(RunOptions)
def run(*workloads: Workloads, details: Mapping[str, Any] | None = None, opts: RunOptions) -> Run:
    """Measure workloads and store the run. A workload is a name, a function or module with its `inputs`, or `stmt`.

    The options from `backends` to `optimizers` each take a value or a list, and every combination is measured.
    `shard`, `executor`, `jobs` and `slurm` spread the work over machines. `details` are stored with the run.
    """
    side = side_of(opts.python, opts.index_url, opts.env)
    distribution = _distribution(opts)
    plan = None
    if workloads or opts.stmt or not opts.resume:
        recipes = recipes_of(named_workloads(workloads, opts), opts.given_of(CaseSettings), side)
        cores = core_choice.parse(opts.cores)
        plan = Plan(recipes, (side,), opts.processes, opts.compiles, opts.timeout, cores, details=dict(details or {}))
        if opts.note:
            plan.details["note"] = opts.note
    return executing.execute_plan(plan, Store(opts.store), opts.name, opts.resume, opts.quiet, distribution)


@takes(AbOptions)
def ab(*workloads: Workloads, opts: AbOptions) -> Comparison:
    """Compare two sides in paired processes, store the result as one run, and return the comparison.

    Each side may have its own `python`, `index_url`, `env`, `options`, `stmt` and git `rev`, as `baseline_python`,
    `target_env` and so on. `baseline` and `target` give each its own workload, which may be a function or a module.
    The other settings are those of `run`, and hold for both. With `extend`, a stored run gets more pairs.
    """
    if opts.extend is not None and workloads:
        raise PerfkitError("--extend measures the stored run's cases. Leave out the workloads.")
    if opts.extend is not None and not opts.resume:
        return api.compare(extending.extend(opts), store=opts.store, threshold=opts.threshold)
    distribution = _distribution(opts)
    plan = None
    if workloads or opts.stmt or opts.target or opts.target_stmt or not opts.resume:
        threshold = opts.parse_threshold().threshold
        recipes, sides, same_sides = pairing_of(workloads, opts, opts.given_of(CaseSettings))
        plan = paired_plan(
            recipes, sides, threshold, opts.budget, opts.processes, opts.compiles, opts.timeout, opts.cores
        )
        if opts.note:
            plan.details["note"] = opts.note
        if same_sides:
            plan.details["same_sides"] = same_sides
            if not opts.quiet:
                print(f"{SAME_SIDES} {same_sides}", file=sys.stderr)
    stored = executing.execute_plan(plan, Store(opts.store), opts.name, opts.resume, opts.quiet, distribution)
    return api.compare(stored, store=opts.store)


@takes(AbOptions)
def preview(*workloads: Workloads, opts: AbOptions) -> Preview:
    recipes, sides, same_sides = pairing_of(workloads, opts, opts.given_of(CaseSettings), build=False)
    if opts.shard:
        number, of = Shard.parse(opts.shard)
        recipes = recipes[number - 1 :: of]
    lines = [
        f"{end}: {code}" for end, side in zip(("Baseline", "Target"), sides, strict=True) if (code := code_title(side))
    ]
    warning = [f"{SAME_SIDES} {same_sides}"] if same_sides else []
    return Preview(cases_table(recipes), [*warning, *lines, f"{len(recipes)} in all."])


@takes(CasesOptions)
def cases(*workloads: Workloads, opts: CasesOptions) -> pd.DataFrame:
    """What `run` would measure, one row for each case."""
    recipes = recipes_of(
        named_workloads(workloads, opts), opts.given_of(CaseSettings), side_of(opts.python, opts.index_url)
    )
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


def _distribution(opts: DistributionOptions) -> Distribution:
    executor = "local" if opts.executor is None else opts.executor
    return Distribution(opts.shard, executor, opts.jobs, inductor_options(opts.slurm, "--slurm"))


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
