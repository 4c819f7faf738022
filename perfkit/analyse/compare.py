"""Compare two runs: judge each row, then the rows against each other."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from statistics import median

from perfkit.analyse import context, stats, trail, verdicts
from perfkit.analyse.diagnosis import Diagnosis
from perfkit.analyse.findings import explain
from perfkit.analyse.history import Habit
from perfkit.analyse.levels import Key, Level, levels
from perfkit.analyse.matching import match, share_cases
from perfkit.analyse.results import COMPARED, MOVED, SIDES, Comparison, Row, Thresholds, fraction
from perfkit.errors import PerfkitError
from perfkit.records import CASE, EAGER, Case, Notice, Run
from perfkit.units import percent

PAIRED_THRESHOLD = 0.03
HISTORY_THRESHOLD = 0.04  # where a series' noise is known, a change beyond it counts from here
UPSTREAM_THRESHOLDS = {"inductor": 0.10, "torchbench": 0.07, "optim": 0.30, "blade": 0.05, "plain": 0.10}
COMPILE_THRESHOLD, OPTIM_COMPILE_THRESHOLD, MEMORY_THRESHOLD = 0.20, 2.0, 0.10

# A common shift: this share of the latencies moved the same way, by at least a third of their median move.
SHIFT_SHARE, SHIFT_MIN_ROWS, SHIFT_MIN_MODELS, SHIFT_MIN_SIZE = 0.8, 6, 3, 0.05

Threshold = float | str | None


def choose_thresholds(
    target: Run,
    paired: bool,
    threshold: Threshold = None,
    compile_threshold: Threshold = None,
    memory_threshold: Threshold = None,
    count_threshold: Threshold = None,
) -> Thresholds:
    """What is given, else what an A/B run was measured for, else the rule of the target's kind of report."""
    defaults = Thresholds(
        target.details.get("threshold", PAIRED_THRESHOLD) if paired else UPSTREAM_THRESHOLDS[target.kind],
        OPTIM_COMPILE_THRESHOLD if target.kind == "optim" and not paired else COMPILE_THRESHOLD,
        UPSTREAM_THRESHOLDS["torchbench"] if target.kind == "torchbench" and not paired else MEMORY_THRESHOLD,
        0.0,
    )
    given = threshold, compile_threshold, memory_threshold, count_threshold
    flags = "--threshold", "--compile-threshold", "--memory-threshold", "--count-threshold"
    chosen = zip(given, flags, defaults, strict=True)
    return Thresholds(*(default if value is None else fraction(value, flag) for value, flag, default in chosen))


def compare(
    baseline: Run,
    target: Run,
    confirmation: Run | None = None,
    habits: Mapping[Key, Habit] | None = None,
    **thresholds: Threshold,
) -> Comparison:
    """`confirmation` is an A/B run of the rows that this comparison flags. `habits` come from earlier runs."""
    carried = target.baseline is baseline
    if not carried:
        _require_overlap(baseline, target)
    paired = carried and target.origin == "paired"
    old, new = levels(baseline), levels(target)
    result = Comparison(baseline, target, choose_thresholds(target, paired, **thresholds), match(old, new))
    result.asked = result.thresholds.latency if thresholds.get("threshold") is not None else None
    result.warnings = context.warnings(baseline, target)
    mixed = any(len({level.hardware for level in side.values()} - {""}) > 1 for side in (old, new))
    valued = [row for row in result.results if not verdicts.settle_status(row, mixed)]
    habits = habits or {}
    drift = {} if paired else _drift(old, new)
    pairs = {row.key: found for row in valued if paired and (found := _pairs(result, row))}
    for row in valued:
        threshold = result.thresholds.of(row.metric, row.unit)
        timed = row.metric not in ("compile_latency", "compression_ratio") and row.unit != "B" and result.asked is None
        limits = min(threshold, HISTORY_THRESHOLD) if timed else threshold, threshold
        habit = habits.get(row.level.key)
        if row.key in pairs:
            verdicts.by_pairs(row, pairs[row.key], threshold, family=len(pairs))
        elif habit and verdicts.by_history(row, habit, limits, drift.get(row.case), family=len(habits)):
            continue
        elif not verdicts.by_samples(row, threshold, drift.get(row.case)):
            verdicts.by_threshold(row, threshold)
    for row in result.results if paired else ():
        row.evidence = "paired"
        if row.unit in ("count", "pass") and row.verdict in COMPARED:
            row.low = row.high = row.change  # counted, not estimated
    for row in valued:
        if row.metric == "speedup" and row.verdict in MOVED:
            _attribute_speedup(result, row, drift.get(row.case, 0.0))
    _find_shift(result)
    for row in valued:
        verdicts.add_cautions(row, result.thresholds.of(row.metric, row.unit))
    if confirmation and confirmation.baseline:
        _confirm(result, compare(confirmation.baseline, confirmation))
        result.confirmed = True
    _name_sides(result)
    result.findings, result.diagnosis = explain(result), Diagnosis.of(result)
    if result.diagnosis:
        result.conclusion = result.diagnosis.conclusion.text
    elif result.searched:
        result.conclusion = trail.headline(result)
    return result


