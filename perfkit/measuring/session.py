"""Carry out a plan: pass over its cases again and again, each time in fresh interpreters, until there is enough."""

from __future__ import annotations

import datetime
import itertools
import platform
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from typing import Any, NamedTuple

from perfkit.case import Case
from perfkit.details import Recipe
from perfkit.errors import PerfkitError
from perfkit.measuring import startup
from perfkit.measuring.journal import Journal, TrialRecord
from perfkit.measuring.plan import Plan, Side, title_of
from perfkit.measuring.progress import ProgressDisplay
from perfkit.measuring.redact import redact, redact_env
from perfkit.measuring.trial import SampleRow, Trial
from perfkit.metrics import OK, SKIPPED, UNSUPPORTED
from perfkit.records import Run, find_date, kind_of, table
from perfkit.units import count, show

MIN_PAIRS = 3  # even past the budget: the interval of two pairs is too wide to settle anything


class StoppingRule(NamedTuple):
    """Tells an A/B run when to stop. The analysis supplies it, so that measuring need not import the analysis."""

    looks: tuple[int, ...]  # the numbers of process pairs at which it may be asked
    undecided: Callable[[Run], set[tuple[Case, str]]]  # the cases and metrics that need more samples


class _Task(NamedTuple):
    recipe: int
    backends: list[list[str]]  # for each side
    cold: bool


def measure(plan: Plan, journal: Journal, stopping_rule: StoppingRule | None = None, quiet: bool = False) -> Run:
    """Measure what `journal` lacks of `plan`, and return the whole as a run. Only a plan of two sides stops early."""
    described, stopping_rule = False, stopping_rule if len(plan.sides) == 2 else None
    if not plan.recipes:
        raise PerfkitError("This shard has no case: there are more shards than cases. Use fewer.")
    with startup.scratch_folder() as scratch, ProgressDisplay(quiet, open_ended=bool(stopping_rule)) as progress:
        undecided = None
        for process in itertools.count():
            earlier = [entry for entry in journal.entries if entry.process < process]
            if stopping_rule and process in stopping_rule.looks:
                undecided = stopping_rule.undecided(_assemble(plan, journal.descriptions(), earlier))
            tasks = list(_schedule(plan, earlier, process, undecided))
            if not tasks:
                break
            finished = {entry.recipe for entry in journal.entries if entry.process == process}
            todo = [task for task in tasks if task.recipe not in finished]
            if not todo:
                continue
            _forecast(progress, plan, stopping_rule, process, tasks, todo)
            progress.doing("starting PyTorch")
            started = time.monotonic()
            with startup.fresh_workers(plan, scratch) as workers:
                start_up = time.monotonic() - started
                if not described:
                    _begin(plan, journal, [startup.describe(plan, worker) for worker in workers])
                progress.doing("priming the toolchain")
                startup.warm_toolchain(plan, workers)
                if described:
                    start_up = time.monotonic() - started
                else:
                    progress.restart_clock()
                described = True
                for task in todo:
                    recipe = plan.recipes[task.recipe]
                    progress.doing(title_of(recipe))
                    trial, started = Trial(recipe, workers, task.backends, plan), time.monotonic()
                    rows = trial.run(task.cold, first=process == 0)
                    rows = [[row | {"machine": platform.node()} for row in side] for side in rows]
                    cost = time.monotonic() - started - trial.compile_seconds + start_up / len(todo)
                    journal.add(TrialRecord(task.recipe, process, cost, rows))
                    progress.done(task.cold, _outcome(recipe, rows))
    return _assemble(plan, journal.descriptions(), journal.entries)


def _begin(plan: Plan, journal: Journal, descriptions: list[dict[str, Any]]) -> None:
    """A resumed run must go on with what it began with."""
    if not journal.entries:
        for side, found in zip(plan.sides, descriptions, strict=True):
            for name, version in (found["software"] | {"torch commit": found["commits"].get("torch", "")}).items():
                if side.expects.get(name, version) != version:
                    raise PerfkitError(
                        f"{name} is now {version}, but the run had {side.expects[name]}, so it cannot be measured "
                        "again. Restore it, or name the builds with --baseline-python and --target-python."
                    )
        today = plan.details.get("night") or datetime.date.today().isoformat()
        journal.start(
            plan, [found | {"date": find_date(found["software"]["torch"]) or today} for found in descriptions]
        )
        return
    for then, now in zip(journal.descriptions(), descriptions, strict=True):
        for group, facts in now.items():
            for name in facts | then[group]:
                if facts.get(name) != then[group].get(name) and name != "OMP_PLACES":  # a node may lend other cores
                    raise PerfkitError(
                        f"{journal.folder.name} cannot be resumed: {name} was {then[group].get(name, 'not set')} and "
                        f"is now {facts.get(name, 'not set')}. Restore it, or start a run with another --name."
                    )


