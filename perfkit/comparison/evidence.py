"""What the two sides of a row say of its change: an estimate and its intervals, from the best source there is.

The sources, best first, are `paired`, `history`, `samples` and `threshold`. docs/statistics.md explains them.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from perfkit.case import Case, Key
from perfkit.comparison import stats
from perfkit.comparison.matching import Match, match
from perfkit.comparison.paired_stats import Forecast
from perfkit.comparison.pairing import PairedChange, paired_changes
from perfkit.comparison.results import harm_of
from perfkit.comparison.stats import Interval
from perfkit.comparison.thresholds import GivenThresholds, Thresholds, beyond_noise
from perfkit.records import Run
from perfkit.units import percent
from perfkit.values import Level, levels_of

# Between two stored runs the machine drifts, and no spread within either run shows it.
NIGHT_MARGIN = 0.03  # a change must clear this too, even if the probe did not move
PROBE_GAIN = 2.0  # a workload may feel this many times what the probe felt
SINGLE_SHOT_MARGIN = 0.15  # stands in for the spread of a time that was measured once
SLOW_REPEAT = 1.5  # times the next slowest

_PAIRING = "`perfkit confirm` or `perfkit ab` would settle it."
_MORE_PAIRS = "`perfkit ab --extend` adds more."
_LONGER_RUN = "Measuring stops once every latency has a verdict; a lower --threshold makes it measure longer."


class Noise(NamedTuple):
    """What a series' earlier runs say of it."""

    spread: float  # the standard deviation of one run's logarithm
    runs: int
    nights: int = 1  # how many of them the baseline is the median of


class SettledLevel(NamedTuple):
    """The level that a series left, in a slowdown that has lasted."""

    value: float
    interval: Interval  # of tonight's effect against it
    since: str  # the date of the first slow run


@dataclass(frozen=True)
class Past:
    """What the runs before the target say of its series."""

    noise: Mapping[Key, Noise] = field(default_factory=dict)
    previous: Mapping[Key, float] = field(default_factory=dict)  # the values of the run just before
    settled: Mapping[Key, SettledLevel] = field(default_factory=dict)  # where one stands in for the baseline


@dataclass(slots=True)
class Evidence:
    """One row before its verdict. Intervals are of the logarithm of new over old, and None where there is no ratio."""

    key: Key
    before: Level | None  # None if that run has no such result
    after: Level | None
    level: Level  # the later of the two that there is
    metric_only: bool
    threshold: float  # a change of this size must be ruled out for `unchanged`
    least_move: float  # and one of this size shown for a regression or an improvement
    source: str
    drift: float | None = None  # the effect on the machine's speed probe, if both runs have one
    old: float | None = None
    new: float | None = None
    change: float | None = None
    unlike: str = ""  # what keeps the two values from being compared: unit, batch_size, machine or compile_threads
    interval: Interval | None = None  # 95%
    strict: Interval | None = None  # with every allowance against a false alarm
    pairs: list[float] = field(default_factory=list)  # the change in each pair of processes
    forecast: Forecast | None = None  # for a row of two or more pairs
    advice: str = ""  # what it would take to settle the row
    repeated: bool = False  # the target's value was seen more than once
    absorbed: bool = False  # the baseline has the slowdown too, so `old` is the series' settled level
    remark: str = ""  # how it was judged, if not in the usual way

    @property
    def has_values(self) -> bool:
        """Whether both sides worked, and are measurements of the same thing."""
        before, after = self.before, self.after
        if not (before and after and before.usable and after.usable):
            return False
        return not self.unlike and not (self.key.metric == "accuracy" and self.level.unit == "pass")

    @property
    def harm(self) -> float:
        return harm_of(self.change, self.level.better)


def gather(
    baseline: Run, target: Run, thresholds: Thresholds, given: GivenThresholds, past: Past
) -> dict[Key, Evidence]:
    """The evidence for each row."""
    paired = target.baseline is baseline and target.origin == "paired"
    shards = target.details.shard.of if target.details.shard else 1
    rows = weigh(levels_of(baseline), levels_of(target), thresholds, given, past, paired, shards)
    stated = [*target.details.source_text.margins, *baseline.details.source_text.margins]
    margins = {(model, metric): margin for model, metric, margin in stated if given.threshold is None}
    for key, row in rows.items() if margins else ():
        if (margin := margins.get((key.case.model, key.metric))) is not None:
            rows[key] = replace(row, threshold=margin, least_move=margin)
    if _compiled_differently(baseline, target):
        for key, row in rows.items():
            if key.metric == "compile_latency" and row.has_values:
                rows[key] = replace(row, unlike="compile_threads", interval=None, strict=None)
    return rows


