"""`ab --extend`: a new run with the pairs of a stored one, and more for the rows that it left open."""

from __future__ import annotations

import shutil
import sys
from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

from perfkit.case import Case
from perfkit.comparison.changes import unsettled
from perfkit.comparison.comparing import compare_runs
from perfkit.comparison.stats import MOST_PAIRS
from perfkit.comparison.thresholds import GivenThresholds
from perfkit.errors import PerfkitError
from perfkit.measuring import executing, schedule
from perfkit.measuring.dry_run import is_dry_run, paired_preview
from perfkit.measuring.hidden_values import changed, kept_apart, recorded_env
from perfkit.measuring.journal import Journal, TrialRecord
from perfkit.measuring.plan import Plan, Side
from perfkit.measuring.replay import Replay
from perfkit.privacy import is_hidden, refuse_secrets
from perfkit.records import Run
from perfkit.store import Store

_INHERITED = ("note", "threshold", "confirms", "same_sides")  # details


def extend(
    run: Run,
    store: Store,
    *,
    name: str | None,
    note: str,
    given: GivenThresholds,
    budget: float,
    processes: int,
    compiles: int,
    timeout: float,
    envs: list[dict[str, str]],
    quiet: bool,
) -> Run:
    """`budget`, `processes` and `compiles` say how much more. If no row needs more pairs, `run` is returned as it is.

    `envs` are the variables of the baseline and the target. A hidden one is given again, or inherited.
    """
    refuse_secrets(note)
    if not (run.origin == "paired" and run.baseline and run.details.measurement):
        raise PerfkitError(f"{run.name} is not a paired run, so it has no pairs to add to. Try `perfkit confirm`.")
    if run.cases() - {recipe.case for recipe in run.details.measurement.recipes}:
        raise PerfkitError(f"{run.name} lacks some of its shards. Measure them first, with `perfkit ab --resume`.")
    open_rows = unsettled(compare_runs(run.baseline, run, given).frame)
    if open_rows.empty:
        if not quiet:
            print(f"No result of {run.name} needs more measuring, unless you lower the threshold.", file=sys.stderr)
        return run
    records = _records(run.baseline, run)
    most_pairs = max(Counter(record.recipe for record in records).values())
    most_cold = max(Counter(record.recipe for record in records if record.cold).values(), default=0)
    more_compiles = most_cold and compiles and not run.compiled_serially
    plan = Plan(
        recipes=tuple(run.details.measurement.recipes),
        sides=kept_apart([_side(run.baseline, envs[0], "baseline"), _side(run, envs[1], "target")]),
        processes=most_pairs + min(processes, MOST_PAIRS),
        compiles=most_cold + compiles if more_compiles else 0,
        timeout=timeout,
        cores=tuple(run.details.measurement.cores),
        budget=budget,
        details={detail: value for detail, value in run.details.stored.items() if detail in _INHERITED},
    )
    if not schedule.trials_of_pass(plan, records, open_rows):
        raise PerfkitError(
            f"Only compile latencies of {run.name} are inconclusive, and these cannot be measured further with "
            "--compiles 0, or if the run compiled on a single thread. Start a new `perfkit ab`."
        )
    if is_dry_run():
        raise paired_preview(plan.recipes, plan.sides)
    if note:
        plan.details["note"] = note
    if given.threshold is not None:
        plan.details["threshold"] = given.threshold
    name = name or store.free_name(f"{run.name}-extended")
    store.require_free(name)
    if name in store.unfinished():
        raise PerfkitError(f"The run {name} is unfinished. Go on with `perfkit ab --resume --name {name}`.")
    with Journal(store.journal(name)) as journal:
        journal.start(plan, [_description(side) for side in (run.baseline, run)])
        for record in records:
            journal.add(record)
    try:
        return executing.measure_locally(plan, store, name, resume=True, quiet=quiet)
    except PerfkitError:
        if len(list(journal.folder.glob("trial-*.json"))) == len(records):  # nothing new is lost
            shutil.rmtree(journal.folder)
        raise


def _side(run: Run, env: dict[str, str], end: str) -> Side:
    assert run.details.measurement
    recorded = run.details.measurement.side
    if names := changed(recorded.env, env):
        raise PerfkitError(f"The {end} was measured with another value of {names[0]}. Give that, or start a new run.")
    index_url = "" if is_hidden(recorded.index_url) else recorded.index_url
    side = Replay(run).side([], None, env, index_url, f"--{end}-python")
    own_interpreter = not recorded.python and side.python == sys.executable
    is_public = "==" in recorded.python and not is_hidden(recorded.index_url)
    if own_interpreter or is_public:  # these mean the same from any folder, and on another machine
        side = replace(side, python=recorded.python)
    return replace(side, options=recorded.options)


def _description(run: Run) -> dict[str, Any]:
    """As a worker gives it. The new pairs' workers must give the same."""
    assert run.details.measurement
    facts = {group: getattr(run, group) for group in ("software", "commits", "machine", "settings", "date")}
    given = run.details.measurement.side.env  # which the first release stored in full
    facts["settings"] = run.settings | recorded_env({name: given[name] for name in given if name in run.settings})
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
