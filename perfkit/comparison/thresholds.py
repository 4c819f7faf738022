"""Thresholds: the smallest changes that matter. Every default is here."""

from __future__ import annotations

import math
from typing import NamedTuple

from perfkit.errors import PerfkitError
from perfkit.metrics import SCORES

PAIRED = 0.03
# For latencies that were not paired, results in an upstream format keep that upstream's rule.
UPSTREAM = {"inductor": 0.10, "torchbench": 0.07, "optim": 0.30, "blade": 0.05, "mixed": 0.10, "plain": 0.10}
BEYOND_NOISE = 0.04  # where a series' noise is known, a change beyond it counts from here
COMPILE, OPTIM_COMPILE = 0.20, 2.0
MEMORY = 0.10
COUNTS = 0.0
SCORE = 0.01  # for an accuracy in figures, which timing noise does not move
OPERATORS = 0.05  # their number drifts a little with every change to PyTorch's decompositions
STEP, COARSE_STEP = 0.03, 0.10  # in a history; the second is for compile latency and memory

Threshold = float | str | None


def fraction(given: float | str, flag: str) -> float:
    """`0.07` or `7%` as 0.07. A bare 7 could be either 7% or 700%, so it is refused."""
    text = str(given).strip()
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf or (number >= 1 and not text.endswith("%")):
        raise PerfkitError(f"{flag} cannot be {text!r}. Give a fraction such as 0.07, or a percentage such as 7%.")
    return number / 100 if text.endswith("%") else number


class Thresholds(NamedTuple):
    """The smallest change that matters, as a fraction, for each family of metrics."""

    latency: float  # also speedup, throughput and any metric that perfkit does not know
    compile: float
    memory: float
    counts: float

    def of(self, metric: str, unit: str) -> float:
        if metric == "operators" and unit != "B":
            return max(self.counts, OPERATORS)
        if SCORES.fullmatch(metric):
            return min(self.latency, SCORE)
        return float(getattr(self, family(metric, unit)))


def family(metric: str, unit: str) -> str:
    """The field of `Thresholds` that a metric is judged by."""
    if metric == "compile_latency":
        return "compile"
    if unit == "B" or metric == "compression_ratio":
        return "memory"
    return "counts" if unit == "count" else "latency"


def is_timing(metric: str, unit: str) -> bool:
    """Whether it may be a time or a rate, under whatever name: all that `--threshold` judges, but for accuracy."""
    return family(metric, unit) == "latency" and not SCORES.fullmatch(metric)


class GivenThresholds(NamedTuple):
    """The thresholds that a user gave, as fractions and under the names of their options. The others are None."""

    threshold: float | None = None
    compile_threshold: float | None = None
    memory_threshold: float | None = None
    count_threshold: float | None = None

    @classmethod
    def parse(cls, **given: Threshold) -> GivenThresholds:
        stated = {name: value for name, value in given.items() if value is not None}
        return cls(**{name: fraction(value, "--" + name.replace("_", "-")) for name, value in stated.items()})

    def as_options(self) -> dict[str, str]:
        """What `parse` reads back, for a notebook's parameters."""
        return {name: f"{100 * value:.12g}%" for name, value in self._asdict().items() if value is not None}

    def filled(self, defaults: Thresholds) -> Thresholds:
        pairs = zip(self, defaults, strict=True)
        return Thresholds(*(default if given is None else given for given, default in pairs))


def beyond_noise(metric: str, unit: str, threshold: float, given: GivenThresholds) -> float:
    """The smallest change that counts in a series whose noise is known. `threshold` is the comparison's for it."""
    if given.threshold is None and family(metric, unit) == "latency":
        return min(threshold, BEYOND_NOISE)
    return threshold


def paired_defaults(measured_for: float | None) -> Thresholds:
    """`measured_for` is the threshold that the A/B run itself was given."""
    return Thresholds(PAIRED if measured_for is None else measured_for, COMPILE, MEMORY, COUNTS)


def unpaired_defaults(kind: str, origin: str) -> Thresholds:
    """For a run of this kind and origin. What perfkit measured itself is in no upstream's format."""
    if origin not in ("imported", "published"):
        kind = "plain"
    compile = OPTIM_COMPILE if kind == "optim" else COMPILE
    memory = UPSTREAM[kind] if kind == "torchbench" else MEMORY
    return Thresholds(UPSTREAM[kind], compile, memory, COUNTS)
