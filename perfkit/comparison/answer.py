"""The answer: worse, not worse, or cannot tell. "Not worse" is a claim, and needs every result accounted for."""

from __future__ import annotations

from collections.abc import Iterable

import pandas as pd

from perfkit.case import EAGER
from perfkit.comparison.verdicts import COMPARED
from perfkit.grouping import first_that_holds
from perfkit.records import Notice

WORSE, NOT_WORSE, CANNOT_TELL = "worse", "not_worse", "cannot_tell"
ALARMS = ("regression", "broke")
# The warnings after which equal times clear nothing, with why.
BLOCKING = {
    "missing_cases": "a shard's cases were not measured",
    "unread_results": "some results could not be read",
    "growing": "a time keeps growing, so the two were not timed on the same work",
    "wrong_checkout": "some code was not imported from the revisions",
    "option_unused": "nothing was compiled, so the options had no effect",
}


def doubts(rows: pd.DataFrame) -> pd.Series:
    """Why each row stands in the way of `not_worse`, or empty text. A row that no rule accounts for is in doubt."""
    verdict = rows.verdict
    is_ruled_out = verdict.isin(["unchanged", "improvement"]) | rows.not_slower
    seems_no_worse = (rows.harm <= rows.limit) | ((rows.new <= 0) & (rows.better == "lower"))
    rules = [
        (verdict.isin(ALARMS), ""),  # these are not in doubt
        ((verdict == "removed") & rows.old_worked, "missing"),
        (verdict.isin(["removed", "added", "fixed", "still_failing"]), ""),  # the baseline had no result to lose
        (rows.outputs_differ, "outputs_differ"),
        (rows.new_failed_repeats, "failed_repeats"),
        (rows.direction_assumed, "direction"),
        (is_ruled_out & rows.common_shift & (rows.harm > 0), "common_shift"),
        (is_ruled_out, ""),
        (rows.is_derived, ""),  # a speedup whose latencies speak for it
        (verdict == "incomparable", "incomparable"),
        (~rows.is_timing & seems_no_worse, ""),  # compile time and memory need no proof
        (rows.implausible, "implausible"),
    ]
    return first_that_holds(rules, otherwise="unsettled")


def answer(rows: pd.DataFrame, warnings: Iterable[Notice], outage: bool) -> str:
    """The first rule that holds gives the answer."""
    rules = [
        (outage, WORSE),
        (rows.verdict.isin(ALARMS).any(), WORSE),
        ((rows.doubt != "").any(), CANNOT_TELL),
        (lack_of_results(rows, warnings), CANNOT_TELL),
    ]
    return next((outcome for holds, outcome in rules if holds), NOT_WORSE)


def lack_of_results(rows: pd.DataFrame, warnings: Iterable[Notice]) -> str:
    """Why the comparison says too little, whatever its rows say. Empty if it says enough."""
    for notice in warnings:
        if notice.code in BLOCKING:
            return BLOCKING[notice.code]
    is_tested = is_under_test(rows)
    if (is_tested & rows.verdict.isin(COMPARED) & rows.change.notna()).any():
        return ""
    if len(rows) and (rows.verdict[is_tested] == "still_failing").all():
        return "every case fails on both sides"
    return "no timing could be compared"


def is_under_test(rows: pd.DataFrame) -> pd.Series:
    """Eager is only the reference, where there are other backends."""
    is_compiled = rows.backend != EAGER
    return is_compiled | (not is_compiled.any())


def worst_of(answers: Iterable[str]) -> str:
    return min(answers, key=[WORSE, CANNOT_TELL, NOT_WORSE].index, default=NOT_WORSE)
