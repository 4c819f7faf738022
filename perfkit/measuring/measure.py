"""The verbs that measure: `run`, `ab` and `confirm`, and the listings that go with them."""

from __future__ import annotations

import fnmatch
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from perfkit import api
from perfkit.case import CASE, EAGER, Case
from perfkit.comparison import comparing
from perfkit.comparison.results import Comparison, Row
from perfkit.comparison.selection import RunLike
from perfkit.comparison.stats import LOOKS
from perfkit.comparison.thresholds import GivenThresholds, fraction
from perfkit.details import Recipe
from perfkit.errors import PerfkitError
from perfkit.measuring import cores as core_choice
from perfkit.measuring import executing, startup
from perfkit.measuring.catalog import SUITES, resolve
from perfkit.measuring.executing import Distribution
from perfkit.measuring.matrix import expand, words_of
from perfkit.measuring.plan import Plan, Side, inductor_options, pairs
from perfkit.measuring.replay import Replay
from perfkit.measuring.shards import Shard
from perfkit.records import Run
from perfkit.store import Store, StoreLike
from perfkit.trends.history import noise_before

Workloads = str | Sequence[str]
Pairs = Mapping[str, Any] | Iterable[str] | str | None  # a dictionary, or NAME=VALUE texts
Cores = str | Sequence[int] | None

PROCESSES, TIMEOUT = 3, 1800.0
BUDGET, AB_COMPILES = 120.0, 6


