"""Match the levels of two runs with each other."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from perfkit.case import CASE, EAGER, Case, Key
from perfkit.errors import PerfkitError
from perfkit.metrics import DIAGNOSTICS
from perfkit.records import Run
from perfkit.values import Level, failures, stand_in


class Match(NamedTuple):
    """One result in two runs. A side is None if that run has no such result."""

    key: Key
    before: Level | None
    after: Level | None
    metric_only: bool  # both runs have the case and backend; only one has this metric


def translation(old: set[Case], new: set[Case]) -> dict[Case, Case]:
    """Where one run never states a dimension, its cases stand for the other run's, if that is unambiguous."""
    if old == new:
        return {}
    unsaid = [name for name in CASE if not all(any(getattr(case, name) for case in side) for side in (old, new))]
    if not any(getattr(case, name) for name in unsaid for case in old ^ new):
        return {}
    blank = dict.fromkeys(unsaid, "")
    groups: dict[Case, tuple[list[Case], list[Case]]] = {}
    for index, side in enumerate((old, new)):
        for case in side:
            groups.setdefault(case._replace(**blank), ([], []))[index].append(case)
    matched = {}
    for before, after in groups.values():
        if len(before) == len(after) == 1:
            matched[before[0]] = matched[after[0]] = Case(*(a or b for a, b in zip(before[0], after[0], strict=True)))
    return matched


def share_cases(old: set[Case], new: set[Case]) -> bool:
    return bool(old & new or translation(old, new))


def require_overlap(baseline: Run, target: Run) -> None:
    old, new = baseline.cases(), target.cases()
    if not old or not new or share_cases(old, new):
        return
    apart = []
    for name in CASE:
        before, after = ({getattr(case, name) for case in side} - {""} for side in (old, new))
        if before and after and not before & after:
            apart.append(f"{name} {', '.join(sorted(before)[:3])} against {', '.join(sorted(after)[:3])}")
    how = f": {'; '.join(apart)}" if apart else ""
    raise PerfkitError(
        f"{baseline.name} and {target.name} have no case in common{how}. "
        "Choose two runs of the same workloads and configuration; `perfkit runs` lists them."
    )


def match(old: dict[Key, Level], new: dict[Key, Level]) -> list[Match]:
    """One for each key that either run measured, the target's first."""
    rename = translation({key.case for key in old}, {key.case for key in new})
    before, after = _Results(old, rename), _Results(new, rename)
    matches = []
    for key in after.levels | before.levels:
        if key.metric in DIAGNOSTICS or not (_ran(before.levels.get(key)) or _ran(after.levels.get(key))):
            continue
        if key.backend == EAGER and (before.lost_eager(key.case) or after.lost_eager(key.case)):
            continue
        first, second = before.level(key), after.level(key)
        latest = second or first
        assert latest
        is_one_sided = not (_ran(first) and _ran(second)) and not latest.failed
        metric_only = is_one_sided and all((key.case, key.backend) in side.backends for side in (before, after))
        matches.append(Match(key, first, second, metric_only))
    return matches


class _Results:
    """One run's levels, under the names that its cases have in the comparison."""

    def __init__(self, levels: dict[Key, Level], rename: dict[Case, Case]) -> None:
        self.levels = levels
        if rename:
            self.levels = {k._replace(case=rename.get(k.case, k.case)): level for k, level in levels.items()}
        self.failures = failures(self.levels)
        self.failing_cases = {case for case, _ in self.failures}

    @cached_property
    def backends(self) -> set[tuple[Case, str]]:
        return {(key.case, key.backend) for key, level in self.levels.items() if level.ran}

    def lost_eager(self, case: Case) -> bool:
        """Whether a backend's failure took eager's results with it, so that eager is neither gone nor new."""
        return case in self.failing_cases and (case, EAGER) not in self.backends

    def level(self, key: Key) -> Level | None:
        if key in self.levels:
            return self.levels[key]
        cause = self.failures.get((key.case, key.backend))
        return stand_in(key, cause) if cause else None


def _ran(level: Level | None) -> bool:
    return level is not None and level.ran
