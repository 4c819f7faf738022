"""The answer of a comparison: worse, not worse, or cannot tell. "Not worse" is a claim, and needs evidence too."""

from __future__ import annotations

import math

from perfkit.case import EAGER
from perfkit.comparison.results import COMPARED, Comparison, Row
from perfkit.metrics import is_speed
from perfkit.units import count

WORSE, NOT_WORSE, CANNOT_TELL = "worse", "not_worse", "cannot_tell"
# The warnings after which equal times clear nothing.
MISLEADING = {
    "growing": "a time keeps growing, so the two were not timed on the same work",
    "wrong_checkout": "some code was not imported from the revisions",
    "option_unused": "nothing was compiled, so the options had no effect",
}


def answer_of(result: Comparison) -> str:
    if result.regressed:
        return WORSE
    return CANNOT_TELL if lack_of_results(result) or open_rows(result) else NOT_WORSE


def lack_of_results(result: Comparison) -> str:
    """Why the comparison says too little, whatever its rows say. Empty if it says enough."""
    tested = [row for row in result.results if row.backend != EAGER] or result.results  # eager is only the reference
    gone = gone_models(result)
    models = {row.model for row in result.results if row.before} if gone else set()
    if not result.partial and len(gone) > len(models) / 2:
        return f"results are missing for {len(gone)} of {count(len(models), 'model')}"
    if any(notice.code == "missing_cases" for notice in result.warnings):
        return "a shard's cases were not measured"
    for notice in result.warnings:
        if notice.code in MISLEADING:
            return MISLEADING[notice.code]
    if any(_compared(row) for row in tested):
        return ""
    if tested and all(row.verdict == "still_failing" for row in tested):
        return "every case fails on both sides"
    return "no timing could be compared"


def gone_models(result: Comparison) -> set[tuple[str, str]]:
    return {row.model for row in result.results if row.verdict == "removed" and "metric_only" not in row.flags}


def _compared(row: Row) -> bool:
    return row.verdict in COMPARED and row.change is not None


def open_rows(result: Comparison) -> list[Row]:
    """The rows that may be worse, and so keep the answer from being `not_worse`."""
    renamed = _maybe_renamed(result)
    return [
        row for row in result.results if _is_open(row, result) or (row.verdict == "removed" and row.model in renamed)
    ]


def _maybe_renamed(result: Comparison) -> set[tuple[str, str]]:
    """The models that gained a case and whose variants changed. One that went may be there under a new name."""
    if result.target.origin != "imported" or result.target.kind == "optim":
        return set()
    rows = result.having("added", "removed")
    gained = {row.model for row in rows if row.verdict == "added" and "metric_only" not in row.flags}
    return gained & {row.model for row in rows if row.case.variant}


def is_timing(row: Row, result: Comparison) -> bool:
    """A latency or a throughput. A speedup counts where it is all that the source gives."""
    if row.metric == "speedup":
        return result.sibling(row, row.backend, "latency") is None
    return is_speed(row.metric, row.unit)


def _is_open(row: Row, result: Comparison) -> bool:
    if "new_failed_repeats" in row.flags or "direction_assumed" in row.flags:
        return True
    if row.verdict == "removed":
        return "metric_only" in row.flags and is_speed(row.metric, row.unit)
    if row.verdict not in ("inconclusive", "incomparable") or "not_slower" in row.flags:
        return False
    if is_timing(row, result):
        return True
    if row.metric == "speedup":  # it only repeats its two latencies
        return False
    return row.harm > math.log1p(result.thresholds.of(row.metric, row.unit))


def worst_possible(row: Row) -> float:
    """The far end of the row's interval, as the fraction by which it may be worse. Infinite if it has no interval."""
    if row.low is None or row.high is None or row.verdict != "inconclusive":
        return math.inf
    if row.level.better == "lower":
        return row.high
    return 1 / (1 + row.low) - 1 if row.low > -1 else math.inf
