"""Set one backend against another, as Intel's `--ref_backend` does."""

from __future__ import annotations

from dataclasses import replace

import pandas as pd

from perfkit.case import EAGER
from perfkit.errors import PerfkitError
from perfkit.records import Notice, Run

OTHER_BACKEND = "other_backend"  # the code of the notice that marks such a pair of runs


def across_backends(old: Run, new: Run, old_backend: str | None, new_backend: str | None) -> tuple[Run, Run]:
    """The two runs, with the baseline's results on `old_backend` under the name of `new_backend`, and no others.

    A backend that is not named is the only other compiled one that its run has. With neither named, the runs are
    returned as they are, unless each has just one compiled backend and these differ.
    """
    if not (old_backend or new_backend):
        before, after = _compiled(old), _compiled(new)
        if new.baseline is old or len(before) != 1 or len(after) != 1 or before == after:
            return old, new
    chosen_old = _chosen(old, old_backend, new_backend, "--baseline-backend")
    chosen_new = _chosen(new, new_backend, old_backend, "--target-backend")
    if chosen_new == EAGER:
        raise PerfkitError("Eager is the reference, so it cannot be the target. Give it as --baseline-backend.")
    if old is new and chosen_old == chosen_new:
        raise PerfkitError(f"That compares {chosen_new} with itself. Name two backends of {new.name}, or two runs.")
    text = f"This sets one backend against another: the old figures are {chosen_old}'s, and the new are {chosen_new}'s."
    baseline = _side(old, chosen_old, chosen_new)
    return replace(baseline, notices=(*old.notices, Notice(OTHER_BACKEND, text))), _side(new, chosen_new, chosen_new)


def is_across_backends(baseline: Run) -> bool:
    return any(notice.code == OTHER_BACKEND for notice in baseline.notices)


def require_one_backend(baseline: Run) -> None:
    """Measuring such a comparison again would run the target's backend on both sides."""
    if is_across_backends(baseline):
        raise PerfkitError(
            "That comparison sets one backend against another, which cannot be measured again as a pair of builds. "
            "Measure both backends in one run, with --backends."
        )


def _compiled(run: Run) -> list[str]:
    return sorted(set(run.samples["backend"]) - {EAGER, ""})


def _chosen(run: Run, named: str | None, other: str | None, flag: str) -> str:
    backends = sorted(set(run.samples["backend"]) - {""})
    candidates = [name for name in _compiled(run) if name != other] or _compiled(run)
    if named is None and len(candidates) == 1:
        return candidates[0]
    if named is None or named not in backends:
        problem = f"has no backend {named!r}" if named else "does not have just one other backend"
        raise PerfkitError(f"{run.name} {problem}. It has: {', '.join(backends) or 'none'}. Name one with {flag}.")
    return named


def _side(run: Run, backend: str, shown_as: str) -> Run:
    samples = run.samples
    own = samples[samples["backend"] == backend].assign(backend=shown_as)
    kept = pd.concat([samples[samples["backend"] == EAGER], own], ignore_index=True)
    return replace(run, samples=kept, name=f"{run.name} ({backend})", kind="inductor", created="", baseline=None)
