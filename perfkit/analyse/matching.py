"""Match the levels of two runs into rows."""

from __future__ import annotations

from perfkit.analyse.levels import Key, Level, failures, stand_in
from perfkit.analyse.results import Row
from perfkit.records import ABSENT, CASE, DIAGNOSTICS, SKIPPED, Case


def translation(old: set[Case], new: set[Case]) -> dict[Case, Case]:
    """Where one run never states a dimension, its cases stand for the other run's, if that is unambiguous."""
    unsaid = [name for name in CASE if not all(any(getattr(case, name) for case in side) for side in (old, new))]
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


def match(old: dict[Key, Level], new: dict[Key, Level]) -> list[Row]:
    """One row for each key that either run measured, the target's first."""
    rename = translation({key.case for key in old}, {key.case for key in new})
    old, new = (
        {Key(rename.get(k.case, k.case), k.backend, k.metric): v for k, v in side.items()} for side in (old, new)
    )
    failed = failures(old), failures(new)
    ran = [{key[:2] for key, level in side.items() if level.status not in (SKIPPED, ABSENT)} for side in (old, new)]
    rows = []
    for key in new | old:
        sides = [old.get(key), new.get(key)]
        if key.metric in DIAGNOSTICS or all(level is None or level.status in (SKIPPED, ABSENT) for level in sides):
            continue
        for index, level in enumerate(sides):
            if level is None and (cause := failed[index].get(key[:2])):
                sides[index] = stand_in(key, cause)
        row = Row(key, sides[0], sides[1])
        present = [level is not None and level.status not in (SKIPPED, ABSENT) for level in sides]
        if not all(present) and all(key[:2] in side for side in ran) and not row.level.failed:
            row.flags.append("metric_only")  # both runs have the case; only one has this metric
        rows.append(row)
    return rows