def weigh(
    old: dict[Key, Level],
    new: dict[Key, Level],
    thresholds: Thresholds,
    given: GivenThresholds,
    past: Past,
    paired: bool,
    shards: int = 1,
) -> dict[Key, Evidence]:
    """The same from the two runs' levels. A run that is one of several `shards` allows for the rows of the others."""
    drift = {} if paired else _probe_drift(old, new)
    mixed = any(len({level.hardware for level in side.values()} - {""}) > 1 for side in (old, new))
    source = "paired" if paired else "threshold"
    rows = {one.key: _as_read(one, thresholds, source, drift.get(one.key.case), mixed) for one in match(old, new)}
    valued = [row for row in rows.values() if row.has_values]
    pairs = {}
    if paired:
        estimated = [row.key for row in valued if row.level.unit != "count" and row.old]
        pairs = paired_changes(estimated, old, new, shards)
    weighed = {}
    for row in valued:
        own = row.level.key
        row.repeated = _is_repeated(row, past.previous.get(own))
        if row.key in pairs:
            weighed[row.key] = _from_pairs(row, pairs[row.key])
        elif own in past.settled:
            weighed[row.key] = _from_settled_level(row, past.settled[own], given)
        elif row.change is None or row.change <= -1:
            continue
        elif own in past.noise and row.level.unit != "count":
            weighed[row.key] = _from_history(row, past.noise[own], len(past.noise), given)
        else:
            weighed[row.key] = _from_samples(row)
    return rows | weighed


def _compiled_differently(baseline: Run, target: Run) -> bool:
    both_measured = baseline.details.measurement is not None and target.details.measurement is not None
    return both_measured and baseline.compiled_serially != target.compiled_serially


def _is_repeated(row: Evidence, previous: float | None) -> bool:
    """Whether most of the change shows in two or more of the target's repeats, or in the run before it too."""
    if not (row.old and row.new and row.after) or min(row.old, row.new) <= 0:
        return False
    if previous is None and len(row.after.samples) < 2:
        return False
    old = math.log(row.old)
    effect = math.log(row.new) - old
    seen = [math.log(value) - old for value in [*row.after.by_process.values(), previous] if value and value > 0]
    return sum(1 for own in seen if own * effect > effect**2 / 2) > 1


def _probe_drift(old: dict[Key, Level], new: dict[Key, Level]) -> dict[Case, float]:
    """How much slower the machine itself was while each case was measured."""
    probes = ((key.case, old[key].value, new[key].value) for key in new if key.metric == "probe" and key in old)
    return {case: math.log(b) - math.log(a) for case, a, b in probes if a and b and min(a, b) > 0}


def _as_read(matched: Match, thresholds: Thresholds, source: str, drift: float | None, mixed: bool) -> Evidence:
    """`mixed` says that a run spans several kinds of machine, so that no warning on the whole speaks for this row."""
    key, before, after, metric_only = matched
    level = after or before
    assert level
    old = before.value if before and before.ran else None
    new = after.value if after and after.ran else None
    change, unlike = None, ""
    if before and after and before.usable and after.usable:
        if key.metric == "accuracy" and level.unit == "pass":
            change = 0.0
        else:
            unlike = _unlike(before, after, mixed)
            change = None if unlike == "unit" else _change(old, new, after.change)
    threshold = thresholds.of(key.metric, level.unit)
    return Evidence(
        key, before, after, level, metric_only, threshold, threshold, source, drift, old, new, change, unlike
    )


def _change(old: float | None, new: float | None, published: float) -> float | None:
    if not math.isnan(published):
        return published
    if old is not None and new is not None and old > 0 and new >= 0 and math.isfinite(new / old):
        return new / old - 1
    return None


def _unlike(before: Level, after: Level, mixed: bool) -> str:
    if before.unit.lower() != after.unit.lower():
        return "unit"
    if before.batch_size and after.batch_size and before.batch_size != after.batch_size:
        return "batch_size"
    if mixed and after.unit != "count" and before.hardware and after.hardware and before.hardware != after.hardware:
        return "machine"
    return ""


