"""`confirm`: measure again, paired, the rows that a comparison flags or leaves open."""

from __future__ import annotations

from perfkit import api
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
    return paired_preview(plan.recipes, plan.sides)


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
    cases = list(dict.fromkeys(row.case for row in rows))
    sides = (
        replayed_side(old, cases, "baseline", opts.baseline_python, opts.baseline_env, opts.index_url),
        replayed_side(new, cases, "target", opts.target_python, opts.target_env, opts.index_url),
    )
    recipes = recipes_again(Replay(new), rows, opts.torchbench, sides[1])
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
    return plan


def _default_name(store: Store, stem: str, resume: bool) -> str:
    if resume:
        for name in store.unfinished():
            if name.startswith(stem):
                return name
    return store.free_name(stem)
