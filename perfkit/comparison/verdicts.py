"""From changes with their intervals to verdicts. `verdicts` is the table of rules, and the rest serves it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pandas as pd

from perfkit.case import EAGER
from perfkit.comparison.common_causes import LEAST_SHIFT, MOST_DRIFT, common_shift
from perfkit.comparison.intervals import is_eagers_doing, proven_moves
from perfkit.comparison.joining import sign_of
from perfkit.grouping import first_that_holds, group_numbers, with_columns

MOVED = ("regression", "improvement")
COMPARED = (*MOVED, "unchanged", "inconclusive")
# The columns that hold True or False, and whose names make up a row's `flags`. docs/comparing.md explains them.
FLAGS = [
    "confirmed", "not_reproduced", "confirmation_inconclusive", "metric_only", "failing", "cause_changed",
    "batch_size_changed", "machine_changed", "compile_threads_changed", "outputs_differ", "usual_noise", "eager_faster",
    "eager_slower", "common_shift", "absorbed", "implausible", "not_slower", "uncertain", "tiny", "lost_repeats",
    "new_failed_repeats", "direction_assumed", "compiled_only", "eager_only", "both_sides",
]  # fmt: skip

# Rows that share these columns can have a common shift of their own, whatever the other rows do.
ALIKE = (["backend"], ["backend", "metric", "suite", "mode", "device", "dtype", "threads"])
IMPLAUSIBLE = 100  # a change by this factor is more likely a measuring fault than a result
TINY_SECONDS = 25e-6
TINY_BYTES = 2e6  # the allocator and the kernel's page counts move by this much on their own
LEAST_RESIDENT = 1e6  # bytes; a smaller figure from elsewhere is an exact count, or is not in bytes at all
LARGEST_HARM = 100  # keeps the end of an interval finite


def verdicts(rows: pd.DataFrame) -> pd.Series:
    """The first rule that holds gives a row its verdict."""
    is_worse, is_better = rows.move > 0, rows.move < 0
    rules = [
        (~rows.new_ran, "removed"),
        (~rows.old_ran, "added"),
        (~rows.old_worked & ~rows.new_worked, "still_failing"),
        (~rows.old_worked, "fixed"),
        (~rows.new_worked, "broke"),
        (~rows.is_comparable, "incomparable"),
        (rows.new_failed & rows.new_failed_repeats & ~is_worse, "broke"),  # its last repeat failed: no rerun mended it
        (rows.is_negligible, "unchanged"),
        (rows.implausible, "inconclusive"),
        (rows.eager_faster | rows.eager_slower, "inconclusive"),
        (rows.could_be_drift, "inconclusive"),
        (is_worse, "regression"),
        (is_better & rows.outputs_differ, "incomparable"),  # it may be faster because it does something else
        (is_better & rows.direction_unknown, "inconclusive"),  # it may be a rate, whose fall is no gain
        (is_better, "improvement"),
        (_is_flat(rows), "unchanged"),
    ]
    return first_that_holds(rules, otherwise="inconclusive")


def judged(rows: pd.DataFrame, partial: bool = False) -> pd.DataFrame:
    """The rows with their `verdict`, their flags, and `low` and `high`.

    A `partial` run lists only the rows that its source flagged, so it cannot show a common shift.
    """
    rows = rows.assign(move=proven_moves(rows))
    rows = with_columns(rows, **_faults(rows), **_shifts(rows, partial))
    rows["verdict"] = verdicts(rows)
    return _with_flags(rows)


def _is_flat(rows: pd.DataFrame) -> pd.Series:
    """Whether the interval rules out a change of the threshold's size, either way."""
    return (rows.least_harm >= -rows.limit) & (rows.most_harm <= rows.limit)