def run(
    *workloads: Workloads,
    name: str | None = None,
    note: str = "",
    store: StoreLike = None,
    python: str | os.PathLike[str] | None = None,
    index_url: str | None = None,
    env: Pairs = None,
    processes: int = PROCESSES,
    compiles: int = 1,
    timeout: float = TIMEOUT,
    cores: Cores = None,
    resume: bool = False,
    quiet: bool = False,
    details: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Run:
    """Measure workloads and store the run.

    `settings` are the configuration, each a value or a list: backends, threads, mode, device, dtype, layout, shape,
    wrapper, freezing, batch_size, options, optimizers and torchbench. docs/measuring.md describes them.
    `shard`, `executor`, `jobs` and `slurm` spread the work over machines. `details` are stored with the run.
    """
    side, spread, plan = side_of(python, index_url, env, None, "--"), _spread(settings), None
    if workloads or not resume:
        details = dict(details or {}) | ({"note": note} if note else {})
        recipes = recipes_of(workloads, settings, side)
        plan = Plan(recipes, (side,), processes, compiles, timeout, core_choice.parse(cores), details=details)
    return executing.execute_plan(plan, Store(store), name, resume, quiet, spread)


def ab(
    *workloads: Workloads,
    name: str | None = None,
    note: str = "",
    store: StoreLike = None,
    threshold: float | str | None = None,
    budget: float = BUDGET,
    processes: int = LOOKS[-1],
    compiles: int = AB_COMPILES,
    timeout: float = TIMEOUT,
    cores: Cores = None,
    resume: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> Comparison:
    """Compare two builds or settings in paired processes, store the result as one run, and return the comparison.

    Each side may have its own `python`, `index_url`, `env` and `options`, as `baseline_python`, `target_env` and so
    on. Without that prefix they hold for both, as the other settings of `run` do. `budget` is in seconds for each case.
    """
    sides, spread = sides_of(settings), _spread(settings)
    plan = None
    if workloads or not resume:
        recipes = recipes_of(workloads, settings, sides[1])
        plan = paired_plan(recipes, sides, threshold, budget, processes, compiles, timeout, cores)
        plan.details.update({"note": note} if note else {})
    return api.compare(executing.execute_plan(plan, Store(store), name, resume, quiet, spread), store=store)


def confirm(
    baseline: RunLike,
    target: RunLike | None = None,
    *,
    name: str | None = None,
    store: StoreLike = None,
    baseline_python: str | None = None,
    target_python: str | None = None,
    index_url: str | None = None,
    baseline_env: Pairs = None,
    target_env: Pairs = None,
    torchbench: str | None = None,
    threshold: float | str | None = None,
    budget: float = BUDGET,
    timeout: float = TIMEOUT,
    cores: Cores = None,
    resume: bool = False,
    quiet: bool = False,
) -> Comparison:
    """Measure again, paired, the rows that a comparison flags. From then on the comparison shows the outcome."""
    runs, given = api.finder(store), GivenThresholds.parse(threshold=threshold)
    opened, (old, new) = runs.store, runs.pair(baseline, target)
    first = comparing.compare_runs(old, new, given, noise=noise_before(old, new, opened), supplements=api.SUPPLEMENTS)
    flagged = comparing.flagged(first)
    if not flagged:
        return first
    before, after = Replay(old), Replay(new)
    cases = list(dict.fromkeys(row.case for row in flagged))
    sides = (
        before.side(
            cases, baseline_python, pairs(baseline_env, "--baseline-env"), index_url or "", "--baseline-python"
        ),
        after.side(cases, target_python, pairs(target_env, "--target-env"), index_url or "", "--target-python"),
    )
    recipes = recipes_again(after, flagged, torchbench, sides[1])
    compiles = AB_COMPILES if any(row.metric == "compile_latency" for row in flagged) else 0
    cores = cores or new.details.get("cores")
    plan = paired_plan(tuple(recipes.values()), sides, threshold, budget, LOOKS[-1], compiles, timeout, cores)
    plan.details["confirms"] = {
        "runs": [old.fingerprint(), new.fingerprint()],
        "cases": [[list(case), list(recipe.case)] for case, recipe in recipes.items()],
    }
    stem = f"confirm-{new.name}"
    name = name or next((n for n in opened.unfinished() if resume and n.startswith(stem)), opened.free_name(stem))
    executing.measure_locally(plan, opened, name, resume, quiet)
    return api.compare_in(opened, old, new, given)


def cases(
    *workloads: Workloads,
    python: str | None = None,
    index_url: str | None = None,
    shard: str | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """What `run` would measure, one row for each case."""
    recipes = recipes_of(workloads, settings, side_of(python, index_url, None, None, "--"))
    if shard:
        number, of = Shard.parse(shard)
        recipes = recipes[number - 1 :: of]
    return pd.DataFrame(
        {
            **r.case._asdict(),
            "batch_size": r.batch_size or "",
            "freezing": "on" * r.freezing,
            "backends": ",".join(r.backends),
        }
        for r in recipes
    )


def workloads(pattern: str = "*", *, python: str | None = None, torchbench: str | None = None) -> pd.DataFrame:
    """The workloads that match `pattern`. A suite that cannot be listed has one row, whose note says why."""
    checkout = torchbench or os.environ.get("PERFKIT_TORCHBENCH", "")
    rows = []
    with startup.catalog_of(Side(python or "")) as catalog:
        for wanted in SUITES if pattern == "*" else [pattern]:
            try:
                rows += [(item.suite, item.model, "") for item in resolve(wanted, checkout, catalog)]
            except PerfkitError as error:
                if pattern != "*":
                    raise
                rows.append((wanted, "", str(error)))
    return pd.DataFrame(rows, columns=["suite", "model", "note"])


def side_of(python: object, index_url: str | None, env: Pairs, options: Pairs, flag: str) -> Side:
    variables = {name: str(value) for name, value in pairs(env, f"{flag}env").items()}
    return Side(str(python or ""), variables, inductor_options(options, f"{flag}option"), index_url or "")


def sides_of(options: dict[str, Any]) -> tuple[Side, ...]:
    """The baseline and the target. The options that name them are taken out of `options`."""
    python, index_url, env = (options.pop(name, None) for name in ("python", "index_url", "env"))
    return tuple(
        side_of(
            options.pop(f"{end}_python", None) or python,
            options.pop(f"{end}_index_url", None) or index_url,
            pairs(env, "--env") | pairs(options.pop(f"{end}_env", None), f"--{end}-env"),
            options.pop(f"{end}_options", None),
            f"--{end}-",
        )
        for end in ("baseline", "target")
    )


def _spread(options: dict[str, Any]) -> Distribution:
    given = {name: value for name in ("shard", "executor", "jobs") if (value := options.pop(name, None)) is not None}
    return Distribution(**given, slurm=inductor_options(options.pop("slurm", None), "--slurm"))


def flat(workloads: Sequence[Workloads]) -> list[str]:
    return [str(name) for item in workloads for name in (item if isinstance(item, (list, tuple)) else [item])]


def recipes_of(given: Sequence[Workloads], settings: Mapping[str, Any], side: Side) -> tuple[Recipe, ...]:
    with startup.catalog_of(side) as catalog:
        return expand(flat(given), settings, catalog)


def paired_plan(
    recipes: tuple[Recipe, ...],
    sides: tuple[Side, ...],
    threshold: float | str | None,
    budget: float,
    processes: int,
    compiles: int,
    timeout: float,
    cores: Cores,
) -> Plan:
    if not budget > 0:
        raise PerfkitError(f"--budget must be above 0 seconds, not {budget}.")
    details = {} if threshold is None else {"threshold": fraction(threshold, "--threshold")}
    compiles = compiles if any(set(recipe.backends) != {EAGER} for recipe in recipes) else 0
    return Plan(recipes, sides, min(processes, LOOKS[-1]), compiles, timeout, core_choice.parse(cores), budget, details)


def flagged_rows(
    runs: RunLike | Sequence[RunLike],
    among: list[str],
    settings: Mapping[str, Any],
    store: StoreLike,
    threshold: float | str | None,
) -> tuple[Comparison, list[Row]]:
    """The comparison of one or two runs, and its flagged rows, narrowed to the workloads `among` and `settings`."""
    both = list(runs) if isinstance(runs, (list, tuple)) else [runs]
    if not 1 <= len(both) <= 2:
        raise PerfkitError("Give --from once, for the target, or twice, for the baseline and then the target.")
    if extra := sorted(settings.keys() - {*CASE, "backends", "torchbench"}):
        flag = "--" + extra[0].replace("_", "-").replace("options", "option")
        raise PerfkitError(f"With --from, the runs say how each side is set up, so {flag} has no place. Leave it out.")
    result = api.compare(*both, store=store, threshold=threshold)

    def chosen(row: Row) -> bool:
        case = row.case
        words = (case.suite, case.model, f"{case.suite}/{case.model}", f"{case.suite}.py:{case.model}")
        named = any(fnmatch.fnmatch(word, re.sub(r".*/(?=.*\.py:)", "", name)) for name in among for word in words)
        facts = case._asdict() | {"backends": row.backend}
        asked = {name: words_of(value) for name, value in settings.items() if name in facts and value != "all"}
        return (named or not among) and all(facts[name] in values for name, values in asked.items())

    return result, list(filter(chosen, comparing.flagged(result)))


def recipes_again(replay: Replay, rows: list[Row], torchbench: str | None, side: Side) -> dict[Case, Recipe]:
    """For the case of each row, how to measure it. What `side` sets for itself is left out of the recipe."""
    recipes = {}
    with startup.catalog_of(side) as catalog:
        for case in dict.fromkeys(row.case for row in rows):
            own = [row for row in rows if row.case == case]
            recipe = replay.recipe(case, [row.backend for row in own], own[0].level.batch_size, torchbench, catalog)
            options = {option: value for option, value in recipe.options.items() if option not in side.options}
            recipes[case] = replace(
                recipe, options=options, freezing=recipe.freezing and "freezing" not in side.options
            )
    return recipes
