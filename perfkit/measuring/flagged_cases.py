"""What `--from` chooses: the rows that a comparison flags, and how to measure them again."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from perfkit import api
from perfkit.arguments import Assignments, Location
from perfkit.case import CASE, Case, keys_in
from perfkit.comparison.across_backends import require_one_backend
from perfkit.comparison.changes import is_flagged
from perfkit.comparison.comparing import Comparison
from perfkit.comparison.selection import RunLike
from perfkit.comparison.thresholds import GivenThresholds
from perfkit.details import Recipe
from perfkit.errors import PerfkitError
from perfkit.measuring import startup
from perfkit.measuring.catalog import Workload
from perfkit.measuring.matrix import words_of
from perfkit.measuring.plan import Side, pairs
from perfkit.measuring.replay import Replay, batch_sizes
from perfkit.records import Run
from perfkit.store import StoreLike
from perfkit.units import listed


def flagged_rows(
    runs: RunLike | Sequence[RunLike],
    among: Sequence[str | Workload],
    settings: Mapping[str, Any],
    store: StoreLike,
    given: GivenThresholds,
) -> tuple[Comparison, pd.DataFrame]:
    """The comparison of one or two runs, and its flagged rows, narrowed to the workloads `among` and `settings`."""
    named = list(runs) if isinstance(runs, (list, tuple)) else [runs]
    if not 1 <= len(named) <= 2:
        raise PerfkitError("Give --from once, for the target, or twice, for the baseline and then the target.")
    if extra := sorted(settings.keys() - {*CASE, "backends", "torchbench"}):
        flag = "--" + extra[0].replace("_", "-").replace("options", "option")
        raise PerfkitError(f"--from takes each side's settings from the stored runs. Leave out {flag}.")
    finder = api.finder(store)
    old, new = finder.pair(named[0], named[1] if len(named) == 2 else None)
    require_one_backend(old)
    result = api.compare_in(finder.store, old, new, given)
    if len(named) == 1 and isinstance(named[0], Comparison):
        result = result.where(**named[0].only.globs)
    rows = result.frame
    is_faster_but_other = rows.outputs_differ & rows.is_comparable & (rows.move < 0)  # a search can still follow it
    rows = rows[(is_flagged(rows) | is_faster_but_other) & _has_settings(rows, settings)]
    if among:
        rows = rows.loc[[any(_is_workload(key.case, name) for name in among) for key in keys_in(rows)]]
    return result, rows


def _is_workload(case: Case, name: str | Workload) -> bool:
    if isinstance(name, Workload):
        return (case.suite, case.model) == (name.suite, name.model)
    pattern = re.sub(r".*/(?=.*\.py:)", "", name)  # a case does not say which folder its file is in
    spellings = (case.suite, case.model, f"{case.suite}/{case.model}", f"{case.suite}.py:{case.model}")
    return any(fnmatch.fnmatch(spelling, pattern) for spelling in spellings)


def _has_settings(rows: pd.DataFrame, settings: Mapping[str, Any]) -> pd.Series:
    has = pd.Series(True, rows.index)
    for name, wanted in settings.items():
        if name in (*CASE, "backends") and wanted != "all":
            has &= rows["backend" if name == "backends" else name].isin(words_of(wanted))
    return has


def replayed_side(
    run: Run, cases: list[Case], end: str, python: Location, env: Assignments, index_url: str | None
) -> Side:
    """The side that `run` was measured on, but for what the user gave. `end` is baseline or target."""
    replay = Replay(run)
    side = replay.side(cases, str(python or ""), pairs(env, f"--{end}-env"), index_url or "", f"--{end}-python")
    recipe = replay.recipes.get(cases[0]) if len(cases) == 1 and not side.workload else None
    if recipe and (recipe.stmt or recipe.file.endswith(".pickle")):  # the other run's set-up or object may differ
        code = {name: getattr(recipe, name) for name in ("file", "stmt", "setup", "reset", "cycle")}
        return replace(side, workload=code | {"title": run.name})
    return side


def caveats_of(replay: Replay, rows: pd.DataFrame) -> dict[Case, str]:
    """The cases of `rows` for which perfkit may measure other work than their source did, each with why."""
    backends: dict[Case, list[str]] = {}
    for key in keys_in(rows):
        backends.setdefault(key.case, []).append(key.backend)
    return {case: why for case in backends if (why := replay.caveat(case, backends[case]))}


def as_note(opening: str, reasons: Mapping[Case, str]) -> str:
    """Each reason once, after the `opening` and the models that it is about."""
    sentences = []
    for why in dict.fromkeys(reasons.values()):
        models = dict.fromkeys(case.model for case in reasons if reasons[case] == why)
        sentences.append(f"{opening}: {listed(list(models))}. {why}")
    return " ".join(sentences)


def with_caveats(note: str, run: Run, rows: pd.DataFrame) -> str:
    """The user's `note` for a run that looks into `rows` of `run`, and then their caveats."""
    caveats = as_note(f"Perhaps not measured as in {run.name}", caveats_of(Replay(run), rows))
    return f"{note} {caveats}".strip()


def recipes_again(
    replay: Replay, rows: pd.DataFrame, torchbench: Location, side: Side, left_out: dict[Case, str] | None = None
) -> dict[Case, Recipe]:
    """For the case of each row, how to measure it. What `side` sets for itself is left out of the recipe.

    With `left_out`, a case that cannot be measured is added there with the reason, so long as another one can be.
    """
    checkout = None if torchbench is None else str(torchbench)
    by_case = {Case._make(case): own for case, own in rows.groupby(CASE, sort=False)}
    recipes: dict[Case, Recipe] = {}
    with startup.catalog_of(side) as catalog:
        for case, own in by_case.items():
            timed = own[own.is_timing]  # the dynamo harness checks accuracy at a smaller batch size
            size = batch_sizes(timed if len(timed) else own).iloc[0]
            try:
                recipe = replay.recipe(case, own.backend.tolist(), size, checkout, catalog)
            except PerfkitError as error:
                if left_out is None or not (recipes or by_case.keys() - {case, *left_out}):
                    raise
                left_out[case] = str(error)
                continue
            options = {option: value for option, value in recipe.options.items() if option not in side.options}
            recipes[case] = replace(
                recipe, options=options, freezing=recipe.freezing and "freezing" not in side.options
            )
    return recipes
