"""Give one row its change, interval and verdict, from the best evidence that its two levels hold."""

from __future__ import annotations

import math

from perfkit.analyse import stats
from perfkit.analyse.history import Habit
from perfkit.analyse.levels import Level
from perfkit.analyse.results import Row
from perfkit.records import ABSENT, SKIPPED
from perfkit.units import percent, show

IMPLAUSIBLE = 100  # a change by this factor is more likely a measuring fault than a result
TINY_SECONDS = 25e-6
TINY_BYTES = 2e6  # the allocator and the kernel's page counts move by this much on their own

# Between two stored runs the machine drifts, and no spread within either run shows it.
NIGHT_MARGIN = 0.03  # allowed even if the probe did not move
PROBE_GAIN = 2.0  # a workload may feel this many times what the probe felt
SINGLE_SHOT_MARGIN = 0.15  # stands in for the spread of a time that was measured once


def settle_status(row: Row, mixed: bool) -> bool:
    """Judge the row by its statuses and batch sizes. False if it comes down to the values.

    `mixed` says that a run spans several kinds of machine, so that no warning on the whole can speak for this row.
    """
    before, after = (
        None if level and level.status in (SKIPPED, ABSENT) else level for level in (row.before, row.after)
    )
    row.old, row.new = (level.value if level else None for level in (before, after))
    if before is None or after is None:
        row.verdict = "removed" if after is None else "added"
        row.flags += ["failing"] * bool((before or after or row.level).failed)
        row.note = row.after.reason if row.after and row.after.status in (SKIPPED, ABSENT) else ""
    elif before.failed or after.failed:
        row.verdict = "fixed" if not after.failed else "still_failing" if before.failed else "broke"
        row.flags += ["cause_changed"] * (row.verdict == "still_failing" and before.status != after.status)
    elif row.metric == "accuracy" and row.unit == "pass":
        row.verdict, row.change = "unchanged", 0.0
    else:
        if not math.isnan(after.change):
            row.change = after.change
        elif row.old is not None and row.new is not None and row.old > 0 and row.new >= 0:
            row.change = row.new / row.old - 1 if math.isfinite(row.new / row.old) else None
        return _settle_likeness(row, before, after, mixed)
    return True


def _settle_likeness(row: Row, before: Level, after: Level, mixed: bool) -> bool:
    if before.unit != after.unit:
        row.change, row.note = None, f"The unit changed from {before.unit or 'none'} to {after.unit or 'none'}."
    elif before.batch_size and after.batch_size and before.batch_size != after.batch_size:
        row.flags.append("batch_size_changed")
        row.note = f"The batch size went from {before.batch_size} to {after.batch_size}."
        sizes = [int(level.batch_size) if level.batch_size.isdecimal() else 0 for level in (before, after)]
        if row.metric == "latency" and row.old and row.new and all(sizes):
            old, new = row.old / sizes[0], row.new / sizes[1]
            row.note += f" Time per sample: {show(old, row.unit)} to {show(new, row.unit)} ({percent(new / old - 1)})."
    elif mixed and row.unit != "count" and before.hardware and after.hardware and before.hardware != after.hardware:
        row.flags.append("machine_changed")
        row.note = f"It ran on {before.hardware}, and then on {after.hardware}."
    else:
        return False
    row.verdict = "incomparable"
    return True


def by_threshold(row: Row, threshold: float) -> None:
    """One number against one number."""
    if row.unit == "count" and row.old is not None and row.new is not None and 0 in (row.old, row.new):
        # Fewer graphs is better, but none means that nothing is compiled.
        compiled = row.metric in ("graphs", "operators")
        gained = (row.new > row.old) == (compiled or row.level.better == "higher")
        row.verdict = "unchanged" if row.old == row.new else "improvement" if gained else "regression"
        row.change = 0.0 if row.old == row.new else row.change
        row.note = "Nothing is compiled any more." if compiled and row.old and not row.new else ""
    elif row.old is not None and row.old == row.new:
        row.verdict, row.change = "unchanged", 0.0
    elif row.change is None or row.change <= -1:
        known = row.old is not None and row.new is not None
        row.note = "A value is zero or negative, so there is no ratio." if known else "The source gives no value."
    else:
        point = stats.Interval(math.log1p(row.change), math.log1p(row.change))
        _conclude(row, stats.decide(point.low, point, point, threshold))


def by_samples(row: Row, threshold: float, drift: float | None) -> bool:
    """Two stored runs. `drift` is the effect on the speed probe, if both have one. False if there is too little."""
    assert row.before and row.after
    old, new = list(row.before.by_process.values()), list(row.after.by_process.values())
    if row.unit == "count" or row.change is None or row.change <= -1 or min([*old, *new], default=0) <= 0:
        return False
    effect, timed = math.log1p(row.change), row.unit == "s"
    if min(len(old), len(new)) >= 2:
        estimate = stats.unpaired(old, new)
        spread = estimate.interval(stats.ALPHA)
        low, high = min(spread.low, effect), max(spread.high, effect)
        row.evidence = "samples"
    elif timed and drift is not None:
        low, high = effect - SINGLE_SHOT_MARGIN, effect + SINGLE_SHOT_MARGIN
    else:
        return False
    explained = PROBE_GAIN * (drift or 0.0) if timed else 0.0
    margin = NIGHT_MARGIN if row.unit != "B" else 0.0
    interval = stats.Interval(low - margin - max(explained, 0), high + margin - min(explained, 0))
    if row.evidence == "samples":
        row.low, row.high = _changes(interval)
    _conclude(row, stats.decide(effect, interval, interval, threshold))
    if row.evidence == "threshold" and abs(effect) <= math.log1p(threshold):
        row.verdict = "unchanged"
    if row.verdict == "inconclusive":
        moved = (
            f"The machine's own speed moved by {percent(math.expm1(drift))}. "
            if drift and abs(explained) > margin
            else ""
        )
        row.note = f"{moved}`perfkit confirm` or `perfkit ab` would settle it."
    return True


