"""A row's verdict. `judge` is the one place where it is given: evidence in, row out, and nothing changes it later."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from perfkit.case import EAGER, Key
from perfkit.comparison import stats
from perfkit.comparison.common_shift import Shift, is_timed
from perfkit.comparison.evidence import Evidence
from perfkit.comparison.results import COMPARED, MOVED, Row
from perfkit.comparison.stats import Interval
from perfkit.metrics import is_speed
from perfkit.units import percent, show

IMPLAUSIBLE = 100  # a change by this factor is more likely a measuring fault than a result
TINY_SECONDS = 25e-6
TINY_BYTES = 2e6  # the allocator and the kernel's page counts move by this much on their own
LEAST_RESIDENT = 1e6  # bytes; a smaller figure from elsewhere is an exact count, or is not in bytes at all


class Ruling(NamedTuple):
    verdict: str
    note: str = ""
    flags: tuple[str, ...] = ()


def judge(own: Evidence, others: Mapping[Key, Evidence], shift: Shift | None, before: Row | None = None) -> Row:
    """`others` is the evidence of the whole comparison.

    Where `own` comes from a paired run that confirms the comparison, `before` is the row as it was without that run.
    """
    if own.has_values:
        own = _against_eager(own, others) or own
        ruling = _with_repeats(own, _by_values(own, others, shift))
    else:
        ruling = _by_status(own)
    if own.level.direction_assumed and ruling.verdict in MOVED:
        ruling = _of_unknown_direction(ruling)
    row = _row(own, ruling, shift)
    return _confirmed(before, row) if before else row


def _of_unknown_direction(ruling: Ruling) -> Ruling:
    """A rise is flagged, since most metrics are costs. A fall is not cleared, since this one may be a rate."""
    verdict = "regression" if ruling.verdict == "regression" else "inconclusive"
    return Ruling(verdict, "It is not known which way is better.", (*ruling.flags, "direction_assumed"))


def worth_confirming(row: Row) -> bool:
    """An absorbed slowdown is not: the baseline's build has it too, so pairing the two builds would show nothing."""
    if "absorbed" in row.flags:
        return False
    return row.verdict in (*MOVED, "broke") or "uncertain" in row.flags or "implausible" in row.flags


def _row(own: Evidence, ruling: Ruling, shift: Shift | None) -> Row:
    change = own.change
    if change is None and ruling.verdict == "unchanged" and own.old == own.new:
        change = 0.0
    low = high = None
    if own.source == "paired" and own.level.unit in ("count", "pass") and ruling.verdict in COMPARED:
        low = high = change  # counted, not estimated
    elif own.interval and (own.source in ("samples", "history") or own.pairs):
        low, high = own.interval.as_changes()
    return Row(
        own.key,
        own.before,
        own.after,
        own.old,
        own.new,
        change,
        low,
        high,
        ruling.verdict,
        own.source,
        flags=["metric_only", *ruling.flags] if own.metric_only else list(ruling.flags),
        note=ruling.note,
        relative=math.expm1(own.harm - shift.harm) if shift and is_timed(own) else None,
        pairs=own.pairs,
        forecast=own.forecast,
    )


def _by_status(own: Evidence) -> Ruling:
    """For a row that does not come down to two values."""
    before = own.before if own.before and own.before.ran else None
    after = own.after if own.after and own.after.ran else None
    if before is None or after is None:
        failing = (before or after or own.level).failed
        why_not_run = own.after.reason if own.after and not own.after.ran else ""
        return Ruling("added" if after else "removed", why_not_run, ("failing",) if failing else ())
    if not before.usable and not after.usable:
        return Ruling("still_failing", flags=("cause_changed",) if before.status != after.status else ())
    if not before.usable or not after.usable:
        return Ruling("fixed" if after.usable else "broke")
    if own.unlike == "unit":
        return Ruling("incomparable", f"The unit changed from {before.unit or 'none'} to {after.unit or 'none'}.")
    if own.unlike == "batch_size":
        note = f"The batch size went from {before.batch_size} to {after.batch_size}."
        return Ruling("incomparable", note + _time_per_sample(own), ("batch_size_changed",))
    if own.unlike == "machine":
        note = f"It ran on {before.hardware}, and then on {after.hardware}."
        return Ruling("incomparable", note, ("machine_changed",))
    if own.unlike == "compile_threads":
        note = "One run compiled on a single thread, and the other on one for each core."
        return Ruling("incomparable", note, ("compile_threads_changed",))
    return Ruling("unchanged")  # the accuracy check passed on both sides


def _time_per_sample(own: Evidence) -> str:
    assert own.before and own.after
    sizes = [int(level.batch_size) if level.batch_size.isdecimal() else 0 for level in (own.before, own.after)]
    if own.key.metric != "latency" or not (own.old and own.new and all(sizes)):
        return ""
    old, new, unit = own.old / sizes[0], own.new / sizes[1], own.level.unit
    return f" Time per sample: {show(old, unit)} to {show(new, unit)} ({percent(new / old - 1)})."


