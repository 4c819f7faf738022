"""`perfkit bisect`: find the builds or commits that a change came in with."""

from __future__ import annotations

import hashlib
import json
import shutil
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

from perfkit import api
from perfkit.bisection.builds import BuildSequence, Repository, of_interpreters
from perfkit.bisection.driver import Bisection, CannotStart
from perfkit.case import Case, Key
from perfkit.comparison import comparing
from perfkit.comparison.build_names import main_commit
from perfkit.comparison.results import Comparison, Row
from perfkit.comparison.thresholds import fraction
from perfkit.details import Recipe
from perfkit.disk import locked
from perfkit.errors import PerfkitError, choose
from perfkit.formats import torchbench_names
from perfkit.formats.torchbench_bisection_config import DIRECTIONS, Signals, bisection_config
from perfkit.locations import locate
from perfkit.measuring import executing, measure
from perfkit.measuring.dry_run import Preview, cases_table, side_in_words
from perfkit.measuring.flagged_cases import flagged_rows, recipes_again
from perfkit.measuring.plan import Plan, Side
from perfkit.measuring.replay import Replay
from perfkit.measuring.sides import Workloads, named_workloads, recipes_of, require_imported, side_of
from perfkit.metrics import SEARCHABLE
from perfkit.options import TIMEOUT, BisectOptions, CaseSettings, RowFilters, takes
from perfkit.records import Run, table
from perfkit.store import Store


@takes(BisectOptions)
def bisect(*workloads: Workloads, opts: BisectOptions) -> Comparison:
    """Search `builds`, or the commits of `repo`, or the one and then the other. Store the search, and return it.

    What to search for comes from `workloads` and their settings, from a TorchBench bisection YAML among them, or from
    the rows that the comparison of `runs` flags. A search that was cut short goes on by itself, without `resume`.
    """
    opened = Store(opts.store)
    plan, line, repository, wanted, direction = _search_of(workloads, opts)
    files = [Path(recipe.file).read_bytes().hex() for recipe in plan.recipes if recipe.file]
    # The same search gets the same folder, and so goes on where it stopped.
    identity = json.dumps(
        [
            asdict(plan),
            list(map(asdict, line.points)),
            str(opts.repo),
            repository and repository.recipe,
            sorted(wanted),
            direction,
            files,
        ]
    )
    folder = opened.workplace("searches", hashlib.sha256(identity.encode()).hexdigest()[:16])
    with locked(folder):
        folder.chmod(0o700)
        metrics = _metrics(opts.metric)
        only_failures = bool(metrics) and "latency" not in metrics
        bisection = Bisection(plan, Store(folder), direction, only_failures, opts.quiet, opts.time_limit)
        try:
            ends = bisection.search(line, wanted)
        except CannotStart:
            shutil.rmtree(folder)  # the next try begins afresh, when the cause may have been mended
            raise
        if opts.builds and repository:
            bisection.look_between(repository, plan.sides[0])
        run = bisection.run(ends, line, opts.note)
        name = opts.name or opened.free_name("bisect")
        if bisection.out_of_time and opts.name:  # the name stays free for the same command to finish the search
            name = opened.free_name(f"{name}-partial")
        saved = opened.save(executing.with_name(run, name))
        if not bisection.out_of_time:
            shutil.rmtree(folder)
    return api.compare(saved, store=opts.store)


@takes(BisectOptions)
def preview(*workloads: Workloads, opts: BisectOptions) -> Preview:
    search = _search_of(workloads, opts)
    side, points = search.plan.sides[0], search.line.points
    lines = [f"It would search {len(points)} {search.line.among}, from {points[0].id} to {points[-1].id}."]
    if search.line.among == "builds":
        lines += [f"Build: {side_in_words(replace(side, python=one.partition('#')[0]))}" for one in opts.builds]
    else:
        lines.append(f"Interpreter: {side_in_words(side)}")
    return Preview(cases_table(search.plan.recipes), list(filter(None, [*lines, search.line.remark])))


class _Request(NamedTuple):
    plan: Plan
    line: BuildSequence
    repository: Repository | None
    wanted: set[Key]
    direction: str