def _require_overlap(baseline: Run, target: Run) -> None:
    old, new = baseline.cases(), target.cases()
    if old and new and not share_cases(old, new):
        seen = {name: [sorted({getattr(case, name) for case in side} - {""}) for side in (old, new)] for name in CASE}
        apart = [
            f"{n} {', '.join(a[:3])} against {', '.join(b[:3])}"
            for n, (a, b) in seen.items()
            if a and b and not {*a} & {*b}
        ]
        raise PerfkitError(
            f"{baseline.name} and {target.name} have no case in common{': ' * bool(apart)}{'; '.join(apart)}. "
            "Choose two runs of the same workloads and configuration; `perfkit runs` lists them."
        )


def _drift(old: dict[Key, Level], new: dict[Key, Level]) -> dict[Case, float]:
    """How much slower the machine itself was while each case was measured."""
    probes = ((key.case, old[key].value, new[key].value) for key in new if key.metric == "probe" and key in old)
    return {case: math.log(b) - math.log(a) for case, a, b in probes if a and b and min(a, b) > 0}


def _pairs(result: Comparison, row: Row) -> list[stats.Pair]:
    def of(source: Row | None) -> dict[int, stats.Pair]:
        effects = (
            verdicts.pair_effects(source.before, source.after) if source and source.before and source.after else {}
        )
        return {process: stats.pair(list(rounds.values())) for process, rounds in effects.items()}

    if row.unit == "count" or not row.old:
        return []
    if row.metric != "speedup":
        return list(of(row).values())
    eager, compiled = of(result.sibling(row, EAGER, "latency")), of(result.sibling(row, row.backend, "latency"))
    both = [(eager[process], compiled[process]) for process in compiled if process in eager]
    return [stats.Pair(a.effect - b.effect, a.variance + b.variance) for a, b in both]


def _attribute_speedup(result: Comparison, speedup: Row, drift: float) -> None:
    """A speedup moves when either side does. Only the compiled side's move is the compiler's doing."""
    eager, compiled = result.sibling(speedup, EAGER, "latency"), result.sibling(speedup, speedup.backend, "latency")
    if not (eager and compiled) or eager.change is None or compiled.verdict == speedup.verdict:
        return
    if (drift - eager.harm) / speedup.harm > 0.5:
        direction = "faster" if speedup.verdict == "regression" else "slower"
        speedup.verdict = "inconclusive"
        speedup.flags.append(f"eager_{direction}")
        speedup.note = f"Eager got {direction} ({percent(eager.change)}), so this says nothing of {speedup.backend}."
    elif (
        compiled.verdict == "inconclusive"
        and speedup.evidence in ("samples", "history")
        and compiled.harm * math.copysign(1, speedup.harm) > math.log1p(result.thresholds.latency)
    ):
        # Eager was timed between the same blocks, so it is a better control for drift than the probe.
        assert speedup.low is not None and speedup.high is not None and compiled.change is not None
        bounds = [compiled.change, *(1 / (1 + bound) - 1 for bound in (speedup.low, speedup.high))]
        compiled.verdict, compiled.low, compiled.high = speedup.verdict, min(bounds), max(bounds)
        compiled.flags = [flag for flag in compiled.flags if flag != "usual_noise"]
        compiled.note = "Judged against eager in the same processes, since the machine drifted."


