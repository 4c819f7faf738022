"""Measure a plan: pass over its cases again and again, each time in fresh interpreters, until there is enough."""

from __future__ import annotations

import datetime
import itertools
import platform
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pandas as pd

from perfkit.case import cases_in, keys_in
from perfkit.comparison.changes import unsettled
from perfkit.comparison.comparing import compare_runs
from perfkit.details import Details, Measurement, Recipe
from perfkit.errors import PerfkitError
from perfkit.measuring import cache, schedule, screening, startup
from perfkit.measuring.hidden_values import recorded_side
from perfkit.measuring.journal import Journal, TrialRecord
from perfkit.measuring.plan import Plan, Side, title_of
from perfkit.measuring.progress import ProgressDisplay
from perfkit.measuring.schedule import ScheduledTrial
from perfkit.measuring.trial import SampleRow, Trial
from perfkit.metrics import OK, SCREEN, SKIPPED, UNSUPPORTED
from perfkit.privacy import shown
from perfkit.records import Run, find_date, kind_of, table
from perfkit.units import count, show

INCIDENTAL = ("OMP_PLACES", "visible_gpus")
StoppingRule = Callable[[pd.DataFrame], pd.DataFrame]  # of the rows of an unfinished A/B run, those that need more


def measure(plan: Plan, journal: Journal, stopping_rule: StoppingRule = unsettled, quiet: bool = False) -> Run:
    """Measure what `journal` lacks of `plan`, and return the whole as a run. Only a plan of two sides stops early."""
    if not plan.recipes:
        raise PerfkitError("This shard has no case: there are more shards than cases. Use fewer.")
    cache_limit = cache.size_limit()
    paired = len(plan.sides) == 2
    described = False
    last_begun = max((entry.process for entry in journal.entries), default=0)
    with startup.scratch_folder() as scratch, ProgressDisplay(quiet, open_ended=paired) as progress:
        for process in itertools.count(last_begun):
            earlier = [entry for entry in journal.entries if entry.process < process]
            open_rows = None
            if paired and process >= schedule.least_passes(plan):
                so_far = _assemble(plan, journal.descriptions(), earlier)
                assert so_far.baseline
                rows = compare_runs(so_far.baseline, so_far).frame
                open_rows = pd.concat([stopping_rule(rows), _slower_in_the_screen(rows, so_far)])
            trials = schedule.trials_of_pass(plan, earlier, open_rows)
            finished = {entry.recipe for entry in journal.entries if entry.process == process}
            todo = [trial for trial in trials if trial.recipe not in finished]
            if not todo and finished:
                continue
            if not todo:
                break
            todo = screening.in_order(todo, plan)
            trials_left = len(todo) + len(trials) * schedule.passes_to_come(plan, process, open_ended=paired)
            progress.expect(trials_left)
            progress.doing("starting PyTorch")
            recipes = tuple(_recipe_of(plan, trial) for trial in todo)
            needed = replace(plan, recipes=recipes) if described else plan  # the first workers must describe it all
            started = time.monotonic()
            with startup.fresh_workers(needed, scratch) as workers:
                start_up = time.monotonic() - started
                if not described:
                    _begin(plan, journal, [startup.describe(plan, worker) for worker in workers])
                progress.doing("warming up the compiler")
                startup.warm_toolchain(needed, workers)
                if described:
                    start_up = time.monotonic() - started
                else:  # the first priming is paid once, so it counts towards neither the budget nor the time left
                    progress.expect(trials_left)
                described = True
                for trial in todo:
                    recipe = _recipe_of(plan, trial)
                    progress.doing("screening" if trial.is_screen else title_of(recipe))
                    kind = screening.Screening if trial.is_screen else Trial
                    record = _run_trial(kind(recipe, workers, plan, process, trial.known), trial, start_up / len(todo))
                    if trial.first and plan.compares_two_workloads:
                        _require_working_baseline(plan, record, journal)
                    journal.add(record)
                    progress.done("" if trial.is_screen else _outcome(recipe, record.rows))
                if screened := sum(trial.is_screen for trial in todo):
                    progress.say(f"Screened {count(screened, 'case')}.")
    cache.keep_within_limit(cache_limit)  # only now are all its builds marked as used
    return _assemble(plan, journal.descriptions(), journal.entries)


def measure_unstored(plan: Plan, stopping_rule: StoppingRule = unsettled, quiet: bool = True) -> Run:
    """As `measure`, for a run that is not to be resumed."""
    with startup.scratch_folder() as scratch, Journal(scratch / "journal") as journal:
        return measure(plan, journal, stopping_rule, quiet)


def _slower_in_the_screen(rows: pd.DataFrame, run: Run) -> pd.DataFrame:
    """The screen's own verdict is only a suspicion."""
    screened = cases_in(run.samples[run.samples.metric == SCREEN])
    rows = rows[rows.verdict == "regression"]
    return rows.loc[[key.case in screened for key in keys_in(rows)]]