def _from_samples(row: Evidence) -> Evidence:
    """Two stored runs: the spread between their processes if they have several, or else one number against one."""
    assert row.before and row.after and row.change is not None
    effect = math.log1p(row.change)
    point = Interval(effect, effect)
    row.interval = row.strict = point
    if len(row.after.samples) < 2 and row.drift is None:
        return row
    old, new = list(row.before.by_process.values()), list(row.after.by_process.values())
    estimable = row.level.unit != "count" and bool(old) and min([*old, *new]) > 0
    margin = 0.0 if row.level.unit == "B" else NIGHT_MARGIN
    explained = _explained_by_probe(row)
    advice = _PAIRING
    if row.drift and abs(explained) > margin:
        advice = f"The machine's own speed moved by {percent(math.expm1(row.drift))}. {advice}"
    # One baseline value has no spread of its own, but a target whose repeats scatter is not cleared by their median.
    only_target = len(new) >= 3 and abs(effect) <= math.log1p(row.threshold)
    if estimable and (min(len(old), len(new)) >= 2 or only_target):
        spread = stats.unpaired(_without_slow_repeat(old), _without_slow_repeat(new)).interval(stats.ALPHA)
        interval = spread.including(effect).allowing_for(explained)
        source = "paired" if row.source == "paired" else "samples"
        return replace(row, source=source, interval=interval, strict=interval.widened(margin), advice=advice)
    if estimable and row.level.unit == "s" and row.drift is not None:
        strict = point.widened(SINGLE_SHOT_MARGIN + margin).allowing_for(explained)
        return replace(row, strict=strict, advice=advice)
    return row


def _without_slow_repeat(values: list[float]) -> list[float]:
    """One repeat far slower than all the others, as a first one often is, says nothing of their spread."""
    *others, slowest = sorted(values)
    return others if len(others) >= 2 and slowest > SLOW_REPEAT * others[-1] else values


def _explained_by_probe(row: Evidence) -> float:
    return PROBE_GAIN * row.drift if row.drift and row.level.unit == "s" else 0.0


def _from_history(row: Evidence, noise: Noise, rows: int, given: GivenThresholds) -> Evidence:
    """The series' own past says what noise is. `rows` is how many could raise a false alarm in this way."""
    assert row.change is not None
    effect = math.log1p(row.change)
    estimate = stats.Estimate(effect, noise.spread * math.sqrt(1 + min(1, 1.5 / noise.nights)), noise.runs - 1)
    explained = _explained_by_probe(row)
    return replace(
        row,
        source="history",
        least_move=beyond_noise(row.key.metric, row.level.unit, row.threshold, given),
        interval=estimate.interval(stats.ALPHA).allowing_for(explained),
        strict=estimate.interval(stats.ALPHA / rows).allowing_for(explained),
        advice=f"Its noise over {noise.runs} runs is ±{math.expm1(2 * noise.spread):.1%}. {_PAIRING}",
    )


def _from_settled_level(row: Evidence, settled: SettledLevel, given: GivenThresholds) -> Evidence:
    assert row.new is not None
    return replace(
        row,
        source="history",
        old=settled.value,
        change=row.new / settled.value - 1,
        least_move=beyond_noise(row.key.metric, row.level.unit, row.threshold, given),
        interval=settled.interval,
        strict=settled.interval,
        repeated=True,
        absorbed=row.old is not None and abs(row.old - row.new) < abs(row.old - settled.value),
        remark=f"Compared with its stable value before it changed on {settled.since}.",
        advice=_PAIRING,
    )


def _from_pairs(row: Evidence, found: PairedChange) -> Evidence:
    """Both sides were alive at once."""
    assert row.old
    changes = [math.expm1(pair.effect) for pair in found.pairs]
    estimate = found.estimate
    more = _MORE_PAIRS if row.key.metric in ("latency", "compile_latency") else _LONGER_RUN
    if estimate is None:
        advice = f"One pair of processes is too few for a confidence interval. {more}"
        return replace(row, change=changes[0], new=row.old * (1 + changes[0]), pairs=changes, advice=advice)

    def settles(interval: Interval, strict: Interval) -> bool:
        decision = stats.decide(estimate.effect, interval, strict, row.threshold, row.threshold)
        within = abs(estimate.effect) <= math.log1p(row.threshold)
        return decision != "unsure" or (within and interval.high <= math.log1p(row.threshold))

    forecast = estimate.forecast(found.strict_alpha, settles)
    if forecast.pairs:
        advice = f"This result has {len(changes)} pairs of processes; about {forecast.pairs} would settle it. {more}"
    else:
        advice = (
            f"The noise is too large, or the change too near the {100 * row.threshold:.3g}% threshold, for "
            f"{stats.MOST_PAIRS} more pairs of processes to settle it. Use a quieter machine or another threshold."
        )
    change = math.expm1(estimate.effect)
    return replace(
        row,
        change=change,
        new=row.old * (1 + change),  # the pairs know the ratio far better than either side knows its level
        pairs=changes,
        interval=estimate.interval(stats.ALPHA),
        strict=estimate.interval(found.strict_alpha),
        forecast=forecast,
        advice=advice,
    )
