"""`confirm`: measure again, paired, the rows that a comparison flags or leaves open."""

from __future__ import annotations

import os
import shutil

import pandas as pd

from perfkit import api
from perfkit.arguments import Assignments, Cores, Location
from perfkit.case import Case, keys_in
from perfkit.comparison.across_backends import require_one_backend
from perfkit.comparison.changes import worth_pairing
from perfkit.comparison.comparing import Comparison
from perfkit.comparison.narrowing import Only
from perfkit.comparison.selection import RunLike
from perfkit.comparison.stats import MOST_PAIRS
from perfkit.comparison.thresholds import Threshold, beyond_noise
from perfkit.measuring import executing
from perfkit.measuring.dry_run import is_dry_run, paired_preview
from perfkit.measuring.flagged_cases import as_note, caveats_of, recipes_again, replayed_side
from perfkit.measuring.hidden_values import kept_apart, unmatched
from perfkit.measuring.measure import paired_plan
from perfkit.measuring.plan import AB_COMPILES, BUDGET, TIMEOUT, Plan
from perfkit.measuring.replay import Replay, side_of
from perfkit.store import Store, StoreLike
from perfkit.units import listed


def confirm(
    baseline: RunLike,
    target: RunLike | None = None,
    *,
    baseline_python: Location = None,
    target_python: Location = None,
    baseline_env: Assignments = None,
    target_env: Assignments = None,
    index_url: str | None = None,
    torchbench: Location = None,
    threshold: Threshold = None,
    budget: float = BUDGET,
    timeout: float = TIMEOUT,
    cores: Cores = None,
    name: str | None = None,
    store: StoreLike = None,
    resume: bool = False,
    quiet: bool = False,
) -> Comparison:
    """Measure again, paired, the rows that a comparison flags or leaves open, and return it with the outcome.

    Later comparisons of the same two runs show that outcome too. The runs are as for `compare`, and each side's build
    is the one that its run recorded. The keywords are as for `ab`, and replace what was recorded.

    >>> perfkit.confirm("monday", "tuesday", budget=60).answer
    """
    runs, given = api.finder_and_thresholds(baseline, store, {"threshold": threshold})
    old, new = runs.pair(baseline, target)
    require_one_backend(old)
    only = baseline.only if isinstance(baseline, Comparison) and target is None else Only()
    first = api.compare_in(runs.store, old, new, given, confirmed=False).where(**only.globs)
    rows = worth_pairing(first.frame)
    if len(rows):
        plan = plan_again(
            first,
            rows,
            pythons=(baseline_python, target_python),
            envs=(baseline_env, target_env),
            index_url=index_url,
            torchbench=torchbench,
            budget=budget,
            timeout=timeout,
            cores=cores,
        )
        if is_dry_run():
            raise paired_preview(plan.recipes, plan.sides, plan.details.get("note"))
        executing.measure_locally(plan, runs.store, name or default_name(first, runs.store, resume), resume, quiet)
    return api.compare_in(runs.store, first.baseline, first.target, first.given).where(**only.globs)


def plan_again(
    first: Comparison,
    rows: pd.DataFrame,
    *,
    pythons: tuple[Location, Location] = (None, None),
    envs: tuple[Assignments, Assignments] = (None, None),
    index_url: str | None = None,
    torchbench: Location = None,
    budget: float = BUDGET,
    timeout: float = TIMEOUT,
    cores: Cores = None,
) -> Plan:
    """The plan for a paired run of `rows`. Once that is stored, later comparisons of the same two runs find it."""
    old, new = first.baseline, first.target
    replay = Replay(new)
    of_rows = [key.case for key in keys_in(rows)]
    left_out = _beyond_this_machine(list(dict.fromkeys(of_rows)), replay, torchbench)
    cases = list(dict.fromkeys(case for case in of_rows if case not in left_out))
    sides = (
        replayed_side(old, cases, "baseline", pythons[0], envs[0], index_url),
        replayed_side(new, cases, "target", pythons[1], envs[1], index_url),
    )
    recipes = recipes_again(replay, rows[[case not in left_out for case in of_rows]], torchbench, sides[1], left_out)
    rows = rows[[case in recipes for case in of_rows]]
    compiles = AB_COMPILES if (rows.metric == "compile_latency").any() else 0
    if not cores and new.details.measurement:
        cores = new.details.measurement.cores
    threshold = first.thresholds.latency
    if (rows.evidence == "history").any():
        threshold = beyond_noise("latency", "s", threshold, first.given)
    effort = budget, MOST_PAIRS, compiles, timeout, cores
    plan = paired_plan(tuple(recipes.values()), kept_apart(sides), threshold, *effort)
    in_doubt = caveats_of(replay, rows)
    for run, side in zip((old, new), sides, strict=True):
        if names := unmatched(side_of(run).env, side.env):
            why = f"{run.name} may have had another value of {listed(names)} than it was measured again with."
            in_doubt = dict.fromkeys(recipes, why) | in_doubt
    by_opening = {"Not measured again": left_out, "Not cleared by measuring again": in_doubt}
    caveats, notes = [], []
    for opening, reasons in by_opening.items():
        caveats += [[list(case), f"{opening}. {why}"] for case, why in reasons.items()]
        if reasons:
            notes.append(as_note(opening, reasons))
    plan.details["confirms"] = {
        "runs": [old.fingerprint(), new.fingerprint()],
        "cases": [[list(case), list(recipe.case)] for case, recipe in recipes.items()],
        "caveats": caveats,
    }
    if notes:
        plan.details["note"] = " ".join(notes)
    return plan


def _beyond_this_machine(cases: list[Case], replay: Replay, torchbench: Location) -> dict[Case, str]:
    """Those that must not stop the others, each with why. If that is all of them, the usual error is more use."""
    has_checkout = torchbench or os.environ.get("PERFKIT_TORCHBENCH")
    found = {}
    for case in cases:
        if case.suite == "torchbench" and not has_checkout and case not in replay.recipes:
            found[case] = "TorchBench's models need a checkout of pytorch/benchmark; name it with --torchbench DIR."
        elif case.device.startswith("cuda") and not shutil.which("nvidia-smi"):
            found[case] = "This machine has no GPU."
    return found if len(found) < len(cases) else {}


def default_name(first: Comparison, store: Store, resume: bool) -> str:
    stem = f"confirm-{first.target.name}"
    if resume:
        for name in store.unfinished():
            if name.startswith(stem):
                return name
    return store.free_name(stem)
