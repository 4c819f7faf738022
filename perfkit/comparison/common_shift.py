"""A common shift: nearly all latencies of a comparison moved the same way."""

from __future__ import annotations

import math
from collections.abc import Iterable
from statistics import median
from typing import NamedTuple

from perfkit.comparison.evidence import Evidence
from perfkit.records import Notice
from perfkit.units import percent

SHARE = 0.8  # of the latencies, each by at least a third of their median move
LEAST_ROWS, LEAST_MODELS, LEAST_SIZE = 6, 3, 0.05
MOST_DRIFT = 0.5  # the largest change in everything that a machine is taken to cause by itself


class Shift(NamedTuple):
    harm: float  # the logarithm of how many times slower the median latency got
    along: int  # how many latencies moved with it
    of: int
    paired: bool

    @property
    def change(self) -> float:
        return math.expm1(self.harm)

    @property
    def could_be_drift(self) -> bool:
        return not self.paired and abs(self.harm) <= math.log1p(MOST_DRIFT)

    def notice(self) -> Notice:
        if self.paired:
            cause = "it is not machine drift, as both sides took turns on one machine"
        elif self.could_be_drift:
            cause = "suspect the machine or a setting"
        else:
            cause = "that is too large for machine drift, so look for one cause in the build or a setting"
        text = f"{self.along} of {self.of} latencies moved together, by {percent(self.change)} at the median: {cause}."
        return Notice("common_shift", text)


def is_timed(row: Evidence) -> bool:
    """Whether it is a latency with a ratio."""
    return row.key.metric == "latency" and row.has_values and row.change is not None and math.isfinite(row.harm)


def find_shift(rows: Iterable[Evidence]) -> Shift | None:
    timed = [row for row in rows if is_timed(row)]
    models = {(row.key.case.suite, row.key.case.model) for row in timed}
    if len(timed) < LEAST_ROWS or len(models) < LEAST_MODELS:
        return None
    harm = median(row.harm for row in timed)
    if abs(harm) < math.log1p(LEAST_SIZE):
        return None
    along = sum(row.harm / harm >= 1 / 3 for row in timed)
    if along < SHARE * len(timed):
        return None
    return Shift(harm, along, len(timed), sum(row.source == "paired" for row in timed) > len(timed) / 2)
