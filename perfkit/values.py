"""From samples to values. Comparisons, summaries and histories all take theirs from here."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from statistics import median
from typing import TYPE_CHECKING, Any

import pandas as pd

from perfkit.case import CASE, EAGER, KEY, Case, Key
from perfkit.metrics import ABSENT, DECISIVE, DIAGNOSTICS, NO_VALUE, OK, SKIPPED, metric_info
from perfkit.privacy import without_folders

if TYPE_CHECKING:
    from perfkit.records import Run

_LARGE = 10_000  # rows
BLANK = "blank"  # among lost repeats
# A run's fingerprint holds its reasons, so these two are stored as they always were.
_PLAINER = {
    "the harness wrote zeros and no cause": "unknown (its row in the results is all zeros)",
    "the report gives zeros": "unknown (its row in the report is all zeros)",
}
_FACTS = ["status", "reason", "log", "batch_size", "unit", "better", "label", "change", "hardware"]


@dataclass(slots=True)
class Level:
    """One result of one run, with its samples: one side of a comparison's row."""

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
    lost_repeats: list[str] = field(default_factory=list)  # the statuses of those that gave no value, where others did
    direction_assumed: bool = False  # nothing says which way is better

    _medians: dict[int, float] | None = field(default=None, init=False, repr=False, compare=False)

    @property
    def by_process(self) -> dict[int, float]:
        if self._medians is None:
            self._medians = {process: median(rounds.values()) for process, rounds in self.samples.items()}
        return self._medians

    @property
    def value(self) -> float | None:
        """The median of the processes' medians."""
        if len(self.samples) == 1:
            (rounds,) = self.samples.values()
            return median(rounds.values()) if len(rounds) > 1 else next(iter(rounds.values()))
        return median(self.by_process.values()) if self.samples else None

    @property
    def ran(self) -> bool:
        return self.status not in (SKIPPED, ABSENT)

    @property
    def failed(self) -> bool:
        return self.ran and self.status != OK

    @property
    def cause(self) -> str:
        """Why it failed, in the fewest words."""
        if not self.reason:
            return self.status
        if self.status in ("failed", "error"):
            return self.reason.rstrip(".")
        return f"{self.status}: {self.reason}".rstrip(".")

    @property
    def failed_repeats(self) -> list[str]:
        return [status for status in self.lost_repeats if status != BLANK]

    @property
    def usable(self) -> bool:
        """Whether it worked, if only in some repeats. One wrong output spoils them all."""
        return self.status == OK or (self.failed and bool(self.lost_repeats) and self.key.metric != "accuracy")


def keys_in(rows: pd.DataFrame) -> list[Key]:
    """The key of each row of a table."""
    cases = map(Case._make, zip(*(_cells(rows[name]) for name in CASE), strict=True))
    return list(map(Key, cases, _cells(rows["backend"]), _cells(rows["metric"])))


def _cells(column: pd.Series) -> list[Any]:
    """As `tolist`, but equal texts are one object, which a large table needs to fit in memory."""
    if len(column) < _LARGE or column.dtype.kind in "fi":
        return list(column.tolist())
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    return list(distinct.to_numpy(dtype=object)[codes])


def reduce_samples(samples: pd.DataFrame) -> dict[Key, Level]:
    """One level for each key, in the table's order.

    Of repeated results, the last that is not blank gives the status. Those that worked give the value, at the batch
    size of the last of them; a repeat that failed or is blank is listed, and discards nothing.
    """
    columns = {name: _cells(samples[name]) for name in [*_FACTS, "process", "round", "value"]}
    keys = keys_in(samples)
    rows_of: dict[Key, list[int]] = {}
    is_plain = (samples["status"] == OK) & (samples["value"].abs() < math.inf) & (samples["better"] != "")
    is_plain &= (samples["reason"] == "") & (samples["log"] == "") & ~samples.duplicated(KEY, keep=False)
    levels: dict[Key, Any] = dict.fromkeys(keys)  # in the table's order
    rows = zip(keys, is_plain.tolist(), zip(*columns.values(), strict=True), strict=True)
    for row, (key, plain, (*facts, process, number, value)) in enumerate(rows):
        if plain:  # one value that worked, as most of a large table is
            levels[key] = Level(key, *facts, samples={process: {number: value}})  # type: ignore[misc]
        else:
            rows_of.setdefault(key, []).append(row)
    for key, own in rows_of.items():
        levels[key] = _reduce_repeats(key, own, columns)
    return levels