def _by_values(own: Evidence, others: Mapping[Key, Evidence], shift: Shift | None) -> Ruling:
    """The row's own evidence decides, unless something else really could explain a change of its size."""
    alone = _alone(own)
    eager_moved = _eager_explains(own, others)
    with_shift = shift is not None and _moved_with(own, alone.verdict, shift)
    flags = list(alone.flags)
    if eager_moved:
        flags += eager_moved.flags
    if with_shift:
        flags.append("common_shift")
    if own.absorbed:
        flags.append("absorbed")
    if own.key.metric == "operators" and own.old and alone.verdict == "improvement":
        return Ruling("unchanged", "More operators were captured, which is no gain in itself.", tuple(flags))
    if own.change is None or own.level.unit == "count":
        return alone._replace(flags=tuple(flags))

    gap = math.inf if own.old is None or own.new is None else abs(own.new - own.old)
    past_threshold = abs(own.harm) > math.log1p(own.threshold) and alone.verdict != "unchanged"
    is_measured = bool(own.level.hardware) or own.source == "paired"
    is_resident = is_measured or (own.old or 0) >= LEAST_RESIDENT
    if is_resident and own.level.unit == "B" and gap < TINY_BYTES and alone.verdict != "unchanged":
        return Ruling("unchanged", f"It moved by only {show(gap, 'B')}.", (*flags, "tiny"))
    if past_threshold and _is_implausible(own):
        note = f"One value moved by over {IMPLAUSIBLE}x: likely a measuring fault, such as a compilation being timed."
        return Ruling("inconclusive", note, (*flags, "implausible"))
    if eager_moved:
        verdict, note = eager_moved.verdict, eager_moved.note
    elif shift and with_shift and _shift_explains(own, alone.verdict, shift):
        verdict, note = "inconclusive", "Most other cases changed by as much. Check it with `perfkit confirm`."
    else:
        verdict, note = alone.verdict, alone.note

    if verdict == "inconclusive" and _is_not_slower(own):
        flags.append("not_slower")
        note = _not_slower_note(own)
    elif verdict == "inconclusive" and past_threshold and not eager_moved and "usual_noise" not in flags:
        flags.append("uncertain")
    if past_threshold and own.key.metric == "latency" and own.level.unit == "s" and gap < TINY_SECONDS:
        flags.append("tiny")
        note = f"The difference is {show(gap, 's')} in each call. {note}".strip()
    return Ruling(verdict, note, tuple(flags))


def _is_implausible(own: Evidence) -> bool:
    """A throughput of 0 is no slip of a timer, and neither is what was seen twice."""
    stopped = own.new == 0 and own.level.better == "higher"
    return abs(own.harm) > math.log(IMPLAUSIBLE) and not (stopped or own.repeated or own.source == "paired")


def _is_not_slower(own: Evidence) -> bool:
    """Whether a slowdown of the threshold's size is ruled out, whatever is unknown in the other direction."""
    paired_compile = own.key.metric == "compile_latency" and own.source == "paired"
    if own.interval is None or not (paired_compile or is_speed(own.key.metric, own.level.unit)):
        return False
    worst = own.interval.high if own.level.better == "lower" else -own.interval.low
    return worst <= math.log1p(own.threshold)


def _not_slower_note(own: Evidence) -> str:
    assert own.interval
    low, high = own.interval.as_changes()
    size = percent(low) if low == high else f"between {percent(low)} and {percent(high)}"
    if (high <= 0) if own.level.better == "lower" else (low >= 0):
        return f"The change is {size}, so it is not slower."
    return f"The change is {size}, so any slowdown is within the {100 * own.threshold:.3g}% threshold."


def _with_repeats(own: Evidence, ruling: Ruling) -> Ruling:
    """Repeats that failed or are blank leave the others to be judged, and are always flagged."""
    assert own.before and own.after
    if not (own.before.lost_repeats or own.after.lost_repeats):
        return ruling
    if own.before.failed_repeats or not own.after.failed_repeats:
        return ruling._replace(flags=(*ruling.flags, "lost_repeats"))
    if own.after.failed and ruling.verdict != "regression":  # its last repeat failed, so no rerun mended it
        return Ruling("broke", flags=("lost_repeats",))
    return ruling._replace(flags=(*ruling.flags, "lost_repeats", "new_failed_repeats"))


