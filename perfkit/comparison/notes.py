"""A row's `note`: a sentence on why it has its verdict, or on what would settle it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import pandas as pd

from perfkit.comparison.intervals import NIGHT_MARGIN, PROBE_GAIN
from perfkit.comparison.verdicts import IMPLAUSIBLE, MOVED
from perfkit.grouping import each_row, first_that_holds
from perfkit.units import percent, percent_range, show, threshold_text

NO_MORE_PAIRS = "The noise is too large, or the change too near the threshold, for more pairs to settle it."
Note = str | Callable[[Any], str]  # the sentence, or what makes it from its row


def notes(rows: pd.DataFrame) -> pd.Series:
    """The first rule that holds gives a row its note."""
    is_open, has_moved = rows.verdict == "inconclusive", rows.verdict.isin(MOVED)
    rules: list[tuple[pd.Series, Note]] = [
        (rows.verdict == "removed", lambda row: row.new_reason),
        (~rows.both_worked, ""),
        (rows.unit_changed, lambda row: f"The unit changed from {row.old_unit or 'none'} to {row.unit or 'none'}."),
        (rows.batch_size_changed, _batch_sizes),
        (rows.machine_changed, lambda row: f"It ran on {row.old_hardware}, and then on {row.new_hardware}."),
        (rows.compile_threads_changed, "One run compiled on a single thread, and the other on one for each core."),
        (rows.outputs_differ, "The two sides return different results."),
        (rows.direction_assumed, "It is not known which way is better."),
        (rows.is_negligible & rows.tiny, lambda row: f"It moved by only {show(abs(row.new - row.old), 'B')}."),
        (rows.is_negligible, "More operators were captured, which is no gain in itself."),
        (
            rows.implausible,
            f"One value moved by over {IMPLAUSIBLE} times: likely a fault, such as a timed compilation.",
        ),
        (rows.not_slower, _not_slower),
        (rows.eager_faster, lambda row: f"Eager got faster, so this may not be due to {row.backend}."),
        (rows.eager_slower, lambda row: f"Eager got slower, so this may not be due to {row.backend}."),
        (rows.could_be_drift, "Most other cases changed by as much. A paired run would settle it."),
        (has_moved & rows.metric.isin(["graphs", "operators"]) & (rows.new == 0), "Nothing is compiled any more."),
        (has_moved & (rows.slow_since != ""), lambda row: f"Compared with its value before {row.slow_since}."),
        (has_moved & rows.against_eager, "Judged against eager in the same processes, since the machine drifted."),
        (~is_open, ""),
        (rows.pairs == 1, "One pair of processes is too few for a confidence interval."),
        (rows.pairs_needed.notna(), _pairs_needed),
        (rows.pairs > 1, NO_MORE_PAIRS),
        (rows.change.isna() & (rows.old.isna() | rows.new.isna()), "The source gives no value."),
        (rows.most_harm.isna(), "A value is zero or negative, so there is no ratio."),
    ]
    found = first_that_holds(rules, otherwise=_unpaired).astype(object)
    is_made = found.map(callable).astype(bool)
    if is_made.any():
        found[is_made] = [note(row) for note, row in zip(found[is_made], each_row(rows[is_made]), strict=True)]
    return found.astype(str)


def _batch_sizes(row: Any) -> str:
    text = f"The batch size went from {row.old_batch_size} to {row.new_batch_size}."
    sizes = [int(size) if size.isdecimal() else 0 for size in (row.old_batch_size, row.new_batch_size)]
    if row.metric != "latency" or not (row.old > 0 and row.new > 0 and all(sizes)):
        return text
    old, new = row.old / sizes[0], row.new / sizes[1]
    return f"{text} Time per sample: {show(old, row.unit)} to {show(new, row.unit)} ({percent(new / old - 1)})."


def _not_slower(row: Any) -> str:
    size = percent_range(row.low, row.high) if row.has_interval else percent(row.change)
    if row.most_harm <= 0:
        return f"The change is {size}, so it is not slower."
    return f"The change is {size}, so any slowdown is within the {threshold_text(row.threshold)} threshold."


def _pairs_needed(row: Any) -> str:
    return f"It has {row.pairs} pairs of processes; about {row.pairs_needed:.0f} would settle it."


def _unpaired(row: Any) -> str:
    said = []
    if row.new_steady_repeats < row.new_repeats:
        said.append(f"One of its {row.new_repeats:.0f} repeats is far worse than the others.")
    if row.noise > 0:
        said.append(f"Its noise over earlier runs is ±{math.expm1(2 * row.noise):.1%}.")
    if row.unit == "s" and PROBE_GAIN * abs(row.drift) > NIGHT_MARGIN:
        said.append(f"The machine's own speed moved by {percent(math.expm1(row.drift))}.")
    return " ".join([*said, "A paired run would settle it."])
