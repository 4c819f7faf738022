"""`confirm`: measure again, paired, the rows that a comparison flags."""

from __future__ import annotations

from perfkit import api
from perfkit.comparison import comparing
from perfkit.comparison.results import Comparison
from perfkit.comparison.selection import RunLike
from perfkit.measuring import executing
from perfkit.measuring.flagged_cases import recipes_again, replayed_side
from perfkit.measuring.measure import paired_plan
from perfkit.measuring.replay import Replay
from perfkit.options import AB_COMPILES, MOST_PAIRS, ConfirmOptions, takes
from perfkit.store import Store
from perfkit.trends.history import noise_before


@takes(ConfirmOptions)
def confirm(baseline: RunLike, target: RunLike | None = None, *, opts: ConfirmOptions) -> Comparison:
    """Measure again, paired, the rows that a comparison flags. From then on the comparison shows the outcome."""
    runs = api.finder(opts.store)
    given = opts.parse_threshold()
    store = runs.store
    old, new = runs.pair(baseline, target)
    first = comparing.compare_runs(old, new, given, noise=noise_before(old, new, store), supplements=api.SUPPLEMENTS)
    flagged = comparing.flagged(first)
    if not flagged:
        return first

    cases = list(dict.fromkeys(row.case for row in flagged))
    sides = (
        replayed_side(old, cases, "baseline", opts.baseline_python, opts.baseline_env, opts.index_url),
        replayed_side(new, cases, "target", opts.target_python, opts.target_env, opts.index_url),
    )
    recipes = recipes_again(Replay(new), flagged, opts.torchbench, sides[1])
    compiles = AB_COMPILES if any(row.metric == "compile_latency" for row in flagged) else 0
    cores = opts.cores
    if not cores and new.details.measurement:
        cores = new.details.measurement.cores
    plan = paired_plan(
        tuple(recipes.values()), sides, given.threshold, opts.budget, MOST_PAIRS, compiles, opts.timeout, cores
    )
    plan.details["confirms"] = {
        "runs": [old.fingerprint(), new.fingerprint()],
        "cases": [[list(case), list(recipe.case)] for case, recipe in recipes.items()],
    }
    name = opts.name or _default_name(store, f"confirm-{new.name}", opts.resume)
    executing.measure_locally(plan, store, name, opts.resume, opts.quiet)
    return api.compare_in(store, old, new, given)


def _default_name(store: Store, stem: str, resume: bool) -> str:
    if resume:
        for name in store.unfinished():
            if name.startswith(stem):
                return name
    return store.free_name(stem)