def _find_shift(result: Comparison) -> None:
    timed = result.timed()
    if result.partial or len(timed) < SHIFT_MIN_ROWS or len({row.case[:2] for row in timed}) < SHIFT_MIN_MODELS:
        return
    shift = median(row.harm for row in timed)
    if abs(shift) < math.log1p(SHIFT_MIN_SIZE):
        return
    along = sum(row.harm / shift >= 1 / 3 for row in timed)
    if along < SHIFT_SHARE * len(timed):
        return
    result.shift = math.expm1(shift)
    for row in timed:
        row.relative = math.expm1(row.harm - shift)
        worse_still = row.verdict == "regression" and row.relative > result.thresholds.latency
        if row.harm / shift > 0 and not worse_still:
            row.flags.append("common_shift")
            if row.evidence == "samples" and row.verdict in MOVED and abs(row.relative) <= result.thresholds.latency:
                row.verdict, row.note = (
                    "inconclusive",
                    "It moved with everything else. `perfkit confirm` would settle it.",
                )
    cause = (
        "it is real, as both sides shared the machine"
        if timed[0].evidence == "paired"
        else "suspect the machine or a setting"
    )
    text = f"{along} of {len(timed)} latencies moved together, by {percent(result.shift)} at the median: {cause}."
    result.warnings.append(Notice("common_shift", text))


def _name_sides(result: Comparison) -> None:
    """Flag each latency that moved as `compiled_only`, `eager_only` or `both_sides`, where the other side is known."""
    timed = result.timed()
    by_case: dict[Case, list[Row]] = {}
    for row in timed:
        by_case.setdefault(row.case, []).append(row)
    for row in (row for row in timed if row.verdict in MOVED):
        others = [other for other in by_case[row.case] if (other.backend == EAGER) != (row.backend == EAGER)]
        along = [
            o for o in others if o.verdict == row.verdict or (o.verdict == "inconclusive" and o.harm / row.harm > 0.5)
        ]
        if others:
            row.flags.append("both_sides" if along else "eager_only" if row.backend == EAGER else "compiled_only")


def flagged(result: Comparison) -> list[Row]:
    """The rows that are worth measuring again."""
    return [
        row for row in result.results if row.verdict in (*MOVED, "broke") or {"uncertain", "implausible"} & {*row.flags}
    ]


def _confirm(result: Comparison, check: Comparison) -> None:
    """Put the paired result in place of each flagged row, saying whether it bears the row out."""
    measured_as = {Case(*case): Case(*measured) for case, measured in check.target.details["confirms"]["cases"]}
    for row in flagged(result):
        again = check.by_key.get(row.key._replace(case=measured_as.get(row.case, row.case)))
        if again is None:
            continue
        claimed = row.verdict if row.verdict != "inconclusive" else MOVED[row.harm < 0]
        bounds = [math.log1p(bound) for bound in (again.low, again.high) if bound is not None and bound > -1]
        far_smaller = bool(bounds) and min(bounds) <= 0 <= max(bounds) and max(map(abs, bounds)) < abs(row.harm) / 2
        unsure = again.verdict == "inconclusive" and not far_smaller
        outcome = (
            "confirmed" if again.verdict == claimed else "confirmation_inconclusive" if unsure else "not_reproduced"
        )
        flags = [outcome, *(flag for flag in again.flags if flag not in SIDES)]
        first = f"The stored runs gave {percent(row.change)}." if row.change is not None else ""
        vars(row).update(vars(replace(again, key=row.key, flags=flags, note=f"{first} {again.note}".strip())))


def undecided(run: Run) -> set[tuple[Case, str]]:
    """The cases and metrics of an unfinished A/B run that more pairs could settle."""
    assert run.baseline
    return {(row.case, row.metric) for row in compare(run.baseline, run).having("inconclusive")}