def _recipe_of(plan: Plan, trial: ScheduledTrial) -> Recipe:
    """With only the backends that the trial measures, so that nothing is loaded for the others."""
    recipe = plan.recipes[trial.recipe]
    return replace(recipe, backends={name: recipe.backends[name] for name in trial.backends})


def _run_trial(trial: Trial, scheduled: ScheduledTrial, overhead: float) -> TrialRecord:
    """`overhead` is the trial's share of the seconds that the workers took to start."""
    sides = trial.run(scheduled.cold, scheduled.first, overhead, scheduled.forecasts)
    for rows in sides:
        for row in rows:
            row["machine"] = platform.node()
    return TrialRecord(scheduled.recipe, trial.process, trial.seconds() + overhead, sides)


def _require_working_baseline(plan: Plan, record: TrialRecord, journal: Journal) -> None:
    """End a run of two workloads if no backend could time the baseline's. Other code that works is no fix of it."""
    baseline_rows, target_rows = record.rows
    latencies = [row for row in baseline_rows if row["metric"] == "latency"]
    if any(row.get("status", OK) == OK for row in latencies):
        return
    reasons = [row["reason"] for row in latencies if row["status"] != SKIPPED]
    if not reasons:
        return
    journal.discard()  # corrected code makes another run, which may have the same name
    workload = plan.sides[0].workload
    if any(row.get("reason") == reasons[0] for row in target_rows):
        failed = "The baseline and the target both failed"
        code = "the set-up, or what else they share" if workload.get("setup") else "what they share"
    else:
        failed = f"The baseline, {workload['title']}, failed"
        code = "the baseline's code"
    message = f"{failed}, so nothing was compared: {reasons[0].rstrip('.')}. Correct {code}, and measure again."
    if len(plan.recipes) > 1:
        message += f" Or leave out the case {title_of(plan.recipes[record.recipe])}."
    raise PerfkitError(message)


def _begin(plan: Plan, journal: Journal, descriptions: list[dict[str, Any]]) -> None:
    """Start the journal. A resumed run must go on with what it began with."""
    if journal.entries:
        for then, now in zip(journal.descriptions(), descriptions, strict=True):
            _require_unchanged(journal.folder.name, then, now)
        return
    today = plan.details.get("night") or datetime.date.today().isoformat()
    dated = []
    for side, found in zip(plan.sides, descriptions, strict=True):
        _require_expected_versions(side, found)
        dated.append(found | {"date": find_date(found["software"]["torch"]) or today})
    journal.start(plan, dated)


def _require_expected_versions(side: Side, found: dict[str, Any]) -> None:
    versions = found["software"] | {"torch commit": found["commits"].get("torch", "")}
    for name, version in versions.items():
        if side.expects.get(name, version) != version:
            raise PerfkitError(
                f"{name} is now {version}, but the run had {side.expects[name]}, so it cannot be measured "
                "again. Restore it, or name the builds with --baseline-python and --target-python."
            )


def _require_unchanged(run_name: str, then: dict[str, Any], now: dict[str, Any]) -> None:
    """A node may lend other cores, and a run that an earlier release began recorded less."""
    for group, facts in now.items():
        for name in facts | then[group]:
            unrecorded = name in ("compile_threads", "remote_caches") and name not in then[group]
            before, after = then[group].get(name, "not set"), facts.get(name, "not set")
            if before != after and shown(before) != shown(after) and name not in INCIDENTAL and not unrecorded:
                raise PerfkitError(
                    f"{run_name} cannot go on: {name} was {shown(before)} and is now {shown(after)}. "
                    "Restore it, or start a run with another --name."
                )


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
    ordered = schedule.counted(ordered)
    runs = []
    for index, (side, described) in enumerate(zip(plan.sides, descriptions, strict=True)):
        rows = []
        for entry in ordered:
            rows += [row | {"process": entry.process} for row in entry.rows[index]]
        samples = table(rows).assign(hardware=_hardware(described["machine"]))
        build = Details(described["details"]).measurement
        assert build
        measurement = Measurement(
            executable=build.executable,
            side=recorded_side(side),
            recipes=list(plan.recipes),
            seconds=list(cost.values()),
            cores=list(plan.cores),
        )
        run = Run(
            samples,
            kind=kind_of(samples),
            origin="paired" if len(plan.sides) == 2 else "measured",
            date=described["date"],
            software=described["software"],
            commits=described["commits"],
            machine=described["machine"],
            settings=described["settings"],
            details=Details(Details().adding(measurement).stored | plan.details),
        )
        runs.append(run)
    if len(runs) == 1:
        return runs[0]
    baseline, target = runs
    return replace(target, baseline=baseline)


def _hardware(machine: dict[str, str]) -> str:
    return ", ".join(filter(None, [machine["cpu"], count(int(machine["cores"]), "core"), machine.get("gpu")]))
