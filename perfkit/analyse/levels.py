"""Reduce a run's samples to one level for each case, backend and metric."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import median
from typing import NamedTuple

from perfkit.records import ABSENT, CASE, DIAGNOSTICS, EAGER, OK, SKIPPED, Case, Run, metric_info

DECISIVE = ("latency", "speedup", "throughput", "accuracy")  # a failure of one of these is a failure of the backend


class Key(NamedTuple):
    case: Case
    backend: str
    metric: str


@dataclass
class Level:
    """One side of a row."""

    key: Key
    status: str = OK
    reason: str = ""
    log: str = ""
    batch_size: str = ""
    unit: str = ""
    better: str = "lower"
    label: str = ""
    change: float = math.nan  # as published, where the values were not
    hardware: str = ""
    samples: dict[int, dict[int, float]] = field(default_factory=dict)  # process -> round -> value

    @cached_property
    def by_process(self) -> dict[int, float]:
        return {process: median(rounds.values()) for process, rounds in self.samples.items()}

    @cached_property
    def value(self) -> float | None:
        return median(self.by_process.values()) if self.samples else None

    @property
    def failed(self) -> bool:
        return self.status not in (OK, SKIPPED, ABSENT)


def levels(run: Run) -> dict[Key, Level]:
    """In the run's own order. Of repeated results the last gives the status and batch size; those like it count."""
    found: dict[Key, Level] = {}
    cases = map(Case._make, zip(*(run.samples[name].tolist() for name in CASE), strict=True))
    keys = map(Key, cases, run.samples["backend"].tolist(), run.samples["metric"].tolist())
    names = ["status", "reason", "log", "batch_size", "unit", "better", "label", "change", "hardware"]
    names += ["process", "round", "value"]
    rows = zip(*(run.samples[name].tolist() for name in names), strict=True)
    for key, (*facts, process, number, value) in zip(keys, rows, strict=True):
        level = found.get(key)
        if level is None or level.status != facts[0] or level.batch_size != facts[3]:
            level = found[key] = Level(key, *facts)
        if math.isfinite(value):
            level.samples.setdefault(process, {})[number] = value
    if run.origin != "published":
        found = _with_speedups(found)
    _spread_failures(found)
    return found


def _with_speedups(found: dict[Key, Level]) -> dict[Key, Level]:
    """Add eager over compiled, process by process, wherever the source has both and no speedup of its own."""
    complete = {}
    for key, level in found.items():
        complete[key] = level
        if key.metric != "latency" or key.backend == EAGER:
            continue
        eager, speedup = found.get(key._replace(backend=EAGER)), key._replace(metric="speedup")
        if eager and level.unit == eager.unit and eager.value and level.value and speedup not in found:
            both = {
                p: eager.by_process[p] / time for p, time in level.by_process.items() if p in eager.samples and time
            }
            ratios = both or {0: eager.value / level.value}
            samples = {process: {0: ratio} for process, ratio in ratios.items()}
            complete[speedup] = Level(
                speedup,
                batch_size=level.batch_size,
                unit="x",
                better="higher",
                hardware=level.hardware,
                samples=samples,
            )
    return complete


def failures(found: dict[Key, Level]) -> dict[tuple[Case, str], Level]:
    """Each case and backend that crashed or gave wrong outputs, with the level that says so."""
    return {key[:2]: level for key, level in reversed(found.items()) if level.failed and key.metric in DECISIVE}


def _spread_failures(found: dict[Key, Level]) -> None:
    """A backend that crashed or gave wrong outputs has failed in every metric, however fast it was."""
    failed = failures(found)
    for key, level in found.items():
        if (cause := failed.get(key[:2])) and level.status == OK and key.metric not in ("accuracy", *DIAGNOSTICS):
            found[key] = replace(level, status=cause.status, reason=cause.reason, log=cause.log)


def stand_in(key: Key, cause: Level) -> Level:
    """The level of a metric that `cause` kept from being measured."""
    info = metric_info(key.metric)
    return Level(key, cause.status, cause.reason, cause.log, cause.batch_size, info.unit, info.better)
