"""`confirm`: measure again, paired, the rows that a comparison flags or leaves open."""

from __future__ import annotations

import os
import shutil

from perfkit import api
from perfkit.case import Case
from perfkit.comparison import comparing
from perfkit.comparison.across_backends import require_one_backend
from perfkit.comparison.narrowing import Only
from perfkit.comparison.results import Comparison, Row
from perfkit.comparison.selection import RunLike
from perfkit.comparison.thresholds import beyond_noise
from perfkit.measuring import executing
from perfkit.measuring.dry_run import Preview, cases_table, paired_preview
from perfkit.measuring.flagged_cases import recipes_again, replayed_side
from perfkit.measuring.measure import paired_plan
from perfkit.measuring.plan import Plan
from perfkit.measuring.replay import Replay
from perfkit.options import AB_COMPILES, MOST_PAIRS, ConfirmOptions, takes
from perfkit.store import Store
from perfkit.units import listed


@takes(ConfirmOptions)
def confirm(baseline: RunLike, target: RunLike | None = None, *, opts: ConfirmOptions) -> Comparison:
    """Measure again, paired, the rows that a comparison flags or leaves open. From then on it shows the outcome."""
    first, store, only = _unconfirmed(baseline, target, opts)
    if rows := comparing.worth_pairing(first):
        measure_again(first, rows, store, opts)
    return comparing.narrowed(api.compare_in(store, first.baseline, first.target, first.given), only)


@takes(ConfirmOptions)
def preview(baseline: RunLike, target: RunLike | None = None, *, opts: ConfirmOptions) -> Preview:
    first, _, _ = _unconfirmed(baseline, target, opts)
    rows = comparing.worth_pairing(first)
    if not rows:
        return Preview(cases_table([]), ["No row needs to be measured again."])
    plan = _plan(first, rows, opts)
    shown = paired_preview(plan.recipes, plan.sides)
    return shown._replace(lines=[*shown.lines, *filter(None, [plan.details.get("note")])])


def _unconfirmed(baseline: RunLike, target: RunLike | None, opts: ConfirmOptions) -> tuple[Comparison, Store, Only]:
    runs, given = api.finder_and_thresholds(baseline, opts.store, {"threshold": opts.threshold})
    old, new = runs.pair(baseline, target)
    require_one_backend(old)
    only = baseline.only if isinstance(baseline, Comparison) and target is None else Only()
    return comparing.narrowed(api.compare_in(runs.store, old, new, given, confirmed=False), only), runs.store, only


def measure_again(first: Comparison, rows: list[Row], store: Store, opts: ConfirmOptions) -> None:
    """Store a paired run of `rows`, which later comparisons of the same two runs find."""
    name = opts.name or _default_name(store, f"confirm-{first.target.name}", opts.resume)
    executing.measure_locally(_plan(first, rows, opts), store, name, opts.resume, opts.quiet)


def _plan(first: Comparison, rows: list[Row], opts: ConfirmOptions) -> Plan:
    old, new = first.baseline, first.target
    left_out = _beyond_this_machine(list(dict.fromkeys(row.case for row in rows)), Replay(new), opts)
    cases = list(dict.fromkeys(row.case for row in rows if row.case not in left_out))
    sides = (
        replayed_side(old, cases, "baseline", opts.baseline_python, opts.baseline_env, opts.index_url),
        replayed_side(new, cases, "target", opts.target_python, opts.target_env, opts.index_url),
    )
    recipes = recipes_again(
        Replay(new), [row for row in rows if row.case in cases], opts.torchbench, sides[1], left_out
    )
    rows = [row for row in rows if row.case in recipes]
    compiles = AB_COMPILES if any(row.metric == "compile_latency" for row in rows) else 0
    cores = opts.cores
    if not cores and new.details.measurement:
        cores = new.details.measurement.cores
    threshold = first.thresholds.latency
    if any(row.evidence == "history" for row in rows):
        threshold = beyond_noise("latency", "s", threshold, first.given)
    plan = paired_plan(
        tuple(recipes.values()), sides, threshold, opts.budget, MOST_PAIRS, compiles, opts.timeout, cores
    )
    plan.details["confirms"] = {
        "runs": [old.fingerprint(), new.fingerprint()],
        "cases": [[list(case), list(recipe.case)] for case, recipe in recipes.items()],
    }
    by_reason: dict[str, list[str]] = {}
    for case, reason in left_out.items():
        by_reason.setdefault(reason, []).append(case.model)
    if left_out:
        plan.details["note"] = " ".join(
            f"Not measured again: {listed(models)}. {why}" for why, models in by_reason.items()
        )
    return plan


def _beyond_this_machine(cases: list[Case], replay: Replay, opts: ConfirmOptions) -> dict[Case, str]:
    """Those that must not stop the others, each with why. If that is all of them, the usual error is more use."""
    has_checkout = opts.torchbench or os.environ.get("PERFKIT_TORCHBENCH")
    found = {}
    for case in cases:
        if case.suite == "torchbench" and not has_checkout and case not in replay.recipes:
            found[case] = "TorchBench's models need a checkout of pytorch/benchmark; name it with --torchbench DIR."
        elif case.device.startswith("cuda") and not shutil.which("nvidia-smi"):
            found[case] = "This machine has no GPU."
    return found if len(found) < len(cases) else {}


def _default_name(store: Store, stem: str, resume: bool) -> str:
    if resume:
        for name in store.unfinished():
            if name.startswith(stem):
                return name
    return store.free_name(stem)
