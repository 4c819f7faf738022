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
from perfkit.measuring.flagged_cases import recipes_again, replayed_side
from perfkit.measuring.measure import paired_plan
from perfkit.measuring.replay import Replay
from perfkit.options import AB_COMPILES, MOST_PAIRS, ConfirmOptions, takes
from perfkit.store import Store


@takes(ConfirmOptions)
def confirm(baseline: RunLike, target: RunLike | None = None, *, opts: ConfirmOptions) -> Comparison:
    """Measure again, paired, the rows that a comparison flags or leaves open. From then on it shows the outcome."""
    runs, given = api.finder_and_thresholds(baseline, opts.store, {"threshold": opts.threshold})
    old, new = runs.pair(baseline, target)
    require_one_backend(old)
    only = baseline.only if isinstance(baseline, Comparison) and target is None else Only()
    first = comparing.narrowed(api.compare_in(runs.store, old, new, given, confirmed=False), only)
    if rows := comparing.worth_pairing(first):
        measure_again(first, rows, runs.store, opts)
    return comparing.narrowed(api.compare_in(runs.store, old, new, given), only)


def measure_again(first: Comparison, rows: list[Row], store: Store, opts: ConfirmOptions) -> None:
    """Store a paired run of `rows`, which later comparisons of the same two runs find."""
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
    name = opts.name or _default_name(store, f"confirm-{new.name}", opts.resume)
    executing.measure_locally(plan, store, name, opts.resume, opts.quiet)


def _default_name(store: Store, stem: str, resume: bool) -> str:
    if resume:
        for name in store.unfinished():
            if name.startswith(stem):
                return name
    return store.free_name(stem)
