"""`perfkit bisect`: find the builds or commits that a change came in with."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from perfkit import api
from perfkit.arguments import Assignments, Cores, Lines, Location, Values
from perfkit.bisection.builds import Line, Repository, of_interpreters
from perfkit.bisection.driver import Bisection, CannotStart, digest_of
from perfkit.case import Case, Key, keys_in
from perfkit.comparison.build_names import main_commit
from perfkit.comparison.comparing import Comparison, compare_runs
from perfkit.comparison.selection import RunLike
from perfkit.comparison.stats import MOST_PAIRS
from perfkit.comparison.thresholds import GivenThresholds, Threshold, fraction
from perfkit.details import Recipe
from perfkit.disk import locked
from perfkit.errors import Interrupted, PerfkitError, choose
from perfkit.formats import torchbench_names
from perfkit.formats.torchbench_bisection_config import DIRECTIONS, Signals, bisection_config
from perfkit.locations import locate
from perfkit.measuring import executing, measure
from perfkit.measuring.dry_run import Preview, cases_table, is_dry_run, side_in_words
from perfkit.measuring.flagged_cases import flagged_rows, recipes_again, with_caveats
from perfkit.measuring.matrix import settings_in, words_of
from perfkit.measuring.own_code import Code
from perfkit.measuring.plan import AB_COMPILES, BUDGET, BUILD_TIMEOUT, TIMEOUT, Plan, Side
from perfkit.measuring.replay import Replay
from perfkit.measuring.sides import (
    Workloads,
    named_workloads,
    recipes_of,
    require_imported,
    side_of,
)
from perfkit.metrics import SEARCHABLE
from perfkit.privacy import refuse_secrets
from perfkit.records import Run, table
from perfkit.store import Store, StoreLike


def bisect(
    *workloads: Workloads,
    good: str | None = None,
    bad: str | None = None,
    repo: Location = None,
    build: str = "",
    build_timeout: float = BUILD_TIMEOUT,
    builds: Sequence[str] = (),
    metric: str | Sequence[str] | None = None,
    direction: str | None = None,
    time_limit: float | None = None,
    runs: RunLike | Sequence[RunLike] | None = None,
    suite: Values = None,
    model: Values = None,
    variant: Values = None,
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
    threshold: Threshold = None,
    budget: float = BUDGET,
    processes: int = MOST_PAIRS,
    compiles: int = AB_COMPILES,
    timeout: float | None = None,
    cores: Cores = None,
    name: str | None = None,
    note: str = "",
    store: StoreLike = None,
    quiet: bool = False,
    resume: bool = False,
) -> Comparison:
    """Find the builds or commits that a change came in with, store the search, and return the `Comparison` of its ends.

    The settings are those of `run` and `ab`. `perfkit bisect --help` describes each keyword, as a flag.

    Where to search: `builds`, or the commits of `repo` from `good` to `bad`, or the one and then the other.
    What for: a change of `metric` in `direction`. The cases come from `workloads`, from a TorchBench bisection YAML
    among them, or from the rows that the comparison of `runs` flags, which `suite`, `model` and `variant` narrow.
    A search that was cut short, as by `time_limit`, goes on when it is called again, with or without `resume`.

    >>> perfkit.bisect("bench.py:build", repo=".", good="v1.0", bad="main").headline()
    """
    settings = settings_in(locals())
    opened = Store(store)
    if not (repo or builds):
        raise PerfkitError("Say what to search: --repo DIR with --good and --bad, or --builds, or both.")
    if builds and (good or bad):
        raise PerfkitError("--builds searches from the first build to the last. Leave out --good and --bad.")
    if time_limit is not None and not time_limit > 0:
        raise PerfkitError(f"--time-limit must be above 0 seconds, not {time_limit:g}.")
    if name:
        opened.require_free(name)
    refuse_secrets(note)  # which is no part of the plan, so that a search goes on under another note
    side = side_of(python, index_url, env)
    given = GivenThresholds.parse(threshold=threshold)
    metrics = [choose("--metric", word, SEARCHABLE) for word in words_of(metric or ())]
    names = named_workloads(workloads, Code(stmt, setup, reset, cycle, inputs))
    config = next((item for item in names if isinstance(item, str) and item.lower().endswith((".yaml", ".yml"))), None)
    names = [item for item in names if item != config]
    signals = bisection_config(locate(config)) if config else Signals()
    direction = choose("--direction", direction or signals.direction or "increase", DIRECTIONS)
    lister = side  # the build that is asked which workloads there are
    if builds:
        lister = replace(side, python=builds[-1].partition("#")[0])

    if runs is not None:
        first, rows = flagged_rows(runs, names, settings, store, given)
        signals = Signals(main_commit(first.baseline), main_commit(first.target))
        rows = _searchable(rows, metrics, direction)
        recipes, wanted = _from_rows(first.target, rows, torchbench, lister)
        note = with_caveats(note, first.target, rows)
    elif config and signals.tests and not names:
        if extra := sorted(settings.keys() - {"torchbench", "threads"}):
            raise PerfkitError(
                f"{config} names its own tests, so {extra[0]} cannot be set. Leave it out, or name workloads too."
            )
        run, rows = _tests_as_rows(signals.tests, settings.get("threads", ""))
        recipes, wanted = _from_rows(run, rows, torchbench, lister)
    else:
        recipes = recipes_of(names, settings, lister)
        wanted = _from_recipes(recipes, metrics, _tests_as_rows(signals.tests)[1] if signals.tests else None)

    smallest = given.threshold
    if smallest is None and signals.threshold is not None:
        smallest = fraction(signals.threshold, "--threshold")
    timeout = timeout or signals.timeout or TIMEOUT
    plan = measure.paired_plan(recipes, (side, side), smallest, budget, processes, compiles, timeout, cores)
    files = sorted({recipe.file for recipe in recipes if recipe.file})
    repository = None
    if repo:
        require_imported(files)
        repository = Repository(repo, build, build_timeout)
        for file in files:
            repository.look_beside(file)
    good, bad = good or signals.start, bad or signals.end
    if builds:
        line = of_interpreters(builds, side)
    elif repository and good and bad:
        line = repository.line(good, bad, side)
    else:
        raise PerfkitError("--repo needs the two ends of the search. Give --good REV and --bad REV.")
    if is_dry_run():
        raise _preview(plan, line, note)

    # The same search gets the same folder, and so goes on where it stopped.
    tests = sorted(wanted)
    sources = [str(repo), repository and repository.recipe, *(Path(file).read_bytes().hex() for file in files)]
    folder = opened.workplace("searches", digest_of([plan, line.points, sources, tests, direction]))
    with locked(folder):
        folder.chmod(0o700)
        only_failures = bool(metrics) and "latency" not in metrics
        bisection = Bisection(plan, Store(folder), direction, only_failures, quiet, time_limit)
        try:
            searched = bisection.run(line, tests, repository, note)
        except CannotStart:
            shutil.rmtree(folder)  # the next try begins afresh, when the cause may have been mended
            raise
        except KeyboardInterrupt:
            raise Interrupted("What the search has measured is kept. Run the same command to go on.") from None
        if bisection.out_of_time and name:  # the name stays free for the same command to finish the search
            name = opened.free_name(f"{name}-partial")
        saved = opened.save(executing.with_name(searched, name or opened.free_name("bisect")))
        if not bisection.out_of_time:
            shutil.rmtree(folder)
    return api.compare(saved, store=store)


def _preview(plan: Plan, line: Line, note: str) -> Preview:
    points = line.points
    lines = [f"It would search {len(points)} {line.among}, from {points[0].id} to {points[-1].id}."]
    if line.among == "builds":
        lines += [f"Build: {side_in_words(line.build(point.place))}" for point in points]
    else:
        lines.append(f"Interpreter: {side_in_words(plan.sides[0])}")
    return Preview(cases_table(plan.recipes), [*lines, line.remark, note])


def _searchable(rows: pd.DataFrame, metrics: list[str], direction: str) -> pd.DataFrame:
    rows = rows[rows.metric.isin(metrics or SEARCHABLE)]
    if direction != "both":
        is_worse = (rows.harm > 0) | (rows.verdict == "broke")
        rows = rows[is_worse == (direction == "increase")]
    if rows.empty:
        raise PerfkitError("That comparison flags no row that got worse. --direction both also takes improvements.")
    return rows


def _key(case: Case, backend: str, metric: str) -> Key:
    """Wrong outputs fail a backend in every metric, so they are followed as any failure is."""
    return Key(case, backend, "latency" if metric == "accuracy" else metric)


def _tests_as_rows(tests: Sequence[str], threads: str = "") -> tuple[Run, pd.DataFrame]:
    """TorchBench's test names as rows. A model is looked for in every suite, and any other name is a workload's."""
    samples = []
    for test in tests:
        columns = torchbench_names.parse(test).columns
        if "mode" not in columns:
            columns = columns | {"metric": "latency", "backend": "inductor"}
        samples.append(columns | {"suite": "", "threads": threads, "value": 1.0})
    run = Run(table(samples), name="The bisection config")
    rows = compare_runs(run, run).frame
    return run, rows[rows.metric != "speedup"]


def _from_rows(run: Run, rows: pd.DataFrame, torchbench: Location, side: Side) -> tuple[tuple[Recipe, ...], set[Key]]:
    by_case = recipes_again(Replay(run), rows, torchbench, side)
    broke = rows.backend_id.isin(rows.backend_id[rows.verdict == "broke"])
    followed = keys_in(rows.assign(metric=rows.metric.mask(broke, "latency")))
    wanted = {_key(by_case[key.case].case, key.backend, key.metric) for key in followed}
    return tuple(by_case.values()), wanted


def _from_recipes(recipes: tuple[Recipe, ...], metrics: list[str], tests: pd.DataFrame | None) -> set[Key]:
    """Every backend of every case, or only those that `tests` name."""
    every = [(recipe.case, backend) for recipe in recipes for backend in recipe.backends]
    if tests is None:
        followed = ["latency", *(metrics or ["graph_breaks"])]
        return {_key(case, backend, metric) for case, backend in every for metric in followed}
    wanted = set()
    for test in tests.itertuples():
        found = [case for case, backend in every if backend == test.backend and _is_test(case, test)]
        if not found:
            raise PerfkitError(
                f"The test {test.label} is not among these workloads. Check its model, --mode, --device and --backends."
            )
        wanted |= {_key(case, test.backend, metric) for case in found for metric in metrics or [test.metric]}
    return wanted


def _is_test(case: Case, test: Any) -> bool:
    """Whether a case has all that a test's name states."""
    return all(getattr(test, name) in ("", getattr(case, name)) for name in ("model", "mode", "device"))