def _faults(rows: pd.DataFrame) -> dict[str, pd.Series]:
    """What in a row itself, or in its case, could make it seem to have moved."""
    has_moved = rows.is_comparable & ((rows.move != 0) | ~_is_flat(rows))
    is_past_limit = has_moved & (rows.harm.abs() > rows.limit) & (rows.unit != "count")

    gap = (rows.new - rows.old).abs()
    is_resident = (rows.new_hardware != "") | (rows.evidence == "paired") | (rows.old >= LEAST_RESIDENT)
    few_bytes = has_moved & is_resident & (rows.unit == "B") & (gap < TINY_BYTES)
    few_seconds = is_past_limit & (rows.metric == "latency") & (rows.unit == "s") & (gap < TINY_SECONDS)
    more_operators = (rows.metric == "operators") & (rows.old > 0) & (rows.move < 0)  # which is no gain in itself

    seen_twice = (rows.new_repeats > 2) | ((rows.new_repeats == 2) & (rows.new_log_spread < rows.harm.abs() / 3))
    is_credible = seen_twice | rows.seen_before | (rows.evidence == "paired") | few_bytes
    is_credible |= (rows.better == "higher") & (rows.old * rows.new == 0)  # a throughput of 0 is no slip of a timer

    by_eager = is_eagers_doing(rows, rows.move)
    return {
        "is_past_limit": is_past_limit,
        "is_negligible": few_bytes | more_operators,
        "tiny": few_bytes | few_seconds,
        "implausible": is_past_limit & (rows.harm.abs() > math.log(IMPLAUSIBLE)) & ~is_credible,
        "eager_faster": by_eager & (rows.move > 0),
        "eager_slower": by_eager & (rows.move < 0),
        "lost_repeats": rows.is_comparable & (rows.old_lost + rows.new_lost > 0),
        "new_failed_repeats": rows.is_comparable & _fails_more_often(rows),
    }


def _fails_more_often(rows: pd.DataFrame) -> pd.Series:
    """Whether more of the target's repeats failed than of the baseline's. Blank ones count once they are half."""
    loses_more = rows.new_lost * rows.old_repeats > rows.old_lost * rows.new_repeats
    has_failures = rows.new_lost_to != ""
    return (has_failures & (rows.old_lost_to == "")) | (
        loses_more & (has_failures | (rows.new_lost >= rows.new_repeats))
    )


def _shifts(rows: pd.DataFrame, partial: bool) -> dict[str, Any]:
    """Each row's part in a common shift: that of all timings, or one for the worse among rows that are alike."""
    is_timed = rows.is_timing & rows.is_comparable & np.isfinite(rows.harm) & (not partial)
    timed = pd.DataFrame({"model": group_numbers(rows, ["suite", "model"]), "harm": rows.harm})[is_timed]
    shift = _shift_of(timed)
    relative = (rows.harm - shift).where(is_timed & (shift != 0))
    is_along = is_timed & (rows.harm * shift > 0)

    # Two stored runs cannot tell a change in everything from a change in the machine, up to the size of a drift.
    could_be_drift = is_along & (rows.move != 0) & (rows.evidence == "samples") & (relative.abs() <= rows.limit)
    could_be_drift &= abs(shift) <= math.log1p(MOST_DRIFT)
    has_own_cause = (rows.move > 0) & ~could_be_drift & ((relative > rows.limit) | (shift <= rows.limit))
    is_along &= ~has_own_cause

    for columns in ALIKE:
        group = group_numbers(rows, columns)[is_timed]
        is_suspect = timed.harm.groupby(group).transform("median") > math.log1p(LEAST_SHIFT)
        slower = [number for number, own in timed[is_suspect].groupby(group) if _shift_of(own) > 0]
        is_along |= rows.index.isin(group.index[group.isin(slower)]) & (rows.harm > 0) & (rows.move == 0)
    return {
        "shift_of_all": math.expm1(shift),
        "relative": np.expm1(sign_of(rows) * relative),
        "common_shift": is_along,
        "could_be_drift": could_be_drift,
    }