def _reduce_repeats(key: Key, rows: list[int], columns: dict[str, list[Any]]) -> Level:
    statuses, reasons, sizes, values = (columns[name] for name in ("status", "reason", "batch_size", "value"))
    worked = [row for row in rows if statuses[row] == OK and math.isfinite(values[row])]
    last = rows[-1]
    lost = []
    if worked and len(worked) < len(rows):
        blank = {row for row in rows if not math.isfinite(values[row]) and _is_blank(statuses[row], reasons[row])}
        last = next(row for row in reversed(rows) if row not in blank)
        lost = [BLANK if row in blank else statuses[row] for row in rows]
    level = Level(key, *(columns[name][last] for name in _FACTS))
    if not level.better:
        level.better, level.direction_assumed = "lower", key.metric not in DIAGNOSTICS
    if level.reason or level.log:  # these are shown and shared; the samples keep the whole text
        level.reason = without_folders(_PLAINER.get(level.reason, level.reason))
        level.log = without_folders(level.log)
    level.lost_repeats = [status for status in lost if status not in (OK, SKIPPED, ABSENT)]
    counted = worked or [row for row in rows if statuses[row] == level.status and math.isfinite(values[row])]
    if worked:
        level.batch_size = sizes[worked[-1]]
    for row in counted:
        if sizes[row] == level.batch_size:
            rounds = level.samples.setdefault(columns["process"][row], {})
            number = columns["round"][row]
            if number in rounds:  # a table that does not number its repeats
                number = next(reversed(rounds)) + 1
            rounds[number] = values[row]
    return level


def _is_blank(status: str, reason: str) -> bool:
    return status == OK or reason == NO_VALUE


def reduce_run(run: Run) -> dict[Key, Level]:
    """The dynamo harness writes one line for eager and a backend together, and its reader gives a failure to both.

    Such a line says nothing of eager, unless its status does.
    """
    levels = reduce_samples(run.samples)
    if run.kind != "inductor" or run.origin != "imported":
        return levels
    for key, level in list(levels.items()):
        if key.metric == "speedup" and level.failed and not re.search("eager|load", level.status):
            eager = levels.get(Key(key.case, EAGER, "latency"))
            if eager and not eager.usable and (eager.status, eager.reason) == (level.status, level.reason):
                del levels[eager.key]
    return levels


def levels_of(run: Run) -> dict[Key, Level]:
    """The run's levels, with the speedups that its latencies imply, and each failure in the metrics that it spoils."""
    levels = reduce_run(run)
    if run.origin != "published":
        levels = _with_speedups(levels)
    failed = failures(levels)
    for key, level in levels.items():
        cause = failed.get((key.case, key.backend))
        if cause and level.status == OK and fails_with_backend(key.metric):
            levels[key] = replace(level, status=cause.status, reason=cause.reason, log=cause.log, lost_repeats=[])
    return levels


def fails_with_backend(metric: str) -> bool:
    """A backend that crashed or gave wrong outputs has failed in these metrics too, however fast it was."""
    return metric != "accuracy" and metric not in DIAGNOSTICS


def implied_speedups(keys: Iterable[Key]) -> Iterator[tuple[Key, Key]]:
    """The eager and the compiled latency, wherever there are both and no speedup is stated."""
    known = dict.fromkeys(keys)
    for key in known:
        if key.metric == "latency" and key.backend != EAGER:
            eager = Key(key.case, EAGER, "latency")
            if eager in known and Key(key.case, key.backend, "speedup") not in known:
                yield eager, key


def _with_speedups(levels: dict[Key, Level]) -> dict[Key, Level]:
    """Each stands after its compiled latency."""
    eager_of = {compiled: levels[eager] for eager, compiled in implied_speedups(levels)}
    complete = {}
    for key, level in levels.items():
        complete[key] = level
        if key in eager_of and (speedup := _speedup(eager_of[key], level)):
            complete[speedup.key] = speedup
    return complete


def _speedup(eager: Level, compiled: Level) -> Level | None:
    """Eager over compiled, process by process where they share processes."""
    if eager.unit != compiled.unit or not eager.value or not compiled.value:
        return None
    samples = {
        process: {0: eager.by_process[process] / time}
        for process, time in compiled.by_process.items()
        if process in eager.samples and time
    }
    return Level(
        compiled.key._replace(metric="speedup"),
        batch_size=compiled.batch_size,
        unit="x",
        better="higher",
        hardware=compiled.hardware,
        samples=samples or {0: {0: eager.value / compiled.value}},
    )


def failures(levels: dict[Key, Level]) -> dict[tuple[Case, str], Level]:
    """Each case and backend that crashed or gave wrong outputs, with the first level that says so."""
    found: dict[tuple[Case, str], Level] = {}
    for key, level in levels.items():
        if level.failed and not level.usable and key.metric in DECISIVE:
            found.setdefault((key.case, key.backend), level)
    return found


def stand_in(key: Key, cause: Level) -> Level:
    """The level of a metric that `cause` kept from being measured."""
    info = metric_info(key.metric)
    return Level(key, cause.status, cause.reason, cause.log, cause.batch_size, info.unit, info.better or "lower")
