"""`perfkit explain`: time one case on two builds or settings, and look inside both."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from perfkit.arguments import Assignments, Cores, Lines, Location, Values
from perfkit.case import AS_IS, EAGER
from perfkit.comparison import thresholds
from perfkit.comparison.comparing import Comparison, compare_runs
from perfkit.comparison.selection import RunLike
from perfkit.comparison.stats import MOST_PAIRS
from perfkit.comparison.thresholds import Threshold
from perfkit.diagnosis.causes import Diagnosis
from perfkit.diagnosis.eager_costs import REPLAY_FILE, OperatorReplay
from perfkit.diagnosis.one_case import OneCase, case_and_plan, stored
from perfkit.diagnosis.profiling import inspect
from perfkit.diagnosis.switches import SEARCH_FILE
from perfkit.diagnosis.workarounds import search_options
from perfkit.errors import PerfkitError
from perfkit.measuring import session
from perfkit.measuring.plan import AB_COMPILES, BUILD_TIMEOUT, Plan, title_of
from perfkit.measuring.sides import (
    Workloads,
)
from perfkit.records import Run
from perfkit.store import StoreLike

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

    With `runs`, the case is the clearest regression between them, among those that `workloads`, `suite`, `model`,
    `variant` and the settings name. For a bisection, that is between its culprit and the culprit's parent.
    `try_options` spends up to `options_budget` seconds looking for a compiler setting that takes the slowdown away.

    >>> perfkit.explain(runs=["monday", "tuesday"]).headline()
    >>> perfkit.explain("micro/mlp", baseline_python="torch==2.13.0", try_options=True)
    """
    case, plan = case_and_plan(locals())
    if options_budget != OPTIONS_BUDGET and not (try_options and options_budget > 0):
        raise PerfkitError("--options-budget goes with --try-options, and must be above 0 seconds.")
    plan = replace(plan, details=plan.details | {"explains": case.backend})
    run = _inspected_run(plan, case, compiles, options_budget if try_options else None, quiet)
    return stored(run, case, name, "explain", store)


def _inspected_run(plan: Plan, case: OneCase, compiles: int | None, options_budget: float | None, quiet: bool) -> Run:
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
    run = session.measure_unstored(plan, quiet=quiet)
    assert run.baseline
    baseline = replace(run.baseline, files=files[0])
    run = replace(run, files=files[1], baseline=baseline)
    diagnosis = Diagnosis.of(compare_runs(baseline, run))
    if not diagnosis:
        return run
    records: dict[str, Any] = {}
    is_eager = backend in (EAGER, AS_IS) and not any(side.get("settings") for side in seen)
    if is_eager and diagnosis.row.old > 0 and diagnosis.row.new > 0:
        say("Timing its operators one by one on both sides.")
        records[REPLAY_FILE] = OperatorReplay.measure(plan, diagnosis.row)
    if options_budget:
        records[SEARCH_FILE] = search_options(diagnosis, plan, options_budget, say)
    return replace(
        run, files=run.files | {name: msgspec.json.encode(record).decode() for name, record in records.items()}
    )