def _shift_of(timed: pd.DataFrame) -> float:
    return common_shift(timed.harm, models=timed.model.nunique())


def shift_in(rows: pd.DataFrame) -> float:
    """The change in time that nearly all of a comparison's rows share, if some of these take part in it. Else 0."""
    return float(rows.shift_of_all.iloc[0]) if rows.common_shift.any() else 0.0


def _with_flags(rows: pd.DataFrame) -> pd.DataFrame:
    """The flags that qualify a verdict, and play no part in it."""
    verdict = rows.verdict
    is_open = (verdict == "inconclusive") & ~rows.implausible
    can_rule_out = rows.is_timing | ((rows.metric == "compile_latency") & (rows.evidence == "paired"))
    not_slower = is_open & can_rule_out & (rows.most_harm <= rows.limit)
    usual_noise = is_open & (rows.evidence == "history") & (rows.least_harm <= 0) & (rows.most_harm >= 0)
    is_explained = not_slower | usual_noise | rows.eager_faster | rows.eager_slower
    direction_assumed = rows.direction_unknown & verdict.isin([*MOVED, "inconclusive"])
    direction_assumed &= (rows.move != 0) | rows.is_past_limit
    latest_failed = rows.new_failed | (rows.old_failed & ~rows.new_ran)
    is_one_sided = verdict.isin(["added", "removed"])
    backend_ran = [rows.backend_id.isin(rows.backend_id[ran]) for ran in (rows.old_ran, rows.new_ran)]
    return with_columns(
        rows,
        not_slower=not_slower & ~direction_assumed,
        usual_noise=usual_noise,
        uncertain=is_open & rows.is_past_limit & ~is_explained & ~(direction_assumed & (rows.move != 0)),
        direction_assumed=direction_assumed,
        failing=is_one_sided & latest_failed,
        metric_only=is_one_sided & ~latest_failed & backend_ran[0] & backend_ran[1],
        cause_changed=(verdict == "still_failing") & (rows.old_status != rows.new_status),
        **_which_side_moved(rows),
        **_ends(rows),
    )


def _which_side_moved(rows: pd.DataFrame) -> dict[str, pd.Series]:
    """For a latency that moved: whether the other side of its case, eager or compiled, moved with it."""
    is_latency = (rows.metric == "latency") & rows.verdict.isin(COMPARED) & np.isfinite(rows.harm)
    is_eager = rows.backend == EAGER
    latencies = pd.DataFrame(
        {"case_id": rows.case_id, "is_eager": is_eager, "verdict": rows.verdict, "harm": rows.harm}
    )
    latencies = latencies[is_latency]
    moved = latencies[latencies.verdict.isin(MOVED)].reset_index(names="row")
    pairs = moved.merge(latencies, on="case_id", suffixes=("", "_other"))
    pairs = pairs[pairs.is_eager != pairs.is_eager_other]
    leans_alike = (pairs.verdict_other == "inconclusive") & (pairs.harm_other / pairs.harm > 1 / 2)
    together = rows.index.isin(pairs.row[(pairs.verdict_other == pairs.verdict) | leans_alike])
    alone = rows.index.isin(pairs.row) & ~together
    return {"both_sides": together, "eager_only": alone & is_eager, "compiled_only": alone & ~is_eager}


def _ends(rows: pd.DataFrame) -> dict[str, pd.Series]:
    """The interval as changes, `low` and `high`. One number against one has none, but a paired count is exact."""
    ends = [np.expm1((sign_of(rows) * end).clip(upper=LARGEST_HARM)) for end in (rows.least_harm, rows.most_harm)]
    exact = rows.change.where((rows.evidence == "paired") & rows.unit.isin(["count", "pass"]) & rows.is_comparable)
    return {
        "low": np.minimum(*ends).where(rows.has_interval, exact),
        "high": np.maximum(*ends).where(rows.has_interval, exact),
    }
