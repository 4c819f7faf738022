"""`ab --extend`: a new run with the pairs of a stored one, and more for the rows that it left open."""

from __future__ import annotations

import shutil
import sys
from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

from perfkit import api
from perfkit.case import Case
from perfkit.comparison.comparing import compare_runs, unsettled
from perfkit.comparison.stats import MOST_PAIRS
from perfkit.errors import PerfkitError
from perfkit.measuring import executing, schedule
from perfkit.measuring.hidden_values import recall
from perfkit.measuring.journal import Journal, TrialRecord
from perfkit.measuring.plan import Plan, Side, pairs
from perfkit.measuring.replay import Replay
from perfkit.options import AbOptions, Assignments, CaseSettings, DistributionOptions, PairOptions, declared
from perfkit.records import Run
from perfkit.store import Store

_INHERITED = ("note", "threshold", "confirms", "same_sides")  # details
_MAY_BE_GIVEN = ("env", "baseline_env", "target_env")  # a secret is not stored, so it must be given again


def extend(opts: AbOptions) -> Run:
    """If no row needs more pairs, the stored run is returned as it is."""
    _refuse_other_settings(opts)
    store = Store(opts.store)
    run = api.load(opts.extend, store=opts.store)
    if not (run.origin == "paired" and run.baseline and run.details.measurement):
        raise PerfkitError(f"{run.name} is not a paired run, so it has no pairs to add to. Try `perfkit confirm`.")
    if run.cases() - {recipe.case for recipe in run.details.measurement.recipes}:
        raise PerfkitError(f"{run.name} lacks some of its shards. Measure them first, with `perfkit ab --resume`.")
    given = opts.parse_threshold()
    result = compare_runs(run.baseline, run, given)
    open_rows = schedule.open_rows(result, unsettled(result))
    if not open_rows:
        if not opts.quiet:
            print(f"No result of {run.name} needs more measuring, unless you lower the threshold.", file=sys.stderr)
        return run
    records = _records(run.baseline, run)
    plan = _plan(run.baseline, run, records, opts)
    if not schedule.trials_of_pass(plan, records, open_rows):
        raise PerfkitError(
            f"Only compile latencies of {run.name} are inconclusive, and these cannot be measured further with "
            "--compiles 0, or if the run compiled on a single thread. Start a new `perfkit ab`."
        )
    if given.threshold is not None:
        plan.details["threshold"] = given.threshold
    name = opts.name or store.free_name(f"{run.name}-extended")
    store.require_free(name)
    if name in store.unfinished():
        raise PerfkitError(f"The run {name} is unfinished. Go on with `perfkit ab --resume --name {name}`.")
    with Journal(store.journal(name)) as journal:
        journal.start(plan, [_description(side) for side in (run.baseline, run)])
        for record in records:
            journal.add(record)
    try:
        return executing.measure_locally(None, store, name, resume=True, quiet=opts.quiet)
    except PerfkitError:
        if len(list(journal.folder.glob("trial-*.json"))) == len(records):  # nothing new is lost
            shutil.rmtree(journal.folder)
        raise


def _refuse_other_settings(opts: AbOptions) -> None:
    fixed = [*declared(CaseSettings), *declared(PairOptions), *declared(DistributionOptions), "cores"]
    for name in fixed:
        if name not in _MAY_BE_GIVEN and opts.given.get(name) not in (None, [], ()):
            flag = "--" + name.replace("_", "-")
            raise PerfkitError(f"--extend uses the stored run's workloads and settings. Leave out {flag}.")


def _plan(baseline: Run, target: Run, records: list[TrialRecord], opts: AbOptions) -> Plan:
    """`--budget`, `--processes` and `--compiles` say how much more."""
    measurement = target.details.measurement
    assert measurement
    most_pairs = max(Counter(record.recipe for record in records).values())
    most_cold = max(Counter(record.recipe for record in records if record.cold).values(), default=0)
    more_compiles = most_cold and opts.compiles and not target.compiled_serially
    details = {name: target.details[name] for name in _INHERITED if name in target.details}
    if opts.note:
        details["note"] = opts.note
    return Plan(
        recipes=tuple(measurement.recipes),
        sides=(_side(baseline, opts.env, opts.baseline_env), _side(target, opts.env, opts.target_env)),
        processes=most_pairs + min(opts.processes, MOST_PAIRS),
        compiles=most_cold + opts.compiles if more_compiles else 0,
        timeout=opts.timeout,
        cores=tuple(measurement.cores),
        budget=opts.budget,
        details=details,
    )


def _side(run: Run, shared_env: Assignments, own_env: Assignments) -> Side:
    assert run.details.measurement
    recorded = run.details.measurement.side
    env = {name: str(value) for name, value in (pairs(shared_env, "--env") | pairs(own_env, "--env")).items()}
    side = Replay(run).side([], None, env, recall(recorded.index_url) or "", "--python")
    own_interpreter = not recorded.python and side.python == sys.executable
    if own_interpreter or "==" in recorded.python:  # these mean the same from any folder, and on another machine
        side = replace(side, python=recorded.python)
    return replace(side, options=recorded.options)


def _description(run: Run) -> dict[str, Any]:
    """As a worker gives it. The new pairs' workers must give the same."""
    assert run.details.measurement
    facts = {group: getattr(run, group) for group in ("software", "commits", "machine", "settings", "date")}
    return facts | {"details": {"executable": run.details.measurement.executable}}


def _records(baseline: Run, target: Run) -> list[TrialRecord]:
    """The run's samples, as the trials that they came from."""
    measurement = target.details.measurement
    assert measurement
    places = {recipe.case: place for place, recipe in enumerate(measurement.recipes)}
    trials: dict[tuple[int, int], list[list[dict[str, Any]]]] = defaultdict(lambda: [[], []])
    for side, run in enumerate((baseline, target)):
        for row in run.samples.to_dict("records"):
            case = Case(*(row[name] for name in Case._fields))
            trials[places[case], row.pop("process")][side].append(row)
    counts = Counter(place for place, _ in trials)
    seconds = dict(enumerate(measurement.seconds))
    return [
        TrialRecord(place, process, seconds.get(place, 0.0) / counts[place], rows, inherited=True)
        for (place, process), rows in sorted(trials.items())
    ]