def by_history(row: Row, habit: Habit, thresholds: tuple[float, float], drift: float | None, family: int) -> bool:
    """The series' own past says what noise is. `thresholds` are those for a move and for `unchanged`."""
    if row.change is None or row.change <= -1 or row.unit == "count":
        return False
    effect, (least, threshold) = math.log1p(row.change), thresholds
    estimate = stats.Estimate(effect, habit.spread * math.sqrt(1 + min(1, 1.5 / habit.nights)), habit.runs - 1)
    explained = PROBE_GAIN * (drift or 0.0) if row.unit == "s" else 0.0
    interval, strict = (
        stats.Interval(min(low, effect - explained), max(high, effect - explained))
        for low, high in (estimate.interval(stats.ALPHA), estimate.interval(stats.ALPHA / family))
    )
    row.evidence, (row.low, row.high) = "history", _changes(interval)
    decision = stats.decide(effect, interval, strict, least)
    _conclude(row, decision if decision != "unsure" else stats.decide(0.0, interval, strict, threshold))
    if row.verdict == "inconclusive":
        row.flags += ["usual_noise"] * (interval.low <= 0 <= interval.high)
        row.note = f"Its noise over {habit.runs} runs is ±{math.expm1(2 * habit.spread):.1%}. `perfkit confirm` or "
        row.note += "`perfkit ab` would settle it."
    return True


def pair_effects(before: Level, after: Level) -> dict[int, dict[int, float]]:
    """Process -> round -> the effect between the two blocks that were timed next to each other."""
    effects = {}
    for process, old in before.samples.items():
        new = after.samples.get(process, {})
        if rounds := {n: math.log(new[n] / old[n]) for n in old if n in new and old[n] > 0 and new[n] > 0}:
            effects[process] = rounds
    return effects


def by_pairs(row: Row, pairs: list[stats.Pair], threshold: float, family: int) -> None:
    """Both sides were alive at once. `family` is how many rows of the report could raise a false alarm."""
    assert row.old
    row.evidence = "paired"
    row.pairs = [math.expm1(pair.effect) for pair in pairs]
    estimate = stats.paired(pairs) if len(pairs) > 1 else None
    row.change = math.expm1(estimate.effect if estimate else pairs[0].effect)
    row.new = row.old * (1 + row.change)  # the pairs know the ratio far better than either side knows its level
    advice = {"latency": "Raise --budget (and --processes, if set).", "compile_latency": "Raise --compiles."}
    more = advice.get(row.metric, "Sampling stops with the latencies; a lower --threshold keeps it going.")
    if estimate is None:
        row.note = f"One pair of processes gives no interval. {more}"
        return
    row.low, row.high = _changes(estimate.interval(stats.sequential_alpha()))
    _conclude(row, stats.decide_paired(estimate, threshold, family))
    if row.verdict == "inconclusive":
        needed = stats.pairs_needed(estimate, threshold, family)
        row.note = (
            f"About {needed} pairs of processes would settle it; it has {len(pairs)}. {more}"
            if needed
            else f"Even {stats.LOOKS[-1]} pairs would not place it against {threshold:.0%}. "
            "Use a quieter machine or another threshold."
        )


def add_cautions(row: Row, threshold: float) -> None:
    """Flag what makes a change less, or more, than it looks."""
    if row.change is None or row.unit == "count":
        return
    gap = abs(row.new - row.old) if row.old is not None and row.new is not None else math.inf
    if row.unit == "B" and gap < TINY_BYTES and row.verdict != "unchanged":
        row.verdict, row.note = "unchanged", f"It moved by only {show(gap, 'B')}."
        row.flags.append("tiny")
    if abs(row.harm) <= math.log1p(threshold) or row.verdict == "unchanged":
        return
    if abs(row.harm) > math.log(IMPLAUSIBLE):
        row.flags.append("implausible")
        row.note = f"A change of over {IMPLAUSIBLE}x is likely a measuring fault, such as a compilation being timed."
        row.verdict = row.verdict if row.evidence == "paired" else "inconclusive"
    elif row.verdict == "inconclusive" and not {"eager_faster", "eager_slower", "usual_noise"} & {*row.flags}:
        row.flags.append("uncertain")
    if row.metric == "latency" and row.unit == "s" and gap < TINY_SECONDS:
        row.flags.append("tiny")
        row.note = f"Only {show(gap, 's')} a call. {row.note}".strip()


def _changes(interval: stats.Interval) -> tuple[float, float]:
    return math.expm1(interval.low), math.expm1(min(interval.high, 100))  # the cap keeps it finite


def _conclude(row: Row, decision: str) -> None:
    worse, better = ("up", "down") if row.level.better == "lower" else ("down", "up")
    row.verdict = {worse: "regression", better: "improvement", "flat": "unchanged", "unsure": "inconclusive"}[decision]
