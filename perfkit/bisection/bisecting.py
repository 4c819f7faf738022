"""`perfkit bisect`: find the builds or commits that a change came in with."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from perfkit import api
from perfkit.bisection.builds import Repository, of_interpreters
from perfkit.bisection.driver import Bisection, CannotStart
from perfkit.case import Case, Key
from perfkit.comparison import comparing
from perfkit.comparison.results import Comparison, Row
from perfkit.comparison.selection import RunLike
from perfkit.comparison.stats import LOOKS
from perfkit.details import Recipe
from perfkit.disk import locked
from perfkit.errors import PerfkitError, choose
from perfkit.formats import torchbench_names
from perfkit.formats.torchbench_bisection_config import DIRECTIONS, Signals, bisection_config
from perfkit.measuring import executing, measure
from perfkit.measuring.measure import AB_COMPILES, BUDGET, TIMEOUT, Cores, Pairs, Workloads
from perfkit.measuring.plan import Side
from perfkit.measuring.replay import Replay
from perfkit.metrics import SEARCHABLE
from perfkit.records import Run, table
from perfkit.store import Store, StoreLike

BUILD_TIMEOUT = 4 * 3600.0


def bisect(
    *workloads: Workloads,
    repo: str | os.PathLike[str] | None = None,
    good: str | None = None,
    bad: str | None = None,
    build: str = "",
    build_timeout: float = BUILD_TIMEOUT,
    builds: Sequence[str] = (),
    runs: RunLike | Sequence[RunLike] | None = None,
    metric: str | Sequence[str] | None = None,
    direction: str | None = None,
    threshold: float | str | None = None,
    budget: float = BUDGET,
    processes: int = LOOKS[-1],
    compiles: int = AB_COMPILES,
    timeout: float | None = None,
    cores: Cores = None,
    python: str | os.PathLike[str] | None = None,
    index_url: str | None = None,
    env: Pairs = None,
    name: str | None = None,
    note: str = "",
    store: StoreLike = None,
    resume: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> Comparison:
    """Search `builds`, or the commits of `repo`, or the one and then the other. Store the search, and return it.

    What to search for comes from `workloads` with `settings`, from a TorchBench bisection YAML among them, or from the
    rows that the comparison of `runs` flags. A search that was cut short goes on by itself, so `resume` is not needed.
    """
    opened, names = Store(store), measure.flat(workloads)
    if not (repo or builds):
        raise PerfkitError("Say what to search: --repo DIR with --good and --bad, or --builds, or both.")
    if builds and (good or bad):
        raise PerfkitError("With --builds, the first and the last are the ends. Leave out --good and --bad.")
    if name:
        opened.require_free(name)
    side = measure.side_of(python, index_url, env, None, "--")
    words = metric.split(",") if isinstance(metric, str) else metric or ()
    metrics = [choose("--metric", word, SEARCHABLE) for word in words]
    config = next((item for item in names if item.lower().endswith((".yaml", ".yml"))), None)
    signals = bisection_config(Path(config)) if config else Signals()
    direction = choose("--direction", direction or signals.direction or "increase", DIRECTIONS)
    names, lister = (
        [item for item in names if item != config],
        replace(side, python=builds[-1].partition("#")[0]) if builds else side,
    )
    if runs is not None:
        first, rows = measure.flagged_rows(runs, names, settings, store, threshold)
        signals = Signals(first.baseline.commits.get("torch", ""), first.target.commits.get("torch", ""))
        rows = [row for row in rows if row.metric in (metrics or SEARCHABLE) and _goes(row, direction)]
        if not rows:
            raise PerfkitError("That comparison flags no row that got worse. --direction both also takes improvements.")
        recipes, wanted = _from_rows(Replay(first.target), rows, settings, lister)
    elif signals.tests and not names:
        if extra := sorted(settings.keys() - {"torchbench", "threads"}):
            raise PerfkitError(
                f"{config} names its own tests, so {extra[0]} has no place. Or name workloads beside it."
            )
        recipes, wanted = _from_rows(*_tests(signals.tests, settings.get("threads", "")), settings, lister)
    else:
        recipes = measure.recipes_of(names, settings, lister)
        wanted = _from_recipes(recipes, metrics, _tests(signals.tests)[1] if signals.tests else [])
    limit = signals.threshold if threshold is None else threshold
    plan = measure.paired_plan(
        recipes, (side, side), limit, budget, processes, compiles, timeout or signals.timeout or TIMEOUT, cores
    )
    repository = Repository(repo, build, build_timeout) if repo else None
    for file in sorted({recipe.file for recipe in recipes if recipe.file}):
        if repository:
            repository.look_beside(file)
    good, bad = good or signals.start, bad or signals.end
    if builds:
        line = of_interpreters(list(builds), side)
    elif repository and good and bad:
        line = repository.line(good, bad, side)
    else:
        raise PerfkitError("--repo needs the two ends of the search. Give --good REV and --bad REV.")
    files = [Path(recipe.file).read_bytes().hex() for recipe in recipes if recipe.file]
    identity = json.dumps(
        [
            asdict(plan),
            list(map(asdict, line.points)),
            str(repo),
            repository and repository.recipe,
            sorted(wanted),
            direction,
            files,
        ]
    )
    folder = opened.workplace("searches", hashlib.sha256(identity.encode()).hexdigest()[:16])
    with locked(folder):
        folder.chmod(0o700)
        bisection = Bisection(plan, Store(folder), direction, bool(metrics) and "latency" not in metrics, quiet)
        try:
            ends = bisection.search(line, wanted)
        except CannotStart:
            shutil.rmtree(folder)  # the next try begins afresh, when the cause may have been mended
            raise
        if builds and repository:
            bisection.look_between(repository, side)
        saved = opened.save(executing.with_name(bisection.run(ends, line, note), name or opened.free_name("bisect")))
        shutil.rmtree(folder)
    return api.compare(saved, store=store)


def _goes(row: Row, direction: str) -> bool:
    return direction == "both" or (row.harm > 0 or row.verdict == "broke") == (direction == "increase")


def _key(case: Case, backend: str, metric: str) -> Key:
    """Wrong outputs fail a backend in every metric, so they are followed as any failure is."""
    return Key(case, backend, "latency" if metric == "accuracy" else metric)


def _tests(tests: Sequence[str], threads: str = "") -> tuple[Replay, list[Row]]:
    """TorchBench's test names as rows. A model is looked for in every suite, and any other name is a workload's."""
    parsed = [torchbench_names.parse(test).columns for test in tests]
    named = [c if "mode" in c else c | {"metric": "latency", "backend": "inductor"} for c in parsed]
    run = Run(
        table(columns | {"suite": "", "threads": threads, "value": 1.0} for columns in named),
        name="The bisection config",
    )
    return Replay(run), [row for row in comparing.compare_runs(run, run).results if row.metric != "speedup"]


def _from_rows(
    replay: Replay, rows: list[Row], settings: dict[str, Any], side: Side
) -> tuple[tuple[Recipe, ...], set[Key]]:
    by_case = measure.recipes_again(replay, rows, settings.get("torchbench"), side)
    broke = {row.key[:2] for row in rows if row.verdict == "broke"}
    wanted = {_key(by_case[r.case].case, r.backend, "latency" if r.key[:2] in broke else r.metric) for r in rows}
    return tuple(by_case.values()), wanted


def _from_recipes(recipes: tuple[Recipe, ...], metrics: list[str], tests: list[Row]) -> set[Key]:
    """Every backend of every case, or only those that `tests` name."""
    every = [(recipe.case, backend) for recipe in recipes for backend in recipe.backends]
    if not tests:
        return {_key(*pair, metric) for pair in every for metric in ["latency", *(metrics or ["graph_breaks"])]}
    wanted = set()
    for test in tests:
        stated = {name: value for name in ("model", "mode", "device") if (value := getattr(test.case, name))}
        found = [
            (case, backend) for case, backend in every if backend == test.backend and case._replace(**stated) == case
        ]
        if not found:
            raise PerfkitError(
                f"The test {test.level.label} is not among these workloads. "
                "Check its model, --mode, --device and --backends."
            )
        wanted |= {_key(*pair, metric) for pair in found for metric in metrics or [test.metric]}
    return wanted
