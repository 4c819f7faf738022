"""A run with the stored runs before it: each series' noise, its settled level, and the night on which it got worse."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from perfkit.case import CASE, KEY, Case, Key, keys_in
from perfkit.comparison import earlier_runs, stats
from perfkit.comparison.answer import ALARMS
from perfkit.comparison.common_causes import is_outage
from perfkit.comparison.comparing import Comparison, compare_runs
from perfkit.comparison.intervals import PAST
from perfkit.comparison.joining import with_same_dimensions
from perfkit.comparison.thresholds import GivenThresholds, beyond_noise, unpaired_defaults
from perfkit.comparison.verdicts import IMPLAUSIBLE, TINY_BYTES
from perfkit.metrics import DECISIVE, is_speed
from perfkit.records import Run
from perfkit.store import Store
from perfkit.trends import noise, settled
from perfkit.trends.history import ENOUGH_RUNS, FAILED, PASSED, History
from perfkit.trends.settled import Slowdown

REMEMBERED = 30  # the most earlier runs that count
PEERS = 5  # the fewest series that say something of each other's noise
_NOTHING = 1e-30  # stands for a throughput of 0, which has no logarithm
_NOT_COMPILED = 30.0  # the harm of compiling no graph at all: worse than any number of them


class Series(NamedTuple):
    """One result that the target has, over the runs that have a value of it."""

    key: Key
    unit: str
    better: str
    batch_size: str
    hardware: str
    runs: list[int]  # places in `RecentRuns.runs`; the last is the target's
    harms: list[float]
    prior: float  # the noise of the series like it
    least: float  # the smallest harm that counts

    def harm_of(self, value: float) -> float:
        if self.unit == "count" and self.key.metric == "graphs" and value == 0:
            return _NOT_COMPILED
        harm = math.log1p(max(value, 0)) if self.unit == "count" else math.log(max(value, _NOTHING))
        return harm if self.better == "lower" else -harm

    def value_of(self, harm: float) -> float:
        logarithm = harm if self.better == "lower" else -harm
        if self.unit == "count":
            return 0.0 if harm > _NOT_COMPILED / 2 else float(round(math.expm1(logarithm)))
        return math.exp(logarithm) if logarithm > math.log(2 * _NOTHING) else 0.0

    def scatter(self, split: int = 0) -> settled.Scatter:
        return settled.scatter_of(self.harms, self.prior, split)


class RecentRuns:
    def __init__(self, target: Run, store: Store, given: GivenThresholds) -> None:
        earlier = earlier_runs.summaries(target, earlier_runs.alike(target, store), REMEMBERED)
        self.target, self.store, self.given = target, store, given
        self.runs = [*(entry.header for entry, _ in earlier), target]  # oldest first
        self._summaries = [summary for _, summary in earlier]

    @cached_property
    def history(self) -> History:
        return History.of(zip(self.runs, [*self._summaries, self.target.summary()], strict=True))

    @cached_property
    def series(self) -> dict[Key, Series]:
        """A speedup is left out where it only repeats two latencies."""
        history, limits = self.history, self.given.filled(unpaired_defaults(self.target.kind, self.target.origin))
        timed = {(key.case, key.backend) for key in history.keys if key.metric == "latency"}
        facts = zip(
            *(history.series[name].tolist() for name in ("unit", "better", "batch_size", "hardware")), strict=True
        )
        priors, found = self._priors(), {}
        for key, (unit, better, *setup), values in zip(history.keys, facts, history.values.tolist(), strict=True):
            if unit == "pass" or (key.metric == "speedup" and (key.case, key.backend) in timed):
                continue
            zero_counts = unit == "count" or (better == "higher" and is_speed(key.metric, unit))
            runs = [run for run, value in enumerate(values) if value > 0 or (value == 0 and zero_counts)]
            if runs and runs[-1] == len(values) - 1:
                least = math.log1p(beyond_noise(key.metric, unit, limits.of(key.metric, unit), self.given))
                one = Series(key, unit, better, setup[0], setup[1], runs, [], priors[key.metric], least)
                found[key] = one._replace(harms=[one.harm_of(values[run]) for run in runs])
        return found

    @cached_property
    def speeds(self) -> list[Series]:
        """The latencies and throughputs."""
        return [series for series in self.series.values() if is_speed(series.key.metric, series.unit)]

    def _priors(self) -> dict[str, float]:
        """For each metric, the noise of its series taken together, without what they all did in one run."""
        metrics, priors = self.history.series["metric"].to_numpy(), {}
        for metric in set(metrics):
            gaps = np.diff(self.history.logs[metrics == metric]) / math.sqrt(2)
            gaps = gaps[:, noise.present(gaps.T) >= PEERS]
            gaps = np.abs(gaps - noise.median(gaps.T)).ravel() if gaps.size else gaps.ravel()
            gaps = gaps[~np.isnan(gaps)]
            kept = gaps[gaps <= 4 * np.median(gaps) / 0.6745] if len(gaps) else gaps
            priors[metric] = math.sqrt((settled.USUAL_NOISE**2 + np.sum(kept**2)) / (1 + len(kept)))
        return priors

    def slowdown(self, series: Series, since: str = "") -> Slowdown | None:
        """How the series has left the level that it settled on, counting only the runs from the date `since` on."""
        first = self.place_of(series, since)
        if len(series.harms) - first < 2 or series.harms[-1] - min(series.harms[first:]) <= series.least / 2:
            return None
        if series.unit == "count":
            return _changed_count(series, first)
        cleared = [place for place, run in enumerate(series.runs) if series.key in self._cleared[run]]
        found = settled.latest_slowdown(series.harms, series.prior, series.least, first, max(cleared, default=0))
        if found and series.unit == "B" and series.value_of(found.bad) - series.value_of(found.good) < TINY_BYTES:
            return None
        return found

    def without(self, series: Series, spans: list[tuple[str, str]]) -> Series:
        """The series less the runs from each first date up to, but not on, each second one. The target's stays."""
        if not spans:
            return series
        days = [self.runs[run].day for run in series.runs[:-1]]
        kept = [place for place, day in enumerate(days) if not any(start <= day < end for start, end in spans)]
        kept.append(len(days))
        return series._replace(runs=[series.runs[at] for at in kept], harms=[series.harms[at] for at in kept])

    def place_of(self, series: Series, date: str) -> int:
        """Of the series' first value on or after the date."""
        return sum(self.runs[run].day < date for run in series.runs[:-1]) if date else 0

    def began_compiling_in_parallel_after(self, date: str) -> bool:
        """Compile latencies from that date are then not comparable with the target's."""
        serial_days = [run.day for run in self.runs if run.compiled_serially]
        return not self.target.compiled_serially and any(day >= date for day in serial_days)

    @cached_property
    def _cleared(self) -> list[set[Key]]:
        """For each run, the results that a paired run found no slower on its night."""
        cleared: list[set[Key]] = []
        for run in self.runs:
            entry = self.store.find(f"confirm-{run.name}") if run.created else None
            check = entry.open() if entry else None
            if check and check.baseline:
                rows = compare_runs(check.baseline, check, self.given).frame
                cleared.append(set(keys_in(rows[(rows.verdict == "unchanged") | rows.not_slower])))
            else:
                cleared.append(set())
        return cleared

    @cached_property
    def states(self) -> dict[tuple[Case, str], list[int]]:
        """For each case and backend, whether it PASSED or FAILED in each run, or 0 where it did not run."""
        rows: dict[tuple[Case, str], list[int]] = {}
        for row, key in enumerate(self.history.keys):
            rows.setdefault((key.case, key.backend), []).append(row)
        found = {}
        for subject, own in rows.items():
            decisive = [row for row in own if self.history.keys[row].metric in DECISIVE] or own
            states = self.history.states[decisive]
            passed = np.where((states == PASSED).any(0), PASSED, 0)
            found[subject] = np.where((states == FAILED).any(0), FAILED, passed).tolist()
        return found

    def past(self, baseline: Run) -> pd.DataFrame | None:
        """What a comparison with `baseline` is told, as the columns KEY and PAST. None if there is no earlier run."""
        if not self._summaries:
            return None
        previous = {key: one.value_of(one.harms[-2]) for key, one in self.series.items() if len(one.harms) > 1}
        past = pd.DataFrame([(*key.case, key.backend, key.metric) for key in previous], columns=KEY, dtype=str)
        past["previous"] = list(previous.values())
        past = past.join(self._settled_levels(baseline, list(previous)))
        if len(self._summaries) >= ENOUGH_RUNS:
            history = self.history
            earlier = replace(
                history, runs=history.runs[:-1], values=history.values[:, :-1], states=history.states[:, :-1]
            )
            past = past.merge(earlier.noise_of(self.target.samples), "outer", KEY)
        past = past.assign(nights=baseline.details.nights, slow_since=past.slow_since.fillna(""))
        types = dict.fromkeys(PAST, "float") | dict.fromkeys([*KEY, "slow_since"], "str")
        past = past.reindex(columns=[*KEY, *PAST]).astype(types)
        return with_same_dimensions(baseline.samples, past)[1]  # as the comparison's rows will name them

    def _settled_levels(self, baseline: Run, keys: list[Key]) -> pd.DataFrame:
        """The levels that some of `keys` have left, each under its place among them.

        They stand in for a rolling baseline, and for a run whose spike was not believed and has now lasted.
        """
        columns = ["settled", "settled_least_harm", "settled_most_harm", "slow_since"]
        rolling = baseline.details.nights > 1
        if not rolling and (baseline.name, baseline.created) != (self.runs[-2].name, self.runs[-2].created):
            return pd.DataFrame(columns=columns)
        levels = {}
        for place, key in enumerate(keys):
            series = self.series[key]
            lasted = len(series.harms) > 2 and series.unit != "count"
            if not lasted or not (rolling or series.harms[-2] - series.harms[-3] > math.log(IMPLAUSIBLE)):
                continue
            found = self.slowdown(series)
            if found and found.start < len(series.harms) - 1 and series.value_of(found.good) > 0:
                radius = stats.t_quantile(found.scatter.freedom, stats.ALPHA) * found.error
                tonight = series.harms[-1] - found.good
                least = min(max(found.effect - radius, series.least / 100), tonight)
                most = max(found.effect + radius, tonight)
                levels[place] = series.value_of(found.good), least, most, self.runs[series.runs[found.start]].day
        return pd.DataFrame(list(levels.values()), list(levels), columns)

    def rows_in(self, result: Comparison) -> pd.DataFrame:
        """The comparison's rows under the keys of their series: without the dimensions that only the baseline gave."""
        rows = result.frame
        unstated = [name for name in CASE if not any(self.target.samples[name].unique()) and any(rows[name].unique())]
        is_in_target = rows.case_id.isin(rows.case_id[rows.new_status.notna()])
        return rows.assign(**{name: rows[name].mask(is_in_target, "") for name in unstated})

    def ranges(self, result: Comparison) -> dict[Key, tuple[Run, Run]]:
        """For each row that got worse, the last run in which it was good and the first in which it was bad."""
        found: dict[Key, tuple[Run, Run]] = {}
        if not self._summaries:
            return found
        rows = result.frame[result.frame.verdict.isin(ALARMS)]
        for key, verdict, old, new in zip(keys_in(rows), rows.verdict, rows.old, rows.new, strict=True):
            if verdict == "broke":
                ends = self.failure_range((key.case, key.backend))
            else:
                ends = self._slowdown_range(key, old, new)
            if ends:
                found[key] = ends
        return found

    def _slowdown_range(self, key: Key, old: float, new: float) -> tuple[Run, Run] | None:
        series = self.series.get(key)
        if series is None or math.isnan(old) or math.isnan(new):
            return None
        effect = series.harm_of(new) - series.harm_of(old)
        slow = [(harm - series.harms[-1]) / effect + 1 for harm in series.harms] if effect > 0 else []  # 0 to 1
        surely_good = [place for place, share in enumerate(slow) if share <= 1 / 4]
        if not surely_good:
            return None
        first_bad = next(place for place in range(surely_good[-1], len(slow)) if slow[place] > 1 / 2)
        return self.runs[series.runs[first_bad - 1]], self.runs[series.runs[first_bad]]

    def failure_range(self, subject: tuple[Case, str]) -> tuple[Run, Run] | None:
        """A night on which most cases failed says nothing of this one, so it is no end of the range."""
        states = self.states.get(subject, [])
        worked = [run for run, state in enumerate(states[:-1]) if state == PASSED]
        if not worked or states[-1] == PASSED:
            return None
        failed = (run for run in range(worked[-1] + 1, len(states)) if states[run] == states[-1])
        first_bad = next((run for run in failed if not is_outage(self._working[run], self._working[-1])), -1)
        return self.runs[worked[-1]], self.runs[first_bad]

    @cached_property
    def _working(self) -> list[int]:
        """For each run, how many cases worked on every backend that they ever have."""
        works: dict[Case, np.ndarray] = {}
        for (case, _), states in self.states.items():
            if PASSED in states:
                works[case] = works.get(case, True) & (np.array(states) == PASSED)
        return [sum(bool(own[run]) for own in works.values()) for run in range(len(self.runs))]


def _changed_count(series: Series, first: int) -> Slowdown | None:
    """A count has no noise: it is set against what it was before it took its present value."""
    start = len(series.harms) - 1
    while start > first and series.harms[start - 1] == series.harms[-1]:
        start -= 1
    if start == first or len(series.harms) - start > settled.LONGEST:
        return None
    good = float(np.median(series.harms[max(first, start - 3) : start]))
    if series.harms[-1] - good <= series.least:
        return None
    return Slowdown(start, good, series.harms[-1], 1, 1, settled.Scatter(0.0, 1))