def _alone(own: Evidence) -> Ruling:
    """What the row's own values and intervals say, with no regard to any other row."""
    old, new = own.old, own.new
    if own.level.unit == "count" and old is not None and new is not None and 0 in (old, new):
        return _count_from_or_to_zero(own, old, new)
    if own.level.better == "higher" and new == 0 and old and old > 0:
        return Ruling("regression", "It fell to 0.")
    if own.level.better == "higher" and old == 0 and new and new > 0:
        return Ruling("improvement", "It was 0.")
    if own.interval is None or own.strict is None or own.change is None:
        if own.pairs:
            return Ruling("inconclusive", own.advice)
        if old is None or new is None:
            return Ruling("inconclusive", "The source gives no value.")
        if old == new:
            return Ruling("unchanged")
        return Ruling("inconclusive", "A value is zero or negative, so there is no ratio.")
    effect = math.log1p(own.change) if own.change > -1 else -math.inf
    decision = stats.decide(effect, own.interval, own.strict, own.threshold, own.least_move)
    if decision == "flat":
        return Ruling("unchanged")
    if decision == "unsure":
        usual = own.source == "history" and own.interval.low <= 0 <= own.interval.high
        return Ruling("inconclusive", own.advice, ("usual_noise",) if usual else ())
    worse = (decision == "up") == (own.level.better == "lower")
    return Ruling("regression" if worse else "improvement", own.remark)


def _count_from_or_to_zero(own: Evidence, old: float, new: float) -> Ruling:
    if old == new:
        return Ruling("unchanged")
    if own.key.metric in ("graphs", "operators"):  # fewer graphs is better, but none means that nothing is compiled
        note = "Nothing is compiled any more." if new == 0 else ""
        return Ruling("improvement" if new > old else "regression", note)
    gained = (new > old) == (own.level.better == "higher")
    return Ruling("improvement" if gained else "regression")


def _eager_explains(speedup: Evidence, others: Mapping[Key, Evidence]) -> Ruling | None:
    """A speedup moves when either side does. Only the compiled side's move is the compiler's doing."""
    if speedup.key.metric != "speedup":
        return None
    eager = others.get(Key(speedup.key.case, EAGER, "latency"))
    compiled = others.get(speedup.key._replace(metric="latency"))
    verdict = _alone(speedup).verdict
    if verdict not in MOVED or not (eager and compiled) or eager.change is None:
        return None
    if compiled.has_values and _alone(compiled).verdict == verdict:
        return None
    if not ((speedup.drift or 0.0) - eager.harm) / speedup.harm > 0.5:
        return None
    direction = "faster" if verdict == "regression" else "slower"
    note = f"Eager got {direction} ({percent(eager.change)}), so this may not be due to {speedup.key.backend}."
    return Ruling("inconclusive", note, (f"eager_{direction}",))


def _against_eager(latency: Evidence, others: Mapping[Key, Evidence]) -> Evidence | None:
    """Better evidence for a compiled latency that drift leaves open: its speedup, which is paired within processes."""
    speedup = others.get(latency.key._replace(metric="speedup")) if latency.key.metric == "latency" else None
    if not (speedup and speedup.interval and speedup.source in ("samples", "history") and latency.change is not None):
        return None
    eager = others.get(Key(latency.key.case, EAGER, "latency"))
    if not eager or eager.change is None or _alone(latency).verdict != "inconclusive":
        return None
    if _alone(speedup).verdict not in MOVED or _eager_explains(speedup, others):
        return None
    if latency.harm * math.copysign(1, speedup.harm) <= math.log1p(latency.threshold):
        return None
    interval = Interval(-speedup.interval.high, -speedup.interval.low).including(latency.harm)
    remark = "Judged against eager in the same processes, since the machine drifted."
    return replace(latency, interval=interval, strict=interval, remark=remark)


def _moved_with(own: Evidence, verdict: str, shift: Shift) -> bool:
    """False for a row that went the other way, or is worse still."""
    if not is_timed(own) or own.harm / shift.harm <= 0:
        return False
    return not (verdict == "regression" and math.expm1(own.harm - shift.harm) > own.threshold)


def _shift_explains(own: Evidence, verdict: str, shift: Shift) -> bool:
    """Two stored runs cannot tell a change in everything from a change in the machine, up to the size of a drift."""
    if own.source != "samples" or verdict not in MOVED or not shift.could_be_drift:
        return False
    return abs(math.expm1(own.harm - shift.harm)) <= own.threshold


def _confirmed(first: Row, again: Row) -> Row:
    """The paired row, saying whether it bears out the first."""
    claimed = first.verdict
    if claimed == "inconclusive" and worth_confirming(first):
        claimed = "improvement" if first.harm < 0 else "regression"
    stored = "" if first.change is None else f"The first comparison gave {percent(first.change)}."
    note = f"{stored} {again.note}".strip()
    if claimed in ("inconclusive", "unchanged"):  # there was no claim to bear out
        return replace(again, note=note)
    bounds = [math.log1p(bound) for bound in (again.low, again.high) if bound is not None and bound > -1]
    far_smaller = bool(bounds) and min(bounds) <= 0 <= max(bounds) and max(map(abs, bounds)) < abs(first.harm) / 2
    ruled_out = claimed == "regression" and "not_slower" in again.flags
    if again.verdict == claimed:
        outcome = "confirmed"
    elif again.verdict == "inconclusive" and not (far_smaller or ruled_out):
        outcome = "confirmation_inconclusive"
    else:
        outcome = "not_reproduced"
    return replace(again, flags=[outcome, *again.flags], note=note)