def _search_of(workloads: Sequence[Workloads], opts: BisectOptions) -> _Request:
    if not (opts.repo or opts.builds):
        raise PerfkitError("Say what to search: --repo DIR with --good and --bad, or --builds, or both.")
    if opts.builds and (opts.good or opts.bad):
        raise PerfkitError("--builds searches from the first build to the last. Leave out --good and --bad.")
    if opts.time_limit is not None and not opts.time_limit > 0:
        raise PerfkitError(f"--time-limit must be above 0 seconds, not {opts.time_limit:g}.")
    if opts.name:
        Store(opts.store).require_free(opts.name)
    side = side_of(opts.python, opts.index_url, opts.env)
    given = opts.parse_threshold()
    metrics = _metrics(opts.metric)
    settings = opts.given_of(CaseSettings, RowFilters)
    names = named_workloads(workloads, opts)
    config = next((item for item in names if isinstance(item, str) and item.lower().endswith((".yaml", ".yml"))), None)
    names = [item for item in names if item != config]
    signals = bisection_config(locate(config)) if config else Signals()
    direction = choose("--direction", opts.direction or signals.direction or "increase", DIRECTIONS)
    lister = side  # the build that is asked which workloads there are
    if opts.builds:
        lister = replace(side, python=opts.builds[-1].partition("#")[0])

    if opts.runs is not None:
        first, rows = flagged_rows(opts.runs, names, settings, opts.store, given)
        signals = Signals(main_commit(first.baseline), main_commit(first.target))
        rows = [row for row in rows if row.metric in (metrics or SEARCHABLE) and _moved_in(row, direction)]
        if not rows:
            raise PerfkitError("That comparison flags no row that got worse. --direction both also takes improvements.")
        recipes, wanted = _from_rows(Replay(first.target), rows, settings, lister)
    elif signals.tests and not names:
        if extra := sorted(settings.keys() - {"torchbench", "threads"}):
            raise PerfkitError(
                f"{config} names its own tests, so {extra[0]} cannot be set. Leave it out, or name workloads too."
            )
        replay, rows = _tests_as_rows(signals.tests, settings.get("threads", ""))
        recipes, wanted = _from_rows(replay, rows, settings, lister)
    else:
        recipes = recipes_of(names, settings, lister)
        rows = []
        if signals.tests:
            _, rows = _tests_as_rows(signals.tests)
        wanted = _from_recipes(recipes, metrics, rows)

    threshold = given.threshold
    if threshold is None and signals.threshold is not None:
        threshold = fraction(signals.threshold, "--threshold")
    timeout = opts.timeout or signals.timeout or TIMEOUT
    plan = measure.paired_plan(
        recipes, (side, side), threshold, opts.budget, opts.processes, opts.compiles, timeout, opts.cores
    )
    repository = None
    if opts.repo:
        require_imported([recipe.file for recipe in recipes])
        repository = Repository(opts.repo, opts.build, opts.build_timeout)
        for file in sorted({recipe.file for recipe in recipes if recipe.file}):
            repository.look_beside(file)
    good = opts.good or signals.start
    bad = opts.bad or signals.end
    if opts.builds:
        line = of_interpreters(list(opts.builds), side)
    elif repository and good and bad:
        line = repository.line(good, bad, side)
    else:
        raise PerfkitError("--repo needs the two ends of the search. Give --good REV and --bad REV.")
    return _Request(plan, line, repository, wanted, direction)


def _metrics(given: str | Sequence[str] | None) -> list[str]:
    if isinstance(given, str):
        given = given.split(",")
    return [choose("--metric", word, SEARCHABLE) for word in given or ()]


def _moved_in(row: Row, direction: str) -> bool:
    if direction == "both":
        return True
    worse = row.harm > 0 or row.verdict == "broke"
    return worse if direction == "increase" else not worse


def _key(case: Case, backend: str, metric: str) -> Key:
    """Wrong outputs fail a backend in every metric, so they are followed as any failure is."""
    return Key(case, backend, "latency" if metric == "accuracy" else metric)


def _tests_as_rows(tests: Sequence[str], threads: str = "") -> tuple[Replay, list[Row]]:
    """TorchBench's test names as rows. A model is looked for in every suite, and any other name is a workload's."""
    samples = []
    for test in tests:
        columns = torchbench_names.parse(test).columns
        if "mode" not in columns:
            columns = columns | {"metric": "latency", "backend": "inductor"}
        samples.append(columns | {"suite": "", "threads": threads, "value": 1.0})
    run = Run(table(samples), name="The bisection config")
    return Replay(run), [row for row in comparing.compare_runs(run, run).results if row.metric != "speedup"]


def _from_rows(
    replay: Replay, rows: list[Row], settings: dict[str, Any], side: Side
) -> tuple[tuple[Recipe, ...], set[Key]]:
    by_case = recipes_again(replay, rows, settings.get("torchbench"), side)
    broke = {(row.case, row.backend) for row in rows if row.verdict == "broke"}
    wanted = set()
    for row in rows:
        metric = "latency" if (row.case, row.backend) in broke else row.metric
        wanted.add(_key(by_case[row.case].case, row.backend, metric))
    return tuple(by_case.values()), wanted


def _from_recipes(recipes: tuple[Recipe, ...], metrics: list[str], tests: list[Row]) -> set[Key]:
    """Every backend of every case, or only those that `tests` name."""
    every = [(recipe.case, backend) for recipe in recipes for backend in recipe.backends]
    if not tests:
        followed = ["latency", *(metrics or ["graph_breaks"])]
        return {_key(case, backend, metric) for case, backend in every for metric in followed}
    wanted = set()
    for test in tests:
        found = [(case, backend) for case, backend in every if _is_test(case, backend, test)]
        if not found:
            raise PerfkitError(
                f"The test {test.level.label} is not among these workloads. "
                "Check its model, --mode, --device and --backends."
            )
        wanted |= {_key(case, backend, metric) for case, backend in found for metric in metrics or [test.metric]}
    return wanted


def _is_test(case: Case, backend: str, test: Row) -> bool:
    """Whether a case has all that a test's name states."""
    for name in ("model", "mode", "device"):
        stated = getattr(test.case, name)
        if stated and stated != getattr(case, name):
            return False
    return backend == test.backend