def _schedule(
    plan: Plan, earlier: list[TrialRecord], process: int, undecided: set[tuple[Case, str]] | None
) -> Iterable[_Task]:
    """The trials of one pass. A backend that has failed is not tried again."""
    history = defaultdict(list)
    for entry in earlier:
        history[entry.recipe].append(entry)
    for index, recipe in enumerate(plan.recipes):
        entries = history[index]
        if len(entries) < process or process >= plan.processes:
            continue
        backends = [_working(recipe, [entry.rows[side] for entry in entries]) for side in range(len(plan.sides))]
        cold = process < plan.compiles
        if undecided is not None:
            cold = cold and (recipe.case, "compile_latency") in undecided
            if not cold and (recipe.case, "latency") not in undecided:
                continue
        spent = sum(entry.seconds for entry in entries)
        if plan.budget and process >= MIN_PAIRS and spent + spent / process > plan.budget:
            continue
        if comparable := [name for name in recipe.backends if all(name in working for working in backends)]:
            yield _Task(index, [comparable] * len(plan.sides), cold)


def _working(recipe: Recipe, trials: list[list[SampleRow]]) -> list[str]:
    failed = {row["backend"] for rows in trials for row in rows if row["metric"] == "latency" and "status" in row}
    return [name for name in recipe.backends if name not in failed]


def _forecast(
    progress: ProgressDisplay,
    plan: Plan,
    stopping_rule: StoppingRule | None,
    process: int,
    tasks: list[_Task],
    todo: list[_Task],
) -> None:
    last = min([plan.processes, *(look for look in (stopping_rule.looks if stopping_rule else ()) if look > process)])
    cold = sum(task.cold for task in todo) + sum(task.cold for task in tasks) * max(
        0, min(last, plan.compiles) - process - 1
    )
    progress.expect(cold, len(todo) + len(tasks) * (last - process - 1) - cold)


def _outcome(recipe: Recipe, sides: list[list[SampleRow]]) -> str:
    """The line of the log for one trial."""
    parts = []
    for backend in recipe.backends:
        results = [_latency_or_failure(rows, backend) for rows in sides]
        if any(results):
            parts.append(f"{backend} {' -> '.join(results)}")
    return f"{title_of(recipe)}: {', '.join(parts)}"


def _latency_or_failure(rows: list[SampleRow], backend: str) -> str:
    times = []
    for row in rows:
        if row["backend"] != backend:
            continue
        status = row.get("status", OK)
        is_latency = row["metric"] == "latency"
        if status == OK:
            if is_latency:
                times.append(row["value"])
        elif is_latency or status not in (SKIPPED, UNSUPPORTED):
            return f"{status} ({row['reason']})"
    return show(statistics.median(times), "s") if times else ""


def _assemble(plan: Plan, descriptions: list[dict[str, Any]], entries: list[TrialRecord]) -> Run:
    ordered = sorted(entries, key=lambda entry: (entry.recipe, entry.process))
    cost: dict[int, float] = defaultdict(float)
    for entry in ordered:
        cost[entry.recipe] += entry.seconds
    shared = {
        "recipes": [asdict(recipe) for recipe in plan.recipes],
        "seconds": list(cost.values()),
        "cores": list(plan.cores),
        **plan.details,
    }
    runs = [
        Run(
            table(row | {"process": entry.process} for entry in ordered for row in entry.rows[index]).assign(
                hardware=_hardware(described["machine"])
            ),
            origin="paired" if len(plan.sides) == 2 else "measured",
            **described | {"details": described["details"] | shared | {"side": shareable(side)}},
        )
        for index, (side, described) in enumerate(zip(plan.sides, descriptions, strict=True))
    ]
    runs = [replace(run, kind=kind_of(run.samples)) for run in runs]
    return replace(runs[-1], baseline=runs[0] if len(runs) == 2 else None)


def _hardware(machine: dict[str, str]) -> str:
    return ", ".join(filter(None, [machine["cpu"], count(int(machine["cores"]), "core"), machine.get("gpu")]))


def shareable(side: Side) -> dict[str, Any]:
    python, index_url = redact(side.python), redact(side.index_url)
    return {"python": python, "env": redact_env(side.env), "options": side.options, "index_url": index_url}
